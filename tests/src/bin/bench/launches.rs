//! Other people's kernels, each in the launch that its own program makes: fenced, fenced with no proofs, and
//! as it is.
//!
//! `WARPCELL_LAUNCHES` names folders, as `PATH` does. Each is a family of kernels, with PTX files and `.jsonl`
//! files that list launches in the form of [`Listed`].

use std::ops::Range;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde::Deserialize;
use serde_json::Number;
use warpcell::{Launch, Runtime};
use warpcell_ptx::Module;
use warpcell_tests::arena::{Arena, Noise};
use warpcell_tests::runtime;

use crate::Result;
use crate::kernels::REPEATS;
use crate::table::Table;

/// A shorter kernel measures the launch, and not the kernel.
const LONG_ENOUGH: Duration = Duration::from_micros(20);
const ARENA_BYTES: u64 = 4 << 30;
/// Integers may be indices. They are below this, or all zero if that makes the kernel fault.
const INDEX_LIMIT: u64 = 512;

#[derive(Deserialize)]
struct Listed {
    file: String,
    name: String,
    grid: [u32; 3],
    block: Block,
    shared: u32,
    /// Each a type in Triton's words and a value. A pointer's, such as `*fp32`, is its buffer's size in bytes.
    /// Parameters past these are zero.
    args: Vec<(String, Number)>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(untagged)]
enum Block {
    Threads(u32),
    Sizes([u32; 3]),
}

/// A launch whose buffers lie side by side in the arena.
struct Placed {
    launch: Launch,
    /// Each with the type of its elements.
    buffers: Vec<(Range<u64>, String)>,
    /// Atomics add in any order, so their results are not compared.
    has_atomics: bool,
}

struct Timing {
    first_launch: Duration,
    kernel: Duration,
    checksum: u64,
}

fn noise(element: &str, index_limit: u64) -> Noise {
    let (random, fixed) = match element {
        "fp32" => (0x807f_ffff_807f_ffff, 0x3f00_0000_3f00_0000),
        "bf16" => (0x807f_807f_807f_807f, 0x3f00_3f00_3f00_3f00),
        "fp16" => (0x83ff_83ff_83ff_83ff, 0x3800_3800_3800_3800),
        "i64" => (index_limit - 1, 0),
        "i32" => ((index_limit - 1) * 0x1_0000_0001, 0),
        _ => (0x0101_0101_0101_0101, 0),
    };
    Noise { random, fixed }
}

fn place(listed: &Listed, folder: &Path, arena: &Arena) -> Result<Placed> {
    let ptx = fs::read_to_string(folder.join(&listed.file))?;
    let module = Module::parse(ptx.as_bytes())?;
    let signature =
        module.kernels().iter().find(|it| it.name == listed.name).ok_or("no such kernel")?;
    let own_text = ptx.split(".entry").find(|text| text.trim_start().starts_with(&listed.name));
    let has_atomics =
        own_text.is_some_and(|text| text.contains("atom.") || text.contains("red.global"));
    let block = match listed.block {
        Block::Threads(threads) => [threads, 1, 1],
        Block::Sizes(sizes) => sizes,
    };
    let mut launch = Launch::new(ptx.clone(), &listed.name)
        .grid(listed.grid)
        .block(block)
        .shared_bytes(listed.shared);
    let (mut buffers, mut end) = (Vec::new(), 0);
    for (position, param) in signature.params.iter().enumerate() {
        let bits = match listed.args.get(position) {
            None => 0,
            Some((kind, bytes)) if kind.starts_with('*') => {
                let (start, bytes) = (end, bytes.as_u64().ok_or("a size is a whole number")?);
                end += bytes.next_multiple_of(512);
                launch = launch.lend_mut(&param.name, &arena.slice(start..start + bytes));
                buffers.push((start..end, kind[1..].to_owned()));
                continue;
            }
            Some((kind, value)) if kind == "fp32" => {
                (value.as_f64().ok_or("no float")? as f32).to_bits().into()
            }
            Some((_, value)) => value.as_i64().ok_or("a scalar is an integer or fp32")?,
        };
        launch = launch.bytes(&bits.to_le_bytes()[..param.size as usize]);
    }
    Ok(Placed { launch, buffers, has_atomics })
}

fn time(runtime: &Runtime, placed: &Placed, arena: &Arena, index_limit: u64) -> Result<Timing> {
    for (range, element) in &placed.buffers {
        arena.fill(range.clone(), noise(element, index_limit));
    }
    let started = Instant::now();
    runtime.launch(placed.launch.clone())?;
    let first_launch = started.elapsed();
    let checksum = arena.checksum(0..placed.buffers.last().map_or(8, |(range, _)| range.end));
    let kernel = runtime.launch(placed.launch.clone().repeat(REPEATS))?.kernel_time();
    Ok(Timing { first_launch, kernel, checksum })
}

fn listed_in(folder: &Path) -> Result<Vec<Listed>> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().map(|entry| entry.path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == "jsonl"));
    files.sort();
    let text: String = files.iter().map(fs::read_to_string).collect::<std::io::Result<_>>()?;
    Ok(text.lines().map(serde_json::from_str).collect::<serde_json::Result<_>>()?)
}

fn measure_family(table: &mut Table, folder: &Path, arena: &Arena) -> Result<()> {
    let [fenced, unproved, trusted] =
        [&[][..], &[("kernels.proofs", "false")], &[("kernels.trust", "true")]]
            .map(|it| runtime("cuda", it));
    let (mut ratios, mut unproved_ratios, mut first_launches) =
        (Vec::new(), Vec::new(), [Duration::ZERO; 2]);
    for listed in listed_in(folder)? {
        let placed = place(&listed, folder, arena)?;
        // The kernel runs with no fence only on data that it has passed on with every check.
        let passes = |limit| Some((limit, time(&unproved, &placed, arena, limit).ok()?));
        let Some((limit, checked)) = [INDEX_LIMIT, 1].into_iter().find_map(passes) else {
            table.skip(&listed.file, "it is refused, or faults on made-up data");
            continue;
        };
        let (ours, plain) =
            (time(&fenced, &placed, arena, limit)?, time(&trusted, &placed, arena, limit)?);
        let name = format!("{:.24} {:.20}", listed.file, listed.name);
        if !placed.has_atomics && [ours.checksum, checked.checksum] != [plain.checksum; 2] {
            // Some real kernels race, and then give other bytes under any change of timing.
            table.skip(&format!("{name}: the same bytes"), "THEY DIFFER; try it with --sanitize");
        }
        first_launches =
            [first_launches[0] + ours.first_launch, first_launches[1] + plain.first_launch];
        if plain.kernel >= LONG_ENOUGH {
            ratios.push(table.compare(&name, [ours.kernel, plain.kernel]));
            unproved_ratios
                .push(table.compare(&format!("{name}, no proofs"), [checked.kernel, plain.kernel]));
        }
    }
    let family = folder.file_name().unwrap_or_default().display();
    table.summarize(&format!("{family} kernels"), &ratios);
    table.summarize(&format!("{family} kernels, no proofs"), &unproved_ratios);
    table.compare(&format!("{family}: all first launches"), first_launches);
    Ok(())
}

pub fn measure(table: &mut Table) -> Result<()> {
    let Some(folders) = env::var_os("WARPCELL_LAUNCHES") else {
        table.skip("other people's launches", "WARPCELL_LAUNCHES is not set");
        return Ok(());
    };
    let arena = Arena::new("cuda", ARENA_BYTES);
    env::split_paths(&folders).try_for_each(|folder| measure_family(table, &folder, &arena))
}
