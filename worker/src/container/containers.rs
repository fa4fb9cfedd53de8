//! The containers of one blueprint, under either runtime.

use std::{
    fs, io,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::atomic::{AtomicU32, Ordering::Relaxed},
};

use allot_common::image::Runtime;
use procfs::process::{Stat, StatFlags};
use rustix::process::Pid;

use super::{
    apptainer,
    invocation::{Blueprint, Invocation, Place, own_variables, quiet},
    podman,
};

/// Makes containers from a blueprint. Dropping it removes them.
pub(crate) struct Containers {
    runtime: Runtime,
    plan: Blueprint,
    made: AtomicU32,
    note: Option<podman::Note>,
}

/// A container whose processes do not descend from the command that runs it.
pub(crate) struct Detached(podman::Name);

impl Detached {
    /// Its first process, which leads a session, once that has started.
    pub(crate) fn program(&self) -> Option<Pid> {
        // The runtime's own process moves in first, and loads the program last.
        let is_loaded = |process: &Stat| process.flags & StatFlags::PF_FORKNOEXEC.bits() == 0;
        let inside = self.0.children_of_keeper().into_iter().filter(|it| is_inside(it.pid) && is_loaded(it));
        Pid::from_raw(inside.min_by_key(|process| process.starttime)?.pid)
    }
}

impl Containers {
    /// Takes the first of the runtimes that can run the image. `home` is the worker's own folder.
    pub(crate) fn open(runtimes: &[Runtime], home: &Path, plan: Blueprint) -> Result<Self, String> {
        let runtime = runtimes.iter().copied().find(|runtime| runtime.takes(&plan.image));
        let runtime = runtime.ok_or_else(|| format!("this node has no container runtime for {}", plan.image))?;
        Self::with(runtime, home, plan).map_err(|error| format!("cannot write to {}: {error}", home.display()))
    }

    pub(super) fn with(runtime: Runtime, home: &Path, plan: Blueprint) -> io::Result<Self> {
        let note = (runtime == Runtime::Podman).then(|| podman::Note::write(home, &plan)).transpose()?;
        Ok(Self { runtime, plan, made: AtomicU32::new(0), note })
    }

    /// The command that runs `inner` in a new container. Its program is to be found on the worker's `PATH`.
    pub(crate) fn wrap(&self, inner: Invocation, place: &Place) -> io::Result<Invocation> {
        let mut outer = Invocation { words: Vec::new(), variables: own_variables(self.plan.owner.as_ref()) };
        let given = inner.variables.into_iter().filter_map(|(name, value)| Some((name, value?)));
        match self.runtime {
            Runtime::Apptainer => apptainer::begin(&mut outer, &self.plan, place, given),
            Runtime::Podman => {
                let name = podman::Name::new(&self.plan, self.made.fetch_add(1, Relaxed));
                self.note.iter().try_for_each(|note| note.add(&name))?;
                podman::begin(&mut outer, &self.plan, place, given, &name);
            }
        }
        outer.words.extend(inner.words);
        Ok(outer)
    }

    /// The container of the command that was wrapped last, if its processes do not descend from that command.
    pub(crate) fn last_detached(&self) -> Option<Detached> {
        let last = self.made.load(Relaxed).checked_sub(1).filter(|_| self.runtime == Runtime::Podman)?;
        Some(Detached(podman::Name::new(&self.plan, last)))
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
