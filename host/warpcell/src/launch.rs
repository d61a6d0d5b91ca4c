//! One kernel, run with no plugin.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use warpcell_core::{Event, Fields, Kernel, Scope, Work};
use warpcell_device::{EncodedMap, EventFlags, Geometry, Result, ensure, error};

use crate::call::loans::{self, Loans};
use crate::call::{Controls, Placed, Source, control_methods};
use crate::tensor_map::Description;
use crate::{Argument, Array, DType, Output, Spread, Tensor, TensorMap, Usage};

/// Launches that are queued before the first of them is timed.
const TIMED_IN_FLIGHT: usize = 64;
const PROGRESS_REPORTS: u32 = 100;

/// A kernel with its geometry and one argument for each parameter, in order. An array's name
/// appears in fault reports and in the result.
#[derive(Clone, Debug)]
#[must_use]
pub struct Launch {
    pub(crate) ptx: Arc<[u8]>,
    pub(crate) kernel: String,
    pub(crate) geometry: Geometry,
    pub(crate) repeat: u32,
    pub(crate) sources: Vec<Source>,
    /// The sources that are passed as tensor maps, by their positions.
    pub(crate) maps: BTreeMap<usize, Description>,
    pub(crate) controls: Controls,
}

impl Launch {
    /// One launch of one thread.
    pub fn new(ptx: impl Into<Vec<u8>>, kernel: impl Into<String>) -> Self {
        Self::of_shared(ptx.into().into(), kernel.into())
    }

    pub(crate) fn of_shared(ptx: Arc<[u8]>, kernel: String) -> Self {
        Self {
            ptx,
            kernel,
            geometry: Geometry::new([1; 3], [1; 3], 0),
            repeat: 1,
            sources: Vec::new(),
            maps: BTreeMap::new(),
            controls: Controls::default(),
        }
    }

    /// Sets the blocks in the grid.
    pub fn grid(mut self, grid: [u32; 3]) -> Self {
        self.geometry.grid = grid;
        self
    }

    /// Sets the threads in a block.
    pub fn block(mut self, block: [u32; 3]) -> Self {
        self.geometry.block = block;
        self
    }

    /// Sets the dynamic shared memory of a block.
    pub fn shared_bytes(mut self, bytes: u32) -> Self {
        self.geometry.shared_bytes = bytes;
        self
    }

    /// Groups the blocks into clusters of this size. A kernel whose PTX requires a size has that one without this.
    pub fn cluster(mut self, cluster: [u32; 3]) -> Self {
        self.geometry.cluster = Some(cluster);
        self
    }

    /// Runs all blocks at once, so that they can meet at a grid barrier. A grid that is too large for that is refused.
    pub fn cooperative(mut self, on: bool) -> Self {
        self.geometry.is_cooperative = on;
        self
    }

    /// Launches exactly this many times, on the same buffers.
    pub fn repeat(mut self, times: u32) -> Self {
        self.repeat = times;
        self
    }

    /// Adds a scalar or a struct, little-endian. A null pointer is eight zeros.
    pub fn bytes(self, bytes: &[u8]) -> Self {
        self.with(Argument::bytes(bytes))
    }

    /// Adds a pointer to an array that the kernel may only read.
    pub fn input(self, name: impl Into<String>, array: Array) -> Self {
        self.with(Argument::input(name, array))
    }

    /// Adds a pointer to an array that is given back afterwards.
    pub fn inout(self, name: impl Into<String>, array: Array) -> Self {
        self.with(Argument::inout(name, array))
    }

    /// Adds a pointer to an array of zeros that is given back afterwards.
    pub fn output(self, name: impl Into<String>, dtype: DType, shape: &[u64]) -> Self {
        self.with(Argument::output(name, dtype, shape))
    }

    /// Adds a pointer to a tensor that the kernel may only read.
    pub fn lend(self, name: impl Into<String>, tensor: &Tensor) -> Self {
        self.with(Argument::lend(name, tensor))
    }

