//! Correct kernels whose addresses take an unusual way. The fence must let each of them run.

use warpcell::{DType, Launch};
use warpcell_tests::runtime;

use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            a_pointer_may_carry_a_tag,
            a_shared_array_may_count_from_one,
            a_parameter_counts_as_global_memory,
            a_function_may_read_its_kernels_parameter,
            an_address_may_name_an_element,
            pointers_may_pass_through_shared_memory,
            whole_warps_shuffle_as_they_are_told
        ]
    );
}

const THREADS: u32 = 64;

/// Expects that thread `%t` leaves `expected(t)` in `%value`, with proofs and without. It may use its word of
/// `%out`, which is at `%own`. The parameter `one` is 1.
#[track_caller]
fn check(device: &str, declarations: &str, body: &str, expected: fn(u32) -> u32) {
    let ptx = format!(
        ".version 8.3 .target sm_75 .address_size 64 {declarations}
        .entry test(.param .u64 out, .param .u64 one) .reqntid {THREADS} {{
        .reg .b64 %out, %own, %one, %d<3>; .reg .b32 %t, %value, %r<3>; .reg .pred %p;
        ld.param.u64 %out, [out]; ld.param.u64 %one, [one]; mov.u32 %t, %tid.x; mad.wide.u32 %own, %t, 4, %out;
        {body} st.global.u32 [%own], %value; }}"
    );
    let launch = Launch::new(ptx, "test").block([THREADS, 1, 1]);
    let launch = launch.output("out", DType::U32, &[THREADS.into()]).bytes(&1_u64.to_le_bytes());
    for proofs in ["true", "false"] {
        let launched =
            runtime(device, &[("kernels.proofs", proofs)]).launch(launch.clone()).unwrap();
        let values = launched.arrays().next().unwrap().1.to_vec::<u32>().unwrap();
        assert_eq!(values, (0..THREADS).map(expected).collect::<Vec<_>>(), "proofs: {proofs}");
    }
}

fn a_pointer_may_carry_a_tag(device: &'static str) {
    let body = ".local .align 8 .b8 slot[8];
        or.b64 %d0, %own, 0x0009000000000000; st.local.u64 [slot], %d0; ld.local.u64 %d1, [slot];
        shl.b64 %d1, %d1, 16; shr.s64 %d1, %d1, 16; add.u64 %d1, %d1, %one;
        st.u8 [%d1], 3; ld.global.u32 %value, [%own];";
    check(device, "", body, |_| 3 << 8);
}

fn a_shared_array_may_count_from_one(device: &'static str) {
    // The generic address of element 0 lies below the block's shared memory.
    let body = ".shared .align 4 .b8 tile[256];
        mov.u32 %r0, tile; mad.lo.u32 %r0, %t, 4, %r0; st.shared.u32 [%r0], %t; bar.sync 0;
        cvta.shared.u64 %d0, tile; shl.b64 %d1, %one, 2; sub.u64 %d0, %d0, %d1;
        setp.eq.u64 %p, %one, 0; selp.b64 %d0, %out, %d0, %p;
        sub.u32 %r1, 64, %t; mad.wide.u32 %d0, %r1, 4, %d0; ld.u32 %value, [%d0];";
    check(device, "", body, |thread| 63 - thread);
}

fn a_parameter_counts_as_global_memory(device: &'static str) {
    let body = "mov.u64 %d0, one; cvta.param.u64 %d0, %d0; isspacep.global %p, %d0;
        cvta.to.global.u64 %d0, %d0; mov.u32 %value, 0; @%p ld.global.u32 %value, [%d0];";
    check(device, "", body, |_| 1);
}

fn a_function_may_read_its_kernels_parameter(device: &'static str) {
    let function = ".func (.param .b32 word) fetch(.param .b64 place) { .reg .b64 at; .reg .b32 found;
        ld.param.b64 at, [place]; cvta.to.param.u64 at, at; ld.param::entry.u32 found, [at]; st.param.b32 [word], found; }";
    let body = "mov.u64 %d0, one; cvta.param.u64 %d0, %d0;
        { .param .b64 a; .param .b32 b; st.param.b64 [a], %d0; call (b), fetch, (a); ld.param.b32 %value, [b]; }";
    check(device, function, body, |_| 1);
}

fn an_address_may_name_an_element(device: &'static str) {
    let body = ".shared .align 4 .b32 words[66];
        mov.u64 %d0, words[2]; mad.wide.u32 %d0, %t, 4, %d0; st.shared.u32 [%d0], %t; bar.sync 0;
        ld.shared.u32 %value, [words+28];";
    check(device, "", body, |_| 5);
}

fn pointers_may_pass_through_shared_memory(device: &'static str) {
    let body = ".shared .align 8 .b8 places[512];
        mov.u32 %r0, places; mad.lo.u32 %r1, %t, 8, %r0; st.shared.u64 [%r1], %own; bar.sync 0;
        xor.b32 %r1, %t, 33; mad.lo.u32 %r1, %r1, 8, %r0; ld.shared.u64 %d0, [%r1];
        st.global.u32 [%d0], %t; bar.sync 0; ld.global.u32 %value, [%own];";
    check(device, "", body, |thread| thread ^ 33);
}

fn whole_warps_shuffle_as_they_are_told(device: &'static str) {
    check(device, "", "shfl.sync.bfly.b32 %value, %t, 5, 31, -1;", |thread| thread ^ 5);
    // Half of each warp has left, so its lanes read as zero.
    let parted = "and.b32 %r0, %t, 16; setp.ne.u32 %p, %r0, 0; @%p ret; add.u32 %r1, %t, 1;
        shfl.sync.down.b32 %value, %r1, 8, 31, -1;";
    check(device, "", parted, |thread| if thread % 32 < 8 { thread + 9 } else { 0 });
}
