//! Compares outputs with what is expected of them.

use half::{bf16, f16};
use warpcell_core::quoted;
use warpcell_device::{Error, Result, ensure, error};

use crate::call::Source;
use crate::{Array, DType, Output};

/// The element of an output that is furthest outside its tolerance.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Mismatch {
    /// The output's name.
    pub output: String,
    /// How many of its elements are outside.
    pub count: u64,
    /// The worst one's place in each dimension.
    pub index: Vec<u64>,
    /// What the job gave there.
    pub actual: f64,
    /// What it should have.
    pub expected: f64,
}

/// What one output should be.
#[derive(Clone)]
pub(crate) struct Expected {
    pub output: String,
    pub array: Array,
    /// Whether the array is only bytes, whose type and shape nobody has given.
    pub is_raw: bool,
}

impl Expected {
    /// The output as plain bytes, if it is to be compared as that. The job chooses its own dtype, so raw bytes are
    /// never read as that type, in which they might all be NaN.
    fn bytes_of(&self, actual: &Array) -> Option<Array> {
        let is_float = matches!(actual.dtype(), DType::F8E4M3 | DType::F8E5M2);
        let needs_bytes = self.is_raw && (is_float || actual.shape() != self.array.shape());
        needs_bytes.then(|| actual.reinterpreted(DType::U8, self.array.shape()).ok())?
    }
}

/// Why a job fails its grading.
pub(crate) struct Wrong {
    pub error: Error,
    /// The worst element, unless an output is missing or has another shape.
    pub mismatch: Option<Mismatch>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Tolerance {
    pub relative: Option<f64>,
    pub absolute: Option<f64>,
}

impl Tolerance {
    pub fn check(self) -> Result<()> {
        for given in [self.relative, self.absolute].into_iter().flatten() {
            ensure!(
                given.is_finite() && given >= 0.0,
                BadInput,
                "a tolerance is a number from 0 up, not {given}"
            );
        }
        Ok(())
    }

    /// How far outside an element is, if it is.
    fn excess(self, actual: Number, expected: Number) -> Option<f64> {
        let distance = match (actual, expected, actual.value(), expected.value()) {
            (Number::Whole(a), Number::Whole(b), ..) => (a - b).abs() as f64,
            (.., a, b) if a == b || (a.is_nan() && b.is_nan()) => return None,
            (.., a, b) if !a.is_finite() || !b.is_finite() => return Some(f64::INFINITY),
            (.., a, b) => (a - b).abs(),
        };
        // The job chooses its own dtype, so that has no say.
        let defaults = if let Number::Whole(_) = expected { (0.0, 0.0) } else { (1e-5, 1e-8) };
        let allowed = self.relative.unwrap_or(defaults.0) * expected.value().abs()
            + self.absolute.unwrap_or(defaults.1);
        (distance > allowed).then_some(distance - allowed)
    }
}

#[derive(Clone, Copy)]
enum Number {
    Whole(i128),
    Real(f64),
}

impl Number {
    fn value(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Real(real) => real,
        }
    }
}

fn numbers(dtype: DType, bytes: &[u8]) -> impl Iterator<Item = Number> {
    use DType::*;
    bytes.chunks_exact(dtype.size()).map(move |element| {
        let bits = element.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte));
        let spare = 64 - 8 * element.len();
        Number::Real(match dtype {
            Bool => return Number::Whole((bits != 0).into()),
            U8 | U16 | U32 | U64 => return Number::Whole(bits.into()),
            I8 | I16 | I32 | I64 => return Number::Whole(((bits << spare) as i64 >> spare).into()),
            F8E4M3 if bits & 0x7f == 0x7f => f64::NAN,
            // As a half with the same digits, whose exponent is 8 too low.
            F8E4M3 => {
                f16::from_bits(((bits & 0x80) << 8 | (bits & 0x7f) << 7) as u16).to_f64() * 256.0
            }
            F8E5M2 => f16::from_bits((bits << 8) as u16).to_f64(),
            F16 => f16::from_bits(bits as u16).to_f64(),
            BF16 => bf16::from_bits(bits as u16).to_f64(),
            F32 => f32::from_bits(bits as u32).into(),
            F64 => f64::from_bits(bits),
        })
    })
}

/// The shapes are equal. With the mismatch comes how far outside it is.
fn compare(
    name: &str,
    actual: &Array,
    expected: &Array,
    tolerance: Tolerance,
) -> Option<(f64, Mismatch)> {
    // Equal bytes are the usual case for a large array, and far quicker to compare than numbers.
    if actual == expected {
        return None;
    }
    let pairs =
        numbers(actual.dtype(), actual.bytes()).zip(numbers(expected.dtype(), expected.bytes()));
    let outside =
        (0_u64..).zip(pairs).filter_map(|(at, (a, b))| Some((tolerance.excess(a, b)?, at, a, b)));
    let mut count = 0;
    let (excess, mut at, a, b) = outside
        .inspect(|_| count += 1)
        .reduce(|worst, next| if next.0 > worst.0 { next } else { worst })?;
    let mut index = actual.shape().to_vec();
    for extent in index.iter_mut().rev() {
        (*extent, at) = (at % *extent, at / *extent);
    }
    Some((
        excess,
        Mismatch { output: name.into(), count, index, actual: a.value(), expected: b.value() },
    ))
}

