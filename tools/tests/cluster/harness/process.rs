//! Child processes with their output in files, and what `/proc` says about any process.

use std::{
    cell::RefCell,
    ffi::OsStr,
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, ExitStatus, Stdio},
    rc::Rc,
};

use nix::{
    sys::{prctl::set_pdeathsig, signal::kill},
    unistd::Pid,
};
use serde_json::Value;

use super::{Signal, wait_for, wait_until};

/// A child of the cluster. Dropping this leaves it running.
#[derive(Clone)]
pub(crate) struct Process {
    child: Rc<RefCell<Child>>,
    line: String,
    log: PathBuf,
}

/// How a process ended, and what it wrote.
pub(crate) struct Finished {
    line: String,
    /// `None` if a signal killed it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: String,
}

/// A command whose process dies with the test's thread, even if the tests are killed.
#[expect(unsafe_code, reason = "the parent-death signal can only be set between fork and exec")]
pub(super) fn tied_command(program: &str) -> Command {
    let mut command = Command::new(program);
    command.stdin(Stdio::null());
    // SAFETY: the closure makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(|| Ok(set_pdeathsig(Signal::SIGKILL)?)) };
    command
}

impl Process {
    pub(super) fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = |extension| File::create(log.with_extension(extension)).unwrap();
        let line = command.get_args().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        let child = command.stdout(file("out")).stderr(file("err")).spawn().unwrap();
        Self { child: Rc::new(RefCell::new(child)), line, log }
    }

    pub(crate) fn pid(&self) -> i32 {
        self.child.borrow().id() as i32
    }

    fn status(&self) -> Option<ExitStatus> {
        self.child.borrow_mut().try_wait().unwrap()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.status().is_none()
    }

    /// What it has written so far.
    pub(crate) fn stdout(&self) -> String {
        String::from_utf8_lossy(&self.written("out")).into()
    }

    pub(crate) fn stderr(&self) -> String {
        String::from_utf8_lossy(&self.written("err")).into()
    }

    fn written(&self, extension: &str) -> Vec<u8> {
        fs::read(self.log.with_extension(extension)).unwrap()
    }

    #[track_caller]
    pub(crate) fn wait_for_stderr(&self, text: &str) {
        wait_until(&format!("`{}` says `{text}`", self.line), || {
            let running = self.is_running();
            let said = self.stderr().contains(text);
            assert!(said || running, "`{}` ended without saying `{text}`: {}", self.line, self.stderr());
            said
        });
    }

    #[track_caller]
    pub(crate) fn signal(&self, which: Signal) {
        assert!(self.is_running(), "`{}` has ended: {}", self.line, self.stderr());
        signal(self.pid(), which);
    }

    /// Sends SIGSTOP, and waits until all its threads have stopped.
    #[track_caller]
    pub(crate) fn freeze(&self) {
        self.signal(Signal::SIGSTOP);
        let process = procfs::process::Process::new(self.pid()).unwrap();
        wait_until(&format!("`{}` has stopped", self.line), || {
            process.tasks().unwrap().flatten().all(|thread| thread.stat().is_ok_and(|stat| stat.state == 'T'))
        });
    }

    /// Waits for its end.
    #[track_caller]
    pub(crate) fn finish(&self) -> Finished {
        let code = wait_for(&format!("`{}` has ended", self.line), || self.status()).code();
        Finished { line: self.line.clone(), code, stdout: self.written("out"), stderr: self.stderr() }
    }

    /// Sends a signal, and waits for its end.
    #[track_caller]
    pub(crate) fn end(&self, signal: Signal) -> Finished {
        self.signal(signal);
        self.finish()
    }

    pub(super) fn kill(&self) {
        let mut child = self.child.borrow_mut();
        child.kill().and_then(|()| child.wait()).ok();
    }

    pub(super) fn print_log(&self) {
        let log = self.stderr();
        let lines: Vec<&str> = log.lines().collect();
        if !lines.is_empty() {
            eprintln!("--- {:.200}\n{}", self.line, lines[lines.len().saturating_sub(40)..].join("\n"));
        }
    }
}

impl Finished {
    /// Asserts its exit code.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "`{:.500}` said: {}", self.line, self.stderr);
        self
    }

    /// Asserts that its standard error holds a text.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(self.stderr.contains(text), "`{:.500}` did not say `{text}`, but: {}", self.line, self.stderr);
        self
    }

    #[track_caller]
    pub(crate) fn text(&self) -> String {
        String::from_utf8(self.stdout.clone()).unwrap()
    }

    #[track_caller]
    pub(crate) fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}

/// Signals a process of the cluster, if it is still there.
pub(crate) fn signal(pid: i32, signal: Signal) {
    kill(Pid::from_raw(pid), signal).ok();
}

/// A zombie is dead.
pub(crate) fn is_alive(pid: i32) -> bool {
    procfs::process::Process::new(pid)
        .and_then(|process| process.stat())
        .is_ok_and(|stat| !matches!(stat.state, 'Z' | 'X'))
}

fn living(wanted: impl Fn(&procfs::process::Process) -> bool) -> Vec<i32> {
    procfs::process::all_processes()
        .unwrap()
        .flatten()
        .filter(|it| wanted(it) && is_alive(it.pid))
        .map(|it| it.pid)
        .collect()
}

pub(crate) fn children_of(parent: i32) -> Vec<i32> {
    living(|process| process.stat().is_ok_and(|stat| stat.ppid == parent))
}

/// The live processes that were started with this variable.
pub(super) fn with_variable(name: &str, value: &OsStr) -> Vec<i32> {
    living(|process| {
        process.environ().is_ok_and(|found| found.get(OsStr::new(name)).is_some_and(|found| found == value))
    })
}
