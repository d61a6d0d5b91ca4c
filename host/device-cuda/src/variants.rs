//! The compiled forms of one fenced kernel, and the choice among them for a launch. None is compiled before
//! a launch needs it, or somebody asks for it: the one with every check takes the driver longest.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use warpcell_device::{Code, Geometry, Info, Latitude, Result, Watch, ensure};
use warpcell_ptx::Verified;
use warpcell_ptx::fence::{Addressing, Fenced, Grant, NANOSECONDS_PER_WEIGHT, Polling, Variant};
use warpcell_ptx::prove::{Premises, Proof, Prover};

use crate::code::{Function, reserve_local_memory};
use crate::gpu::Gpu;

/// Each costs a module load, which stalls the process.
pub(crate) const MAX_FASTER_VARIANTS: usize = 4;
/// A variant for a large block serves all up to the next multiple of this.
const THREAD_STEP: u32 = 256;
/// The choices that are remembered take about this much.
const CHOICE_BYTES: usize = 256 << 10;

/// How long a launch waits for the GPU to fall idle, so that a load does not wait behind a kernel.
const PATIENCE: Duration = Duration::from_millis(20);
/// After it has not, launches make do with the code that there is.
const RESPITE: Duration = Duration::from_secs(1);

/// How much longer an access to host or managed memory may take.
pub(crate) const FAR_MEMORY_FACTOR: u32 = 32;
/// The weight that a whole GPU of threads runs in one unit of [bulk](warpcell_device::Op::bulk), at worst.
const WEIGHT_PER_BULK: u64 = 30_000 / NANOSECONDS_PER_WEIGHT;
/// A launch that may take longer keeps its poll, so that a queue holds several.
const MAX_UNSTOPPABLE_BULK: u64 = 160;

pub(crate) struct Compiled {
    pub fenced: Fenced,
    pub function: Function,
    variant: Variant,
}

impl Compiled {
    pub fn is_checked(&self) -> bool {
        self.fenced.can_fault() || self.variant.polling == Polling::Throughout
    }
}

/// What a proof rests on, and whether any view lies outside device memory.
type Key = (Premises, bool);

#[derive(Clone)]
struct Choice {
    /// The variant with the least that the launch needs.
    ideal: Variant,
    /// How long the launch can run if its variant never polls, which the queue charges for.
    bulk: u32,
    best: Option<Arc<Compiled>>,
    /// How many variants `best` was chosen from.
    among: usize,
    is_ideal: bool,
}

#[derive(Default)]
struct State {
    /// Graphs remember their functions, so none is ever dropped.
    variants: Vec<Arc<Compiled>>,
    faster_attempts: usize,
    choices: HashMap<Key, Choice>,
    last_put_off: Option<Instant>,
}

pub(crate) struct Variants {
    gpu: &'static Gpu,
    pub kernel: Arc<Verified>,
    /// The text with every check, which tells what the kernel needs before anything is compiled.
    pub template: Fenced,
    can_wait_for_others: bool,
    max_local_bytes: u64,
    prover: Option<Prover>,
    state: Mutex<State>,
}

/// A launch, as far as the choice of its code goes.
pub(crate) struct Request<'a> {
    pub geometry: Geometry,
    pub params: &'a [u8],
    pub grants: &'a [Grant],
    pub has_far_memory: bool,
    pub latitude: Latitude,
}

/// The code for a launch.
pub(crate) struct Chosen {
    pub compiled: Arc<Compiled>,
    /// The launch's own, which may say more than that of the code.
    pub proof: Proof,
    /// How long the launch can run with no poll, which the queue charges for.
    pub unstoppable_bulk: u32,
}

fn fence(gpu: &Gpu, kernel: Arc<Verified>, variant: &Variant) -> Result<Fenced> {
    let fenced = Fenced::new(kernel, variant);
    let (bytes, limit) = (fenced.param_bytes(), gpu.info.max_parameter_bytes);
    ensure!(
        bytes <= limit,
        KernelRefused,
        "with the fence's, its {bytes} bytes of parameters pass the device's limit of {limit}"
    );
    Ok(fenced)
}

fn compile(gpu: &'static Gpu, kernel: Arc<Verified>, variant: Variant) -> Result<Arc<Compiled>> {
    let fenced = fence(gpu, kernel, &variant)?;
    Ok(Arc::new(Compiled { function: gpu.code.compile(gpu, &fenced)?, fenced, variant }))
}

