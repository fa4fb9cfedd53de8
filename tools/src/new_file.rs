//! A private file that appears whole or not at all, and replaces nothing.

use std::{
    io::{self, Write},
    path::Path,
};

use allot_common::{failure::Failure, refuse};
use tempfile::NamedTempFile;

pub(crate) struct NewFile<'a> {
    path: &'a Path,
    temporary: NamedTempFile,
}

impl<'a> NewFile<'a> {
    /// Fails now if the name is taken or its folder cannot be written, before the master is asked for anything.
    pub(crate) fn reserve(path: &'a Path) -> Result<Self, Failure> {
        if path.symlink_metadata().is_ok() {
            refuse!("{} already exists; choose another name, or remove it first", path.display());
        }
        let temporary = NamedTempFile::new_in(path.parent().unwrap_or(Path::new(".")));
        Ok(Self { path, temporary: temporary.map_err(|error| cannot_write(path, &error))? })
    }

    pub(crate) fn write(&mut self, bytes: &[u8]) -> Result<(), Failure> {
        self.temporary.as_file_mut().write_all(bytes).map_err(|error| cannot_write(self.path, &error))
    }

    /// Where it is until it is kept.
    pub(crate) fn draft(&self) -> &Path {
        self.temporary.path()
    }

    /// Gives the file its name.
    pub(crate) fn keep(self) -> Result<(), Failure> {
        let kept =
            self.temporary.as_file().sync_all().and_then(|()| Ok(self.temporary.persist_noclobber(self.path)?));
        kept.map(drop).map_err(|error| cannot_write(self.path, &error))
    }
}

pub(crate) fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    Failure::bad_input(format!("cannot write {}: {error}", path.display()))
}
