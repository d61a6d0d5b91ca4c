//! Drives core's queue directly: launches that are asked for again, and a GPU that has a display.

use std::sync::Arc;
use std::time::Duration;

use warpcell_core::{Argument, Buffer, Kernel, Meter, Policy, Scope};
use warpcell_device::{
    Code, Device, Geometry, Info, KernelLog, Kind, Result, Stream, Tenant, Watch,
};

use crate::support::BORROWER_PTX;
use crate::{EVERY_DEVICE, Suite, cases};

const ONE_THREAD: Geometry = Geometry::new([1; 3], [1; 3], 0);

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            only_an_equal_launch_is_queued_again,
            a_repeated_launch_has_no_right_that_has_ended,
            a_kernel_is_stopped_before_a_watchdog
        ]
    );
    cases!(suite, &["cuda"], [a_waiting_kernel_is_not_repeated_past_a_new_lookup]);
    cases!(suite, &["cpu"], [work_that_does_nothing_waits_for_room_too]);
}

fn open(name: &str) -> Arc<dyn Device> {
    if name == "cpu" {
        warpcell_device_cpu::open("h100", None).unwrap()
    } else {
        warpcell_device_cuda::open(0).unwrap()
    }
}

struct Bench {
    scope: Scope,
    kernel: Kernel,
    cells: Buffer,
}

impl Bench {
    fn new(device: Arc<dyn Device>, policy: Policy, kernel: &str) -> Bench {
        let mut scope =
            Scope::new(device, Arc::new(policy), Meter::total(), Arc::default()).unwrap();
        scope.begin_call(Watch::new(Duration::from_secs(60), None), None, None).unwrap();
        let module = scope.load_module(BORROWER_PTX.into()).unwrap();
        let kernel = scope.kernel(&module, kernel).unwrap();
        let cells = scope.allocate(&scope.main_stream(), Kind::Device, 8).unwrap();
        Bench { scope, kernel, cells }
    }

    fn launch(&mut self, geometry: Geometry, first: Argument<'_>, number: u32) -> Result<()> {
        let arguments = [first, Argument::Bytes(&number.to_le_bytes())];
        self.scope.launch(&self.scope.main_stream(), &self.kernel, geometry, &arguments)
    }

    fn finish(mut self) -> Result<Vec<f32>> {
        self.scope.drain()?;
        Ok(bytemuck::pod_collect_to_vec(
            &self.scope.download(&self.scope.main_stream(), &self.cells)?,
        ))
    }
}

fn only_an_equal_launch_is_queued_again(device: &'static str) {
    let mut bench = Bench::new(open(device), Policy::default(), "add_one");
    let (both, second) = (bench.cells.clone(), bench.cells.view(4, 4).unwrap());
    let two_threads = Geometry { block: [2, 1, 1], ..ONE_THREAD };
    // Each differs from the one before in one thing.
    for (geometry, view, count) in [
        (ONE_THREAD, &both, 2),
        (two_threads, &both, 2),
        (two_threads, &both, 1),
        (two_threads, &second, 1),
    ] {
        (0..3).for_each(|_| bench.launch(geometry, Argument::View(view), count).unwrap());
    }
    assert_eq!(bench.scope.usage().launches, 12);
    assert_eq!(bench.finish().unwrap(), [9.0, 6.0]);
}

fn a_repeated_launch_has_no_right_that_has_ended(device: &'static str) {
    type Change = fn(&mut Bench) -> Buffer;
    let changes: [(Change, Code); 3] = [
        (|bench| bench.cells.read_only().unwrap(), Code::ReadOnly),
        (|bench| bench.cells.view(0, 0).unwrap(), Code::OutOfBounds),
        (
            |bench| {
                bench
                    .scope
                    .free(&bench.scope.main_stream(), &bench.cells)
                    .map(|()| bench.cells.clone())
                    .unwrap()
            },
            Code::StaleHandle,
        ),
    ];
    for (change, code) in changes {
        let mut bench = Bench::new(open(device), Policy::default(), "add_one");
        bench.launch(ONE_THREAD, Argument::View(&bench.cells.clone()), 1).unwrap();
        let view = change(&mut bench);
        let outcome =
            bench.launch(ONE_THREAD, Argument::View(&view), 1).and_then(|()| bench.scope.drain());
        assert_eq!(outcome.unwrap_err().code, code);
    }
}

