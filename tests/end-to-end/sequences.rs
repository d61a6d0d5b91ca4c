//! Drives core with random calls, valid and not, while allocations and launches fail.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use warpcell_core::{
    Argument, Buffer, Event, Executable, Graph, Kernel, Layout, Meter, Policy, Scope, Scrutiny,
    Stream, Work,
};
use warpcell_device::{Advice, Code, Device, EventFlags, Geometry, Kind, Location, Result, Watch};

use crate::Suite;

const SEQUENCES: usize = 300;
const SIZES: [u64; 8] = [0, 4, 64, 64, 64, 256, 70_000, u64::MAX];
/// Adds the second view's first word to the first view's, `count` words in.
const PTX: &str = ".version 8.0 .target sm_75 .address_size 64
    .entry add(.param .u64 to, .param .u64 from, .param .u32 count) {
    .reg .b64 a, b; .reg .b32 x, y, n;
    ld.param.u64 a, [to]; ld.param.u64 b, [from]; ld.param.u32 n, [count]; mad.wide.u32 a, n, 4, a;
    ld.global.u32 x, [a]; ld.global.u32 y, [b]; mad.lo.u32 x, x, 3, y; add.u32 x, x, 1; st.global.u32 [a], x; }";

pub fn add(suite: &mut Suite) {
    suite.add_if(true, "cpu::sequences::leave_nothing_behind_however_they_are_watched", || {
        let cpu = warpcell_device_cpu::open("h100", None).unwrap();
        let mut codes = Vec::new();
        for sequence in sequences() {
            let plain = run(&cpu, &sequence, false);
            assert_eq!(plain, run(&cpu, &sequence, true), "{sequence:?}");
            codes.extend(plain.iter().map(|outcome| outcome.as_ref().err().copied()));
        }
        use Code::*;
        for code in [
            OutOfMemory,
            DeviceError,
            QuotaExceeded,
            StaleHandle,
            OutOfBounds,
            ReadOnly,
            InvalidArgument,
        ] {
            assert!(codes.contains(&Some(code)), "{code:?}");
        }
        assert!(codes.iter().filter(|code| code.is_none()).count() > codes.len() / 3);
    });
    suite.add_if(suite.has_gpu, "cuda::sequences::end_as_on_the_cpu_device", || {
        let (cpu, gpu) = (
            warpcell_device_cpu::open("h100", None).unwrap(),
            warpcell_device_cuda::open(0).unwrap(),
        );
        for sequence in sequences() {
            assert_eq!(run(&cpu, &sequence, false), run(&gpu, &sequence, false), "{sequence:?}");
        }
    });
}

/// A kind of call, and numbers that choose its operands.
type Choice = (u8, [usize; 4]);

#[derive(Debug)]
struct Sequence {
    failures: [u64; 2],
    calls: Vec<Choice>,
}

fn sequences() -> impl Iterator<Item = Sequence> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(5), ..Config::default() });
    let calls = prop::collection::vec((0..26_u8, prop::array::uniform4(0..840_usize)), 20..120);
    let strategy = (prop::array::uniform2(0..8_u64), calls)
        .prop_map(|(failures, calls)| Sequence { failures, calls });
    (0..SEQUENCES).map(move |_| strategy.new_tree(&mut runner).unwrap().current())
}

/// What each call gave.
fn run(
    device: &Arc<dyn Device>,
    sequence: &Sequence,
    sanitizes: bool,
) -> Vec<Result<Vec<u8>, Code>> {
    let policy = Policy {
        device_bytes: 512 << 10,
        pinned_bytes: 128 << 10,
        streams: 3,
        nodes: 24,
        ..Policy::default()
    };
    let mut scope =
        Scope::new(device.clone(), Arc::new(policy), Meter::total(), Arc::default()).unwrap();
    let [failed_allocation, failed_launch] = sequence.failures.map(Some);
    scope
        .observe(
            Scrutiny {
                sanitizes,
                times: sanitizes,
                failed_allocation,
                failed_launch,
                ..Scrutiny::default()
            },
            Arc::default(),
        )
        .unwrap();
    scope.begin_call(Watch::unlimited(), None, None).unwrap();
    scope.arm_failures();
    let mut plugin = Plugin::new(&mut scope).unwrap();
    let mut outcomes = Vec::new();
    for (position, call) in sequence.calls.iter().enumerate() {
        let outcome = plugin.call(&mut scope, *call);
        // When a kernel's fault is seen is up to the device, so a launch that may make one is waited for.
        let health = if plugin.may_fault || position % 16 == 15 { scope.drain() } else { Ok(()) };
        outcomes.push(health.clone().and(outcome).map_err(|error| error.code));
        if health.is_err() {
            break;
        }
    }
    let pools = ["device", "pinned"].map(|kind| scope.pool(kind).unwrap());
    let quotas = &scope.quotas;
    let meters = [&quotas.streams, &quotas.nodes, &quotas.ptx, &quotas.code, &quotas.modules]
        .map(Arc::clone);
    drop(scope.drain());
    scope.end_call();
    drop((plugin, scope));
    let is_back = || {
        pools.iter().all(|pool| pool.statistic("reserved") == Some(0))
            && meters.iter().all(|meter| meter.used() == 0)
    };
    let patience = Watch::new(std::time::Duration::from_secs(10), None);
    assert!(patience.poll(|| Ok(is_back())).is_ok(), "{sequence:?}");
    outcomes
}

