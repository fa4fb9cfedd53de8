//! The guardian: the process that the user starts. It sees to it that no task outlives the worker proper,
//! or that worker's lease.

pub(crate) mod channel;

use std::{
    env, io,
    os::{
        fd::OwnedFd,
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, ExitCode},
    time::Duration,
};

use allot_common::net::{access::Location, interrupts::Interrupts};
use anyhow::Context;
use rustix::process::{Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, set_child_subreaper, wait};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::oneshot,
    time::sleep,
};

use self::channel::{Briefing, ToChild};
use crate::{
    clock,
    container::{remove_leftovers, working_runtimes},
    host::{
        cgroup::Subtree,
        home::{Home, SPOOL, open_private},
        sweep::{MARKER, Strangers, sweep},
    },
    master::dialler::access_from_stdin,
    options::WorkerOptions,
};

/// How long past its lease the child has to kill its tasks by itself.
const SLACK: Duration = Duration::from_secs(1);

/// Runs the worker proper as a child, and cleans up after it. `farewell` speaks for a child that died.
pub(crate) async fn guard(
    options: &WorkerOptions,
    location: &Location,
    farewell: impl AsyncFnOnce(Briefing) -> anyhow::Result<()>,
) -> anyhow::Result<ExitCode> {
    let name = options.name()?;
    let access = access_from_stdin(location, options.stop_on_stdin_eof)?;
    let signals = Interrupts::catch()?;
    let home = Home::claim(location, &name)?;
    // Rootless Podman leaves a process that all its containers need. It must not become ours, or a task's.
    let runtimes = working_runtimes(options.runtimes.as_deref(), &home.folder, home.identity)?;
    set_child_subreaper(Some(getpid())).context("cannot become a subreaper")?;
    wait_for_predecessor(&home).await;
    let strangers = Strangers::find();
    sweep(home.identity, &strangers, || None);
    remove_leftovers(&home.folder);
    let cgroup = Subtree::open(options.cgroup.as_deref(), home.identity)?;
    let guardian = getpid().as_raw_pid();
    let briefing = Briefing {
        guardian,
        strangers,
        name,
        identity: home.identity,
        folder: home.folder.clone(),
        access,
        cgroup,
        runtimes,
    };

    let ended = watch(&briefing, signals, options.stop_on_stdin_eof).await;
    sweep(home.identity, &briefing.strangers, || None);
    // Podman would take a zombie for a keeper that lives, and wait for it.
    reap(getpid());
    remove_leftovers(&home.folder);
    briefing.cgroup.iter().for_each(Subtree::remove);
    match ended {
        Ok(code) => Ok(code),
        Err(error) => {
            if let Err(error) = farewell(briefing).await {
                tracing::warn!("cannot say goodbye to the master: {error:#}");
            }
            Err(error)
        }
    }
}

/// A worker whose guardian was killed may still be saving results. It holds the spool's lock until it exits.
async fn wait_for_predecessor(home: &Home) {
    for _ in 0..200 {
        if !open_private(&home.folder.join(SPOOL)).is_ok_and(|spool| spool.try_lock().is_err()) {
            return;
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Starts the child and waits for its end. An error means that it could not tidy up by itself.
async fn watch(briefing: &Briefing, mut signals: Interrupts, stop_on_eof: bool) -> anyhow::Result<ExitCode> {
    let mut exits = signal(SignalKind::child())?;
    let (child, mut channel) = start_child(briefing).await.context("cannot start the worker process")?;
    let mut stdin_end = stop_on_eof.then(stdin_end);
    let mut deadline = None;
    loop {
        let nap = deadline.map(|deadline| clock::wait_for(deadline + SLACK, clock::now()));
        tokio::select! {
            biased;
            _ = exits.recv() => if let Some(status) = reap(child) {
                return verdict(status);
            },
            () = signals.next() => channel.pass_stop(),
            Some(_) = async { Some(stdin_end.as_mut()?.await) } => {
                stdin_end = None;
                channel.pass_stop();
            }
            told = channel.next_deadline() => deadline = told,
            Some(()) = async { sleep(nap?).await; Some(()) } => {
                if deadline.is_some_and(|deadline| clock::now() >= deadline + SLACK) {
                    kill_process(child, Signal::KILL).ok();
                    anyhow::bail!("the worker process hung past its lease, so it and its tasks were killed");
                }
            }
        }
    }
}

async fn start_child(briefing: &Briefing) -> anyhow::Result<(Pid, ToChild)> {
    let (ours, theirs) = UnixStream::pair()?;
    let mut arguments = env::args_os();
    // This is the running program, even if an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0(arguments.next().unwrap_or_default()).args(arguments).arg("--guarded");
    // In a group of its own, it survives a SIGKILL of ours and can then kill the tasks.
    command.process_group(0).env(MARKER, briefing.identity.to_string()).stdin(OwnedFd::from(theirs));
    let child = Pid::from_child(&command.spawn()?);
    Ok((child, ToChild::open(ours, briefing).await?))
}

fn stdin_end() -> oneshot::Receiver<()> {
    let (ended, end) = oneshot::channel();
    std::thread::spawn(move || {
        io::copy(&mut io::stdin(), &mut io::sink()).ok();
        ended.send(()).ok();
    });
    end
}

/// Reaps every process that has exited, orphans included. Gives the status of `child` if it is among them.
fn reap(child: Pid) -> Option<WaitStatus> {
    let exited = std::iter::from_fn(|| wait(WaitOptions::NOHANG).ok().flatten());
    exited.filter(|(pid, _)| *pid == child).last().map(|(_, status)| status)
}

fn verdict(status: WaitStatus) -> anyhow::Result<ExitCode> {
    match (status.exit_status(), status.terminating_signal()) {
        // A clean stop, or a refusal that the child has explained.
        (Some(code @ (0 | 2 | 3)), _) => Ok(ExitCode::from(code as u8)),
        (Some(code), _) => anyhow::bail!("the worker process failed with code {code}, so its tasks were killed"),
        (_, signal) => {
            anyhow::bail!("the worker process died of signal {}, so its tasks were killed", signal.unwrap_or_default())
        }
    }
}
