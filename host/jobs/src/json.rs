//! Writes JSON that is safe to show on a terminal. It goes out as it is made, since escapes can make a plugin's text
//! six times as long.

use std::io::{self, Write};

use serde::Serialize;
use serde_json::Serializer;
use serde_json::ser::Formatter;

/// Whether a character can move the cursor, start an escape sequence or reorder what is shown.
pub fn is_hazard(character: char) -> bool {
    let is_bidi_control = matches!(
        character,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
    );
    let is_separator = matches!(character, '\u{2028}' | '\u{2029}');
    (character.is_control() && character != '\t') || is_bidi_control || is_separator
}

/// Writes a value on one line, with no end. It parses to the same value, but holds no hazard as it stands.
pub fn write(out: &mut dyn Write, value: &impl Serialize) -> io::Result<()> {
    let formatter = SafeFormatter { depth: 0, has_outer_braces: true };
    Ok(value.serialize(&mut Serializer::with_formatter(out, formatter))?)
}

/// Writes an object without its braces, so that it can be a part of a larger one.
pub fn write_members(out: &mut dyn Write, object: &impl Serialize) -> io::Result<()> {
    let formatter = SafeFormatter { depth: 0, has_outer_braces: false };
    Ok(object.serialize(&mut Serializer::with_formatter(out, formatter))?)
}

struct SafeFormatter {
    /// How many objects are open.
    depth: usize,
    has_outer_braces: bool,
}

impl SafeFormatter {
    fn brace<W: ?Sized + Write>(&self, out: &mut W, brace: &[u8]) -> io::Result<()> {
        if self.depth > 0 || self.has_outer_braces { out.write_all(brace) } else { Ok(()) }
    }
}

impl Formatter for SafeFormatter {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        let mut written = 0;
        for (at, hazard) in text.char_indices().filter(|(_, character)| is_hazard(*character)) {
            write!(out, "{}\\u{:04x}", &text[written..at], u32::from(hazard))?;
            written = at + hazard.len_utf8();
        }
        out.write_all(&text.as_bytes()[written..])
    }

    fn begin_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.brace(out, b"{")?;
        self.depth += 1;
        Ok(())
    }

    fn end_object<W: ?Sized + Write>(&mut self, out: &mut W) -> io::Result<()> {
        self.depth -= 1;
        self.brace(out, b"}")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn json_keeps_its_meaning_and_loses_its_hazards() {
        const HOSTILE: &str = "a\x1b[2J\r\n\x7f\u{9b}b\u{202e}\u{2066}c";
        let (value, mut text) = (json!({ HOSTILE: HOSTILE }), Vec::new());
        write(&mut text, &value).unwrap();
        assert!(text.iter().all(u8::is_ascii_graphic));
        assert_eq!(serde_json::from_slice::<Value>(&text).unwrap(), value);
    }

    #[test]
    fn members_lose_only_the_outer_braces() {
        let mut text = Vec::new();
        write_members(&mut text, &json!({"a": {}, "b": [{"c": 1}]})).unwrap();
        assert_eq!(text, br#""a":{},"b":[{"c":1}]"#);
    }
}
