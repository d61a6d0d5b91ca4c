//! A large tensor that is filled and compared on its device, since copying it to the host would take far
//! longer than the kernels under test.

use std::ops::Range;

use warpcell::{Array, DType, Launch, Runtime, Tensor};

use crate::runtime;

const PTX: &str = include_str!("../kernels/arena.ptx");

/// The bits of each eight bytes that are noise, and those that are always set.
#[derive(Clone, Copy)]
pub struct Noise {
    pub random: u64,
    pub fixed: u64,
}

pub struct Arena {
    runtime: Runtime,
    bytes: Tensor,
}

impl Arena {
    pub fn new(device: &str, len: u64) -> Arena {
        let runtime = runtime(device, &[("kernels.trust", "true")]);
        let zeros =
            Array::from_bytes(DType::U8, &[len], vec![0; len as usize]).expect("the shape fits");
        let bytes = Tensor::upload(runtime.device(), &zeros).expect("the device has room");
        Arena { runtime, bytes }
    }

    pub fn slice(&self, range: Range<u64>) -> Tensor {
        self.bytes.rows(range).expect("the range lies in the arena")
    }

    /// The range is in whole words of eight bytes.
    pub fn fill(&self, range: Range<u64>, Noise { random, fixed }: Noise) {
        let scalars = [range.start / 8, random, fixed].map(u64::to_le_bytes);
        let launch = scalars.iter().fold(self.over("fill", range), |it, scalar| it.bytes(scalar));
        self.runtime.launch(launch).expect("it fills");
    }

    pub fn checksum(&self, range: Range<u64>) -> u64 {
        let launch = self.over("checksum", range).output("sum", DType::U64, &[1]);
        let launched = self.runtime.launch(launch).expect("it sums");
        let (_, sum) = launched.arrays().next().expect("it has an output");
        bytemuck::pod_read_unaligned(sum.bytes())
    }

    fn over(&self, kernel: &str, range: Range<u64>) -> Launch {
        let words = (range.end - range.start) / 8;
        let blocks = words.div_ceil(1 << 12).clamp(1, 1024) as u32;
        let launch = Launch::new(PTX, kernel).grid([blocks, 1, 1]).block([256, 1, 1]);
        launch.lend_mut("words", &self.slice(range)).bytes(&words.to_le_bytes())
    }
}
