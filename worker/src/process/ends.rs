//! The pipes, or the terminal, between a process and the client that it is connected to.

use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::fs::OpenOptionsExt,
    },
};

use allot_common::wire::exec::{Exec, TerminalSize};
use nix::{errno::Errno, libc};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

/// Standard input, output and error.
pub(super) type Three = [Option<OwnedFd>; 3];

/// The process's ends and the worker's. The output of a task's own program goes its usual way, unless that has a terminal.
pub(super) fn open(exec: &Exec) -> Result<(Three, Three), String> {
    let opened = match &exec.terminal {
        Some(terminal) => open_terminal(terminal.size),
        None => open_pipes(exec.program.is_some()),
    };
    opened.map_err(|error| format!("cannot connect its streams: {error}"))
}

fn open_pipes(with_output: bool) -> io::Result<(Three, Three)> {
    let (reader, writer) = io::pipe()?;
    let (mut theirs, mut ours) = ([Some(reader.into()), None, None], [Some(writer.into()), None, None]);
    for at in (1..3).filter(|_| with_output) {
        let (reader, writer) = io::pipe()?;
        (theirs[at], ours[at]) = (Some(writer.into()), Some(reader.into()));
    }
    Ok((theirs, ours))
}

#[expect(unsafe_code, reason = "the calls that give a terminal's other side")]
fn open_terminal(size: TerminalSize) -> io::Result<(Three, Three)> {
    let ours = OwnedFd::from(File::options().read(true).write(true).custom_flags(libc::O_NOCTTY).open("/dev/ptmx")?);
    // SAFETY: both calls take an open descriptor and no pointer, and the second gives one that nothing else owns.
    let theirs = unsafe {
        Errno::result(libc::unlockpt(ours.as_raw_fd()))?;
        let flags = libc::O_RDWR | libc::O_NOCTTY | libc::O_CLOEXEC;
        OwnedFd::from_raw_fd(Errno::result(libc::ioctl(ours.as_raw_fd(), libc::TIOCGPTPEER, flags))?)
    };
    resize(&ours, size)?;
    let mut modes = tcgetattr(&theirs)?;
    modes.input_modes |= InputModes::IUTF8;
    tcsetattr(&theirs, OptionalActions::Now, &modes)?;
    Ok((
        [Some(theirs.try_clone()?), Some(theirs.try_clone()?), Some(theirs)],
        [Some(ours.try_clone()?), Some(ours), None],
    ))
}

/// The kernel tells the programs in the terminal's foreground.
pub(super) fn resize(terminal: impl AsFd, size: TerminalSize) -> io::Result<()> {
    Ok(tcsetwinsize(terminal, Winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 })?)
}