/// The longest that a launch can take whose threads each do `work`.
fn bulk(info: &Info, geometry: Geometry, shared_bytes: u32, work: u64) -> u64 {
    let volume = |sizes: [u32; 3]| sizes.into_iter().map(u64::from).fold(1, u64::saturating_mul);
    let threads = volume(geometry.block).next_multiple_of(Info::WARP_SIZE.into());
    // Few threads still wait for each access, as long as an eighth of a full multiprocessor does.
    let capacity = u64::from(info.max_threads_per_multiprocessor);
    let resident = u64::from(info.max_shared_per_multiprocessor / shared_bytes.max(1)).max(1);
    let per_block = threads.max(capacity / 8 / resident.min(32));
    let blocks = volume(geometry.grid).div_ceil(info.multiprocessors.into());
    let load = blocks.saturating_mul(per_block).max(capacity / 8);
    let weight = (work.saturating_add(u64::from(shared_bytes) / 4 / threads)).saturating_mul(load)
        / capacity;
    // A queue's own limit bounds launches that are shorter than this.
    if weight <= WEIGHT_PER_BULK / 4 { 0 } else { weight.div_ceil(WEIGHT_PER_BULK) }
}

impl Variants {
    pub fn new(gpu: &'static Gpu, kernel: Arc<Verified>, max_local_bytes: u64) -> Result<Self> {
        Ok(Self {
            gpu,
            template: fence(gpu, kernel.clone(), &Variant::default())?,
            can_wait_for_others: kernel.can_wait_for_others(),
            prover: Prover::new(kernel.clone()),
            kernel,
            max_local_bytes,
            state: Mutex::default(),
        })
    }

    /// With room for every variant, and for the cache's copy of each text.
    pub fn bytes(&self) -> u64 {
        let texts = 2 * (2 + MAX_FASTER_VARIANTS as u64) * self.template.bytes();
        2 * self.kernel.bytes() + texts + CHOICE_BYTES as u64
    }

    /// The variant with every check, which is compiled now if it has not been.
    pub fn fully_checked(&self, watch: &Watch) -> Result<Arc<Compiled>> {
        let is_default = |it: &&Arc<Compiled>| it.variant == Variant::default();
        let known = self.state.lock().variants.iter().find(is_default).cloned();
        known.map_or_else(|| self.add(Variant::default(), 1, watch), Ok)
    }

    /// Whether a launch of this code might run until another kernel has started.
    pub fn may_wait_for_others(&self, compiled: &Compiled) -> bool {
        self.can_wait_for_others && compiled.variant.polling == Polling::Throughout
    }

    pub fn choose(&self, request: &Request<'_>, watch: &Watch) -> Result<Chosen> {
        let threads = request.geometry.block.iter().product();
        let Choice { ideal, bulk, mut best, is_ideal, .. } = self.judge(request, threads);
        let checked = Variant { addressing: ideal.addressing, ..Variant::default() };
        let proof = ideal.proof.clone();
        if !is_ideal
            && ideal != checked
            && request.latitude == Latitude::MayCompile
            && self.may_add_a_faster_one(watch)?
        {
            match self.add(ideal, threads, watch) {
                Ok(faster) => best = Some(faster),
                Err(error) if error.code == Code::DeviceLost => return Err(error),
                // The launch can do without it.
                Err(_) => watch.check()?,
            }
        }
        let best = best.map_or_else(|| self.add(checked, threads, watch), Ok)?;
        let bulk = if best.variant.polling == Polling::Never { bulk } else { 0 };
        Ok(Chosen { compiled: best, proof, unstoppable_bulk: bulk })
    }

