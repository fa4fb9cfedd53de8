//! Putting the commands into a folder.

use std::{
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use allot_common::refuse;
use anyhow::Context;

pub(crate) const COMMANDS: [&str; 9] =
    ["sbatch", "srun", "salloc", "squeue", "sacct", "scancel", "scontrol", "sinfo", "sacctmgr"];

/// Whether a path is a link to an `allot`, which may have moved since.
pub(crate) fn is_ours(path: &Path) -> bool {
    fs::read_link(path).is_ok_and(|to| to.ends_with("allot") || env::current_exe().is_ok_and(|own| own == to))
}

/// Makes a link to this program for each command, and gives their paths. If anything else is in the way of one, it
/// makes none.
pub fn install(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let (program, folder) = (env::current_exe()?, std::path::absolute(folder)?);
    let paths = COMMANDS.map(|name| folder.join(name));
    if let Some(other) = paths.iter().find(|path| path.symlink_metadata().is_ok() && !is_ours(path)) {
        refuse!("{} is there already, and is not Allot's; give a folder of its own", other.display());
    }
    fs::create_dir_all(&folder).with_context(|| format!("cannot make {}", folder.display()))?;
    for path in paths.iter().filter(|path| fs::read_link(path).ok().as_ref() != Some(&program)) {
        // A link is replaced in one step, since jobs may be using it.
        let link = tempfile::Builder::new().make_in(&folder, |new| symlink(&program, new));
        link.and_then(|link| Ok(link.persist(path)?)).with_context(|| format!("cannot make {}", path.display()))?;
    }
    Ok(paths.into())
}
