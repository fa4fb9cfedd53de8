//! The folder and the variables that a job takes from its submitter.

use std::{
    collections::BTreeMap,
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use crate::output::note;

/// The current folder as the shell names it. Where a link leads is often particular to this machine.
pub fn current_folder() -> io::Result<PathBuf> {
    let identity = |folder: &Path| fs::metadata(folder).ok().map(|folder| (folder.dev(), folder.ino()));
    let is_plain = |path: &PathBuf| {
        path.is_absolute() && path.to_str().is_some() && path.components().all(|part| part != Component::ParentDir)
    };
    let resolved = env::current_dir()?;
    let named = env::var_os("PWD").map(PathBuf::from).filter(is_plain);
    Ok(named
        .filter(|named| identity(named).is_some_and(|named| Some(named) == identity(&resolved)))
        .unwrap_or(resolved))
}

/// This process's variables. It warns of those that are not UTF-8.
pub fn variables() -> BTreeMap<String, String> {
    let mut variables = BTreeMap::new();
    for (key, value) in env::vars_os() {
        match key.to_str().zip(value.to_str()) {
            Some((key, value)) => drop(variables.insert(key.into(), value.into())),
            None => note(format!("warning: the variable {} is not UTF-8, and cannot be copied", key.display())),
        }
    }
    variables
}
