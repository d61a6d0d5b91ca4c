//! Lowers a linked program from a 64-bit memory to a 32-bit one, which a component must have.
//!
//! Pointers keep their 64 bits. One below 4 GiB points into the Wasm memory; any other is a device address, and an
//! access through it goes to the runtime. None of this confines the program: the host treats the result as any plugin.

mod body;
mod near;
mod sites;
mod step;

use std::collections::HashMap;
use std::path::Path;

use warpcell_device::{Result, error};
use wasm_encoder::reencode::{self, Reencode};
use wasm_encoder::{
    CodeSection, ConstExpr, CustomSection, DataSection, ExportSection, Module, Section,
};
use wasmparser::{ExternalKind, FunctionBody, Operator, Parser, Payload};
use wit_component::StringEncoding;
use wit_parser::{Resolve, SourceMap};

use self::body::{BodyLowering, Hooks};
use self::sites::Sites;
use crate::carried;

/// What the runtime defines for this pass. `guests/cuda/runtime/lowering.h` says what each is.
pub(crate) const NEEDED_SYMBOLS: [&str; 7] = [
    "warpcell_reach",
    "warpcell_stray",
    "warpcell_overflow",
    "warpcell_copy",
    "warpcell_fill",
    "warpcell_site",
    "warpcell_files",
];
/// Is linked only into a program that can have memory which both host code and kernels use.
const SHARES_MEMORY: &str = "warpcell_shares_memory";

/// The name of the empty custom section that tells a program from other plugins.
const PROGRAM_MARK: &str = "warpcell-program";

/// An access below this address is through a null pointer.
const NULL_PAGE: i64 = 4096;
/// The linker makes this global first.
const STACK_POINTER: u32 = 0;

type Lowered<T = ()> = std::result::Result<T, reencode::Error<String>>;

/// Whether a plugin was built from CUDA C++, and so takes arguments and has a stdout.
pub fn is_program(wasm: &[u8]) -> bool {
    let mut sections = Parser::new(0).parse_all(wasm).map_while(std::result::Result::ok);
    sections.any(|it| matches!(it, Payload::CustomSection(it) if it.name() == PROGRAM_MARK))
}

/// Lines of files under `foreign_folders` are not the user's, and no report names them.
pub(crate) fn lower(linked: &[u8], foreign_folders: &[&Path]) -> Result<Vec<u8>> {
    let failed =
        |cause: &dyn std::fmt::Display| error!(CompileError, "cannot lower the program: {cause}");
    let mut module = Module::new();
    Lowering::survey(linked, foreign_folders)
        .and_then(|mut lowering| lowering.parse_core_module(&mut module, Parser::new(0), linked))
        .map_err(|cause| failed(&cause))?;
    let mut wasm = module.finish();
    CustomSection { name: PROGRAM_MARK.into(), data: (&[]).into() }.append_to(&mut wasm);
    embed_world(&mut wasm).map_err(|cause| failed(&cause))?;
    Ok(wasm)
}

/// Adds the types of the imports and exports, from which the host makes a component.
fn embed_world(wasm: &mut Vec<u8>) -> anyhow::Result<()> {
    let mut files = SourceMap::new();
    for file in carried::WIT.files() {
        files.push(file.path(), file.contents_utf8().unwrap_or_default());
    }
    let mut resolve = Resolve::new();
    let package = resolve.push_group(files.parse().map_err(|(_, cause)| cause)?)?;
    let world = resolve.select_world(&[package], Some("program"))?;
    wit_component::embed_component_metadata(wasm, &resolve, world, StringEncoding::UTF8)
}

struct Lowering<'a> {
    hooks: Hooks,
    sites: Sites<'a>,
    /// Where the names of the user's files go in memory.
    files_address: i32,
    /// How many parameters each function has that is not yet lowered.
    parameter_counts: std::vec::IntoIter<u32>,
}

