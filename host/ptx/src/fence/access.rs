//! Checks an address for bounds, alignment and right, in each space that it may lie in.

use std::collections::HashSet;

use smallvec::{SmallVec, smallvec};

use super::abi::{Check, hidden};
use super::explain::{Access, SiteKind};
use super::narrow::is_narrow_atomic;
use super::writer::{When, Word, Writer, put};
use crate::flat::{BANKS, Source, window};
use crate::prove::Verdict;
use crate::report::{Intent, ROW_BYTES};
use crate::typed::{Base, Instruction, Modifier, Opcode, Value};
use crate::{Space, Type, Verified};

/// Further ones search instead, so that the fence's parameters stay small.
const MAX_CHECKS: usize = 96;

pub(super) const EVERYWHERE: &[Space] = &[Space::Global, Space::Shared, Space::Local, Space::Param];

/// What an instruction asks of one of its addresses.
#[derive(Clone, Copy)]
pub(crate) struct Request {
    /// The address's position among the inputs.
    pub input: usize,
    pub intent: Intent,
    /// If none, it is in `%size`, and at least 1.
    pub size: Option<u32>,
    pub align: u32,
    /// Those in which the hardware can do it.
    pub spaces: &'static [Space],
}

impl Request {
    /// Those of an instruction whose sizes have a fixed bound, which is all but a matrix's tile.
    pub fn fixed(instruction: &Instruction) -> SmallVec<[Request; 2]> {
        let request = |input, intent, size, spaces| Request {
            input,
            intent,
            size: Some(size),
            align: size,
            spaces,
        };
        let length = instruction.modifiers.vector_length() as u32;
        let size = instruction.types[0].map_or(1, Type::bytes) * length;
        let only = match (instruction.opcode, instruction.inputs.get(2).map(|input| input.value)) {
            (Opcode::Ld, _) => request(0, Intent::Read, size, EVERYWHERE),
            (Opcode::St, _) => request(0, Intent::Write, size, &EVERYWHERE[..3]),
            (Opcode::Atom | Opcode::Red, _) => {
                request(0, Intent::Update, size, &EVERYWHERE[..if length > 1 { 1 } else { 2 }])
            }
            (Opcode::Ldmatrix, _) => request(0, Intent::Read, ROW_BYTES, &[Space::Shared]),
            (Opcode::Stmatrix, _) => request(0, Intent::Write, ROW_BYTES, &[Space::Shared]),
            (Opcode::Cp, Some(Value::Immediate(size))) => {
                let target = request(0, Intent::Write, size as u32, &[Space::Shared]);
                return smallvec![target, request(1, Intent::Read, size as u32, &[Space::Global])];
            }
            _ => return SmallVec::new(),
        };
        smallvec![only]
    }
}

/// The registers that a check leaves for one space: whether the address is in bounds there, and the
/// real address as an operand.
pub(super) fn route(space: Space) -> (&'static str, &'static str) {
    match space {
        Space::Global | Space::Const => ("%in_global", "[%address]"),
        Space::Shared => ("%in_shared", "[%shared_address]"),
        Space::Local => ("%in_local", "[%local_address]"),
        Space::Param => ("%in_param", "[%param_address]"),
    }
}

fn address(instruction: &Instruction, input: usize) -> (Base, i64) {
    let Value::Address(base, offset) = instruction.inputs[input].value else {
        unreachable!("the form has an address here")
    };
    (base, offset)
}

impl Verified {
    /// Where a load of parameters starts, if the instruction itself says so and it is sound. Such a load gets no check, and a
    /// proof takes it that it cannot fail.
    pub(crate) fn parameter_place(&self, load: &Instruction) -> Option<u32> {
        let (Opcode::Ld, Some(Space::Param), Value::Address(Base::Absolute, offset)) =
            (load.opcode, load.modifiers.space(), load.inputs.first()?.value)
        else {
            return None;
        };
        let size = Request::fixed(load)[0].align;
        let start = u32::try_from(offset).ok().filter(|start| start.is_multiple_of(size))?;
        (start.checked_add(size)? <= self.signature().param_bytes).then_some(start)
    }

