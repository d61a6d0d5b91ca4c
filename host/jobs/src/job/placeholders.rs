//! Puts a combination's values in the place of each `{KEY}` in a job's strings.

use super::matrix::{Combination, refuse};
use crate::Result;
use crate::exact::Exact;
use crate::lines::MAX_LINE_BYTES;

pub(super) struct Filler<'a> {
    pub combination: &'a Combination,
    /// The bytes that it may still add.
    room: usize,
    /// The first name in braces that is no key of the combination.
    pub first_unknown: Option<String>,
}

/// Other text in braces, such as JSON or a C initializer, is no placeholder.
fn is_a_name(text: &str) -> bool {
    text.starts_with(char::is_alphabetic)
        && text.chars().all(|c| c.is_alphanumeric() || "_.-".contains(c))
}

impl<'a> Filler<'a> {
    pub fn new(combination: &'a Combination) -> Self {
        Filler { combination, room: MAX_LINE_BYTES, first_unknown: None }
    }

    pub fn fill(&mut self, value: &mut Exact) -> Result<()> {
        match value {
            Exact::Null | Exact::Word(_) => {}
            Exact::Text(text) => {
                let filled = self.filled(text)?;
                // A string that is nothing else becomes the value itself, which may be a number or a list.
                let key = text.strip_prefix('{').and_then(|rest| rest.strip_suffix('}'));
                *value = key
                    .and_then(|key| self.combination.get(key))
                    .cloned()
                    .unwrap_or(Exact::Text(filled));
            }
            Exact::List(items) => items.iter_mut().try_for_each(|item| self.fill(item))?,
            Exact::Object(members) => {
                for (name, mut member) in std::mem::take(members) {
                    self.fill(&mut member)?;
                    members.insert(self.filled(&name)?, member);
                }
            }
        }
        Ok(())
    }

    fn filled(&mut self, text: &str) -> Result<String> {
        let mut pieces = text.split('{');
        let mut filled = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let braced = piece.split_once('}');
            let known = |(key, rest)| Some((self.combination.get(key)?.to_string(), rest));
            let Some((value, rest)) = braced.and_then(known) else {
                if let Some((name, _)) = braced.filter(|(name, _)| is_a_name(name)) {
                    self.first_unknown.get_or_insert_with(|| name.into());
                }
                filled.extend(["{", piece]);
                continue;
            };
            let Some(room) = self.room.checked_sub(value.len()) else {
                return refuse("its values add more than 1 MiB to the job");
            };
            self.room = room;
            filled.extend([&value, rest]);
        }
        Ok(filled)
    }
}
