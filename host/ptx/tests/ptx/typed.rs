use warpcell_ptx::Type;
use warpcell_ptx::typed::{
    Base, Guard, Location, Modifier, Opcode, Operand, Register, Value, basic_blocks,
};

use crate::{ACCEPTED, HEADER, REFUSED, parse, verdicts};

#[test]
fn each_refusal_names_its_line_and_reason() {
    let module = parse(REFUSED);
    let marked = REFUSED
        .lines()
        .zip(1..)
        .filter_map(|(text, line)| Some((line, text.split_once("// refused: ")?.1)));
    let marked: Vec<(u32, &str)> = marked.collect();
    assert_eq!(marked.len(), module.kernels().len());
    for (verdict, (line, reason)) in verdicts(REFUSED).into_iter().zip(marked) {
        let error = verdict.expect_err(reason);
        assert!(
            error.line == line && error.message.contains(reason),
            "line {line}, {reason}: {error}"
        );
    }
}

#[test]
fn callees_come_first_and_once() {
    let module = parse(ACCEPTED);
    assert_eq!(verdicts(ACCEPTED), [Ok(()), Ok(())]);
    let functions = module.typed_kernel(0).unwrap().functions;
    assert_eq!(
        functions.iter().map(|function| &function.name).collect::<Vec<_>>(),
        ["helper", "layout"]
    );
    assert_eq!(functions[0].instructions.last().unwrap().opcode, Opcode::Ret);
    let call_parameters =
        functions[1].variables.iter().filter(|scoped| scoped.variable.name == "in");
    assert_eq!(
        call_parameters.map(|scoped| scoped.scope.clone()).collect::<Vec<_>>(),
        [1..3, 3..4]
    );
    assert!(module.typed_kernel(2).is_err());
}

#[test]
fn names_are_resolved_by_scope() {
    let function = parse(ACCEPTED).typed_kernel(1).unwrap().functions.remove(0);
    let [first, first_branch, second, second_branch, vector, single, shuffle, _] =
        &function.instructions[..]
    else {
        panic!("{function:?}");
    };
    let values =
        |operands: &[Operand]| operands.iter().map(|operand| operand.value).collect::<Vec<_>>();
    let register = |index| Value::Register(Register(index));
    assert_eq!(
        function.registers,
        [Type::B32, Type::Pred, Type::B32, Type::B32, Type::B32, Type::B64]
    );
    assert_eq!(first.location, Some(Location { file: 1, line: 7, column: 2 }));
    assert_eq!(values(&first.inputs), [register(0), Value::Immediate(32)]);
    assert_eq!(values(&second.results), [register(2)]);
    assert_eq!(values(&second.inputs), [register(3), Value::Immediate(0xffff_ffff)]);
    assert_eq!(first_branch.guard, Some(Guard { register: Register(1), negated: true }));
    assert_eq!(first_branch.targets().chain(second_branch.targets()).collect::<Vec<_>>(), [0, 2]);
    assert_eq!(function.no_unroll, [4]);
    assert_eq!(vector.modifiers.iter().collect::<Vec<_>>(), [Modifier::Global, Modifier::V2]);
    assert_eq!(values(&vector.results), [register(4), Value::Sink]);
    assert_eq!(values(&vector.inputs), [Value::Address(Base::Register(Register(5)), -8)]);
    assert_eq!(values(&single.inputs), [Value::Address(Base::Register(Register(5)), 7)]);
    assert_eq!(values(&shuffle.results), [register(4), register(1)]);
}

#[test]
fn a_join_comes_after_its_branches_and_dead_code_is_left_out() {
    let body = ".reg .pred p; @p bra cold; join: ret; trap; cold: @p bra cold; bra join;";
    let kernel = parse(&format!("{HEADER}.entry k() {{ {body} }}")).typed_kernel(0).unwrap();
    let blocks = basic_blocks(&kernel.functions[0]).into_iter();
    let blocks: Vec<_> =
        blocks.map(|block| (block.instructions, block.successors, block.predecessors)).collect();
    let expected = [
        (0..1, vec![3, 1], vec![]),
        (3..4, vec![1, 2], vec![0, 1]),
        (4..5, vec![3], vec![1]),
        (1..2, vec![], vec![0, 2]),
    ];
    assert_eq!(blocks, expected);
}

#[test]
fn limits() {
    let chain = |depth: u32| {
        let functions: String =
            (1..depth).map(|n| format!(".func f{}() {{ call f{n}; }}", n + 1)).collect();
        format!(".func f1() {{}} {functions} .entry k() {{ call f{depth}; }}")
    };
    let verdict = |text: String| {
        verdicts(&format!("{HEADER}{text}")).remove(0).map_err(|error| error.message)
    };
    assert_eq!(verdict(chain(64)), Ok(()));
    assert_eq!(verdict(chain(65)).unwrap_err(), "the depth of calls is 65, over the limit of 64");
    let long = format!(".entry k() {{ {} }}", "ret;".repeat(600_000));
    assert!(verdict(long).unwrap_err().starts_with("the number of instructions is 600000"));
    let lowered = format!(".entry k() {{ {} }}", "redux.sync.min.f32 _, 0.0, 1;".repeat(100_000));
    assert!(verdict(lowered).unwrap_err().starts_with("the number of instructions is 524"));
    let tables = format!(
        ".entry k() {{ t: .branchtargets {}a; a: {} }}",
        "a,".repeat(999),
        "brx.idx 0, t;".repeat(99)
    );
    assert!(verdict(tables).unwrap_err().starts_with("the number of branch targets"));
}
