//! What the token of a task with `--with-access` says. The master's signature follows it.

use std::fmt;

use crate::ids::{AttemptId, JobId};

const PREFIX: &str = "attempt-";

/// Whose token it is.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskClaim {
    /// It is dead once this has ended.
    pub attempt: AttemptId,
    /// It acts for this account. A store that was restored from a backup may give the job's id to another.
    pub account: String,
}

impl TaskClaim {
    /// The token's name, in the audit record and as a submitter.
    pub fn name(&self) -> String {
        format!("{PREFIX}{}", self.attempt)
    }

    /// The claim that is written in this way, if any is.
    pub fn parse(text: &str) -> Option<Self> {
        let (attempt, account) = text.strip_prefix(PREFIX)?.split_once('-')?;
        let [job, group, position, number] = Vec::from_iter(attempt.split('.'))[..] else { return None };
        let [group, position, number] = [group, position, number].map(|part| part.parse().ok());
        let attempt = AttemptId { job: JobId(job.parse().ok()?), group: group?, position: position?, number: number? };
        Some(Self { attempt, account: String::from_utf8(hex::decode(account).ok()?).ok()? })
    }
}

impl fmt::Display for TaskClaim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.name(), hex::encode(&self.account))
    }
}
