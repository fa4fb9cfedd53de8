//! An attempt's working folder, and where its two streams lead.

use std::{
    borrow::Cow,
    fs::{self, File},
    io,
    os::{
        fd::OwnedFd,
        unix::fs::{MetadataExt, OpenOptionsExt},
    },
    path::{Path, PathBuf},
};

use allot_common::{
    placeholders::{Values, expand, expanded_len},
    spec::Destination,
    wire::worker::Assignment,
};
use rustix::fs::{OFlags, fcntl_getfl, fcntl_setfl};

use super::{output::Tap, shared_file::SharedFile, task_files};

/// More than Linux passes to any program. Only a job from before the limits on input can pass it.
const MAX_EXPANDED_BYTES: usize = 8 << 20;
/// These paths lead to the worker's own streams, and so perhaps to its log.
const OWN_STREAMS: [&str; 4] = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];

pub(super) struct Workspace {
    pub(super) folder: PathBuf,
    pub(super) is_scratch: bool,
    /// The files that standard output and standard error go to, if any.
    files: [Option<File>; 2],
    /// Whether those are one file.
    merged: bool,
}

/// Standard output and standard error for one process, and the worker's ends of those that pass through it.
#[derive(Default)]
pub(super) struct Streams {
    pub(super) theirs: [Option<OwnedFd>; 2],
    pub(super) ours: [Option<Tap>; 2],
}

/// Texts with their placeholders replaced.
pub(super) fn expanded<'a>(task: &Assignment, texts: &'a [String]) -> Result<Vec<Cow<'a, str>>, String> {
    if texts.iter().map(|text| expanded_len(text, task.into())).sum::<usize>() > MAX_EXPANDED_BYTES {
        return Err(
            "its command or a path is past 8 MiB once the placeholders are replaced; try a smaller --chunk".into()
        );
    }
    Ok(texts.iter().map(|text| expand(text, task.into())).collect())
}

fn path(task: &Assignment, template: &String) -> Result<PathBuf, String> {
    Ok(expanded(task, std::slice::from_ref(template))?.concat().into())
}

impl Workspace {
    pub(super) fn prepare(task: &Assignment, identity: u64) -> Result<Self, String> {
        let folder = task.launch.cwd.as_ref().map_or_else(|| make_scratch(task, identity), |cwd| path(task, cwd))?;
        let mut workspace = Self { folder, is_scratch: task.launch.cwd.is_none(), files: [None, None], merged: false };
        workspace.open_files(task).inspect_err(|_| workspace.remove())?;
        Ok(workspace)
    }

    fn open_files(&mut self, task: &Assignment) -> Result<(), String> {
        for (at, destination) in [&task.launch.stdout, &task.launch.stderr].into_iter().enumerate() {
            let Destination::File(template) = destination else { continue };
            let path = self.folder.join(path(task, template)?);
            if path.starts_with(&self.folder) {
                // Making the file's parents must not make the working folder.
                check_folder(&self.folder)?;
            }
            let earlier = Values { attempt: 1, ..task.into() };
            let follows =
                task.attempt.number > 1 && self.folder_at(task, earlier).join(&*expand(template, earlier)) == path;
            let opened =
                create(&path, follows || task.launch.shared[at] || OWN_STREAMS.iter().any(|it| path.starts_with(it)))
                    .and_then(|file| {
                        self.merged = self.files[0].as_ref().map_or(Ok(false), |stdout| is_same_file(stdout, &file))?;
                        Ok(file)
                    });
            self.files[at] = Some(opened.map_err(|error| format!("cannot write to {}: {error}", path.display()))?);
        }
        Ok(())
    }

    /// The working folder of another attempt of the task.
    fn folder_at(&self, task: &Assignment, other: Values) -> PathBuf {
        task.launch.cwd.as_ref().map_or_else(|| self.folder.clone(), |cwd| PathBuf::from(&*expand(cwd, other)))
    }

    pub(super) fn streams(&self, task: &Assignment) -> Result<Streams, String> {
        self.connect(task).map_err(|error| format!("cannot connect the task's output: {error}"))
    }

    fn connect(&self, task: &Assignment) -> io::Result<Streams> {
        let mut streams = Streams::default();
        for (at, destination) in [&task.launch.stdout, &task.launch.stderr].into_iter().enumerate() {
            let mut tap = |file: Option<File>| {
                let (pipe, theirs) = io::pipe()?;
                streams.ours[at] = Some(Tap { pipe, file: file.map(SharedFile::new) });
                io::Result::Ok(Some(theirs.into()))
            };
            streams.theirs[at] = match (destination, &self.files[at]) {
                // With one descriptor, the streams neither overwrite nor overtake each other.
                _ if at == 1 && self.merged => streams.theirs[0].as_ref().map(OwnedFd::try_clone).transpose()?,
                (_, Some(file)) if task.launch.shared[at] && file.metadata()?.is_file() => {
                    tap(Some(file.try_clone()?))?
                }
                (_, Some(file)) => Some(file.try_clone()?.into()),
                (Destination::Kept, _) => tap(None)?,
                _ => None,
            };
        }
        Ok(streams)
    }

    /// Removes the folder if it is a scratch folder.
    pub(super) fn remove(&self) {
        if self.is_scratch
            && let Err(error) = fs::remove_dir_all(&self.folder)
        {
            tracing::warn!("cannot remove the scratch folder {}: {error}", self.folder.display());
        }
    }
}

/// Says what is wrong with a working folder, if anything.
pub(super) fn check_folder(folder: &Path) -> Result<(), String> {
    fs::metadata(folder.join(".")).map(drop).map_err(|error| {
        let remedy = "name another with --cwd, or use --scratch";
        format!("cannot enter the folder {} on this node: {error}; {remedy}", folder.display())
    })
}

fn make_scratch(task: &Assignment, identity: u64) -> Result<PathBuf, String> {
    task_files::scratch(identity, task.attempt)
        .map_err(|error| format!("cannot make a scratch folder: {error}; check the worker's TMPDIR"))
}

fn create(path: &Path, append: bool) -> io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    // Opening a FIFO that has no reader would otherwise block, beyond the reach of a cancel.
    let flags = OFlags::NONBLOCK.bits() as i32;
    let file =
        File::options().write(true).create(true).append(append).truncate(!append).custom_flags(flags).open(path)?;
    fcntl_setfl(&file, fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
    Ok(file)
}

fn is_same_file(one: &File, other: &File) -> io::Result<bool> {
    let (one, other) = (one.metadata()?, other.metadata()?);
    Ok((one.dev(), one.ino()) == (other.dev(), other.ino()))
}
