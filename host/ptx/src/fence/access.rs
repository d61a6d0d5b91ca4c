//! Writes an instruction that touches memory, with each of its addresses put through the wall.

use smallvec::{SmallVec, smallvec};

use super::abi::{bounds, hidden};
use super::bulk::Replaced;
use super::code::{At, Is, Pred, U32, U64, When, Word};
use super::explain::SiteKind;
use super::faults::Test;
use super::narrow::is_narrow_atomic;
use super::plan::{Group, Member};
use super::safeguard::Safeguard;
use super::wall::{Confined, Demand, RawAddress, Slot};
use super::writer::{Writer, Written};
use crate::effects::{Access, BULK_UNIT_BYTES, Effects, Extent, Synchronization, Tile};
use crate::flat::{Placed, Ranges, Region};
use crate::prove::Verdict;
use crate::report::{STRIDE_LIMIT, stride_unit};
use crate::typed::{Base, Instruction, Modifier, Opcode, Value};
use crate::{Space, Type};

/// One of the ways in which an access can be made. Exactly one of them is taken.
#[derive(Clone, Copy)]
pub(super) struct Route {
    is_taken: When,
    space: Space,
    address: At,
    /// The address may lie in another block's shared memory.
    may_be_remote: bool,
    /// What stands in for the input that gives the size, if there is one.
    size: Option<U32>,
    /// It is the source of a chunk, which has room for all of it, and asks for all or nothing. A predicate for that is quicker.
    is_whole_or_empty: bool,
}

pub(super) type Routes = SmallVec<[Route; 1]>;

/// The size that an access of variable size asks for.
#[derive(Clone, Copy)]
struct AskedSize {
    /// As the instruction takes it: a count of bytes, or a stride.
    input: U32,
    /// The bytes past the least that such an access touches.
    excess: U32,
}

