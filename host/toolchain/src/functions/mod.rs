//! A program's host functions of C linkage, which become the plugin's entries beside `main`.
//!
//! Their signatures are read from each object's debug information. A table of them is then linked into the program,
//! and `guests/cuda/runtime/entries` checks a call's arguments against it.

mod debug_info;
mod table;

use std::collections::{HashMap, HashSet};

use warpcell_device::{Result, error};
use wasmparser::{KnownCustom, Linking, Parser, Payload, SymbolFlags, SymbolInfo};

pub(crate) use self::table::compile_table;

pub(crate) struct Function {
    pub name: String,
    pub result: Type,
    pub parameters: Vec<Parameter>,
    pub is_variadic: bool,
}

pub(crate) struct Parameter {
    /// Empty if the source gives it none.
    pub name: String,
    pub ty: Type,
}

#[derive(Clone)]
pub(crate) struct Type {
    /// As C writes it, such as `const float*`.
    pub spelling: String,
    pub is_const: bool,
    pub shape: Shape,
}

#[derive(Clone)]
pub(crate) enum Shape {
    Void,
    Scalar(Scalar),
    /// A pointer or a reference, with what it points to.
    Pointer(Box<Type>),
    Struct {
        bytes: u64,
        /// The dtype that it stands for, if it is one of CUDA's small floats.
        dtype: Option<&'static str>,
        /// Wasm passes a struct that is just one scalar as that scalar, and any other by its address.
        passed_as: Option<Scalar>,
    },
    /// No argument can be of this type.
    Other,
}

#[derive(Clone, Copy)]
pub(crate) struct Scalar {
    pub dtype: &'static str,
    pub bytes: u64,
    /// A type of C that is passed in the same way.
    pub c_type: &'static str,
}

/// The functions that an object defines for other sources to call, under their plain names.
pub(crate) fn defined_in(object: &[u8]) -> Result<Vec<Function>> {
    let read = || -> anyhow::Result<_> {
        let (mut names, mut sections) = (HashSet::new(), HashMap::new());
        for payload in Parser::new(0).parse_all(object) {
            let Payload::CustomSection(section) = payload? else { continue };
            sections.insert(section.name(), section.data());
            let KnownCustom::Linking(linking) = section.as_known() else { continue };
            for part in linking {
                let Linking::SymbolTable(symbols) = part? else { continue };
                for symbol in symbols {
                    names.extend(plain_name(symbol?));
                }
            }
        }
        Ok(if names.is_empty() { Vec::new() } else { debug_info::describe(&sections, names)? })
    };
    read().map_err(|cause| error!(CompileError, "cannot read the program's functions: {cause}"))
}

/// Inline functions are weak. Mangled names and the compilers' own begin with an underscore and a capital or another.
fn plain_name(symbol: SymbolInfo<'_>) -> Option<&str> {
    let SymbolInfo::Func { flags, name: Some(name), .. } = symbol else { return None };
    let hidden = SymbolFlags::UNDEFINED | SymbolFlags::BINDING_WEAK | SymbolFlags::BINDING_LOCAL;
    let is_plain = name != "main" && !name.starts_with("_Z") && !name.starts_with("__");
    (is_plain && !flags.intersects(hidden)).then_some(name)
}