    /// Adds a pointer to a tensor that it may write too.
    pub fn lend_mut(self, name: impl Into<String>, tensor: &Tensor) -> Self {
        self.with(Argument::lend_mut(name, tensor))
    }

    /// Adds a `CUtensorMap`, by value, of the array that another kind of argument would point to. The kernel has the same
    /// right to that array, and it is given back in the same way.
    pub fn tensor_map(mut self, TensorMap(map): TensorMap, array: Argument) -> Self {
        self.maps.insert(self.sources.len(), map);
        self.with(array)
    }

    control_methods!();

    /// Adds any argument.
    #[doc(hidden)]
    pub fn with(mut self, Argument(source): Argument) -> Self {
        self.sources.push(source);
        self
    }

    pub(crate) fn run(self, mut scope: Scope) -> Result<Launched> {
        self.run_with(&mut scope, &mut Kept::default())
    }

    /// `kept` is new, or is from the scope's last launch of this kernel.
    pub(crate) fn run_with(mut self, scope: &mut Scope, kept: &mut Kept) -> Result<Launched> {
        let _span = tracing::info_span!("launch", kernel = ?self.kernel).entered();
        let _attending = scope.attend();
        self.controls.begin(scope)?;
        scope.arm_failures();
        let result = self.run_in(scope, kept);
        loans::end_call(scope, self.controls.stream.as_ref(), result).0
    }

    fn run_in(&mut self, scope: &mut Scope, kept: &mut Kept) -> Result<Launched> {
        ensure!(
            self.repeat > 0,
            InvalidArgument,
            "a kernel is launched at least once, not 0 times"
        );
        let kernel = match &mut kept.kernel {
            Some(kernel) => kernel,
            vacant => {
                let module = scope.load_module(self.ptx.to_vec())?;
                vacant.insert(scope.kernel(&module, &self.kernel)?)
            }
        };
        for (position, source) in self.sources.iter().enumerate() {
            if let Some(kind) = source.scalar_kind() {
                scope.check_scalar(kernel, position, kind);
            }
        }
        self.controls.stream.iter().try_for_each(|stream| stream.fork(scope))?;
        let mut loans = Loans::default();
        // Each source is let go once the device has it, since an input can be large.
        let poisons = self.controls.poisons_outputs;
        let placed = self.sources.drain(..).map(|source| source.place(scope, &mut loans, poisons));
        let placed: Vec<Placed> = placed.collect::<Result<_>>()?;
        let maps = self.encode_maps(scope, &placed)?;
        let argument = |(position, placed)| argument_for(placed, maps.get(&position));
        let arguments: Vec<_> = placed.iter().enumerate().map(argument).collect();
        let work = Work::launch(scope, kernel, self.geometry, &arguments)?;
        let outputs = placed.iter().filter_map(|placed| match placed {
            Placed::Array(name, array) if array.buffer.is_writable() => Some((name, array)),
            _ => None,
        });
        let _charge = scope
            .quotas
            .output
            .charge(outputs.clone().map(|(_, array)| array.buffer.size()).sum())?;
        if self.controls.is_timed {
            scope.flush_cache()?;
        }
        let [kernel_time, device_time] = time(scope, &work, self.repeat, &mut kept.timers)?;
        let arrays = outputs
            .map(|(name, array)| Ok((name.to_owned(), array.download(scope)?)))
            .collect::<Result<_>>()?;
        loans.write_back(scope)?;

        let (kernel_time, device_time) =
            (Some(kernel_time), self.controls.is_timed.then_some(device_time));
        Ok(Launched(Output {
            arrays,
            usage: scope.usage(),
            kernel_time,
            device_time,
            ..Output::default()
        }))
    }

