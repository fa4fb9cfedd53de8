//! Noticing input that was meant for a task, without taking a byte of it: a shell loop may be reading it.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Seek},
    os::{
        fd::AsFd,
        unix::{fs::MetadataExt, process::parent_id},
    },
};

use allot_client::output::note;

/// Warns if input waits on standard input, and says whether it did.
pub(crate) fn warn() -> bool {
    let waits = is_waiting().unwrap_or(false);
    if waits {
        note(
            "warning: standard input is not passed on to tasks; use `run --stdin` or --each-line -, or name a file. \
             In a loop that reads it, add </dev/null to silence this",
        );
    }
    waits
}

/// Whether standard input is a pipe that the parent process has too, as the shell of a `while read` loop does.
pub(crate) fn is_inherited_pipe() -> bool {
    let pipe = |process: &str| {
        let input = fs::metadata(format!("/proc/{process}/fd/0")).ok().filter(|input| !input.is_file())?;
        Some((input.dev(), input.ino()))
    };
    pipe("self").is_some_and(|own| pipe(&parent_id().to_string()) == Some(own))
}

/// An empty pipe does not count: ssh and CI runners give one to every command.
fn is_waiting() -> io::Result<bool> {
    let mut input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let metadata = input.metadata()?;
    if metadata.is_file() {
        // One that is partly read has another reader.
        return Ok(metadata.len() > 0 && input.stream_position()? == 0);
    }
    Ok(!input.is_terminal() && rustix::io::ioctl_fionread(&input)? > 0)
}
