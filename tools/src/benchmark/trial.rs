//! The workloads, who runs each, and at what size.

use std::fmt;

use serde::Serialize;

use super::{names::name, peers::Peer, sizes::Sizes};

/// How long a task of Full slots sleeps.
pub(super) const SLEEP_SECONDS: f64 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Workload {
    /// 10,000 x /bin/true on 2 workers of 4 slots, with no output
    Spawn,
    /// The same with /bin/echo hi, and its output kept
    Output,
    /// 200 x /bin/true, each after the last
    Chain,
    /// submit --wait of /bin/true, 20 times
    RoundTrip,
    /// 1,000 calls of sbatch, one after another, until all their jobs have ended
    Sbatch,
    /// 3,200 x sleep 0.1 on 4 workers of 16 slots
    FullSlots,
    /// --send 1 GiB to 4 workers, and then again
    Send,
    /// Submit an array of a million, with no worker
    Queue,
    /// 200,000 x --sleep 0 on 4 workers of 256 slots
    Dispatch,
    /// 100,000 empty Python functions, one call each, on 2 workers of 4 slots
    Calls,
    /// Submit such a call and wait for its result, 1,000 times
    OneCall,
    /// Dispatch over many connections
    ManyWorkers,
    /// Queue 100,000 jobs of one task, and restart the master
    ManyJobs,
    /// Simulate 1,000,000 tasks of 100 accounts and 50 shapes, with preemption
    Placement,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum Contender {
    Allot,
    /// Queue with a thousandth of the array; Placement at scale 1, beside a larger scale.
    AllotShort,
    /// Dispatch while `allot jobs` and `allot why` are timed.
    AllotQueried,
    /// Placement on 1,000 nodes.
    AllotSmall,
    /// Dispatch with `--store`.
    AllotPostgres,
    Hq,
    Ray,
    Dask,
    PosixSpawn,
    Xargs,
    Cp,
    Shell,
}

/// One contender at one workload.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
pub(super) struct Trial {
    pub(super) workload: Workload,
    pub(super) contender: Contender,
    pub(super) tasks: u32,
}

impl Workload {
    fn tasks(self) -> u32 {
        match self {
            Self::Spawn | Self::Output => 10_000,
            Self::Chain => 200,
            Self::Sbatch => 1000,
            Self::Send => 4,
            Self::RoundTrip => 20,
            Self::FullSlots => 3200,
            Self::Queue | Self::Placement => 1_000_000,
            Self::Dispatch | Self::ManyWorkers => 200_000,
            Self::ManyJobs | Self::Calls => 100_000,
            Self::OneCall => 1000,
        }
    }

    fn contenders(self) -> &'static [Contender] {
        use Contender::*;
        match self {
            Self::Spawn => &[Allot, PosixSpawn, Hq, Xargs, Ray, Dask],
            Self::Output | Self::RoundTrip | Self::FullSlots => &[Allot, Hq],
            Self::Chain => &[Allot, Shell, Hq, Ray, Dask],
            Self::Send => &[Allot, Cp],
            Self::Queue => &[Allot, AllotShort, Hq],
            Self::Calls | Self::OneCall => &[Allot, Ray, Dask],
            Self::Dispatch => &[Allot, AllotQueried, AllotPostgres, Ray, Dask],
            Self::Sbatch | Self::ManyWorkers | Self::ManyJobs => &[Allot],
            Self::Placement => &[Allot, AllotSmall, AllotShort],
        }
    }

    /// The trial of another workload that this one's targets refer to.
    fn yardstick(self) -> Option<(Self, Contender)> {
        match self {
            Self::Dispatch => Some((Self::Spawn, Contender::Xargs)),
            Self::ManyWorkers => Some((Self::Dispatch, Contender::Allot)),
            _ => None,
        }
    }

    /// How many worker processes there are, and how many slots each has.
    pub(super) fn workers(self) -> (u32, u32) {
        match self {
            Self::Spawn | Self::Output | Self::Chain | Self::RoundTrip | Self::Calls | Self::OneCall => (2, 4),
            Self::Sbatch => (2, 4),
            Self::FullSlots => (4, 16),
            Self::Send => (4, 1),
            Self::Dispatch => (4, 256),
            Self::Queue | Self::ManyWorkers | Self::ManyJobs | Self::Placement => (0, 0),
        }
    }

    pub(super) fn slots(self) -> u32 {
        let (workers, slots) = self.workers();
        workers * slots
    }

    /// What each task runs, in a workload that runs programs.
    pub(super) fn command(self) -> String {
        match self {
            Self::Output => "/bin/echo hi".into(),
            Self::FullSlots => format!("sleep {SLEEP_SECONDS}"),
            _ => "/bin/true".into(),
        }
    }
}

impl Contender {
    pub(super) fn peer(self) -> Option<Peer> {
        match self {
            Self::Hq => Some(Peer::Hq),
            Self::Ray => Some(Peer::Ray),
            Self::Dask => Some(Peer::Dask),
            _ => None,
        }
    }

    /// The part of a workload's tasks that it runs. Ray and Dask would take minutes over all of them.
    fn share(self, workload: Workload, scale: f64) -> f64 {
        match (self, workload) {
            (Self::AllotShort, Workload::Placement) | (_, Workload::Send) => 1.0 / scale,
            (Self::AllotShort, _) => 0.001,
            (Self::Ray | Self::Dask, Workload::Spawn) => 0.2,
            (Self::Ray | Self::Dask, Workload::Calls) => 0.1,
            (Self::Ray | Self::Dask, Workload::Dispatch) => 0.02,
            _ => 1.0,
        }
    }
}

impl Trial {
    /// What the tasks of Output print, all together.
    pub(super) fn expected_output(self) -> Vec<u8> {
        b"hi\n".repeat(self.tasks as usize)
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {}", name(self.workload), name(self.contender))
    }
}

/// The trials that the targets of these workloads need, in the order of the table.
pub(super) fn plan(chosen: &[Workload], sizes: Sizes) -> Vec<Trial> {
    let mut trials = Vec::new();
    for &workload in <Workload as clap::ValueEnum>::value_variants() {
        for &contender in workload.contenders() {
            let is_needless =
                (workload, contender) == (Workload::Placement, Contender::AllotShort) && sizes.scale <= 1.0;
            if !is_needless
                && chosen.iter().any(|other| *other == workload || other.yardstick() == Some((workload, contender)))
            {
                let tasks = (f64::from(workload.tasks()) * contender.share(workload, sizes.scale) * sizes.scale)
                    .round()
                    .max(2.0) as u32;
                trials.push(Trial { workload, contender, tasks });
            }
        }
    }
    trials
}
