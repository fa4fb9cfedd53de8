//! Results on standard output, as text or JSON, and notes on standard error.

use std::io::{self, Write};

use allot_common::{net::interrupts::is_under_nohup, text::printable};
use serde::Serialize;

/// Writes to standard output at once. Unlike `print!`, it survives a closed pipe.
pub fn print(bytes: impl AsRef<[u8]>) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref())?;
    stdout.flush()
}

/// Writes one line of JSON to standard output.
pub fn print_json(value: &impl Serialize) -> io::Result<()> {
    print(serde_json::to_string(value)? + "\n")
}

/// One line of text that is safe to show, whatever names it holds.
pub fn line(text: impl AsRef<str>) -> String {
    format!("{}\n", printable(text.as_ref()))
}

/// Writes one line to standard error.
pub fn note(text: impl AsRef<str>) {
    // Work goes on when nobody listens.
    io::stderr().write_all(line(text).as_bytes()).ok();
}

/// Notes each of the master's warnings.
pub fn warn(warnings: &[String]) {
    warnings.iter().for_each(|warning| note(format!("warning: {warning}")));
}

/// Whether an error only says that the reader of our output has left, as `head` does.
pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}

/// Whether an error says that we cannot print, for another reason than a closed terminal that we are to outlive.
pub fn is_unprintable(error: &anyhow::Error) -> bool {
    let is_outlived = |error: &io::Error| error.raw_os_error() == Some(nix::libc::EIO) && is_under_nohup();
    error.downcast_ref().is_some_and(|error| !is_outlived(error))
}

/// Lets a command go on when its reader has left, because its exit code has still to say how a job ended.
pub fn even_if_unread(printed: io::Result<()>) -> io::Result<()> {
    printed.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// A JSON list that is printed as it grows, so that its length costs no memory.
#[derive(Default)]
pub struct JsonList {
    opened: bool,
}

impl JsonList {
    /// Prints further items.
    pub fn extend<T: Serialize>(&mut self, items: &[T]) -> io::Result<()> {
        let mut text = Vec::new();
        for item in items {
            text.extend(if self.opened { ",\n" } else { "[" }.as_bytes());
            serde_json::to_writer(&mut text, item)?;
            self.opened = true;
        }
        print(text)
    }

    /// Prints the end of the list.
    pub fn close(self) -> io::Result<()> {
        print(if self.opened { "]\n" } else { "[]\n" })
    }
}
