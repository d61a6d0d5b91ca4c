//! The prover against the CPU device. A view is cut down, at both ends, to the least that the prover calls
//! safe. The variant with no check, and with no wall to hide a mistake, must then stay inside it.

use std::sync::Arc;

use proptest::strategy::{Strategy, ValueTree};
use proptest::test_runner::TestRunner;
use warpcell_device_cpu::interpreter::{Program, Ram, RamGrant, Run};
use warpcell_ptx::fence::{self, Fenced, Instance, Polling, Reach, Safeguard, Target, Variant};
use warpcell_ptx::prove::{Proved, Prover};
use warpcell_ptx::{Module, Space, Verified};

use crate::oracle::address;
use crate::{programs, seeded};

const SIZES: [[u32; 3]; 2] = [[3, 1, 1], [5, 2, 1]];
const NOISE_BYTES: u64 = 72;
const MAX_PASSES: u32 = 300;
const FAR: i64 = 1 << 44;

struct Case {
    kernel: Arc<Verified>,
    prover: Prover,
    n: i64,
    /// The view's pointer points into it, by as much of the shift as it can.
    is_interior: bool,
}

/// The view's length, and what the kernel adds to each offset.
#[derive(Clone, Copy, Debug)]
struct Cut {
    len: i64,
    shift: i64,
}

impl Case {
    fn new(code: &str, access: &str, n: i64) -> Case {
        let code = code
            .replace("@%p @ACCESS", &format!("add.s64 %at, %at, %view; @%p {access}"))
            .replace("@ACCESS", &format!("add.s64 %at, %at, %view; {access}"));
        let text = format!(
            ".version 8.3 .target sm_90 .address_size 64
            .entry test(.param .u64 view, .param .u64 noise, .param .u64 shift, .param .u64 n) {{
            .reg .b32 %r<4>, %n, %passes, %limit, %value; .reg .b64 %d<3>, %at, %view, %noise; .reg .b16 %h; .reg .pred %p, %q;
            ld.param.u64 %view, [view]; cvta.to.global.u64 %view, %view; ld.param.u64 %at, [shift]; add.s64 %view, %view, %at;
            ld.param.u64 %noise, [noise]; ld.param.u32 %n, [n]; mov.u32 %passes, 0; setp.ne.u32 %p, %n, 3;
            mov.u32 %r1, %tid.x; mov.u32 %r2, %ctaid.x; mov.u32 %r3, %tid.y; mad.lo.u32 %r0, %r2, 5, %r1;
            cvt.u64.u32 %d0, %r0; mov.u64 %d1, 8; cvt.s64.s32 %d2, %n;
            {code} }}"
        );
        let module = Arc::new(
            Module::parse(text.as_bytes()).unwrap_or_else(|error| panic!("{error}: {text}")),
        );
        let kernel =
            Arc::new(Verified::new(&module, 0).unwrap_or_else(|error| panic!("{error}: {text}")));
        Case { prover: Prover::new(kernel.clone()).unwrap(), kernel, n, is_interior: false }
    }

    fn launch(&self, Cut { len, shift }: Cut) -> (Vec<u8>, [fence::Grant; 2]) {
        let grant = |index: usize, len| fence::Grant {
            address: address(index),
            len,
            writable: true,
            param: Some(8 * index as u32),
        };
        let inward = if self.is_interior { shift.clamp(0, len) } else { 0 };
        let params =
            [address(0) + inward as u64, address(1), (shift - inward) as u64, self.n as u64];
        (params.map(u64::to_le_bytes).concat(), [grant(0, len as u64), grant(1, NOISE_BYTES)])
    }

    fn prove(&self, cut: Cut) -> Option<Proved> {
        let (params, grants) = self.launch(cut);
        self.prover
            .prove(&self.prover.premises(SIZES, 0, &params, &grants)?)
            .filter(|proved| proved.checks_left == 0)
    }

    /// In steps of `unit`.
    fn tightest(&self, unit: i64) -> Option<Cut> {
        let least = |(mut low, mut high): (i64, i64), is_safe: &dyn Fn(i64) -> bool| {
            while low < high {
                let middle = low + (high - low) / 2;
                if is_safe(middle) { high = middle } else { low = middle + 1 }
            }
            high
        };
        self.prove(Cut { len: 4 * FAR, shift: FAR })?;
        let shift = unit
            * least((-FAR / unit, FAR / unit), &|shift| {
                self.prove(Cut { len: 4 * FAR, shift: shift * unit }).is_some()
            });
        Some(Cut {
            len: least((0, 4 * FAR), &|len| self.prove(Cut { len, shift }).is_some()),
            shift,
        })
    }

