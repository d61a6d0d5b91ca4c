//! Times the interpreter on a stencil and a tiled matmul, and decodes any PTX files that are named.

use std::error::Error;
use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use warpcell_device_cpu::interpreter::{FIRST_BUFFER_ADDRESS, Program, Ram, RamGrant, Run};
use warpcell_ptx::Module;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

fn main() -> Outcome {
    let module = Arc::new(Module::parse(include_bytes!("../tests/kernels/dense.ptx"))?);
    let program = Program::new(module.clone())?;
    let time = |name: &str, run: Run| -> Outcome<String> {
        let index = module.kernels().iter().position(|kernel| kernel.name == name);
        let code = program.kernel(index.ok_or("no such kernel")?)?;
        let plain = median(9, || Ok(code.run(run.clone())?))?;
        let sanitized = median(3, || Ok(code.examine(run.clone()).map(drop)?))?;
        Ok(format!("{plain:.1?}; sanitized, {sanitized:.1?}"))
    };
    println!("jacobi, 8 x 8: {}", time("jacobi", square(8, [8, 8], 2, 2)?)?);
    println!("jacobi, 2048 x 2048: {}", time("jacobi", square(2048, [32, 8], 2, 2)?)?);
    println!("tiled matmul, 512 x 512: {}", time("matmul", square(512, [32, 32], 3, 1)?)?);
    println!("the same product as a scalar loop on one core: {:.1?}", scalar_matmul(512)?);
    decode_files(std::env::args().skip(1))
}

fn median(runs: usize, mut work: impl FnMut() -> Outcome) -> Outcome<Duration> {
    let mut times = Vec::new();
    for _ in 0..runs {
        let start = Instant::now();
        work()?;
        times.push(start.elapsed());
    }
    times.sort();
    Ok(times[times.len() / 2])
}

/// A launch with a thread for each cell, whose parameters are square arrays and then their size.
fn square(size: u32, [width, height]: [u32; 2], arrays: u64, sizes: usize) -> Outcome<Run> {
    let len = u64::from(size * size * 4);
    let (mut params, mut grants) = (Vec::new(), Vec::new());
    for index in 0..arrays {
        let ram = Arc::new(Ram::zeroed(len).ok_or("out of memory")?);
        ram.fill(0, len, &1.5f32.to_le_bytes());
        let address = FIRST_BUFFER_ADDRESS + (index << 32);
        params.extend(address.to_le_bytes());
        grants.push(RamGrant {
            ram,
            offset: 0,
            len,
            address,
            writable: true,
            name: "array".into(),
            param: None,
        });
    }
    params.extend(size.to_le_bytes().repeat(sizes));
    let (grid, block) = ([size / width, size / height, 1], [width, height, 1]);
    Ok(Run {
        grid,
        block,
        shared_bytes: 0,
        params,
        grants,
        by_address: Default::default(),
        stop: Arc::default(),
        log: Arc::new(|_| {}),
        residue: 0,
        cluster: None,
        is_cooperative: false,
        grid_workspace: 0,
        counters: None,
    })
}

fn scalar_matmul(size: usize) -> Outcome<Duration> {
    let (left, right) = black_box((vec![1.5f32; size * size], vec![1.5f32; size * size]));
    let cell = |at: usize| {
        (0..size).map(|k| left[at / size * size + k] * right[k * size + at % size]).sum()
    };
    median(9, || {
        black_box((0..size * size).map(cell).collect::<Vec<f32>>());
        Ok(())
    })
}

fn decode_files(paths: impl Iterator<Item = String>) -> Outcome {
    let (mut bytes, mut kernels, mut decoded, mut time) = (0, 0, 0, Duration::ZERO);
    for path in paths {
        let module = Arc::new(Module::parse(&std::fs::read(&path)?)?);
        let start = Instant::now();
        let program = Program::new(module.clone())?;
        for index in 0..module.kernels().len() {
            match program.kernel(index) {
                Ok(_) => decoded += 1,
                Err(error) => println!("{path}: {error}"),
            }
        }
        time += start.elapsed();
        bytes += module.text().len();
        kernels += module.kernels().len();
    }
    if kernels > 0 {
        let rate = bytes as f64 / 1e6 / time.as_secs_f64();
        println!("{decoded} of {kernels} kernels decoded, at {rate:.0} MB/s");
    }
    Ok(())
}
