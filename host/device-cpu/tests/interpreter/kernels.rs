//! The compiler's output for whole kernels, against the same work in Rust.

use std::sync::Arc;

use half::f16;
use parking_lot::Mutex;
use warpcell_device_cpu::interpreter::{FaultKind, RamGrant};

use crate::harness::{COOPERATION, DENSE, LANGUAGE, Launch, buffer, contents};

fn scrambled(count: usize) -> Vec<u32> {
    (1..=count as u32).map(|index| index.wrapping_mul(2_654_435_761) >> 12).collect()
}

fn floats(count: usize) -> Vec<f32> {
    scrambled(count).into_iter().map(|value| value as f32 / 1e5 - 5.0).collect()
}

#[test]
fn jacobi() {
    let (rows, columns) = (37, 75);
    let grid = floats(rows * columns);
    let mut expected = vec![0.0; grid.len()];
    for at in
        (1..rows - 1).flat_map(|row| (1..columns - 1).map(move |column| row * columns + column))
    {
        expected[at] =
            (grid[at - columns] + grid[at + columns] + grid[at - 1] + grid[at + 1]) / 4.0;
    }
    for (blocks, threads) in [([3, 5, 1], [32, 8, 1]), ([11, 8, 1], [7, 5, 1])] {
        let next = buffer(&vec![0f32; grid.len()]);
        let launch = Launch::new(DENSE, "jacobi", 1, 1).pointer(&next).pointer(&buffer(&grid));
        launch
            .scalar(rows as u32)
            .scalar(columns as u32)
            .with(|run| (run.grid, run.block) = (blocks, threads))
            .finish();
        assert_eq!(contents::<f32>(&next), expected);
    }
}

#[test]
fn tiled_matmul_fuses_its_products() {
    let size = 70;
    let values = floats(2 * size * size);
    let (left, right) = values.split_at(size * size);
    let product = buffer(&vec![0f32; size * size]);
    let launch = Launch::new(DENSE, "matmul", 1, 1)
        .pointer(&product)
        .pointer(&buffer(left))
        .pointer(&buffer(right));
    launch
        .scalar(size as u32)
        .with(|run| (run.grid, run.block) = ([3, 3, 1], [32, 32, 1]))
        .finish();
    let cell = |at: usize| {
        (0..size).fold(0.0, |sum, k| {
            left[at / size * size + k].mul_add(right[k * size + at % size], sum)
        })
    };
    assert_eq!(contents::<f32>(&product), (0..size * size).map(cell).collect::<Vec<_>>());
}

#[test]
fn vectors_through_dynamic_shared_memory() {
    let mut vectors: Vec<[u32; 4]> = bytemuck::pod_collect_to_vec(&scrambled(4 * 3 * 50));
    let data = buffer(&vectors);
    Launch::new(DENSE, "reverse_vectors", 3, 50)
        .pointer(&data)
        .with(|run| run.shared_bytes = 50 * 16)
        .finish();
    vectors.chunks_mut(50).for_each(<[_]>::reverse);
    assert_eq!(contents::<[u32; 4]>(&data), vectors);
}

#[test]
fn bytes_and_shorts() {
    let count = 20_001;
    let input: Vec<i8> = scrambled(count).into_iter().map(|value| value as i8).collect();
    let (bytes, shorts) = (buffer(&vec![7i8; count]), buffer(&vec![0i16; count]));
    let launch = Launch::new(DENSE, "narrow", 600, 35).pointer(&bytes).pointer(&shorts);
    launch.pointer(&buffer(&input)).scalar(count as u32).finish();
    let reversed: Vec<i8> =
        (0..count).map(|i| if i % 5 == 0 { 7 } else { input[count - 1 - i] }).collect();
    assert_eq!(contents::<i8>(&bytes), reversed);
    assert_eq!(
        contents::<i16>(&shorts),
        input.iter().map(|value| i16::from(*value) * 3).collect::<Vec<_>>()
    );
}

#[test]
fn warp_operations() {
    let input = scrambled(64);
    let out = buffer(&[[0u32; 8]; 64]);
    Launch::new(COOPERATION, "warp_operations", 1, 64)
        .pointer(&out)
        .pointer(&buffer(&input))
        .finish();
    for (thread, found) in contents::<[u32; 8]>(&out).into_iter().enumerate() {
        let (lane, warp) = (thread % 32, &input[thread / 32 * 32..][..32]);
        let lanes_where = |test: &dyn Fn(u32) -> bool| {
            (0..32).map(|other| u32::from(test(warp[other])) << other).sum()
        };
        let expected = [
            warp[..=lane].iter().sum(),
            warp[if lane % 8 < 5 { lane + 3 } else { lane }],
            warp[lane ^ 5],
            warp[lane / 16 * 16 + 2],
            lanes_where(&|value| value % 3 == 0),
            lanes_where(&|value| value % 4 == warp[lane] % 4),
            (16..32).contains(&thread).into(),
            input.iter().map(|value| value % 2).sum(),
        ];
        assert_eq!(found, expected, "thread {thread}");
    }
}

#[test]
fn atomics_from_parallel_blocks() {
    let threads = 300 * 129;
    let totals = buffer(&[0u64; 4]);
    Launch::new(COOPERATION, "accumulate", 300, 129).pointer(&totals).finish();
    let (wide, narrow) = (contents::<u64>(&totals), contents::<u32>(&totals));
    assert_eq!(wide[..2], [u64::from(threads) * 0xffff_ffff, (f64::from(threads) / 2.0).to_bits()]);
    assert_eq!(
        narrow[4..],
        [6u32.wrapping_sub(threads), threads % 1000, (threads as f32).to_bits(), u32::MAX >> 1]
    );
}

