//! The instructions in which a whole warp works on a matrix, and `cp.async`.

use warpcell_device_cpu::interpreter::FaultKind::{self, *};
use warpcell_device_cpu::interpreter::RamGrant;

use crate::harness::{Launch, buffer, contents, module_around, results_of};

const LOAD: &str = "wmma.load.c.sync.aligned.row.m16n16k16.f16 {%r1, %r2, %r3, %r4},";
const STORE: &str = "wmma.store.d.sync.aligned.row.m16n16k16.f16";
const ROWS: &str = "ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r1},";
const TRANSPOSE: &str = "movmatrix.sync.aligned.m8n8.trans.b16 %r0, %r1;";
const COPY: &str = "cp.async.ca.shared.global";
const NEEDS_ALL: &str = "a matrix instruction needs all 32 threads of the warp";

/// With 512 bytes at `%out`, 128 shared ones at `s` and `%r7`, and `%p1` true in the odd lanes.
fn launch(body: &str, threads: u32, out: &RamGrant) -> Launch {
    let body = format!("mov.u32 %r7, s; and.b32 %r8, %t, 1; setp.eq.u32 %p1, %r8, 1; {body}");
    let ptx = module_around(".shared .align 16 .b8 s[128]; .local .align 16 .b8 l[512];", &body);
    Launch::new(&ptx, "test", 1, threads).pointer(out)
}

#[test]
fn broken_rules() {
    let cases: [(String, FaultKind, &str); 22] = [
        (format!("@%p1 exit; {TRANSPOSE}"), BarrierDivergence, NEEDS_ALL),
        (format!("@%p1 {TRANSPOSE}"), BarrierDivergence, NEEDS_ALL),
        (format!("@%p1 {TRANSPOSE} @!%p1 {TRANSPOSE}"), BarrierDivergence, NEEDS_ALL),
        (format!("@%p1 {TRANSPOSE} bar.sync 0;"), BarrierDivergence, NEEDS_ALL),
        ("bar.warp.sync 0x7fffffff;".into(), BarrierDivergence, "(31, 0, 0): the thread is not in"),
        ("shfl.sync.idx.b32 %r1, %t, 0, 31, 0;".into(), BarrierDivergence, "not in the mask"),
        (format!("{LOAD} [%out+16];"), OutOfBounds, "read of 512 bytes at offset 16"),
        (format!("{LOAD} [%out], 24;"), OutOfBounds, "read of 752 bytes"),
        (format!("{LOAD} [%out+8], 8;"), Misaligned, "at offset 8"),
        (format!("{LOAD} [%out], 4;"), Misaligned, "stride of 8 bytes"),
        (format!("{LOAD} [%out], 0x800000;"), OutOfBounds, "stride of 8388608"),
        (format!("cvta.local.u64 %d1, l; {LOAD} [%d1];"), OutOfBounds, "cannot reach local"),
        (
            format!("mad.lo.u32 %r2, %t, 32, %r7; {ROWS} [%r2];"),
            OutOfBounds,
            "(4, 0, 0): out-of-bounds",
        ),
        (format!("{ROWS} [s+8];"), Misaligned, "read of 16 bytes"),
        (
            "stmatrix.sync.aligned.m8n8.x1.b16 [%out], {%t};".into(),
            OutOfBounds,
            "cannot reach global",
        ),
        (format!("{COPY} [s+128], [%out], 4, 0;"), OutOfBounds, "write of 4 bytes at offset 128"),
        (format!("{COPY} [s], [%out+512], 16, 1;"), OutOfBounds, "read of 1 byte at offset 512"),
        (format!("{COPY} [s], [%out+508], 8, 2;"), Misaligned, "multiple of 8"),
        ("red.add.v4.f32 [%out+8], {%t, %t, %t, %t};".into(), Misaligned, "update of 16 bytes"),
        (
            "cvta.shared.u64 %d1, s; red.add.v2.f32 [%d1], {%t, %t};".into(),
            OutOfBounds,
            "cannot reach shared",
        ),
        ("cvta.local.u64 %d1, l; atom.add.u32 %r1, [%d1], 1;".into(), ReadOnly, "local memory"),
        ("cvta.local.u64 %d1, l; red.add.v2.f32 [%d1], {%t, %t};".into(), ReadOnly, "local memory"),
    ];
    for (body, kind, text) in cases {
        let fault = launch(&body, 32, &buffer(&[0u8; 512])).outcome().expect_err(&body);
        assert!(fault.kind == kind && fault.message.contains(text), "{body} gave {fault:?}");
    }
    let fault = launch(TRANSPOSE, 40, &buffer(&[0u8])).outcome().unwrap_err();
    assert!(fault.message.ends_with(&format!("(32, 0, 0): {NEEDS_ALL}")), "{fault}");
    let read_only = RamGrant { writable: false, ..buffer(&[0u8; 512]) };
    let store = format!("{STORE} [%out], {{%t, %t, %t, %t}};");
    assert_eq!(launch(&store, 32, &read_only).outcome().unwrap_err().kind, ReadOnly);
}

