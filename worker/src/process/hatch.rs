//! How a worker and a runner talk: calls go to its standard input, answers come through a FIFO, and whatever is large
//! lies in a folder of their own. docs/api.md has the format.

use std::{
    collections::HashMap,
    fs::{self, File},
    io::{self, PipeWriter, Read, Write},
    mem,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    },
    path::Path,
};

use allot_common::{
    calls::{Blob, MAX_INLINE_BYTES, Value},
    files::Content,
    spec::Destination,
    wire::worker::Assignment,
};
use rustix::fs::{CWD, Mode, OFlags, mkfifoat};

use super::{command::Setting, output::Tap, user::with_rights_of, workspace::Streams};

/// A pipe takes this much without blocking.
const MAX_PIPED_BYTES: usize = 4000;
const MAX_ANSWER_BYTES: usize = 2 * MAX_INLINE_BYTES;
/// Two flags, the processor time and the length of the message.
const HEAD_BYTES: usize = 14;

pub(super) struct Hatch<'a> {
    folder: &'a Path,
    requests: Option<PipeWriter>,
    answers: File,
    heard: Vec<u8>,
    /// The files of the last call's parts, which the next may share.
    parts: HashMap<Content, String>,
    serial: u64,
}

pub(super) struct Answer {
    /// What it raised, in words.
    pub(super) error: Option<String>,
    /// None if it is in the file.
    bytes: Option<Blob>,
    /// What the runner has used since its start.
    pub(super) cpu_us: u64,
}

fn item(request: &mut Vec<u8>, is_file: bool, bytes: &[u8]) {
    request.push(is_file.into());
    request.extend((bytes.len() as u32).to_le_bytes());
    request.extend(bytes);
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32).to_le_bytes(), body].concat()
}

impl<'a> Hatch<'a> {
    /// Also gives the runner's standard input and its output. That has names too, so that a runner in a container can
    /// get past its runtime, which would pass a call's output on after its answer.
    pub(super) fn open(folder: &'a Path, task: &Assignment) -> io::Result<(Self, OwnedFd, Streams)> {
        let fifo = |name: &str, both_ways| {
            mkfifoat(CWD, folder.join(name), Mode::RUSR | Mode::WUSR)?;
            let flags = OFlags::NONBLOCK.bits() as i32;
            File::options().read(true).write(both_ways).custom_flags(flags).open(folder.join(name))
        };
        let mut streams = Streams::default();
        for (at, (name, to)) in [("stdout", &task.launch.stdout), ("stderr", &task.launch.stderr)].iter().enumerate() {
            if **to == Destination::Kept {
                streams.ours[at] = Some(Tap { pipe: OwnedFd::from(fifo(name, false)?).into(), file: None });
                streams.theirs[at] = Some(File::options().write(true).open(folder.join(name))?.into());
            }
        }
        let (stdin, mut requests) = io::pipe()?;
        requests.write_all(&framed(folder.as_os_str().as_bytes()))?;
        let (answers, requests, heard, parts) = (fifo("answers", true)?, Some(requests), Vec::new(), HashMap::new());
        Ok((Self { folder, requests, answers, heard, parts, serial: 0 }, stdin.into(), streams))
    }

