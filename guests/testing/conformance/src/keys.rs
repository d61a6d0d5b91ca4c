//! The interface `keys`, with numbers that the SDK would never pass.

use warpcell_sdk::bindings::warpcell::gpu::errors::Error as RawError;
use warpcell_sdk::bindings::warpcell::gpu::{kernels, keys, streams};
use warpcell_sdk::prelude::*;

pub fn a_key_reaches_only_a_live_handle_of_its_type(_: &Call) -> Result {
    try_keys().map_err(|error| Error::failed(error.message()))
}

fn try_keys() -> std::result::Result<(), RawError> {
    let stream = streams::Stream::main()?;
    let kernel = kernels::Module::load(include_bytes!("kernels.ptx"))?.kernel("add")?;
    let (buffer, dropped) = (stream.alloc_device(4)?, stream.alloc_device(4)?);
    let (on, add) = (keys::of_stream(&stream), keys::of_kernel(&kernel));
    let [view, stale] = [&buffer, &dropped].map(|it| u64::from(keys::of_buffer(it)));
    drop(dropped);
    let one = kernels::Dim3 { x: 1, y: 1, z: 1 };
    let geometry = kernels::Geometry { grid: one, block: one, shared_bytes: 0 };

    // Only the bytes that a size covers are the argument.
    keys::launch(on, add, geometry, &[view, 0xffff_ffff_0000_0005, 1], &[0, 4, 4])?;
    for (on, kernel, words, sizes, code) in [
        (on, add, &[stale, 5, 1][..], &[0, 4, 4][..], "stale-handle"),
        (on, add, &[view | 1 << 32, 5, 1], &[0, 4, 4], "stale-handle"),
        (on, add, &[add.into(), 5, 1], &[0, 4, 4], "stale-handle"),
        (add, on, &[view, 5, 1], &[0, 4, 4], "stale-handle"),
        (u32::MAX, add, &[view, 5, 1], &[0, 4, 4], "stale-handle"),
        (on, add, &[view, 5, 1], &[0, 4, 9], "invalid-argument"),
        (on, add, &[view, 5, 1], &[0, 4, 8], "invalid-argument"),
        (on, add, &[view, 5, 1, 0], &[0, 4, 4], "invalid-argument"),
        (on, add, &[view, 5, 1], &[0, 4, 4, 4], "invalid-argument"),
        (on, add, &vec![0; 40_000], &vec![1; 40_000], "invalid-argument"),
    ] {
        assert_eq!(keys::launch(on, kernel, geometry, words, sizes).unwrap_err().code(), code);
    }
    assert_eq!(stream.download(&buffer, 0, 4)?, [5, 0, 0, 0]);
    Ok(())
}