/// Whether a kernel or a function that does nothing with these arguments would pass. Then a pass says nothing.
pub(crate) fn would_pass_idle(
    arguments: &[Source],
    is_poisoned: bool,
    expected: &[Expected],
    tolerance: Tolerance,
) -> bool {
    let is_met = |expected: &Expected, argument: &Source| {
        let mut wanted = numbers(expected.array.dtype(), expected.array.bytes());
        match argument {
            Source::Out(name, ..) if *name == expected.output && !is_poisoned => {
                wanted.all(|number| tolerance.excess(Number::Whole(0), number).is_none())
            }
            Source::InOut(name, given) if *name == expected.output => {
                let mut pairs = numbers(given.dtype(), given.bytes()).zip(wanted);
                pairs.all(|(given, wanted)| tolerance.excess(given, wanted).is_none())
            }
            _ => false,
        }
    };
    let is_met_at_start =
        |it: &Expected| !it.is_raw && arguments.iter().any(|argument| is_met(it, argument));
    !expected.is_empty() && expected.iter().all(is_met_at_start)
}

pub(crate) fn grade(output: &Output, expected: &[Expected], tolerance: Tolerance) -> Option<Wrong> {
    let mut mismatches = Vec::new();
    for expected in expected {
        let (name, wanted) = (&expected.output, expected.array.shape());
        let actual = match output.array(name) {
            Ok(actual) => actual,
            Err(error) => {
                return Some(Wrong { error: error!(Mismatch, "{error}"), mismatch: None });
            }
        };
        if let Some(bytes) = expected.bytes_of(actual) {
            mismatches.extend(compare(name, &bytes, &expected.array, Tolerance::default()));
        } else if actual.shape() == wanted {
            mismatches.extend(compare(name, actual, &expected.array, tolerance));
        } else {
            let given = actual.shape();
            let error =
                error!(Mismatch, "output {} has the shape {given:?}, not {wanted:?}", quoted(name));
            return Some(Wrong { error, mismatch: None });
        }
    }
    let (_, worst) = mismatches.into_iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let Mismatch { output, count, index, actual, expected } = &worst;
    let error = error!(
        Mismatch,
        "output {} is wrong in {count} of its elements; the worst, at {index:?}, is {actual:?} and not {expected:?}",
        quoted(output)
    );
    Some(Wrong { error, mismatch: Some(worst) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Element;

    fn worst<A: Element, B: Element>(
        actual: &[A],
        expected: &[B],
        atol: Option<f64>,
    ) -> Option<(u64, Vec<u64>)> {
        let shape = [2, actual.len() as u64 / 2];
        let arrays = (
            Array::from_slice(&shape, actual).unwrap(),
            Array::from_slice(&shape, expected).unwrap(),
        );
        compare("x", &arrays.0, &arrays.1, Tolerance { relative: None, absolute: atol })
            .map(|(_, it)| (it.count, it.index))
    }

    #[test]
    fn the_worst_is_the_furthest_outside_its_own_tolerance() {
        assert_eq!(
            worst(&[1e6_f32, 1.5, 3.0, 1.0], &[1e6 + 9.0, 1.0, 1.0, 1.0], None),
            Some((2, vec![1, 0]))
        );
        assert_eq!(worst(&[1.5_f32, 1.0], &[1.0, 1.0], Some(0.5)), None);
    }

    #[test]
    fn only_the_same_thing_matches_what_is_not_finite() {
        let (nan, infinity) = (f64::NAN, f64::INFINITY);
        assert_eq!(worst(&[nan, infinity], &[nan, infinity], None), None);
        assert_eq!(
            worst(&[9.0, nan, 1.0, -infinity], &[1.0, 1.0, infinity, infinity], Some(1e300)),
            Some((3, vec![0, 1]))
        );
    }

    #[test]
    fn integers_are_exact() {
        assert_eq!(worst(&[1e6 + 1.0, 1.0], &[1_000_000_u32, 1], None), Some((1, vec![0, 0])));
        assert_eq!(worst(&[u64::MAX, u64::MAX - 1], &[u64::MAX; 2], None), Some((1, vec![1, 0])));
        assert_eq!(worst(&[-1_i8, 1], &[255_u8, 1], None), Some((1, vec![0, 0])));
    }

    #[test]
    fn small_floats_have_their_values() {
        let values = |dtype, bytes: &[u8]| Vec::from_iter(numbers(dtype, bytes).map(Number::value));
        assert_eq!(values(DType::F8E4M3, &[0x38, 0xfe, 0x01]), [1.0, -448.0, 1.0 / 512.0]);
        assert_eq!(values(DType::F8E5M2, &[0x3c, 0x7b]), [1.0, 57344.0]);
        assert_eq!(values(DType::BF16, &[0x80, 0xbf]), [-1.0]);
    }
}
