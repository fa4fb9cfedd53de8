//! The states of tasks, jobs and nodes, the outcomes of attempts, and the reasons for waiting.

use serde::{Deserialize, Serialize};

/// Declares an enum whose variants have one spelling in JSON, the store, tables and flags.
/// A name is a `tt` because utoipa overlooks a rename that comes as a `literal`.
macro_rules! named {
    ($(#[$doc:meta])* $type:ident { $($(#[$variant_doc:meta])* $variant:ident = $name:tt,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize, clap::ValueEnum)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        pub enum $type {
            $($(#[$variant_doc])* #[serde(rename = $name)] #[value(name = $name)] $variant,)*
        }

        impl $type {
            /// Every variant, in order.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The variant's name.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The variant with this name.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
pub(crate) use named;

named! {
    /// Where a task stands.
    TaskState {
        /// A dependency has not ended yet
        Blocked = "blocked",
        /// Ready, and waiting for a node
        Waiting = "waiting",
        /// On a node
        Running = "running",
        /// Its last attempt succeeded
        Succeeded = "succeeded",
        /// It failed and has no retries left
        Failed = "failed",
        /// Cancelled by a user, or by --max-failures
        Cancelled = "cancelled",
        /// A dependency did not end as it needs
        Skipped = "skipped",
        /// It failed, and a user wrote that off
        Waived = "waived",
    }
}

named! {
    /// Where a job stands.
    JobState {
        /// No task runs
        Waiting = "waiting",
        /// Some task runs
        Running = "running",
        /// No further task starts until it is resumed
        Paused = "paused",
        /// Every task succeeded, was waived, or was not needed
        Succeeded = "succeeded",
        /// It ended with failed or skipped tasks
        Failed = "failed",
        /// It ended with cancelled tasks
        Cancelled = "cancelled",
    }
}

impl JobState {
    /// Whether the job has ended.
    pub fn is_finished(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

named! {
    /// How an attempt ended.
    Outcome {
        /// Exit code 0
        Succeeded = "succeeded",
        /// Another exit code, or a signal that Allot did not send
        Failed = "failed",
        /// Stopped at its time limit
        TimedOut = "timed-out",
        /// Stopped for using more memory than it booked
        OutOfMemory = "out-of-memory",
        /// The program could not be started
        NotStarted = "not-started",
        /// Stopped by a cancel
        Cancelled = "cancelled",
        /// Stopped to make room, or because its worker was shut down
        Preempted = "preempted",
        /// Its worker died, or was cut off past its lease
        Lost = "lost",
        /// Stopped by a requeue
        Requeued = "requeued",
    }
}

impl Outcome {
    /// Whether the attempt uses up a retry. One that did not start does so only if no other node was left to try.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::OutOfMemory | Self::NotStarted)
    }
}

named! {
    /// How far an attempt that has not ended has come.
    Phase {
        /// Assigned, but its worker has not begun it
        Queued = "queued",
        /// Its folder and output are being made ready, and its program loaded
        Staging = "staging",
        /// Its --setup runs
        SettingUp = "setting-up",
        /// Its program runs
        Running = "running",
        /// It has been told to end
        Stopping = "stopping",
        /// Its program has ended, and what it left is being dealt with
        Fetching = "fetching",
    }
}

named! {
    /// Where a node stands.
    NodeState {
        /// Connected
        Up = "up",
        /// Connected, but given no new tasks
        Draining = "draining",
        /// Not connected; its tasks may still be running
        Unreachable = "unreachable",
        /// Its worker said goodbye, or its lease ran out
        Gone = "gone",
    }
}

named! {
    /// Why tasks are not running.
    Reason {
        /// They wait for other tasks
        Dependency = "dependency",
        /// No node has the required labels
        NoNodeMatches = "no-node-matches",
        /// No matching node is large enough
        TooBig = "too-big",
        /// The nodes that could run them are occupied
        Busy = "busy",
        /// The free room is kept for a task that is ahead of them
        Reserved = "reserved",
        /// The account is out of quota and may not run for free
        Quota = "quota",
        /// The group or the account runs as many tasks as it may
        MaxParallel = "max-parallel",
        /// A licence is used up
        Limit = "limit",
        /// They wait for one particular node
        Locality = "locality",
        /// Running tasks use another provisioned value
        Provision = "provision",
        /// The job is paused
        Paused = "paused",
        /// The nodes that could run them are drained, leaving, unreachable or backed off
        Unavailable = "unavailable",
        /// The workers that could run them will stop before their time limit would end
        Lifetime = "lifetime",
        /// They will not run, because a dependency did not end as they need
        Skipped = "skipped",
        /// The nodes that fit run a release that cannot do what they need
        NeedsNewerWorker = "needs-newer-worker",
        /// The time that the job is to begin at has not come
        Begin = "begin",
    }
}

named! {
    /// One of a task's two output streams.
    Stream {
        /// Standard output
        Stdout = "stdout",
        /// Standard error
        Stderr = "stderr",
    }
}

/// How many tasks are in each [`TaskState`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[expect(missing_docs, reason = "each field is the state of that name")]
pub struct Counts {
    pub blocked: u32,
    pub waiting: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub skipped: u32,
    pub waived: u32,
}

impl Counts {
    /// The count for one state, to change.
    pub fn of_mut(&mut self, state: TaskState) -> &mut u32 {
        match state {
            TaskState::Blocked => &mut self.blocked,
            TaskState::Waiting => &mut self.waiting,
            TaskState::Running => &mut self.running,
            TaskState::Succeeded => &mut self.succeeded,
            TaskState::Failed => &mut self.failed,
            TaskState::Cancelled => &mut self.cancelled,
            TaskState::Skipped => &mut self.skipped,
            TaskState::Waived => &mut self.waived,
        }
    }

    /// The count for one state.
    pub fn of(mut self, state: TaskState) -> u32 {
        *self.of_mut(state)
    }

    /// All tasks.
    pub fn total(self) -> u32 {
        TaskState::ALL.iter().map(|state| self.of(*state)).sum()
    }

    /// Whether there are tasks, and each was skipped.
    pub fn are_all_skipped(self) -> bool {
        self.skipped > 0 && self.skipped == self.total()
    }

    /// Tasks that have not ended.
    pub fn unfinished(self) -> u32 {
        self.blocked + self.waiting + self.running
    }
}
