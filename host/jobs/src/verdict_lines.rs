//! Reads a file of verdicts a line at a time, and keeps of each only what the caller's type asks for. A line can be very long.

use std::io::{self, BufRead, BufReader, Read};

use serde::de::DeserializeOwned;

const VERDICT_START: &[u8] = br#"{"id":"#;

/// How a file of verdicts ends.
pub(crate) enum Ending {
    Whole,
    /// Its last verdict lacks only the end of its line.
    Unterminated,
    /// A crash has spoiled all that follows this many bytes.
    TornAfter(u64),
}

/// `take` says whether what it is given is a verdict. A file with any other line is refused.
pub(crate) fn read_each<T: DeserializeOwned>(
    file: impl Read,
    mut take: impl FnMut(T) -> bool,
) -> io::Result<Ending> {
    let (mut reader, mut whole_bytes, mut number) = (BufReader::new(file), 0, 0_u64);
    loop {
        number += 1;
        let mut line = Line::new(&mut reader);
        let mut json = serde_json::Deserializer::from_reader(BufReader::new(&mut line));
        let first = T::deserialize(&mut json);
        let starts_whole = first.is_ok();
        let parsed = first.and_then(|verdict| json.end().map(|()| verdict));
        io::copy(&mut line, &mut io::sink())?;
        // Verdicts that share a line, as with another system's line ends, must not be dropped as torn.
        let is_unfinished =
            parsed.as_ref().is_err_and(|error| !error.is_data()) && (!starts_whole || line.has_nul);
        let ending = match parsed.is_ok_and(&mut take) {
            true => Ending::Unterminated,
            false if line.is_blank => Ending::Whole,
            false if is_unfinished && line.could_be_torn() => Ending::TornAfter(whole_bytes),
            false => {
                return Err(io::Error::other(format!(
                    "line {number} is not a verdict; if this is a file of results, remove that line"
                )));
            }
        };
        if !line.has_end {
            return Ok(ending);
        }
        whole_bytes += line.bytes;
    }
}

/// Reads up to the end of one line, and notes what it was like without keeping it.
struct Line<R> {
    reader: R,
    bytes: u64,
    has_end: bool,
    is_blank: bool,
    /// A crash leaves NULs where a file had grown and its data had not been written.
    has_nul: bool,
    /// Its first few bytes, but for NULs.
    start: Vec<u8>,
}

impl<R: BufRead> Line<R> {
    fn new(reader: R) -> Self {
        Self { reader, bytes: 0, has_end: false, is_blank: true, has_nul: false, start: Vec::new() }
    }

    fn could_be_torn(&self) -> bool {
        !self.has_end && VERDICT_START.starts_with(&self.start)
    }
}

impl<R: BufRead> Read for Line<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        if self.has_end {
            return Ok(0);
        }
        let ready = self.reader.fill_buf()?;
        let ready = &ready[..ready.len().min(out.len())];
        let piece = ready.split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        let count = piece.len();
        out[..count].copy_from_slice(piece);
        self.bytes += count as u64;
        self.has_end = piece.ends_with(b"\n");
        self.is_blank &= piece.trim_ascii().is_empty();
        self.has_nul |= piece.contains(&0);
        let wanted = VERDICT_START.len() - self.start.len();
        self.start.extend(piece.iter().filter(|byte| **byte != 0).take(wanted));
        self.reader.consume(count);
        Ok(count)
    }
}
