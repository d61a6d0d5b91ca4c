//! The list of what a launch read and wrote.

use std::ops::Range;

use warpcell_device_cpu::interpreter::RamGrant;
use warpcell_device_cpu::interpreter::TouchKind::{self, *};

use crate::examine;
use crate::harness::{Launch, buffer, module_around};

fn touches(launch: Launch) -> Vec<(usize, TouchKind, u32, Range<u64>)> {
    let touches = examine(launch).unwrap().into_iter();
    touches.map(|touch| (touch.grant, touch.kind, touch.line, touch.range)).collect()
}

#[test]
fn neighbours_join_and_gaps_stay() {
    let body = "mad.wide.u32 %d0, %t, 4, %out; ld.global.u32 %r0, [%d0];
                setp.lt.u32 %p0, %t, 2; @%p0 st.global.u8 [%d0+4097], %r0;";
    assert_eq!(
        touches(Launch::snippet(body, 1024, &buffer(&[0u8; 8192]))),
        [(0, Read, 4, 0..4096), (0, Write, 5, 4097..4098), (0, Write, 5, 4101..4102)]
    );
}

#[test]
fn bytes_that_the_launch_wrote_are_not_listed_as_read() {
    let body = "st.global.u16 [%out+2], 1;\nld.global.u64 %d0, [%out];";
    assert_eq!(
        touches(Launch::snippet(body, 1, &buffer(&[0u64]))),
        [(0, Read, 5, 0..2), (0, Read, 5, 4..8), (0, Write, 4, 2..4)]
    );
}

#[test]
fn atomic_and_volatile_accesses_synchronize() {
    let body = "red.global.add.u32 [%out], 1;
                atom.global.exch.b32 %r0, [%out+4], 1;
                ld.volatile.global.u32 %r0, [%out+8];";
    assert_eq!(
        touches(Launch::snippet(body, 64, &buffer(&[0u32; 3]))),
        [
            (0, SyncRead, 4, 0..4),
            (0, SyncRead, 6, 8..12),
            (0, SyncWrite, 4, 0..4),
            (0, SyncWrite, 5, 4..8)
        ]
    );
}

#[test]
fn grants_keep_their_positions_and_share_a_ram() {
    let whole = buffer(&[0u32; 16]);
    let alias =
        RamGrant { offset: 16, len: 16, address: whole.address + (1 << 20), ..whole.clone() };
    let body = "st.global.u32 [%out], 1;\nld.global.u64 %d0, [%out+-1048560];";
    let launch = Launch::snippet(body, 1, &alias).with(|run| run.grants.push(whole));
    assert_eq!(touches(launch), [(0, Write, 4, 16..20), (1, Read, 5, 20..24)]);
}

#[test]
fn a_tile_leaves_out_its_gaps_and_a_copy_its_padding() {
    let body = "wmma.load.a.sync.aligned.row.m16n16k16.s8 {%r0, %r1}, [%out], 32;
                setp.eq.u32 %p0, %t, 0; @%p0 cp.async.ca.shared.global [tile], [%out+512], 16, 5;";
    let ptx = module_around(".shared .align 16 .b8 tile[16];", body);
    let rows = (0..16).map(|row| (0, Read, 4, row * 32..row * 32 + 16));
    assert_eq!(
        touches(Launch::new(&ptx, "test", 1, 32).pointer(&buffer(&[0u8; 1024]))),
        rows.chain([(0, Read, 5, 512..517)]).collect::<Vec<_>>()
    );
}

#[test]
fn printf_reads_its_format() {
    let declaration =
        ".extern .func (.param .b32 count) vprintf(.param .b64 text, .param .b64 list);";
    let body = "{ .param .b64 a; .param .b64 b; .param .b32 c; st.param.b64 [a], %out; \
                st.param.b64 [b], 0; call (c), vprintf, (a, b); }";
    let launch = Launch::new(&module_around(declaration, body), "test", 1, 1);
    assert_eq!(touches(launch.pointer(&buffer(b"hi\0there"))), [(0, Read, 4, 0..3)]);
}