    pub(crate) fn bank_bytes(&self, bank: Space) -> Option<u32> {
        match bank {
            Space::Local => Some(self.footprint().local_bytes),
            Space::Param => Some(self.signature().param_bytes),
            _ => None,
        }
    }

    /// Whether it may need more checks than the fence's parameters hold.
    pub(super) fn has_many_sources(&self) -> bool {
        let mut checks = HashSet::new();
        for access in &self.function().instructions {
            let sources =
                access.global_base().and_then(|base| self.sources(base)).unwrap_or_default();
            let shape = (
                access.opcode as u32,
                access.types[0].map(Type::bytes),
                access.modifiers.vector_length(),
            );
            checks.extend(sources.iter().map(|source| (*source, shape)));
        }
        checks.len() > MAX_CHECKS
    }

    /// The spaces in which the fence lets an address lie.
    pub(crate) fn routes(
        &self,
        instruction: &Instruction,
        request: Request,
    ) -> SmallVec<[Space; 4]> {
        let (base, named) =
            (address(instruction, request.input).0, instruction.space_of(request.input));
        let may_be_in = |space: &Space| {
            named.map_or_else(|| self.may_reach(base, *space), |named| named == *space)
        };
        request.spaces.iter().copied().filter(may_be_in).collect()
    }

    fn may_reach(&self, base: Base, space: Space) -> bool {
        let exists = self.bank_bytes(space).map_or(self.footprint().has_shared, |bytes| bytes > 0);
        match (base, space) {
            (_, Space::Global) => self.sources(base).is_none_or(|sources| !sources.is_empty()),
            (Base::Register(register), _) => exists && self.origin(register).may_be_in(space),
            _ => exists,
        }
    }
}

