//! Proved accesses that share a clamp though only the launch knows how far apart they are, as the rows of a matrix
//! in an unrolled loop.
//!
//! The first group of a *convoy* is clamped, and each other adds a distance to that address. The host passes the
//! distances, and draws the first group's bounds in by as much as the others reach past it. So the wall holds for all
//! of them whatever the distances are: a wrong proof would only send an access to a wrong place in its own view.

use std::ops::Range;

use crate::prove::Proof;

/// One group of a convoy.
#[derive(Clone, Copy)]
pub(super) struct Vehicle {
    /// The number of the group's first access.
    pub access: u32,
    /// From that access to the group's lowest address, and the bytes from there on.
    pub lowest: i64,
    pub span: u32,
}

/// The first is the one that is clamped.
pub(super) struct Convoy(pub Vec<Vehicle>);

impl Convoy {
    /// From the first group's lowest address to that of the group at `position`, in whole units of `align`.
    pub fn distance(&self, position: usize, proof: &Proof, align: u32) -> i64 {
        let (head, own) = (self.0[0], self.0[position]);
        let apart = proof.distance(head.access as usize, own.access as usize).unwrap_or(0);
        apart.wrapping_add(own.lowest).wrapping_sub(head.lowest) & -i64::from(align)
    }

    /// The addresses that the first group may touch, if all are to stay within `allowed`.
    pub fn narrow(&self, allowed: Range<u64>, proof: &Proof, align: u32) -> Range<u64> {
        let (mut start, mut end) = (i128::from(allowed.start), i128::from(allowed.end));
        for (position, vehicle) in self.0.iter().enumerate() {
            let distance = i128::from(self.distance(position, proof, align));
            let overhang = distance + i128::from(vehicle.span) - i128::from(self.0[0].span);
            start = start.max(i128::from(allowed.start) - distance);
            end = end.min(i128::from(allowed.end) - overhang);
        }
        // Both only ever move inward, so a range that is left fits.
        if start < end { start as u64..end as u64 } else { 0..0 }
    }
}
