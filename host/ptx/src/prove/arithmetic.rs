//! Operations that are not linear. Each gives a sum where it can, and otherwise a new atom.

use super::knowledge::{Atoms, Bounds, Knowledge, Quotient};
use super::linear::{Atom, Linear};

pub(super) fn window(bits: u32, is_signed: bool) -> Bounds {
    let least = if is_signed { -1 << (bits - 1) } else { 0 };
    (least, least + (1 << bits) - 1)
}

/// A divisor this large comes from keeping the upper half of a product.
const RECIPROCAL_SCALE: i128 = 1 << 16;

/// The best fractions for `numerator / denominator`, each closer than the last, from its continued fraction.
fn convergents(mut numerator: i128, mut denominator: i128) -> impl Iterator<Item = (i128, i128)> {
    let (mut before, mut last) = ((0_i128, 1_i128), (1_i128, 0_i128));
    std::iter::from_fn(move || {
        let whole = numerator.checked_div(denominator)?;
        (numerator, denominator) = (denominator, numerator % denominator);
        (before, last) = (last, (whole * last.0 + before.0, whole * last.1 + before.1));
        Some(last)
    })
}

pub(super) struct Arithmetic<'a> {
    pub atoms: &'a mut Atoms,
    pub known: &'a Knowledge,
    /// Atoms below this are the addresses of views.
    pub bases: Atom,
}

