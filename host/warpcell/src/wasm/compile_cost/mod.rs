//! Estimates from a plugin's bytes what compiling it would take, so that the host can refuse it
//! first. Cranelift cannot be interrupted, and a few kilobytes can cost it minutes and gigabytes.
//!
//! Most of the cost is in proportion to the code. The rest comes from products, such as variables
//! times blocks, which `FunctionScan::cost` lists. Each price is about the worst that was measured
//! for its term with wasmtime 48 on x86-64, so a new version of the engine calls for new measures.
//!
//! One product is out of sight. The optimizer merges equal expressions and moves others to their
//! first use, and so may keep values alive through many blocks where the bytes name no variable.
//!
//! The bytes need not be valid: an index that names nothing costs nothing, since the engine will
//! refuse it. Sums are floats, which cannot wrap, and which saturate when they become integers.

mod component;
mod function;
mod module;
mod prices;
#[cfg(test)]
mod tests;

use std::fmt;
use std::time::Duration;

use warpcell_core::{Policy, Size};
use warpcell_device::{ensure, error};
use wasmparser::{BinaryReaderError, Encoding, Parser, Payload};

use self::component::{Components, MAX_TYPE_NESTING};
use self::module::Module;
use self::prices::{Cost, STEP};

type Result<T = ()> = std::result::Result<T, BinaryReaderError>;

/// Refuses a plugin that would take more to compile than the policy allows.
pub(super) fn check(wasm: &[u8], policy: &Policy) -> warpcell_device::Result<()> {
    const REMEDY: &str = "build it with optimization, or split its largest functions";
    let CompileCost { memory_bytes, work, most_memory, most_work } =
        estimate(wasm).map_err(|cause| error!(BadPlugin, "it is cut short or damaged: {cause}"))?;
    ensure!(most_memory != Part::NestedTypes, BadPlugin, "it has {most_memory}");
    ensure!(
        memory_bytes <= policy.compiler_bytes,
        BadPlugin,
        "compiling {most_memory} would take about {} MiB, past the limit of {} (`compiler.memory`); {REMEDY}",
        memory_bytes >> 20,
        Size(policy.compiler_bytes)
    );
    let time = Duration::from_micros(work);
    ensure!(
        time <= policy.compiler_time,
        BadPlugin,
        "compiling it would take about {time:.0?}, most of all for {most_work}, past the limit of {:?} (`compiler.time`); {REMEDY}",
        policy.compiler_time
    );
    Ok(())
}

/// What compiling a plugin is estimated to take.
#[derive(Clone, Copy, Debug)]
struct CompileCost {
    /// The memory that the costliest part takes. Each compiling thread may hold one such part.
    memory_bytes: u64,
    /// The work of the whole plugin, in microseconds of CPU time on one core of a current server.
    work: u64,
    /// The part that `memory_bytes` is for.
    most_memory: Part,
    /// The part that adds the most to `work`.
    most_work: Part,
}

/// A part of a plugin, for a message to name. Core modules count from 0 in the order of the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Part {
    /// A function, by its index in its module, where imports come first.
    Function { module: usize, index: usize },
    /// The function that the engine writes to fill a module's globals, tables and memories.
    Initializers { module: usize },
    /// What the engine builds around the code, and keeps until all is compiled.
    #[default]
    Declarations,
    /// Component types that nest too deep to be read at any cost.
    NestedTypes,
}

impl fmt::Display for Part {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Function { module, index } => write!(out, "function {index} of module {module}"),
            Self::Initializers { module } => write!(out, "the initializers of module {module}"),
            Self::Declarations => write!(out, "its functions, types, tables and memories together"),
            Self::NestedTypes => write!(out, "types that nest more than {MAX_TYPE_NESTING} deep"),
        }
    }
}

/// Estimates the cost of a core module or a component that has no checkpoints yet.
///
/// This must come before anything else reads the plugin's types: see `MAX_TYPE_NESTING`.
fn estimate(wasm: &[u8]) -> Result<CompileCost> {
    let mut total = Total::default();
    let mut components = Components::default();
    let mut module = None;
    let mut modules_seen = 0;
    for payload in Parser::new(0).parse_all(wasm) {
        match (payload?, &mut module) {
            (Payload::Version { encoding: Encoding::Module, .. }, _) => {
                module = Some(Module::new(modules_seen));
                modules_seen += 1;
            }
            (Payload::End(_), Some(ended)) => {
                ended.finish(&mut total);
                if Parser::is_core_wasm(wasm) {
                    components.outer_functions += ended.linked_functions;
                }
                module = None;
            }
            // A core module says here which component the host is to make of it.
            (Payload::CustomSection(section), Some(_))
                if Parser::is_core_wasm(wasm) && section.name().starts_with("component-type") =>
            {
                for payload in Parser::new(0).parse_all(section.data()) {
                    components.read(payload?, section.data())?;
                }
            }
            (payload, Some(module)) => module.read(payload, &mut total)?,
            (payload, None) => components.read(payload, wasm)?,
        }
    }
    if components.nests_too_deep {
        total.add(Part::NestedTypes, STEP * f64::INFINITY);
    }
    total.declarations += components.cost();
    total.add(Part::Declarations, total.declarations);
    Ok(CompileCost {
        memory_bytes: total.largest.bytes as u64,
        work: total.micros as u64,
        most_memory: total.most_memory,
        most_work: total.most_work,
    })
}

/// The cost of all the parts so far.
#[derive(Default)]
struct Total {
    micros: f64,
    /// The most time and the most memory that any one part takes.
    largest: Cost,
    most_memory: Part,
    most_work: Part,
    /// The cost of `Part::Declarations`, which grows until the end of the file.
    declarations: Cost,
}

impl Total {
    fn add(&mut self, part: Part, cost: Cost) {
        self.micros += cost.micros;
        if cost.bytes > self.largest.bytes {
            (self.largest.bytes, self.most_memory) = (cost.bytes, part);
        }
        if cost.micros > self.largest.micros {
            (self.largest.micros, self.most_work) = (cost.micros, part);
        }
    }
}
