//! Lays out each kernel's parameters, and adds up the memory that it can reach by name.

use super::{Footprint, Function, Syntax};
use crate::typed::thread_count;
use crate::{Error, Param, Signature, Space, Symbol, Variable, limits};

/// The end of `variable` when it is placed after `end` bytes.
pub(crate) fn append(end: u64, variable: &Variable) -> u64 {
    // The limits on sizes and on declarations keep every such sum under 2^53.
    end.next_multiple_of(variable.align.into()) + variable.size
}

impl From<&Variable> for Footprint {
    fn from(variable: &Variable) -> Footprint {
        if variable.is_extern {
            return Footprint::default();
        }
        Footprint { bytes: variable.size, align: variable.align }
    }
}

impl Footprint {
    pub(super) fn add(&mut self, other: Footprint) {
        self.bytes = self.bytes.next_multiple_of(other.align.max(1).into()) + other.bytes;
        self.align = self.align.max(other.align);
    }
}

pub(crate) fn signatures(syntax: &Syntax) -> Result<Vec<Signature>, Error> {
    let mut walk = Walk {
        syntax,
        function_seen_by: vec![None; syntax.functions.len()],
        variable_seen_by: vec![None; syntax.variables.len()],
        steps: 0,
    };
    let signature = |&index: &u32| {
        let kernel = &syntax.functions[index as usize];
        let (params, param_bytes) = lay_out_params(kernel)?;
        let (shared, local) = walk.footprints(index)?;
        Ok(Signature {
            name: kernel.name.clone(),
            params,
            param_bytes,
            required_block: kernel.tuning.required_block,
            max_threads: kernel.tuning.max_block.map(thread_count),
            cluster: kernel.tuning.cluster,
            shared_bytes: shared.bytes,
            local_bytes: local.bytes,
        })
    };
    syntax.kernels.iter().map(signature).collect()
}

fn lay_out_params(kernel: &Function) -> Result<(Vec<Param>, u32), Error> {
    let mut params = Vec::new();
    let mut end = 0;
    for param in &kernel.params {
        end = append(end, param);
        Error::check_limit(
            param.line,
            "the size of the parameters in bytes",
            end,
            limits::PARAM_BYTES,
        )?;
        params.push(Param {
            name: param.name.clone(),
            offset: (end - param.size) as u32,
            size: param.size as u32,
            align: param.align,
            scalar: param.element.filter(|element| u64::from(element.bytes()) == param.size),
        });
    }
    Ok((params, end as u32))
}

struct Walk<'a> {
    syntax: &'a Syntax,
    function_seen_by: Vec<Option<u32>>,
    variable_seen_by: Vec<Option<u32>>,
    steps: u64,
}

impl Walk<'_> {
    /// The shared and the local memory of a kernel.
    fn footprints(&mut self, kernel: u32) -> Result<(Footprint, Footprint), Error> {
        let (mut shared, mut local) = (Footprint::default(), Footprint::default());
        let line = self.syntax.functions[kernel as usize].line;
        let mut pending = vec![Symbol::Function(kernel)];
        while let Some(symbol) = pending.pop() {
            self.steps += 1;
            Error::check_limit(
                line,
                "the number of references from kernels",
                self.steps,
                limits::REFERENCE_STEPS,
            )?;
            let seen_by = match symbol {
                Symbol::Function(index) => &mut self.function_seen_by[index as usize],
                Symbol::Variable(index) => &mut self.variable_seen_by[index as usize],
            };
            if seen_by.replace(kernel) == Some(kernel) {
                continue;
            }
            match symbol {
                Symbol::Function(index) => {
                    if let Some(body) = &self.syntax.functions[index as usize].body {
                        shared.add(body.shared);
                        local.add(body.local);
                        pending.extend(body.references.iter().rev());
                    }
                }
                Symbol::Variable(index) => {
                    let variable = &self.syntax.variables[index as usize];
                    match variable.space {
                        Space::Shared => shared.add(variable.into()),
                        Space::Local => local.add(variable.into()),
                        // A table of functions leads to their memory.
                        _ => pending.extend(
                            variable.relocations.iter().map(|relocation| relocation.target),
                        ),
                    }
                }
            }
        }
        Ok((shared, local))
    }
}