    fn encode_maps(&self, scope: &Scope, placed: &[Placed]) -> Result<BTreeMap<usize, EncodedMap>> {
        let encode = |(&position, map): (&usize, &Description)| {
            let encoded = match placed.get(position) {
                Some(Placed::Array(_, array) | Placed::Lent(array)) => map.encode(scope, array),
                _ => Err(error!(InvalidArgument, "a tensor map needs an array, not a value")),
            };
            let in_argument = |error: warpcell_device::Error| {
                error.context(format_args!("argument {}", position + 1))
            };
            Ok((position, encoded.map_err(in_argument)?))
        };
        self.maps.iter().map(encode).collect()
    }
}

/// What a launch leaves in its scope that the next one of its kernel can use.
#[derive(Default)]
pub(crate) struct Kept {
    kernel: Option<Kernel>,
    timers: Option<[Event; 2]>,
}

impl Kept {
    /// Whether the next launch would find nothing that this one has changed. Each starts with its module's variables as they were.
    pub fn is_as_new(&self) -> bool {
        self.kernel.as_ref().is_some_and(|it| it.module().is_ok_and(|it| !it.has_variables()))
    }
}

fn argument_for<'a>(
    placed: &'a Placed,
    map: Option<&'a EncodedMap>,
) -> warpcell_core::Argument<'a> {
    use warpcell_core::Argument;
    match (placed, map) {
        (Placed::Bytes(bytes), _) => Argument::Bytes(bytes),
        (Placed::Array(_, array) | Placed::Lent(array), None) => Argument::View(&array.buffer),
        // A map starts with its tensor's address.
        (Placed::Array(_, array) | Placed::Lent(array), Some(map)) => {
            Argument::Fields(Fields { bytes: map, pointers: vec![(0, &array.buffer)] })
        }
    }
}

/// Runs the work `repeat` times, each between two events, and gives the median and the sum.
fn time(
    scope: &mut Scope,
    work: &Work,
    repeat: u32,
    spare: &mut Option<[Event; 2]>,
) -> Result<[Duration; 2]> {
    let stream = scope.main_stream();
    let mut times = Vec::new();
    let mut pending: VecDeque<[Event; 2]> = VecDeque::new();
    for done in 1..=repeat {
        let [start, end] = match pending.len() {
            TIMED_IN_FLIGHT => {
                let [start, end] = pending[0].clone();
                pending.pop_front();
                times.push(scope.nanoseconds_between(&start, &end)?);
                [start, end]
            }
            _ => match spare.take() {
                Some(timers) => timers,
                None => {
                    let timed = EventFlags { timing: true, ..EventFlags::default() };
                    [scope.create_event(timed)?, scope.create_event(timed)?]
                }
            },
        };
        for work in [Work::record(&start), work.clone(), Work::record(&end)] {
            scope.enqueue(&stream, work)?;
        }
        pending.push_back([start, end]);
        if repeat > 1 && done.is_multiple_of(repeat.div_ceil(PROGRESS_REPORTS)) {
            scope.report_progress(&stream, done.into(), repeat.into())?;
        }
    }
    scope.drain_to_own_event()?;
    for [start, end] in &pending {
        times.push(scope.nanoseconds_between_reached(start, end)?);
    }
    *spare = pending.pop_front();
    let times =
        Vec::from_iter(times.into_iter().map(|time| Duration::from_nanos(time.max(0) as u64)));
    let sum = times.iter().sum();
    Ok([Spread::of(times).median, sum])
}

/// What a [`Launch`] gave back.
#[derive(Clone, Debug)]
pub struct Launched(pub(crate) Output);

impl Launched {
    /// The arrays that the kernel could write, in the order of its parameters.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, &Array)> {
        self.0.arrays()
    }

    /// The median device time of one launch.
    pub fn kernel_time(&self) -> Duration {
        self.0.kernel_time.unwrap_or_default()
    }

    /// What the launches used.
    pub fn usage(&self) -> Usage {
        self.0.usage
    }
}
