//! What a container is to be, and the parts of a command line that both runtimes share.

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    os::unix::{ffi::OsStrExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use allot_common::image::Runtime;
use rustix::process::Rlimit;
use serde::{Deserialize, Serialize};

use crate::host::gpus::Vendor;

/// Changes to the worker's variables. One without a value is unset.
pub(crate) type Variables = BTreeMap<OsString, Option<OsString>>;

/// A command, with its variables.
pub(crate) struct Invocation {
    pub(crate) words: Vec<OsString>,
    pub(crate) variables: Variables,
}

/// Where a command starts, and what it is connected to.
pub(crate) struct Place<'a> {
    pub(crate) folder: &'a Path,
    pub(crate) has_terminal: bool,
}

/// The user that a runtime runs as, if that is not the worker's own.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Owner {
    pub(crate) name: String,
    pub(crate) home: PathBuf,
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

/// What some containers have in common, such as those of one attempt.
pub(crate) struct Blueprint {
    /// No others on this machine have it. It holds only letters, digits, `.` and `-`.
    pub(crate) name: String,
    pub(crate) image: String,
    /// The files and folders that they see, under the same paths.
    pub(crate) mounts: Vec<PathBuf>,
    pub(crate) gpus: Option<Vendor>,
    pub(crate) owner: Option<Owner>,
    /// The limit on open files that the worker was started with.
    pub(crate) open_files: Rlimit,
}

impl Invocation {
    pub(super) fn push(&mut self, words: impl IntoIterator<Item = impl Into<OsString>>) {
        self.words.extend(words.into_iter().map(Into::into));
    }

    /// Both runtimes read this option as CSV, in which a path can hold any character.
    pub(super) fn mount(&mut self, paths: &[PathBuf]) {
        for path in paths.iter().filter(|path| path.parent().is_some()) {
            let quoted = path.as_os_str().as_bytes().split(|byte| *byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
            let option = [b"type=bind,\"source=", &quoted[..], b"\",\"destination=", &quoted, b"\""].concat();
            self.push([OsStr::new("--mount"), OsStr::from_bytes(&option)]);
        }
    }
}

/// What a runtime needs to find its user's own images and settings.
pub(super) fn own_variables(owner: Option<&Owner>) -> Variables {
    let Some(Owner { name, home, .. }) = owner else { return Variables::new() };
    let roots = env::vars_os().map(|(name, _)| name).filter(|name| name.as_bytes().starts_with(b"XDG_"));
    let own = [("HOME", home.as_os_str()), ("USER", name.as_ref()), ("LOGNAME", name.as_ref())];
    roots.map(|name| (name, None)).chain(own.map(|(name, value)| (name.into(), Some(value.into())))).collect()
}

/// A runtime that is asked something, and whose exit code is the answer.
pub(super) fn quiet(runtime: Runtime, owner: Option<&Owner>) -> Command {
    let mut command = Command::new(runtime.name());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/").process_group(0);
    if let Some(owner) = owner {
        command.uid(owner.uid).gid(owner.gid);
    }
    change_variables(&mut command, own_variables(owner));
    command
}

pub(super) fn change_variables(command: &mut Command, variables: Variables) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}
