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
    /// The masks of one argument of this type. It is `const`, since comparing names at each launch would slow it.
    pub(crate) const fn one(dtype: &str) -> Self {
        Self {
            floats: matches!(dtype.as_bytes(), b"f16" | b"bf16" | b"f32" | b"f64") as u32,
            integers: matches!(dtype.as_bytes(), [b'i' | b'u', ..]) as u32,
        }
    }

    #[inline]
    pub(crate) fn of(arguments: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for (position, one) in (0..u32::BITS).zip(arguments) {
            all.floats |= one.floats << position;
            all.integers |= one.integers << position;
        }
        all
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
