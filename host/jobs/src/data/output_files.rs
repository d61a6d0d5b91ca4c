//! The files that a job's arrays are saved in. Several arrays can share an archive.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use parking_lot::Mutex;
use warpcell::{Array, Cancel};

use super::name::{Format, Parts};
use super::{DataFile, Destination, Fill, choose_member, npy, npz, safetensors, save};
use crate::{Failure, Result};

/// Held from reading an archive to replacing it, so that two jobs that add to one both leave their arrays there.
static ADDING: Mutex<()> = Mutex::new(());

/// An output, and where it goes.
pub struct Written {
    /// Its name among the outputs.
    pub output: String,
    pub file: DataFile,
    parts: Parts,
    /// Its name in an archive, if the file's name gives none. Without either, it replaces the archive's only array.
    usual_member: Option<String>,
}

impl Written {
    /// Without a `member`, an archive's array is named after the file.
    pub(crate) fn new(output: &str, file: &DataFile, member: Option<&str>) -> Written {
        let parts = file.for_writing();
        let stem = parts.path.file_stem().unwrap_or_default().to_string_lossy();
        let usual_member = Some(member.unwrap_or(&stem).into());
        Written { output: output.into(), file: file.clone(), parts, usual_member }
    }

    pub fn path(&self) -> &Path {
        &self.parts.path
    }

    /// An output that goes back where it was read from.
    pub(crate) fn back_to(file: &DataFile) -> Written {
        Written {
            output: file.to_string(),
            file: file.clone(),
            parts: file.for_reading(),
            usual_member: None,
        }
    }
}

#[derive(Default)]
pub struct OutputFiles(Vec<OutputFile>);

struct OutputFile {
    destination: Destination,
    format: Format,
    members: Vec<Member>,
    /// Whether the other arrays of the archive that is there stay in it.
    keeps_others: bool,
}

struct Member {
    /// Its name in an archive.
    name: String,
    /// Its place among the job's written arrays.
    position: usize,
}

impl OutputFiles {
    /// Refuses what could not be saved, before any work is spent on it.
    pub fn check(written: Vec<Written>) -> Result<OutputFiles> {
        let mut files: Vec<OutputFile> = Vec::new();
        for (position, Written { parts, usual_member, .. }) in written.into_iter().enumerate() {
            let (destination, format) = (Destination::check(&parts.path)?, Format::of(&parts.path));
            let keeps_others =
                format.is_archive() && (parts.member.is_some() || usual_member.is_none());
            let mut file = OutputFile { destination, format, members: Vec::new(), keeps_others };
            let name = file
                .name_for(parts.member.or(usual_member))
                .map_err(|error| Failure::unusable_path("write", &parts.path, &error))?;
            let can_join = |other: &&mut OutputFile| {
                let is_that_archive = format.is_archive()
                    && other.format == format
                    && other.destination.target == file.destination.target;
                is_that_archive && other.members.iter().all(|member| member.name != name)
            };
            match files.iter_mut().find(can_join) {
                Some(archive) => {
                    archive.members.push(Member { name, position });
                    archive.keeps_others |= keeps_others;
                }
                None => {
                    file.members.push(Member { name, position });
                    files.push(file);
                }
            }
        }
        let files = OutputFiles(files);
        Destination::check_distinct(files.destinations()).map(|()| files)
    }

    pub fn destinations(&self) -> impl Iterator<Item = &Destination> {
        self.0.iter().map(|file| &file.destination)
    }

    /// `arrays` are in the order in which they were checked.
    pub fn save(&self, arrays: &[Array], cancel: &Cancel) -> Result<()> {
        if arrays.len() != self.0.iter().map(|file| file.members.len()).sum::<usize>() {
            return Err(Failure::io("the job did not give the outputs that it names"));
        }
        let _alone = self.0.iter().any(|file| file.keeps_others).then(|| ADDING.lock());
        let fills = Vec::from_iter(
            self.0.iter().map(|file| move |out: &mut dyn Write| file.write(out, arrays)),
        );
        save(
            &Vec::from_iter(self.destinations().zip(fills.iter().map(|fill| fill as Fill<'_>))),
            cancel,
        )
    }
}

impl OutputFile {
    /// The archive that is there, if its arrays are to be kept.
    fn earlier(&self) -> io::Result<Option<File>> {
        let Destination { target, is_stream, .. } = &self.destination;
        let is_there = !is_stream && target.metadata().is_ok_and(|found| found.len() > 0);
        (self.keeps_others && is_there).then(|| File::open(target)).transpose()
    }

    /// The name that an array gets here. This also refuses to add to a file that is no archive.
    fn name_for(&self, given: Option<String>) -> io::Result<String> {
        let list = if self.format == Format::Npz { npz::names } else { safetensors::names };
        match (given, self.earlier()?.map(list).transpose()?) {
            (None, Some(mut names)) => {
                choose_member(&names, None).map(|only| names.swap_remove(only))
            }
            (given, _) => Ok(given.unwrap_or_default()),
        }
    }

    fn write(&self, out: &mut dyn Write, arrays: &[Array]) -> io::Result<()> {
        let named = Vec::from_iter(
            self.members.iter().map(|member| (member.name.clone(), &arrays[member.position])),
        );
        match self.format {
            Format::Npy => npy::write(out, named[0].1),
            Format::Npz => npz::write(out, &named, self.earlier()?),
            Format::Safetensors => safetensors::write(out, &named, self.earlier()?),
            Format::Raw => out.write_all(named[0].1.bytes()),
        }
    }
}
