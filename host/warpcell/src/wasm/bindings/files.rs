use std::io::ErrorKind;

use super::wit::files::Obstacle;
use super::{Host, Plain, wit};
use crate::call::folders::{FileError, Folders};

type Answer<T> = Plain<Result<T, Obstacle>>;

impl Host {
    fn use_files<T>(
        &mut self,
        act: impl FnOnce(&mut Folders) -> Result<T, FileError>,
    ) -> Answer<T> {
        self.scope.check()?;
        Ok(Err(match act(&mut self.exchange.folders) {
            Ok(value) => return Ok(Ok(value)),
            Err(FileError::Quota(error)) => return Err(error.into()),
            Err(FileError::NotGranted) => Obstacle::NotGranted,
            Err(FileError::System(error)) => match error.kind() {
                ErrorKind::ReadOnlyFilesystem => Obstacle::ReadOnly,
                ErrorKind::NotFound => Obstacle::NotFound,
                ErrorKind::AlreadyExists => Obstacle::AlreadyExists,
                ErrorKind::IsADirectory => Obstacle::IsFolder,
                _ => Obstacle::Other,
            },
        }))
    }
}

impl wit::files::Host for Host {
    fn size(&mut self, path: String) -> Answer<u64> {
        self.use_files(|folders| folders.size(&path))
    }

    fn read(&mut self, path: String, offset: u64, size: u64) -> Answer<Vec<u8>> {
        self.use_files(|folders| folders.read(&path, offset, size))
    }

    fn write(&mut self, path: String, offset: u64, bytes: Vec<u8>) -> Answer<()> {
        self.use_files(|folders| folders.write(&path, offset, &bytes))
    }

    fn resize(&mut self, path: String, size: u64) -> Answer<()> {
        self.use_files(|folders| folders.resize(&path, size))
    }

    fn remove(&mut self, path: String) -> Answer<()> {
        self.use_files(|folders| folders.remove(&path))
    }

    fn make_folder(&mut self, path: String) -> Answer<()> {
        self.use_files(|folders| folders.make_folder(&path))
    }
}
