//! Finds the grant behind an address.

use std::sync::Arc;

use warpcell_ptx::flat::{MAX_SOURCES, Source};
use warpcell_ptx::report::FindFreed;

use crate::interpreter::{RamGrant, RunByAddress};

/// The parameters and the variables whose memory an access may touch.
#[derive(Clone, Copy)]
pub(crate) struct Aim([u16; MAX_SOURCES]);

impl Aim {
    /// Set on the index of a variable. Without it, a key is the offset of a parameter.
    const VARIABLE: u16 = 1 << 15;
    const NOTHING: u16 = u16::MAX;

    /// None if a source has no key.
    pub fn new(sources: &[Source]) -> Option<Aim> {
        let mut keys = [Self::NOTHING; MAX_SOURCES];
        for (key, source) in keys.iter_mut().zip(sources) {
            let (number, flag) = match source {
                Source::Param(offset) => (offset, 0),
                Source::Variable(index) => (index, Self::VARIABLE),
            };
            *key = u16::try_from(*number).ok().filter(|it| *it < Self::VARIABLE - 1)? | flag;
        }
        Some(Aim(keys))
    }
}

/// Grants by address.
pub(crate) struct Table {
    grants: Vec<RamGrant>,
    /// For each of `grants`, its position as it was given; and the reverse.
    positions: Vec<u32>,
    by_position: Vec<usize>,
    /// For each prefix of `grants`, the one that ends last: of all, and of the writable ones.
    furthest: Vec<[Option<usize>; 2]>,
    /// By the offset of a parameter, its grant.
    by_param: Vec<Option<usize>>,
    /// That of its grants' keys in an [`Aim`].
    flag: u16,
    /// Whether the `Ram` of any of `grants` does.
    tracks_pages: bool,
    by_address: RunByAddress,
}

/// Grants that many launches share, so that they are sorted only once.
#[derive(Clone)]
pub struct SharedGrants(Arc<Table>);

impl SharedGrants {
    pub fn new(grants: Vec<RamGrant>) -> Self {
        Self(Arc::new(Table::new(grants)))
    }

    pub(crate) fn as_given(&self) -> impl Iterator<Item = &RamGrant> {
        self.0.as_given()
    }
}

fn end(grant: &RamGrant) -> u64 {
    grant.address.saturating_add(grant.len)
}

impl Table {
    fn new(grants: Vec<RamGrant>) -> Table {
        let mut numbered: Vec<(u32, RamGrant)> = (0..).zip(grants).collect();
        numbered.sort_by_key(|(_, grant)| grant.address);
        let (positions, grants): (Vec<u32>, Vec<RamGrant>) = numbered.into_iter().unzip();
        let mut by_position: Vec<usize> = (0..grants.len()).collect();
        by_position.sort_unstable_by_key(|index| positions[*index]);
        let mut best: [Option<usize>; 2] = [None; 2];
        let extend = |(index, grant): (usize, &RamGrant)| {
            for best in &mut best[..1 + usize::from(grant.writable)] {
                if best.is_none_or(|best| end(&grants[best]) < end(grant)) {
                    *best = Some(index);
                }
            }
            best
        };
        let furthest = grants.iter().enumerate().map(extend).collect();
        let mut by_param = Vec::new();
        for (index, param) in grants
            .iter()
            .enumerate()
            .filter_map(|(index, grant)| Some((index, grant.param? as usize)))
        {
            by_param.resize(by_param.len().max(param + 1), None);
            by_param[param] = Some(index);
        }
        Table {
            tracks_pages: grants.iter().any(|grant| grant.ram.tracks_pages()),
            grants,
            positions,
            by_position,
            furthest,
            by_param,
            flag: 0,
            by_address: RunByAddress::default(),
        }
    }

    pub fn of_launch(grants: Vec<RamGrant>, by_address: RunByAddress) -> Table {
        Table { by_address, ..Table::new(grants) }
    }

    /// The table of the further grants that an untraced address may reach.
    #[inline(always)]
    fn exposed(&self) -> Option<&Table> {
        self.by_address.exposed.as_ref().map(|shared| &*shared.0)
    }

