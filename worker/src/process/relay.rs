//! The worker's end of an exec: it dials the master for each call, and passes streams between that and the process.

use std::{collections::HashMap, future::pending, io, os::fd::OwnedFd, sync::Arc, time::Duration};

use allot_common::{
    failure::Failure,
    net::{
        conduit::{Conduit, Inbox, Port},
        connection::Connection,
    },
    wire::{
        exec::{Call, ExecEnding, ExecId, FromProcess, PIECE_BYTES, Pickup, ToProcess},
        worker::FromWorker,
    },
};
use allot_worker_core::{
    effects::Event,
    executor::{ExecNews, ExecStep},
};
use rustix::{
    buffer::spare_capacity,
    io::{ioctl_fionbio, read, write},
    process::{Pid, Signal, kill_process_group},
    termios::{SpecialCodeIndex, tcgetattr},
};
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::{mpsc, oneshot, watch},
    time::sleep,
};

use super::{
    ends::resize,
    family::{kill_descendants, signal_descendants},
    guests::{Arrival, Connected},
    handle::Handle,
    site::Site,
};

/// More than a pipe or a terminal holds. What a process has left behind may write for ever.
const MAX_LEFT_BYTES: usize = 2 << 20;
/// A terminal's input has no end, only a key for it, which each program that reads has to be sent anew.
const END_KEY_PAUSE: Duration = Duration::from_millis(250);
/// The pause between looks at a container that is starting.
const START_PAUSE: Duration = Duration::from_millis(50);

type End = Option<AsyncFd<OwnedFd>>;

/// The execs that are open. Each has a task on the event loop, which hears here of the secret of its latest call.
#[derive(Default)]
pub(super) struct Relays(HashMap<ExecId, watch::Sender<String>>);

struct Relay {
    site: Arc<Site>,
    handle: Option<Arc<Handle>>,
    call: Arc<Call>,
}

impl Relays {
    pub(super) fn take(&mut self, id: ExecId, step: ExecStep, site: Arc<Site>, handle: Option<Arc<Handle>>) {
        let guests = handle.as_ref().map(|handle| handle.guests());
        let pid = guests.as_ref().and_then(|guests| guests.program(id.key));
        match step {
            ExecStep::Open(call) => {
                let (sender, secrets) = watch::channel(call.secret.clone());
                self.0.insert(id, sender);
                tokio::spawn(Relay { site, handle: handle.clone(), call }.run(secrets));
            }
            ExecStep::Reconnect(secret) => drop(self.0.get(&id).map(|relay| relay.send(secret))),
            ExecStep::Refuse(secret, why) => {
                tokio::spawn(async move { pick_up(&site, Pickup { secret, refusal: Some(why) }).await });
            }
            ExecStep::HangUp => match pid.and(handle.clone()) {
                Some(handle) => {
                    let hang_up = |pid| signal_descendants(pid, &[Signal::HUP, Signal::TERM, Signal::CONT]);
                    tokio::spawn(async move { signal_program(&handle, id.key, hang_up).await });
                }
                // It has not started, and now never will.
                None => drop(self.0.remove(&id)),
            },
            ExecStep::Kill => pid.into_iter().for_each(kill_descendants),
            ExecStep::Close => drop(self.0.remove(&id)),
        }
    }
}

/// Waits for a program that is still starting: Podman would exit at a signal, with 0, and leave its container behind.
async fn signal_program(handle: &Handle, key: u64, send: impl Fn(Pid)) {
    while handle.guests().lacks_program(key) {
        sleep(START_PAUSE).await;
    }
    let guests = handle.guests();
    guests.program(key).into_iter().for_each(send);
}

async fn pick_up(site: &Site, pickup: Pickup) -> Result<Connection, Failure> {
    let access = site.access.borrow().clone().ok_or_else(|| Failure::bad_input("there is no access file"))?;
    let mut connection = Connection::dial(&access, true).await?;
    connection.writer.send(&FromWorker::Pickup(Box::new(pickup))).await.map(|()| connection)
}