impl Writer<'_> {
    /// An `ld`, `st`, `atom` or `red`.
    pub fn access(&mut self, instruction: &Instruction) {
        let request @ Request { intent, .. } = Request::fixed(instruction)[0];
        let (when, position) = (self.guard(instruction), instruction.results.len());
        if let Some(at) = self.kernel.parameter_place(instruction) {
            return self.plain(
                when,
                &in_space(instruction, Space::Param),
                &[(position, Word::Param(at))],
            );
        }
        let routes = self.check(instruction, request, when);
        // A load that cannot fail need not wait for the checks before it.
        if let (Intent::Read, true, [space]) = (intent, self.is_proved(request), &routes[..]) {
            return self.plain(
                when,
                &in_space(instruction, *space),
                &[(position, Word::Text(route(*space).1))],
            );
        }
        self.clear_results(instruction);
        for space in &routes {
            let when = self.permit(when, (routes.len() > 1).then_some(*space));
            if is_narrow_atomic(instruction, *space) {
                self.narrow_atomic(when, instruction);
                continue;
            }
            self.plain(
                when,
                &in_space(instruction, *space),
                &[(position, Word::Text(route(*space).1))],
            );
        }
    }

    /// A load that does not run must not leave its registers as the last kernel did. Those that hold
    /// something already are the thread's own.
    pub fn clear_results(&mut self, instruction: &Instruction) {
        for result in instruction.writes().filter(|_| instruction.guard.is_none()) {
            if instruction.inputs.iter().all(|input| input.value != Value::Register(result)) {
                self.set_zero(self.name(result), " // failed load");
            }
        }
    }

    /// The guard for an access that has been checked.
    pub fn permit(&mut self, when: When, space: Option<Space>) -> When {
        if when.0.is_none() && space.is_none() {
            return When::true_("%ok");
        }
        self.set_predicate("%go", "%ok", when);
        if let Some(space) = space {
            put!(self, "and.pred %go, %go, {};", route(space).0);
        }
        When::true_("%go")
    }

    /// `into = from && when`, where `into` is not the predicate of `when`.
    pub fn set_predicate(&mut self, into: &str, from: &str, when: When) {
        match when.0 {
            None => put!(self, "mov.pred {into}, {from};"),
            Some((predicate, false)) => put!(self, "and.pred {into}, {from}, {predicate};"),
            Some((predicate, true)) => {
                put!(self, "not.pred {into}, {predicate}; and.pred {into}, {into}, {from};")
            }
        }
    }

    /// Clears `%ok` if the request is made and is not allowed. Gives the spaces that it has set a
    /// [`route`] for.
    pub fn check(
        &mut self,
        instruction: &Instruction,
        request: Request,
        when: When,
    ) -> SmallVec<[Space; 4]> {
        let Request { input, intent, size, align, .. } = request;
        let ((base, offset), named) = (address(instruction, input), instruction.space_of(input));
        let is_narrow = matches!(base, Base::Register(register) if self.bits(register) == 32);
        let routes = self.kernel.routes(instruction, request);
        match base {
            Base::Register(base) if is_narrow => {
                put!(self, "add.u32 %offset, {}, {:#x};", self.name(base), offset as u32)
            }
            Base::Register(base) => {
                put!(self, "add.u64 %address, {}, {offset:#x};", self.name(base))
            }
            _ => put!(self, "mov.u64 %address, {offset:#x};"),
        }
        if !is_narrow {
            put!(self, "cvt.u32.u64 %offset, %address;");
        }
        if let (true, [space]) = (self.is_proved(request), &routes[..]) {
            self.locate(*space);
            return routes;
        }
        let sources = self
            .kernel
            .sources(base)
            .filter(|sources| !sources.is_empty() && routes.contains(&Space::Global));
        let checks = sources.and_then(|sources| {
            self.checks_for(sources, size.unwrap_or(1), intent != Intent::Read)
        });
        let is_searched = routes.contains(&Space::Global) && checks.is_none();
        let sources = (!is_searched).then(|| sources.unwrap_or_default().into());
        self.note_site(
            instruction,
            SiteKind::Access(Access { space: named, intent, size, align, is_narrow, sources }),
        );
        match is_narrow {
            true => put!(self, "@%ok mov.u32 %bad_offset, %offset;"),
            false => put!(self, "@%ok mov.u64 %bad_address, %address;"),
        }
        if size.is_none() {
            put!(self, "@%ok mov.u64 %bad_size, %size;");
        }

        for space in &routes {
            match (space, &checks) {
                (Space::Global, Some(checks)) => self.test_sources(checks, size),
                (Space::Global, None) => self.search(request, when, named.is_none()),
                (bank, _) => self.test_bank(
                    *bank,
                    size,
                    (!is_narrow).then(|| if named.is_some() { 0 } else { window(*bank) }),
                ),
            }
        }
        let mut inside = routes.iter().map(|space| route(*space).0);
        let first = inside.next().unwrap_or("%false");
        let inside = inside.fold(first, |any, next| {
            put!(self, "or.pred %test, {any}, {next};");
            "%test"
        });
        let verdict = if when.0.is_some() { "%pass" } else { "%ok" };
        if when.0.is_some() {
            put!(self, "mov.pred %pass, %ok;");
        }
        put!(
            self,
            "and.pred {verdict}, {verdict}, {inside}; // {} bounds",
            named.map_or("generic", Space::name)
        );
        if align > 1 && self.proof.verdict(self.index, input) == Verdict::Unknown {
            put!(
                self,
                "and.b32 %word, %offset, {};\nsetp.eq.and.u32 {verdict}, %word, 0, {verdict}; // alignment",
                align - 1
            );
        }
        if when.0.is_some() {
            put!(self, "{when}mov.pred %ok, %pass;");
        }
        routes
    }

    /// Their offsets among the parameters.
    fn checks_for(
        &mut self,
        sources: &[Source],
        size: u32,
        writes: bool,
    ) -> Option<SmallVec<[u32; 4]>> {
        let place = |source: &Source| {
            let check = Check { source: *source, size, writes };
            let index = self.checks.iter().position(|known| *known == check).or_else(|| {
                (self.checks.len() < MAX_CHECKS).then(|| self.checks.push(check))?;
                Some(self.checks.len() - 1)
            });
            Some(self.hidden.check(index?))
        };
        sources.iter().map(place).collect()
    }

    fn test_sources(&mut self, checks: &[u32], size: Option<u32>) {
        put!(self, "mov.pred %in_global, 0;");
        for at in checks {
            put!(
                self,
                "ld.param.u64 %wide, [params+{at}];\nld.param.u64 %limit, [params+{}];\nsub.u64 %wide, %address, %wide;",
                at + 8
            );
            self.test_offset("%test", size.is_none());
            put!(self, "or.pred %in_global, %in_global, %test;");
        }
    }

    /// Whether the offset in `%wide` is below `%limit`, and leaves room for `%size` if asked.
    fn test_offset(&mut self, into: &str, needs_room: bool) {
        put!(self, "setp.lt.u64 {into}, %wide, %limit;");
        if needs_room {
            put!(
                self,
                "sub.u64 %limit, %limit, %wide;\nsetp.le.and.u64 {into}, %size, %limit, {into}; // extent"
            );
        }
    }

    /// `start` is the bank's first address, unless addresses have 32 bits.
    fn test_bank(&mut self, bank: Space, size: Option<u32>, start: Option<u64>) {
        let (inside, whole_units) = (route(bank).0, !(size.unwrap_or(1) - 1));
        // An aligned offset that is below a multiple of its size has room.
        match self.kernel.bank_bytes(bank) {
            Some(bytes) => put!(self, "mov.u32 %word, {};", bytes & whole_units),
            None => {
                self.load_hidden("%word", Type::U32, hidden::SHARED_BYTES);
                put!(self, "and.b32 %word, %word, {whole_units:#x};");
            }
        }
        match (start, size) {
            (None, Some(_)) => put!(self, "setp.lt.u32 {inside}, %offset, %word;"),
            _ => {
                match start {
                    Some(start) => put!(self, "sub.u64 %wide, %address, {start:#x};"),
                    None => put!(self, "cvt.u64.u32 %wide, %offset;"),
                }
                put!(self, "cvt.u64.u32 %limit, %word;");
                self.test_offset(inside, size.is_none());
            }
        }
        self.locate(bank);
    }

    fn is_proved(&self, request: Request) -> bool {
        self.proof.verdict(self.index, request.input) == Verdict::Safe
    }

    /// Makes the real address for a [`route`] from `%offset`.
    fn locate(&mut self, bank: Space) {
        match bank {
            Space::Global | Space::Const => {}
            Space::Shared => put!(self, "add.u32 %shared_address, %shared, %offset;"),
            _ => {
                put!(self, "cvt.u64.u32 %wide, %offset;\nadd.u64 %{bank}_address, %{bank}, %wide;")
            }
        }
    }

    /// A `cvta` or an `isspacep`.
    pub fn convert_address(&mut self, instruction: &Instruction) {
        let space = instruction.modifiers.space().unwrap_or(Space::Global);
        let (when, result, input) = (
            self.guard(instruction),
            self.word(&instruction.results[0]),
            self.word(&instruction.inputs[0]),
        );
        if instruction.opcode == Opcode::Cvta {
            let operation = if instruction.has(Modifier::To) { "sub" } else { "add" };
            return put!(self, "{when}{operation}.u64 {result}, {input}, {:#x};", window(space));
        }
        let (first, last, comparison) = match space {
            Space::Global => (BANKS[0], BANKS[2], "ge"),
            bank => (bank, bank, "lt"),
        };
        let length = window(last) - window(first) + (1 << 32);
        put!(
            self,
            "sub.u64 %wide, {input}, {:#x};\n{when}setp.{comparison}.u64 {result}, %wide, {length:#x};",
            window(first)
        );
    }
}

/// The same access with its space named, and without the modifiers that the space does not take.
pub(super) fn in_space(instruction: &Instruction, space: Space) -> Instruction {
    use Modifier::*;
    let mut access = instruction.clone();
    let is_kept = |modifier: &Modifier| match space {
        Space::Local | Space::Param => matches!(modifier, V2 | V4),
        Space::Shared => {
            !modifier.name().starts_with('L') && !matches!(modifier, Ca | Cg | Cs | Cv | Wb | Wt)
        }
        _ => true,
    };
    access.modifiers = instruction.modifiers.iter().filter(is_kept).collect();
    access.set_space(space);
    access
}
