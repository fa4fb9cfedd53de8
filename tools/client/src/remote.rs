//! A process in an attempt, with this command's streams, across restarts of the master.

use std::{
    fs::File,
    future::pending,
    io::{self, IsTerminal, Read, Write},
    os::fd::AsFd,
    thread,
    time::Duration,
};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::{AttemptId, JobId},
    net::{
        conduit::{Conduit, Inbox, Port},
        connection::Connection,
    },
    wire::{
        client::{Request, Response},
        exec::{Exec, ExecEnding, FromProcess, PIECE_BYTES, ToProcess},
    },
};
use anyhow::anyhow;
use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::{mpsc, watch},
    task::spawn_blocking,
    time::{sleep, timeout},
};

use crate::{
    client::{Client, incomplete},
    output::note,
    terminal::{self, Raw, Screen},
};

const FIRST_PAUSE: Duration = Duration::from_millis(25);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// The worker gives a sign of life several times as often.
const LONGEST_SILENCE: Duration = Duration::from_secs(20);

/// Pieces of input, of which an empty one is the end.
pub type Pieces = mpsc::Receiver<io::Result<Vec<u8>>>;

/// The client's end of an exec.
pub struct Remote {
    client: Client,
    job: JobId,
    exec: Exec,
    conduit: Conduit<ToProcess, FromProcess>,
    port: Port<ToProcess, FromProcess>,
    /// The latest one. The master takes its closing for a hang-up.
    connection: Option<Connection>,
    /// Whether the process is known to have started. Only then is any input read.
    started: watch::Sender<bool>,
    connected: watch::Sender<bool>,
}

/// Sends signals to a remote process.
pub struct Signaller {
    urgent: mpsc::Sender<ToProcess>,
    started: watch::Receiver<bool>,
    connected: watch::Receiver<bool>,
}

impl Signaller {
    /// Waits until the process has started, or will not.
    pub async fn started(&self) {
        self.started.clone().wait_for(|started| *started).await.ok();
    }

    /// Says whether the signal is on its way. It is not before the process has started, or while the master is away.
    pub fn send(&self, number: i32) -> bool {
        *self.started.borrow() && *self.connected.borrow() && self.urgent.try_send(ToProcess::Signal(number)).is_ok()
    }
}

impl Remote {
    /// Nothing is sent yet. Dropping it hangs up.
    pub fn new(client: Client, job: JobId, exec: Exec) -> anyhow::Result<Self> {
        let key = getrandom::u64().map_err(|error| anyhow!("no random numbers: {error}"))?;
        let ((conduit, port), (started, connected)) = (Conduit::open(), Default::default());
        Ok(Self { client, job, exec: Exec { key, ..exec }, conduit, port, connection: None, started, connected })
    }

    /// The way to signal the process.
    pub fn signaller(&self) -> Signaller {
        let (started, connected) = (self.started.subscribe(), self.connected.subscribe());
        Signaller { urgent: self.port.urgent.clone(), started, connected }
    }

    /// The attempt in which the process was started, if it was.
    pub fn started_in(&self) -> Option<AttemptId> {
        self.exec.resumes.filter(|_| *self.started.borrow())
    }

