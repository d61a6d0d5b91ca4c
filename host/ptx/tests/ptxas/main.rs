//! Holds [`Verified::check_target`] to `ptxas`: what it accepts for a device assembles once it is fenced, and what it
//! refuses does not. `ptxas` is `$PTXAS` or on the path, and is that of CUDA 13.0 or later.

mod assembler;
mod samples;

use std::sync::Arc;

use libtest_mimic::{Arguments, Trial};
use warpcell_ptx::Verified;
use warpcell_ptx::fence::{Addressing, Assembly, Fenced, Polling, Target, Variant};

use crate::assembler::Stage;
use crate::samples::Sample;

const COMPUTE_CAPABILITIES: [u32; 7] = [75, 80, 86, 89, 90, 100, 120];
const NEWEST_DRIVER: u32 = 13000;
/// One for each PTX version that is written for a driver before the newest.
const OLDER_DRIVERS: [u32; 7] = [12000, 12010, 12020, 12030, 12040, 12050, 12080];
/// Enough to spread the cost of a kernel, and few enough to compile quickly.
const SAMPLES_IN_A_KERNEL: usize = 50;

fn main() {
    let mut trials = Vec::new();
    let has_ptxas = assembler::is_present();
    let mut add = |name: String, test: Box<dyn FnOnce() + Send>| {
        let run = || {
            test();
            Ok(())
        };
        trials.push(Trial::test(name, run).with_ignored_flag(!has_ptxas));
    };
    for gpu in COMPUTE_CAPABILITIES {
        let compiles = move || verdicts_agree(gpu, NEWEST_DRIVER, Stage::MachineCode);
        add(format!("verdicts_agree::sm_{gpu}"), Box::new(compiles));
        let assembles = move || the_fences_own_code_assembles(gpu);
        add(format!("the_fences_own_code_assembles::sm_{gpu}"), Box::new(assembles));
    }
    // A version changes what `ptxas` lets in, not the code that it makes. Only sm_89 and sm_90 have instructions
    // that older architectures lack and that need a version after 8.0.
    for driver in OLDER_DRIVERS {
        for gpu in [89, 90] {
            let is_read = move || verdicts_agree(gpu, driver, Stage::Checks);
            add(format!("verdicts_agree::sm_{gpu}_driver_{driver}"), Box::new(is_read));
        }
    }
    add(
        "a_pipeline_of_products_is_not_serialized".to_owned(),
        Box::new(a_pipeline_of_products_is_not_serialized),
    );
    add(
        "products_are_serialized_where_a_loop_can_part_their_warp".to_owned(),
        Box::new(products_are_serialized_where_a_loop_can_part_their_warp),
    );
    add(
        "a_warp_keeps_to_the_registers_that_it_has_left".to_owned(),
        Box::new(a_warp_keeps_to_the_registers_that_it_has_left),
    );
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn fenced_module(
    kernels: impl Iterator<Item = (Arc<Verified>, Variant)>,
    target: Target,
) -> String {
    let mut assembly = Assembly::default();
    kernels.for_each(|(kernel, variant)| assembly.add(&Fenced::new(kernel, &variant), false));
    assembly.finish(target)
}

fn verdicts_agree(gpu: u32, driver: u32, stage: Stage) {
    let target = Target::for_device(gpu, driver);
    let (accepted, refused): (Vec<&Sample>, Vec<&Sample>) =
        samples::all().iter().partition(|sample| sample.alone.check_target(target).is_ok());
    assert!(accepted.len() > refused.len());

    let together = accepted.chunks(SAMPLES_IN_A_KERNEL).map(|samples| {
        let body: String = samples.iter().map(|sample| sample.text.as_str()).collect();
        (samples::kernel(&body).unwrap(), Variant::default())
    });
    assembler::assert_takes(&fenced_module(together, target), gpu, stage);

    // For these it is the fence's own words, or the units of a stride in a map that it builds, which the target lacks.
    let is_only_for_the_fence = |sample: &Sample| {
        let refusal = sample.alone.check_target(target).unwrap_err().message;
        refusal.starts_with("`bar") && !refusal.contains("cluster")
            || refusal.contains("PTX 8.5")
            || refusal.contains("sm_90a")
    };
    // Alone in a kernel, these are written for the block's own memory, or have nothing to act on.
    let is_simplified = |Sample { text, alone }: &Sample| {
        text.contains(".shared::cluster") && !text.contains(".async")
            || alone.is_only_for_hopper() && !text.contains(".mma_async")
    };
    let refused = Vec::from_iter(
        refused.into_iter().filter(|it| !is_only_for_the_fence(it) && !is_simplified(it)),
    );
    let apart = refused.iter().map(|sample| (sample.alone.clone(), Variant::default()));
    let too_new = assembler::kernels_that_are_too_new(&fenced_module(apart, target), gpu);
    let taken = refused.iter().enumerate().filter(|(index, _)| !too_new.contains(index));
    let taken: String = taken.map(|(_, sample)| sample.text.as_str()).collect();
    assert!(taken.is_empty(), "these are refused, but ptxas takes them:\n{taken}");
}

/// All that the fence adds by itself needs no more than the oldest GPU and driver have.
fn the_fences_own_code_assembles(gpu: u32) {
    let target = Target::for_device(gpu, OLDER_DRIVERS[0]);
    let kernels = samples::for_the_fences_own_code();
    let mut variants = Vec::new();
    for kernel in kernels {
        assert_eq!(kernel.check_target(target), Ok(()));
        for polling in [Polling::Throughout, Polling::AtTheStart, Polling::Never] {
            for addressing in [Addressing::Narrow, Addressing::Wide] {
                variants
                    .push((kernel.clone(), Variant { polling, addressing, ..Variant::default() }));
            }
        }
    }
    let text = fenced_module(variants.into_iter(), target);
    for part in [
        "fence_search(",
        "fence_report(",
        "fence_report_assertion(",
        "fence_print(",
        "%globaltimer",
    ] {
        assert!(text.contains(part), "no kernel makes the fence write {part}");
    }
    assembler::assert_takes(&text, gpu, Stage::MachineCode);
}

/// One product stays in flight while a lane signals a barrier and starts a copy, and across the loop's wait and its poll.
fn a_pipeline_of_products_is_not_serialized() {
    let product = "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d0, %d0, 1, 1, 1, 0, 0;";
    let remarks = |between: &str| {
        let body = format!(
            "ld.param.u64 %d1, [pointer]; ld.global.v2.u32 {{%r4, %r5}}, [%d1]; cvt.u64.u32 %d0, %r4; mov.u32 %r6, %tid.x; setp.eq.u32 %p0, %r6, 0;
             again: mbarrier.try_wait.parity.shared.b64 %p1, [tile], 0; @!%p1 bra again;
             wgmma.fence.sync.aligned; {product} {product} wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 1;
             @!%p0 bra done; {between} mbarrier.arrive.expect_tx.shared.b64 _, [%r4], 16;
             cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%r5], [%d1], 16, [%r4];
             done: add.u32 %r7, %r7, 1; setp.lt.u32 %p2, %r7, 1000; @%p2 bra again;
             wgmma.wait_group.sync.aligned 0; st.global.v4.u32 [%d1], {{%r0, %r1, %r2, %r3}};"
        );
        fast_code(&body)
    };
    assert!(!remarks("").contains("serialized"));
    // Here one lane could leave by itself. The fence counts on the compiler to see that, and to keep nothing in flight.
    assert!(remarks("st.shared.u32 [%r5], 0;").contains("serialized"));
}

