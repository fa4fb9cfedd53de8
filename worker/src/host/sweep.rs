//! Killing every process that a worker's tasks have started, when it is too late to ask whose each one is.

use std::{thread::sleep, time::Duration};

use procfs::process::Stat;
use rustc_hash::{FxHashMap, FxHashSet};
use rustix::{
    io::Errno,
    process::{Pid, Signal, getpid},
};
use serde::{Deserialize, Serialize};

use super::processes::{self, Birth, birth};
use crate::clock;

/// The variable that carries a worker's identity into every process that it starts.
pub(crate) const MARKER: &str = "ALLOT_WORKER";

/// How long a sweep waits for processes that are stuck in the kernel. They run no more code of their own.
const SWEEP_PATIENCE: Duration = Duration::from_secs(5);

/// The children that a worker has before it starts any: those of a script that ran it with `exec`.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Strangers(Vec<Birth>);

impl Strangers {
    pub(crate) fn find() -> Self {
        Self(processes::children(getpid().as_raw_pid()).iter().map(birth).collect())
    }
}

/// Kills the descendants of `guardian` while it lives, or else the caller's, and whatever carries this identity's
/// marker together with its process group and its descendants, and waits until they are gone. The caller's and the
/// guardian's own groups are spared, and descent through one of the `strangers` does not count.
pub(crate) fn sweep(identity: u64, strangers: &Strangers, guardian: impl Fn() -> Option<Pid>) {
    let marker = [(MARKER, identity.to_string())];
    let spared = [Some(getpid()), guardian()].map(|pid| Some(processes::find(pid?.as_raw_pid())?.pgrp));
    let give_up = clock::now() + SWEEP_PATIENCE;
    let mut groups = FxHashSet::default();
    loop {
        let listed: Vec<Stat> = processes::all().filter(|process| !processes::has_exited(process)).collect();
        // Asked after the listing: once the guardian is dead, its id may be a stranger's.
        let ancestor = guardian().unwrap_or_else(getpid).as_raw_pid();
        let others = || listed.iter().filter(|process| !spared.contains(&Some(process.pgrp)));
        // A group's id is free for another once the group is empty.
        let is_marked = |process: &&Stat| {
            process.pgrp > 1
                && (groups.contains(&process.pgrp) || processes::carries(process.pid, &marker) == Some(true))
        };
        groups = others().filter(is_marked).map(|process| process.pgrp).collect();
        let kin = listed.iter().filter(|process| !strangers.0.contains(&birth(process)));
        let kin: FxHashMap<i32, &Stat> = kin.map(|process| (process.pid, process)).collect();
        let is_doomed = |process: &&Stat| {
            let line = std::iter::successors(kin.get(&process.pid), |process| kin.get(&process.ppid));
            groups.contains(&process.pgrp)
                || line.take(kin.len()).any(|it| it.ppid == ancestor || groups.contains(&it.pgrp))
        };
        let killed = others().filter(is_doomed).map(|process| processes::signal(process, &[Signal::KILL]));
        let left = killed.filter(|result| *result != Err(Errno::PERM)).count();
        if left == 0 {
            return;
        }
        if clock::now() >= give_up {
            return tracing::warn!("{left} killed processes of tasks have not exited yet");
        }
        sleep(Duration::from_millis(2));
    }
}

#[cfg(test)]
mod tests {
    use std::{
        io::Read,
        os::unix::process::{CommandExt, ExitStatusExt},
        process::{Command, Stdio},
    };

    use super::*;

    #[test]
    fn a_sweep_kills_what_carries_the_marker_and_nothing_else() {
        let identity = crate::host::home::unique_number();
        let start = |identity: u64| {
            let mut command = Command::new("sh");
            command.args(["-c", "echo; read line"]).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = command.env(MARKER, identity.to_string()).process_group(0).spawn().unwrap();
            child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
            child
        };
        let (mut marked, mut other) = (start(identity), start(identity ^ 1));
        sweep(identity, &Strangers::default(), || Some(Pid::from_child(&other)));
        assert_eq!(marked.wait().unwrap().signal(), Some(9));
        assert_eq!(other.wait().unwrap().signal(), None);
    }
}
