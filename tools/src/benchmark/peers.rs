//! Which peers are installed, and the network namespace that they must run in: `hq` listens on every
//! interface, and Ray looks for an outside route.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use anyhow::{Context as _, ensure};
use serde::Serialize;

use super::names::name;

/// Set for the copy of this program that runs in the namespace.
const ISOLATED: &str = "ALLOT_BENCHMARK_ISOLATED";
/// For `sh`, as `ip` is often missing from an ordinary user's PATH.
const IP: &str = r#"PATH="$PATH:/usr/sbin:/sbin" ip"#;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Peer {
    Hq,
    Ray,
    Dask,
}

#[derive(Default)]
pub(super) struct Peers {
    /// Those that take part.
    pub(super) versions: BTreeMap<Peer, String>,
    /// Why the others do not.
    pub(super) absences: Vec<String>,
}

impl Peers {
    /// If any of these is installed, the whole command starts again in a namespace, so that every contender has
    /// the same network. Then this returns only there.
    pub(super) fn enlist(wanted: BTreeSet<Peer>) -> anyhow::Result<Self> {
        let mut peers = Self::default();
        for peer in wanted {
            match peer.version() {
                Ok(version) => drop(peers.versions.insert(peer, version)),
                Err(why) => peers.absences.push(format!("{} is left out: {why}", name(peer))),
            }
        }
        if !peers.versions.is_empty() && !isolate()? {
            let why = "`unshare --net` and `ip` cannot make a network namespace for it";
            let installed = std::mem::take(&mut peers.versions).into_keys();
            peers.absences.extend(installed.map(|peer| format!("{} is left out: {why}", name(peer))));
        }
        Ok(peers)
    }
}

impl Peer {
    fn version(self) -> Result<String, &'static str> {
        match self {
            Self::Hq => last_word(Command::new("hq").arg("--version")).ok_or("it is not on PATH"),
            Self::Ray => python_version("ray").ok_or("python3 does not have the package ray"),
            Self::Dask => python_version("distributed").ok_or("python3 does not have the package distributed"),
        }
    }
}

/// That of a package, if `python3` has it.
pub(super) fn python_version(package: &str) -> Option<String> {
    let script = format!("from importlib.metadata import version; print(version('{package}'))");
    last_word(Command::new("python3").args(["-c", &script]))
}

/// Of what a command prints, if it succeeds.
fn last_word(command: &mut Command) -> Option<String> {
    let output = command.stdin(Stdio::null()).output().ok().filter(|output| output.status.success())?;
    String::from_utf8_lossy(&output.stdout).split_whitespace().next_back().map(String::from)
}

/// Whether this process is in a namespace of its own. If it is not and can be, it is replaced by one that is.
fn isolate() -> anyhow::Result<bool> {
    if env::var_os(ISOLATED).is_some() {
        let interfaces = last_word(Command::new("sh").arg("-c").arg(format!("{IP} -o link show up | wc -l")));
        ensure!(interfaces.as_deref() == Some("1"), "{ISOLATED} is set, but there is more than loopback; unset it");
        return Ok(true);
    }
    for flags in [&["--net"][..], &["--net", "--map-root-user"]] {
        let unshare = || {
            let mut command = Command::new("unshare");
            command.args(flags).args(["sh", "-c", &format!(r#"{IP} link set lo up && exec "$@""#), "sh"]);
            command
        };
        if last_word(unshare().args(["echo", "yes"])).is_some() {
            let error = unshare().arg(env::current_exe()?).args(env::args_os().skip(1)).env(ISOLATED, "1").exec();
            return Err(error).context("cannot run unshare");
        }
    }
    Ok(false)
}
