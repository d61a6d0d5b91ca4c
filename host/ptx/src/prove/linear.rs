//! Sums of unknown integers with constant factors. The arithmetic is exact, or gives nothing.

use smallvec::SmallVec;

/// An unknown integer, by its position in [`Atoms`](super::knowledge::Atoms).
pub(super) type Atom = u32;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Linear {
    pub constant: i128,
    /// In the order of their atoms. No factor is zero.
    pub terms: SmallVec<[(Atom, i128); 4]>,
}

/// The number of least size that has the same low `bits` bits.
fn wrap(number: i128, bits: u32) -> i128 {
    number << (128 - bits) >> (128 - bits)
}

/// 1 if all of the numbers are zero.
fn greatest_divisor(numbers: impl Iterator<Item = i128>) -> i128 {
    let gcd = |mut a: u128, mut b: u128| {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    };
    numbers.map(i128::unsigned_abs).fold(0, gcd).max(1).try_into().unwrap_or(1)
}

impl From<i128> for Linear {
    fn from(constant: i128) -> Self {
        Linear { constant, terms: SmallVec::new() }
    }
}

impl Linear {
    pub fn term(atom: Atom, factor: i128) -> Linear {
        Linear {
            constant: 0,
            terms: [(atom, factor)].into_iter().filter(|_| factor != 0).collect(),
        }
    }

    pub fn as_constant(&self) -> Option<i128> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn factor(&self, atom: Atom) -> i128 {
        self.terms.iter().find(|(known, _)| *known == atom).map_or(0, |(_, factor)| *factor)
    }

    /// `self + times * other`.
    pub fn plus(&self, times: i128, other: &Linear) -> Option<Linear> {
        let mut sum = self.clone().offset(other.constant.checked_mul(times)?)?;
        for (atom, factor) in &other.terms {
            let added = factor.checked_mul(times)?;
            match sum.terms.binary_search_by_key(atom, |(known, _)| *known) {
                Ok(at) => sum.terms[at].1 = sum.terms[at].1.checked_add(added)?,
                Err(at) => sum.terms.insert(at, (*atom, added)),
            }
        }
        sum.terms.retain(|(_, factor)| *factor != 0);
        Some(sum)
    }

    pub fn offset(mut self, by: i128) -> Option<Linear> {
        self.constant = self.constant.checked_add(by)?;
        Some(self)
    }

    pub fn times(&self, factor: i128) -> Option<Linear> {
        Linear::default().plus(factor, self)
    }

    /// One with small factors that has the same low `bits` bits.
    pub fn wrapped(mut self, bits: u32) -> Linear {
        self.constant = wrap(self.constant, bits);
        self.terms.retain(|(_, factor)| {
            *factor = wrap(*factor, bits);
            *factor != 0
        });
        self
    }

    /// The terms that pass a test, and all the rest.
    pub fn split(&self, test: impl Fn(Atom, i128) -> bool) -> (Linear, Linear) {
        let (passed, rest) =
            self.terms.iter().copied().partition(|(atom, factor)| test(*atom, *factor));
        (Linear { constant: 0, terms: passed }, Linear { constant: self.constant, terms: rest })
    }

    /// Divides each number by a positive one, which divides every factor. The constant rounds down.
    pub fn divided(mut self, divisor: i128) -> Linear {
        self.constant = self.constant.div_euclid(divisor);
        self.terms.iter_mut().for_each(|(_, factor)| *factor /= divisor);
        self
    }

    /// The greatest divisor of all factors; 1 if there are none.
    pub fn common_factor(&self) -> i128 {
        greatest_divisor(self.terms.iter().map(|(_, factor)| *factor))
    }

    pub fn common_factor_with_constant(&self) -> i128 {
        greatest_divisor(self.terms.iter().map(|(_, factor)| *factor).chain([self.constant]))
    }

    /// How many low bits are zero in each of its values, as far as 64.
    pub fn zero_bits(&self) -> u32 {
        self.terms
            .iter()
            .fold(self.constant, |all, (_, factor)| all | factor)
            .trailing_zeros()
            .min(64)
    }
}
