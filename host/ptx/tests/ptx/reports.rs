//! The names and lines that a report gives.

use warpcell_ptx::report::kernel_name;
use warpcell_ptx::typed::Opcode;

use crate::{HEADER, parse};

/// The file and the line of a `trap` that follows `places`.
fn place_of_trap(places: &str) -> (String, u32) {
    let module = parse(&format!(
        r#"{HEADER}.entry k() {{ {places}
        trap; }}
        .file 1 "/home/ada/scale.cu"
        .file 2 "/home/ada/helpers.cuh"
        .file 3 "/usr/local/cuda/include/sm_32_intrinsics.hpp"
        .file 4 "/opt/venv/lib/python3.12/site-packages/triton/language/standard.py"
        .file 5 "/home/ada/model.py""#
    ));
    let kernel = warpcell_ptx::Verified::new(&module.into(), 0).unwrap();
    let trap = kernel.function().instructions.iter().find(|it| it.opcode == Opcode::Trap);
    let location = trap.unwrap().location.unwrap();
    let path = kernel.module().source_file(location.file).unwrap();
    (path.rsplit('/').next().unwrap().to_owned(), location.line)
}

#[test]
fn a_line_of_a_library_gives_way_to_the_users() {
    let inlined = |own: &str, caller: &str| {
        format!("\n.loc {own}, function_name $L__info_string0, inlined_at {caller}")
    };
    let cases = [
        (inlined("3 90 1", "1 12 5"), "scale.cu", 12),
        (inlined("3 90 1", "1 12 5") + &inlined("3 40 2", "3 90 1"), "scale.cu", 12),
        (inlined("2 7 3", "1 12 5"), "helpers.cuh", 7),
        (inlined("2 7 3", "1 12 5") + &inlined("3 40 2", "2 7 3"), "helpers.cuh", 7),
        (
            ".loc 4 261 15 // standard.py:261:15 @[ standard.py:291:36 @[ model.py:30:8 ] ]".into(),
            "model.py",
            30,
        ),
        (".loc 4 261 15 // standard.py:261:15 @[ unknown.py:30:8 ]".into(), "standard.py", 261),
    ];
    for (places, file, line) in cases {
        assert_eq!(place_of_trap(&places), (file.to_owned(), line), "{places}");
    }
}

#[test]
fn a_kernel_is_named_as_its_author_wrote_it() {
    for (symbol, name) in [
        ("_Z5scalePfi", "scale"),
        ("_ZN4blas5scaleIfLi4EEEvPT_", "blas::scale<float, 4>"),
        ("scale", "scale"),
        ("_Znonsense!", "_Znonsense!"),
    ] {
        assert_eq!(kernel_name(symbol), name);
    }
}

#[test]
fn a_symbol_for_a_huge_name_stays_as_it_is() {
    // Each argument holds the one before it twice.
    let doublings: String = "123456789ABCDEFGHIJKLMNOPQRSTUVWXY"
        .chars()
        .map(|earlier| format!("S0_IS{earlier}_S{earlier}_E"))
        .collect();
    let nested = format!("_Z1fI{}i{}EvT_", "1aI".repeat(200), "E".repeat(200));
    for symbol in [format!("_Z1fI1aIiiE{doublings}Evv"), nested] {
        assert_eq!(kernel_name(&symbol), symbol);
    }
}