    /// Passes standard input on and gives `show` the output, until the process has ended. The terminal is as it was
    /// once this future is over or dropped.
    pub async fn attend(
        &mut self,
        show: impl AsyncFnMut(FromProcess) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExecEnding> {
        self.attend_with(read_input, show).await
    }

    /// The same with other input, which is opened once the process has started.
    pub async fn attend_with(
        &mut self,
        input: impl FnOnce() -> io::Result<Pieces>,
        show: impl AsyncFnMut(FromProcess) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExecEnding> {
        let Self {
            client,
            job,
            exec,
            conduit,
            port: Port { items, urgent, inbox, .. },
            connection,
            started,
            connected,
        } = self;
        let has_terminal = exec.terminal.is_some();
        items.send(ToProcess::Begin).await?;
        tokio::select! {
            biased;
            ending = take_output(inbox, started, show) => ending,
            failure = keep_connected(client, *job, exec, conduit, connection, connected) => Err(failure.into()),
            Err(error) = pass_input(input, items, started.subscribe()) => Err(error),
            Err(error) = lend_terminal(urgent, started.subscribe(), connected.subscribe()), if has_terminal => Err(error),
        }
    }
}

/// Prints a process's output on this command's own streams.
pub struct Printer(Option<Screen>);

impl Printer {
    /// For a process that has a terminal, it restores the screen when it is dropped.
    pub fn new(has_terminal: bool) -> Self {
        Self(has_terminal.then(Screen::default))
    }

    /// It writes on another thread, so that signals and input pass while the reader is slow.
    pub async fn print(&mut self, output: FromProcess) -> anyhow::Result<()> {
        let (stream, bytes) = match output {
            FromProcess::Stdout(bytes) => (io::stdout().as_fd().try_clone_to_owned()?, bytes),
            FromProcess::Stderr(bytes) => (io::stderr().as_fd().try_clone_to_owned()?, bytes),
            FromProcess::Started | FromProcess::Ended(_) => return Ok(()),
        };
        self.0.iter_mut().for_each(|screen| screen.observe(&bytes));
        Ok(spawn_blocking(move || Blocking(stream.into()).write_all(&bytes)).await??)
    }
}

async fn take_output(
    inbox: &mut Inbox<FromProcess>,
    started: &watch::Sender<bool>,
    mut show: impl AsyncFnMut(FromProcess) -> anyhow::Result<()>,
) -> anyhow::Result<ExecEnding> {
    loop {
        match inbox.take().await.ok_or_else(incomplete)? {
            FromProcess::Started => {
                started.send_replace(true);
                // The terminal is lent before anything is printed on it.
                tokio::task::yield_now().await;
            }
            FromProcess::Ended(ending) => return Ok(ending),
            output => show(output).await?,
        }
    }
}

/// Dials again for as long as the master or the worker is away.
async fn keep_connected(
    client: &mut Client,
    job: JobId,
    exec: &mut Exec,
    conduit: &mut Conduit<ToProcess, FromProcess>,
    latest: &mut Option<Connection>,
    connected: &watch::Sender<bool>,
) -> Failure {
    let silent = |_| Err(Failure::new(FailureKind::Unreachable, "the master does not answer"));
    let mut pause = None;
    loop {
        let request = Request::Exec(job, Box::new(exec.clone()));
        let failure = match timeout(LONGEST_SILENCE, client.hand_over(&request)).await.unwrap_or_else(silent) {
            Ok((Response::Connected(attempt), connection)) => {
                (exec.resumes, pause) = (Some(attempt), None);
                connected.send_replace(true);
                let lost = conduit.carry(latest.insert(connection), LONGEST_SILENCE).await;
                connected.send_replace(false);
                lost.err().unwrap_or_else(incomplete)
            }
            Ok(_) => incomplete(),
            Err(failure) => failure,
        };
        if failure.kind != FailureKind::Unreachable {
            return failure;
        }
        let is_news = pause.is_none();
        sleep(*pause.insert(pause.map_or(FIRST_PAUSE, |last: Duration| (last * 2).min(LONGEST_PAUSE)))).await;
        if is_news {
            note(format!("waiting for the way to the task to open ({failure})"));
        }
    }
}

/// The terminal is raw only while keys can reach the process, so that Ctrl-C ends a wait for the master.
async fn lend_terminal(
    urgent: &mpsc::Sender<ToProcess>,
    mut started: watch::Receiver<bool>,
    mut connected: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    let mut resizes = signal(SignalKind::window_change())?;
    started.wait_for(|started| *started).await?;
    loop {
        connected.wait_for(|connected| *connected).await?;
        let _raw = Raw::enter();
        loop {
            urgent.send(ToProcess::Resize(terminal::size())).await?;
            tokio::select! {
                _ = resizes.recv() => {}
                _ = connected.wait_for(|connected| !connected) => break,
            }
        }
    }
}

/// Reads standard input on a thread of its own, which is never more than a few pieces ahead.
pub fn read_input() -> io::Result<Pieces> {
    let (mut input, (sender, pieces)) = (Blocking(io::stdin().as_fd().try_clone_to_owned()?.into()), mpsc::channel(1));
    thread::Builder::new().name("input".into()).spawn(move || {
        let (mut buffer, was_terminal) = (vec![0; PIECE_BYTES], input.0.is_terminal());
        loop {
            let piece = match input.read(&mut buffer) {
                Ok(0) if was_terminal && !input.0.is_terminal() => Err(io::Error::other("the terminal has closed")),
                read => read.map(|count| buffer[..count].to_vec()),
            };
            let is_last = !piece.as_ref().is_ok_and(|piece| !piece.is_empty());
            if sender.blocking_send(piece).is_err() || is_last {
                return;
            }
        }
    })?;
    Ok(pieces)
}

/// An error is no end of the input.
async fn pass_input(
    open: impl FnOnce() -> io::Result<Pieces>,
    items: &mpsc::Sender<ToProcess>,
    mut started: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    started.wait_for(|started| *started).await?;
    let mut pieces = open()?;
    while let Some(piece) = pieces.recv().await {
        let piece = piece.map_err(|error| anyhow!("cannot read standard input: {error}"))?;
        items.send(if piece.is_empty() { ToProcess::InputEnd } else { ToProcess::Input(piece) }).await?;
    }
    pending().await
}

/// A standard stream that waits, even if the program that shares it has made it non-blocking, as MPI launchers do.
struct Blocking(File);

impl Blocking {
    fn retry<T>(&mut self, awaited: PollFlags, mut act: impl FnMut(&mut File) -> io::Result<T>) -> io::Result<T> {
        loop {
            match act(&mut self.0) {
                Err(error) if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) => {
                    poll(&mut [PollFd::new(&self.0, awaited)], None).ok();
                }
                result => return result,
            }
        }
    }
}

impl Read for Blocking {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.retry(PollFlags::IN, |file| file.read(buffer)) {
            // `nohup` leaves an input that is open only for writing.
            Err(error) if Errno::from_io_error(&error) == Some(Errno::BADF) => Ok(0),
            result => result,
        }
    }
}

impl Write for Blocking {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.retry(PollFlags::OUT, |file| file.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
