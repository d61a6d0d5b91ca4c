//! One made-up launch of a kernel that nothing is known about.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::thread;

use warpcell::{Array, Launch};
use warpcell_device_cpu::interpreter::{Code, FIRST_BUFFER_ADDRESS, Ram, RamGrant, Run};
use warpcell_ptx::typed::{Function, Opcode, Special, Value, VariableId};
use warpcell_ptx::{Param, Signature, Type};

use super::devices::PATIENCE;
use super::values::{encode, noise, pack};

pub const BUFFER_WORDS: usize = 1 << 14;
/// A little under what a GPU gives a block without being asked for more.
const SHARED_BYTES: u64 = 47 << 10;
/// A large number in every float format, so that no sum hides it.
const RESIDUE: u32 = 0x7b7b_7b7b;

enum Argument {
    Buffer(Vec<u64>),
    Bytes(Vec<u8>),
}

/// It has one block.
pub struct Trial<'a> {
    signature: &'a Signature,
    block: [u32; 3],
    arguments: Vec<Argument>,
}

impl<'a> Trial<'a> {
    pub fn new(signature: &'a Signature, function: &Function, attempt: usize) -> Trial<'a> {
        let mut inputs = function.instructions.iter().flat_map(|it| &it.inputs);
        let has_rows = inputs.any(|input| input.value == Value::Special(Special::TidY));
        let rows = if has_rows { [4, 2, 8, 1][attempt % 4] } else { 1 };
        let argument = |(position, param): (usize, &Param)| {
            let choice = if attempt < 4 { 0 } else { noise(attempt, position) };
            if param.size == 8 && is_pointer(function, position) {
                return Argument::Buffer(buffer(position, choice));
            }
            let bits = match function.variables[position].variable.element {
                Some(ty) if ty.is_float() => encode(ty, 0.75),
                _ => [64, 1, 2, 256][choice as usize % 4],
            };
            Argument::Bytes(
                bits.to_le_bytes().into_iter().cycle().take(param.size as usize).collect(),
            )
        };
        let arguments = signature.params.iter().enumerate().map(argument).collect();
        Trial { signature, block: signature.required_block.unwrap_or([32, rows, 1]), arguments }
    }

    fn shared_bytes(&self) -> u32 {
        SHARED_BYTES.saturating_sub(self.signature.shared_bytes) as u32
    }

    /// The buffers as they start, one after the other.
    pub fn contents(&self) -> Vec<u64> {
        let buffers = self.arguments.iter().map(|argument| match argument {
            Argument::Buffer(words) => &words[..],
            Argument::Bytes(_) => &[],
        });
        buffers.collect::<Vec<_>>().concat()
    }

    pub fn launch(&self, ptx: &str) -> Launch {
        let launch = Launch::new(ptx, &self.signature.name);
        let launch = launch.block(self.block).shared_bytes(self.shared_bytes());
        let named = self.signature.params.iter().zip(&self.arguments);
        named.fold(launch, |launch, (param, argument)| match argument {
            Argument::Buffer(words) => {
                launch.inout(&param.name, Array::from_slice(&[words.len() as u64], words).unwrap())
            }
            Argument::Bytes(bytes) => launch.bytes(bytes),
        })
    }

    /// The buffers after a run in which unwritten registers and memory are not zero, as on a GPU.
    /// None if it faults or runs for long.
    pub fn with_residue(&self, code: &Arc<Code>) -> Option<Vec<u64>> {
        let (mut params, mut grants) = (Vec::new(), Vec::new());
        for (param, argument) in self.signature.params.iter().zip(&self.arguments) {
            params.resize(param.offset as usize, 0);
            match argument {
                Argument::Bytes(bytes) => params.extend(bytes),
                Argument::Buffer(words) => {
                    let len = size_of_val(&words[..]) as u64;
                    let ram = Arc::new(Ram::zeroed(len).unwrap());
                    ram.write(0, bytemuck::cast_slice(words));
                    let address = FIRST_BUFFER_ADDRESS + ((grants.len() as u64) << 32);
                    params.extend(address.to_le_bytes());
                    let name = param.name.as_str().into();
                    grants.push(RamGrant {
                        ram,
                        offset: 0,
                        len,
                        address,
                        writable: true,
                        name,
                        param: None,
                    });
                }
            }
        }
        let stop = Arc::new(AtomicBool::new(false));
        let run = Run {
            grid: [1; 3],
            block: self.block,
            shared_bytes: self.shared_bytes(),
            params,
            grants: grants.clone(),
            by_address: Default::default(),
            stop: stop.clone(),
            log: Arc::new(|_| {}),
            residue: RESIDUE,
            cluster: None,
            is_cooperative: false,
            grid_workspace: 0,
            counters: None,
        };
        let (_running, ended) = mpsc::channel::<()>();
        thread::spawn(move || {
            let _ = ended.recv_timeout(PATIENCE);
            stop.store(true, Ordering::Relaxed);
        });
        code.run(run).ok()?;
        let mut words = vec![0; grants.len() * BUFFER_WORDS];
        for (grant, words) in grants.iter().zip(words.chunks_mut(BUFFER_WORDS)) {
            grant.ram.read(0, bytemuck::cast_slice_mut(words));
        }
        Some(words)
    }
}

/// nvcc converts each pointer with `cvta`. Where nothing does, any 64-bit integer may be one.
fn is_pointer(function: &Function, param: usize) -> bool {
    let with = |opcode| function.instructions.iter().filter(move |it| it.opcode == opcode);
    let loads = with(Opcode::Ld)
        .filter(|load| load.inputs[0].variable() == Some(VariableId::Function(param as u32)));
    let mut loaded = loads.flat_map(|load| load.writes());
    let converted: Vec<_> = with(Opcode::Cvta).flat_map(|cvta| cvta.reads()).collect();
    let is_float = function.variables[param].variable.element.is_some_and(Type::is_float);
    !is_float && (converted.is_empty() || loaded.any(|register| converted.contains(&register)))
}

/// Numbers near 1 in every float format, or small integers that can serve as sizes and indices.
fn buffer(position: usize, choice: u64) -> Vec<u64> {
    let word = |index| match choice % 3 {
        0 => pack(Type::B16, 64, |part| 0x3e00 + (noise(index, position * 4 + part) & 0x81ff)),
        1 => 1 + noise(index, position) % 4,
        _ => 1,
    };
    (0..BUFFER_WORDS).map(word).collect()
}
