//! Cuts a file of jobs into lines, as they come.

use std::io::{self, BufRead, BufReader, Read};

pub(crate) const MAX_LINE_BYTES: usize = 1 << 20;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// The lines that are not blank, each with its number. One that is too long is cut just past the limit.
pub struct JobLines<R> {
    reader: BufReader<R>,
    number: u64,
}

impl<R: Read> JobLines<R> {
    pub fn new(reader: R) -> Self {
        Self { reader: BufReader::new(reader), number: 0 }
    }

    fn read_line(&mut self) -> io::Result<Option<(u64, Vec<u8>)>> {
        if self.number == 0
            && let Some(mistake) = mistake_of_the_whole(self.reader.fill_buf()?)
        {
            return Err(io::Error::new(io::ErrorKind::InvalidData, mistake));
        }
        loop {
            let mut line = Vec::new();
            let mut limited = self.reader.by_ref().take(MAX_LINE_BYTES as u64 + 1);
            if limited.read_until(b'\n', &mut line)? == 0 {
                return Ok(None);
            }
            self.number += 1;
            if line.len() > MAX_LINE_BYTES {
                if !line.ends_with(b"\n") {
                    self.reader.skip_until(b'\n')?;
                }
                return Ok(Some((self.number, line)));
            }
            let text = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&line).trim_ascii();
            if !text.is_empty() {
                return Ok(Some((self.number, text.to_vec())));
            }
        }
    }
}

impl<R: Read> Iterator for JobLines<R> {
    type Item = io::Result<(u64, Vec<u8>)>;

    fn next(&mut self) -> Option<Self::Item> {
        self.read_line().transpose()
    }
}

/// Knows by its start a file that was saved in another form, each of whose lines would fail for no clear reason.
fn mistake_of_the_whole(start: &[u8]) -> Option<&'static str> {
    if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [b'{', 0, ..] | [0, b'{', ..] = start {
        return Some("it is in UTF-16; save it as UTF-8");
    }
    let (first, rest) =
        start.strip_prefix(BYTE_ORDER_MARK).unwrap_or(start).trim_ascii_start().split_first()?;
    let next = rest.trim_ascii_start();
    let ends_its_line = rest[..rest.len() - next.len()].contains(&b'\n');
    match (first, next.first()?) {
        (b'[', b'{') => {
            Some("it is one JSON array; put each job on a line of its own, as `jq -c '.[]'` does")
        }
        (b'{', b'"') if ends_its_line => {
            Some("a job spans several lines; put each on one, as `jq -c .` does")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_in_another_form_gets_one_refusal() {
        for (file, words) in [
            (&b"\xff\xfe{\0}\0"[..], "UTF-16"),
            (b"\0{\0}", "UTF-16"),
            (b"\xef\xbb\xbf[\r\n  {\"id\": 1}\n]", "JSON array"),
            (b"[{\"id\": 1}]", "JSON array"),
            (b"{\n  \"id\": 1\n}", "several lines"),
        ] {
            let error = JobLines::new(file).next().unwrap().unwrap_err();
            assert!(error.to_string().contains(words), "{error}");
        }
        // A first line that is only bad fails alone.
        for file in ["[1]\n{}", "{\n{}", "{ \"id\": 1}\n\n{}"] {
            assert_eq!(JobLines::new(file.as_bytes()).map(Result::unwrap).count(), 2);
        }
    }
}
