//! Launches with no allocation. The generated binding copies the list of arguments, and each scalar, to the heap,
//! which takes a third as long as the driver's own launch. Here they stay where they are.

#![expect(unsafe_code, reason = "this calls an import by the component ABI")]

use std::marker::PhantomData;

use crate::Geometry;
use crate::wit::{errors, kernels, memory, streams};

/// One `argument` of the WIT, as the component ABI lays it out.
#[repr(C)]
pub struct Lowered<'a> {
    case: u32,
    /// Room for the largest case, `fields`, which is two lists.
    payload: [u32; 4],
    borrowed: PhantomData<&'a [u8]>,
}

impl<'a> Lowered<'a> {
    pub(crate) fn bytes(bytes: &'a [u8]) -> Self {
        let (address, length) = (bytes.as_ptr().expose_provenance() as u32, bytes.len() as u32);
        Self { case: 0, payload: [address, length, 0, 0], borrowed: PhantomData }
    }

    pub(crate) fn view(buffer: &'a memory::Buffer) -> Self {
        Self { case: 1, payload: [buffer.handle(), 0, 0, 0], borrowed: PhantomData }
    }
}

/// A `result<_, error>`, as the component ABI lays it out.
#[repr(C)]
struct Reply {
    is_error: u8,
    error: u32,
}

#[cfg_attr(target_family = "wasm", link(wasm_import_module = "warpcell:gpu/streams@1.0.0"))]
unsafe extern "C" {
    /// `stream.launch`, with its `geometry` spread over seven numbers.
    #[cfg_attr(target_family = "wasm", link_name = "[method]stream.launch")]
    fn stream_launch(
        stream: u32,
        kernel: u32,
        grid_x: u32,
        grid_y: u32,
        grid_z: u32,
        block_x: u32,
        block_y: u32,
        block_z: u32,
        shared_bytes: u32,
        arguments: *const Lowered<'_>,
        count: usize,
        reply: *mut Reply,
    );
}

#[inline]
pub(crate) fn launch(
    stream: &streams::Stream,
    kernel: &kernels::Kernel,
    Geometry { grid, block, shared_bytes }: Geometry,
    arguments: &[Lowered<'_>],
) -> Result<(), errors::Error> {
    if cfg!(not(target_family = "wasm")) {
        unreachable!("only a host that runs Wasm has the import");
    }
    let mut reply = Reply { is_error: 0, error: 0 };
    // SAFETY: this is the import's flat signature, all that the arguments point to is borrowed, and the handle of
    // an error is the caller's to own.
    unsafe {
        stream_launch(
            stream.handle(),
            kernel.handle(),
            grid[0],
            grid[1],
            grid[2],
            block[0],
            block[1],
            block[2],
            shared_bytes,
            arguments.as_ptr(),
            arguments.len(),
            &mut reply,
        );
        if reply.is_error == 0 { Ok(()) } else { Err(errors::Error::from_handle(reply.error)) }
    }
}
