//! Following other jobs, and being followed. The news passes through the root.

use std::{cell::LazyCell, collections::BTreeMap, sync::Arc};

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

impl JobGroup {
    /// Whether every upstream job has been heard from. Until then no task changes on their account.
    pub(super) fn is_informed(&self) -> bool {
        self.unheard == 0
    }

    /// Ties the groups to what they refer to, and marks every task for a first look.
    pub(super) fn begin(&mut self, effects: &mut Effects) {
        if std::mem::replace(&mut self.begun, true) {
            return;
        }
        let mut frames_wanted = BTreeMap::<JobId, Option<Reach>>::new();
        for (group, group_id) in self.plan.clone().groups.iter().zip(0..) {
            let frames = LazyCell::new(|| group.layout.reach());
            for (upstream, relation) in references(&group.spec) {
                let frames = match relation {
                    Relation::After | Relation::AfterAny | Relation::AfterFailure => None,
                    Relation::Near => Some(Reach::ALL),
                    Relation::AfterEach | Relation::NearEach => *frames,
                };
                self.referrers.entry(upstream).or_default().add(group_id, relation, frames);
                if let Upstream::Job(job) = upstream {
                    let wanted = frames_wanted.entry(job).or_default();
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
        for group_id in 0..self.groups.len() as u32 {
            self.count_near(Upstream::Group(group_id));
        }
        self.unheard = frames_wanted.len();
        for (upstream, frames) in frames_wanted {
            self.mirrors.insert(upstream, Mirror::new());
            effects.send(Message::Root(RootMessage::Follow { job: self.header.id, upstream, frames }));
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
        if self.interest == Some(Interest::Tasks) {
            self.step.published.push(change);
        }
    }
}
