//! The device time of kernels, fenced and as they are.

use std::path::Path;
use std::time::Duration;
use std::{env, fs};

use warpcell::{Array, DType, Launch, Launched};
use warpcell_tests::{noise, runtime};

use crate::Result;
use crate::table::Table;

pub const ORDINARY: &str = include_str!("ordinary.ptx");
const IRREGULAR: &str = include_str!("irregular.ptx");
pub const REPEATS: u32 = 31;

fn floats(count: u32) -> Result<Array> {
    Ok(Array::from_slice(&[count.into()], &noise(count as usize))?)
}

/// Each has an output, some inputs of `cells` floats, and a size.
fn ordinary() -> Result<Vec<(&'static str, Launch)>> {
    const LONG: u32 = 1 << 25;
    const SIDE: u32 = 4096;
    const MATRIX: u32 = 2048;
    let (square, matrix) = (SIDE * SIDE, MATRIX * MATRIX);
    let cases = [
        ("saxpy", [LONG / 256, 1], [256, 1], LONG, 1, LONG),
        ("copy4", [4096, 1], [256, 1], LONG, 1, LONG / 4),
        ("reduce", [2048, 1], [256, 1], LONG, 1, LONG),
        ("transpose", [SIDE / 32, SIDE / 32], [32, 8], square, 1, SIDE),
        ("stencil", [SIDE / 32, SIDE / 8], [32, 8], square, 1, SIDE),
        ("softmax", [SIDE / 8, 1], [256, 1], square, 1, SIDE),
        ("gemm_naive", [MATRIX / 32, MATRIX / 8], [32, 8], matrix, 2, MATRIX),
        ("gemm_tiled", [MATRIX / 32, MATRIX / 32], [32, 32], matrix, 2, MATRIX),
        ("gemm_regs", [MATRIX / 128, MATRIX / 128], [256, 1], matrix, 2, MATRIX),
        ("mandel", [SIDE / 32, SIDE / 8], [32, 8], square, 0, SIDE),
    ];
    let launch = |(name, [columns, rows], [width, height], cells, inputs, size): (
        &'static str,
        [u32; 2],
        [u32; 2],
        u32,
        u32,
        u32,
    )| {
        let launch = Launch::new(ORDINARY, name)
            .grid([columns, rows, 1])
            .block([width, height, 1])
            .output("out", DType::F32, &[cells.into()]);
        let input = floats(cells)?;
        Ok((
            name,
            (0..inputs)
                .fold(launch, |launch, _| launch.input("in", input.clone()))
                .bytes(&size.to_le_bytes()),
        ))
    };
    cases.into_iter().map(launch).collect()
}

/// Fenced, then as it is. Both must give the same bytes.
fn measure(launch: &Launch) -> Result<[Duration; 2]> {
    let run =
        |trust| runtime("cuda", &[("kernels.trust", trust)]).launch(launch.clone().repeat(REPEATS));
    let runs: [Launched; 2] = [run("false")?, run("true")?];
    if !runs[0].arrays().eq(runs[1].arrays()) {
        return Err("the two results differ".into());
    }
    Ok(runs.map(|run| run.kernel_time()))
}

fn indices(count: u32, below: u32) -> Result<Array> {
    let values: Vec<u32> =
        noise(count as usize).into_iter().map(|it| (it * below as f32) as u32 % below).collect();
    Ok(Array::from_slice(&[count.into()], &values)?)
}

fn irregular() -> Result<Vec<(&'static str, Launch)>> {
    const ITEMS: u32 = 1 << 24;
    const ROWS: u32 = 1 << 18;
    let launch = |name, blocks, cells: u32| {
        Launch::new(IRREGULAR, name).grid([blocks, 1, 1]).block([256, 1, 1]).output(
            "out",
            DType::U32,
            &[cells.into()],
        )
    };
    // Rows of 64 entries on average.
    let starts: Vec<u32> = (0..=ROWS).map(|row| row * 64 + row % ROWS * 37 % 61).collect();
    let spmv = launch("spmv", ROWS / 8, ROWS)
        .input("starts", Array::from_slice(&[starts.len() as u64], &starts)?);
    let spmv = spmv
        .input("columns", indices(ITEMS, ROWS)?)
        .input("values", floats(ITEMS)?)
        .input("x", floats(ROWS)?);
    let histogram = launch("histogram", 2048, 1 << 16).input("bins", indices(ITEMS, 1 << 16)?);
    let gather = launch("gather", ITEMS / 256, ITEMS)
        .input("places", indices(ITEMS, 1 << 20)?)
        .input("x", floats(1 << 20)?);
    let sized = |launch: Launch, size: u32| launch.bytes(&size.to_le_bytes());
    Ok(vec![
        ("spmv", sized(spmv, ROWS)),
        ("histogram", sized(histogram, ITEMS)),
        ("gather", sized(gather, ITEMS)),
    ])
}

