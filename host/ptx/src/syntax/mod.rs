//! The tolerant layer: declarations and the outline of statements, with no knowledge of opcodes.
//!
//! Instructions are not kept. The typed layer reads a body again from its [`Body::start`].

mod body;
mod declaration;
mod initializer;
mod lexer;
mod literal;
mod signature;
mod source;
mod top_level;

use std::collections::HashMap;

pub(crate) use body::{BodyReader, Statement};
pub(crate) use declaration::Registers;
pub(crate) use lexer::{Cursor, Position, Token};
pub(crate) use literal::Literal;
pub(crate) use signature::{append, signatures};
pub(crate) use source::clean;
pub(crate) use top_level::parse;

use crate::sources::SourceFiles;
use crate::typed::{Location, Tuning};
use crate::{Symbol, Variable};

#[derive(Debug, Default)]
pub(crate) struct Syntax {
    pub version: (u32, u32),
    pub target: String,
    pub files: SourceFiles,
    pub symbols: HashMap<String, Symbol>,
    pub variables: Vec<Variable>,
    pub functions: Vec<Function>,
    /// The defined kernels, as indices into `functions`.
    pub kernels: Vec<u32>,
    /// `.global` and `.const` bytes that are declared inside functions.
    pub function_static_bytes: u64,
}

#[derive(Debug, Default)]
pub(crate) struct Function {
    pub name: String,
    pub line: u32,
    pub is_kernel: bool,
    pub params: Vec<Variable>,
    pub returns: Vec<Variable>,
    pub tuning: Tuning,
    /// Something in the header that the typed form has no room for.
    pub untyped_feature: Option<String>,
    pub body: Option<Body>,
}

#[derive(Debug)]
pub(crate) struct Body {
    /// Where the opening brace is.
    pub start: Position,
    /// Its first `.loc`, which compilers point at the function's definition.
    pub location: Option<Location>,
    pub instructions: u64,
    pub text_bytes: u64,
    pub shared: Footprint,
    pub local: Footprint,
    /// The module's names that occur in the body, each once.
    pub references: Vec<Symbol>,
}

/// Variables laid end to end.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Footprint {
    pub bytes: u64,
    pub align: u32,
}
