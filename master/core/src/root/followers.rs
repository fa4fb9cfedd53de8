//! The live jobs that follow one job, and which of them its news concerns.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{ids::JobId, layout::Reach};

use crate::{
    messages::{Interest, News},
    spans::Spans,
};

#[derive(Default)]
pub(super) struct Followers {
    /// With the frames of whose tasks each wants news, if any.
    all: BTreeMap<JobId, Option<Reach>>,
    by_frames: Spans,
}

impl Followers {
    pub(super) fn add(&mut self, job: JobId, frames: Option<Reach>) {
        self.all.insert(job, frames);
        frames.into_iter().for_each(|frames| self.by_frames.insert(frames, job.0));
    }

    pub(super) fn remove(&mut self, job: JobId) {
        self.all.remove(&job).flatten().into_iter().for_each(|frames| self.by_frames.remove(frames, job.0));
    }

    pub(super) fn first(&self) -> Option<JobId> {
        self.all.keys().next().copied()
    }

    /// How closely the closest follows.
    pub(super) fn interest(&self) -> Interest {
        if self.by_frames.is_empty() { Interest::Whole } else { Interest::Tasks }
    }

    /// Who is to get some news, which may be meant for one alone.
    pub(super) fn concerned(&self, news: &News, to: Option<JobId>) -> BTreeSet<JobId> {
        match (news, to) {
            (_, Some(job)) => self.all.contains_key(&job).then_some(job).into_iter().collect(),
            (News::Update { moved: false, frames, .. }, _) => {
                frames.iter().flat_map(|frames| self.by_frames.meeting(*frames)).map(JobId).collect()
            }
            _ => self.all.keys().copied().collect(),
        }
    }
}
