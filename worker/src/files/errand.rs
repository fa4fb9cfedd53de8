//! Getting a job's chunks through the cache, and putting them.

use std::{
    cell::Cell,
    fs::File,
    io::{Read, Write},
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use allot_common::{
    failure::Failure,
    files::{Content, Entry, Hash},
    ids::JobId,
    net::{
        access::Access,
        connection::Connection,
        freight::{Courier, Source, Trouble, Upload, copy_content},
    },
    text::printable,
    wire::files::{FileRequest, Owner},
};
use nix::unistd::{geteuid, setfsuid};
use tokio::{
    runtime::Handle,
    sync::{Semaphore, watch},
};

use super::cache::Cache;

/// These bound the memory that files take, however many tasks there are.
const DOWNLOADS: usize = 8;
const UPLOADS: usize = 4;
const IDLE_CONNECTIONS: usize = 4;

pub(crate) struct Depot {
    cache: Cache,
    runtime: Handle,
    access: watch::Receiver<Option<Access>>,
    idle: Mutex<Vec<Connection>>,
    pub(super) downloads: Semaphore,
    uploads: Semaphore,
    /// The listings that were used last.
    pub(super) listings: Mutex<Vec<(Content, Arc<Vec<Entry>>)>>,
}

/// Dealings in one job's files. They wait for a master that is away or full, until `must_stop` says so.
#[derive(Clone, Copy)]
pub(crate) struct Errand<'a> {
    pub(super) depot: &'a Depot,
    job: JobId,
    must_stop: &'a dyn Fn() -> bool,
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does some work with the worker's own rights to files, on a thread that may have been given a user's.
fn as_worker<T>(work: impl FnOnce() -> T) -> T {
    let before = setfsuid(geteuid());
    let result = work();
    setfsuid(before);
    result
}

impl Depot {
    /// It must be made on the event loop, which then drives its sockets.
    pub(crate) fn new(folder: PathBuf, most_bytes: u64, access: watch::Receiver<Option<Access>>) -> Self {
        Self {
            cache: Cache::new(folder, most_bytes),
            runtime: Handle::current(),
            access,
            idle: Mutex::default(),
            downloads: Semaphore::new(DOWNLOADS),
            uploads: Semaphore::new(UPLOADS),
            listings: Mutex::default(),
        }
    }

    pub(crate) fn errand<'a>(&'a self, job: JobId, must_stop: &'a dyn Fn() -> bool) -> Errand<'a> {
        Errand { depot: self, job, must_stop }
    }
}

impl Errand<'_> {
    /// Writes out some content of the job.
    pub(crate) fn read(mut self, content: &Content, to: &mut impl Write) -> Result<(), Failure> {
        copy_content(&mut self, content, to)
    }

    /// Uploads what a reader gives. The job then refers to it.
    pub(crate) fn write(self, reader: impl Read) -> Result<Content, Failure> {
        self.upload(
            |upload| upload.add_stream(reader, "the content"),
            |content| FileRequest::Attach(self.job, vec![content]),
        )
    }

    fn check_stop(self) -> Result<(), Failure> {
        if (self.must_stop)() { Err(Failure::bad_input("it was stopped")) } else { Ok(()) }
    }

    pub(super) fn upload(
        self,
        add: impl FnOnce(&mut Upload) -> Result<Content, Failure>,
        keep: impl FnOnce(Content) -> FileRequest,
    ) -> Result<Content, Failure> {
        // A task that takes these files is likely to run here.
        let cache = |hash, bytes: &[u8]| drop(as_worker(|| self.depot.cache.insert(hash, bytes)));
        self.with_courier(&self.depot.uploads, |courier| {
            let mut upload = Upload::new(courier, Owner::Job(self.job), &cache);
            let content = add(&mut upload)?;
            upload.finish()?;
            courier.ask(keep(content.clone())).map(|_| content)
        })
    }

    pub(super) fn with_courier<T>(
        self,
        turns: &Semaphore,
        work: impl FnOnce(&mut Courier) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let _turn = loop {
            self.check_stop()?;
            match turns.try_acquire() {
                Ok(turn) => break turn,
                Err(_) => thread::sleep(Duration::from_millis(5)),
            }
        };
        let (Depot { runtime, access, idle, .. }, has_warned) = (self.depot, Cell::new(false));
        let access = || access.borrow().clone().ok_or_else(|| Failure::bad_input("there is no access file"));
        let persists = |trouble: Trouble| {
            if let Some((failure, _)) = trouble.filter(|_| !has_warned.replace(true)) {
                tracing::warn!("the files of job {} have to wait: {}", self.job, printable(&failure.message));
            }
            !(self.must_stop)()
        };
        let connection = locked(idle).pop();
        let mut courier = Courier { runtime, access: &access, is_worker: true, persists: &persists, idle: connection };
        let result = work(&mut courier);
        let mut idle = locked(idle);
        idle.extend(courier.idle);
        idle.truncate(IDLE_CONNECTIONS);
        result
    }
}

impl Source for Errand<'_> {
    type Chunk = File;

    fn open(&mut self, hashes: &[Hash]) -> Result<Vec<File>, Failure> {
        let (cache, mut files) = (&self.depot.cache, Vec::from_iter(hashes.iter().map(|_| None)));
        while files.iter().any(Option::is_none) {
            self.check_stop()?;
            let duty = as_worker(|| cache.look_up(hashes, &mut files));
            let mut deliver = |hash: Hash, file| {
                let mut places = hashes.iter().zip(&mut files);
                if let Some((_, place)) = places.find(|(other, place)| **other == hash && place.is_none()) {
                    *place = Some(file);
                }
            };
            let mut wanted = duty.hashes.clone();
            wanted.retain(|hash| as_worker(|| cache.recover(*hash)).map(|file| deliver(*hash, file)).is_none());
            if !wanted.is_empty() {
                self.with_courier(&self.depot.downloads, |courier| {
                    courier.get(self.job, &wanted, |at, bytes| {
                        as_worker(|| cache.insert(wanted[at], bytes)).map(|file| deliver(wanted[at], file))
                    })
                })?;
            }
        }
        Ok(files.into_iter().flatten().collect())
    }
}