    fn judge(&self, request: &Request<'_>, threads: u32) -> Choice {
        let Geometry { grid, block, shared_bytes } = request.geometry;
        let prover = self.prover.as_ref().filter(|_| request.latitude != Latitude::NoProofs);
        let premises = prover.and_then(|it| {
            it.premises([grid, block], shared_bytes, request.params, request.grants)
        });
        let key = premises.map(|premises| (premises, request.has_far_memory));
        let mut state = self.state.lock();
        let known = key.as_ref().and_then(|key| state.choices.get(key)).cloned();
        let (mut ideal, bulk) = match (known, &key) {
            (Some(known), _) if known.among == state.variants.len() => return known,
            (Some(known), _) => (known.ideal, known.bulk),
            (None, Some(key)) => {
                parking_lot::MutexGuard::unlocked(&mut state, || self.prove(key, request.geometry))
            }
            (None, None) => Default::default(),
        };
        // The premises have the length of each of these, so a remembered choice has seen the same.
        let direct = request.grants.iter().filter(|grant| grant.param.is_some());
        let longest =
            direct.map(|grant| grant.len).fold(self.kernel.module().statics().bytes(), u64::max);
        ideal.addressing = Addressing::for_length(longest);

        let fits = |it: &&Arc<Compiled>| {
            threads <= it.function.max_threads
                && it.variant.polling <= ideal.polling
                && it.variant.addressing <= ideal.addressing
                && ideal.proof.covers(&it.variant.proof)
        };
        let merit =
            |variant: &Variant| (variant.proof.strength(), variant.polling, variant.addressing);
        let best = state.variants.iter().filter(fits).max_by_key(|it| merit(&it.variant)).cloned();
        let is_ideal = best.as_ref().is_some_and(|best| merit(&best.variant) == merit(&ideal));
        let choice = Choice { ideal, bulk, best, among: state.variants.len(), is_ideal };
        let bytes =
            size_of::<(Key, Choice)>() + choice.ideal.proof.bytes() + 4 * request.params.len();
        if state.choices.len() * bytes > CHOICE_BYTES {
            state.choices.clear();
        }
        state.choices.extend(key.map(|key| (key, choice.clone())));
        choice
    }

    fn prove(&self, (premises, has_far_memory): &Key, geometry: Geometry) -> (Variant, u32) {
        let Some(proved) = self.prover.as_ref().and_then(|prover| prover.prove(premises)) else {
            return Default::default();
        };
        let work =
            proved.work.saturating_mul(if *has_far_memory { FAR_MEMORY_FACTOR.into() } else { 1 });
        let bulk =
            bulk(&self.gpu.info, geometry, self.template.shared_bytes(geometry.shared_bytes), work);
        let polling = match Polling::for_work(work) {
            Polling::AtTheStart if bulk <= MAX_UNSTOPPABLE_BULK => Polling::Never,
            polling => polling,
        };
        (
            Variant { proof: proved.proof, polling, ..Variant::default() },
            bulk.min(MAX_UNSTOPPABLE_BULK) as u32,
        )
    }

    fn may_add_a_faster_one(&self, watch: &Watch) -> Result<bool> {
        let state = self.state.lock();
        if state.faster_attempts >= MAX_FASTER_VARIANTS
            || state.last_put_off.is_some_and(|at| at.elapsed() < RESPITE)
        {
            return Ok(false);
        }
        drop(state);
        let (since, mut is_idle) = (Instant::now(), false);
        watch.poll(|| {
            is_idle = self.gpu.streams.are_idle(self.gpu);
            Ok(is_idle || since.elapsed() > PATIENCE)
        })?;
        let mut state = self.state.lock();
        state.last_put_off = (!is_idle).then(Instant::now);
        let may = is_idle && state.faster_attempts < MAX_FASTER_VARIANTS;
        state.faster_attempts += usize::from(may);
        Ok(may)
    }

    /// The checks take registers, so a large block may need the compiler to be told of it.
    fn add(&self, mut variant: Variant, threads: u32, watch: &Watch) -> Result<Arc<Compiled>> {
        let (gpu, kernel, limit) = (self.gpu, self.kernel.clone(), self.max_local_bytes);
        let compiled = watch.offload(move || {
            let mut compiled = compile(gpu, kernel.clone(), variant.clone())?;
            if threads > compiled.function.max_threads {
                variant.max_threads = Some(threads.next_multiple_of(THREAD_STEP));
                compiled = compile(gpu, kernel, variant)?;
            }
            let Function { local_bytes, max_threads, .. } = compiled.function;
            ensure!(threads <= max_threads, InvalidArgument, "a block of {threads} threads passes its limit of {max_threads}");
            ensure!(
                local_bytes <= limit,
                QuotaExceeded,
                "with its spills it needs {local_bytes} bytes of local memory a thread, past the limit of {limit} (`kernels.local`)"
            );
            reserve_local_memory(gpu, local_bytes).map(|()| compiled)
        })?;
        let variants = &mut self.state.lock().variants;
        // Another instance may have added the same meanwhile.
        let known = variants.iter().find(|known| known.variant == compiled.variant).cloned();
        Ok(known.unwrap_or_else(|| variants.push_mut(compiled).clone()))
    }
}
