//! Atomics on 16 bits of global memory. The hardware has none, and the compiler's own retry loop, which
//! enough threads can keep going for minutes, would never poll.

use super::code::{At, Is, U16, U32, U64, When};
use super::writer::Writer;
use crate::effects::{Access, Extent};
use crate::report::Intent;
use crate::typed::{Instruction, Modifier};
use crate::{Space, Type};

pub(super) fn is_narrow_atomic(access: &Access, space: Space) -> bool {
    access.intent == Intent::Update && access.extent == Extent::Bytes(2) && space == Space::Global
}

impl Writer<'_> {
    /// The other half of the word may lie outside the view. It is written back as it is, and never shown.
    pub fn narrow_atomic(&mut self, when: When, instruction: &Instruction, At(base, offset): At) {
        use Modifier::*;
        let order = instruction.modifiers.choice(&[Acquire, Release, AcqRel]).unwrap_or(Relaxed);
        // Another block or kernel may be writing the other half, so a block's scope would not do.
        let scope = if instruction.has(Sys) { Sys } else { Gpu };
        let [again, done, skipped] = [(); 3].map(|()| self.code.label());
        let runs = self.code.truth(when);
        self.jump(When::Unless(runs), skipped);

        let address = self.code.add(U64::of(base), u64::from(offset));
        let word = self.code.and(address, !3).at(0);
        let low_bits: U32 = self.code.resize(address);
        let byte = self.code.and(low_bits, 2);
        let shift = self.code.shift_left(byte, 3);

        self.code.place(again);
        let old_word: U32 = self.code.load(&format!("relaxed.{scope}.global"), word);
        let shifted = self.code.shift_right(old_word, shift);
        let old: U16 = self.code.resize(shifted);
        let operand = self.code.copy(self.typed::<u16>(&instruction.inputs[1]));
        let new: U16 = match instruction.inputs.get(2) {
            Some(replacement) => {
                let matches = self.code.test(old, Is::Equal, operand);
                self.code.select(matches, self.typed(replacement), old)
            }
            None => {
                let ty = instruction.types[0].unwrap_or(Type::F16);
                self.code.compute(format_args!("add.rn.{ty}"), &[&old, &operand])
            }
        };
        let new: U32 = self.code.resize(new);
        let new_word: U32 = self.code.compute("bfi.b32", &[&new, &old_word, &shift, &16]);
        let found: U32 = self.code.compute(
            format_args!("atom.{order}.{scope}.global.cas.b32"),
            &[&word, &old_word, &new_word],
        );
        let has_landed = self.code.test(found, Is::Equal, old_word);
        self.code.jump(When::If(has_landed), done);
        let is_stopped = self.poll();
        self.leave(When::If(is_stopped));
        self.code.jump(When::Always, again);

        self.code.place(done);
        for result in &instruction.results {
            self.code.assign(When::Always, self.typed(result), old);
        }
        self.code.place(skipped);
    }
}
