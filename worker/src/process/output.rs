//! Reading a process's pipes, and passing what they carry to the event loop or to a shared file.

use std::{io::PipeReader, mem, os::fd::BorrowedFd, time::Duration};

use allot_common::{ids::AttemptId, states::Stream, wire::worker::Output};
use allot_worker_core::{executor::Progress, time::Uptime, weight};
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, poll},
    io::{Errno, ioctl_fionread, read},
};

use super::{handle::Handle, shared_file::SharedFile, site::Site};
use crate::clock;

const CHUNK_BYTES: usize = 64 << 10;
/// How long a thread waits for room in the budget before it looks at its process again.
const BUDGET_PATIENCE: Duration = Duration::from_millis(50);

/// Up to this much output waits for `LINGER`, so that a short task's travels in one frame with its result.
const LINGER_BYTES: usize = 4 << 10;
const LINGER: Duration = Duration::from_millis(10);

/// The worker's end of a stream.
pub(super) struct Tap {
    pub(super) pipe: PipeReader,
    /// Where it leads, if not to the master.
    pub(super) file: Option<SharedFile>,
}

/// An attempt's two streams. They run on from its setup to its command.
pub(super) struct Pump<'a> {
    site: &'a Site,
    handle: &'a Handle,
    pub(super) attempt: AttemptId,
    taps: [Option<Tap>; 2],
    /// How much of each has gone to the master, and whether that ends within a line.
    offsets: [u64; 2],
    within_line: [bool; 2],
    lingering: Vec<Output>,
    linger_until: Option<Uptime>,
    failure: Option<String>,
}

impl<'a> Pump<'a> {
    pub(super) fn new(site: &'a Site, handle: &'a Handle, attempt: AttemptId) -> Self {
        let (taps, offsets, within_line, lingering) = Default::default();
        Self { site, handle, attempt, taps, offsets, within_line, lingering, linger_until: None, failure: None }
    }

    pub(super) fn attach(&mut self, taps: [Option<Tap>; 2]) {
        self.taps = taps;
    }

    /// Why output was lost, if any was.
    pub(super) fn take_failure(&mut self) -> Option<String> {
        self.failure.take()
    }

    /// The output that has not been passed on, to go with the result.
    pub(super) fn take_rest(&mut self) -> Vec<Output> {
        // An empty piece tells whoever waits for the rest of a line that there is none.
        for at in (0..2).filter(|at| self.within_line[*at]).collect::<Vec<_>>() {
            self.keep(at, Vec::new());
        }
        self.linger_until = None;
        mem::take(&mut self.lingering)
    }

    /// What comes from now on is another attempt's.
    pub(super) fn turn_to(&mut self, attempt: AttemptId) {
        (self.attempt, self.offsets, self.within_line) = (attempt, [0; 2], [false; 2]);
    }

    /// Waits for output, for the handle's bell, for one of `ends` to become readable or for the timeout, and passes
    /// the output on. Says whether one is readable.
    pub(super) fn turn(&mut self, ends: &[Option<BorrowedFd>], timeout: Duration) -> bool {
        let is_kept = |tap: &Tap| tap.file.is_none();
        let has_room = !self.taps.iter().flatten().any(is_kept) || self.site.budget.wait_for_room(BUDGET_PATIENCE);
        let linger = self.linger_until.map_or(timeout, |until| until.saturating_sub(clock::now()));
        let timeout = if has_room { timeout.min(linger) } else { Duration::ZERO };
        let may_flow =
            |at: usize, tap: &Tap| !is_kept(tap) || (has_room && self.offsets[at] < self.handle.allowance(at));
        let watched = [0, 1].map(|at| self.taps[at].as_ref().filter(|tap| may_flow(at, tap)));
        let mut polled = vec![PollFd::new(&self.handle.bell, PollFlags::IN)];
        polled.extend(watched.iter().flatten().map(|tap| PollFd::new(&tap.pipe, PollFlags::IN)));
        polled.extend(ends.iter().flatten().map(|end| PollFd::new(end, PollFlags::IN)));
        // An interrupted poll reports no events, and the caller comes back.
        poll(&mut polled, timeout.try_into().ok().as_ref()).ok();

        let mut events = polled.iter().map(PollFd::revents);
        if events.next().is_some_and(|events| !events.is_empty()) {
            read(&self.handle.bell, &mut [0; 8]).ok();
        }
        let ready = watched.map(|tap| tap.and_then(|_| events.next()).unwrap_or(PollFlags::empty()));
        let exited = events.any(|events| !events.is_empty());
        for (at, events) in ready.into_iter().enumerate() {
            if events.contains(PollFlags::IN) {
                self.read(at);
            } else if !events.is_empty() {
                self.close(at);
            }
        }
        if !exited && self.linger_until.is_some_and(|until| clock::now() >= until) {
            self.pass_on();
        }
        exited
    }

    /// Reads what the pipes hold now, whatever the budget, and closes them. A process that could not be killed may
    /// keep them open for ever.
    pub(super) fn drain(&mut self) {
        self.catch_up();
        (0..2).for_each(|at| self.close(at));
    }

    /// Reads what they hold now, whatever the budget.
    pub(super) fn catch_up(&mut self) {
        for at in 0..2 {
            let mut held = self.taps[at].as_ref().and_then(|tap| ioctl_fionread(&tap.pipe).ok()).unwrap_or_default();
            while held > 0 && self.taps[at].is_some() {
                held = held.saturating_sub(self.read(at) as u64);
            }
        }
    }

    /// Gives how many bytes it read.
    fn read(&mut self, at: usize) -> usize {
        let Some(tap) = &mut self.taps[at] else { return 0 };
        let mut bytes = Vec::with_capacity(CHUNK_BYTES);
        let result = read(&tap.pipe, spare_capacity(&mut bytes));
        match (result, &mut tap.file) {
            (Err(Errno::INTR), _) => {}
            (Ok(0) | Err(_), _) => self.close(at),
            (Ok(_), Some(file)) => {
                let written = file.write(&bytes);
                self.check(at, written);
            }
            (Ok(_), None) => {
                bytes.shrink_to_fit();
                self.keep(at, bytes);
                self.linger_until.get_or_insert_with(|| clock::now() + LINGER);
                if self.lingering.iter().map(|output| weight(&output.bytes)).sum::<usize>() > LINGER_BYTES {
                    self.pass_on();
                }
            }
        }
        result.unwrap_or(0)
    }

    fn keep(&mut self, at: usize, bytes: Vec<u8>) {
        self.site.budget.spend(weight(&bytes));
        let offset = self.offsets[at];
        (self.offsets[at], self.within_line[at]) = (offset + bytes.len() as u64, !bytes.ends_with(b"\n"));
        self.lingering.push(Output { attempt: self.attempt, stream: Stream::ALL[at], offset, bytes });
    }

    fn close(&mut self, at: usize) {
        if let Some(mut file) = self.taps[at].take().and_then(|tap| tap.file) {
            self.check(at, file.flush());
        }
    }

    /// A file that cannot be written closes its pipe, so that the task does not go on printing into nothing.
    fn check(&mut self, at: usize, written: std::io::Result<()>) {
        if let Err(error) = written {
            (self.taps[at], self.failure) =
                (None, Some(format!("cannot write its {} to the file: {error}", Stream::ALL[at])));
        }
    }

    fn pass_on(&mut self) {
        self.linger_until = None;
        self.lingering.drain(..).for_each(|output| (self.site.tell)(Progress::Output(output)));
    }
}
