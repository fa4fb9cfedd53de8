//! Following other jobs, and being followed. The news passes through the root.

use std::{cell::LazyCell, sync::Arc};

use allot_common::{ids::JobId, layout::Reach, spec::Upstream};

use super::{
    JobGroup,
    mirror::Mirror,
    references::{Relation, references},
};
use crate::{
    effects::Effects,
    messages::{Interest, Message, News, RootMessage, TrackChange},
    spans::{Span, Spans},
    track::Overall,
};

/// About how many references one step ties. A group counts as one more.
const SLICE: usize = 8192;

impl JobGroup {
    /// Whether every upstream job has been heard from. Until then no task changes on their account.
    pub(super) fn is_informed(&self) -> bool {
        self.unheard == 0 && self.untied.is_empty()
    }

    pub(super) fn begin(&mut self, effects: &mut Effects) {
        if !std::mem::replace(&mut self.begun, true) {
            self.untied = 0..self.groups.len() as u32;
            self.tie(effects);
        }
    }

    /// Ties a slice of the groups to what they refer to, and marks their tasks for a first look. After the last, it
    /// asks for news of other jobs.
    pub(super) fn tie(&mut self, effects: &mut Effects) {
        if self.untied.is_empty() {
            return;
        }
        let mut cost = 0;
        while cost < SLICE
            && let Some(group_id) = self.untied.next()
        {
            let group = self.plan.groups[group_id as usize].clone();
            cost += 1 + references(&group.spec).count();
            self.groups[group_id as usize].gate.either = group.spec.either;
            let frames = LazyCell::new(|| group.layout.reach());
            for (upstream, relation) in references(&group.spec) {
                let frames = match relation {
                    Relation::After | Relation::AfterAny | Relation::AfterFailure | Relation::AfterStart => None,
                    Relation::Near => Some(Reach::ALL),
                    Relation::AfterEach | Relation::NearEach => *frames,
                };
                self.referrers.entry(upstream).or_default().add(group_id, relation, frames);
                if let Upstream::Job(job) = upstream {
                    let wanted = &mut self.mirrors.entry(job).or_insert_with(|| Box::new(Mirror::new())).wanted;
                    *wanted = wanted.iter().copied().chain(frames).reduce(Reach::join);
                }
                if relation == Relation::AfterEach {
                    let overall = self.overall_of(upstream);
                    self.groups[group_id as usize].gate.follow(upstream, overall, overall);
                }
                if relation.is_gated() {
                    let overall = self.overall_of(upstream);
                    self.groups[group_id as usize].gate.add(relation, overall);
                }
            }
            self.step.dirty.insert(group_id, self.groups[group_id as usize].track.all());
        }
        if !self.untied.is_empty() {
            return;
        }
        Vec::from_iter(self.referrers.keys().copied()).into_iter().for_each(|upstream| self.count_near(upstream));
        self.unheard = self.mirrors.len();
        for (&upstream, mirror) in &self.mirrors {
            effects.send(Message::Root(RootMessage::Follow { job: self.header.id, upstream, frames: mirror.wanted }));
        }
    }

    pub(super) fn on_news(&mut self, job: JobId, news: &News) {
        let upstream = Upstream::Job(job);
        let Some(mirror) = self.mirrors.get_mut(&job) else { return };
        // Updates from before the snapshot are in it.
        if mirror.heard != matches!(news, News::Update { .. }) {
            return;
        }
        self.unheard -= usize::from(!std::mem::replace(&mut mirror.heard, true));
        let before = mirror.overall;
        mirror.overall = match news {
            News::Snapshot(overall, _) | News::Update { overall, .. } => *overall,
            News::Forgotten => Overall::Forgotten,
        };
        let after = mirror.overall;
        match news {
            News::Snapshot(_, tracks) => {
                mirror.adopt(tracks, self.referrers[&upstream].want_nodes());
                self.count_near(upstream);
            }
            News::Update { changes, .. } => changes.iter().for_each(|change| self.mirror(job, change)),
            News::Forgotten => self.referrers[&upstream]
                .dependents()
                .for_each(|group_id| self.groups[group_id as usize].gate.orphaned = true),
        }
        self.overall_moved(upstream, before, after);
    }

    fn mirror(&mut self, job: JobId, change: &TrackChange) {
        match change {
            TrackChange::Placed(..) if !self.referrers[&Upstream::Job(job)].want_nodes() => {}
            TrackChange::Placed(group_id, position, node) => {
                self.note_node(Upstream::Job(job), *group_id, *position, *node)
            }
            TrackChange::State(group_id, range, state) => {
                self.mirrors.entry(job).and_modify(|mirror| mirror.shift(*group_id, range.clone(), *state));
                self.tasks_moved(Upstream::Job(job), *group_id, range.clone());
            }
        }
    }

    pub(super) fn on_watch(&mut self, watcher: JobId, frames: Option<Reach>, effects: &mut Effects) {
        // Calls are nobody's counterparts, so a follower goes by the whole.
        let frames = frames.filter(|_| self.calls.is_none());
        self.set_interest(Some(if frames.is_some() { Interest::Tasks } else { Interest::Whole }));
        let index = || {
            let (mut spans, reaches) =
                (Box::<Spans>::default(), self.groups.iter().map(|group| group.track.layout.reach()));
            reaches.zip(0..).for_each(|(reach, id)| reach.into_iter().for_each(|reach| spans.insert(reach, id)));
            spans
        };
        let wanted = frames.map(|frames| Vec::from_iter(self.by_frames.get_or_insert_with(index).meeting(frames.span)));
        let tracks = wanted.into_iter().flatten().map(|id| (id as u32, self.groups[id as usize].track.clone()));
        let snapshot = News::Snapshot(self.overall(), tracks.collect());
        effects.send(Message::Root(RootMessage::Publish(self.header.id, Some(watcher), Arc::new(snapshot))));
    }

    pub(crate) fn set_interest(&mut self, interest: Option<Interest>) {
        self.interest = self.interest.max(interest);
    }

    /// The frames that a change to this job concerns.
    pub(super) fn frames_of(&self, change: &TrackChange) -> Option<Span> {
        let (group_id, positions) = match change {
            TrackChange::State(group_id, positions, _) => (group_id, positions.clone()),
            TrackChange::Placed(group_id, position, _) => (group_id, *position..position + 1),
        };
        self.groups[*group_id as usize].track.layout.span(positions)
    }

    pub(super) fn publish(&mut self, change: TrackChange) {
        if self.interest == Some(Interest::Tasks) && self.calls.is_none() {
            self.step.published.push(change);
        }
    }
}
