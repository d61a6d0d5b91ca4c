//! Finds the keys that each job was swept over, and puts their values in order. Verdicts come in the order in which jobs end.

use indexmap::{IndexMap, IndexSet};
use serde::Serialize;

use super::row::Row;

#[derive(Serialize)]
pub(super) struct Sweep {
    id: String,
    /// Each key with its values.
    keys: Vec<(String, Vec<String>)>,
}

/// Sorts the rows, and gives a sweep for each job that has a matrix.
pub(super) fn arrange(rows: &mut [Row]) -> Vec<Sweep> {
    rows.sort_by_cached_key(|row| {
        (
            row.line,
            row.id.clone(),
            Vec::from_iter(row.matrix.iter().map(|(_, value)| place_of(value))),
        )
    });
    let mut by_id: IndexMap<&str, IndexMap<&str, IndexSet<&str>>> = IndexMap::new();
    for row in &*rows {
        for (key, value) in &row.matrix {
            by_id.entry(&row.id).or_default().entry(key).or_default().insert(value);
        }
    }
    let in_order = |(key, values): (&str, IndexSet<&str>)| {
        let mut values = Vec::from_iter(values.into_iter().map(String::from));
        values.sort_by_cached_key(|value| place_of(value));
        (key.into(), values)
    };
    let sweep = |(id, keys): (&str, IndexMap<_, _>)| Sweep {
        id: id.into(),
        keys: keys.into_iter().map(in_order).collect(),
    };
    by_id.into_iter().map(sweep).collect()
}

/// Values sort by the text before their last number, and then by that: `-1`, `TILE=8` before `TILE=16`, or `cpu:h100:64MiB`.
fn place_of(value: &str) -> (String, Option<i64>, String) {
    let number = |text: &str| {
        text.parse::<f64>().ok().or_else(|| Some(warpcell::parse_size(text).ok()? as f64))
    };
    let digits = |character: char| character.is_ascii_digit();
    let after_a_mark = value.rfind([':', '=']).map_or(0, |at| at + 1);
    let before_digits =
        value.rfind(digits).map(|last| value[..last].trim_end_matches(digits).len());
    let of_digits =
        |at: usize| Some((at, value[at..].split(|it| !digits(it)).next()?.parse().ok()?));
    let found = number(&value[after_a_mark..])
        .map(|it| (after_a_mark, it))
        .or_else(|| of_digits(before_digits?));
    let (start, number) =
        found.map_or((value.len(), None), |(at, number)| (at, Some(sortable(number))));
    (value[..start].into(), number, value.into())
}

/// An integer that sorts as the float does.
fn sortable(number: f64) -> i64 {
    let magnitude = number.abs().to_bits() as i64;
    if number < 0.0 { -magnitude } else { magnitude }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_sort_by_their_numbers() {
        for values in [
            &["-2", "-0.5", "0", "1e-3", "9", "10"][..],
            &["TILE=8", "TILE=16"],
            &["cpu:h100:512KiB", "cpu:h100:64MiB", "cpu:h100:1GiB"],
            &["case2.npy", "case10.npy", "other", "é"],
            &["false", "true"],
        ] {
            assert!(values.is_sorted_by_key(|value| place_of(value)), "{values:?}");
        }
    }
}
