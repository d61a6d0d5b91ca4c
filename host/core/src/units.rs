//! Sizes and durations as people type and read them.

use std::fmt;
use std::time::Duration;

use bytesize::ByteSize;
use warpcell_device::{Result, error};

use crate::quoted;

/// Reads `4096`, `512MiB` or `1.5 GB`.
pub fn parse_size(text: &str) -> Result<u64> {
    let plain = text.trim().replace('_', "");
    if let Ok(bytes) = plain.parse() {
        return Ok(bytes);
    }
    let has_unit = plain.ends_with(|last: char| last.is_ascii_alphabetic());
    match plain.parse::<ByteSize>() {
        // The parser saturates instead of failing.
        Ok(size) if has_unit && size.as_u64() < u64::MAX => Ok(size.as_u64()),
        _ => Err(error!(
            BadInput,
            "{} is not a size below 16 EiB, such as 4096, 512MiB or 2 GB",
            quoted(text)
        )),
    }
}

/// Reads `1.5s`, `200 ms` or `1m 30s`. A bare number is seconds.
pub fn parse_duration(text: &str) -> Result<Duration> {
    let plain = text.trim();
    let duration = match plain.parse::<f64>() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(plain).ok(),
    };
    duration.filter(|duration| !duration.is_zero()).ok_or_else(|| {
        error!(BadInput, "{} is not a duration above zero, such as 200ms, 1.5s or 2m", quoted(text))
    })
}

/// Shows a byte count exactly, in the largest unit that divides it.
#[derive(Clone, Copy)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let units = [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")];
        match units.iter().find(|(shift, _)| self.0 != 0 && self.0.trailing_zeros() >= *shift) {
            Some((shift, unit)) => write!(f, "{} {unit}", self.0 >> shift),
            None => write!(f, "{} B", self.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_as_people_type_them() {
        for (text, bytes) in [
            ("4096", 4096),
            ("1_000_000", 1_000_000),
            ("512MiB", 512 << 20),
            (" 512 mib ", 512 << 20),
            ("2 GB", 2_000_000_000),
            ("1.5GiB", 3 << 29),
            ("64k", 64_000),
            ("7 B", 7),
        ] {
            assert_eq!(parse_size(text), Ok(bytes), "{text}");
        }
        for text in ["", "-1", "1.5", "lots", "1 parsec", "99999999 PiB", "99999999999999999999"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }

    #[test]
    fn durations_as_people_type_them() {
        for (text, millis) in
            [("1.5s", 1500), ("200 ms", 200), ("2", 2000), ("0.25", 250), ("1m 30s", 90_000)]
        {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "0", "0s", "-1s", "inf", "nan", "1e300", "soon"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_shown_size_reads_back() {
        for bytes in [0, 1, 1000, 1 << 10, 3 << 20, (1 << 30) + 1, 5 << 40] {
            assert_eq!(parse_size(&Size(bytes).to_string()), Ok(bytes));
        }
    }
}