    /// Runs the variant that was proved for one cut on a view of another. Gives the most passes that a thread made.
    fn run(&self, proved: &Proved, cut: Cut) -> Result<u32, String> {
        let variant =
            Variant { proof: proved.proof.clone(), polling: Polling::Never, ..Variant::default() };
        let fenced =
            Fenced::sabotaged(self.kernel.clone(), &variant, Some(Safeguard::Wall(Space::Global)));
        assert!(!fenced.can_fault());
        let (params, ranges) = self.launch(cut);
        let reach = Reach {
            grants: &ranges,
            directories: &[],
            dynamic_shared_bytes: 0,
            slowdown: 1,
            grid_workspace: None,
        };
        let params = fenced
            .arguments(
                &params,
                &reach,
                &proved.proof,
                &Instance {
                    record: 0,
                    mailbox: 0,
                    sink: 0,
                    serial: 1,
                    statics: 0,
                    log: 0,
                    map_pool: 0,
                    encode_map: |_| None,
                },
                0,
            )
            .unwrap()
            .bytes;
        let grant = |it: &fence::Grant| RamGrant {
            ram: Arc::new(Ram::zeroed(it.len).unwrap()),
            offset: 0,
            len: it.len,
            address: it.address,
            writable: true,
            name: "view".into(),
            param: None,
        };
        let grants = ranges.each_ref().map(grant);
        grants[1].ram.write(0, &[0x80, 0xff, 0x7f, 0xfe, 0, 1, 0, 0, 200]);
        grants[1].ram.write(68, &MAX_PASSES.to_le_bytes());
        let module = Module::parse(fenced.ptx(Target::for_device(90, 12030)).as_bytes()).unwrap();
        let run = Run {
            grid: SIZES[0],
            block: SIZES[1],
            shared_bytes: 0,
            params,
            grants: grants.to_vec(),
            by_address: Default::default(),
            stop: Arc::default(),
            log: Arc::new(|_| {}),
            residue: 0,
            cluster: None,
            is_cooperative: false,
            grid_workspace: 0,
            counters: None,
        };
        Program::new(Arc::new(module))
            .unwrap()
            .kernel(0)
            .unwrap()
            .run(run)
            .map_err(|fault| fault.message)?;
        let mut passes = [0; 4];
        grants[1].ram.read(64, &mut passes);
        Ok(u32::from_le_bytes(passes))
    }
}

#[test]
fn what_is_proved_holds_on_the_least_view() {
    /// That of the atomic in each pass of a loop.
    const PASS_WEIGHT: u64 = 6144;
    let cases = std::env::var("PROPTEST_CASES").map_or(3000, |cases| cases.parse().unwrap());
    let (mut runner, mut proved_count, mut exact_count) = (TestRunner::new(seeded(0)), 0, 0);
    for index in 0..cases {
        let (code, n) = programs::program().new_tree(&mut runner).unwrap().current();
        let (access, unit) = if index % 4 == 0 {
            ("ld.global.u32 %value, [%at+-4];", 4)
        } else {
            ("ld.global.u8 %value, [%at];", 1)
        };
        let case = Case { is_interior: index % 3 == 0, ..Case::new(&code, access, n) };
        let Some(cut) = case.tightest(unit).filter(|cut| cut.len < 1 << 30) else { continue };
        let proved = case.prove(cut).unwrap();
        let passes = case
            .run(&proved, cut)
            .unwrap_or_else(|fault| panic!("{fault}\nn = {n}, {cut:?}\n{code}"));
        assert!(u64::from(passes) * PASS_WEIGHT <= proved.work, "{passes} passes\nn = {n}\n{code}");
        proved_count += 1;
        exact_count +=
            u32::from(cut.len > 0 && case.run(&proved, Cut { len: cut.len - 1, ..cut }).is_err());
    }
    // One byte less often faults, so the test would notice a prover that is off by one.
    assert!(
        proved_count > cases / 3 && exact_count > cases / 6,
        "{proved_count} proved, {exact_count} exactly"
    );
}

