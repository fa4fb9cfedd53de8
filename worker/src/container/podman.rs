//! Podman's command lines, and removing its containers, which it keeps on record even when they are dead.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, Write},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    thread::sleep,
    time::Duration,
};

use allot_common::image::Runtime;
use procfs::{
    process::{Process, Stat},
    sys::kernel::pid_max,
};
use rustix::process::{Resource, Rlimit, getpid, getrlimit};

use super::invocation::{Blueprint, Invocation, Owner, Place, quiet};
use crate::host::{gpus::Vendor, processes};

pub(super) const OWN_EXIT_CODE: i32 = 125;
/// Podman lowers its own limit on processes to this or to `pid_max`, and may be unable to raise it again.
const MOST_PROCESSES: u64 = 1 << 20;
/// The folder of notes, in the worker's own.
const NOTES: &str = "containers";
/// How the names of the variables begin that Podman itself would act on.
const STEERING: [&str; 12] =
    ["PATH", "HOME", "TMPDIR", "USER", "LD_", "XDG_", "DBUS_", "CONTAINER", "PODMAN", "STORAGE_", "REGISTR", "NOTIFY_"];

/// Everything up to the program.
pub(super) fn begin(
    outer: &mut Invocation,
    plan: &Blueprint,
    place: &Place,
    variables: impl Iterator<Item = (OsString, OsString)>,
    name: &Name,
) {
    outer.push(["podman", "run", "--quiet", "--interactive", "--entrypoint=", "--security-opt=label=disable"]);
    // Root in a container has the rights of whoever runs Podman.
    outer.push(["--network=host", "--pid=host", "--ipc=host", "--uts=host", "--user=0:0", "--pids-limit=-1"]);
    pass_limits_and_umask(outer, plan);
    outer.push([format!("--name={}", name.0)]);
    // With `passthrough` the program gets the very files that Podman was given.
    outer.push(if place.has_terminal {
        &["--tty", "--log-driver=none", "--detach-keys="][..]
    } else {
        &["--log-driver=passthrough"]
    });
    outer.push(["--workdir".as_ref(), place.folder.as_os_str()]);
    outer.mount(&plan.mounts);
    outer.push(match plan.gpus {
        Some(Vendor::Nvidia) => &["--device=nvidia.com/gpu=all"][..],
        Some(Vendor::Amd) => &["--device=/dev/kfd", "--device=/dev/dri"],
        None => &[],
    });
    for (name, value) in variables {
        // Values stay off the command line where they can, since every user of the node can read that.
        if STEERING.iter().any(|it| name.as_bytes().starts_with(it.as_bytes())) || name.as_bytes().ends_with(b"*") {
            outer.push([OsString::from_iter(["--env=".into(), name, "=".into(), value])]);
        } else {
            outer.push([OsString::from_iter(["--env=".as_ref(), name.as_os_str()])]);
            outer.variables.insert(name, Some(value));
        }
    }
    // Only the probe's image is a folder.
    outer.push(plan.image.starts_with('/').then_some("--rootfs"));
    outer.push([&plan.image]);
}

/// Podman would set a umask and two limits of its own, and fail where it may not raise those. In version 4.3 it does so
/// even with `--ulimit=host`.
fn pass_limits_and_umask(outer: &mut Invocation, plan: &Blueprint) {
    let most_processes = pid_max().map_or(MOST_PROCESSES, |most| MOST_PROCESSES.min(most as u64));
    let limits = [("nofile", plan.open_files, u64::MAX), ("nproc", getrlimit(Resource::Nproc), most_processes)];
    outer.push(limits.map(|(name, Rlimit { current, maximum }, most)| {
        let [soft, hard] = [current, maximum].map(|bound| bound.unwrap_or(most).min(most));
        format!("--ulimit={name}={soft}:{hard}")
    }));
    let umask = Process::myself().and_then(|worker| worker.status()).ok().and_then(|status| status.umask);
    outer.push(umask.map(|mask| format!("--umask={mask:04o}")));
}

/// What one container is called.
pub(crate) struct Name(String);

impl Name {
    pub(super) fn new(plan: &Blueprint, number: u32) -> Self {
        Self(format!("{}_{number}", plan.name))
    }

    /// The children of the container's `conmon`, which the worker has adopted.
    pub(super) fn children_of_keeper(&self) -> Vec<Stat> {
        let adopted = processes::children(getpid().as_raw_pid()).into_iter();
        let keepers = adopted.filter(|process| kept_by(process.pid).is_some_and(|name| name == self.0));
        keepers.flat_map(|keeper| processes::children(keeper.pid)).collect()
    }
}

/// The arguments that ask whether the first container was made.
pub(super) fn has_first(plan: &Blueprint) -> Vec<String> {
    vec!["container".into(), "exists".into(), Name::new(plan, 0).0]
}

/// Whether a process is the `conmon` of one of these containers.
pub(super) fn is_keeper(plan: &Blueprint, pid: i32) -> bool {
    kept_by(pid).is_some_and(|name| name.rsplit_once('_').is_some_and(|(name, _)| name == plan.name))
}

/// The name of the container whose `conmon` a process is.
fn kept_by(pid: i32) -> Option<String> {
    let mut words = Process::new(pid).and_then(|process| process.cmdline()).ok()?.into_iter();
    words.next().filter(|program| program.ends_with("conmon"))?;
    words.skip_while(|word| word != "-n").nth(1)
}

/// A file with a line for the owner, and one for each container that may exist. Dropping it removes those, and then
/// the file. Only its name finds a container that Podman was killed while making.
pub(super) struct Note(PathBuf);

impl Note {
    pub(super) fn write(home: &Path, plan: &Blueprint) -> io::Result<Self> {
        fs::create_dir_all(home.join(NOTES))?;
        let file = home.join(NOTES).join(&plan.name);
        fs::write(&file, serde_json::to_vec(&plan.owner)?).map(|()| Self(file))
    }

    pub(super) fn add(&self, name: &Name) -> io::Result<()> {
        File::options().append(true).open(&self.0)?.write_all(format!("\n{}", name.0).as_bytes())
    }
}

impl Drop for Note {
    fn drop(&mut self) {
        let Ok(text) = fs::read_to_string(&self.0) else { return };
        let (owner, names) = text.split_once('\n').unwrap_or_default();
        let owner: Option<Owner> = serde_json::from_str(owner).ok().flatten();
        let mut remove = quiet(Runtime::Podman, owner.as_ref());
        remove.args(["rm", "--force", "--ignore", "--time=0", "--volumes"]).args(names.lines());
        // The sweep at a lease's end kills it too, for as long as that finds anything.
        let is_removed = |pause_ms| {
            sleep(Duration::from_millis(pause_ms));
            remove.status().is_ok_and(|status| status.success())
        };
        if names.is_empty() || [0, 100, 400, 2000].into_iter().any(is_removed) {
            fs::remove_file(&self.0).ok();
        } else {
            let note = self.0.display();
            tracing::warn!("`podman rm` could not remove the containers in {note}; the next start tries again");
        }
    }
}

/// Removes the containers that the worker with this folder left, once its tasks are dead.
pub(crate) fn remove_leftovers(home: &Path) {
    fs::read_dir(home.join(NOTES)).into_iter().flatten().flatten().for_each(|note| drop(Note(note.path())));
}
