use std::sync::LazyLock;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use warpcell_core::{Channel, quoted};
use warpcell_device::{Code, Error, Status, Watch, error};

use super::{Host, Plain, wit};

const MAX_PLACE_BYTES: usize = 512;

/// The trap by which a program that has succeeded leaves its entry.
#[derive(Debug, thiserror::Error)]
#[error("the program has exited")]
pub(crate) struct Exited;

/// What a program has said of itself.
#[derive(Default)]
pub(super) struct Process {
    /// Where in its source it is.
    place: String,
    pub has_exited: bool,
}

impl Process {
    /// Adds to a fault where the program was.
    pub fn with_place(&self, error: Error) -> Error {
        if self.place.is_empty() || error.code.status() != Status::Fault {
            return error;
        }
        let message = format!("{error}\nThe host code was at {}", self.place);
        Error { changed_loans: error.changed_loans, ..Error::new(error.code, message) }
    }
}

impl wit::process::Host for Host {
    fn write_out(&mut self, bytes: Vec<u8>) -> Plain<()> {
        self.scope.log.write(Channel::Program, &bytes);
        Ok(self.scope.check()?)
    }

    fn write_error(&mut self, bytes: Vec<u8>) -> Plain<()> {
        self.scope.log.write(Channel::Stderr, &bytes);
        Ok(self.scope.check()?)
    }

    fn exit(&mut self, status: u8) -> Plain<()> {
        self.scope.drain()?;
        self.process.has_exited = true;
        Err(if status == 0 { Exited.into() } else { Error::exit_status(status).into() })
    }

    fn end(&mut self, code: String, message: String) -> Plain<()> {
        // The other statuses would blame the host, or excuse the program.
        let is_own =
            |it: &Code| matches!(it.status(), Status::Fault | Status::Refused | Status::Limit);
        let known = Code::ALL.iter().copied().filter(is_own).find(|it| it.as_str() == code);
        // The message has the place already.
        self.process.place.clear();
        Err(match known {
            Some(code) => Error::new(code, message).into(),
            None => error!(Trap, "a program cannot end with the code {}", quoted(&code)).into(),
        })
    }

    fn at(&mut self, place: String) -> Plain<()> {
        place[..place.floor_char_boundary(MAX_PLACE_BYTES)].clone_into(&mut self.process.place);
        Ok(())
    }

    fn steady_time(&mut self) -> Plain<u64> {
        static ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);
        Ok(ORIGIN.elapsed().as_nanos() as u64)
    }

    fn calendar_time(&mut self) -> Plain<u64> {
        Ok(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64)
    }

    fn sleep(&mut self, nanoseconds: u64) -> Plain<()> {
        let (began, length) = (Instant::now(), Duration::from_nanos(nanoseconds));
        while let Some(left) = length.checked_sub(began.elapsed()) {
            self.scope.check()?;
            thread::sleep(left.min(Watch::INTERVAL));
        }
        Ok(())
    }

    fn random(&mut self) -> Plain<u64> {
        Ok(getrandom::u64().map_err(|cause| error!(DeviceError, "no random numbers: {cause}"))?)
    }
}
