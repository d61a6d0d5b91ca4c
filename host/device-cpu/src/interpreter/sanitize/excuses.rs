//! What the shadow needs to know of ops and values to let an unordered pair of accesses pass.

use std::ops::Range;

use warpcell_ptx::report::Intent;
use warpcell_ptx::typed::Modifier;

use super::order::Stamp;
use super::shadow::Excuses;
use crate::interpreter::Code;
use crate::interpreter::code::Action;
use crate::interpreter::execute::Step;
use crate::interpreter::memory::Access;

/// One access of an op that has run.
pub(super) struct Evidence<'a> {
    pub code: &'a Code,
    pub step: &'a Step<'a>,
    pub access: &'a Access,
    /// The op's accesses before this one.
    pub earlier: &'a [Access],
    /// For a write, what its bytes held before the op.
    pub overwritten: Option<&'a [u8; 16]>,
}

impl Evidence<'_> {
    fn written_by(&self, access: &Access) -> [u8; 16] {
        match self.step.action {
            // Memory shows only the last of the lanes that stored to one address.
            Action::Store(store) => store.stored(self.step.registers, access.lane.into()),
            _ => self.step.memory.peek(access),
        }
    }
}

impl Excuses for Evidence<'_> {
    #[inline(never)]
    fn changes_nothing(&self, bytes: Range<u64>) -> bool {
        let Access { home, start, intent, .. } = *self.access;
        let Some(overwritten) = self.overwritten.filter(|_| intent == Intent::Write) else {
            return false;
        };
        // A bulk copy is one thread's, and has too many pieces to search.
        let earlier = if matches!(self.step.action, Action::Bulk(_)) { &[] } else { self.earlier };
        let rival = earlier.iter().rfind(|it| (it.home, it.start) == (home, start));
        let old = rival.map_or(*overwritten, |rival| self.written_by(rival));
        let part = (bytes.start - start) as usize..(bytes.end - start) as usize;
        old[part.clone()] == self.written_by(self.access)[part]
    }

    fn moves_volatile_data(&self, stamp: Stamp) -> bool {
        self.code.origins[stamp.pc() as usize].moves_volatile_data
    }

    fn is_tritons(&self) -> bool {
        self.code.is_tritons
    }

    fn is_atomic(&self, stamp: Stamp) -> bool {
        match &self.code.ops[stamp.pc() as usize].action {
            Action::Bulk(copy) => copy.operator.is_some(),
            action => matches!(action, Action::Atomic(_)),
        }
    }

    fn is_compare_and_swap(&self, stamp: Stamp) -> bool {
        let action = &self.code.ops[stamp.pc() as usize].action;
        matches!(action, Action::Atomic(atomic) if atomic.operator == Modifier::Cas)
    }
}
