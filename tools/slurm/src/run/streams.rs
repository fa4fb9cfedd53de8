//! A step's input and output: files, labels, whole lines, and input for several tasks.

use std::{
    collections::HashMap,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
    rc::Rc,
};

use allot_client::remote::{Pieces, Printer, read_input};
use allot_common::wire::exec::{FromProcess, PIECE_BYTES};
use anyhow::{Context, Result};
use tokio::sync::{Mutex, mpsc};

use crate::syntax::pattern::{self, Subject};

/// A line that grows past this is passed on in parts.
const LONGEST_LINE: usize = 1 << 20;

pub(super) type Feed = mpsc::Sender<io::Result<Vec<u8>>>;

/// Where one stream of one task goes.
pub(super) struct Outlet {
    /// Without a file, it goes to the command's own stream, as this kind of item.
    file: Option<Rc<File>>,
    item: fn(Vec<u8>) -> FromProcess,
    label: String,
    /// The start of a line, if lines are kept whole.
    pending: Option<Vec<u8>>,
}

/// Opens each file once, however many tasks write to it.
pub(super) struct Outlets {
    pub(super) folder: PathBuf,
    pub(super) keeps_output: bool,
    pub(super) in_lines: bool,
    pub(super) files: HashMap<PathBuf, Rc<File>>,
}

impl Outlets {
    pub(super) fn open(
        &mut self,
        pattern: Option<&str>,
        subject: &Subject,
        label: &str,
        item: fn(Vec<u8>) -> FromProcess,
    ) -> Result<Outlet> {
        let [.., rank] = subject.step.unwrap_or_default();
        let path = match pattern.map(|text| (text, text.parse::<u32>())) {
            None | Some(("all" | "-", _)) => None,
            Some((_, Ok(only))) if only == rank => None,
            Some(("none", _) | (_, Ok(_))) => Some("/dev/null".into()),
            Some((text, _)) => Some(self.folder.join(subject.fill(text))),
        };
        if let Some(path) = path.as_ref().filter(|path| !self.files.contains_key(*path)) {
            self.files.insert(path.clone(), Rc::new(pattern::create(path, self.keeps_output)?));
        }
        let file = path.and_then(|path| self.files.get(&path).cloned());
        Ok(Outlet { file, item, label: label.into(), pending: self.in_lines.then(Vec::new) })
    }
}

impl Outlet {
    /// Passes bytes on. None is the end of the stream.
    pub(super) async fn write(&mut self, bytes: Option<Vec<u8>>, printer: &Mutex<Printer>) -> Result<()> {
        let (is_last, mut bytes) = (bytes.is_none(), bytes.unwrap_or_default());
        if let Some(pending) = &mut self.pending {
            let last_end = bytes.iter().rposition(|byte| *byte == b'\n').map(|at| pending.len() + at + 1);
            pending.append(&mut bytes);
            let end = if is_last || pending.len() > LONGEST_LINE { pending.len() } else { last_end.unwrap_or(0) };
            for line in pending.drain(..end).as_slice().split_inclusive(|byte| *byte == b'\n') {
                bytes.extend(self.label.bytes().chain(line.iter().copied()));
                bytes.extend((!self.label.is_empty() && !line.ends_with(b"\n")).then_some(b'\n'));
            }
        }
        match &self.file {
            _ if bytes.is_empty() => Ok(()),
            Some(file) => (&**file).write_all(&bytes).context("cannot write a task's output"),
            None => printer.lock().await.print((self.item)(bytes)).await,
        }
    }
}

/// The input of one task. If that is the command's own, the way to feed it is added to `feeds`.
pub(super) fn input(pattern: Option<&str>, subject: &Subject, folder: &Path, feeds: &mut Vec<Feed>) -> Result<Pieces> {
    let ([.., rank], (feed, pieces)) = (subject.step.unwrap_or_default(), mpsc::channel(1));
    match pattern.map(|text| (text, text.parse::<u32>())) {
        None | Some(("all" | "-", _)) => feeds.push(feed),
        Some((_, Ok(only))) if only == rank => feeds.push(feed),
        Some(("none", _) | (_, Ok(_))) => _ = feed.try_send(Ok(Vec::new())),
        Some((text, _)) => {
            let path = folder.join(subject.fill(text));
            let mut file = File::open(&path).with_context(|| format!("Could not open {}", path.display()))?;
            tokio::spawn(async move {
                let (mut buffer, mut goes_on) = (vec![0; PIECE_BYTES], true);
                while goes_on {
                    let piece = io::Read::read(&mut file, &mut buffer).map(|count| buffer[..count].to_vec());
                    goes_on = piece.as_ref().is_ok_and(|piece| !piece.is_empty()) & feed.send(piece).await.is_ok();
                }
            });
        }
    }
    Ok(pieces)
}

/// Gives this command's input to every task that is still there.
pub(super) async fn broadcast(feeds: Vec<Feed>) -> io::Result<()> {
    if feeds.is_empty() {
        return Ok(());
    }
    let mut pieces = read_input()?;
    while let Some(piece) = pieces.recv().await {
        let piece = piece?;
        for feed in &feeds {
            feed.send(Ok(piece.clone())).await.ok();
        }
    }
    Ok(())
}
