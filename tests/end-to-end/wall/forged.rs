//! Runs a kernel that was fenced under a lying proof. No runtime would make one, so the test fences it and fills
//! in the fence's parameters. The CPU's interpreter runs that first, and then a GPU does, as a trusted kernel.

use std::sync::Arc;

use warpcell::{Array, Launch, Runtime, Tensor};
use warpcell_device_cpu::interpreter::{self, FIRST_BUFFER_ADDRESS, Program, Ram, Run};
use warpcell_ptx::fence::abi::SINK_BYTES;
use warpcell_ptx::fence::{Addressing, Fenced, Grant, Instance, Polling, Reach, Target, Variant};
use warpcell_ptx::prove::Proof;
use warpcell_ptx::{Module, Verified};
use warpcell_tests::runtime;

/// What such a kernel asks for of dynamic shared memory.
const SHARED_BYTES: u32 = 4;
/// The interpreter gets the contents of a view up to this size, and zeros for a larger one.
const COPIED_BYTES: u64 = 4096;

pub struct ForgedFence {
    runtime: Runtime,
    has_gpu: bool,
    sink: Tensor,
}

/// A fenced kernel with all that its launch needs.
pub struct Forged {
    ptx: String,
    params: Vec<u8>,
    shared_bytes: u32,
}

fn upload(runtime: &Runtime, words: &[i32]) -> Tensor {
    Tensor::upload(runtime.device(), &Array::from_slice(&[words.len() as u64], words).unwrap())
        .unwrap()
}

fn bytes_of(tensor: &Tensor) -> u64 {
    tensor.shape()[0] * tensor.dtype().size() as u64
}

/// A GPU's address may lie where the interpreter has no buffers. The lower half stays as it is.
fn stand_in_address(tensor: &Tensor) -> u64 {
    tensor.address() + FIRST_BUFFER_ADDRESS
}

impl ForgedFence {
    pub fn new(device: &str) -> ForgedFence {
        let runtime = runtime(device, &[("kernels.trust", "true")]);
        let sink = upload(&runtime, &[0; SINK_BYTES as usize / 4]);
        ForgedFence { runtime, has_gpu: device == "cuda", sink }
    }

    pub fn upload(&self, words: &[i32]) -> Tensor {
        upload(&self.runtime, words)
    }

    /// Runs one block. The kernel's parameters are the views and then `scalars`.
    pub fn run(&self, ptx: &str, threads: u32, views: &[&Tensor], scalars: &[u8]) {
        self.interpret(&self.forge_at(stand_in_address, ptx, views, scalars), threads, views);
        if self.has_gpu {
            self.run_on_gpu(&self.forge(ptx, views, scalars), 1, threads);
        }
    }

    pub fn forge(&self, ptx: &str, views: &[&Tensor], scalars: &[u8]) -> Forged {
        self.forge_at(Tensor::address, ptx, views, scalars)
    }

    fn forge_at(
        &self,
        address: fn(&Tensor) -> u64,
        ptx: &str,
        views: &[&Tensor],
        scalars: &[u8],
    ) -> Forged {
        let kernel =
            Arc::new(Verified::new(&Arc::new(Module::parse(ptx.as_bytes()).unwrap()), 0).unwrap());
        let grant = |(position, view): (u32, &&Tensor)| Grant {
            address: address(view),
            len: bytes_of(view),
            writable: true,
            param: Some(8 * position),
        };
        let grants: Vec<Grant> = (0..).zip(views).map(grant).collect();
        let addressing =
            Addressing::for_length(grants.iter().map(|grant| grant.len).max().unwrap());
        let variant = Variant {
            proof: Proof::lie(&kernel, None),
            polling: Polling::Never,
            addressing,
            max_threads: None,
        };
        let fenced = Fenced::new(kernel, &variant);
        assert!(!fenced.can_fault(), "it would need a mailbox");

        let pointers = grants.iter().flat_map(|grant| grant.address.to_le_bytes());
        let params: Vec<u8> = pointers.chain(scalars.iter().copied()).collect();
        let reach = Reach {
            grants: &grants,
            directories: &[],
            dynamic_shared_bytes: SHARED_BYTES,
            slowdown: 1,
            grid_workspace: None,
        };
        let instance = Instance {
            record: 0,
            mailbox: 0,
            sink: address(&self.sink),
            serial: 1,
            statics: 0,
            log: 0,
            map_pool: 0,
            encode_map: |_| None,
        };
        Forged {
            ptx: fenced.ptx(Target::for_device(80, 12000)),
            params: fenced.arguments(&params, &reach, &variant.proof, &instance, 0).unwrap().bytes,
            shared_bytes: fenced.shared_bytes(SHARED_BYTES),
        }
    }

    /// Panics if the kernel touches anything but stand-ins for the views and the sink.
    fn interpret(&self, forged: &Forged, threads: u32, views: &[&Tensor]) {
        let stand_in = |tensor: &&Tensor| {
            let (len, address) = (bytes_of(tensor), stand_in_address(tensor));
            let ram = Arc::new(Ram::zeroed(len).unwrap());
            if len <= COPIED_BYTES {
                ram.write(0, tensor.to_array().unwrap().bytes());
            }
            interpreter::RamGrant {
                ram,
                offset: 0,
                len,
                address,
                writable: true,
                name: "view".into(),
                param: None,
            }
        };
        let program =
            Program::new(Arc::new(Module::parse(forged.ptx.as_bytes()).unwrap())).unwrap();
        let outcome = program.kernel(0).unwrap().run(Run {
            grid: [1; 3],
            block: [threads, 1, 1],
            shared_bytes: forged.shared_bytes,
            params: forged.params.clone(),
            grants: views.iter().chain([&&self.sink]).map(stand_in).collect(),
            by_address: Default::default(),
            stop: Arc::default(),
            log: Arc::new(|_| {}),
            residue: 0,
            cluster: None,
            is_cooperative: false,
            grid_workspace: 0,
            counters: None,
        });
        outcome.unwrap_or_else(|fault| panic!("{fault}"));
    }

    pub fn run_on_gpu(&self, forged: &Forged, blocks: u32, threads: u32) {
        let launch = Launch::new(forged.ptx.clone(), Fenced::NAME)
            .grid([blocks, 1, 1])
            .block([threads, 1, 1]);
        self.runtime
            .launch(launch.shared_bytes(forged.shared_bytes).bytes(&forged.params))
            .unwrap();
    }
}