/// One lane goes round again while a product is in flight. The others could then leave without waiting for that.
fn products_are_serialized_where_a_loop_can_part_their_warp() {
    let product = "wgmma.fence.sync.aligned;
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r0, %r1, %r2, %r3}, %d0, %d0, 1, 1, 1, 0, 0; wgmma.commit_group.sync.aligned;";
    for [before, inside] in [[product, ""], ["", product]] {
        let remarks = fast_code(&format!(
            "ld.param.u64 %d1, [pointer]; ld.global.u32 %r4, [%d1]; cvt.u64.u32 %d0, %r4; {before}
             again: {inside} elect.sync _|%p1, -1; wgmma.wait_group.sync.aligned 1; @%p1 bra again;
             wgmma.wait_group.sync.aligned 0; st.global.v4.u32 [%d1], {{%r0, %r1, %r2, %r3}};"
        ));
        assert!(remarks.contains("serialized"), "{remarks}");
    }
}

/// Forty values that are live at once do not fit in 24 registers, so the compiler must spill. A warp that used more than it has would
/// raise a hardware exception. The kernel reaches its cluster, which gives it the longest way out.
fn a_warp_keeps_to_the_registers_that_it_has_left() {
    let each = |text: fn(u32) -> String| String::from_iter((0..40).map(text));
    let loads = each(|at| format!("ld.volatile.shared.u32 %r{at}, [tile];"));
    let stores = each(|at| format!("st.volatile.shared.u32 [tile], %r{at};"));
    let spills = |registers: u32| {
        let body = format!(
            "setmaxnreg.dec.sync.aligned.u32 {registers}; {loads} barrier.cluster.arrive; barrier.cluster.wait; {stores}
             mapa.shared::cluster.u32 %r0, tile, 1; mbarrier.arrive.shared::cluster.b64 _, [%r0];"
        );
        let log = fast_code(&body);
        log.lines()
            .any(|line| line.contains("spill stores") && !line.contains(" 0 bytes spill stores"))
    };
    assert_eq!([spills(24), spills(96)], [true, false]);
}

/// What `ptxas` says of a kernel when it optimizes for Hopper.
fn fast_code(body: &str) -> String {
    let fenced = Fenced::new(samples::kernel(body).unwrap(), &Variant::default());
    assembler::assemble(&fenced.ptx(Target::for_device(90, NEWEST_DRIVER)), 90, Stage::FastCode)
        .unwrap()
}
