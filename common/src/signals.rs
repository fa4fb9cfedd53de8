//! The signals that users send to their tasks, by hand or ahead of a stop.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{failure::Failure, offer::Capability, refuse, text::excerpt, units::Span};

/// From number 1 on, as Linux has them on x86 and Arm.
const NAMES: [&str; 31] = [
    "HUP", "INT", "QUIT", "ILL", "TRAP", "ABRT", "BUS", "FPE", "KILL", "USR1", "SEGV", "USR2", "PIPE", "ALRM", "TERM",
    "STKFLT", "CHLD", "CONT", "STOP", "TSTP", "TTIN", "TTOU", "URG", "XCPU", "XFSZ", "VTALRM", "PROF", "WINCH", "IO",
    "PWR", "SYS",
];
const EXECS: &str = "exec:";
const MAIN: &str = "main:";
const DEFAULT_AHEAD: Span = Span::seconds(60);

/// A signal, and which of a task's processes get it: `USR1`, `SIGUSR1` or `10` for all, `main:USR1` for the first,
/// `exec:USR1` for those that exec started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Signal {
    number: u8,
    /// Only the process that the worker started gets it.
    pub main_only: bool,
    /// Only the programs that clients started in the attempt get it, with their process groups.
    pub execs_only: bool,
}

impl Signal {
    /// Its number, from 1 to 31.
    pub fn number(self) -> i32 {
        self.number.into()
    }

    /// What a worker must be able to do to send it.
    pub fn capability(self) -> Capability {
        if self.execs_only { Capability::Launching } else { Capability::Signals }
    }
}

impl FromStr for Signal {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let (word, main_only) = text.trim().strip_prefix(MAIN).map_or((text.trim(), false), |rest| (rest, true));
        let (word, execs_only) =
            word.strip_prefix(EXECS).filter(|_| !main_only).map_or((word, false), |rest| (rest, true));
        let capitals = word.to_ascii_uppercase();
        let name = capitals.strip_prefix("SIG").unwrap_or(&capitals);
        match NAMES.iter().zip(1..).find(|(known, number)| **known == name || word.parse() == Ok(*number)) {
            Some((_, number)) => Ok(Self { number, main_only, execs_only }),
            None => refuse!("`{}` is not a signal such as USR1, main:USR1 or a number from 1 to 31", excerpt(text)),
        }
    }
}

impl fmt::Display for Signal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scope = if self.main_only {
            MAIN
        } else if self.execs_only {
            EXECS
        } else {
            ""
        };
        write!(f, "{scope}{}", NAMES[usize::from(self.number) - 1])
    }
}

/// A signal that comes some time before a stop, as in `USR1@60s`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Forewarning {
    /// What is sent.
    pub signal: Signal,
    /// How long before.
    pub ahead: Span,
}

impl FromStr for Forewarning {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        let (signal, ahead) = text.split_once('@').map_or((text, None), |(signal, ahead)| (signal, Some(ahead)));
        Ok(Self { signal: signal.parse()?, ahead: ahead.map_or(Ok(DEFAULT_AHEAD), str::parse)? })
    }
}

impl fmt::Display for Forewarning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.signal, self.ahead)
    }
}

macro_rules! as_text {
    ($($type:ty),*) => {$(
        impl TryFrom<String> for $type {
            type Error = Failure;

            fn try_from(text: String) -> Result<Self, Failure> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    )*};
}
as_text!(Signal, Forewarning);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn signals_are_read_as_people_write_them_and_as_they_are_shown() {
        for (text, shown) in [
            ("USR1", "USR1@1m"),
            ("sigusr2@90", "USR2@1m30s"),
            (" 10 @1.5s", "USR1@1s500ms"),
            ("exec:12@5", "exec:USR2@5s"),
            ("main:Term@00:05:00", "main:TERM@5m"),
        ] {
            let read: Forewarning = text.parse().unwrap();
            assert_eq!((read.to_string().replace(' ', ""), read.to_string().parse()), (shown.into(), Ok(read)));
        }
        for text in ["", "0", "32", "-9", "SIG", "SIG10", "USR3", "B:USR1", "main:", "USR1@", "USR1@soon", "@60"] {
            assert!(text.parse::<Forewarning>().is_err(), "{text}");
        }
    }
}
