//! The cost of a core module: its declarations, its initializers and each of its functions.

use wasmparser::{
    CompositeInnerType, ConstExpr, DataKind, ElementItems, ElementKind, ExternalKind, Operator,
    Payload, SubType, TagType, TypeRef,
};

use super::function::FunctionScan;
use super::prices::{Cost, FUNCTION, IMAGE_BYTE, MODULE, SEARCH, SIGNATURE_VALUE, STEP, Weight};
use super::{Part, Result, Total};

/// The engine makes no larger image of a memory, except from as many bytes of data.
const MAX_MEMORY_IMAGE_BYTES: f64 = 16.0 * 1024.0 * 1024.0;
/// The engine makes no image of a larger table.
const MAX_TABLE_IMAGE_ENTRIES: u64 = 1 << 20;
/// The engine refuses a module with more types, so the scan need not find memory for them.
const MAX_TYPES: usize = 1_000_000;

/// What has been read of a core module.
#[derive(Default)]
pub(super) struct Module {
    number: usize,
    pub types: Vec<SubType>,
    /// The type index of each function, imports first.
    pub functions: Vec<u32>,
    /// The index of the function whose body comes next.
    pub next_function: usize,
    /// How many functions it imports or exports, which a component around it lowers or lifts.
    pub linked_functions: f64,
    /// The most values that one of its exceptions carries.
    pub widest_tag: u32,
    /// The size of `Part::Initializers`, as if none of them could be made into an image.
    initializer_steps: f64,
    /// How many globals start from more than a plain constant.
    computed_globals: f64,
}

impl Module {
    /// `number` counts the modules before it in the file.
    pub fn new(number: usize) -> Self {
        Self { number, ..Self::default() }
    }

    pub fn read(&mut self, payload: Payload<'_>, total: &mut Total) -> Result {
        match payload {
            Payload::TypeSection(groups) => {
                for group in groups {
                    for ty in group?.into_types() {
                        // Each type gets a trampoline, for calls to the host.
                        total.declarations += self.signature_cost(Some(&ty));
                        if self.types.len() < MAX_TYPES {
                            self.types.push(ty);
                        }
                    }
                }
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports() {
                    match import?.ty {
                        TypeRef::Func(ty) | TypeRef::FuncExact(ty) => {
                            self.functions.push(ty);
                            self.next_function += 1;
                            self.linked_functions += 1.0;
                        }
                        TypeRef::Tag(tag) => self.read_tag(tag, total),
                        _ => {}
                    }
                }
            }
            Payload::TagSection(tags) => {
                for tag in tags {
                    self.read_tag(tag?, total);
                }
            }
            Payload::FunctionSection(types) => {
                for ty in types {
                    let ty = ty?;
                    total.declarations += self.signature_cost(self.types.get(ty as usize));
                    self.functions.push(ty);
                }
            }
            Payload::TableSection(tables) => {
                for table in tables {
                    let entries = table?.ty.initial.min(MAX_TABLE_IMAGE_ENTRIES) as f64;
                    total.declarations += IMAGE_BYTE * (4.0 * entries);
                }
            }
            Payload::MemorySection(memories) => {
                for memory in memories {
                    let bytes = memory?.initial as f64 * 65536.0;
                    total.declarations += IMAGE_BYTE * bytes.min(MAX_MEMORY_IMAGE_BYTES);
                }
            }
            Payload::ExportSection(exports) => {
                for export in exports {
                    let export = export?;
                    if export.kind == ExternalKind::Func {
                        total.declarations += self.trampoline_cost(export.index);
                        self.linked_functions += 1.0;
                    }
                }
            }
            Payload::GlobalSection(globals) => {
                for global in globals {
                    let start = global?.init_expr;
                    if !is_plain_constant(&start)? {
                        self.computed_globals += 1.0;
                        self.read_initializer(&start, total)?;
                    }
                }
            }
            Payload::ElementSection(segments) => {
                for segment in segments {
                    let segment = segment?;
                    self.initializer_steps += Weight::BULK.steps;
                    if let ElementKind::Active { offset_expr, .. } = &segment.kind {
                        self.read_initializer(offset_expr, total)?;
                    }
                    self.read_elements(segment.items, total)?;
                }
            }
            Payload::DataSection(segments) => {
                for segment in segments {
                    if let DataKind::Active { offset_expr, .. } = segment?.kind {
                        self.initializer_steps += Weight::BULK.steps;
                        self.read_initializer(&offset_expr, total)?;
                    }
                }
            }
            Payload::CodeSectionEntry(body) => {
                let part = Part::Function { module: self.number, index: self.next_function };
                total.add(part, FunctionScan::cost_of(self, &body)?);
                self.next_function += 1;
            }
            _ => {}
        }
        Ok(())
    }

    fn read_tag(&mut self, tag: TagType, total: &mut Total) {
        let ty = self.types.get(tag.func_type_idx as usize);
        total.declarations += self.signature_cost(ty);
        if let Some(CompositeInnerType::Func(ty)) = ty.map(|ty| &ty.composite_type.inner) {
            self.widest_tag = self.widest_tag.max(ty.params().len() as u32);
        }
    }

    fn read_elements(&mut self, items: ElementItems<'_>, total: &mut Total) -> Result {
        const STEPS_PER_ELEMENT: f64 = 32.0;
        match items {
            ElementItems::Functions(functions) => {
                for function in functions {
                    self.initializer_steps += STEPS_PER_ELEMENT;
                    total.declarations += self.trampoline_cost(function?);
                }
            }
            ElementItems::Expressions(_, expressions) => {
                for expression in expressions {
                    self.initializer_steps += STEPS_PER_ELEMENT;
                    self.read_initializer(&expression?, total)?;
                }
            }
        }
        Ok(())
    }

    fn read_initializer(&mut self, expression: &ConstExpr<'_>, total: &mut Total) -> Result {
        const STEPS_PER_OPERATOR: f64 = 4.0;
        for operator in expression.get_operators_reader() {
            self.initializer_steps += STEPS_PER_OPERATOR;
            if let Operator::RefFunc { function_index } = operator? {
                total.declarations += self.trampoline_cost(function_index);
            }
        }
        Ok(())
    }

    /// A function that the host could reach, as an export or a reference, gets a trampoline.
    fn trampoline_cost(&self, function: u32) -> Cost {
        let ty = self.functions.get(function as usize);
        self.signature_cost(ty.and_then(|&ty| self.types.get(ty as usize)))
    }

    fn signature_cost(&self, ty: Option<&SubType>) -> Cost {
        let values = match ty.map(|ty| &ty.composite_type.inner) {
            Some(CompositeInnerType::Func(ty)) => ty.params().len() + ty.results().len(),
            _ => 0,
        };
        FUNCTION + SIGNATURE_VALUE * values as f64
    }

    pub fn finish(&self, total: &mut Total) {
        let cost = STEP * self.initializer_steps + SEARCH * self.computed_globals.powi(2);
        total.add(Part::Initializers { module: self.number }, cost);
        total.declarations += MODULE;
    }
}

fn is_plain_constant(expression: &ConstExpr<'_>) -> Result<bool> {
    use Operator::*;
    let mut operators = expression.get_operators_reader();
    let first = operators.read()?;
    let is_number =
        matches!(first, I32Const { .. } | I64Const { .. } | F32Const { .. } | F64Const { .. });
    Ok(is_number && matches!(operators.read()?, End))
}
