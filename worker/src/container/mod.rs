//! Containers: turning a command into one that has a runtime run it in an image.
//!
//! Each command gets a container of its own, which shares the node's network and process ids. So its processes are
//! found, measured and signalled as any task's are, and only Podman's records need tidying.

mod apptainer;
mod podman;
mod probe;

use std::{
    collections::BTreeMap,
    env,
    ffi::{OsStr, OsString},
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use allot_common::image::Runtime;
use serde::{Deserialize, Serialize};

pub(crate) use self::{podman::remove_leftovers, probe::working_runtimes};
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
}

/// Makes containers from a blueprint. Dropping it removes them.
pub(crate) struct Containers {
    runtime: Runtime,
    plan: Blueprint,
    made: AtomicU32,
    _note: Option<podman::Note>,
}

impl Containers {
    /// Takes the first of the runtimes that can run the image. `home` is the worker's own folder.
    pub(crate) fn open(runtimes: &[Runtime], home: &Path, plan: Blueprint) -> Result<Self, String> {
        let runtime = runtimes.iter().copied().find(|runtime| runtime.takes(&plan.image));
        let runtime = runtime.ok_or_else(|| format!("this node has no container runtime for {}", plan.image))?;
        let note = (runtime == Runtime::Podman).then(|| podman::Note::write(home, &plan)).transpose();
        let note = note.map_err(|error| format!("cannot write to {}: {error}", home.display()))?;
        Ok(Self { runtime, plan, made: AtomicU32::new(0), _note: note })
    }

    /// The command that runs `inner` in a new container. Its program is to be found on the worker's `PATH`.
    pub(crate) fn wrap(&self, inner: Invocation, place: &Place) -> Invocation {
        let mut outer = Invocation { words: Vec::new(), variables: own_variables(self.plan.owner.as_ref()) };
        let given = inner.variables.into_iter().filter_map(|(name, value)| Some((name, value?)));
        match self.runtime {
            Runtime::Apptainer => apptainer::begin(&mut outer, &self.plan, place, given),
            Runtime::Podman => podman::begin(&mut outer, &self.plan, place, given, self.made.fetch_add(1, Relaxed)),
        }
        outer.words.extend(inner.words);
        outer
    }

    /// Whether their processes leave the cgroup that the runtime starts in.
    pub(crate) fn leave_their_cgroup(&self) -> bool {
        self.runtime == Runtime::Podman
    }

    /// Whether a process is the runtime's keeper of one of them, which is nobody's child and has no task's variables.
    pub(crate) fn are_kept_by(&self, pid: i32) -> bool {
        self.runtime == Runtime::Podman && podman::is_keeper(&self.plan, pid)
    }

    /// Says so if the first command's exit code is the runtime's own, because it could not start the container.
    pub(crate) fn false_start(&self, exit_code: i32, folder: &Path) -> Option<String> {
        let (own_code, question) = match self.runtime {
            Runtime::Apptainer => (apptainer::OWN_EXIT_CODE, apptainer::has_image(&self.plan)),
            Runtime::Podman => (podman::OWN_EXIT_CODE, podman::has_first(&self.plan)),
        };
        let ask = || quiet(self.runtime, self.plan.owner.as_ref()).args(question).current_dir(folder).status();
        (exit_code == own_code && ask().is_ok_and(|answer| answer.code().is_some_and(|code| code != 0))).then(|| {
            format!(
                "{} could not start the image {}; the attempt's standard error says why",
                self.runtime, self.plan.image
            )
        })
    }
}

/// Whether a process is in a container, and so is a task's own and not its runtime's.
pub(crate) fn is_inside(pid: i32) -> bool {
    let identity = |folder: &str| fs::metadata(folder).ok().map(|found| (found.dev(), found.ino()));
    identity(&format!("/proc/{pid}/root")).is_some_and(|root| Some(root) != identity("/"))
}

impl Invocation {
    fn push(&mut self, words: impl IntoIterator<Item = impl Into<OsString>>) {
        self.words.extend(words.into_iter().map(Into::into));
    }

    /// Both runtimes read this option as CSV, in which a path can hold any character.
    fn mount(&mut self, paths: &[PathBuf]) {
        for path in paths.iter().filter(|path| path.parent().is_some()) {
            let quoted = path.as_os_str().as_bytes().split(|byte| *byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
            let option = [b"type=bind,\"source=", &quoted[..], b"\",\"destination=", &quoted, b"\""].concat();
            self.push([OsStr::new("--mount"), OsStr::from_bytes(&option)]);
        }
    }
}

/// What a runtime needs to find its user's own images and settings.
fn own_variables(owner: Option<&Owner>) -> Variables {
    let Some(Owner { name, home, .. }) = owner else { return Variables::new() };
    let roots = env::vars_os().map(|(name, _)| name).filter(|name| name.as_bytes().starts_with(b"XDG_"));
    let own = [("HOME", home.as_os_str()), ("USER", name.as_ref()), ("LOGNAME", name.as_ref())];
    roots.map(|name| (name, None)).chain(own.map(|(name, value)| (name.into(), Some(value.into())))).collect()
}

/// A runtime that is asked something, and whose exit code is the answer.
fn quiet(runtime: Runtime, owner: Option<&Owner>) -> Command {
    let mut command = Command::new(runtime.name());
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/").process_group(0);
    if let Some(owner) = owner {
        command.uid(owner.uid).gid(owner.gid);
    }
    change_variables(&mut command, own_variables(owner));
    command
}

fn change_variables(command: &mut Command, variables: Variables) {
    for (name, value) in variables {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
}
