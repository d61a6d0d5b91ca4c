//! Builds the typed form of one function from its text.

use std::collections::hash_map::{Entry, HashMap};

use super::calls::Effort;
use super::lower::Output;
use super::scope::{Label, Scopes};
use super::{Function, Instruction, Location, Opcode, Operand, ScopedVariable, Value};
use crate::error::quote;
use crate::syntax::{Body, BodyReader, Cursor, Statement};
use crate::{Error, Module, Space, Symbol, Type, Variable, limits};

pub(super) struct Builder<'a> {
    pub module: &'a Module,
    body: &'a Body,
    pub scopes: Scopes<'a>,
    pub function: Function,
    pub location: Option<Location>,
    /// For each line of a library so far, the user's line that it was last inlined into.
    users_lines: HashMap<Location, Location>,
    /// Resolved at the end, since a label may come after its use.
    pub branches: Vec<Branch<'a>>,
}

pub(super) struct Branch<'a> {
    pub instruction: usize,
    pub scope: Option<u32>,
    pub label: &'a str,
}

pub(super) fn build(module: &Module, id: u32, effort: &mut Effort) -> Result<Function, Error> {
    let header = &module.syntax.functions[id as usize];
    let Some(body) = &header.body else {
        return Err(Error::new(header.line, format!("{} is not defined", quote(&header.name))));
    };
    if let Some(feature) = &header.untyped_feature {
        return Err(Error::new(header.line, format!("{feature} is not supported")));
    }
    check_length(header.line, body.instructions)?;
    let params = 0..header.params.len();
    let function = Function {
        id,
        name: header.name.clone(),
        line: header.line,
        is_kernel: header.is_kernel,
        tuning: header.tuning,
        returns: params.end..params.end + header.returns.len(),
        params,
        variables: Vec::new(),
        registers: Vec::new(),
        instructions: Vec::with_capacity(body.instructions as usize + 1),
        no_unroll: Vec::new(),
    };
    let mut builder = Builder {
        module,
        body,
        scopes: Scopes::default(),
        function,
        location: None,
        users_lines: HashMap::new(),
        branches: Vec::new(),
    };
    builder.scopes.open();
    for variable in header.params.iter().chain(&header.returns) {
        builder.declare(&variable.name, variable.clone())?;
    }
    builder.read(effort)?;
    builder.close_scope();
    builder.resolve_branches()?;
    builder.function.registers = builder.scopes.register_types;
    Ok(builder.function)
}

fn check_length(line: u32, instructions: u64) -> Result<(), Error> {
    Error::check_limit(
        line,
        "the number of instructions",
        instructions,
        limits::KERNEL_INSTRUCTIONS,
    )
}

impl<'a> Builder<'a> {
    /// Only what was declared before the body, since only that is counted in a kernel's signature.
    pub fn symbol(&self, name: &str) -> Option<Symbol> {
        let symbol = self.module.syntax.symbols.get(name).copied();
        symbol.filter(|symbol| self.body.references.binary_search(symbol).is_ok())
    }

    fn next_index(&self) -> u32 {
        self.function.instructions.len() as u32
    }

    fn read(&mut self, effort: &mut Effort) -> Result<(), Error> {
        let mut cursor = Cursor::resume(&self.module.text, self.body.start);
        let mut reader = BodyReader::default();
        loop {
            while cursor.eat(";") {}
            let line = cursor.line();
            let next = self.next_index();
            match reader.statement(&mut cursor)? {
                Statement::Open => self.scopes.open(),
                Statement::Close if reader.is_done() => {
                    self.push_return(line);
                    self.close_scope();
                    return Ok(());
                }
                Statement::Close => self.close_scope(),
                Statement::Registers(families) => {
                    families
                        .iter()
                        .try_for_each(|family| self.scopes.declare_registers(line, family))?;
                }
                Statement::Variables(variables) => {
                    variables
                        .into_iter()
                        .try_for_each(|declared| self.declare(declared.name, declared.variable))?;
                }
                Statement::Label(name) => {
                    self.scopes.declare_label(line, name, Label::Instruction(next))?
                }
                Statement::BranchTable(name, labels) => {
                    self.scopes.declare_label(line, name, Label::Table(labels))?
                }
                Statement::Location(own, callers) => {
                    let users =
                        self.module.syntax.files.users_line(own, callers, &self.users_lines);
                    if users != own {
                        self.users_lines.insert(own, users);
                    }
                    self.location = Some(users).filter(|location| location.line > 0);
                }
                Statement::Pragma("nounroll") => self.function.no_unroll.push(next),
                Statement::Pragma(_) | Statement::CallHint => {}
                Statement::Instruction { guard, opcode } => {
                    let instruction = self
                        .instruction(&mut cursor, line, guard, opcode)
                        .map_err(|error| error.at(self.module, self.location))?;
                    self.append(instruction)?;
                    // The text was charged for one instruction, and several may stand in for it.
                    let added = u64::from(self.next_index() - next).saturating_sub(1);
                    effort.spend(line, added * limits::INSTRUCTION_EFFORT)?;
                }
            }
        }
    }

