//! Copies and fills. One of a whole view is a rectangle of one row.

use warpcell_device::{Op, Pattern, Result, Rows, View, ensure, error};

use crate::work::Subject;
use crate::{Buffer, Work};

/// In bytes. A fill has no use for the second pitch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    pub width: u64,
    pub height: u64,
    /// The target's, then the source's.
    pub pitches: [u64; 2],
}

impl Layout {
    fn whole(buffer: &Buffer) -> Self {
        Self { width: buffer.size(), height: 1, pitches: [buffer.size(); 2] }
    }

    /// Drivers refuse operations on no bytes, which for plugins are legal.
    fn unless_empty(&self, op: Op) -> Op {
        if self.width == 0 || self.height == 0 { Op::Empty } else { op }
    }

    fn rows(&self, buffer: &Buffer, mut view: View, pitch: u64) -> Result<Rows> {
        let Self { width, height, .. } = *self;
        ensure!(
            pitch >= width,
            InvalidArgument,
            "a pitch of {pitch} is less than the width of {width}"
        );
        let span = match height.checked_sub(1).filter(|_| width > 0) {
            Some(gaps) => u128::from(gaps) * u128::from(pitch) + u128::from(width),
            None => 0,
        };
        ensure!(
            span <= view.size.into(),
            OutOfBounds,
            "{height} rows of {width} bytes, {pitch} apart, do not fit in the {} bytes of {buffer}",
            view.size
        );
        view.size = span as u64;
        Ok(Rows { view, width, height, pitch: if height == 1 { width } else { pitch } })
    }
}

/// Exact for equal pitches, where two rectangles can lie side by side. Otherwise it compares spans.
fn overlap(a: &Rows, b: &Rows) -> bool {
    let (first, second) = if a.view.offset <= b.view.offset { (a, b) } else { (b, a) };
    let distance = second.view.offset - first.view.offset;
    if distance >= first.view.size {
        return false;
    }
    let column = distance % first.pitch;
    first.pitch != second.pitch || column < first.width || first.pitch - column < second.width
}

impl Work {
    pub fn copy(target: &Buffer, source: &Buffer) -> Result<Self> {
        ensure!(
            target.size() == source.size(),
            InvalidArgument,
            "the target, {target}, has {} bytes and the source, {source}, has {}",
            target.size(),
            source.size()
        );
        Self::copy_2d(target, source, Layout::whole(target))
    }

    pub fn copy_2d(target: &Buffer, source: &Buffer, layout: Layout) -> Result<Self> {
        let to = layout.rows(target, target.for_writing()?, layout.pitches[0])?;
        let from = layout.rows(source, source.for_reading()?, layout.pitches[1])?;
        let overlaps = target.id() == source.id() && overlap(&to, &from);
        ensure!(!overlaps, InvalidArgument, "the two views of {target} overlap");
        let op = layout.unless_empty(Op::Copy { target: to, source: from });
        Ok(Self::new(op, Subject::Copy(layout), &[target, source]))
    }

    pub fn fill(target: &Buffer, pattern: &[u8]) -> Result<Self> {
        Self::fill_2d(target, pattern, Layout::whole(target))
    }

    pub fn fill_2d(target: &Buffer, pattern: &[u8], layout: Layout) -> Result<Self> {
        let rows = layout.rows(target, target.for_writing()?, layout.pitches[0])?;
        let unit = pattern.len() as u64;
        let pattern = Pattern::new(pattern).ok_or_else(|| {
            error!(InvalidArgument, "a pattern has 1, 2, 4 or 8 bytes, not {unit}")
        })?;
        for (what, bytes) in
            [("offset", target.aligned_offset()?), ("width", rows.width), ("pitch", rows.pitch)]
        {
            ensure!(
                bytes.is_multiple_of(unit),
                Misaligned,
                "the {what} {bytes} in {target} is not a multiple of the pattern's {unit} bytes"
            );
        }
        let op = layout.unless_empty(Op::Fill { target: rows, pattern });
        Ok(Self::new(op, Subject::Fill(layout, pattern), &[target]))
    }
}
