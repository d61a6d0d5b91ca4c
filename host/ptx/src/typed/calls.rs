//! Follows a kernel's calls, so that its verdict covers all the code that it can run.

use std::collections::{HashMap, HashSet};

use super::cpp_name::quote_function;
use super::{Function, Kernel, Location, Value, function};
use crate::{Error, Module, limits};

/// What is left of [`limits::effort`]. It keeps the time for a whole module linear in its text.
pub(crate) struct Effort {
    left: u64,
    limit: u64,
}

impl Effort {
    pub fn new(source_bytes: usize) -> Effort {
        let limit = limits::effort(source_bytes as u64);
        Effort { left: limit, limit }
    }

    pub fn spend(&mut self, line: u32, bytes: u64) -> Result<(), Error> {
        let left = self.left.checked_sub(bytes);
        self.left = left.unwrap_or(0);
        let limit = self.limit;
        let spent = || {
            format!(
                "with their calls inlined, the module's kernels pass the limit of {limit} bytes of text"
            )
        };
        left.map(drop).ok_or_else(|| Error::new(line, spent()))
    }
}

/// What the walk needs to know about a function.
struct Outline {
    instructions: u64,
    /// The first call to each callee.
    calls: Vec<Call>,
}

#[derive(Clone, Copy)]
struct Call {
    callee: u32,
    line: u32,
    location: Option<Location>,
}

impl Outline {
    fn of(function: &Function) -> Outline {
        let calls = function.instructions.iter().filter_map(|instruction| {
            match instruction.inputs.first()?.value {
                Value::Function(callee) => {
                    Some(Call { callee, line: instruction.line, location: instruction.location })
                }
                _ => None,
            }
        });
        let mut calls: Vec<_> = calls.collect();
        calls.sort_by_key(|call| call.callee);
        calls.dedup_by_key(|call| call.callee);
        Outline { instructions: function.instructions.len() as u64, calls }
    }
}

pub(crate) fn kernel(module: &Module, index: usize, effort: &mut Effort) -> Result<Kernel, Error> {
    let count = module.syntax.kernels.len();
    let missing = || Error::new(0, format!("there is no kernel {index} in a module of {count}"));
    let root = *module.syntax.kernels.get(index).ok_or_else(missing)?;
    let mut built = HashMap::new();
    let order = callees_first(module, root, |id| {
        let header = &module.syntax.functions[id as usize];
        let text_bytes = header.body.as_ref().map_or(0, |body| body.text_bytes);
        let variables = header.params.iter().chain(&header.returns);
        let variables: u64 =
            variables.map(|it| it.name.len() as u64 + limits::INSTRUCTION_EFFORT).sum();
        effort.spend(header.line, text_bytes + header.name.len() as u64 + variables)?;
        let function = function::build(module, id, effort)?;
        Ok(Outline::of(built.entry(id).or_insert(function)))
    })?;
    Ok(Kernel { functions: order.iter().filter_map(|id| built.remove(id)).collect() })
}

struct Visit {
    id: u32,
    calls: Vec<Call>,
    next: usize,
    /// The longest chain of calls below it so far.
    height: u64,
}

fn callees_first(
    module: &Module,
    root: u32,
    mut outline: impl FnMut(u32) -> Result<Outline, Error>,
) -> Result<Vec<u32>, Error> {
    let header = |id: u32| &module.syntax.functions[id as usize];
    let mut instructions = 0;
    let mut enter = |id| {
        let outline = outline(id).map_err(|error| error.at(module, module.definition(id)))?;
        instructions += outline.instructions;
        let what = "the number of instructions in the kernel and its callees";
        Error::check_limit(header(root).line, what, instructions, limits::KERNEL_INSTRUCTIONS)
            .map_err(|error| error.at(module, module.definition(root)))?;
        Ok::<_, Error>(Visit { id, calls: outline.calls, next: 0, height: 0 })
    };
    let mut order = Vec::new();
    let mut heights: HashMap<u32, u64> = HashMap::new();
    let mut entered = HashSet::from([root]);
    let mut path = vec![enter(root)?];
    while let Some(visit) = path.last_mut() {
        let Some(&Call { callee, line, location }) = visit.calls.get(visit.next) else {
            heights.insert(visit.id, visit.height);
            order.push(visit.id);
            path.pop();
            continue;
        };
        let check_depth = |depth| {
            Error::check_limit(line, "the depth of calls", depth, limits::CALL_DEPTH)
                .map_err(|error| error.at(module, location))
        };
        if let Some(height) = heights.get(&callee) {
            visit.height = visit.height.max(height + 1);
            visit.next += 1;
            check_depth(visit.height)?;
        } else if entered.insert(callee) {
            check_depth(path.len() as u64)?;
            path.push(enter(callee)?);
        } else {
            let name = quote_function(&header(callee).name);
            return Err(Error::new(line, format!("{name} is recursive, which is not supported"))
                .at(module, location));
        }
    }
    Ok(order)
}
