//! Divergence, waiting, and being stopped.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;

use warpcell_device_cpu::interpreter::{FaultKind, RamGrant};

use crate::harness::{COOPERATION, Launch, buffer, contents, module_around, results_of};

#[test]
fn lanes_come_together_after_a_loop() {
    let out = buffer(&[0u32; 64]);
    let trips: Vec<u32> = (0..32).map(|lane| lane * 37 % 101).collect();
    Launch::new(COOPERATION, "reconverge", 1, 32).pointer(&out).pointer(&buffer(&trips)).finish();
    let value = |(trips, lane): (&u32, u32)| {
        (0..*trips).fold(lane, |value, trip| value.wrapping_mul(value).wrapping_add(trip))
    };
    let expected: Vec<u32> = trips.iter().zip(0..).map(value).chain([u32::MAX; 32]).collect();
    assert_eq!(contents::<u32>(&out), expected);
}

#[test]
fn lanes_come_together_after_a_branch_that_is_placed_last() {
    let body = "setp.lt.u32 %p1, %t, 5; @%p1 bra cold; join: activemask.b32 %r0; bra end;
        cold: add.u32 %r1, %t, 1; bra join; end:";
    assert_eq!(results_of(body, 32), [u32::MAX; 32]);
}

#[test]
fn shuffles_meet_across_branches() {
    let out = buffer(&[0u32; 32]);
    Launch::new(COOPERATION, "shuffle_across_branches", 1, 32).pointer(&out).finish();
    let expected: Vec<u32> = (0..32).map(|lane| (lane ^ 1) + 100 + lane % 2 * 100).collect();
    assert_eq!(contents::<u32>(&out), expected);
}

#[test]
fn threads_that_exit_do_not_hold_up_a_barrier() {
    let out = buffer(&[0u32; 41]);
    Launch::new(COOPERATION, "leave_before_barrier", 1, 128).pointer(&out).scalar(41u32).finish();
    assert_eq!(contents::<u32>(&out), [41; 41]);
}

#[test]
fn a_counted_barrier_passes_data_from_a_producer_to_a_consumer() {
    let body = ".shared .b32 box; shr.u32 %r1, %t, 5; setp.eq.u32 %p1, %r1, 0; setp.eq.u32 %p2, %r1, 2;
        @%p2 st.shared.u32 [box], 9; @%p2 bar.arrive 1, 64; @%p1 bar.sync 1, 64; @%p1 ld.shared.u32 %r0, [box];";
    assert_eq!(results_of(body, 96), [[9; 32], [0; 32], [0; 32]].concat());
}

#[test]
fn a_lock_passes_between_lanes_warps_and_blocks() {
    let count = buffer(&[0u32]);
    Launch::new(COOPERATION, "count_under_lock", 4, 70)
        .pointer(&buffer(&[0u32]))
        .pointer(&count)
        .finish();
    assert_eq!(contents::<u32>(&count), [280]);
}

#[test]
fn threads_wait_for_later_threads() {
    let order = buffer(&[0u32; 70]);
    Launch::new(COOPERATION, "take_turns", 1, 70)
        .pointer(&buffer(&[0u32]))
        .pointer(&order)
        .finish();
    assert_eq!(contents::<u32>(&order), (0..70).rev().collect::<Vec<_>>());
}

#[test]
fn a_spin_on_a_plain_load_also_makes_way() {
    let body = ".shared .b32 flag; setp.eq.u32 %p1, %t, 31; @%p1 bra set;
        spin: ld.shared.u32 %r0, [flag]; setp.eq.u32 %p2, %r0, 0; @%p2 bra spin; set: st.shared.u32 [flag], 1;";
    assert_eq!(results_of(body, 32)[..31], [1; 31]);
}

#[test]
fn blocks_wait_for_lower_blocks() {
    let sums = buffer(&[0u32; 3000]);
    Launch::new(COOPERATION, "wait_for_lower_block", 3000, 1).pointer(&sums).finish();
    assert_eq!(contents::<u32>(&sums)[2999], 3000 * 3001 / 2);
}

/// Starts the largest grid of a kernel that never ends, does `meanwhile`, and stops it.
fn run_away(declarations: &str, body: &str, meanwhile: impl FnOnce()) {
    let started: RamGrant = buffer(&[0u32]);
    let ptx = module_around(declarations, &format!("st.volatile.u32 [%out], 1; {body}"));
    let launch = Launch::new(&ptx, "test", 1, 96)
        .pointer(&started)
        .with(|run| run.grid = [u32::MAX >> 1, 65535, 65535]);
    let stop = launch.run.stop.clone();
    let runaway = thread::spawn(|| launch.outcome());
    while contents::<u32>(&started) == [0] && !runaway.is_finished() {
        thread::yield_now();
    }
    meanwhile();
    stop.store(true, Ordering::Relaxed);
    assert_eq!(runaway.join().unwrap().unwrap_err().kind, FaultKind::Stopped, "{body}");
}

#[test]
fn runaways_stop() {
    for body in [
        "",
        "l: bra l;",
        "l: bar.sync 0; bra l;",
        "l: nanosleep.u32 -1; bra l;",
        "l: bar.warp.sync -1; bra l;",
    ] {
        run_away("", body, || {});
    }
}

#[test]
fn calls_that_double_at_every_level_decode_and_stop() {
    let level = |n: usize| format!(".func f{}() {{ call f{n}; call f{n}; }}", n + 1);
    run_away(
        &format!(".func f0() {{}} {}", (0..60).map(level).collect::<String>()),
        "call f60;",
        || {},
    );
}

#[test]
fn a_runaway_does_not_hold_up_another_launch() {
    run_away("", "l: bra l;", || {
        let count = buffer(&[0u32]);
        Launch::snippet("red.add.u32 [%out], 1;", 64, &count)
            .with(|run| run.grid[0] = 2000)
            .finish();
        assert_eq!(contents::<u32>(&count), [128_000]);
    });
}

#[test]
fn a_panic_in_the_log_reaches_the_caller() {
    let declaration =
        ".extern .func (.param .b32 n) vprintf(.param .b64 format, .param .b64 arguments);";
    let body = ".param .b64 f; .param .b64 a; .param .b32 n; mov.u32 %r1, %ctaid.x; setp.lt.u32 %p1, %r1, 5000;
        @!%p1 call (n), vprintf, (f, a);";
    let launch =
        Launch::new(&module_around(declaration, body), "test", 10_000, 32).pointer(&buffer(&[0u8]));
    let launch = launch.with(|run| run.log = Arc::new(|_| panic!("the log is broken")));
    assert!(thread::spawn(|| launch.outcome()).join().is_err());
}