impl Relay {
    async fn run(self, mut secrets: watch::Receiver<String>) {
        let ((mut conduit, port), mut input) = (Conduit::open(), None);
        let carry = async {
            loop {
                let secret = secrets.borrow_and_update().clone();
                tokio::select! {
                    () = self.answer(secret, &mut conduit) => {}
                    changed = secrets.changed() => if changed.is_err() { return },
                }
            }
        };
        let serve = async {
            let items = port.items.clone();
            let ending = self.serve(port, &mut input).await;
            self.tell(ExecNews::Settled);
            items.send(FromProcess::Ended(ending)).await.ok();
            pending().await
        };
        tokio::select! {
            () = carry => {}
            () = serve => {}
        }
        // Closing a pipe would pass for the end of the input. Closing a terminal hangs up, as is right.
        if let Some(pipe) = input.filter(|_| self.call.exec.terminal.is_none()) {
            pipe.ready(Interest::ERROR).await.ok();
        }
    }

    fn tell(&self, news: ExecNews) {
        self.site.events.send(Event::Exec(self.call.id(), news)).ok();
    }

    /// Serves one call, and then waits to be dropped.
    async fn answer(&self, secret: String, conduit: &mut Conduit<FromProcess, ToProcess>) {
        let carried = async {
            let mut connection = pick_up(&self.site, Pickup { secret, refusal: None }).await?;
            self.tell(ExecNews::Connected);
            // A client that is suspended may be silent for any time.
            conduit.carry(&mut connection, Duration::MAX).await
        };
        self.tell(if carried.await.is_ok() { ExecNews::Left } else { ExecNews::Disconnected });
        pending().await
    }

    /// Sees the process out, from the client's first word until its last output has been passed on.
    async fn serve(&self, port: Port<FromProcess, ToProcess>, input: &mut End) -> ExecEnding {
        let Port { items, mut inbox, mut alerts, .. } = port;
        inbox.take().await;
        let started = self.start().await.and_then(|Connected { ends: [stdin, stdout, stderr], pidfd, ending }| {
            let watched = || io::Result::Ok(([watch(stdin)?, watch(stdout)?, watch(stderr)?], watch(pidfd)?, ending));
            watched().map_err(|error| format!("cannot connect its streams: {error}"))
        });
        let (stdout, stderr, pidfd, ending);
        ([*input, stdout, stderr], pidfd, ending) = match started {
            Ok(started) => started,
            Err(why) => return ExecEnding::unstarted(why),
        };
        items.send(FromProcess::Started).await.ok();

        let (tell_exit, exited) = watch::channel(false);
        let exit = async {
            let ending = tokio::select! {
                ending = ending => ending.ok(),
                never = self.ring_at_exit(pidfd) => never,
                never = self.feed(&mut inbox, input) => never,
                never = self.heed(&mut alerts, &stdout) => never,
            };
            tell_exit.send_replace(true);
            ending.unwrap_or(ExecEnding { message: Some("it ended with its attempt".into()), ..ExecEnding::default() })
        };
        let stdout = pass_output(&stdout, FromProcess::Stdout, &items, exited.clone());
        tokio::join!(exit, stdout, pass_output(&stderr, FromProcess::Stderr, &items, exited)).0
    }

    async fn start(&self) -> Result<Connected, String> {
        let (answer, answered) = oneshot::channel();
        if let Some(handle) = &self.handle {
            handle.guests().arrive(Arrival { call: self.call.clone(), answer });
            handle.ring();
        } else {
            drop(answer);
        }
        answered.await.unwrap_or_else(|_| Err("the attempt ended before it could start".into()))
    }

