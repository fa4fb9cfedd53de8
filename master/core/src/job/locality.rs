//! Where tasks would like to run, given where others ran.

use allot_common::{ids::NodeId, layout::Positions, spec::Upstream, states::TaskState};

use super::{JobGroup, references::Near};
use crate::{
    messages::{Change, TrackChange, Wish},
    record::Setbacks,
};

impl JobGroup {
    pub(super) fn wish(&self, group_id: u32, position: u32) -> Wish {
        let group = &self.groups[group_id as usize];
        let Setbacks { nodes: avoid, unable, raises, .. } = group.setbacks.get(&position).cloned().unwrap_or_default();
        let home = self.plan.groups[group_id as usize].spec.near_each.and_then(|upstream| {
            let mut frames = group.track.layout.frames(position);
            frames.find_map(|frame| {
                self.tracks(upstream).iter().rev().find_map(|track| track.ran_on(track.layout.covering(frame)?))
            })
        });
        Wish { avoid, unable, home, raises }
    }

    /// Notes where a task of this job runs.
    pub(super) fn note_own_node(&mut self, group_id: u32, position: u32, node: NodeId) {
        self.note_node(Upstream::Group(group_id), 0, position, node);
        self.publish(TrackChange::Placed(group_id, position, node));
    }

    /// Notes where a task runs, and tells the placer what that changes for the groups that follow it.
    pub(super) fn note_node(&mut self, upstream: Upstream, track: usize, position: u32, node: NodeId) {
        let mut followers = Vec::new();
        let near_each = self.referrers.get(&upstream).map(|it| &it.near_each).filter(|spans| !spans.is_empty());
        let concerned = near_each
            .and_then(|spans| Some(spans.meeting(self.tracks(upstream)[track].layout.span(position..position + 1)?)));
        for group_id in concerned.into_iter().flatten().map(|group_id| group_id as u32) {
            let (own, mut positions) = (&self.groups[group_id as usize].track, Positions::new());
            self.tracks(upstream)[track].layout.project(position..position + 1, &own.layout, &mut positions);
            let waiting = own.find(&positions, &[TaskState::Waiting]).into_iter().flat_map(|(range, _)| range);
            followers.extend(waiting.map(|position| (group_id, position, self.wish(group_id, position))));
        }
        let before = match upstream {
            Upstream::Group(group_id) => self.groups[group_id as usize].track.note_node(position, node),
            Upstream::Job(job) => {
                self.mirrors.get_mut(&job).and_then(|mirror| mirror.tracks[track].note_node(position, node))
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
        near.introduced.retain(|group_id| self.groups[*group_id as usize].track.counts.unfinished() > 0);
        let changes =
            near.introduced.iter().map(|group_id| Change::Near { group_id: *group_id, counts: counts.clone() });
        self.step.changes.extend(changes);
    }

    /// Counts where everything that is already known of an upstream ran, if a group wants to be near it.
    pub(super) fn count_near(&mut self, upstream: Upstream) {
        if self.referrers.get(&upstream).is_some_and(|referrers| referrers.near.is_some()) {
            let mut near = Near::default();
            let nodes = self.tracks(upstream).iter().flat_map(|track| track.nodes());
            nodes.for_each(|node| *near.counts.entry(node).or_default() += 1);
            self.referrers.entry(upstream).or_default().near = Some(near);
        }
    }

    /// Follows a group's first ready tasks with the nodes that it wants to be near.
    pub(super) fn introduce(&mut self, group_id: u32) {
        let upstream = self.plan.groups[group_id as usize].spec.near;
        if let Some(near) = upstream.and_then(|upstream| self.referrers.get_mut(&upstream)?.near.as_mut())
            && near.introduced.insert(group_id)
            && !near.counts.is_empty()
        {
            let counts = near.counts.iter().map(|(node, count)| (*node, *count)).collect();
            self.step.changes.push(Change::Near { group_id, counts });
        }
    }
}
