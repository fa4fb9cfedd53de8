//! The user's terminal, while a remote process has it.

use std::{
    env,
    io::{self, IsTerminal},
};

use allot_common::wire::exec::{Terminal, TerminalSize};
use rustix::{
    stdio::{stdin, stdout},
    termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr},
};

use crate::output::print;

const USUAL_SIZE: TerminalSize = TerminalSize { rows: 24, columns: 80 };
/// What switches to the screen of full-screen programs, with an `h` after it, and back, with an `l`.
const OTHER_SCREEN: &[u8] = b"\x1b[?1049";
/// What shows the cursor, with an `h` after it, and hides it, with an `l`.
const CURSOR: &[u8] = b"\x1b[?25";
const USUAL_SCREEN: &str = "\x1b[?1049l";
/// Undoes what such programs set: the hidden cursor, colours, the mouse, keys and pasting.
const PLAIN_MODES: &str = "\x1b[?25h\x1b[0m\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1006l\x1b[?1l\x1b>\x1b[?2004l";

/// What the remote terminal is to be like.
pub fn describe() -> Terminal {
    Terminal { kind: env::var("TERM").ok(), size: size() }
}

pub(crate) fn size() -> TerminalSize {
    let found = tcgetwinsize(stdin()).or_else(|_| tcgetwinsize(stdout())).ok().filter(|size| size.ws_col > 0);
    found.map_or(USUAL_SIZE, |size| TerminalSize { rows: size.ws_row, columns: size.ws_col })
}

/// While it lives, each key goes to the remote process as it is typed.
pub(crate) struct Raw(Termios);

impl Raw {
    /// None if standard input is no terminal.
    pub(crate) fn enter() -> Option<Self> {
        let before = tcgetattr(stdin()).ok()?;
        let mut raw = before.clone();
        raw.make_raw();
        tcsetattr(stdin(), OptionalActions::Now, &raw).ok().map(|()| Self(before))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        tcsetattr(stdin(), OptionalActions::Now, &self.0).ok();
    }
}

/// Dropping it brings the usual screen back, if a full-screen program was cut off.
#[derive(Default)]
pub(crate) struct Screen {
    /// The last bytes, in which a sequence may have begun.
    last: Vec<u8>,
    is_other: bool,
    hides_cursor: bool,
}

impl Screen {
    /// Takes note of what is being printed.
    pub(crate) fn observe(&mut self, bytes: &[u8]) {
        let Self { last, is_other, hides_cursor } = self;
        last.extend(bytes);
        for (mode, unusual, is_so) in [(OTHER_SCREEN, b"h", is_other), (CURSOR, b"l", hides_cursor)] {
            if let Some(switch) = last.windows(mode.len() + 1).rfind(|found| found.starts_with(mode)) {
                *is_so = switch.ends_with(unusual);
            }
        }
        last.drain(..last.len().saturating_sub(OTHER_SCREEN.len()));
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        if (self.is_other || self.hides_cursor) && io::stdout().is_terminal() {
            print([if self.is_other { USUAL_SCREEN } else { "" }, PLAIN_MODES].concat()).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hidden_cursor_is_noticed_without_the_other_screen_and_across_pieces() {
        let mut screen = Screen::default();
        [&b"\x1b[?2"[..], b"5l", b"top"].into_iter().for_each(|piece| screen.observe(piece));
        assert!(screen.hides_cursor && !screen.is_other);
        screen.observe(b"\x1b[?25h");
        assert!(!screen.hides_cursor);
    }
}
