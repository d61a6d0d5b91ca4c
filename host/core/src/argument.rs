//! What a plugin gives for the parameters of a kernel.

use warpcell_device::{Result, ensure};

use crate::Buffer;

pub(crate) const POINTER_BYTES: usize = 8;

pub enum Argument<'a> {
    Bytes(&'a [u8]),
    View(&'a Buffer),
    Fields(Fields<'a>),
}

/// Bytes, and the offsets in them at which to write pointers.
#[derive(Clone)]
pub struct Fields<'a> {
    pub bytes: &'a [u8],
    pub pointers: Vec<(u32, &'a Buffer)>,
}

impl Fields<'_> {
    /// `out` is as long as the bytes.
    pub(crate) fn write(&self, out: &mut [u8]) -> Result<()> {
        out.copy_from_slice(self.bytes);
        let (size, mut first_free) = (out.len(), 0);
        for (offset, buffer) in &self.pointers {
            let at = *offset as usize;
            ensure!(
                at.is_multiple_of(POINTER_BYTES),
                Misaligned,
                "a pointer cannot lie at offset {at}"
            );
            ensure!(
                at >= first_free,
                InvalidArgument,
                "the offsets of pointers must rise, and {at} does not"
            );
            ensure!(
                at < size / POINTER_BYTES * POINTER_BYTES,
                OutOfBounds,
                "a pointer at offset {at} does not fit in {size} bytes"
            );
            first_free = at + POINTER_BYTES;
            out[at..first_free].copy_from_slice(&buffer.for_reading()?.address().to_le_bytes());
        }
        Ok(())
    }
}