impl Writer<'_> {
    pub fn access(&mut self, index: usize, instruction: &Instruction, effects: &Effects) {
        let needs_whole_warp = effects.synchronization == Synchronization::WholeWarp;
        if effects.accesses.iter().any(|access| matches!(access.extent, Extent::Row { .. })) {
            self.require_whole_warp(instruction);
        }
        let (mut numbers, mut accesses) =
            (self.kernel.accesses().numbers(index), &effects.accesses[..]);
        let mut replaced = Replaced::from_iter(self.limited_patience(instruction));
        let copy = instruction.bulk_copy();
        if let Some(copy) = &copy {
            replaced = self.prepare_bulk_copy(index, copy);
            // The map has been dealt with.
            if copy.map.is_some() {
                (numbers.start, accesses) = (numbers.start + 1, &accesses[1..]);
            }
        }
        let routes: SmallVec<[Routes; 2]> =
            numbers.map(|number| self.routes(instruction, number)).collect();
        if needs_whole_warp {
            self.settle();
            self.require_whole_warp(instruction);
        }
        if let Some(index) = self.delayed_wait.take() {
            let wait = &self.kernel.function().instructions[index];
            self.settle();
            self.require_whole_warp(wait);
            self.plain(When::Always, wait, &[]);
        }

        let names_one_block =
            instruction.has(Modifier::SignalsBarrier) && !instruction.has(Modifier::Multicast);
        if let [first, .., last] = &routes[..]
            && let ([target], [barrier]) = (&first[..], &last[..])
            && names_one_block
            && (target.may_be_remote || barrier.may_be_remote)
        {
            self.require_one_block(instruction, [target, barrier].map(|it| U32::of(it.address.0)));
        }

        let mut when = self.guard(instruction);
        if copy.is_some() || instruction.is_async_store() {
            self.code.assign(when, self.has_copied, true);
        }
        // Even a test of an `mbarrier` is withheld, since it may name a word that is none.
        let uses_barrier = copy.is_some() || instruction.opcode == Opcode::Mbarrier;
        let is_withheld = (uses_barrier || accesses.iter().any(Access::writes))
            && self.keeps(Safeguard::WithheldWrite);
        let has_passed = self.faults.has_passed.filter(|_| is_withheld);
        if let Some(has_passed) = has_passed {
            when = self.code.both(when, When::If(has_passed));
        }
        if has_passed.is_some() || routes.iter().any(|routes| routes.len() != 1) {
            self.clear_results(instruction);
        }
        for choice in combinations(&routes) {
            let mut when =
                choice.iter().fold(when, |when, route| self.code.both(when, route.is_taken));
            if let (true, When::If(_) | When::Unless(_)) = (needs_whole_warp, when) {
                let is_taken = self.code.truth(when);
                when = When::If(self.vote_of_warp("all", is_taken));
            }
            self.take_routes(when, instruction, accesses, &choice, replaced.clone());
        }
    }

    /// Writes the instruction with one route for each of its accesses.
    fn take_routes(
        &mut self,
        when: When,
        instruction: &Instruction,
        accesses: &[Access],
        routes: &[Route],
        mut replaced: Replaced,
    ) {
        let mut routed = instruction.clone();
        for (access, route) in accesses.iter().zip(routes) {
            if access.space != Some(route.space) || access.possible_spaces.len() > 1 {
                move_to_space(&mut routed, route);
            }
            replaced.push((access.input, Written::Address(route.address)));
        }
        // The two ends of a bulk copy each have their own limit on its one size.
        let size = routes
            .iter()
            .filter_map(|route| route.size)
            .reduce(|one, other| self.code.min(one, other));
        let size_input = accesses.iter().find_map(Access::size_input);
        if let Some((input, size)) = size_input.zip(size) {
            let is_empty = routes
                .iter()
                .any(|route| route.is_whole_or_empty)
                .then(|| self.code.test(size, Is::Equal, 0));
            replaced.push((input, Written::Word(is_empty.map_or(size.0, |it| it.0))));
        }
        // Only later drivers know the form for the block's own memory, which is part of the cluster's.
        if routed.has(Modifier::SharedFromGlobal) {
            routed.modifiers.remove(Modifier::SharedFromGlobal);
            routed.modifiers.insert(Modifier::ClusterFromGlobal);
        }
        match routes {
            [only] if is_narrow_atomic(&accesses[0], only.space) => {
                self.narrow_atomic(when, instruction, only.address)
            }
            [only] if routed.types[0] == Some(Type::B128) => {
                self.wide_atomic(when, &routed, only.address)
            }
            _ => self.plain(when, &routed, &replaced),
        }
    }

    /// An instruction that may not run must not leave its registers as the last kernel did. Those that hold
    /// something already are the thread's own.
    fn clear_results(&mut self, instruction: &Instruction) {
        for result in instruction.writes().filter(|_| instruction.guard.is_none()) {
            if instruction.inputs.iter().all(|input| input.value != Value::Register(result)) {
                self.code.set_zero(self.name(result));
            }
        }
    }

    fn routes(&mut self, instruction: &Instruction, number: usize) -> Routes {
        let (placed, plan) = (&self.kernel.accesses().all[number], self.plan);
        let only = |space, address| {
            smallvec![Route {
                is_taken: When::Always,
                space,
                address,
                may_be_remote: false,
                size: None,
                is_whole_or_empty: false
            }]
        };
        if let (Some(offset), Some(bank)) = (placed.literal_offset, placed.access.space) {
            return only(bank, At(self.bank_symbol(bank), offset));
        }
        let Some((position, distance)) = plan.membership[number] else {
            return self.proved_shared(instruction, placed);
        };
        let group = &plan.groups[position];
        if group.members[0].access as usize == number {
            self.group_routes[position] = match group.convoy {
                Some((convoy, position @ 1..)) => self.follow(convoy, position),
                _ => self.open_group(instruction, placed, group),
            };
        }
        let offset = (distance - group.lowest) as u32;
        let moved = |route: &Route| Route { address: At(route.address.0, offset), ..*route };
        self.group_routes[position].iter().map(moved).collect()
    }

    /// The route of a group that lies at a distance from the first of its convoy.
    fn follow(&mut self, convoy: usize, position: usize) -> Routes {
        let head = self.group_routes[self.plan.convoys[convoy][0]][0];
        let at = self.slot_at(Slot::Distance { convoy, position });
        let distance: U64 = self.parameter(at + bounds::START);
        let address = self.code.add(U64::of(head.address.0), distance);
        smallvec![Route { address: address.at(0), ..head }]
    }

    /// The route of an access that is proved to lie in shared memory, which gets no clamp.
    fn proved_shared(&mut self, instruction: &Instruction, placed: &Placed) -> Routes {
        let offset = match self.raw_address(instruction, placed.access, 0) {
            RawAddress::Narrow(offset) => offset,
            RawAddress::Wide(address) => self.code.resize(address),
        };
        let address = self.code.add(self.shared_start, offset).at(0);
        let size = self.asked_size(instruction, placed.access).map(|size| size.input);
        smallvec![Route {
            is_taken: When::Always,
            space: Space::Shared,
            address,
            may_be_remote: false,
            size,
            is_whole_or_empty: false
        }]
    }

    /// The address of an access, moved by `distance`, in a register of its own.
    pub fn raw_address(
        &mut self,
        instruction: &Instruction,
        access: Access,
        distance: i64,
    ) -> RawAddress {
        let (base, offset) = access.address(instruction);
        let offset = offset.wrapping_add(distance) as u64;
        match base {
            Base::Register(base) if self.bits(base) == 32 => {
                RawAddress::Narrow(self.code.add(self.typed_register(base), offset as u32))
            }
            Base::Register(base) => {
                RawAddress::Wide(self.code.add(self.typed_register(base), offset))
            }
            Base::Absolute => RawAddress::Wide(self.code.copy(offset)),
            Base::Variable(_) => unreachable!("a flat function names no variable in an address"),
        }
    }

    /// Clamps a group's addresses at its first member, and tests them unless they are proved.
    fn open_group(&mut self, instruction: &Instruction, placed: &Placed, group: &Group) -> Routes {
        let (access, is_tested) = (placed.access, group.verdict != Verdict::Safe);
        let size = self.asked_size(instruction, access);
        let is_made = self.is_made(instruction, access, size);
        let (mut address, mut rank) = (self.raw_address(instruction, access, group.lowest), None);
        if access.may_be_remote
            && self.kernel.team().reaches_peers
            && placed.regions.contains(&Region::Bank(Space::Shared))
        {
            let (within_block, block) = self.take_rank(address, access);
            (address, rank) = (within_block, Some(block));
        }
        // A proved `cp.async` has its address clamped for the whole chunk, which its size cannot pass, whatever the proof is worth.
        // The clamp also aligns it, since a copy of no bytes may have any address.
        let whole_chunk = match access.extent {
            Extent::Prefix { most, .. } if !is_tested => Some(most),
            _ => None,
        };
        let is_whole_or_empty =
            whole_chunk.zip(access.size_input()).is_some_and(|(most, count)| {
                let count = &instruction.inputs[count];
                let ranges = self.ranges.get_or_insert_with(|| Ranges::new(self.kernel.function()));
                count.ty == Type::Pred || ranges.low_bits(count).lacks(most - 1)
            });
        let demand = Demand {
            placed,
            address,
            span: whole_chunk.unwrap_or(group.span),
            excess: size.map(|size| size.excess).filter(|_| whole_chunk.is_none()),
            is_aligned: group.verdict != Verdict::Unknown && whole_chunk.is_none(),
            wants_verdict: is_tested || placed.regions.len() > 1,
            convoy: group.convoy.map(|(convoy, _)| convoy),
        };

        let mut routes = Routes::new();
        let mut is_allowed_so_far: Option<Pred> = None;
        for (position, region) in placed.regions.iter().enumerate() {
            let confined = match region {
                Region::Searched => {
                    let is_needed = self
                        .code
                        .both(is_made, is_allowed_so_far.map_or(When::Always, When::Unless));
                    self.search(demand, is_needed)
                }
                Region::Traced(_) | Region::Bank(_) => self.confine(*region, demand),
            };
            // The last route serves an address that is allowed nowhere.
            let is_last = position + 1 == placed.regions.len();
            let is_here = confined.is_allowed.filter(|_| !is_last).map_or(When::Always, When::If);
            let is_taken =
                self.code.both(is_allowed_so_far.map_or(When::Always, When::Unless), is_here);
            let size = size.map(|size| self.clamp_size(access, size, confined));
            let rank = rank.filter(|_| confined.space == Space::Shared);
            let address = rank
                .map_or(confined.address, |rank| self.in_block(U32::of(confined.address), rank).0);
            routes.push(Route {
                is_taken,
                space: confined.space,
                address: At(address, 0),
                may_be_remote: rank.is_some(),
                size,
                is_whole_or_empty,
            });
            is_allowed_so_far = match (is_allowed_so_far, confined.is_allowed) {
                (Some(earlier), Some(here)) => Some(self.code.or(earlier, here)),
                (_, here) => here,
            };
        }
        if is_tested {
            let is_allowed = is_allowed_so_far.unwrap_or_else(|| self.code.copy(false));
            let test = Test { address: demand.address, excess: demand.excess, is_made, is_allowed };
            self.add_test(group, test);
        }
        routes
    }

    /// The real generic address of a tensor map's token, which is tested at once.
    pub fn confined_token(&mut self, index: usize) -> U64 {
        let (instruction, number) = (
            &self.kernel.function().instructions[index],
            self.kernel.accesses().numbers(index).start,
        );
        let placed = &self.kernel.accesses().all[number];
        let member = Member { instruction: index as u32, access: number as u32, distance: 0 };
        let routes = self.open_group(
            instruction,
            placed,
            &Group::alone(member, placed.access.least_bytes()),
        );
        self.settle();
        let token: U64 = self.hidden(hidden::SINK);
        for Route { is_taken, space, address, .. } in routes {
            let generic: U64 = self.code.compute(format_args!("cvta.{space}.u64"), &[&address.0]);
            self.code.assign(is_taken, token, generic);
        }
        token
    }

    /// When this thread uses the address at all.
    fn is_made(
        &mut self,
        instruction: &Instruction,
        access: Access,
        size: Option<AskedSize>,
    ) -> When {
        let is_used = match (access.extent, size) {
            (Extent::Prefix { .. } | Extent::Bulk { .. }, Some(size)) => {
                When::If(self.code.test(size.input, Is::Unequal, 0))
            }
            (Extent::Row { lanes }, _) => {
                let lane: U32 = self.code.symbol("%laneid");
                When::If(self.code.test(lane, Is::Below, lanes))
            }
            (Extent::Bytes(_) | Extent::Tile(_) | Extent::Box | Extent::TensorMap { .. }, _)
            | (_, None) => When::Always,
        };
        self.code.both(self.guard(instruction), is_used)
    }

    fn asked_size(&mut self, instruction: &Instruction, access: Access) -> Option<AskedSize> {
        match access.extent {
            Extent::Bytes(_) | Extent::Row { .. } | Extent::TensorMap { .. } => None,
            Extent::Bulk { size } => {
                let input = self.code.copy(self.typed::<u32>(&instruction.inputs[size]));
                Some(AskedSize { input, excess: self.code.sub(input, BULK_UNIT_BYTES) })
            }
            Extent::Box => Some(AskedSize {
                input: self.box_bytes,
                excess: self.code.sub(self.box_bytes, BULK_UNIT_BYTES),
            }),
            Extent::Prefix { most, count } => {
                let count = &instruction.inputs[count];
                let input = match count.ty {
                    Type::Pred => self.code.select(self.typed(count), 0.into(), most),
                    _ => self.code.min(self.typed(count), most),
                };
                Some(AskedSize { input, excess: self.code.sub(input, 1) })
            }
            Extent::Tile(tile) => {
                let input = self.code.copy(self.typed::<u32>(&instruction.inputs[tile.stride]));
                self.test_stride(instruction, tile, input);
                Some(AskedSize { input, excess: self.code.mul(input, excess_per_stride(tile)) })
            }
        }
    }

    fn test_stride(&mut self, instruction: &Instruction, tile: Tile, stride: U32) {
        if tile.literal_span(instruction).is_some() || !self.keeps(Safeguard::Stride) {
            return;
        }
        let unit = stride_unit(tile.line_bytes);
        let is_short = self.code.test(stride, Is::Below, STRIDE_LIMIT);
        let is_aligned = self.code.lacks(stride, unit / tile.element_bytes - 1);
        let is_sound = self.code.and(is_short, is_aligned);
        let kind = SiteKind::Stride { element_bytes: tile.element_bytes, unit };
        self.fault(When::Unless(is_sound), instruction, kind, &[stride.into()]);
    }

    /// The input that gives the size, cut down to what is spare above the clamped address.
    fn clamp_size(&mut self, access: Access, size: AskedSize, confined: Confined) -> U32 {
        let Some(spare) = confined.spare.filter(|_| self.keeps(Safeguard::SizeClamp)) else {
            return size.input;
        };
        match access.extent {
            // A box cannot be cut down. A copy whose box does not fit is withheld.
            Extent::Bytes(_) | Extent::Row { .. } | Extent::Box | Extent::TensorMap { .. } => {
                size.input
            }
            Extent::Bulk { .. } => {
                let most = self.code.add(spare, BULK_UNIT_BYTES);
                let bytes = self.code.min(size.input, most);
                self.code.and(bytes, !(BULK_UNIT_BYTES - 1))
            }
            Extent::Prefix { .. } => {
                let most = self.code.add(spare, 1);
                self.code.min(size.input, most)
            }
            Extent::Tile(tile) => {
                // Below 2^31 bytes, the hardware's 32-bit arithmetic on a stride cannot wrap around.
                let spare = self.code.min(spare, i32::MAX as u32 - tile.line_bytes);
                let most = self.code.div(spare, excess_per_stride(tile));
                let stride = self.code.min(size.input, most);
                self.code.and(stride, !(stride_unit(tile.line_bytes) / tile.element_bytes - 1))
            }
        }
    }

    fn bank_symbol(&self, bank: Space) -> Word {
        match bank {
            Space::Shared => self.shared_start.0,
            Space::Local => Word::Symbol("frame"),
            Space::Param | Space::Global | Space::Const => Word::Symbol("params"),
        }
    }

    /// The real address of the kernel's own part of a bank.
    pub fn bank_start(&mut self, bank: Space) -> RawAddress {
        match self.bank_symbol(bank) {
            Word::Symbol(name) => RawAddress::Wide(self.code.symbol(name)),
            register => RawAddress::Narrow(U32::of(register)),
        }
    }
}

