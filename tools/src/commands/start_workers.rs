//! `allot start-workers`: one process for each worker in the config, here or over SSH.

use std::{
    path::{Path, PathBuf},
    process::{self, ExitCode, ExitStatus, Stdio},
    time::{Duration, Instant},
};

use allot_client::output::{line, note};
use allot_common::{
    config::WorkerConfig,
    failure::Failure,
    net::{
        access::{Location, WORKER_ACCESS},
        files::{DEFAULT_CONFIG, read_config},
        interrupts::Interrupts,
    },
    refuse,
    units::Span,
};
use anyhow::Context as _;
use serde::Serialize;
use tokio::{
    io::AsyncWriteExt,
    process::Command,
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use crate::{
    children::{allot, is_loopback, remote_host, shield_from_terminal, terminate, tie_to_parent, worker_arguments},
    context::{Context, Exit},
};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// A worker that has run for this long starts its back-off afresh.
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How long a worker may take to stop before we say what we are waiting for.
const QUIET_WAIT: Duration = Duration::from_secs(3);

/// These beat the user's ssh config. A terminal would echo the access file and hide the end of standard input.
/// The probes find a host that has rebooted, but must never end a silent connection: that would stop the worker
/// and its tasks, which the lease alone may decide. A shared connection would not heed them.
const SSH_OPTIONS: [&str; 4] =
    ["-T", "-oServerAliveInterval=15", "-oServerAliveCountMax=1000000", "-oControlPath=none"];
/// The exit code of ssh when it, and not the remote command, has failed.
const SSH_FAILED: i32 = 255;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The config file
    #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// Also start the entries for other hosts, which need `allot` on their PATH
    #[arg(long)]
    ssh: bool,
}

/// What is done with one entry of the config.
#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    host: Option<&'a str>,
    started: bool,
    /// The command that starts it by hand.
    command: String,
}

/// A worker that this process keeps running.
struct Supervised {
    name: String,
    command: Command,
    /// For a worker over SSH: the text of its access file.
    access: Option<String>,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let workers = read_workers(&args.config)?;
    if cx.location.access.as_deref() == Some(Path::new("-")) {
        refuse!("each worker reads the access file itself, so --access must name a file");
    }
    let (mut entries, mut supervised) = (Vec::new(), Vec::new());
    for worker in &workers {
        let host = remote_host(worker);
        let started = host.is_none() || args.ssh;
        if started {
            supervised.push(Supervised::new(worker, &cx.location)?);
        }
        let command = format!("allot {} --access {WORKER_ACCESS}", shell_words::join(worker_arguments(worker)));
        entries.push(Entry { name: &worker.worker_id, host, started, command });
    }
    let elsewhere = || entries.iter().filter(|entry| !entry.started);
    if elsewhere().next().is_some() {
        note(format!("some workers are for other hosts: give --ssh, or copy {WORKER_ACCESS} to each and run there:"));
    }
    let by_hand = |entry: &Entry| line(format!("# on {}", entry.host.unwrap_or_default())) + &line(&entry.command);
    cx.show(&entries, || elsewhere().map(by_hand).collect())?;
    supervise(supervised).await
}

fn read_workers(path: &Path) -> Result<Vec<WorkerConfig>, Failure> {
    if path == Path::new(DEFAULT_CONFIG) && !path.exists() {
        refuse!("there is no {DEFAULT_CONFIG} here; write one with `allot init --workers 3`, or give --config");
    }
    let workers = read_config(path)?.workers;
    if workers.is_empty() {
        refuse!("{} lists no workers; add some under \"workers\", or run `allot worker`", path.display());
    }
    Ok(workers)
}

/// Runs until every worker has stopped for good. The exit code is that of a worker that was refused, if any.
async fn supervise(workers: Vec<Supervised>) -> Exit {
    let mut interrupts = Interrupts::catch()?;
    let (stop, stopping) = watch::channel(false);
    let mut running: JoinSet<_> = workers.into_iter().map(|worker| worker.keep_running(stopping.clone())).collect();
    let mut code = 0;
    loop {
        tokio::select! {
            biased;
            () = interrupts.next() => if stop.send_replace(true) {
                // Our exit sends each worker a second SIGTERM.
                return Ok(ExitCode::FAILURE);
            },
            ended = running.join_next() => match ended {
                Some(ended) => code = ended??.max(code),
                None => return Ok(ExitCode::from(code)),
            },
        }
    }
}