impl<'a> Lowering<'a> {
    /// Reads what must be known before the first function is rewritten.
    fn survey(linked: &'a [u8], foreign_folders: &'a [&'a Path]) -> Lowered<Self> {
        let (mut types, mut parameter_counts, mut globals) = (Vec::new(), Vec::new(), Vec::new());
        let (mut exports, mut custom_sections, mut code_start) =
            (HashMap::new(), HashMap::new(), 0);
        for payload in Parser::new(0).parse_all(linked) {
            match payload? {
                Payload::TypeSection(section) => {
                    for function in section.into_iter_err_on_gc_types() {
                        types.push(function?.params().len() as u32);
                    }
                }
                Payload::FunctionSection(section) => {
                    for index in section {
                        parameter_counts.extend(types.get(index? as usize));
                    }
                }
                Payload::GlobalSection(section) => {
                    for global in section {
                        globals.push(constant(&global?.init_expr));
                    }
                }
                Payload::ExportSection(section) => {
                    for export in section {
                        let export = export?;
                        exports.insert(export.name, export.index);
                    }
                }
                Payload::CodeSectionStart { range, .. } => code_start = range.start,
                Payload::CustomSection(section) => {
                    custom_sections.insert(section.name(), section.data());
                }
                _ => {}
            }
        }
        let lacking = |name: &str| reencode::Error::UserError(format!("it lacks `{name}`"));
        let index_of = |name: &str| exports.get(name).copied().ok_or_else(|| lacking(name));
        // A variable is exported as a global that holds its address.
        let address_of = |name: &str| {
            globals.get(index_of(name)? as usize).copied().flatten().ok_or_else(|| lacking(name))
        };
        Ok(Self {
            hooks: Hooks {
                reach: exports
                    .contains_key(SHARES_MEMORY)
                    .then(|| index_of("warpcell_reach"))
                    .transpose()?,
                stray: index_of("warpcell_stray")?,
                overflow: index_of("warpcell_overflow")?,
                copy: index_of("warpcell_copy")?,
                fill: index_of("warpcell_fill")?,
                site_address: address_of("warpcell_site")?,
            },
            sites: Sites::new(&custom_sections, code_start, foreign_folders),
            files_address: address_of("warpcell_files")?,
            parameter_counts: parameter_counts.into_iter(),
        })
    }
}

/// The value of an expression that is one address.
fn constant(expression: &wasmparser::ConstExpr<'_>) -> Option<i32> {
    match expression.get_operators_reader().read() {
        Ok(Operator::I64Const { value }) => u32::try_from(value).ok().map(u32::cast_signed),
        _ => None,
    }
}

fn narrow_offset(expression: &wasmparser::ConstExpr<'_>) -> Lowered<ConstExpr> {
    let too_far = || reencode::Error::UserError("its variables take more than 4 GiB".into());
    constant(expression).map(ConstExpr::i32_const).ok_or_else(too_far)
}

impl Reencode for Lowering<'_> {
    type Error = String;

    fn memory_type(&mut self, memory: wasmparser::MemoryType) -> Lowered<wasm_encoder::MemoryType> {
        Ok(wasm_encoder::MemoryType {
            memory64: false,
            ..reencode::utils::memory_type(self, memory)
        })
    }

    fn table_type(&mut self, table: wasmparser::TableType) -> Lowered<wasm_encoder::TableType> {
        Ok(wasm_encoder::TableType { table64: false, ..reencode::utils::table_type(self, table)? })
    }

    fn parse_export(
        &mut self,
        exports: &mut ExportSection,
        export: wasmparser::Export<'_>,
    ) -> Lowered {
        let is_for_this_pass = export.kind == ExternalKind::Global
            || export.name == SHARES_MEMORY
            || NEEDED_SYMBOLS.contains(&export.name);
        if is_for_this_pass { Ok(()) } else { reencode::utils::parse_export(self, exports, export) }
    }

    fn parse_element(
        &mut self,
        elements: &mut wasm_encoder::ElementSection,
        element: wasmparser::Element<'_>,
    ) -> Lowered {
        let wasmparser::ElementKind::Active { table_index, offset_expr } = &element.kind else {
            return reencode::utils::parse_element(self, elements, element);
        };
        elements.active(
            *table_index,
            &narrow_offset(offset_expr)?,
            self.element_items(element.items)?,
        );
        Ok(())
    }

    fn parse_function_body(&mut self, code: &mut CodeSection, body: FunctionBody<'_>) -> Lowered {
        let parameters = self.parameter_counts.next().unwrap_or_default();
        code.function(&BodyLowering::lower(&self.hooks, &mut self.sites, parameters, &body)?);
        Ok(())
    }

    fn data_count(&mut self, count: u32) -> Lowered<u32> {
        Ok(count + 1)
    }

    /// The data comes after the code, so all the files that sites name are known by now.
    fn parse_data_section(
        &mut self,
        data: &mut DataSection,
        section: wasmparser::DataSectionReader<'_>,
    ) -> Lowered {
        for segment in section {
            let segment = segment?;
            let bytes = segment.data.iter().copied();
            match &segment.kind {
                wasmparser::DataKind::Active { offset_expr, .. } => {
                    data.active(0, &narrow_offset(offset_expr)?, bytes)
                }
                wasmparser::DataKind::Passive => data.passive(bytes),
            };
        }
        data.active(0, &ConstExpr::i32_const(self.files_address), self.sites.file_names());
        Ok(())
    }

    /// Only the names of functions are of use later, in the message of a trap.
    fn parse_custom_section(
        &mut self,
        module: &mut Module,
        section: wasmparser::CustomSectionReader<'_>,
    ) -> Lowered {
        if section.name() == "name" {
            module.section(&self.custom_section(section)?);
        }
        Ok(())
    }
}