struct Plugin {
    kernel: Kernel,
    /// Passed from each operation to the next, so that none races.
    baton: Event,
    streams: Vec<Stream>,
    buffers: Vec<Buffer>,
    graph: Graph,
    recording: Stream,
    executables: Vec<Executable>,
    may_fault: bool,
}

fn pick<T: Clone>(all: &[T], number: usize) -> T {
    all[number % all.len()].clone()
}

impl Plugin {
    fn new(scope: &mut Scope) -> Result<Self> {
        let (module, graph) = (scope.load_module(PTX.into())?, scope.create_graph());
        Ok(Self {
            kernel: scope.kernel(&module, "add")?,
            baton: scope.create_event(EventFlags::default())?,
            streams: vec![scope.main_stream()],
            buffers: Vec::new(),
            recording: scope.record(&graph, &[])?,
            graph,
            executables: Vec::new(),
            may_fault: false,
        })
    }

    fn call(&mut self, scope: &mut Scope, choice: Choice) -> Result<Vec<u8>> {
        let live = pick(&self.streams, choice.1[3]);
        scope.enqueue(&live, Work::wait(&self.baton))?;
        let outcome = self.choose(scope, &live, choice);
        scope.enqueue(&live, Work::record(&self.baton)).and(outcome)
    }

    fn choose(
        &mut self,
        scope: &mut Scope,
        live: &Stream,
        (kind, [a, b, c, d]): Choice,
    ) -> Result<Vec<u8>> {
        let stream = if d % 5 == 0 { self.recording.clone() } else { live.clone() };
        let size = pick(&SIZES, b);
        if kind < 3 || self.buffers.is_empty() {
            let kind = pick(&[Kind::Device, Kind::Device, Kind::Managed, Kind::Pinned(None)], a);
            self.buffers.push(scope.allocate(&stream, kind, size)?);
            return Ok(Vec::new());
        }
        let (first, second) = (pick(&self.buffers, a), pick(&self.buffers, c));
        let nothing = |()| Vec::new();
        match kind {
            3 => first.view(pick(&SIZES, c), size).map(|view| self.buffers.push(view)),
            4 => first.read_only().map(|view| self.buffers.push(view)),
            5 => scope.free(&stream, &first),
            6 => {
                self.buffers.remove(a % self.buffers.len());
                return Ok(nothing(()));
            }
            7 | 8 => scope
                .enqueue(&stream, Work::fill(&first, &[c as u8; 4][..pick(&[1, 2, 3, 4, 4], b)])?),
            9 | 10 => scope.enqueue(&stream, Work::copy(&first, &second)?),
            11 => {
                let layout =
                    Layout { width: 4, height: pick(&[0, 3, u64::MAX], b), pitches: [8, 12] };
                scope.enqueue(&stream, Work::copy_2d(&first, &second, layout)?)
            }
            12 => scope.upload(
                &stream,
                &first,
                pick(&[0, 0, 1, u64::MAX], b),
                &(c as u32).to_le_bytes(),
            ),
            13 | 14 => return scope.download(&stream, &first),
            15 => return scope.synchronize(live).and_then(|()| scope.read_in_place(&first)),
            16 => scope
                .synchronize(live)
                .and_then(|()| scope.write_in_place(&first, 0, &[c as u8; 4])),
            17 | 18 => {
                let is_sound = first.size() >= 8 && first.is_writable() && second.size() >= 4;
                // Most that would fault are refused instead, so that sequences run long.
                let count = if is_sound || b % 16 == 0 { 4 } else { 3 };
                self.may_fault |= !is_sound && count == 4;
                let arguments = [
                    Argument::View(&first),
                    Argument::View(&second),
                    Argument::Bytes(&1_u32.to_le_bytes()[..count]),
                ];
                let geometry =
                    Geometry::new([1; 3], [pick(&[1, 1, 1, 1, 0, 2000], b / 16), 1, 1], 0);
                let launch = Work::launch(scope, &self.kernel, geometry, &arguments)?;
                scope.enqueue(&stream, launch)
            }
            19 => {
                let to = [pick(&[Location::Device, Location::Host, Location::HostNuma(99)], b)];
                scope.enqueue(&stream, Work::migrate(scope, &[&first], false, Some(&to))?)
            }
            20 => scope.advise(
                &first,
                pick(&[Advice::SetReadMostly, Advice::UnsetReadMostly, Advice::SetAccessedBy], b),
                None,
            ),
            21 if b % 2 == 0 => scope.create_stream(0).map(|stream| self.streams.push(stream)),
            21 => {
                self.streams.truncate(1 + a % 3);
                return Ok(nothing(()));
            }
            22 => {
                scope.instantiate(&self.graph).map(|executable| self.executables.push(executable))
            }
            23 | 24 if !self.executables.is_empty() => {
                scope.replay(&pick(&self.executables, a), &stream)
            }
            25 if !self.executables.is_empty() && b % 2 == 0 => {
                scope.update(&pick(&self.executables, a), &self.graph)
            }
            25 => {
                self.executables.truncate(a % 3);
                self.graph = scope.create_graph();
                scope.record(&self.graph, &[]).map(|stream| self.recording = stream)
            }
            _ => scope.synchronize(&stream),
        }
        .map(nothing)
    }
}
