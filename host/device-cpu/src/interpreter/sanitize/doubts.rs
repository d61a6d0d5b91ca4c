//! What is probably a bug, but may be an idiom. The launch goes on, and its caller gets a warning.

use std::collections::HashSet;

use warpcell_device::Doubt;

use super::Sanitizer;
use super::order::Stamp;
use super::shadow::Doubtful;
use super::taint::Escape;
use crate::interpreter::execute::Step;
use crate::interpreter::memory::{Access, Home};

/// The most doubts that one launch gives.
const MAX_DOUBTS: usize = 16;

#[derive(Default)]
pub(super) struct Doubts {
    pub list: Vec<Doubt>,
    /// The ops that have raised one.
    ops: HashSet<u32>,
}

impl Sanitizer<'_> {
    fn doubt(&mut self, pc: u32, kind: &str, describe: impl FnOnce(&Self) -> String) {
        if self.doubts.list.len() == MAX_DOUBTS || !self.doubts.ops.insert(pc) {
            return;
        }
        let origin = self.code.origins[pc as usize];
        let line = origin.location.ok_or(origin.line);
        let topic = format!("{kind} {} {line:?}", self.code.name());
        if self.doubts.list.iter().all(|known| known.topic != topic) {
            let message = describe(self);
            self.doubts.list.push(Doubt { topic, message });
        }
    }

    #[cold]
    pub(super) fn doubt_value(&mut self, escape: &Escape) {
        let describe = |it: &Self| it.reporter.escape(&it.order, escape).message;
        self.doubt(escape.blank.reader.pc, "value", describe);
    }

    #[cold]
    pub(super) fn doubt_order(
        &mut self,
        step: &Step,
        access: &Access,
        stamps: [Stamp; 2],
        why: Doubtful,
    ) {
        self.doubt(step.pc, "order", |it| {
            it.reporter.doubtful_order(&it.order, step.memory, access, stamps, why)
        });
    }

    /// For the accesses of the op in hand.
    pub(super) fn check_array(&mut self, step: &Step) {
        let Some(array) = self.code.origins[step.pc as usize].array else { return };
        let own = [Home::Local, Home::Shared(self.order.member() as u32)];
        let strays = |it: &&Access| own.contains(&it.home) && !array.holds(it.bytes());
        if let Some(&access) = self.accesses.iter().find(strays) {
            let stamp = Stamp::new(self.order.now(), step.pc, step.thread(&access));
            self.doubt(step.pc, "array", |it| it.reporter.stray(&it.order, stamp, &access, array));
        }
    }
}