#[test]
fn addresses_that_are_not_used_are_not_checked() {
    let bodies = [
        format!("mad.lo.u32 %r2, %t, 16, %r7; {ROWS} [%r2];"),
        format!("{COPY} [s], [1], 16, 0;"),
        format!("@%p1 {COPY} [s], [1], 16, %p1;"),
    ];
    for body in bodies {
        assert_eq!(launch(&body, 32, &buffer(&[0u8])).outcome(), Ok(()), "{body}");
    }
}

#[test]
fn a_short_copy_ends_in_zeros() {
    let out = buffer(&[0xffu8; 19]);
    let body = format!(
        "st.shared.v2.u64 [s], {{-1, -1}}; {COPY} [s], [%out+16], 16, 3; cp.async.wait_all;
        ld.shared.v2.u64 {{%d1, %d2}}, [s]; st.v2.u64 [%out], {{%d1, %d2}};"
    );
    launch(&body, 1, &out).finish();
    assert_eq!(contents::<u64>(&out), [0xff_ffff, 0]);
}

#[test]
fn a_matrix_instruction_waits_for_late_lanes() {
    // Lane 5 loops for so long that it is parked, and the others get there first.
    let body = format!(
        "mad.lo.u32 %r1, %t, 0x20002, 0x10000; setp.ne.u32 %p1, %t, 5; @%p1 bra meet;
        slow: add.u32 %r2, %r2, 1; setp.lt.u32 %p2, %r2, 50000; @%p2 bra slow;
        meet: {TRANSPOSE}"
    );
    let element = |lane: u32, part: u32| (lane % 4 * 2 + part) * 8 + lane / 4;
    let expected: Vec<u32> =
        (0..32).map(|lane| element(lane, 0) | element(lane, 1) << 16).collect();
    assert_eq!(results_of(&body, 32), expected);
}

/// The elements of a row-major matrix that lane 6 holds, by their index, as on an sm_90 GPU.
#[test]
fn wmma_fragments_are_arranged_as_on_a_gpu() {
    let cases: [(&str, &str, &[u16]); 9] = [
        ("a", "m16n16k16", &[20, 148, 28, 156, 20, 148, 28, 156]),
        ("b", "m16n16k16", &[65, 193, 73, 201, 65, 193, 73, 201]),
        ("c", "m16n16k16", &[20, 148, 28, 156]),
        ("a", "m32n8k16", &[20, 148, 28, 156, 276, 404, 284, 412]),
        ("b", "m32n8k16", &[33, 97, 33, 97, 33, 97, 33, 97]),
        ("c", "m32n8k16", &[12, 76, 140, 204]),
        ("a", "m8n32k16", &[20, 28, 20, 28, 20, 28, 20, 28]),
        ("b", "m8n32k16", &[129, 137, 385, 393, 145, 153, 401, 409]),
        ("c", "m8n32k16", &[129, 137, 145, 153]),
    ];
    for (role, shape, first_halves) in cases {
        let data = buffer(&(0..512).collect::<Vec<u16>>());
        let registers: Vec<String> = (0..first_halves.len()).map(|n| format!("%r{n}")).collect();
        let store = |(n, register)| format!("@%p2 st.u16 [%out+{}], {register};", n * 2);
        let body = format!(
            "wmma.load.{role}.sync.aligned.row.{shape}.f16 {{{}}}, [%out]; setp.eq.u32 %p2, %t, 6; {}",
            registers.join(", "),
            registers.iter().enumerate().map(store).collect::<String>()
        );
        launch(&body, 32, &data).finish();
        assert_eq!(&contents::<u16>(&data)[..registers.len()], first_halves, "{role} of {shape}");
    }
}
