//! The marks that kernels leave on a `Ram` that tracks its pages.

use std::sync::Arc;

use warpcell_device_cpu::interpreter::{Ram, RamGrant};

use crate::examine;
use crate::harness::{Launch, buffer};

const LEN: u64 = 1 << 20;
const BODY: &str = "mad.wide.u32 %d0, %t, 4, %out; ld.u32 %r0, [%d0+4092];
                    st.global.u32 [%d0+409600], %r0; red.global.add.u32 [%out+1048572], 1;";

#[test]
fn kernels_mark_pages_and_the_host_does_not() {
    let mut ram = Ram::zeroed(LEN).unwrap();
    ram.track_pages();
    ram.fill(0, LEN, &[1]);
    assert_eq!(ram.take_touched(), []);
    let grant = RamGrant { ram: Arc::new(ram), len: LEN, ..buffer(&[0u8]) };
    let expected = [(0, false), (1, false), (100, true), (255, true)];
    Launch::snippet(BODY, 32, &grant).finish();
    assert_eq!(grant.ram.take_touched(), expected);
    assert_eq!(grant.ram.take_touched(), []);
    examine(Launch::snippet(BODY, 32, &grant)).unwrap();
    assert_eq!(grant.ram.take_touched(), expected);
}

#[test]
fn pages_are_not_tracked_by_default() {
    let grant = buffer(&vec![0u8; LEN as usize]);
    Launch::snippet(BODY, 32, &grant).finish();
    assert_eq!(grant.ram.take_touched(), []);
}
