//! A master and its workers as child processes, on a free port and in a temporary folder.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::{Duration, Instant},
};

use allot_client::client::{Client, pick};
use allot_common::{
    config::WorkerConfig, failure::FailureKind, net::access::Location, states::NodeState, wire::client::Request,
};
use anyhow::{Context as _, anyhow, bail};
use tempfile::TempDir;
use tokio::time::{sleep, timeout};

use crate::children::{allot, terminate, worker_arguments};

const START_LIMIT: Duration = Duration::from_secs(60);
/// Longer than the default grace period that a stopping worker gives its tasks.
const STOP_LIMIT: Duration = Duration::from_secs(15);
const POLL: Duration = Duration::from_millis(10);
/// The variable that tells a daemon's descendants how often it has been restarted.
pub(crate) const RESTARTS: &str = "LOCAL_CLUSTER_RESTARTS";

/// Dropping it stops every process and removes the folder.
pub(crate) struct LocalCluster {
    // Fields drop in order: workers say goodbye to a live master, and the folder goes last.
    workers: Vec<Daemon>,
    master: Daemon,
    location: Location,
    folder: TempDir,
}

/// One child process, with its log in a file.
pub(crate) struct Daemon {
    name: String,
    command: Command,
    child: Child,
    restarts: u32,
    log: PathBuf,
}

impl LocalCluster {
    /// Starts a master with the text of a config file and further flags, and returns once every worker has joined.
    pub(crate) async fn start(config: &str, flags: &[&str], workers: &[WorkerConfig]) -> anyhow::Result<Self> {
        let folder = TempDir::with_prefix("allot-").context("cannot make a temporary folder")?;
        let location = Location { dir: Some(folder.path().join("state")), ..Location::default() };
        fs::write(folder.path().join("config.json"), config)?;
        let fixed = ["master", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--config", "config.json"];
        let arguments: Vec<String> = fixed.iter().chain(flags).map(|word| word.to_string()).collect();
        let master = Daemon::start("master".into(), &arguments, &location, folder.path())?;
        let mut cluster = Self { workers: Vec::new(), master, location, folder };
        timeout(START_LIMIT, cluster.add_workers(workers)).await.context("the cluster did not start in a minute")??;
        Ok(cluster)
    }

    /// Stops the master, starts another on the same state, and returns once that takes a connection.
    pub(crate) async fn restart_master(&mut self) -> anyhow::Result<Client> {
        self.master.stop();
        self.master.restart().await?;
        self.first_client().await
    }

    async fn first_client(&mut self) -> anyhow::Result<Client> {
        loop {
            match self.client().await {
                Err(failure) if failure.kind == FailureKind::Unreachable => self.check_and_pause().await?,
                settled => return Ok(settled?),
            }
        }
    }

    async fn add_workers(&mut self, workers: &[WorkerConfig]) -> anyhow::Result<()> {
        let mut client = self.first_client().await?;
        for worker in workers {
            let name = format!("worker-{}", worker.worker_id);
            let mut arguments = worker_arguments(worker);
            // Trying the container runtimes would slow every start.
            arguments.extend(std::env::var_os("ALLOT_RUNTIMES").is_none().then(|| "--runtimes=none".into()));
            self.workers.push(Daemon::start(name, &arguments, &self.location, self.folder.path())?);
        }
        loop {
            let nodes = client.list(&Request::Nodes, pick!(Nodes)).await?;
            if nodes.iter().filter(|node| node.state == NodeState::Up).count() >= self.workers.len() {
                return Ok(());
            }
            self.check_and_pause().await?;
        }
    }

    /// A new connection, as the admin.
    pub(crate) async fn client(&self) -> Result<Client, allot_common::failure::Failure> {
        Client::connect(&self.location).await
    }

    pub(crate) fn master_pid(&self) -> u32 {
        self.master.child.id()
    }

    /// The master's state folder.
    pub(crate) fn state_dir(&self) -> PathBuf {
        self.folder.path().join("state")
    }

    /// Does some work, unless a process of the cluster ends first: a client would wait for it for ever.
    pub(crate) async fn supervise<T>(&mut self, work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        let death = async {
            loop {
                self.check()?;
                sleep(POLL * 25).await;
            }
        };
        tokio::select! {
            done = work => done,
            died = death => died,
        }
    }

    pub(crate) fn master(&mut self) -> &mut Daemon {
        &mut self.master
    }

    pub(crate) fn workers(&mut self) -> &mut [Daemon] {
        &mut self.workers
    }

    /// Fails if a process has ended.
    pub(crate) fn check(&mut self) -> anyhow::Result<()> {
        [&mut self.master].into_iter().chain(&mut self.workers).try_for_each(Daemon::check)
    }

    async fn check_and_pause(&mut self) -> anyhow::Result<()> {
        sleep(POLL).await;
        self.check()
    }
}

impl Daemon {
    fn start(name: String, arguments: &[String], location: &Location, folder: &Path) -> anyhow::Result<Self> {
        let log = folder.join(format!("{name}.log"));
        let mut command = allot(arguments, location)?;
        command.current_dir(folder).env_remove("ALLOT_STORE").env(RESTARTS, "0");
        command.stderr(File::options().create(true).append(true).open(&log)?);
        let child = command.spawn().map_err(|error| anyhow!("cannot start the {name}: {error}"))?;
        Ok(Self { name, command, child, restarts: 0, log })
    }

    pub(crate) fn pid(&self) -> u32 {
        self.child.id()
    }

    pub(crate) fn restarts(&self) -> u32 {
        self.restarts
    }

    /// Waits for the end of a process that was killed or stopped, and starts it again.
    pub(crate) async fn restart(&mut self) -> anyhow::Result<()> {
        while self.is_running() {
            sleep(POLL).await;
        }
        self.restarts += 1;
        let started = self.command.env(RESTARTS, self.restarts.to_string()).spawn();
        self.child = started.with_context(|| format!("cannot restart the {}", self.name))?;
        Ok(())
    }

    /// Fails, with the end of its log, if the process has ended.
    fn check(&mut self) -> anyhow::Result<()> {
        let Some(status) = self.child.try_wait()? else { return Ok(()) };
        let log = fs::read_to_string(&self.log).unwrap_or_default();
        let lines: Vec<&str> = log.lines().collect();
        bail!("{} ended ({status}). Its log ends:\n{}", self.name, lines[lines.len().saturating_sub(10)..].join("\n"))
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn stop(&mut self) {
        if self.is_running() {
            terminate(self.child.id());
        }
        let deadline = Instant::now() + STOP_LIMIT;
        while self.is_running() && Instant::now() < deadline {
            thread::sleep(POLL);
        }
        self.child.kill().and_then(|()| self.child.wait()).ok();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.stop();
    }
}
