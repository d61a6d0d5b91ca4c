//! Each costly shape is refused under the default policy, and ordinary code is far from that.

use wasm_encoder::Instruction::{self, *};
use wasm_encoder::{self as encoder, BlockType, Encode, MemArg, ValType};

use warpcell_core::Policy;

use super::{CompileCost, Part, check, estimate};

type Code = Vec<Instruction<'static>>;

const LOAD: Instruction<'_> = I32Load(MemArg { offset: 0, align: 2, memory_index: 0 });
const EMPTY: BlockType = BlockType::Empty;
/// The index of the type with 1,000 parameters and as many results. Function 0 has it.
const WIDE: u32 = 1;

/// A module that imports one function, and defines `copies` more that take an `i32`.
fn module(copies: u32, locals: u32, code: &[Instruction<'_>]) -> encoder::Module {
    let mut types = encoder::TypeSection::new();
    types.ty().function([ValType::I32], []);
    types.ty().function([ValType::I32; 1000], [ValType::I32; 1000]);
    let mut imports = encoder::ImportSection::new();
    imports.import("host", "wide", encoder::EntityType::Function(WIDE));
    let mut body = encoder::Function::new([(locals, ValType::I32)]);
    for instruction in code.iter().chain([&End]) {
        body.instruction(instruction);
    }
    let mut functions = encoder::FunctionSection::new();
    let mut bodies = encoder::CodeSection::new();
    for _ in 0..copies {
        functions.function(0);
        bodies.function(&body);
    }
    let mut module = encoder::Module::new();
    module.section(&types).section(&imports).section(&functions).section(&bodies);
    module
}

fn function(locals: u32, code: &[Code]) -> Vec<u8> {
    module(1, locals, &code.concat()).finish()
}

fn with_section(section: &impl encoder::Section) -> Vec<u8> {
    let mut module = encoder::Module::new();
    module.section(section);
    module.finish()
}

fn each<const N: usize>(count: u32, code: impl Fn(u32) -> [Instruction<'static>; N]) -> Code {
    (1..=count).flat_map(code).collect()
}

fn assign(locals: u32) -> Code {
    each(locals, |local| [LocalGet(0), LOAD, LocalSet(local)])
}

fn read(locals: u32) -> Code {
    each(locals, |local| [LocalGet(local), Drop])
}

fn push(operands: u32) -> Code {
    each(operands, |_| [LocalGet(0), LOAD])
}

fn ifs(count: u32) -> Code {
    each(count, |_| [LocalGet(0), If(EMPTY), End])
}

fn calls(count: u32) -> Code {
    each(count, |_| [LocalGet(0), Call(1)])
}

fn exits(count: u32) -> Code {
    each(count, |_| [LocalGet(0), BrIf(0)])
}

fn ends(count: u32) -> Code {
    each(count, |_| [End])
}

#[track_caller]
fn refused(wasm: &[u8]) -> CompileCost {
    let cost = estimate(wasm).unwrap();
    assert!(check(wasm, &Policy::default()).is_err(), "{cost:?}");
    cost
}

#[track_caller]
fn far_under(wasm: &[u8]) {
    let cost = estimate(wasm).unwrap();
    assert!(cost.memory_bytes < Policy::default().compiler_bytes / 10, "{cost:?}");
    assert!(u128::from(cost.work) < Policy::default().compiler_time.as_micros() / 100, "{cost:?}");
}

#[test]
fn an_ordinary_function_is_far_under() {
    let round = [vec![Loop(EMPTY)], calls(5), ifs(5), read(50), assign(10), exits(1), ends(1)];
    far_under(&function(50, &[assign(50), vec![round.concat(); 100].concat()]));
}

#[test]
fn the_temporaries_of_unoptimized_code_are_far_under() {
    let statements = each(2000, |local| {
        [LocalGet(0), LocalSet(local), LocalGet(0), BrIf(0), LocalGet(local), Call(1)]
    });
    far_under(&function(2000, &[vec![Block(EMPTY)], statements, ends(1)]));
}

#[test]
fn the_costly_function_is_named() {
    let cost = refused(&function(0, &[calls(100_000)]));
    assert_eq!(cost.most_memory, Part::Function { module: 0, index: 1 });
    assert_eq!(cost.most_work.to_string(), "function 1 of module 0");
}

#[test]
fn long_functions_are_refused() {
    refused(&function(0, &[vec![LocalGet(0)], each(1_200_000, |_| [I32Clz])]));
    refused(&function(0, &[ifs(250_000)]));
    refused(&function(0, &[each(20_000, |_| [TableCopy { src_table: 0, dst_table: 0 }])]));
    refused(&function(0, &[each(30, |_| [BrTable(vec![0; 60_000].into(), 0)])]));
}

#[test]
fn calls_times_handlers_are_refused() {
    let tries =
        |count| each(count, |_| [TryTable(EMPTY, vec![encoder::Catch::All { label: 0 }].into())]);
    far_under(&function(0, &[tries(3), calls(100), ends(3)]));
    refused(&function(0, &[tries(1000), calls(1000), ends(1000)]));
}

#[test]
fn values_times_blocks_are_refused() {
    let conditional = each(10_000, |it| [LocalGet(0), If(EMPTY), I32Const(1), LocalSet(it), End]);
    refused(&function(10_000, &[conditional, read(10_000)]));
    refused(&function(5000, &[assign(5000), calls(5000), read(5000)]));
    refused(&function(0, &[push(10_000), ifs(10_000)]));
    refused(&function(0, &[each(20_000, |it| [GlobalGet(it), Drop]), ifs(20_000)]));
    let result = BlockType::Result(ValType::I32);
    refused(&function(0, &[each(30_000, |_| [Block(result), LocalGet(0), End, Drop])]));
}

#[test]
fn a_local_that_a_loop_reads_lives_to_its_end() {
    let round = [vec![Loop(EMPTY)], read(5000), calls(5000), exits(1), ends(1)].concat();
    refused(&function(5000, &[assign(5000), round]));
}

#[test]
fn values_times_branches_are_refused() {
    let nest = each(1000, |_| [LocalGet(0), If(EMPTY)]);
    refused(&function(1000, &[assign(1000), nest, assign(1000), ends(1000), read(1000)]));
    let block = [vec![Block(EMPTY)], exits(5000), assign(2000), ends(1)].concat();
    refused(&function(2000, &[assign(2000), block, read(2000)]));
}

#[test]
fn wide_types_that_are_used_often_are_refused() {
    let wide = BlockType::FunctionType(WIDE);
    refused(&function(0, &[push(1000), each(1000, |_| [Block(wide), End])]));
    refused(&function(0, &[push(1000), each(2000, |_| [Call(0)])]));
    let table = vec![LocalGet(0), BrTable(vec![0; 10_000].into(), 0)];
    refused(&function(0, &[push(1000), vec![Block(wide)], table, ends(1)]));
}

#[test]
fn long_searches_are_refused() {
    refused(&function(0, &[each(4000, |_| [Loop(EMPTY)]), ends(4000)]));
    refused(&function(0, &[vec![Block(EMPTY)], exits(150_000), ends(1)]));
}

#[test]
fn many_small_functions_are_refused() {
    refused(&module(30_000, 49_999, &[]).finish());
    let cost = refused(&module(200_000, 0, &[]).finish());
    assert_eq!(cost.most_memory, Part::Declarations);
}

#[test]
fn large_initializers_are_refused() {
    let mut elements = encoder::ElementSection::new();
    elements.passive(encoder::Elements::Functions(vec![0; 150_000].into()));
    refused(&with_section(&elements));

    let mut data = encoder::DataSection::new();
    for _ in 0..50_000 {
        data.active(0, &encoder::ConstExpr::global_get(0), [1]);
    }
    assert_eq!(refused(&with_section(&data)).most_memory, Part::Initializers { module: 0 });

    let mut globals = encoder::GlobalSection::new();
    let ty = encoder::GlobalType { val_type: ValType::I32, mutable: true, shared: false };
    for _ in 0..150_000 {
        globals.global(ty, &encoder::ConstExpr::global_get(0));
    }
    refused(&with_section(&globals));
}

#[test]
fn many_images_are_refused() {
    let mut tables = encoder::TableSection::new();
    for _ in 0..100 {
        tables.table(encoder::TableType {
            element_type: encoder::RefType::FUNCREF,
            table64: false,
            minimum: 1 << 20,
            maximum: None,
            shared: false,
        });
    }
    refused(&with_section(&tables));
}

#[test]
fn many_lifts_of_a_doubling_type_are_refused() {
    use encoder::ComponentValType::Type;
    let mut types = encoder::ComponentTypeSection::new();
    types.defined_type().primitive(encoder::PrimitiveValType::String);
    for half in 0..18 {
        types.defined_type().tuple([Type(half); 2]);
    }
    types.function().params([("tree", Type(18))]).result(None);
    let mut functions = encoder::CanonicalFunctionSection::new();
    for _ in 0..2000 {
        functions.lift(0, 19, []);
    }
    let mut component = encoder::Component::new();
    component.section(&types).section(&functions);
    refused(&component.finish());
}

#[test]
fn deeply_nested_types_are_refused_without_overflowing_the_stack() {
    // One type, an instance type whose one declaration is an instance type, and so on.
    let types = [&[1_u8][..], &[0x42, 1, 1].repeat(100_000), &[0x42, 0]].concat();
    let mut component = encoder::Component::new().finish();
    component.push(encoder::ComponentSectionId::Type.into());
    types.encode(&mut component);
    assert_eq!(refused(&component).most_memory, Part::NestedTypes);

    let world = encoder::CustomSection { name: "component-type".into(), data: component.into() };
    assert_eq!(refused(&with_section(&world)).most_memory, Part::NestedTypes);
}

#[test]
fn the_modules_of_a_component_add_up() {
    let module = module(10, 0, &calls(1000));
    let mut component = encoder::Component::new();
    for _ in 0..200 {
        component.section(&encoder::ModuleSection(&module));
    }
    far_under(&module.finish());
    refused(&component.finish());
}

#[test]
fn damaged_bytes_cause_no_panic() {
    let code = [vec![Loop(EMPTY)], assign(2), ifs(2), calls(2), exits(2), ends(1), read(2)];
    let sound = function(2, &code);
    for position in sound.len() - 70..sound.len() {
        for byte in 0..=u8::MAX {
            let mut damaged = sound.clone();
            damaged[position] = byte;
            let _ = estimate(&damaged);
        }
    }
}
