//! The descriptors of `wgmma`. Each is made again, with the real address, so that its whole matrix lies in the block's shared memory.
//!
//! Usually all but the start is constant. Those fields are then written as literals, and the start of its [tile](super::tiles) is clamped. Any other descriptor is
//! measured as the kernel runs, and one that does not fit becomes one whose start and distances are zero.
//!
//! A branch between two products would need another gate. So the thread only keeps the furthest end of a matrix, and looks at that
//! once its products have all been started.

use std::collections::HashMap;

use super::abi::hidden;
use super::bulk::Replaced;
use super::code::{Is, U32, U64, When, Word};
use super::explain::Site;
use super::safeguard::Safeguard;
use super::tiles::{HIGH_FIELDS, LOW_FIELDS, PRODUCT_BITS, Part, SWIZZLE_FIELD, Tile};
use super::writer::{Writer, Written};
use crate::descriptor::{Descriptor, FIELD_MASK, Factor, Reach, UNIT_BYTES};
use crate::flat::cluster::OFFSET_MASK;
use crate::typed::{Instruction, Location, Operand, Value, WarpgroupProduct};

/// All that a descriptor with no distances can reach.
const BYTES_WITH_NO_DISTANCES: u32 = 1024;

/// The products whose matrices have not been tested yet.
#[derive(Default)]
pub(super) struct Batch {
    /// The furthest end of a matrix in units, above the bits that tell its product.
    furthest: Option<U32>,
    pub places: Vec<(u32, Option<Location>)>,
    /// The real start of each tile, in units.
    tile_starts: HashMap<usize, U32>,
}

