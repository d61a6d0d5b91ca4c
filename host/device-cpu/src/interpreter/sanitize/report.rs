//! The words of the sanitizer's findings.

use warpcell_ptx::report::Culprit;

use super::divergence::{Divergence, Offence, Position};
use super::order::{Order, Stamp};
use super::shadow::Doubtful;
use super::taint::Escape;
use crate::interpreter::code::{Action, Array};
use crate::interpreter::execute::{Formation, coordinates};
use crate::interpreter::memory::{Access, Home, Memory, Signal};
use crate::interpreter::{Code, Fault, FaultKind, RamGrant, limits};

pub(super) struct Reporter<'a> {
    pub code: &'a Code,
    pub formation: Formation,
    pub block: [u32; 3],
}

fn place(grant: Option<&RamGrant>, access: &Access) -> String {
    let name = grant.map_or("", |grant| &grant.name);
    let home = match access.home {
        Home::Buffer(_) => format!("buffer `{name}`"),
        Home::Variable(_) => format!("variable `{name}`"),
        Home::Shared(_) => "shared memory".to_owned(),
        Home::Local => "local memory".to_owned(),
    };
    let offset = access.start - grant.map_or(0, |grant| grant.offset);
    let unit = if access.len == 1 { "byte" } else { "bytes" };
    format!("{} {unit} at offset {offset} of {home}", access.len)
}

fn data_race(author: Culprit, detail: String) -> Fault {
    Fault { kind: FaultKind::DataRace, message: format!("{author}: data race: {detail}") }
}