fn work_that_does_nothing_waits_for_room_too(device: &'static str) {
    let ptx = ".version 8.0 .target sm_75 .address_size 64 .entry spin() { again: bra again; }";
    let mut scope =
        Scope::new(open(device), Arc::default(), Meter::total(), Arc::default()).unwrap();
    scope.begin_call(Watch::new(Duration::from_secs(2), None), None, None).unwrap();
    let (stream, module) = (scope.main_stream(), scope.load_module(ptx.into()).unwrap());
    let spin = scope.kernel(&module, "spin").unwrap();
    let empty = scope.allocate(&stream, Kind::Device, 8).unwrap().view(0, 0).unwrap();
    scope.launch(&stream, &spin, ONE_THREAD, &[]).unwrap();
    let outcome = (0..2000).try_for_each(|_| scope.copy_batch(&stream, &[&empty], &[&empty]));
    assert_eq!(outcome.unwrap_err().code, Code::Timeout);
}

/// A GPU cannot load code while a kernel runs, so what was looked up is compiled before a kernel that may wait for it.
fn a_waiting_kernel_is_not_repeated_past_a_new_lookup(device: &'static str) {
    // `wait` gives up after two seconds, and leaves in the second word the flag that it saw.
    let ptx = ".version 8.0 .target sm_75 .address_size 64
        .entry wait(.param .u64 words) { .reg .b64 p, start, now; .reg .b32 flag; .reg .pred go;
            ld.param.u64 p, [words]; mov.u64 start, %globaltimer;
            again: ld.volatile.global.u32 flag, [p]; mov.u64 now, %globaltimer; sub.u64 now, now, start;
            setp.lt.u64 go, now, 2000000000; setp.eq.and.u32 go, flag, 0, go; @go bra again;
            st.global.u32 [p+4], flag; st.volatile.global.u32 [p], 0; }
        .entry release(.param .u64 words) { .reg .b64 p; ld.param.u64 p, [words]; st.volatile.global.f32 [p], 7.0; }";
    let mut bench = Bench::new(open(device), Policy::default(), "add_one");
    let (scope, words) = (&mut bench.scope, [Argument::View(&bench.cells)]);
    let (module, main, side) = (
        scope.load_module(ptx.into()).unwrap(),
        scope.main_stream(),
        scope.create_stream(0).unwrap(),
    );
    let wait = scope.kernel(&module, "wait").unwrap();
    scope.upload(&main, &bench.cells, 0, &[1, 0, 0, 0]).and_then(|()| scope.drain()).unwrap();
    scope.launch(&main, &wait, ONE_THREAD, &words).unwrap();
    std::thread::sleep(Duration::from_millis(100));
    let release = scope.kernel(&module, "release").unwrap();
    scope.launch(&main, &wait, ONE_THREAD, &words).unwrap();
    scope.launch(&side, &release, ONE_THREAD, &words).unwrap();
    assert_eq!(bench.finish().unwrap()[1], 7.0);
}

/// Any device, as if it drove a display.
struct WithDisplay {
    device: Arc<dyn Device>,
    info: Info,
}

impl Device for WithDisplay {
    fn info(&self) -> &Info {
        &self.info
    }

    fn admit(&self, log: KernelLog) -> Result<Arc<dyn Tenant>> {
        self.device.admit(log)
    }

    fn context(&self) -> u64 {
        self.device.context()
    }

    fn stream(&self, priority: i32) -> Result<Box<dyn Stream>> {
        self.device.stream(priority)
    }
}

fn a_kernel_is_stopped_before_a_watchdog(device: &'static str) {
    let run = |heed_watchdog, milliseconds: &[u32]| {
        let device = open(device);
        let info =
            Info { kernel_time_limit: Some(Duration::from_millis(500)), ..device.info().clone() };
        let mut bench = Bench::new(
            Arc::new(WithDisplay { device, info }),
            Policy { heed_watchdog, ..Policy::default() },
            "add_one_late",
        );
        milliseconds.iter().try_for_each(|time| {
            bench.launch(ONE_THREAD, Argument::View(&bench.cells.clone()), *time)
        })?;
        bench.finish()
    };
    let error = run(true, &[3000]).unwrap_err();
    assert!(error.code == Code::Timeout && error.message.contains("`kernels.watchdog`"), "{error}");
    // The limit is on each kernel, and not on their sum.
    assert_eq!(run(true, &[20; 30]).unwrap()[0], 30.0);
    assert_eq!(run(false, &[600]).unwrap()[0], 1.0);
}
