//! Where tasks would like to run, given where others ran.

use allot_common::{ids::NodeId, layout::Positions, spec::Upstream, states::TaskState};

use super::{JobGroup, references::Near};
use crate::{
    messages::{Change, TrackChange, Wish},
    record::Setbacks,
    track::Track,
};

impl JobGroup {
    pub(super) fn wish(&self, group_id: u32, position: u32) -> Wish {
        let group = &self.groups[group_id as usize];
        let Setbacks { nodes: avoid, unable, raises, .. } = group.setbacks.get(&position).cloned().unwrap_or_default();
        let home = self.plan.groups[group_id as usize].spec.near_each.and_then(|upstream| {
            let mut frames = group.track.layout.frames(position);
            frames.find_map(|frame| match upstream {
                Upstream::Group(group_id) => {
                    let track = &self.groups[group_id as usize].track;
                    track.ran_on(track.layout.covering(frame)?)
                }
                Upstream::Job(job) => self.mirrors.get(&job)?.ran_on(frame),
            })
        });
        Wish { avoid, unable, home: home.or_else(|| self.home_of_call(group_id, position)), raises }
    }

    /// Notes where a task of this job runs.
    pub(super) fn note_own_node(&mut self, group_id: u32, position: u32, node: NodeId) {
        self.note_node(Upstream::Group(group_id), group_id, position, node);
        self.publish(TrackChange::Placed(group_id, position, node));
    }

    /// Notes where a task runs, and tells the placer what that changes for the groups that follow it.
    pub(super) fn note_node(&mut self, upstream: Upstream, placed_group: u32, position: u32, node: NodeId) {
        let Some(layout) = self.track(upstream, placed_group).map(|track| &track.layout) else { return };
        let mut followers = Vec::new();
        let near_each = self.referrers.get(&upstream).map(|it| &it.near_each).filter(|spans| !spans.is_empty());
        let concerned = near_each.and_then(|spans| Some(spans.meeting(layout.span(position..position + 1)?)));
        for group_id in concerned.into_iter().flatten().map(|group_id| group_id as u32) {
            let (own, mut positions) = (&self.groups[group_id as usize].track, Positions::new());
            layout.project(position..position + 1, &own.layout, &mut positions);
            let waiting = own.find(&positions, &[TaskState::Waiting]).into_iter().flat_map(|(range, _)| range);
            followers.extend(waiting.map(|position| (group_id, position, self.wish(group_id, position))));
        }
        let before = match upstream {
            Upstream::Group(group_id) => self.groups[group_id as usize].track.note_node(position, node),
            Upstream::Job(job) => {
                self.mirrors.get_mut(&job).and_then(|mirror| mirror.note_node(placed_group, position, node))
            }
        };
        for (group_id, position, from) in followers {
            if let Some(home) = self.wish(group_id, position).home.filter(|home| from.home != Some(*home)) {
                self.step.changes.push(Change::Rehome { group_id, position, from, home });
            }
        }
        let Some(near) = self.referrers.get_mut(&upstream).and_then(|referrers| referrers.near.as_mut()) else {
            return;
        };
        let moves = before.map(|node| (node, -1)).into_iter().chain([(node, 1)]);
        let counts = Vec::from_iter(moves.map(|(node, change)| {
            let count = near.counts.entry(node).or_default();
            *count = count.saturating_add_signed(change);
            (node, *count)
        }));
        self.step.changes.extend(near.introduced.then_some(Change::Near { upstream, counts }));
    }

    /// Counts where everything that is already known of an upstream ran, if a group wants to be near it.
    pub(super) fn count_near(&mut self, upstream: Upstream) {
        if self.referrers.get(&upstream).is_some_and(|referrers| referrers.near.is_some()) {
            let mut near = Near::default();
            let tracks = match upstream {
                Upstream::Group(group_id) => vec![&self.groups[group_id as usize].track],
                Upstream::Job(job) => self.mirrors[&job].tracks().collect(),
            };
            tracks.into_iter().flat_map(Track::placed).for_each(|(_, node)| *near.counts.entry(node).or_default() += 1);
            self.referrers.entry(upstream).or_default().near = Some(near);
        }
    }

    /// Follows the first ready tasks that want to be near something with the nodes where that ran.
    pub(super) fn introduce(&mut self, group_id: u32) {
        if let Some(upstream) = self.plan.groups[group_id as usize].spec.near
            && let Some(near) = self.referrers.get_mut(&upstream).and_then(|referrers| referrers.near.as_mut())
            && !std::mem::replace(&mut near.introduced, true)
        {
            let counts = near.counts.iter().map(|(node, count)| (*node, *count)).collect();
            self.step.changes.push(Change::Near { upstream, counts });
        }
    }
}
