//! Finding what is in a folder, without following links.

use std::{
    fs::{self, Metadata},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use crate::{failure::Failure, files::Entry, refuse};

/// Shows all that is under `start` to `visit`, by its path within `root`. That says whether to enter a folder.
pub fn walk(
    root: &Path,
    start: &Path,
    mut visit: impl FnMut(&Path, &Metadata) -> Result<bool, Failure>,
) -> Result<(), Failure> {
    let mut folders = vec![PathBuf::from(start)];
    while let Some(folder) = folders.pop() {
        let unreadable = |error| cannot_read(&Path::new(".").join(&folder), error);
        for found in fs::read_dir(root.join(&folder)).map_err(unreadable)? {
            let (name, metadata) =
                found.and_then(|found| Ok((found.file_name(), found.metadata()?))).map_err(unreadable)?;
            let path = folder.join(name);
            if visit(&path, &metadata)? && metadata.is_dir() {
                folders.push(path);
            }
        }
    }
    Ok(())
}

/// The entry for a path within `root`, as yet without content. A socket, a pipe or a device has none.
pub fn describe(root: &Path, path: &Path, metadata: &Metadata) -> Result<Option<Entry>, Failure> {
    let text = |path: &Path| match path.to_str() {
        Some(text) => Ok::<_, Failure>(text.to_string()),
        None => refuse!("the name {} is not UTF-8; rename it", path.display()),
    };
    let mut entry = Entry { path: text(path)?, folder: metadata.is_dir(), ..Entry::default() };
    if metadata.is_symlink() {
        entry.link = Some(text(&fs::read_link(root.join(path)).map_err(|error| cannot_read(path, error))?)?);
    } else if metadata.is_file() {
        (entry.size, entry.executable) = (metadata.len(), metadata.permissions().mode() & 0o100 != 0);
    } else if !entry.folder {
        return Ok(None);
    }
    entry.check().map(|()| Some(entry))
}

fn cannot_read(path: &Path, error: io::Error) -> Failure {
    Failure::bad_input(format!("cannot read {}: {error}", path.display()))
}