impl Writer<'_> {
    /// Adds the product to the batch, and gives what stands in for its inputs. This writes only arithmetic.
    pub fn operands_of_product(
        &mut self,
        index: usize,
        instruction: &Instruction,
        product: WarpgroupProduct,
    ) -> Replaced {
        let mut replaced = Replaced::new();
        for (input, factor) in product.descriptors() {
            let descriptor = &instruction.inputs[input];
            let [low, high] = match self.tiles.parts.get(&(index, input)) {
                Some(&part) => self.part_of_tile(descriptor, part),
                None => self.keep_if_it_fits(descriptor, factor),
            };
            replaced.push((input, Written::Word(self.code.join(low, high).0)));
        }
        // A scale is written with its sign.
        for (input, flag) in instruction.inputs.iter().enumerate().skip(product.keeps_sums + 1) {
            if flag.value == Value::Immediate(u32::MAX.into()) {
                replaced.push((input, Written::Word(Word::Symbol("-1"))));
            }
        }
        self.batch.places.push((instruction.line, instruction.location));
        replaced
    }

    /// The shared memory that the kernel may use, in the units of a descriptor.
    fn shared_units(&mut self) -> U32 {
        let bytes: U32 = self.hidden(hidden::SHARED_BYTES);
        self.code.shift_right(bytes, UNIT_BYTES.ilog2())
    }

    fn halves(&mut self, descriptor: &Operand) -> [U32; 2] {
        let whole: U64 = self.code.copy(self.typed(descriptor));
        self.code.split(whole)
    }

    /// Adds the real address of the block's shared memory to a start.
    fn made_real(&mut self, start: U32) -> U32 {
        let bytes = self.code.and(self.shared_start, OFFSET_MASK);
        let units = self.code.shift_right(bytes, UNIT_BYTES.ilog2());
        self.code.add(start, units)
    }

    /// Of two products that reach as far, the first is blamed.
    fn note_end(&mut self, end: U32, product: u32) {
        let later_ones = (1 << PRODUCT_BITS) - 1 - product;
        let ranked: U32 =
            self.code.compute("mad.lo.u32", &[&end, &(1 << PRODUCT_BITS), &later_ones]);
        self.batch.furthest =
            Some(self.batch.furthest.map_or(ranked, |so_far| self.code.max(so_far, ranked)));
    }

    fn part_of_tile(&mut self, descriptor: &Operand, Part { tile, bits }: Part) -> [U32; 2] {
        let start = match self.batch.tile_starts.get(&tile) {
            Some(start) => *start,
            None => self.clamp_tile(descriptor, self.tiles.all[tile]),
        };
        self.batch.tile_starts.insert(tile, start);
        [self.code.add(start, bits as u32), ((bits >> 32) as u32).into()]
    }

    /// Gives the real start of the tile that begins with this descriptor's matrix.
    fn clamp_tile(&mut self, descriptor: &Operand, Tile { units, furthest_product }: Tile) -> U32 {
        self.longest_matrix = self.longest_matrix.max(units * UNIT_BYTES);
        let ([low, _], limit) = (self.halves(descriptor), self.shared_units());
        let start = self.code.and(low, FIELD_MASK);
        let end = self.code.add(start, units);
        self.note_end(end, furthest_product);
        let room = self.code.max(limit, units);
        let last = self.code.sub(room, units);
        let clamped =
            if self.keeps(Safeguard::Descriptor) { self.code.min(start, last) } else { start };
        self.made_real(clamped)
    }

    fn keep_if_it_fits(&mut self, descriptor: &Operand, factor: Factor) -> [U32; 2] {
        let [low, high] = self.halves(descriptor);
        self.longest_matrix = self.longest_matrix.max(BYTES_WITH_NO_DISTANCES);
        let (end, limit) = (self.matrix_end([low, high], factor), self.shared_units());
        self.note_end(end, self.batch.places.len() as u32);
        let (keeps_clamp, code) = (self.keeps(Safeguard::Descriptor), &mut self.code);
        let fits = if keeps_clamp { code.test(end, Is::AtMost, limit) } else { code.copy(true) };
        let kept = [(LOW_FIELDS, 0), (HIGH_FIELDS, SWIZZLE_FIELD)]
            .map(|(all, few)| code.select(fits, all.into(), few));
        let [low, high] = [code.and(low, kept[0]), code.and(high, kept[1])];
        [self.made_real(low), high]
    }

    /// As [`Descriptor::end`], in units.
    fn matrix_end(&mut self, [low, high]: [U32; 2], factor: Factor) -> U32 {
        let code = &mut self.code;
        let swizzle = code.shift_right(high, 30);
        let byte = code.mul(swizzle, 8);
        let mut by_swizzle = |part: fn(Reach) -> u32| {
            let parts = Descriptor::SWIZZLES.map(|swizzle| part(factor.reach(swizzle)) as u8);
            if parts == [parts[0]; 4] {
                return U32::from(u32::from(parts[0]));
            }
            let shifted = code.shift_right(U32::from(u32::from_le_bytes(parts)), byte);
            code.and(shifted, 0xff)
        };
        let [leading_count, stride_count, units] =
            [|it: Reach| it.leading, |it: Reach| it.strides, |it: Reach| it.bytes / UNIT_BYTES]
                .map(&mut by_swizzle);
        let start = code.and(low, FIELD_MASK);
        let mut end = code.add(start, units);
        for (field, count) in [(code.shift_right(low, 16), leading_count), (high, stride_count)] {
            let distance = code.and(field, FIELD_MASK);
            let passed = code.mul(distance, count);
            end = code.add(end, passed);
        }
        end
    }

    /// Reports a fault, and leaves, if a product since the last such test had a matrix that did not fit.
    pub fn test_matrices(&mut self) {
        self.commit_products();
        let Batch { furthest: Some(furthest), places, .. } = std::mem::take(&mut self.batch) else {
            return;
        };
        let (end, limit) = (self.code.shift_right(furthest, PRODUCT_BITS), self.shared_units());
        let fits = self.code.test(end, Is::AtMost, limit);
        if self.keeps(Safeguard::Descriptor) {
            self.fault_at(When::Unless(fits), Site::Products(places.into()), &[furthest.into()]);
        }
    }
}
