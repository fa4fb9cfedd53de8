//! The socket between the guardian and its child, which either sees close when the other dies.
//!
//! The guardian sends a line with the [`Briefing`], then an empty line for each request to stop. The child
//! sends a line whenever the lease's deadline moves: milliseconds of uptime, or nothing.

use std::{
    io::{self, Write},
    os::{fd::AsFd, unix::net},
    path::PathBuf,
};

use allot_common::{
    image::Runtime,
    net::{access::Access, interrupts::Interrupts},
};
use allot_worker_core::{
    effects::StopCause,
    time::{Uptime, millis},
};
use rustix::process::{Pid, getppid};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    net::UnixStream,
};

use crate::host::{cgroup::Subtree, sweep::Strangers};

/// What the guardian has settled before its child starts.
#[derive(Serialize, Deserialize)]
pub(crate) struct Briefing {
    /// Its process id. The child cannot ask for its parent's instead: if the guardian is dead by then, that is init.
    pub(super) guardian: i32,
    pub(crate) strangers: Strangers,
    pub(crate) name: String,
    pub(crate) identity: u64,
    /// The worker's own folder.
    pub(crate) folder: PathBuf,
    /// The access file, if it came on standard input.
    pub(crate) access: Option<Access>,
    pub(crate) cgroup: Option<Subtree>,
    pub(crate) runtimes: Vec<Runtime>,
}

fn lines(socket: net::UnixStream) -> io::Result<Lines<BufReader<UnixStream>>> {
    socket.set_nonblocking(true)?;
    Ok(BufReader::new(UnixStream::from_std(socket)?).lines())
}

/// The guardian's end.
pub(crate) struct ToChild(Lines<BufReader<UnixStream>>);

impl ToChild {
    pub(super) async fn open(socket: net::UnixStream, briefing: &Briefing) -> anyhow::Result<Self> {
        let mut lines = lines(socket)?;
        lines.get_mut().write_all((serde_json::to_string(briefing)? + "\n").as_bytes()).await?;
        Ok(Self(lines))
    }

    /// Passes a signal on. Unlike the signal itself, this cannot arrive before the child is ready for it.
    pub(super) fn pass_stop(&mut self) {
        self.0.get_ref().get_ref().try_write(b"\n").ok();
    }

    /// The next deadline that the child tells. Safe to cancel.
    pub(super) async fn next_deadline(&mut self) -> Option<Uptime> {
        match self.0.next_line().await {
            Ok(Some(line)) => line.parse().ok().map(Uptime::from_millis),
            _ => std::future::pending().await,
        }
    }
}

/// The child's end.
pub(crate) struct ToGuardian {
    socket: net::UnixStream,
    pid: i32,
}

impl ToGuardian {
    /// Reads the briefing from standard input. From then on, `obey` hears every cause to stop.
    pub(crate) async fn open(obey: impl Fn(StopCause) + Send + 'static) -> anyhow::Result<(Self, Briefing)> {
        let mut signals = Interrupts::catch()?;
        let socket = net::UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        let mut lines = lines(socket.try_clone()?)?;
        let briefing: Briefing = serde_json::from_str(&lines.next_line().await?.unwrap_or_default())?;
        tokio::spawn(async move {
            // One signal sent to both processes is still a first signal.
            let (mut direct, mut passed_on) = (0, 0);
            loop {
                tokio::select! {
                    () = signals.next() => direct += 1,
                    line = lines.next_line() => match line {
                        Ok(Some(_)) => passed_on += 1,
                        _ => return obey(StopCause::GuardianDied),
                    },
                }
                obey(if direct.max(passed_on) > 1 { StopCause::SecondSignal } else { StopCause::Signal });
            }
        });
        Ok((Self { socket, pid: briefing.guardian }, briefing))
    }

    /// The guardian's process id, while it lives.
    pub(crate) fn pid(&self) -> Option<Pid> {
        getppid().filter(|parent| parent.as_raw_pid() == self.pid)
    }

    /// Moves the guardian's copy of the deadline.
    pub(crate) fn tell(&mut self, deadline: Option<Uptime>) {
        let line = deadline.map(|deadline| millis(deadline).to_string()).unwrap_or_default() + "\n";
        self.socket.write_all(line.as_bytes()).ok();
    }
}
