//! End-to-end cases. One body runs on every device; where there is no GPU, its cases show as
//! skipped.

mod addresses;
mod application;
mod bad_files;
mod batch;
mod check;
mod cli;
mod conformance;
mod counters;
mod cuda_sources;
mod cudarc_objects;
mod data_files;
mod differential;
mod examples;
mod fence;
mod functions;
mod harness;
mod heat;
mod idioms;
mod job_files;
mod launch;
mod launch_options;
mod library;
mod loans;
mod misbehaving;
mod offers;
mod own_world;
mod parent_memory;
mod planted_bugs;
mod processes;
mod program_jobs;
mod programs;
mod projects;
mod queueing;
mod releases;
mod reports;
mod reuse;
mod sequences;
mod signals;
mod support;
mod sweeps;
mod teams;
mod tensor_cores;
mod trace;
mod wall;
mod warpgroup_products;
mod wide_registers;
mod workers;

use std::env;
use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use warpcell::Device;

/// Each case may start a process with a CUDA context of its own.
const MAX_THREADS: usize = 4;

pub struct Suite {
    trials: Vec<Trial>,
    pub has_gpu: bool,
}

impl Suite {
    pub fn add_if(&mut self, can_run: bool, name: &str, case: impl FnOnce() + Send + 'static) {
        let trial = Trial::test(name, move || {
            case();
            Ok(())
        });
        self.trials.push(trial.with_ignored_flag(!can_run));
    }

    pub fn add_on(
        &mut self,
        devices: &[&'static str],
        name: &str,
        case: impl Fn(&'static str) + Clone + Send + 'static,
    ) {
        self.add_on_if(true, devices, name, case);
    }

    pub fn add_on_if(
        &mut self,
        has_needs: bool,
        devices: &[&'static str],
        name: &str,
        case: impl Fn(&'static str) + Clone + Send + 'static,
    ) {
        for &device in devices {
            let case = case.clone();
            let can_run = has_needs && (self.has_gpu || !device.starts_with("cuda"));
            self.add_if(can_run, &format!("{device}::{name}"), move || case(device));
        }
    }
}

pub const EVERY_DEVICE: &[&str] = &["cpu", "cuda"];

/// Adds functions of the calling module, each under its own name, on these devices.
#[macro_export]
macro_rules! cases {
    ($suite:expr, $devices:expr, $(if $has_needs:expr,)? [$($case:ident),+ $(,)?]) => {
        let (module, has_needs) = (module_path!().rsplit("::").next().unwrap(), true $(&& $has_needs)?);
        $($suite.add_on_if(has_needs, $devices, &format!("{module}::{}", stringify!($case)), $case);)+
    };
}

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    arguments.test_threads.get_or_insert(threads.min(MAX_THREADS));
    let gpu = Device::open("cuda");
    if let (Err(error), Some(_)) = (&gpu, env::var_os("WARPCELL_REQUIRE_GPU")) {
        eprintln!("a GPU is required: {error}");
        return ExitCode::FAILURE;
    }
    let mut suite = Suite { trials: Vec::new(), has_gpu: gpu.is_ok() };
    for add in [
        addresses::add,
        application::add,
        bad_files::add,
        batch::add,
        check::add,
        cli::add,
        conformance::add,
        counters::add,
        cuda_sources::add,
        cudarc_objects::add,
        data_files::add,
        differential::add,
        examples::add,
        fence::add,
        harness::add,
        heat::add,
        idioms::add,
        job_files::add,
        launch::add,
        launch_options::add,
        teams::add,
        warpgroup_products::add,
        library::add,
        loans::add,
        misbehaving::add,
        offers::add,
        own_world::add,
        parent_memory::add,
        planted_bugs::add,
        programs::add,
        functions::add,
        program_jobs::add,
        projects::add,
        queueing::add,
        releases::add,
        reports::add,
        reuse::add,
        sequences::add,
        signals::add,
        sweeps::add,
        tensor_cores::add,
        trace::add,
        wall::add,
        wide_registers::add,
        workers::add,
    ] {
        add(&mut suite);
    }
    libtest_mimic::run(&arguments, suite.trials).exit_code()
}
