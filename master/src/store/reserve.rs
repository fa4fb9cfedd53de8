//! The reserve: a file that holds room on a SQLite store's disk, since even deleting rows takes some.

use std::{fs::File, io, path::Path};

use anyhow::Result;
use nix::{
    fcntl::posix_fallocate,
    sys::{
        resource::{Resource, getrlimit},
        statvfs::fstatvfs,
    },
};

use super::files::{beside, free_bytes, open_private};

const MOST_BYTES: u64 = 16 << 20;
/// It is taken and given up in this many slices.
const SLICES: u64 = 16;

pub(super) struct Reserve {
    file: File,
    slice_bytes: u64,
    slices: u64,
}

impl Reserve {
    /// Opens it empty, so that a master that starts on a full disk has room to.
    pub(super) fn open(store: &Path) -> Result<Self> {
        let file = open_private(&beside(store, "-reserve"))?;
        file.set_len(0)?;
        let disk = fstatvfs(&file)?;
        let (file_limit, _) = getrlimit(Resource::RLIMIT_FSIZE)?;
        let sizes =
            [disk.blocks().saturating_mul(disk.fragment_size()), file_limit].into_iter().filter(|size| *size > 0);
        let bytes = sizes.map(|size| size / 4).fold(MOST_BYTES, u64::min);
        Ok(Self { file, slice_bytes: (bytes / SLICES).max(1), slices: 0 })
    }

    /// Its size when it is whole.
    pub(super) fn bytes(&self) -> u64 {
        self.slice_bytes * SLICES
    }

    /// The room on its disk, if it were given up.
    pub(super) fn room(&self) -> Result<u64> {
        Ok(free_bytes(&fstatvfs(&self.file)?).saturating_add(self.slices * self.slice_bytes))
    }

    /// Takes back what it can. It fails unless it is whole and the disk has a slice to spare besides.
    pub(super) fn refill(&mut self) -> io::Result<()> {
        let taken = (self.slices..=SLICES).try_for_each(|slice| {
            posix_fallocate(&self.file, (slice * self.slice_bytes) as i64, self.slice_bytes as i64)?;
            self.slices = (slice + 1).min(SLICES);
            Ok(())
        });
        self.file.set_len(self.slices * self.slice_bytes).and(taken)
    }

    /// Gives up a slice, unless only this share of it is left. Whatever filled the disk may take what is not used
    /// at once, so no more is given than is needed.
    pub(super) fn spend(&mut self, kept_percent: u64) -> bool {
        let can = self.slices * 100 > SLICES * kept_percent;
        self.slices -= u64::from(can);
        can && self.file.set_len(self.slices * self.slice_bytes).is_ok()
    }
}
