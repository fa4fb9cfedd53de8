//! `salloc`: runs a command or a shell here, while an allocation is held for its steps.

use std::os::unix::process::ExitStatusExt;

use allot_common::spec::Launch;
use anyhow::Context;
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    process::Command,
    signal::unix::{SignalKind, signal},
};

use super::{
    holding::{hold, obtain},
    ledger,
};
use crate::{
    job::environment::{Allocation, Variables},
    program::{self, Exit, say, variable},
    syntax::options::{SALLOC, check_memory, from_variables, joined, vet},
};

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (flags, command) = SALLOC.read(words, false, "[PROGRAM [ARGUMENT...]]")?;
    check_memory(&flags)?;
    let given = joined([from_variables(SALLOC, "SALLOC"), flags]);
    vet(SALLOC, &given)?;
    let tell = |what: &str, allocation: &Allocation| {
        if !given.has("quiet") {
            say(format!("{what} job allocation {}", allocation.job));
        }
    };
    let mut client = program::connect().await?;
    if given.has("no-shell") {
        let launch = Launch { command: ["sleep", "infinity"].map(String::from).into(), ..Launch::default() };
        tell("Granted", &obtain(&mut client, &given, "no-shell", launch).await?.0);
        return Ok(0.into());
    }
    let shell = variable("SHELL").unwrap_or("/bin/sh".into());
    let (program, arguments) = command.split_first().unwrap_or((&shell, &[]));
    let work = async |_: &mut _, allocation: &Allocation, variables: Variables| {
        tell("Granted", allocation);
        let steps = tempfile::tempdir()?;
        let (mut terminate, mut hang_up) = (signal(SignalKind::terminate())?, signal(SignalKind::hangup())?);
        let mut process = Command::new(program);
        process.args(arguments).envs(variables).env(ledger::VARIABLE, steps.path()).kill_on_drop(true);
        let mut child = process.spawn().with_context(|| format!("cannot run {program}"))?;
        // Ctrl-C reaches the command by itself.
        let status = loop {
            let kind = tokio::select! {
                status = child.wait() => break status?,
                _ = terminate.recv() => Signal::SIGTERM,
                _ = hang_up.recv() => Signal::SIGHUP,
            };
            child.id().map(|pid| kill(Pid::from_raw(pid as i32), kind));
        };
        tell("Relinquishing", allocation);
        Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8)
    };
    Ok(hold(&mut client, &given, "interactive", work).await?.into())
}
