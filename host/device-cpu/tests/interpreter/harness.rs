use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;
use proptest::test_runner::{Config, RngSeed};
use warpcell_device_cpu::interpreter::{
    Code, FIRST_BUFFER_ADDRESS, Fault, FaultKind, Program, Ram, RamGrant, Run,
};
use warpcell_ptx::{Error, Module};

pub const DENSE: &str = include_str!("../kernels/dense.ptx");
pub const COOPERATION: &str = include_str!("../kernels/cooperation.ptx");
pub const IDIOMS: &str = include_str!("../kernels/idioms.ptx");
pub const LANGUAGE: &str = include_str!("../kernels/language.ptx");

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn decode(ptx: &str, name: &str) -> Result<Arc<Code>, Error> {
    let module = Arc::new(Module::parse(ptx.as_bytes())?);
    let index = module.kernels().iter().position(|kernel| kernel.name == name).expect(name);
    Program::new(module)?.kernel(index)
}

/// A module whose kernel `test` has its one pointer in `%out` and its thread's index in `%t`.
/// `declarations` start on line 2 and, if they are one line, `body` starts on line 4.
pub fn module_around(declarations: &str, body: &str) -> String {
    format!(
        ".version 8.0 .target sm_90 .address_size 64\n{declarations}\n\
         .entry test(.param .u64 pointer) {{ .reg .b64 %out, %d<9>; .reg .b32 %t, %r<9>; \
         .reg .b16 %h<9>; .reg .pred %p<9>; ld.param.u64 %out, [pointer]; mov.u32 %t, %tid.x;\n\
         {body}\n}}"
    )
}

/// A kernel for sm_90a with 16 KiB of shared memory at offset 0, and what [`module_around`] gives. `%rank` is its block's rank, and
/// `%first` holds in thread 0. `%map` points to the tensor map that [`Launch::map`] adds.
pub fn hopper_module(body: &str) -> String {
    let body = format!(
        ".shared .align 1024 .b8 tile[16384]; .reg .b32 %rank, %s<128>; .reg .pred %first; .reg .b64 %map; \
         mov.u32 %rank, %cluster_ctarank; setp.eq.u32 %first, %t, 0; mov.u32 %s0, tile; \
         mov.u64 %map, token; cvta.param.u64 %map, %map; {body}"
    );
    module_around("", &body)
        .replace("8.0 .target sm_90", "8.7 .target sm_90a")
        .replace("u64 pointer", "u64 pointer, .param .align 64 .b8 token[128]")
}

pub fn buffer<T: Pod>(values: &[T]) -> RamGrant {
    static NEXT_ADDRESS: AtomicU64 = AtomicU64::new(FIRST_BUFFER_ADDRESS);
    let bytes: &[u8] = bytemuck::cast_slice(values);
    let len = bytes.len() as u64;
    let ram = Arc::new(Ram::zeroed(len).unwrap());
    ram.write(0, bytes);
    let address = NEXT_ADDRESS.fetch_add(1 << 32, Ordering::Relaxed);
    RamGrant { ram, offset: 0, len, address, writable: true, name: "data".into(), param: None }
}

pub fn contents<T: Pod>(grant: &RamGrant) -> Vec<T> {
    let mut values = vec![T::zeroed(); grant.len as usize / size_of::<T>()];
    grant.ram.read(grant.offset, bytemuck::cast_slice_mut(&mut values));
    values
}

#[derive(Clone)]
pub struct Launch {
    pub code: Arc<Code>,
    pub run: Run,
}

impl Launch {
    pub fn of(code: Arc<Code>, blocks: u32, threads: u32) -> Launch {
        let run = Run {
            grid: [blocks, 1, 1],
            block: [threads, 1, 1],
            shared_bytes: 0,
            params: Vec::new(),
            grants: Vec::new(),
            by_address: Default::default(),
            stop: Arc::default(),
            log: Arc::new(|_| {}),
            residue: 0,
            cluster: None,
            is_cooperative: false,
            grid_workspace: 0,
            counters: None,
        };
        Launch { code, run }
    }

    pub fn new(ptx: &str, name: &str, blocks: u32, threads: u32) -> Launch {
        let code = decode(ptx, name).unwrap_or_else(|error| panic!("{error}"));
        Launch::of(code, blocks, threads)
    }

    /// One block of the kernel that [`module_around`] makes.
    pub fn snippet(body: &str, threads: u32, out: &RamGrant) -> Launch {
        Launch::new(&module_around("", body), "test", 1, threads).pointer(out)
    }

    /// One block of the kernel that [`hopper_module`] makes.
    pub fn hopper(body: &str, threads: u32, out: &RamGrant) -> Launch {
        Launch::new(&hopper_module(body), "test", 1, threads).pointer(out)
    }

    pub fn map(mut self, token: [u8; 128]) -> Launch {
        let params = &mut self.run.params;
        params.resize(params.len().next_multiple_of(64), 0);
        params.extend(token);
        self
    }

    /// Makes the grid one cluster.
    pub fn cluster(self, blocks: u32) -> Launch {
        self.with(|run| (run.grid, run.cluster) = ([blocks, 1, 1], Some([blocks, 1, 1])))
    }

    pub fn scalar<T: Pod>(mut self, value: T) -> Launch {
        let params = &mut self.run.params;
        params.resize(params.len().next_multiple_of(size_of::<T>()), 0);
        params.extend(bytemuck::bytes_of(&value));
        self
    }

    pub fn pointer(mut self, grant: &RamGrant) -> Launch {
        self.run.grants.push(grant.clone());
        self.scalar(grant.address)
    }

    pub fn with(mut self, change: impl FnOnce(&mut Run)) -> Launch {
        change(&mut self.run);
        self
    }

    pub fn outcome(self) -> Result<(), Fault> {
        self.code.run(self.run)
    }

    #[track_caller]
    pub fn finish(self) {
        assert_eq!(self.outcome(), Ok(()));
    }

    #[track_caller]
    pub fn fails(self, kind: FaultKind, phrases: &[&str]) {
        assert_fault(&self.outcome().expect_err(phrases[0]), kind, phrases);
    }
}

/// The message must hold `phrases` in their order.
#[track_caller]
pub fn assert_fault(fault: &Fault, kind: FaultKind, phrases: &[&str]) {
    assert_eq!(fault.kind, kind, "{fault}");
    let mut rest = &*fault.message;
    for phrase in phrases {
        let Some((_, after)) = rest.split_once(phrase) else { panic!("no `{phrase}` in: {fault}") };
        rest = after;
    }
}

pub const CLUSTER_SYNC: &str = "barrier.cluster.arrive; barrier.cluster.wait;";

/// Spins until the phase of this parity has ended, of the `mbarrier` at an offset of shared memory.
pub fn wait(offset: u32, parity: u32) -> String {
    format!(
        "{{ .reg .pred ended; again: mbarrier.try_wait.parity.shared.b64 ended, [{offset}], {parity}; \
         @!ended bra again; }}"
    )
}

/// Runs `body` in one block, and returns each thread's `%r0`.
pub fn results_of(body: &str, threads: u32) -> Vec<u32> {
    let out = buffer(&vec![0u32; threads as usize]);
    let body = format!("{body}\nmad.wide.u32 %d8, %t, 4, %out; st.global.u32 [%d8], %r0;");
    Launch::snippet(&body, threads, &out).finish();
    contents(&out)
}
