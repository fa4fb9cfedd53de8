//! What the commands have in common: their name in messages, their errors, and the way to the master.

use std::{env, fmt, process::ExitCode, sync::OnceLock};

use allot_client::{
    client::Client,
    output::{is_closed_pipe, note},
};
use allot_common::{failure::Failure, net::access::Location};
use nix::unistd::{User, getuid};

/// The release of Slurm whose commands these were compared with.
pub(crate) const VERSION: &str = "22.05.8";
pub(crate) const CLUSTER: &str = "allot";

static NAME: OnceLock<&str> = OnceLock::new();

pub(crate) type Exit = anyhow::Result<ExitCode>;

/// An error whose whole text and exit code are Slurm's.
#[derive(Debug)]
pub(crate) struct Complaint(pub(crate) String, pub(crate) u8);

impl fmt::Display for Complaint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Complaint {}

impl Complaint {
    /// About the options. The commands that make jobs have an exit code of their own for that.
    pub(crate) fn usage(text: impl fmt::Display) -> anyhow::Error {
        let code = if ["sbatch", "srun", "salloc"].contains(&name()) { 255 } else { 1 };
        Self(format!("{}: {text}", name()), code).into()
    }

    pub(crate) fn plain(text: impl Into<String>) -> anyhow::Error {
        Self(text.into(), 1).into()
    }
}

pub(crate) fn name() -> &'static str {
    NAME.get().unwrap_or(&"slurm")
}

/// Tells the user something, on standard error.
pub(crate) fn say(text: impl fmt::Display) {
    note(format!("{}: {text}", name()));
}

pub(crate) fn warn(text: impl fmt::Display) {
    say(format!("warning: {text}"));
}

/// Runs a command on this program's arguments, and reports its error.
pub(crate) fn run(name: &'static str, command: impl FnOnce(Vec<String>) -> Exit) -> ExitCode {
    NAME.get_or_init(|| name);
    let words = env::args_os().skip(1).map(|word| word.into_string()).collect::<Result<_, _>>();
    let words = words.map_err(|word| anyhow::anyhow!("the argument {} is not UTF-8", word.display()));
    words.and_then(command).unwrap_or_else(|error| match error.downcast_ref() {
        Some(Complaint(text, code)) => {
            text.lines().for_each(note);
            ExitCode::from(*code)
        }
        None if is_closed_pipe(&error) => ExitCode::SUCCESS,
        None => {
            format!("{error:#}").lines().for_each(|line| say(format!("error: {line}")));
            ExitCode::FAILURE
        }
    })
}

/// A variable that is set and not empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn location() -> Location {
    let path = |name| env::var_os(name).filter(|path| !path.is_empty()).map(Into::into);
    Location { dir: path("ALLOT_DIR"), access: path("ALLOT_ACCESS"), master: None }
}

/// Inside a job, a master that is away is waited for, so that its crash fails no script.
pub(crate) async fn connect() -> Result<Client, Failure> {
    match variable("SLURM_JOB_ID") {
        Some(_) => Client::unconnected(&location()),
        None => Client::connect(&location()).await,
    }
}

/// For a launcher, which has no `SLURM_JOB_ID` yet.
pub(crate) fn connect_later() -> Result<Client, Failure> {
    Client::unconnected(&location())
}

pub(crate) fn user() -> String {
    User::from_uid(getuid()).ok().flatten().map_or_else(|| getuid().to_string(), |user| user.name)
}

pub(crate) fn host() -> String {
    nix::unistd::gethostname().unwrap_or_default().to_string_lossy().into()
}

/// A job that stops itself sends SIGTERM to the command that asked for that, whose exit code is still to tell of success.
pub(crate) fn outlive_stop() -> std::io::Result<Option<tokio::signal::unix::Signal>> {
    variable("SLURM_JOB_ID")
        .map(|_| tokio::signal::unix::signal(tokio::signal::unix::SignalKind::terminate()))
        .transpose()
}
