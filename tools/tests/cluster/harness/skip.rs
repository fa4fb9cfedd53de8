//! Saying that a test was skipped, because this machine lacks what it needs.

use std::{io::Write, thread};

/// Passes on what a test needs. If that is missing it says why, and the test should return.
pub(crate) fn or_skip<T>(needed: Option<T>, why: &str) -> Option<T> {
    if needed.is_none() {
        // The test runner would swallow `eprintln!`, and other tests' lines could break into a `writeln!`.
        let line = format!("{} was skipped: {why}\n", thread::current().name().unwrap_or_default());
        std::io::stderr().write_all(line.as_bytes()).ok();
    }
    needed
}