impl Supervised {
    fn new(worker: &WorkerConfig, location: &Location) -> anyhow::Result<Self> {
        let (name, arguments) = (worker.worker_id.clone(), worker_arguments(worker));
        let Some(host) = remote_host(worker) else {
            return Ok(Self { name, command: allot(&arguments, location)?.into(), access: None });
        };
        let access = location.access(WORKER_ACCESS)?;
        if access.masters.iter().all(|address| address.rsplit_once(':').is_some_and(|(host, _)| is_loopback(host))) {
            refuse!(
                "the master is at {}, on loopback, where {host} cannot reach it; \
                 start it with --listen 0.0.0.0:5001 and --advertise HOST:5001",
                access.masters.join(",")
            );
        }
        let mut ssh = process::Command::new("ssh");
        // The remote shell splits the command again, so it is quoted for that shell.
        let remote = format!("allot {} --access - --stop-on-stdin-eof", shell_words::join(arguments));
        ssh.args(SSH_OPTIONS).args(["--", host, &remote]).stdin(Stdio::piped()).stdout(Stdio::null());
        tie_to_parent(&mut ssh);
        // ssh must outlive a Ctrl-C, because its end is how we learn that the worker has stopped.
        shield_from_terminal(&mut ssh);
        Ok(Self { name, command: ssh.into(), access: Some(serde_json::to_string(&access)? + "\n") })
    }

    /// Restarts it after each crash, and gives the exit code once it has stopped for good.
    async fn keep_running(mut self, mut stopping: watch::Receiver<bool>) -> anyhow::Result<u8> {
        let (mut pause, mut may_linger) = (FIRST_PAUSE, false);
        loop {
            let started = Instant::now();
            let Some(status) = self.run_once(&mut stopping).await? else { return Ok(0) };
            may_linger |= self.access.is_some() && status.code().is_none_or(|code| code == SSH_FAILED);
            if let Some((code, why)) = final_exit(status, may_linger) {
                note(format!("worker {} {why}, and is not restarted", self.name));
                return Ok(code);
            }
            if started.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            let span = Span { ms: pause.as_millis() as u64 };
            note(format!("worker {} ended ({status}); restarting it in {span}", self.name));
            tokio::select! {
                () = sleep(pause) => pause = (pause * 2).min(LONGEST_PAUSE),
                _ = stopping.changed() => return Ok(0),
            }
        }
    }

    /// How the process ended, or `None` if it was told to stop.
    async fn run_once(&mut self, stopping: &mut watch::Receiver<bool>) -> anyhow::Result<Option<ExitStatus>> {
        let program = self.command.as_std().get_program().display().to_string();
        let mut child =
            self.command.spawn().with_context(|| format!("cannot run {program} for worker {}", self.name))?;
        let mut stdin = child.stdin.take();
        if let Some((stdin, access)) = stdin.as_mut().zip(self.access.as_ref()) {
            // If ssh has failed already, its exit status says so.
            stdin.write_all(access.as_bytes()).await.ok();
        }
        tokio::select! {
            biased;
            _ = stopping.changed() => {}
            status = child.wait() => return Ok(Some(status?)),
        }
        // A remote worker stops when its standard input closes, and ssh then follows.
        match stdin {
            Some(stdin) => drop(stdin),
            None => child.id().into_iter().for_each(terminate),
        }
        if timeout(QUIET_WAIT, child.wait()).await.is_err() {
            note(format!("waiting for worker {} to stop; press Ctrl-C again to leave without it", self.name));
        }
        child.wait().await?;
        Ok(None)
    }
}

/// Our exit code and the reason, for an end that a restart would not mend.
///
/// A worker `may_linger` after its ssh has died. Until it has gone, its successor is refused the name.
fn final_exit(status: ExitStatus, may_linger: bool) -> Option<(u8, &'static str)> {
    match status.code()? {
        0 => Some((0, "has stopped")),
        2 if may_linger => None,
        code @ (2 | 3) => Some((code as u8, "was refused")),
        126 | 127 => Some((2, "needs `allot` on its host's PATH")),
        _ => None,
    }
}