    /// The attempt's thread reaps the process, and would by itself notice only at its next look.
    async fn ring_at_exit<Never>(&self, pidfd: End) -> Never {
        if let Some((pidfd, handle)) = pidfd.as_ref().zip(self.handle.as_ref()) {
            pidfd.readable().await.ok();
            handle.ring();
        }
        pending().await
    }

    /// As in a pipeline, a process that closes its input gets no more of it.
    async fn feed<Never>(&self, inbox: &mut Inbox<ToProcess>, input: &mut End) -> Never {
        while let Some(end) = input.as_ref() {
            match inbox.take().await {
                Some(ToProcess::Input(bytes)) if write_all(end, &bytes).await.is_ok() => {}
                Some(ToProcess::InputEnd) if self.call.exec.terminal.is_some() => {
                    while let Ok(modes) = tcgetattr(end)
                        && write_all(end, &[modes.special_codes[SpecialCodeIndex::VEOF]]).await.is_ok()
                    {
                        sleep(END_KEY_PAUSE).await;
                    }
                    break;
                }
                Some(ToProcess::Input(_)) if self.call.exec.terminal.is_some() => break,
                Some(ToProcess::InputEnd | ToProcess::Input(_)) => *input = None,
                Some(_) => {}
                None => break,
            }
        }
        if input.is_none() && self.call.exec.program.is_none() {
            self.tell(ExecNews::Settled);
        }
        pending().await
    }

    async fn heed<Never>(&self, alerts: &mut mpsc::Receiver<ToProcess>, terminal: &End) -> Never {
        while let Some(alert) = alerts.recv().await {
            match (alert, terminal, &self.handle) {
                (ToProcess::Resize(size), Some(terminal), _) => drop(resize(terminal, size)),
                (ToProcess::Signal(number), _, Some(handle)) => {
                    let Some(signal) = Signal::from_named_raw(number) else { continue };
                    // To its group, as from a terminal.
                    signal_program(handle, self.call.exec.key, |pid| _ = kill_process_group(pid, signal)).await;
                }
                _ => {}
            }
        }
        pending().await
    }
}

#[expect(unsafe_code, reason = "tokio cannot know that a descriptor stays open")]
fn watch(end: Option<OwnedFd>) -> io::Result<End> {
    let watch = |end: OwnedFd| {
        ioctl_fionbio(&end, true)?;
        // SAFETY: it owns the descriptor, and nothing replaces that.
        Ok(unsafe { AsyncFd::register(end) }?)
    };
    end.map(watch).transpose()
}

async fn write_all(end: &AsyncFd<OwnedFd>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        let mut ready = end.writable().await?;
        // A terminal that nobody has open counts as ready for good, however full it is.
        if ready.ready().is_write_closed() {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        if let Ok(written) = ready.try_io(|end| Ok(write(end, bytes)?)) {
            bytes = &bytes[written?..];
        }
    }
    Ok(())
}

/// Passes a stream on until it ends, or the process has `exited` and what it wrote has been read.
async fn pass_output(
    end: &End,
    wrap: fn(Vec<u8>) -> FromProcess,
    items: &mpsc::Sender<FromProcess>,
    mut exited: watch::Receiver<bool>,
) {
    let Some(end) = end else { return };
    let piece = |end: &OwnedFd| {
        let mut bytes = Vec::with_capacity(PIECE_BYTES);
        read(end, spare_capacity(&mut bytes))?;
        bytes.shrink_to_fit();
        io::Result::Ok(bytes)
    };
    let mut left = MAX_LEFT_BYTES;
    while left > 0 {
        let bytes = tokio::select! {
            biased;
            _ = exited.wait_for(|exited| *exited) => piece(end.get_ref()).inspect(|it| left = left.saturating_sub(it.len())),
            bytes = end.async_io(Interest::READABLE, piece) => bytes,
        };
        match bytes {
            Ok(bytes) if !bytes.is_empty() => items.send(wrap(bytes)).await.ok(),
            _ => return,
        };
    }
}
