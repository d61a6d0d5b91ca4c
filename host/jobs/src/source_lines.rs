//! Quotes the lines that a failure's message points to. They come from the job's own code, and never from a file that the message
//! names: a plugin chooses that text.

use std::collections::HashSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use warpcell::Array;

use crate::Source;
use crate::data::{Contents, has_extension};

const MAX_LINES: usize = 4;
const MAX_LINE_BYTES: usize = 300;

#[derive(Serialize, Deserialize)]
pub struct SourceLine {
    pub file: String,
    pub line: usize,
    pub text: String,
}

/// The sources and headers of one job.
#[derive(Default)]
pub(crate) struct Texts(Vec<(PathBuf, Array)>);

impl Texts {
    pub fn of(sources: &[Source], contents: &[Contents]) -> Texts {
        let is_text = |source: &Source| {
            matches!(source, Source::Kernels(_) | Source::Program(_) | Source::Given(..))
        };
        let texts = sources.iter().zip(contents).filter(|(source, _)| is_text(source));
        Texts(texts.map(|(source, contents)| (source.path(), contents.array.clone())).collect())
    }

    /// In the order in which the message names them.
    pub fn quoted_by(&self, message: &str) -> Vec<SourceLine> {
        let mut places = Vec::new();
        for (position, (path, _)) in self.0.iter().enumerate() {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            // A report and clang write `k.cu:5`, and NVRTC writes `k.cu(5)`.
            let mut marks = vec![format!("{name}:"), format!("{name}(")];
            marks.extend(has_extension(path, "ptx").then(|| "line ".into()));
            for (at, mark) in marks.iter().flat_map(|mark| message.match_indices(mark.as_str())) {
                let is_whole_name =
                    !message[..at].ends_with(|it: char| it.is_alphanumeric() || it == '_');
                let digits =
                    message[at + mark.len()..].split(|it: char| !it.is_ascii_digit()).next();
                let number = digits
                    .and_then(|digits| digits.parse::<usize>().ok())
                    .filter(|_| is_whole_name);
                places.extend(number.map(|number| (at, position, number)));
            }
        }
        places.sort_unstable();
        let mut seen = HashSet::new();
        let distinct =
            places.into_iter().filter(|(_, position, number)| seen.insert((*position, *number)));
        distinct
            .take(MAX_LINES)
            .filter_map(|(_, position, number)| self.line(position, number))
            .collect()
    }

    fn line(&self, position: usize, line: usize) -> Option<SourceLine> {
        let (path, text) = &self.0[position];
        let bytes =
            text.bytes().split(|byte| *byte == b'\n').nth(line.checked_sub(1)?)?.trim_ascii();
        let text = String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_LINE_BYTES)]).into_owned();
        Some(SourceLine { file: path.display().to_string(), line, text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lines_of_the_jobs_own_code_are_quoted() {
        let text =
            Array::from_slice(&[13], b"one\n  two\r\nend".first_chunk::<13>().unwrap()).unwrap();
        let texts = Texts(vec![("src/k.cu".into(), text.clone()), ("p.ptx".into(), text)]);
        for (message, expected) in [
            ("at (k.cu:2), and /a/k.cu:1:7 and k.cu:2", &["src/k.cu:2 two", "src/k.cu:1 one"][..]),
            ("k.cu(1): error", &["src/k.cu:1 one"]),
            ("PTX line 2", &["p.ptx:2 two"]),
            ("kk.cu:1 /etc/passwd:1 k.cu:0 k.cu:9 k.cu:99999999999999999999999 k.cu:", &[]),
        ] {
            let lines = texts
                .quoted_by(message)
                .into_iter()
                .map(|it| format!("{}:{} {}", it.file, it.line, it.text));
            assert_eq!(Vec::from_iter(lines), expected);
        }
    }
}