/// The bytes by which a tile grows for each element of its stride.
fn excess_per_stride(tile: Tile) -> u32 {
    (tile.lines - 1) * tile.element_bytes
}

/// Each way to choose one route for each access.
fn combinations(routes: &[Routes]) -> Vec<SmallVec<[Route; 2]>> {
    routes.iter().fold(vec![SmallVec::new()], |choices, routes| {
        let extended = |choice: &SmallVec<[Route; 2]>, route: &Route| {
            choice.iter().chain([route]).copied().collect()
        };
        choices
            .iter()
            .flat_map(|choice| routes.iter().map(move |route| extended(choice, route)))
            .collect()
    })
}

/// Names the space of an instruction's one access, and drops the modifiers that the space does not take.
fn move_to_space(instruction: &mut Instruction, &Route { space, may_be_remote, .. }: &Route) {
    use Modifier::*;
    let is_kept = |modifier: &Modifier| match space {
        Space::Local | Space::Param => matches!(modifier, V2 | V4),
        Space::Shared => {
            !modifier.name().starts_with('L') && !matches!(modifier, Ca | Cg | Cs | Cv | Wb | Wt)
        }
        Space::Global | Space::Const => true,
    };
    instruction.modifiers = instruction.modifiers.iter().filter(is_kept).collect();
    instruction.set_space(space);
    if may_be_remote {
        instruction.modifiers.remove(Shared);
        instruction.modifiers.insert(SharedCluster);
    }
}
