//! A cluster for one test: a temporary folder, a master, workers, and the `allot` command.
//!
//! Command lines are split as a shell would split them, but nothing in them is expanded. Every process starts
//! in the cluster's folder. A test that fails prints what each daemon wrote.

mod client;
mod database;
mod ledger;
mod process;
mod proxy;
mod skip;
mod wire;
mod worker;

use std::{
    cell::RefCell,
    env, fs,
    net::SocketAddr,
    path::PathBuf,
    process::Command,
    thread,
    time::{Duration, Instant},
};

pub(crate) use nix::sys::signal::Signal;
use tempfile::TempDir;
use tokio::net::TcpSocket;

pub(crate) use self::{
    client::{column, sh},
    database::Database,
    ledger::{gate, logged, logged_script},
    process::{Finished, Process, children_of, is_alive, signal},
    proxy::Proxy,
    skip::or_skip,
    wire::{Wire, runtime},
    worker::{Victim, worker_proper},
};

pub(crate) const ALLOT: &str = env!("CARGO_BIN_EXE_allot");
/// Only a test that fails waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);
/// A variable that every descendant inherits, by which the cluster finds its own processes.
const MARKER: &str = "TEST_CLUSTER";

/// Dropping it kills every process that it started, and theirs, and removes the folder.
pub(crate) struct Cluster {
    root: TempDir,
    processes: RefCell<Vec<Process>>,
    master: Option<Process>,
    master_flags: String,
    /// Further variables for the masters that it starts.
    pub(crate) master_variables: Vec<(&'static str, String)>,
    /// The ports of masters that have ended, so that no other program gets one while workers still dial it.
    held_ports: Vec<TcpSocket>,
}

/// Whether `FULL_SIZE` is set, which makes the tests that are scaled down run at their real size.
pub(crate) fn full_size() -> bool {
    env::var_os("FULL_SIZE").is_some()
}

/// Polls until there is a value.
#[track_caller]
pub(crate) fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(2), Duration::from_millis(100)));
    }
}

/// Polls until a condition holds.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}

impl Cluster {
    /// An empty folder, with nothing running.
    pub(crate) fn new() -> Self {
        let root = TempDir::with_prefix_in("allot-test-", env::temp_dir().canonicalize().unwrap()).unwrap();
        ["work", "logs", "tmp"].iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
        Self {
            root,
            processes: RefCell::default(),
            master: None,
            master_flags: String::new(),
            master_variables: Vec::new(),
            held_ports: Vec::new(),
        }
    }

    /// A master with this `config.json`, and no workers.
    pub(crate) fn with_config(config: &str) -> Self {
        let mut cluster = Self::new();
        cluster.write("config.json", config);
        cluster.start_master("");
        cluster
    }

    /// A master with the default config, and one worker, `a`.
    pub(crate) fn with_cores(cores: u32) -> Self {
        let cluster = Self::with_config("{}");
        cluster.worker("a", &format!("--cpus {cores}"));
        cluster
    }

    /// A path in the folder where every process starts. The state folder is `state`.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("work").join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    /// A file's text, which is empty if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Any program, with an environment that leads to this cluster and no other. Give it to [`Self::launch`].
    pub(crate) fn program(&self, program: &str, arguments: &str) -> Command {
        let mut command = process::tied_command(program);
        command.args(shell_words::split(arguments).unwrap()).current_dir(self.path(""));
        for (name, _) in env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"ALLOT_")) {
            command.env_remove(name);
        }
        command.env("ALLOT_DIR", self.path("state")).env("TMPDIR", self.root.path().join("tmp"));
        command.env("ALLOT_RUNTIMES", "none");
        command.env(MARKER, self.root.path()).env_remove("RUST_BACKTRACE");
        command
    }

    /// Starts a command in the background, with its output in files.
    pub(crate) fn launch(&self, command: &mut Command) -> Process {
        let mut processes = self.processes.borrow_mut();
        let process = Process::start(command, self.root.path().join(format!("logs/{}", processes.len())));
        processes.push(process.clone());
        process
    }

    /// Starts `allot` in the background.
    pub(crate) fn spawn(&self, arguments: &str) -> Process {
        self.launch(&mut self.program(ALLOT, arguments))
    }

    /// Starts a master on a new port, and waits until it serves.
    #[track_caller]
    pub(crate) fn start_master(&mut self, flags: &str) {
        self.master_flags = flags.into();
        self.listen_on("127.0.0.1:0");
    }

    /// Starts the master that has ended again, with the same port and flags.
    #[track_caller]
    pub(crate) fn restart_master(&mut self) {
        self.listen_on(&self.address().to_string());
    }

    #[track_caller]
    fn listen_on(&mut self, address: &str) {
        let http = if self.master_flags.contains("--http") { "" } else { "--http 127.0.0.1:0" };
        let mut master = self.program(ALLOT, &format!("master --listen {address} {http} {}", self.master_flags));
        let master = self.launch(master.envs(self.master_variables.clone()));
        master.wait_for_stderr("listening on");
        self.master = Some(master);
    }

    pub(crate) fn master(&self) -> &Process {
        self.master.as_ref().expect("no master was started")
    }

    /// Where the latest master listens, or listened.
    pub(crate) fn address(&self) -> SocketAddr {
        self.master().stderr().split_once("listening on ").unwrap().1.split(' ').next().unwrap().parse().unwrap()
    }

    /// Sends the master a signal, and waits for its end.
    #[track_caller]
    pub(crate) fn end_master(&mut self, signal: Signal) -> Finished {
        let finished = self.master().end(signal);
        let holder = TcpSocket::new_v4().unwrap();
        holder.set_reuseaddr(true).unwrap();
        holder.bind(self.address()).ok();
        self.held_ports.push(holder);
        finished
    }

    #[track_caller]
    pub(crate) fn kill_master(&mut self) {
        self.end_master(Signal::SIGKILL);
    }

    /// Starts a worker, and waits until its node is up. The process is the worker's guardian.
    #[track_caller]
    pub(crate) fn worker(&self, name: &str, flags: &str) -> Process {
        let worker = self.spawn(&format!("worker --name {name} {flags}"));
        wait_until(&format!("worker {name} has joined"), || {
            assert!(worker.is_running(), "worker {name} ended: {}", worker.stderr());
            self.node(name)["state"] == "up"
        });
        worker
    }

    /// Every live process that this cluster started, or that one of those did.
    pub(crate) fn pids(&self) -> Vec<i32> {
        process::with_variable(MARKER, self.root.path().as_os_str())
    }

    /// What processes have left in their folder for temporary files.
    pub(crate) fn temporary_files(&self) -> Vec<PathBuf> {
        fs::read_dir(self.root.path().join("tmp")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if thread::panicking() {
            self.processes.borrow().iter().for_each(Process::print_log);
        }
        self.processes.borrow().iter().for_each(Process::kill);
        let deadline = Instant::now() + PATIENCE;
        while let pids @ [_, ..] = &self.pids()[..]
            && Instant::now() < deadline
        {
            pids.iter().for_each(|pid| signal(*pid, Signal::SIGKILL));
            thread::sleep(Duration::from_millis(5));
        }
    }
}
