//! Kernels that would have the sanitizer run or grow for ever.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::Duration;

use warpcell_device_cpu::interpreter::{FaultKind, Ram, RamGrant};

use crate::examine;
use crate::harness::{Launch, buffer, contents, module_around};

#[test]
fn a_stop_ends_an_endless_kernel() {
    let body =
        "again: membar.gl; atom.global.add.u32 %r0, [%out], 1; add.u32 %r1, %r1, %r0; bra again;";
    let launch = Launch::snippet(body, 1024, &buffer(&[0u32]));
    let stop = launch.run.stop.clone();
    thread::spawn(move || {
        thread::sleep(Duration::from_millis(50));
        stop.store(true, Ordering::Relaxed);
    });
    assert_eq!(examine(launch).unwrap_err().kind, FaultKind::Stopped);
}

/// Each counter soon knows of every warp. Their clocks stay small and quick to join by sharing nodes.
#[test]
fn many_flags_that_publish_much_stay_small() {
    let body =
        "mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 128, %t; mul.lo.u32 %r1, %r0, 0x9e3779b9;
                bfe.u32 %r1, %r1, 9, 8; mad.wide.u32 %d0, %r1, 4, %out; membar.gl;
                atom.global.add.u32 %r2, [%d0], 1; add.u32 %r3, %r3, %r2;";
    let counters = buffer(&[0u32; 256]);
    examine(Launch::new(&module_around("", body), "test", 2048, 128).pointer(&counters)).unwrap();
    assert_eq!(contents::<u32>(&counters).iter().sum::<u32>(), 2048 * 128);
}

#[test]
fn records_have_a_limit() {
    let len = 1 << 28;
    let data = RamGrant { ram: Arc::new(Ram::zeroed(len).unwrap()), len, ..buffer(&[0u8]) };
    let body = "mov.u32 %r0, %ctaid.x; mad.lo.u32 %r0, %r0, 1024, %t;
                mad.wide.u32 %d0, %r0, 1024, %out; ld.global.u8 %r1, [%d0];";
    let launch = Launch::new(&module_around("", body), "test", 256, 1024).pointer(&data);
    let fault = examine(launch).unwrap_err();
    assert_eq!(fault.kind, FaultKind::TooLarge);
    assert!(fault.message.contains("1024 MiB"), "{fault}");
}

#[test]
fn the_faults_of_a_plain_run_stay() {
    let out = buffer(&[0u32]);
    let oversized = Launch::snippet("ret;", u32::MAX, &out);
    for launch in [oversized, Launch::snippet("st.global.u16 [%out+1], 1;", 1, &out)] {
        assert_eq!(examine(launch.clone()).unwrap_err(), launch.outcome().unwrap_err());
    }
}