    pub(super) fn find_freed(&self) -> Option<&FindFreed<'static>> {
        self.by_address.find_freed.as_deref()
    }

    /// Its own grants, in the order of their positions.
    pub fn as_given(&self) -> impl Iterator<Item = &RamGrant> {
        self.by_position.iter().map(|index| &self.grants[*index])
    }

    #[inline(always)]
    pub fn given(&self, position: u32) -> &RamGrant {
        let (table, position) =
            match (position as usize).checked_sub(self.grants.len()).zip(self.exposed()) {
                Some((position, exposed)) => (exposed, position),
                None => (self, position as usize),
            };
        &table.grants[table.by_position[position]]
    }

    /// None if the reference does not point into this table.
    pub(super) fn position(&self, grant: &RamGrant) -> Option<u32> {
        let among_exposed =
            || Some(self.grants.len() as u32 + self.exposed()?.own_position(grant)?);
        self.own_position(grant).or_else(among_exposed)
    }

    fn own_position(&self, grant: &RamGrant) -> Option<u32> {
        let distance = std::ptr::from_ref(grant).addr().checked_sub(self.grants.as_ptr().addr())?;
        self.positions.get(distance / size_of::<RamGrant>()).copied()
    }

    pub fn tracks_pages(&self) -> bool {
        self.tracks_pages || self.exposed().is_some_and(|exposed| exposed.tracks_pages)
    }

    /// Each grant has its variable's index for a parameter.
    pub fn of_variables(grants: Vec<RamGrant>) -> Table {
        Table { flag: Aim::VARIABLE, ..Table::new(grants) }
    }

    /// The grant with this [`param`](RamGrant::param).
    #[inline(always)]
    pub fn of_param(&self, param: usize) -> Option<&RamGrant> {
        Some(&self.grants[(*self.by_param.get(param)?)?])
    }

    /// For each source of the aim that is of this table's kind, its grant if it has one.
    #[inline(always)]
    fn sources(&self, aim: Aim) -> impl Iterator<Item = Option<&RamGrant>> {
        let keys = aim
            .0
            .into_iter()
            .filter(|key| key & Aim::VARIABLE == self.flag && *key != Aim::NOTHING);
        keys.map(|key| self.of_param(usize::from(key ^ self.flag)))
    }

    #[inline(always)]
    pub(super) fn aimed_at(&self, aim: Aim) -> impl Iterator<Item = &RamGrant> {
        self.sources(aim).flatten()
    }

    /// Whether an access may come from a pointer that has no grant.
    pub(super) fn may_have_no_grant(&self, aim: Option<Aim>) -> bool {
        aim.is_none_or(|aim| self.sources(aim).any(|grant| grant.is_none()))
    }

    /// The only grant that could hold an access at `address`, among those that it may reach.
    #[inline(always)]
    pub(super) fn candidate(
        &self,
        aim: Option<Aim>,
        address: u64,
        writes: bool,
    ) -> Option<&RamGrant> {
        match (aim, self.exposed()) {
            (Some(aim), _) => self
                .aimed_at(aim)
                .filter(|grant| grant.address <= address && (grant.writable || !writes))
                .max_by_key(|grant| end(grant)),
            (None, None) => self.reaching_furthest(address, writes),
            (None, Some(exposed)) => [self, exposed]
                .into_iter()
                .filter_map(|table| table.reaching_furthest(address, writes))
                .max_by_key(|grant| end(grant)),
        }
    }

    #[inline(always)]
    fn count_starting_by(&self, address: u64) -> usize {
        self.grants.partition_point(|grant| grant.address <= address)
    }

    /// Of the grants that start at or before `address`, the one that ends last. If any grant
    /// holds an access at `address`, this one does.
    #[inline(always)]
    fn reaching_furthest(&self, address: u64, writable: bool) -> Option<&RamGrant> {
        let last = self.count_starting_by(address).checked_sub(1)?;
        Some(&self.grants[self.furthest[last][usize::from(writable)]?])
    }

    /// The grant that an access at `address` was most likely meant for, and how far off it is.
    pub(super) fn nearest(&self, address: u64) -> Option<(&RamGrant, u64)> {
        let below = self.reaching_furthest(address, false);
        let above = self.grants.get(self.count_starting_by(address));
        let below = below.map(|grant| (grant, address.saturating_sub(end(grant))));
        let above = above.map(|grant| (grant, grant.address - address));
        let exposed = self.exposed().and_then(|exposed| exposed.nearest(address));
        below.into_iter().chain(above).chain(exposed).min_by_key(|(_, distance)| *distance)
    }
}
