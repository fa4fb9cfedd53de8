//! Finding the runtimes that work here, by having each run a container made of this machine's own programs.

use std::{
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    thread::sleep,
    time::Duration,
};

use allot_common::{failure::Failure, image::Runtime, refuse, text::printable};
use rustix::process::{Resource, getrlimit};

use super::{
    containers::Containers,
    invocation::{Blueprint, Invocation, Place, Variables, change_variables, quiet},
};
use crate::clock;

const PATIENCE: Duration = Duration::from_secs(30);
const PROGRAM_FOLDERS: [&str; 5] = ["/usr", "/bin", "/lib", "/lib64", "/nix"];

/// The runtimes that are `wanted`, all of which must work; or else all that are installed and do.
pub(crate) fn working_runtimes(
    wanted: Option<&[Runtime]>,
    home: &Path,
    identity: u64,
) -> Result<Vec<Runtime>, Failure> {
    let mut working = Vec::new();
    for runtime in wanted.unwrap_or(Runtime::ALL) {
        match try_out(*runtime, home, identity) {
            Ok(()) => {
                tracing::info!("containers run with {runtime}");
                working.push(*runtime);
            }
            Err(error) if wanted.is_some() => refuse!("{runtime} cannot run a container here: {error}"),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => tracing::info!("not using {runtime}, which cannot run a container here: {error}"),
        }
    }
    Ok(working)
}

fn try_out(runtime: Runtime, home: &Path, identity: u64) -> io::Result<()> {
    // This fails unless it is installed.
    quiet(runtime, None).arg("--version").status()?;
    let (root, mut complaints) = (tempfile::tempdir()?, tempfile::tempfile()?);
    let plan = Blueprint {
        name: format!("allot-{identity:016x}-probe"),
        image: root.path().display().to_string(),
        mounts: PROGRAM_FOLDERS.map(PathBuf::from).into_iter().filter(|folder| folder.exists()).collect(),
        gpus: None,
        owner: None,
        open_files: getrlimit(Resource::Nofile),
    };
    plan.mounts.iter().try_for_each(|folder| std::fs::create_dir(format!("{}{}", plan.image, folder.display())))?;
    let containers = Containers::with(runtime, home, plan)?;
    let inner = Invocation { words: ["/bin/sh", "-c", ":"].map(Into::into).into(), variables: Variables::new() };
    let outer = containers.wrap(inner, &Place { folder: Path::new("/"), has_terminal: false })?;
    let mut command = quiet(runtime, None);
    change_variables(command.args(&outer.words[1..]).stderr(complaints.try_clone()?), outer.variables);
    let (mut child, give_up) = (command.spawn()?, clock::now() + PATIENCE);
    while child.try_wait()?.is_none() && clock::now() < give_up {
        sleep(Duration::from_millis(5));
    }
    child.kill()?;
    if child.wait()?.success() {
        return Ok(());
    }
    complaints.rewind()?;
    let said = io::read_to_string(complaints.take(4096))?;
    // The cause is often not in the last line.
    let sentences = Vec::from_iter(said.lines().filter(|line| line.contains(' '))).join("; ");
    let why = if sentences.is_empty() { "it did not end in time, or said nothing" } else { &sentences };
    Err(io::Error::other(printable(why).into_owned()))
}
