//! Text that is made bit by bit and shown at the end. A plugin decides how long it gets, so it waits in a file.

use std::cell::RefCell;
use std::io::{self, BufWriter, Seek, Write};

use tempfile::SpooledTempFile;

use crate::{Failure, Result};

const MAX_BYTES_IN_MEMORY: usize = 4 << 20;

pub struct Spool(RefCell<BufWriter<SpooledTempFile>>);

impl Default for Spool {
    fn default() -> Spool {
        Spool(RefCell::new(BufWriter::new(SpooledTempFile::new(MAX_BYTES_IN_MEMORY))))
    }
}

impl Spool {
    pub fn add(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
        write(self.0.get_mut())
            .map_err(|error| Failure::io(format!("cannot write a temporary file: {error}")))
    }

    pub fn copy_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut file = self.0.borrow_mut();
        file.rewind()?;
        io::copy(file.get_mut(), out).map(drop)
    }
}
