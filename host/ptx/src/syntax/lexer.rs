use logos::{FilterResult, Lexer, Logos};

use super::Literal;
use crate::error::quote;
use crate::{Error, limits};

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(extras = u32)]
#[logos(skip r"[ \t]+")]
#[logos(skip(r"\n", |lexer| lexer.extras += 1))]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
pub(crate) enum Token {
    #[regex(r"[A-Za-z_$%][A-Za-z0-9_$]*")]
    Name,
    /// A directive, modifier or component: `.reg`, `.shared::cta`, `.x`.
    #[regex(r"\.[A-Za-z0-9_]+(::[A-Za-z0-9_]+)*")]
    Word,
    #[regex(r"[0-9][0-9A-Za-z]*")]
    #[regex(r"[0-9]+\.[0-9]*([eE][+-]?[0-9]+)?")]
    #[regex(r"[0-9]+[eE][+-][0-9]+")]
    Number,
    #[regex(r#""[^"\n]*""#)]
    String,
    #[regex(r"[-+*/~!@&|^<>=,;:(){}\[\]]")]
    Punctuation,
    /// A comment that never ends.
    #[token("/*", block_comment)]
    OpenComment,
    Invalid,
    End,
}

fn block_comment(lexer: &mut Lexer<Token>) -> FilterResult<(), ()> {
    let rest = lexer.remainder();
    let Some(end) = rest.find("*/") else {
        return FilterResult::Emit(());
    };
    lexer.extras += rest[..end].matches('\n').count() as u32;
    lexer.bump(end + 2);
    FilterResult::Skip
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Position {
    offset: usize,
    pub line: u32,
}

/// A place in the text, with one token of lookahead.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    lexer: Lexer<'a, Token>,
    pub token: Token,
    pub text: &'a str,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str) -> Cursor<'a> {
        Cursor::resume(text, Position { offset: 0, line: 1 })
    }

    pub fn resume(text: &'a str, position: Position) -> Cursor<'a> {
        let mut lexer = Token::lexer_with_extras(text, position.line);
        lexer.bump(position.offset);
        let mut cursor = Cursor { lexer, token: Token::End, text: "" };
        cursor.advance();
        cursor
    }

    pub fn line(&self) -> u32 {
        self.lexer.extras
    }

    pub fn position(&self) -> Position {
        Position { offset: self.lexer.span().start, line: self.line() }
    }

    pub fn bytes_since(&self, start: Position) -> u64 {
        (self.position().offset - start.offset) as u64
    }

    /// Moves on, and returns the token that was current.
    pub fn advance(&mut self) -> &'a str {
        let line = self.line();
        self.token = match self.lexer.next() {
            Some(token) => token.unwrap_or(Token::Invalid),
            None => {
                self.lexer.extras = line;
                Token::End
            }
        };
        let text = if self.token == Token::End { "" } else { self.lexer.slice() };
        std::mem::replace(&mut self.text, text)
    }

    /// Whether the current token is one that no rule of the grammar takes.
    pub fn is_stuck(&self) -> bool {
        matches!(self.token, Token::End | Token::Invalid | Token::OpenComment)
    }

    #[inline]
    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.text == text;
        if found {
            self.advance();
        }
        found
    }

    pub fn expect(&mut self, text: &str) -> Result<(), Error> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(&quote(text))) }
    }

    pub fn take(&mut self, token: Token, wanted: &str) -> Result<&'a str, Error> {
        if self.token != token {
            return Err(self.unexpected(wanted));
        }
        self.limit("the length of a name", self.text.len() as u64, limits::NAME_BYTES)?;
        Ok(self.advance())
    }

    pub fn name(&mut self) -> Result<&'a str, Error> {
        self.take(Token::Name, "a name")
    }

    pub fn literal(&mut self) -> Result<Literal, Error> {
        if self.token != Token::Number {
            return Err(self.unexpected("a number"));
        }
        let literal = Literal::parse(self.text)
            .ok_or_else(|| self.unexpected("a number of at most 64 bits"))?;
        self.advance();
        Ok(literal)
    }

    /// Reads an unsigned integer that is at most `limit`.
    pub fn count(&mut self, what: &str, limit: u64) -> Result<u64, Error> {
        let line = self.line();
        match self.literal()? {
            Literal::Integer(value) => Error::check_limit(line, what, value, limit).map(|()| value),
            _ => Err(Error::new(line, format!("{what} must be an integer"))),
        }
    }

    pub fn small_count(&mut self, what: &str) -> Result<u32, Error> {
        self.count(what, u32::MAX.into()).map(|value| value as u32)
    }

    /// Skips the rest of `line`, for the directives that have no semicolon.
    pub fn skip_line(&mut self, line: u32) {
        while self.line() == line && self.eat(",") {
            self.skip_field(line);
        }
    }

    /// Skips up to the next comma of `line`, or to its end.
    pub fn skip_field(&mut self, line: u32) {
        while self.line() == line && !self.is_stuck() && !matches!(self.text, "," | ";" | "}") {
            self.advance();
        }
    }

    /// The text after the current token, comments included. It is cut short, since one line can hold the whole file.
    pub fn rest_of_line(&self) -> &'a str {
        const LONGEST: usize = 512;
        let rest = self.lexer.remainder();
        rest.get(..LONGEST).unwrap_or(rest).split('\n').next().unwrap_or_default()
    }

    /// Skips every token up to and including `last`.
    pub fn skip_past(&mut self, last: &str) -> Result<(), Error> {
        while !self.is_stuck() && self.text != last {
            self.advance();
        }
        self.expect(last)
    }

    pub fn limit(&self, what: &str, value: u64, limit: u64) -> Result<(), Error> {
        Error::check_limit(self.line(), what, value, limit)
    }

    pub fn error(&self, message: impl Into<String>) -> Error {
        Error::new(self.line(), message)
    }

    pub fn unexpected(&self, wanted: &str) -> Error {
        let found = match self.token {
            Token::End => "the end of the file".to_owned(),
            Token::OpenComment => "a comment that never ends".to_owned(),
            Token::Invalid if self.text == "?" => {
                "`?` or a byte that is not printable ASCII".to_owned()
            }
            _ => quote(self.text),
        };
        self.error(format!("expected {wanted}, found {found}"))
    }
}