impl Arithmetic<'_> {
    pub fn range(&self, sum: &Linear) -> Option<Bounds> {
        self.known.range(self.atoms, sum)
    }

    /// A sum with the same low bits whose values all lie in `(least, most)`, if there is one.
    pub fn fit(&self, sum: &Linear, bits: u32, (least, most): Bounds) -> Option<Linear> {
        let shift = |(low, high): Bounds| {
            let shift = -(low.checked_sub(least)? >> bits << bits);
            (high.checked_add(shift)? <= most).then_some(shift)
        };
        let plain = self.known.plain_range(self.atoms, sum).and_then(shift);
        sum.clone().offset(plain.or_else(|| shift(self.range(sum)?))?)
    }

    fn constant(&self, sum: &Linear) -> Option<i128> {
        self.range(sum).filter(|(least, most)| least == most).map(|(only, _)| only)
    }

    pub fn product(&mut self, a: &Linear, b: &Linear) -> Option<Linear> {
        match (a.as_constant(), b.as_constant()) {
            (Some(factor), _) => return b.times(factor),
            (_, Some(factor)) => return a.times(factor),
            _ => {}
        }
        let (ours, theirs) = (self.range(a)?, self.range(b)?);
        if ours.0 == ours.1 || theirs.0 == theirs.1 {
            return if ours.0 == ours.1 { b.times(ours.0) } else { a.times(theirs.0) };
        }
        let mut corners = [
            ours.0.checked_mul(theirs.0)?,
            ours.0.checked_mul(theirs.1)?,
            ours.1.checked_mul(theirs.0)?,
            ours.1.checked_mul(theirs.1)?,
        ];
        corners.sort_unstable();
        let is_modest = corners.iter().all(|corner| corner.unsigned_abs() >> 100 == 0);
        is_modest.then(|| {
            self.atoms.fresh((corners[0], corners[3]), (a.zero_bits() + b.zero_bits()).min(64))
        })
    }

    /// The multiples of a positive divisor in a sum, and the rest, if that lies between two more.
    fn divide_exactly(&self, sum: &Linear, divisor: i128) -> Option<(Linear, Linear)> {
        let (whole, rest) = sum.split(|_, factor| factor % divisor == 0);
        let (least, most) = self.range(&rest)?;
        let more =
            Some(least.div_euclid(divisor)).filter(|more| *more == most.div_euclid(divisor))?;
        Some((whole.divided(divisor).offset(more)?, rest.offset(-more * divisor)?))
    }

    /// Rounded down.
    pub fn quotient(&mut self, sum: &Linear, divisor: i128) -> Option<Linear> {
        if let Some((quotient, _)) = self.divide_exactly(sum, divisor) {
            return Some(quotient);
        }
        let (base, rest) = sum.split(|atom, factor| atom < self.bases && factor % divisor == 0);
        let own = Quotient { numerator: rest, divisor };
        // The shift after a multiplication by a reciprocal only finishes that division. Any other quotient of a
        // quotient may be used with either.
        let (quotient, other) = match self.unnested(&own) {
            Some(merged) if merged.divisor / divisor >= RECIPROCAL_SCALE => (merged, None),
            merged => (own, merged),
        };
        let quotient = self.without_reciprocal(&quotient).unwrap_or(quotient);
        let (least, most) = self.range(&quotient.numerator)?;
        let bounds = (least.div_euclid(quotient.divisor), most.div_euclid(quotient.divisor));
        let made = self.atoms.fresh_quotient(quotient, bounds);
        other.iter().for_each(|other| self.atoms.define_as(&made, other));
        base.divided(divisor).plus(1, &made)
    }

    /// `(a / b + c) / d` is `(a + b c) / (b d)`.
    fn unnested(&self, outer: &Quotient) -> Option<Quotient> {
        let &(newest, 1) = outer.numerator.terms.last()? else { return None };
        let inner = self.atoms.quotient(newest)?;
        let (_, rest) = outer.numerator.split(|atom, _| atom == newest);
        let numerator = inner.numerator.plus(inner.divisor, &rest)?;
        Some(Quotient { numerator, divisor: inner.divisor.checked_mul(outer.divisor)? })
    }

    /// The same quotient with small numbers, if it is how a compiler divides by a constant: `m y / 2^k`, where
    /// `m / 2^k` is just above some fraction `p / d`.
    ///
    /// With `error = m d - p 2^k`, `m y / 2^k` is `p y / d + error y / (d 2^k)`. If `0 <= error y < 2^k`, the second
    /// part is below `1 / d`, which cannot carry the first past a whole number.
    fn without_reciprocal(&self, Quotient { numerator, divisor }: &Quotient) -> Option<Quotient> {
        if *divisor < RECIPROCAL_SCALE {
            return None;
        }
        let multiplier = numerator.common_factor_with_constant();
        let y = numerator.clone().divided(multiplier);
        let (0.., most) = self.range(&y)? else { return None };
        convergents(multiplier, *divisor).find_map(|(p, d)| {
            let error = multiplier.checked_mul(d)?.checked_sub(p.checked_mul(*divisor)?)?;
            // A rougher fraction may also be exact for small numbers, but is not the one that the kernel goes on with.
            let is_exact = error >= 0 && error.checked_mul(most.max(64 * d))? < *divisor;
            Some(Quotient { numerator: y.times(p).filter(|_| is_exact && p > 0)?, divisor: d })
        })
    }

    /// From zero up.
    pub fn remainder(&mut self, sum: &Linear, divisor: i128) -> Linear {
        if let Some((_, remainder)) = self.divide_exactly(sum, divisor) {
            return remainder;
        }
        let zero_bits = sum.zero_bits().min(divisor.trailing_zeros());
        let remainder = self.atoms.fresh((0, divisor - 1), zero_bits);
        // The tail of an unrolled loop runs `n & 3` times after `n - (n & 3)`, which must be seen to be a multiple of 4.
        let (_, rest) = sum.split(|atom, factor| atom < self.bases && factor % divisor == 0);
        if let Some((least @ 0.., most)) = self.range(&rest) {
            let multiples = self.atoms.fresh((least / divisor, most / divisor), 0);
            let zero = rest.plus(-divisor, &multiples).and_then(|it| it.plus(-1, &remainder));
            self.atoms.define(&remainder, zero.as_ref().and_then(|it| it.times(-1)));
            self.atoms.define(&remainder, zero);
        }
        remainder
    }

    /// Of true values. Division by zero, and the rounding of negative numbers, are left unknown.
    pub fn divide(&mut self, a: &Linear, b: &Linear, gives_remainder: bool) -> Option<Linear> {
        let (Some((least @ 0.., most)), Some((low @ 1.., high))) = (self.range(a), self.range(b))
        else {
            return None;
        };
        match (low == high, gives_remainder) {
            (true, true) => Some(self.remainder(a, low)),
            (true, false) => self.quotient(a, low),
            (false, true) => Some(self.atoms.fresh((0, most.min(high - 1)), 0)),
            (false, false) => Some(self.atoms.fresh((least / high, most / low), 0)),
        }
    }

    /// Of true values.
    pub fn minimum(&mut self, a: &Linear, b: &Linear) -> Option<Linear> {
        match self.range(&a.plus(-1, b)?)? {
            (_, ..=0) => return Some(a.clone()),
            (0.., _) => return Some(b.clone()),
            _ => {}
        }
        let (ours, theirs) = (self.range(a)?, self.range(b)?);
        let least = self
            .atoms
            .fresh((ours.0.min(theirs.0), ours.1.min(theirs.1)), a.zero_bits().min(b.zero_bits()));
        for operand in [a, b].into_iter().filter(|operand| !operand.terms.is_empty()) {
            self.atoms.define(&least, operand.plus(-1, &least));
        }
        Some(least)
    }

    /// The bits that may be set, and the greatest value as an unsigned number.
    fn possible_bits(&self, sum: &Linear, bits: u32) -> (i128, i128) {
        let all = window(bits, false);
        let fitted = self.fit(sum, bits, all);
        let Some(((least, most), sum)) = fitted.and_then(|sum| Some((self.range(&sum)?, sum)))
        else {
            return (all.1 >> sum.zero_bits() << sum.zero_bits(), all.1);
        };
        // Above the highest bit in which the bounds differ, every value has their bits.
        let varying = (1 << (128 - (least ^ most).leading_zeros()).min(bits)) - 1;
        let possible = ((most | varying) & all.1) >> sum.zero_bits() << sum.zero_bits();
        (
            possible
                & self.bits_of_fields(&sum).unwrap_or(-1)
                & self.bits_apart(&sum).unwrap_or(-1),
            most,
        )
    }

    /// The bits that may be set in a sum whose terms have no bit in common.
    fn bits_apart(&self, sum: &Linear) -> Option<i128> {
        sum.terms.iter().try_fold(
            Some(sum.constant).filter(|it| *it >= 0)?,
            |taken, &(atom, factor)| {
                let own = self.atoms.possible_bits(atom).filter(|_| factor > 0)?;
                // Any other product has carries.
                let bits =
                    own.checked_mul(factor).filter(|_| own == 1 || factor.count_ones() == 1)?;
                (taken & bits == 0).then_some(taken | bits)
            },
        )
    }

    /// The bits that may be set in a sum of parts that are not negative. In `1024 block + 4 thread`, with 128
    /// threads, no carry reaches bit 9.
    fn bits_of_fields(&self, sum: &Linear) -> Option<i128> {
        let mut parts = vec![(sum.constant.trailing_zeros(), sum.constant, sum.constant)];
        for &(atom, factor) in &sum.terms {
            let (least, most) = self.known.plain_range(self.atoms, &Linear::term(atom, factor))?;
            parts.push((factor.trailing_zeros(), least, most));
        }
        parts.sort_unstable();
        // The parts so far add up to at most `total`, and a part may have any bit from its lowest to that of the total.
        let (mut possible, mut total) = (0, 0_i128);
        for (zero_bits, least, most) in
            parts.into_iter().filter(|(_, least, most)| (*least, *most) != (0, 0))
        {
            total = total.checked_add(most).filter(|total| least >= 0 && total >> 100 == 0)?;
            possible |= ((1 << (128 - total.leading_zeros())) - 1) >> zero_bits << zero_bits;
        }
        Some(possible)
    }

    pub fn and(&mut self, a: &Linear, b: &Linear, bits: u32) -> Option<Linear> {
        let (a, b) = if a.as_constant().is_some() { (b, a) } else { (a, b) };
        let ((ours, our_most), (theirs, their_most)) =
            (self.possible_bits(a, bits), self.possible_bits(b, bits));
        if let Some(mask) = self.constant(b).map(|mask| mask & window(bits, false).1) {
            let (start, end) = (mask.trailing_zeros().min(bits), 128 - mask.leading_zeros());
            if let Some(value) = self.constant(a) {
                return Some(Linear::from(value & mask));
            } else if self.range(a) == Some((-1, 0)) {
                // All bits or none, as a compiler spreads one bit to select with it.
                return a.times(-mask);
            } else if ours & !mask == 0 {
                return Some(a.clone());
            } else if mask != 0 && mask.count_ones() == end - start {
                let below_the_end =
                    if end == bits { a.clone() } else { self.remainder(a, 1 << end) };
                return self.quotient(&below_the_end, 1 << start)?.times(1 << start);
            }
        }
        let both = ours & theirs;
        Some(self.atoms.fresh_bits(both, our_most.min(their_most)))
    }

    pub fn or(&mut self, a: &Linear, b: &Linear, bits: u32, is_exclusive: bool) -> Option<Linear> {
        if let Some((a, b)) = a.as_constant().zip(b.as_constant()) {
            return Some(Linear::from(if is_exclusive { a ^ b } else { a | b }));
        }
        let ((ours, our_most), (theirs, their_most)) =
            (self.possible_bits(a, bits), self.possible_bits(b, bits));
        match ours & theirs {
            0 => a.plus(1, b),
            _ => Some(self.atoms.fresh_bits(ours | theirs, our_most + their_most)),
        }
    }
}
