//! Tells the host which arguments are floats and which integers, so that it can warn of one that the kernel takes as the other.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::wit::kernels::Kernel;

/// Bit N of each mask stands for argument N.
#[derive(Clone, Copy, Default)]
pub struct Scalars {
    floats: u32,
    integers: u32,
}

impl Scalars {
    #[inline]
    pub(crate) fn of(dtypes: impl IntoIterator<Item = Option<&'static str>>) -> Self {
        let mut scalars = Self::default();
        for (position, dtype) in (0..u32::BITS).zip(dtypes) {
            match dtype {
                Some("f16" | "bf16" | "f32" | "f64") => scalars.floats |= 1 << position,
                Some(name) if name.starts_with(['i', 'u']) => scalars.integers |= 1 << position,
                _ => {}
            }
        }
        scalars
    }
}

/// The masks that the host was last told for one kernel. A loop of launches then costs it one call.
#[derive(Default)]
pub(crate) struct CheckedScalars(AtomicU64);

impl CheckedScalars {
    #[inline]
    pub fn check(&self, kernel: &Kernel, Scalars { floats, integers }: Scalars) {
        let both = u64::from(floats) << u32::BITS | u64::from(integers);
        if self.0.swap(both, Ordering::Relaxed) != both {
            kernel.check_scalars(floats, integers);
        }
    }
}
