//! The statements of a function body.

use super::declaration::{self, Budget, Declared, Registers};
use super::{Cursor, Token};
use crate::sources::Callers;
use crate::typed::Location;
use crate::{Error, limits};

pub(crate) enum Statement<'a> {
    Open,
    Close,
    Registers(Vec<Registers<'a>>),
    Variables(Vec<Declared<'a>>),
    Label(&'a str),
    BranchTable(&'a str, Vec<&'a str>),
    Location(Location, Callers<'a>),
    Pragma(&'a str),
    /// The cursor stands after the opcode's first word, and the caller reads up to the semicolon.
    Instruction {
        /// The guard's register, and whether it is negated.
        guard: Option<(&'a str, bool)>,
        opcode: &'a str,
    },
    /// A prototype or a list of targets, which only an indirect call uses.
    CallHint,
}

#[derive(Default)]
pub(crate) struct BodyReader {
    depth: u64,
    registers: u64,
    pub(super) budget: Budget,
}

impl BodyReader {
    /// Whether the body's last brace has been read.
    pub fn is_done(&self) -> bool {
        self.depth == 0
    }

    pub fn statement<'a>(&mut self, cursor: &mut Cursor<'a>) -> Result<Statement<'a>, Error> {
        while cursor.eat(";") {}
        let token = cursor.token;
        match token {
            Token::Word => self.directive(cursor),
            Token::Name => {
                let name = cursor.name()?;
                if cursor.eat(":") {
                    return self.label(cursor, name);
                }
                Ok(Statement::Instruction { guard: None, opcode: name })
            }
            _ if cursor.eat("@") => {
                let negated = cursor.eat("!");
                let guard = Some((cursor.name()?, negated));
                Ok(Statement::Instruction { guard, opcode: cursor.name()? })
            }
            _ if cursor.text == "{" => {
                if self.is_done() {
                    self.registers = 0;
                }
                self.depth += 1;
                cursor.limit("the nesting of braces", self.depth, limits::NESTING)?;
                cursor.advance();
                Ok(Statement::Open)
            }
            _ if self.depth > 0 && cursor.eat("}") => {
                self.depth -= 1;
                Ok(Statement::Close)
            }
            _ => Err(cursor.unexpected("a statement or `}`")),
        }
    }

    fn label<'a>(
        &mut self,
        cursor: &mut Cursor<'a>,
        name: &'a str,
    ) -> Result<Statement<'a>, Error> {
        self.budget.declare(cursor)?;
        if cursor.eat(".callprototype") || cursor.eat(".calltargets") {
            cursor.skip_past(";")?;
            return Ok(Statement::CallHint);
        }
        if !cursor.eat(".branchtargets") {
            return Ok(Statement::Label(name));
        }
        let mut targets = vec![cursor.name()?];
        while cursor.eat(",") {
            self.budget.declare(cursor)?;
            targets.push(cursor.name()?);
        }
        cursor.expect(";")?;
        Ok(Statement::BranchTable(name, targets))
    }

    fn directive<'a>(&mut self, cursor: &mut Cursor<'a>) -> Result<Statement<'a>, Error> {
        let directive_line = cursor.line();
        if cursor.text == ".loc" {
            let mut callers = Callers::Comment(cursor.rest_of_line());
            cursor.advance();
            let own = location(cursor)?;
            while cursor.line() == directive_line && cursor.eat(",") {
                if cursor.eat("inlined_at") {
                    callers = Callers::InlinedAt(location(cursor)?);
                }
                cursor.skip_field(directive_line);
            }
            return Ok(Statement::Location(own, callers));
        }
        if cursor.eat(".pragma") {
            let text = cursor.take(Token::String, "a string")?;
            cursor.skip_past(";")?;
            return Ok(Statement::Pragma(text.trim_matches('"')));
        }
        if cursor.eat(".reg") {
            let registers = declaration::registers(cursor, &mut self.budget)?;
            self.registers +=
                registers.iter().map(|family| u64::from(family.count.unwrap_or(1))).sum::<u64>();
            Error::check_limit(
                directive_line,
                "the number of registers",
                self.registers,
                limits::REGISTERS,
            )?;
            return Ok(Statement::Registers(registers));
        }
        let is_extern = cursor.eat(".extern");
        let space = declaration::space(cursor.text)
            .ok_or_else(|| cursor.unexpected("a statement or `}`"))?;
        cursor.advance();
        declaration::variables(cursor, space, is_extern, &mut self.budget).map(Statement::Variables)
    }
}

fn location(cursor: &mut Cursor) -> Result<Location, Error> {
    Ok(Location {
        file: cursor.small_count("a file number")?,
        line: cursor.small_count("a line number")?,
        column: cursor.small_count("a column number")?,
    })
}

/// Passes over the modifiers and operands of an instruction, and shows each name to `visit`.
pub(super) fn skim_operands<'a>(
    cursor: &mut Cursor<'a>,
    mut visit: impl FnMut(&'a str),
) -> Result<(), Error> {
    let mut depth = 0u64;
    let mut after_value = false;
    for count in 0.. {
        cursor.limit("the number of tokens in an instruction", count, limits::OPERAND_TOKENS)?;
        let is_value = matches!(cursor.token, Token::Name | Token::Number);
        match cursor.text {
            ";" if depth == 0 => break,
            "(" | "[" | "{" => depth += 1,
            ")" | "]" | "}" if depth > 0 => depth -= 1,
            ";" => return Err(cursor.unexpected("a closing bracket")),
            ")" | "]" | "}" | "@" => return Err(cursor.unexpected("`;`")),
            _ if cursor.is_stuck() || (is_value && after_value) => {
                return Err(cursor.unexpected("`,` or `;`"));
            }
            name if cursor.token == Token::Name => visit(name),
            _ => {}
        }
        cursor.limit("the nesting of brackets", depth, limits::NESTING)?;
        after_value = is_value;
        cursor.advance();
    }
    cursor.expect(";")
}
