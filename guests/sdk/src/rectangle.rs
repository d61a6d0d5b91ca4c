use bytemuck::Pod;

use crate::buffer::byte_count;
use crate::wit::streams::Extent;
use crate::{Buffer, Error, Result, Stream};

/// Rows of elements at the start of a buffer. A pitch is the elements from one row to the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rectangle {
    /// The elements in a row.
    pub width: u64,
    /// The number of rows.
    pub height: u64,
}

impl Rectangle {
    pub(crate) fn in_bytes<T>(self) -> Extent {
        Extent { width: byte_count::<T>(self.width), height: self.height }
    }
}

impl Stream {
    /// Copies a rectangle from one buffer, with its pitch, to another.
    pub fn copy_2d<T: Pod>(
        &self,
        (target, target_pitch): (&Buffer<T>, u64),
        (source, source_pitch): (&Buffer<T>, u64),
        rectangle: Rectangle,
    ) -> Result {
        let [to, from] = [target_pitch, source_pitch].map(byte_count::<T>);
        self.0.copy2d(&target.raw, to, &source.raw, from, rectangle.in_bytes::<T>()).map_err(Error)
    }

    /// Sets every element of a rectangle to a value of 1, 2, 4 or 8 bytes.
    pub fn fill_2d<T: Pod>(
        &self,
        (target, pitch): (&Buffer<T>, u64),
        rectangle: Rectangle,
        value: T,
    ) -> Result {
        let (pitch, pattern) = (byte_count::<T>(pitch), bytemuck::bytes_of(&value));
        self.0.fill2d(&target.raw, pitch, rectangle.in_bytes::<T>(), pattern).map_err(Error)
    }
}