#[test]
fn calls_structs_and_generic_pointers() {
    let inputs = scrambled(64);
    let out = buffer(&[0u32; 64]);
    let launch = Launch::new(LANGUAGE, "calls", 1, 64).pointer(&out);
    launch.scalar(3f64).scalar(-1i16).pointer(&buffer(&inputs)).finish();
    let expected = inputs.iter().zip(0..).map(|(input, thread)| {
        let digits: u32 =
            (input + thread % 3).to_string().bytes().map(|digit| u32::from(digit - b'0')).sum();
        (digits + thread % 2 * ((input + 1) % 7)) * 3 - 1
    });
    assert_eq!(contents::<u32>(&out), expected.collect::<Vec<_>>());
}

#[test]
fn local_arrays() {
    let mut rows = scrambled(40 * 23);
    let data = buffer(&rows);
    Launch::new(LANGUAGE, "sort_rows", 1, 40).pointer(&data).scalar(23u32).finish();
    rows.chunks_mut(23).for_each(<[_]>::sort_unstable);
    assert_eq!(contents::<u32>(&data), rows);
}

#[test]
fn variables_last_as_long_as_their_program() {
    let out = buffer(&[0i32; 7]);
    let fresh = || Launch::new(LANGUAGE, "variables", 1, 6).pointer(&out);
    let first = fresh();
    for (launch, count) in [(first.clone(), 11), (first.clone(), 12), (fresh(), 11), (first, 13)] {
        launch.finish();
        assert_eq!(contents::<i32>(&out), [1, -2, 0, 30, 40, 50, count]);
    }
}

#[test]
fn the_math_library() {
    let input = [0.03125, 0.5, 1.0, 2.75, 17.0, 1234.5, 3e9, 1e22].map(|x: f32| f64::from(x));
    let out = buffer(&[[0f64; 10]; 8]);
    Launch::new(LANGUAGE, "mathematics", 1, 8).pointer(&out).pointer(&buffer(&input)).finish();
    for (x, found) in input.into_iter().zip(contents::<[f64; 10]>(&out)) {
        let doubles =
            [x.sin(), x.ln(), x.powf(-1.5), x.cbrt(), x.atan()].map(|value| (value, 1e-15));
        let singles = [x.cos(), (-1.0 / x).exp(), x.tanh(), x.ln_1p(), libm::erf(x)]
            .map(|value| (value, 4e-7));
        for (found, (expected, tolerance)) in
            found.into_iter().zip(doubles.into_iter().chain(singles))
        {
            assert!(
                (found - expected).abs() <= expected.abs() * tolerance,
                "at {x}: {found}, not {expected}"
            );
        }
    }
}

#[test]
fn half_precision_pairs() {
    let pair = |low: f32, high: f32| [low, high].map(|value| f16::from_f32(value).to_bits());
    let values = buffer(&(0..33u8).map(|i| pair(i.into(), 0.25)).collect::<Vec<_>>());
    let total = buffer(&[0u16; 2]);
    Launch::new(LANGUAGE, "halves", 1, 33).pointer(&values).pointer(&total).finish();
    let expected =
        (0..33u8).map(|i| f32::from(i) / 4.0).map(|product| pair(product + 0.5, product - 1.0));
    assert_eq!(contents::<[u16; 2]>(&values), expected.collect::<Vec<_>>());
    assert_eq!(contents::<u16>(&total), pair(528.0, 0.0));
}

#[test]
fn carry_chains() {
    let values =
        [0, 1, u128::MAX, u64::MAX.into(), 1 << 64, 0x0123_4567_89ab_cdef_fedc_ba98_7654_3210u128];
    let data = buffer(&values);
    Launch::new(LANGUAGE, "multiply_wide", 1, 6).pointer(&data).finish();
    let expected = values.map(|value| {
        value.wrapping_mul(value).wrapping_sub(value >> 7).wrapping_add(value / 1_000_003)
    });
    assert_eq!(contents::<u128>(&data), expected);
}

fn report(name: &RamGrant, limit: u32) -> (Launch, Arc<Mutex<String>>) {
    let log = Arc::new(Mutex::new(String::new()));
    let sink = log.clone();
    let launch = Launch::new(LANGUAGE, "report", 1, 2).pointer(name).scalar(limit);
    (launch.with(|run| run.log = Arc::new(move |text| sink.lock().push_str(text))), log)
}

#[test]
fn printf() {
    let (launch, log) = report(&buffer(b"row\0"), 2);
    launch.finish();
    assert_eq!(
        *log.lock(),
        "row[0] 0   |000.0 1099511627776 0xff a 100%\nrow[-1] 1   |001.5 1099511627776 0xff b 100%\n"
    );
}

#[test]
fn printf_reads_strings_only_within_their_buffer_and_its_limit() {
    let (launch, log) = report(&buffer(b"row"), 2);
    assert_eq!(launch.outcome().unwrap_err().kind, FaultKind::OutOfBounds);
    assert_eq!(*log.lock(), "");

    let (launch, log) = report(&buffer(&[b'x'; 10_000]), 2);
    launch.finish();
    assert_eq!(*log.lock(), "x".repeat(2 * 4096));
}

#[test]
fn a_failed_assertion_is_a_trap() {
    let fault = report(&buffer(&[0u8]), 1).0.outcome().unwrap_err();
    assert_eq!(fault.kind, FaultKind::Trap);
    assert!(
        fault.message.contains("thread (1, 0, 0): assertion `i < limit` failed at language.cu:"),
        "{fault}"
    );
}
