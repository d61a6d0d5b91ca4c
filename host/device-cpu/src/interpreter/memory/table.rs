use warpcell_ptx::flat::{MAX_SOURCES, Source};

use crate::interpreter::RamGrant;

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
}

fn end(grant: &RamGrant) -> u64 {
    grant.address.saturating_add(grant.len)
}

impl Table {
    pub fn new(grants: Vec<RamGrant>) -> Table {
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
        Table { grants, positions, by_position, furthest, by_param, flag: 0 }
    }

    #[inline(always)]
    pub fn given(&self, position: u32) -> &RamGrant {
        &self.grants[self.by_position[position as usize]]
    }

    /// None if the reference does not point into this table.
    pub(super) fn position(&self, grant: &RamGrant) -> Option<u32> {
        let distance = std::ptr::from_ref(grant).addr().checked_sub(self.grants.as_ptr().addr())?;
        self.positions.get(distance / size_of::<RamGrant>()).copied()
    }

    pub fn tracks_pages(&self) -> bool {
        self.grants.iter().any(|grant| grant.ram.tracks_pages())
    }

    /// Each grant has its variable's index for a parameter.
    pub fn of_variables(grants: Vec<RamGrant>) -> Table {
        Table { flag: Aim::VARIABLE, ..Table::new(grants) }
    }

    #[inline(always)]
    pub(super) fn aimed_at(&self, aim: Aim) -> impl Iterator<Item = &RamGrant> {
        let keys = aim
            .0
            .into_iter()
            .filter(|key| key & Aim::VARIABLE == self.flag && *key != Aim::NOTHING);
        keys.filter_map(|key| {
            Some(&self.grants[(*self.by_param.get(usize::from(key ^ self.flag))?)?])
        })
    }

    #[inline(always)]
    fn count_starting_by(&self, address: u64) -> usize {
        self.grants.partition_point(|grant| grant.address <= address)
    }

    /// Of the grants that start at or before `address`, the one that ends last. If any grant
    /// holds an access at `address`, this one does.
    #[inline(always)]
    pub(super) fn reaching_furthest(&self, address: u64, writable: bool) -> Option<&RamGrant> {
        let last = self.count_starting_by(address).checked_sub(1)?;
        Some(&self.grants[self.furthest[last][usize::from(writable)]?])
    }

    /// The grant that an access at `address` was most likely meant for, and how far off it is.
    pub(super) fn nearest(&self, address: u64) -> Option<(&RamGrant, u64)> {
        let below = self.reaching_furthest(address, false);
        let above = self.grants.get(self.count_starting_by(address));
        let below = below.map(|grant| (grant, address.saturating_sub(end(grant))));
        let above = above.map(|grant| (grant, grant.address - address));
        below.into_iter().chain(above).min_by_key(|(_, distance)| *distance)
    }
}
