//! Keeps what is costly to make, for the next few jobs.

use std::collections::VecDeque;

use crate::Result;

const MAX_KEPT: usize = 16;

/// The things that were last made, by what each was made from.
pub(crate) struct Recent<K, T>(VecDeque<(K, T)>);

impl<K: PartialEq, T: Clone> Recent<K, T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn get_or_make(&mut self, key: K, make: impl FnOnce() -> Result<T>) -> Result<T> {
        let known = self.0.iter().position(|(known, _)| *known == key);
        let made =
            known.and_then(|at| self.0.remove(at)).map_or_else(make, |(_, made)| Ok(made))?;
        self.0.push_front((key, made.clone()));
        self.0.truncate(MAX_KEPT);
        Ok(made)
    }
}