    /// Passes a call in. Whether the runner is still there to take it, its exit tells.
    pub(super) fn ask(&mut self, setting: &Setting, task: &Assignment) -> Result<(), String> {
        let call = task.call.as_ref().ok_or("the master sent the call without its input")?;
        let mut request = Vec::with_capacity(call.input.len() + 32);
        request.extend([task.attempt.position, task.attempt.number].map(u32::to_le_bytes).as_flattened());
        item(&mut request, false, &call.input);
        let mut earlier = mem::take(&mut self.parts);
        let fetched = call.parts.iter().try_for_each(|part| {
            match part.as_ref().ok_or("a call whose result it takes was waived, and has none")? {
                Value::Bytes(bytes) => item(&mut request, false, bytes),
                Value::Content(content) => {
                    let known = self.parts.get(content).cloned().or_else(|| earlier.remove(content));
                    let name = known.map_or_else(|| self.fetch(setting, content), Ok)?;
                    item(&mut request, true, name.as_bytes());
                    self.parts.insert(content.clone(), name);
                }
            }
            Ok::<_, String>(())
        });
        earlier.values().for_each(|name| _ = fs::remove_file(self.folder.join(name)));
        fetched?;
        if request.len() > MAX_PIPED_BYTES {
            let write = || fs::write(self.folder.join("request"), &request).map_err(|error| unwritable(&error));
            with_rights_of(setting.user, write)?;
            request.clear();
        }
        self.requests.iter_mut().for_each(|pipe| _ = pipe.write_all(&framed(&request)));
        Ok(())
    }

    fn fetch(&mut self, setting: &Setting, content: &Content) -> Result<String, String> {
        self.serial += 1;
        let (name, Setting { site, task, handle, .. }) = (format!("part-{}", self.serial), setting);
        let path = self.folder.join(&name);
        with_rights_of(setting.user, || {
            let mut file = File::create(&path).map_err(|error| unwritable(&error))?;
            let read = site.depot.errand(task.attempt.job, &|| handle.wanted_stop().is_some()).read(content, &mut file);
            read.inspect_err(|_| _ = fs::remove_file(&path))
                .map_err(|failure| format!("cannot get an argument: {failure}"))
        })?;
        Ok(name)
    }

    /// Readable when there is more of an answer.
    pub(super) fn bell(&self) -> BorrowedFd<'_> {
        self.answers.as_fd()
    }

    /// The answer, once all of it is here.
    pub(super) fn listen(&mut self) -> Result<Option<Answer>, String> {
        // It ends with the error that nothing more is there.
        (&self.answers).take(MAX_ANSWER_BYTES as u64).read_to_end(&mut self.heard).ok();
        let Some((length, body)) = self.heard.split_first_chunk() else { return Ok(None) };
        let (length, malformed) = (u32::from_le_bytes(*length) as usize, "its runner gave a malformed answer");
        if body.len() < length && length <= MAX_ANSWER_BYTES {
            return Ok(None);
        }
        let ([has_raised, is_in_file, cpu_us @ .., a, b, c, d], rest) =
            body.split_first_chunk::<HEAD_BYTES>().filter(|_| body.len() == length).ok_or(malformed)?;
        let (message, bytes) = rest.split_at_checked(u32::from_le_bytes([*a, *b, *c, *d]) as usize).ok_or(malformed)?;
        let answer = Answer {
            error: (*has_raised != 0).then(|| String::from_utf8_lossy(message).replace('\0', " ")),
            bytes: (*is_in_file == 0).then(|| Blob(bytes.into())),
            cpu_us: u64::from_le_bytes(*cpu_us),
        };
        self.heard.clear();
        Ok(Some(answer))
    }

    /// An answer's value, which is durable by then if it is a file.
    pub(super) fn value(&self, setting: &Setting, answer: &Answer) -> Result<Value, String> {
        if let Some(bytes) = &answer.bytes {
            return Ok(Value::Bytes(bytes.clone()));
        }
        let (path, Setting { site, task, handle, .. }) = (self.folder.join("value"), setting);
        with_rights_of(setting.user, || {
            let file = File::open(&path).map_err(|error| format!("cannot read its result: {error}"))?;
            fs::remove_file(&path).ok();
            let written = site.depot.errand(task.attempt.job, &|| handle.wanted_stop().is_some()).write(file);
            written.map(Value::Content).map_err(|failure| format!("cannot keep its result: {failure}"))
        })
    }

    /// Shows the runner the end of its input.
    pub(super) fn close(&mut self) {
        self.requests = None;
    }
}

fn unwritable(error: &io::Error) -> String {
    format!("cannot write an argument for its runner: {error}; check the worker's TMPDIR")
}