    /// One instruction of the text may become several, so their number is checked as it grows.
    fn append(&mut self, instruction: Instruction) -> Result<(), Error> {
        let instructions = &mut self.function.instructions;
        Output { instructions, registers: &mut self.scopes.register_types }.append(instruction);
        check_length(self.function.line, self.next_index().into())
    }

    fn push_return(&mut self, line: u32) {
        self.function
            .instructions
            .push(Instruction { location: self.location, ..Instruction::bare(line, Opcode::Ret) });
    }

    fn close_scope(&mut self) {
        for index in self.scopes.close() {
            self.function.variables[index as usize].scope.end = self.next_index();
        }
    }

    fn declare(&mut self, name: &'a str, variable: Variable) -> Result<(), Error> {
        if matches!(variable.space, Space::Global | Space::Const) {
            let message =
                format!("a .{} variable inside a function is not supported", variable.space);
            return Err(Error::new(variable.line, message));
        }
        check_usable(&variable).map_err(|message| Error::new(variable.line, message))?;
        self.scopes.declare_variable(variable.line, name, self.function.variables.len() as u32)?;
        let scope = self.next_index()..self.next_index();
        self.function.variables.push(ScopedVariable { variable, scope });
        Ok(())
    }

    fn resolve_branches(&mut self) -> Result<(), Error> {
        let mut table_entries = 0;
        let mut tables: HashMap<(u32, &str), Vec<Operand>> = HashMap::new();
        for branch in &self.branches {
            let instruction = &mut self.function.instructions[branch.instruction];
            let (line, location) = (instruction.line, instruction.location);
            let missing = |what, name| {
                Error::new(line, format!("{} is not a {what} in scope", quote(name)))
                    .at(self.module, location)
            };
            let target = |scope, name| match self.scopes.label(scope, name) {
                Some((_, Label::Instruction(target))) => {
                    Ok(Operand { ty: Type::B32, value: Value::Label(*target) })
                }
                _ => Err(missing("label", name)),
            };
            if instruction.opcode != Opcode::Brx {
                instruction.inputs.push(target(branch.scope, branch.label)?);
                continue;
            }
            let Some((scope, Label::Table(names))) = self.scopes.label(branch.scope, branch.label)
            else {
                return Err(missing("branch table", branch.label));
            };
            table_entries += names.len() as u64;
            Error::check_limit(
                line,
                "the number of branch targets",
                table_entries,
                limits::BRANCH_TARGETS,
            )
            .map_err(|error| error.at(self.module, location))?;
            let targets = match tables.entry((scope, branch.label)) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => new.insert(
                    names.iter().map(|name| target(Some(scope), name)).collect::<Result<_, _>>()?,
                ),
            };
            instruction.inputs.extend(&*targets);
        }
        Ok(())
    }
}

pub(super) fn check_usable(variable: &Variable) -> Result<(), String> {
    let problem = match variable.element {
        None => "is a texture, surface or sampler, which is not supported",
        Some(_) if variable.is_extern && !variable.is_dynamic_shared() => {
            "is not defined in this module"
        }
        Some(_) => return Ok(()),
    };
    Err(format!("{} {problem}", quote(&variable.name)))
}
