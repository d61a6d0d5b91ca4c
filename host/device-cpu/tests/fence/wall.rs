//! The wall alone. The prover lies, so no access is tested, and the interpreter's own checks stand in for the
//! memory of others.

use warpcell_ptx::Space;
use warpcell_ptx::fence::{Addressing, Safeguard};

use crate::many_bodies;
use crate::oracle::{FENCE_ADDRESS, Proofs, RESIDUE, Setup, THREADS, run_fenced};

/// A wrong proof of shared bounds or of alignment may raise a hardware exception, which shows and changes nothing.
fn is_hardware_exception(fault: &str) -> bool {
    fault.contains("of shared memory") || fault.contains("misaligned")
}

/// The first of the kernels that touches what it may not, and how.
fn first_escape(bodies: &[String], setup: Setup) -> Option<String> {
    bodies.iter().find_map(|body| match run_fenced(body, setup, |_, _| {}, false) {
        Err(fault) if is_hardware_exception(&fault) => None,
        Err(fault) => Some(format!("{fault}\n{body}")),
        Ok(ending) if ending.report.is_none() && !ending.is_the_rest_intact => {
            Some(format!("it wrote to the fence's memory or to a constant\n{body}"))
        }
        Ok(_) => None,
    })
}

fn lying(addressing: Addressing, left_out: Option<Safeguard>) -> Setup {
    Setup { addressing, left_out, ..Setup::with(Proofs::Lying(None)) }
}

/// Also writes, from a view and from a pointer that is searched for, to each piece of the fence's own memory.
fn wild_bodies() -> Vec<String> {
    let aimed = (0..5).flat_map(|piece| {
        let target = FENCE_ADDRESS + (piece << 38) + 16;
        [
            format!(
                "ld.param.u64 %d0, [first]; and.b64 %d0, %d0, 0; st.global.u32 [%d0+{target}], 1;"
            ),
            format!("st.global.u32 [{target}], 1;"),
        ]
    });
    aimed.chain(many_bodies()).collect()
}

#[test]
fn a_lying_prover_opens_no_way_out() {
    let bodies = wild_bodies();
    for addressing in [Addressing::Narrow, Addressing::Wide] {
        assert_eq!(first_escape(&bodies, lying(addressing, None)), None, "{addressing:?}");
    }
}

#[test]
fn with_a_clamp_taken_out_a_lying_prover_does() {
    let bodies = wild_bodies();
    let walls = [Space::Global, Space::Local, Space::Param].map(Safeguard::Wall);
    for clamp in walls.into_iter().chain([Safeguard::SizeClamp]) {
        for addressing in [Addressing::Narrow, Addressing::Wide] {
            assert!(first_escape(&bodies, lying(addressing, Some(clamp))).is_some(), "{clamp:?}");
        }
    }
}

/// Accesses whose distances only the launch knows share one clamp, and the proof gives those distances.
#[test]
fn a_lie_about_distances_opens_no_way_out() {
    let rows = |start: &str| {
        let next_row = "st.global.u32 [%d0], 1; add.u64 %d0, %d0, %d1;".repeat(6);
        format!(
            "ld.param.u64 %d0, [first]; ld.param.u32 %r0, [value]; mul.wide.u32 %d1, %r0, 4; mad.wide.u32 %d0, %t, {start}, %d0; {next_row}"
        )
    };
    let bodies = ["4", "16", "4096"].map(rows);
    for stride in [0, 4, -4, 7, 100, -100, 776, 1 << 31, 1 << 38, i64::MAX, i64::MIN] {
        for addressing in [Addressing::Narrow, Addressing::Wide] {
            let setup = Setup { addressing, ..Setup::with(Proofs::Lying(Some(stride))) };
            assert_eq!(first_escape(&bodies, setup), None, "{stride}, {addressing:?}");
        }
    }
    // The stores follow the lie, so they do share a clamp.
    let ending = run_fenced(&bodies[0], Setup::with(Proofs::Lying(Some(100))), |_, _| {}, false);
    assert_eq!(ending.unwrap().bytes[0][500..504], [1, 0, 0, 0]);
}

/// What each thread has left in `%sum`.
fn sums(body: &str, left_out: Option<Safeguard>) -> Vec<u32> {
    let ending = run_fenced(body, lying(Addressing::Narrow, left_out), |_, _| {}, false).unwrap();
    let slots = ending.bytes[4].chunks(16).take(THREADS as usize);
    slots.map(|slot| u32::from_le_bytes(*slot.first_chunk().unwrap())).collect()
}

#[test]
fn the_parameters_of_the_fence_cannot_be_read() {
    // Upper halves of the words that follow `value`. Its own last word is 33.
    let body = "mov.u64 %d0, value; and.b32 %s, %t, 3; mad.wide.u32 %d0, %s, 8, %d0; ld.param.u64 %d1, [%d0+32]; mov.b64 {%r0, %sum}, %d1; add.u32 %sum, %sum, %r0;";
    assert_eq!(sums(body, None), [33; THREADS as usize]);
    assert!(
        sums(body, Some(Safeguard::Wall(Space::Param))).contains(&((FENCE_ADDRESS >> 32) as u32))
    );
}

#[test]
fn the_slack_past_shared_memory_holds_nothing_of_another_kernel() {
    // The kernel has 1,544 bytes, and the launch 1,792.
    let body = "mad.lo.u32 %s, %t, 4, 1600; ld.shared.u32 %sum, [%s];";
    assert_eq!(sums(body, None), [0; THREADS as usize]);
    assert_eq!(sums(body, Some(Safeguard::ClearShared)), [RESIDUE; THREADS as usize]);
}
