//! Makes text from plugins and files safe to show on a terminal.

use std::fmt::{self, Display, Write};

use warpcell_jobs::json::is_hazard;

/// Text that stays on one line. It is escaped as it is written, since that can make it six times as long.
pub struct Line<T>(pub T);

impl<T: Display> Display for Line<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(Escaping(f), "{}", self.0)
    }
}

struct Escaping<W>(W);

impl<W: Write> Write for Escaping<W> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|character| match is_hazard(character) {
            true => write!(self.0, "{}", character.escape_default()),
            false => self.0.write_char(character),
        })
    }
}

pub fn line(text: &str) -> String {
    Line(text).to_string()
}

/// Text that may span lines. Later lines are indented, so none can pass for a message of its own.
pub fn paragraph(text: &str) -> String {
    text.lines().map(line).collect::<Vec<_>>().join("\n  ")
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "a\x1b[2J\r\n\x7f\u{9b}\u{202e}\u{2066}";

    #[test]
    fn hazards_are_spelled_out_and_other_text_is_kept() {
        assert_eq!(line(HOSTILE), r"a\u{1b}[2J\r\n\u{7f}\u{9b}\u{202e}\u{2066}");
        assert_eq!(line("größe\t温度 \"x\""), "größe\t温度 \"x\"");
    }

    #[test]
    fn later_lines_are_indented() {
        assert_eq!(paragraph("one\r\ntwo\x07\n"), "one\n  two\\u{7}");
    }
}
