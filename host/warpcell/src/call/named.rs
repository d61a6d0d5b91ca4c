//! Lists of named things, which keep the order in which they were given.

use warpcell_core::{choices, quoted};
use warpcell_device::{self as inner, error};

/// Sets a name's value, and keeps its place if it had one.
pub(super) fn put<T>(named: &mut Vec<(String, T)>, name: String, value: T) {
    match named.iter_mut().find(|(known, _)| *known == name) {
        Some((_, old)) => *old = value,
        None => named.push((name, value)),
    }
}

/// Finds a name, or says what `things` there are.
pub(super) fn find<'a, T>(
    named: &'a [(String, T)],
    name: &str,
    thing: &str,
) -> inner::Result<&'a T> {
    named.iter().find(|(known, _)| known == name).map(|(_, value)| value).ok_or_else(|| {
        let hint = choices(name, named.iter().map(|(known, _)| known.as_str()));
        error!(NotFound, "there is no {thing} {}; {hint}", quoted(name))
    })
}