impl Reporter<'_> {
    fn culprit(&self, block: u32, Position { thread, pc }: Position) -> Culprit<'_> {
        let origin = self.code.origins[pc as usize];
        Culprit {
            module: &self.code.module,
            kernel: self.code.index,
            line: origin.line,
            location: origin.location,
            block: self.formation.block_id(block.into()),
            thread: coordinates(thread as u64, self.block),
        }
    }

    fn author(&self, order: &Order, stamp: Stamp) -> Culprit<'_> {
        let position = Position { thread: stamp.thread(), pc: stamp.pc() };
        self.culprit(order.block_at(stamp.time()), position)
    }

    fn deed(&self, pc: u32, home: Home) -> &'static str {
        match &self.code.ops[pc as usize].action {
            Action::Load(load) if load.address.synchronizes => "synchronizing read",
            Action::Store(store) if store.address.synchronizes => "synchronizing write",
            Action::Store(_) => "write",
            Action::Atomic(_) => "atomic update",
            Action::Copy(_) if matches!(home, Home::Shared(_)) => "asynchronous write",
            Action::Matrix(matrix) if matrix.stores() => "write",
            Action::Warpgroup(_) => "asynchronous read",
            Action::Bulk(_) => "asynchronous copy",
            _ => "read",
        }
    }

    fn block_name(&self, order: &Order, member: u32) -> String {
        let [x, y, z] = self.formation.block_id(order.block_number(member as usize).into());
        format!("block ({x}, {y}, {z})")
    }

    /// It names the block of shared memory that is not the running one's.
    fn owner(&self, order: &Order, home: Home) -> String {
        match home {
            Home::Shared(member) if member as usize != order.member() => {
                format!(" in {}", self.block_name(order, member))
            }
            _ => String::new(),
        }
    }

    #[cold]
    pub fn race(
        &self,
        order: &Order,
        memory: &Memory,
        access: &Access,
        stamps: [Stamp; 2],
    ) -> Fault {
        let (author, pair) = self.unordered_pair(order, memory, access, stamps);
        data_race(author, format!("nothing orders {pair}"))
    }

    /// Who made the first of two accesses, and the words for both.
    fn unordered_pair(
        &self,
        order: &Order,
        memory: &Memory,
        access: &Access,
        stamps: [Stamp; 2],
    ) -> (Culprit<'_>, String) {
        let [author, other] = stamps.map(|stamp| self.author(order, stamp));
        let [deed, other_deed] = stamps.map(|stamp| self.deed(stamp.pc(), access.home));
        let place = place(memory.grant(access.home), access) + &self.owner(order, access.home);
        (author, format!("this {deed} of {place} and the {other_deed} by {other}"))
    }

    #[cold]
    pub fn doubtful_order(
        &self,
        order: &Order,
        memory: &Memory,
        access: &Access,
        stamps: [Stamp; 2],
        why: Doubtful,
    ) -> String {
        let (author, pair) = self.unordered_pair(order, memory, access, stamps);
        let (what, remark) = match why {
            Doubtful::OnlyExchanged => {
                ("only a shuffle or a vote", "those order no memory, as `__syncwarp` does")
            }
            Doubtful::OnlyVolatile => ("nothing", "`volatile` is no barrier"),
        };
        format!("{author}: {what} orders {pair}; {remark}")
    }

    #[cold]
    pub fn stray(&self, order: &Order, stamp: Stamp, access: &Access, array: Array) -> String {
        let (author, deed) = (self.author(order, stamp), self.deed(stamp.pc(), access.home));
        let Array { start, end } = array;
        let length = if end == u32::MAX {
            String::new()
        } else {
            format!(" (length {})", end.saturating_sub(start))
        };
        format!(
            "{author}: this {deed} of {} is out of the bounds of its array, which begins at offset {start}{length}",
            place(None, access)
        )
    }

    #[cold]
    pub fn no_proxy_fence(
        &self,
        order: &Order,
        memory: &Memory,
        access: &Access,
        stamps: [Stamp; 2],
    ) -> Fault {
        let [reader, writer] = stamps.map(|stamp| self.author(order, stamp));
        let (deed, place) =
            (self.deed(stamps[0].pc(), access.home), place(memory.grant(access.home), access));
        data_race(
            reader,
            format!(
                "no `fence.proxy.async` lies between this {deed} of {place} and the write by {writer}"
            ),
        )
    }

    #[cold]
    pub fn early_sum(&self, order: &Order, stamps: [Stamp; 2]) -> Fault {
        let [user, product] = stamps.map(|stamp| self.author(order, stamp));
        data_race(
            user,
            format!(
                "no `wgmma.wait_group` lies between this use of an accumulator and the `wgmma` by {product}"
            ),
        )
    }

    /// For the use of a barrier that does not follow its `initialization`, if it has one.
    #[cold]
    pub fn early_barrier(
        &self,
        order: &Order,
        user: Stamp,
        signal: &Signal,
        initialization: Option<Stamp>,
    ) -> Fault {
        let (user, owner) =
            (self.author(order, user), self.owner(order, Home::Shared(signal.member)));
        let barrier = format!("the mbarrier at offset {} of shared memory{owner}", signal.offset);
        let Some(initialization) = initialization else {
            let message = format!("{user}: use of {barrier}, which no `mbarrier.init` has set up");
            return Fault { kind: FaultKind::UninitializedRead, message };
        };
        let other = self.author(order, initialization);
        data_race(
            user,
            format!("nothing orders this use of {barrier} and the `mbarrier.init` by {other}"),
        )
    }

    #[cold]
    pub fn host_has_exited(&self, order: &Order, user: Stamp, host: u32, offset: u64) -> Fault {
        let host = self.block_name(order, host);
        data_race(
            self.author(order, user),
            format!("this uses offset {offset} of the shared memory of {host}, which has exited"),
        )
    }

    /// For the running block, which has just ended.
    #[cold]
    pub fn host_may_exit(&self, order: &Order, user: Stamp, access: &Access) -> Fault {
        let (deed, place) = (self.deed(user.pc(), access.home), place(None, access));
        let host = self.block_name(order, order.member() as u32);
        data_race(
            self.author(order, user),
            format!("nothing orders this {deed} of {place} in {host} and the exit of that block"),
        )
    }

    /// For the running block, which has just ended.
    #[cold]
    pub fn copy_outlives_block(&self, order: &Order, copy: Stamp, barrier: u64) -> Fault {
        let host = self.block_name(order, order.member() as u32);
        let detail = format!(
            "{host} exits with this copy in flight to it: no wait has seen the end of its phase at the mbarrier at offset {barrier}"
        );
        data_race(self.author(order, copy), detail)
    }

    #[cold]
    pub fn escape(&self, order: &Order, Escape { blank, user }: &Escape) -> Fault {
        let block = order.block_at(order.now());
        let reader = self.culprit(block, blank.reader);
        let mut message = match &blank.access {
            Some(Access { home: Home::Buffer(_) | Home::Variable(_), .. }) => format!(
                "{reader}: nothing orders this read and a write by another thread of its block, as `tl.debug_barrier` would"
            ),
            Some(access) => {
                let (deed, place) = (self.deed(blank.reader.pc, access.home), place(None, access));
                format!("{reader}: {deed} of {place}, which nothing has written")
            }
            None => format!("{reader}: a shuffle reads a lane that takes no part in it"),
        };
        if user.pc != blank.reader.pc {
            message += &format!("; the value is used by {}", self.culprit(block, *user));
        }
        Fault { kind: FaultKind::UninitializedRead, message }
    }

    #[cold]
    pub fn divergence(&self, order: &Order, divergence: &Divergence) -> Fault {
        let block = order.block_at(order.now());
        let [offender, witness] =
            [divergence.offender, divergence.witness].map(|at| self.culprit(block, at));
        let meeting = match self.code.ops[divergence.witness.pc as usize].action {
            Action::Barrier(_) => "barrier",
            _ => "warp operation",
        };
        let detail = match divergence.offence {
            Offence::OtherInstruction => {
                "this barrier meets a different one, reached by".to_owned()
            }
            Offence::OtherOperation => {
                "this barrier meets one that does not reduce in the same way, reached by".to_owned()
            }
            Offence::Bypass => {
                format!("the thread uses memory here after going around the {meeting} reached by")
            }
        };
        Fault {
            kind: FaultKind::BarrierDivergence,
            message: format!("{offender}: {detail} {witness}"),
        }
    }

    pub fn too_large(&self) -> Fault {
        let message = format!(
            "kernel `{}`: the launch is too large for the sanitizer, which keeps {} MiB of records and counts {} synchronizations",
            self.code.name(),
            limits::SANITIZER_BYTES >> 20,
            u32::MAX
        );
        Fault { kind: FaultKind::TooLarge, message }
    }
}