#[test]
fn the_usual_shapes_are_proved_exactly() {
    let indexed = "mul.wide.s32 %at, %r0, 4; @ACCESS";
    let raise = "add.s32 %r0, %r0, 1;";
    let set_back = "setp.eq.s32 %q, %r0, 5; selp.b32 %r0, 0, %r0, %q;";
    let repeat = "add.s32 %n, %n, -1; setp.ne.s32 %p, %n, 0; @%p bra again;";
    for (code, n, len, shift) in [
        (format!("setp.ge.s32 %p, %r0, %n; @%p bra end; {indexed} end:"), 13, 52, 0),
        (format!("setp.ge.s32 %p, %r0, %n; @%p bra end; again: {indexed} add.s32 %r0, %r0, 15; setp.lt.s32 %p, %r0, %n; @%p bra again; end:"), 1000, 4000, 0),
        // A negative stride, and a pointer that steps beside its counter.
        ("mov.u64 %d0, 0; again: mov.u64 %at, %d0; @ACCESS add.s64 %d0, %d0, -8; add.s32 %n, %n, -1; setp.ne.s32 %p, %n, 0; @%p bra again;".into(), 10, 76, 72),
        (format!("ld.global.u32 %r0, [%noise]; setp.ge.u32 %p, %r0, %n; @%p bra end; {indexed} end:"), 9, 36, 0),
        // An index that goes round, and is set back just after it has been raised, or just before it is used.
        (format!("mov.u32 %r0, 0; again: {indexed} {raise} {set_back} {repeat}"), 100, 20, 0),
        (format!("mov.u32 %r0, 0; again: {set_back} {indexed} {raise} {repeat}"), 100, 20, 0),
        // The sum wraps, so the test lets the most negative indices through.
        (format!("add.s32 %r0, %r0, 0x7ffffff8; setp.ge.s32 %p, %r0, %n; @%p bra end; {indexed} end:"), 4, (1 << 33) + 16, 1 << 33),
    ] {
        for is_interior in [false, true] {
            let case = Case { is_interior, ..Case::new(&code, "st.global.u32 [%at], 1;", n) };
            let cut = case.tightest(4).unwrap();
            assert_eq!((cut.len, cut.shift), (len, shift), "{code}");
        }
    }
}

#[test]
fn a_matrix_with_a_constant_stride_is_proved_to_its_last_byte() {
    for (strides, matrix, len) in [
        ("mov.u32 %n, 24;", "c.sync.aligned.row.m16n16k16", Some(15 * 48 + 32)),
        ("mov.u32 %n, 8;", "c.sync.aligned.row.m32n8k16", Some(31 * 16 + 16)),
        ("mov.u32 %n, 40;", "c.sync.aligned.col.m32n8k16", Some(7 * 80 + 64)),
        ("mov.u32 %n, 20;", "c.sync.aligned.row.m16n16k16", None),
        ("mov.u32 %n, 24; @%p mov.u32 %n, 32;", "c.sync.aligned.row.m16n16k16", None),
    ] {
        let code = format!("{{ .reg .b32 %n; {strides} mov.u64 %at, 0; @ACCESS }}");
        let load = format!("wmma.load.{matrix}.global.f16 {{%r0, %r1, %r2, %r3}}, [%at], %n;");
        assert_eq!(Case::new(&code, &load, 0).tightest(16).map(|cut| cut.len), len, "{code}");
    }
}

#[test]
fn premises_have_how_far_a_pointer_lies_into_its_view_and_no_address() {
    let case = Case::new("mov.u64 %at, -4; @ACCESS", "st.global.u32 [%at], 1;", 0);
    let premises = |address: u64, pointer: u64| {
        let view = fence::Grant { address, len: 64, writable: true, param: Some(0) };
        case.prover.premises(SIZES, 0, &[pointer, 0, 0, 0].map(u64::to_le_bytes).concat(), &[view])
    };
    let (here, there) = (address(0), address(1));
    assert_eq!(premises(here, here + 8).unwrap(), premises(there, there + 8).unwrap());
    assert_ne!(premises(here, here + 8), premises(here, here + 12));
    assert_eq!([premises(here, here - 1), premises(here, here + 65)], [None, None]);
    let is_proved = |inward| {
        case.prover.prove(&premises(here, here + inward).unwrap()).unwrap().checks_left == 0
    };
    assert_eq!([0, 4, 6, 64].map(is_proved), [false, true, false, true]);
}
