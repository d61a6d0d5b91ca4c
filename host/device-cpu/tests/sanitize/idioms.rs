//! Correct code passes, with the results of a plain run and the same touches each time.

use warpcell_device_cpu::interpreter::Examination;

use crate::examine;
use crate::harness::{DENSE, IDIOMS, Launch, buffer, contents};

/// Enough that the index of a block has two digits in the sanitizer's clocks.
const BLOCKS: i32 = 40;
const THREADS: i32 = 64;

#[track_caller]
fn check(name: &str, expected: i32) {
    let [plain, first, second] = [(); 3].map(|()| buffer(&[0i32; 1 << 14]));
    let launch = |data| Launch::new(IDIOMS, name, BLOCKS as u32, THREADS as u32).pointer(data);
    launch(&plain).finish();
    let Launch { code, run, .. } = launch(&first);
    let Examination { touches, doubts } =
        code.examine(run).unwrap_or_else(|fault| panic!("{fault}"));
    assert_eq!(doubts, []);
    assert_eq!(examine(launch(&second)), Ok(touches));
    assert_eq!(contents::<i32>(&first)[0], expected);
    assert!(contents::<i32>(&first) == contents::<i32>(&plain));
}

macro_rules! idioms {
    ($($name:ident: $expected:expr;)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), $expected);
        }
    )*};
}

idioms! {
    last_block_sums: BLOCKS * THREADS;
    spin_lock: BLOCKS * THREADS;
    lock_held_by_a_block: BLOCKS;
    look_back: BLOCKS;
    release_and_acquire: BLOCKS;
    flag_in_shared_memory: BLOCKS;
    producer_and_consumer: BLOCKS * 32 * 3;
    volatile_reduction: BLOCKS * 32;
    compare_and_swap_loop: BLOCKS * THREADS;
    same_value: 9;
    neighbouring_bytes: BLOCKS * THREADS;
    edge_of_a_tile: BLOCKS * 48;
    read_ahead: BLOCKS * 63;
    struct_padding: BLOCKS * THREADS;
    calls_and_printf: BLOCKS * THREADS;
    early_return: BLOCKS * 40;
    early_return_with_a_result: 39;
    return_inside_a_loop: BLOCKS * 32 * 3;
    unaligned_barriers: BLOCKS * (THREADS - 1);
    tiles_within_a_warp: BLOCKS * THREADS;
}

#[test]
fn tiled_matmul() {
    let [left, right, out] = [(); 3].map(|()| buffer(&[2f32; 64 * 64]));
    let launch = Launch::new(DENSE, "matmul", 1, 1).pointer(&out).pointer(&left).pointer(&right);
    let launch = launch.scalar(64u32).with(|run| (run.grid, run.block) = ([2, 2, 1], [32, 32, 1]));
    let touches = examine(launch).unwrap();
    assert_eq!(contents::<f32>(&out), [256.0; 64 * 64]);
    let bytes: u64 = touches.iter().map(|touch| touch.range.end - touch.range.start).sum();
    assert_eq!(bytes, 3 * out.len);
}