/// Other projects' kernels, by their paths in a folder of PTX.
fn real(folder: &Path) -> Result<Vec<(&'static str, Launch)>> {
    const SIDE: u32 = 4096;
    const MATRIX: u32 = 2048;
    let (cells, null) = (SIDE * SIDE, [0; 8]);
    let open = |file: &str, name: &str, grid, block| -> Result<Launch> {
        Ok(Launch::new(fs::read(folder.join(file))?, name).grid(grid).block(block))
    };
    let out = |launch: Launch| launch.output("out", DType::F32, &[cells.into()]);
    let triton = |launch: Launch, input: Array, size: u32| {
        out(launch.shared_bytes(16 << 10).input("x", input.clone()).input("y", input))
            .bytes(&size.to_le_bytes())
            .bytes(&null)
            .bytes(&null)
    };
    let softmax =
        open("own-triton/softmax_fp32_sm80.ptx", "softmax", [cells / 1024, 1, 1], [128, 1, 1])?;
    let matmul = open(
        "own-triton/matmul_fp16_sm80.ptx",
        "matmul",
        [MATRIX / 64, MATRIX / 64, 1],
        [128, 1, 1],
    )?;
    let halves: Vec<u16> = noise((MATRIX * MATRIX) as usize)
        .into_iter()
        .map(|it| half::f16::from_f32(it).to_bits())
        .collect();

    // A transposed view, so that it reads its sizes and strides from memory.
    let layout = Array::from_slice(&[4], &[SIDE, SIDE, 1, SIDE].map(u64::from))?;
    let affine = open("candle/affine.ptx", "affine_f32", [cells / 1024, 1, 1], [1024, 1, 1])?
        .bytes(&u64::from(cells).to_le_bytes());
    let affine =
        out(affine.bytes(&2_u64.to_le_bytes()).input("layout", layout).input("x", floats(cells)?));
    let rmsnorm = out(open("candle/reduce.ptx", "rmsnorm_f32", [SIDE, 1, 1], [1024, 1, 1])?
        .input("x", floats(cells)?));
    let rmsnorm = rmsnorm
        .input("alpha", floats(SIDE)?)
        .bytes(&SIDE.to_le_bytes())
        .bytes(&1024_u32.to_le_bytes());
    let rows = out(open("candle/reduce.ptx", "softmax_f32", [SIDE, 1, 1], [1, 32, 1])?
        .input("x", floats(cells)?));
    Ok(vec![
        ("Triton softmax", triton(softmax, floats(cells)?, 1024).shared_bytes(16)),
        (
            "Triton matmul",
            triton(matmul, Array::from_slice(&[halves.len() as u64], &halves)?, MATRIX),
        ),
        ("candle affine", affine.bytes(&2.0_f32.to_le_bytes()).bytes(&1.0_f32.to_le_bytes())),
        ("candle rmsnorm", rmsnorm.bytes(&1e-5_f32.to_le_bytes())),
        ("candle softmax", rows.bytes(&SIDE.to_le_bytes())),
    ])
}

fn compare(table: &mut Table, family: &str, launches: Vec<(&str, Launch)>) -> Result<()> {
    let mut ratios = Vec::new();
    for (name, launch) in &launches {
        ratios.push(table.compare(name, measure(launch)?));
    }
    table.summarize(&format!("{family} kernels"), &ratios);
    Ok(())
}

pub fn measure_ordinary(table: &mut Table) -> Result<()> {
    compare(table, "ordinary", ordinary()?)
}

pub fn measure_irregular(table: &mut Table) -> Result<()> {
    let mut launches = irregular()?;
    match env::var_os("WARPCELL_PTX_CORPUS") {
        Some(folder) => launches.extend(real(Path::new(&folder))?),
        None => table.skip("Triton's and candle's kernels", "WARPCELL_PTX_CORPUS is not set"),
    }
    compare(table, "irregular and real", launches)
}
