//! What may be an idiom draws a warning and goes on, and its mended twin draws none.

use warpcell_device_cpu::interpreter::FaultKind;

use crate::harness::{Launch, buffer, module_around};

/// `%r0` is four times the thread's index, `%d0` its own word of the output, and `%p0` holds in thread 0.
const START: &str =
    "shl.b32 %r0, %t, 2; cvt.u64.u32 %d1, %r0; add.u64 %d0, %out, %d1; setp.eq.u32 %p0, %t, 0;";

fn doubts(declarations: &str, body: &str, threads: u32) -> Result<Vec<String>, FaultKind> {
    let module = module_around(declarations, &format!("{START} {body}"));
    let launch = Launch::new(&module, "test", 1, threads).pointer(&buffer(&[0_u32; 128]));
    let Launch { code, run, .. } = launch;
    let examination = code.examine(run).map_err(|fault| fault.kind)?;
    Ok(examination.doubts.into_iter().map(|doubt| doubt.message).collect())
}

/// The bug has the first of `spot` in place of `SPOT`, and each of its twins has one of the others.
#[track_caller]
fn check(body: &str, threads: u32, spot: &[&str], words: &str) {
    let run =
        |filling| doubts(".file 1 \"a.py\"", &body.replace("SPOT", filling), threads).unwrap();
    let found = run(spot[0]);
    assert!(matches!(&found[..], [only] if only.contains(words)), "{found:?}");
    for mended in &spot[1..] {
        assert_eq!(run(mended), [""; 0], "{mended}");
    }
}

#[test]
fn an_index_runs_from_one_shared_array_into_the_next() {
    let body = ".shared .align 4 .b8 first[64]; .shared .align 4 .b8 second[128];
        mov.u32 %r1, first; mov.u32 %r2, second; setp.lt.u32 %p1, %t, SPOT;
        mad.lo.u32 %r1, %t, 4, %r1; @%p1 st.shared.u32 [%r1], %t;
        bar.sync 0; add.u32 %r2, %r2, %r0; st.shared.u32 [%r2], %t;";
    let words = "thread (16, 0, 0): this write of 4 bytes at offset 64 of shared memory is out of the bounds of its array";
    check(body, 32, &["17", "16"], words);
}

#[test]
fn an_index_runs_from_one_local_array_into_the_next() {
    let body = ".local .align 4 .b8 __local_depot0[32]; mov.u64 %d2, __local_depot0;
        add.u64 %d3, %d2, 0; add.u64 %d4, %d2, 16; st.local.u32 [%d4+12], 1;
        add.u64 %d5, %d3, %d1; st.local.u32 [%d5+SPOT], 2;";
    check(body, 4, &["4", "0"], "which begins at offset 0 (length 16)");
}

#[test]
fn a_pointer_that_swaps_two_arrays_is_not_blamed() {
    let body = ".shared .align 4 .b8 one[128]; .shared .align 4 .b8 two[128];
        mov.u32 %r1, one; mov.u32 %r2, two; mov.u32 %r5, 0;
        again: add.u32 %r3, %r1, %r0; st.shared.u32 [%r3], %t;
        mov.u32 %r4, %r1; mov.u32 %r1, %r2; mov.u32 %r2, %r4;
        add.u32 %r5, %r5, 1; setp.lt.u32 %p1, %r5, 2; @%p1 bra again;";
    assert_eq!(doubts("", body, 32), Ok(Vec::new()));
}

#[test]
fn a_shuffle_reads_a_lane_that_is_not_there() {
    let body = "shfl.sync.down.b32 %r1, %t, 4, 31, 0xffff; setp.lt.u32 %p1, %t, SPOT;
        selp.u32 %r2, %r1, 0, %p1; st.global.u32 [%d0], %r2;";
    check(body, 16, &["13", "12"], "a shuffle reads a lane that takes no part");
}

#[test]
fn a_shuffle_is_taken_for_a_barrier() {
    let body = ".shared .align 4 .b8 slots[128]; st.shared.u32 [%r0], %t; mov.u32 %r4, slots;
        shfl.sync.bfly.b32 %r1, %r0, 1, 31, -1; SPOT ld.shared.u32 %r2, [%r1]; st.global.u32 [%d0], %r2;";
    check(
        body,
        32,
        &["", "bar.warp.sync -1;", "bar.sync 0;"],
        "only a shuffle or a vote orders this read",
    );
}

#[test]
fn volatile_is_taken_for_a_barrier() {
    let start =
        ".shared .align 4 .b8 total[4]; @%p0 st.volatile.shared.u32 [total], 0; bar.sync 0;";
    let waits =
        "spin: ld.volatile.shared.u32 %r2, [total]; setp.eq.u32 %p2, %r2, 0; @%p2 bra spin;";
    for writer in [0, 63] {
        let body = format!(
            "{start} setp.eq.u32 %p1, %t, {writer}; @%p1 st.volatile.shared.u32 [total], 7;
            SPOT ld.volatile.shared.u32 %r1, [total]; st.global.u32 [%d0], %r1;"
        );
        check(&body, 64, &["", "bar.sync 0;", waits], "`volatile` is no barrier");
    }
}

#[test]
fn a_wide_load_hides_an_unwritten_element() {
    let body = ".shared .align 16 .b8 tile[16]; mov.u32 %r1, tile; st.shared.u32 [%r0], %t; bar.sync 0;
        ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [tile]; add.u32 %r5, %r1, SPOT; st.global.u32 [%d0], %r5;";
    check(body, 3, &["%r4", "%r3"], "offset 12 of shared memory, which nothing has written");
}

#[test]
fn tritons_threads_store_their_copies_of_a_sum() {
    let run = |file, space, target| {
        let body =
            format!(".shared .align 4 .b8 sum[4];\n.loc 1 1 0\n st.{space}.u32 [{target}], %t;");
        doubts(&format!(".file 1 \"{file}\""), &body, 2)
    };
    assert_eq!(run("a.py", "shared", "sum"), Ok(Vec::new()));
    assert_eq!(run("a.py", "global", "%out"), Err(FaultKind::DataRace));
    assert_eq!(run("a.cu", "shared", "sum"), Err(FaultKind::DataRace));
}

#[test]
fn all_of_tritons_threads_load_what_one_updates() {
    let body = ".loc 1 1 0\n ld.global.u32 %r1, [%out+256]; add.u32 %r1, %r1, 1;
        @%p0 st.global.u32 [%out+256], %r1; SPOT";
    let uses = ["st.global.u32 [%d0], %r1;", "@%p0 st.global.u32 [%d0], %r1;", ""];
    check(body, 64, &uses, "as `tl.debug_barrier` would; the value is used by");
    let in_cuda = doubts(".file 1 \"a.cu\"", &body.replace("SPOT", ""), 64);
    assert_eq!(in_cuda, Err(FaultKind::DataRace));
}
