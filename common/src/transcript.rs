//! An exec's output, gathered for an answer in JSON.

use serde::Serialize;

use crate::{
    failure::Failure,
    refuse,
    wire::exec::{ExecEnding, FromProcess},
};

const MAX_BYTES: usize = 16 << 20;

/// What a process has written so far.
#[derive(Default)]
pub struct Transcript {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
}

/// A program that has run inside an attempt.
#[derive(Debug, Serialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct ExecView {
    /// Its exit code, which is 127 if it could not be started.
    exit_code: Option<i32>,
    /// The signal that killed it.
    signal: Option<i32>,
    /// What went wrong, where those do not say it all.
    message: Option<String>,
    /// Its standard output. Bytes that are not UTF-8 are replaced.
    stdout: String,
    /// Its standard error.
    stderr: String,
}

impl Transcript {
    /// Adds an item's output, unless that is too much.
    pub fn add(&mut self, item: FromProcess) -> Result<(), Failure> {
        match item {
            FromProcess::Stdout(bytes) => self.stdout.extend(bytes),
            FromProcess::Stderr(bytes) => self.stderr.extend(bytes),
            FromProcess::Started | FromProcess::Ended(_) => {}
        }
        if self.stdout.len() + self.stderr.len() > MAX_BYTES {
            refuse!(
                "the output is past the limit of 16 MiB for JSON, so the program is stopped; a plain `allot exec` has no limit"
            );
        }
        Ok(())
    }

    /// All of it, with how the process ended.
    pub fn into_view(self, ExecEnding { exit_code, signal, message }: ExecEnding) -> ExecView {
        let [stdout, stderr] = [self.stdout, self.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into());
        ExecView { exit_code, signal, message, stdout, stderr }
    }
}
