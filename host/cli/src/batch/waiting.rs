//! The tickets that wait for a thread whose hardware suits them.

use std::collections::VecDeque;

use parking_lot::{Condvar, Mutex};
use warpcell_jobs::{Hardware, Ticket};

/// Enough that a few jobs for a busy device do not hold up those for an idle one.
const MAX_TICKETS: usize = 32;

#[derive(Default)]
pub struct Waiting {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    /// Each with the hardware that it needs, unless any device of the batch will do.
    tickets: VecDeque<(Option<Hardware>, Ticket)>,
    is_closed: bool,
}

impl Waiting {
    /// Waits for room.
    pub fn add(&self, needed: Option<Hardware>, ticket: Ticket) {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.tickets.len() == MAX_TICKETS);
        state.tickets.push_back((needed, ticket));
        self.changed.notify_all();
    }

    /// No more will come.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.changed.notify_all();
    }

    /// Waits for the first ticket whose need is one of these, for as long as one may come.
    pub fn take(&self, needs: &[Option<Hardware>]) -> Option<Ticket> {
        let first = |state: &State| state.tickets.iter().position(|(need, _)| needs.contains(need));
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !state.is_closed && first(state).is_none());
        self.changed.notify_all();
        let position = first(&state)?;
        state.tickets.remove(position).map(|(_, ticket)| ticket)
    }
}
