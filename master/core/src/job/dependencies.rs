//! Which tasks are blocked, ready or skipped, given what they wait for.

use std::ops::Range;

use allot_common::{
    layout::Positions,
    spec::Upstream,
    states::{Reason, TaskState},
    units::Moment,
    view::WhyView,
};

use super::{
    JobGroup,
    references::{Relation, references},
};
use crate::{
    messages::{Change, Piece, TrackChange, Wish},
    track::{Overall, Track, Verdict, shift_counts},
};

/// About how many ranges of tasks one step looks at, and how many a group counts as.
const SLICE: u32 = 8192;
const GROUP_COST: u32 = 4;

impl JobGroup {
    /// Moves tasks of this job, all in the state `from`, and marks what depends on them.
    pub(super) fn shift(&mut self, group_id: u32, range: Range<u32>, from: TaskState, to: TaskState) {
        let (before, excused) = (self.overall_of_group(group_id), self.excused_in(group_id));
        self.groups[group_id as usize].track.shift(range.clone(), from, to);
        self.excused = self.excused - excused + self.excused_in(group_id);
        shift_counts(&mut self.counts, &range, from, to);
        if Verdict::of(from) == Verdict::of(to) {
            return;
        }
        self.step.revived |= Verdict::of(from) != Verdict::Pending;
        let after = self.overall_of_group(group_id);
        self.overall_moved(Upstream::Group(group_id), before, after);
        self.tasks_moved(Upstream::Group(group_id), group_id, range.clone());
        if let Some(calls) = &mut self.calls {
            calls.links.moved(group_id, range.clone(), Verdict::of(from), Verdict::of(to), &mut self.step.dirty);
        }
        self.publish(TrackChange::State(group_id, range, to));
    }

    /// A group of this job, or of one that it follows task by task.
    pub(super) fn track(&self, upstream: Upstream, group_id: u32) -> Option<&Track> {
        match upstream {
            Upstream::Group(_) => Some(&self.groups[group_id as usize].track),
            Upstream::Job(job) => self.mirrors.get(&job)?.track(group_id),
        }
    }

    pub(super) fn overall_of(&self, upstream: Upstream) -> Overall {
        match upstream {
            Upstream::Group(group_id) => self.overall_of_group(group_id),
            Upstream::Job(job) => self.mirrors.get(&job).map_or(Overall::Open, |mirror| mirror.overall),
        }
    }

    pub(super) fn overall_moved(&mut self, upstream: Upstream, before: Overall, after: Overall) {
        let Some(referrers) = self.referrers.get(&upstream).filter(|_| before != after) else { return };
        for (group_id, relation) in referrers.after.iter().copied() {
            let group = &mut self.groups[group_id as usize];
            if group.gate.shift(relation, before, after) {
                self.step.dirty.insert(group_id, group.track.all());
            }
        }
        if [before, after].iter().all(|overall| matches!(overall, Overall::Open | Overall::Started)) {
            return;
        }
        for group_id in referrers.after_each.iter().map(|group_id| group_id as u32) {
            self.groups[group_id as usize].gate.follow(upstream, before, after);
            // For the sake of the tasks that have no counterpart.
            self.step.dirty.insert(group_id, self.groups[group_id as usize].track.all());
        }
    }

    pub(super) fn tasks_moved(&mut self, upstream: Upstream, moved_group: u32, range: Range<u32>) {
        let Some(referrers) = self.referrers.get(&upstream).filter(|it| !it.after_each.is_empty()) else { return };
        let Some(layout) = self.track(upstream, moved_group).map(|track| track.layout.clone()) else { return };
        for group_id in layout.span(range.clone()).into_iter().flat_map(|frames| referrers.after_each.meeting(frames)) {
            let (own, dirty) =
                (&self.groups[group_id as usize].track, self.step.dirty.entry(group_id as u32).or_default());
            // Looking at a whole group is sliced, and finding many of its tasks by their frames is not.
            match range.len() as u32 > SLICE && range.len() as u32 > own.layout.count() / 64 {
                true => *dirty = own.all(),
                false => layout.project(range.clone(), &own.layout, dirty),
            }
        }
    }

    /// Makes tasks that are in the state `from` wait for their dependencies again.
    pub(super) fn requeue(&mut self, group_id: u32, range: Range<u32>, from: TaskState) {
        self.shift(group_id, range.clone(), from, TaskState::Blocked);
        self.step.dirty.entry(group_id).or_default().insert(range);
    }

    /// Looks at a slice of the tasks that are marked.
    pub(super) fn evaluate_dirty(&mut self, now_ms: u64) {
        let mut room = SLICE;
        while room > 0
            && let Some((group_id, mut positions)) = self.step.dirty.pop_first()
        {
            self.review_need(group_id);
            let slice = self.slice(group_id, &mut positions, &mut room);
            self.step.dirty.extend((!positions.is_empty()).then_some((group_id, positions)));
            self.evaluate(now_ms, group_id, &slice);
        }
    }

    /// Takes out the first of some tasks, and their cost out of `room`. Those with counterparts count singly.
    fn slice(&self, group_id: u32, positions: &mut Positions, room: &mut u32) -> Positions {
        let (track, spec) = (&self.groups[group_id as usize].track, &self.plan.groups[group_id as usize].spec);
        let (singly, mut slice) = (spec.near_each.is_some() || !spec.after_each.is_empty(), Positions::new());
        for (mut stretch, state) in positions.iter().flat_map(|range| track.stretches(range.clone())) {
            let is_open = matches!(state, TaskState::Blocked | TaskState::Waiting | TaskState::Skipped);
            let cost = if singly && is_open { (*room).min(stretch.len() as u32) } else { 1 };
            stretch.end = if singly && is_open { stretch.start + cost } else { stretch.end };
            slice.insert(stretch);
            *room -= cost;
            if *room == 0 {
                break;
            }
        }
        slice.last().into_iter().for_each(|last| positions.remove(0..last.end));
        *room = room.saturating_sub(GROUP_COST);
        slice
    }

    fn evaluate(&mut self, now_ms: u64, group_id: u32, positions: &Positions) {
        let group = &self.groups[group_id as usize];
        let open = [TaskState::Blocked, TaskState::Waiting, TaskState::Skipped];
        let open = &open[..if group.gate.orphaned { 2 } else { 3 }];
        let (mut pieces, mut recalled) = (Vec::new(), Positions::new());
        for (stretch, state) in group.track.find(positions, open) {
            for (range, verdict) in self.verdicts(group_id, stretch) {
                match (state, verdict) {
                    (TaskState::Waiting, Verdict::Passed)
                    | (TaskState::Blocked, Verdict::Pending)
                    | (TaskState::Skipped, Verdict::Broken) => {}
                    // A dependency that had succeeded is being run again.
                    (TaskState::Waiting, _) => recalled.insert(range),
                    (_, Verdict::Pending) => self.shift(group_id, range, state, TaskState::Blocked),
                    (_, Verdict::Broken) => self.shift(group_id, range, state, TaskState::Skipped),
                    (_, Verdict::Passed) => {
                        self.shift(group_id, range.clone(), state, TaskState::Waiting);
                        self.cut_into_pieces(now_ms, group_id, range, &mut pieces);
                    }
                }
            }
        }
        if !recalled.is_empty() {
            self.step.changes.push(Change::Withdraw { group_id, positions: recalled, stop: false });
        }
        if !pieces.is_empty() {
            self.step.changes.push(Change::Ready {
                group_id,
                group: self.plan.groups[group_id as usize].clone(),
                pieces,
            });
            self.introduce(group_id);
        }
    }

    /// Splits ready tasks where their attempt numbers or their wishes differ.
    fn cut_into_pieces(&self, now_ms: u64, group_id: u32, range: Range<u32>, pieces: &mut Vec<(Wish, Piece)>) {
        let (group, spec) = (&self.groups[group_id as usize], &self.plan.groups[group_id as usize].spec);
        let free_standing =
            spec.awaited().next().is_none() && self.plan.arrangements.begin.is_none() && self.calls.is_none();
        let tried = group
            .heard
            .overlapping(&range)
            .map(|(found, heard)| (found.start.max(range.start)..found.end.min(range.end), heard + 1));
        for (positions, number) in tried.chain(group.heard.gaps(&range).map(|gap| (gap, 1))) {
            // Counting from the submit keeps a task's waiting time across a restart.
            let ready_ms =
                if free_standing && number == 1 && !self.revived { self.submitted_ms.min(now_ms) } else { now_ms };
            if spec.near_each.is_none() && self.linked(group_id, positions.clone()).next().is_none() {
                let set_back = group.setbacks.overlapping(&positions);
                let set_back =
                    set_back.map(|(found, _)| found.start.max(positions.start)..found.end.min(positions.end));
                let alike = set_back.chain(group.setbacks.gaps(&positions));
                pieces
                    .extend(alike.map(|positions| {
                        (self.wish(group_id, positions.start), Piece { positions, number, ready_ms })
                    }));
                continue;
            }
            for position in positions {
                let wish = self.wish(group_id, position);
                match pieces.last_mut() {
                    Some((last, piece))
                        if *last == wish && piece.number == number && piece.positions.end == position =>
                    {
                        piece.positions.end += 1
                    }
                    _ => pieces.push((wish, Piece { positions: position..position + 1, number, ready_ms })),
                }
            }
        }
    }

    pub(super) fn why_blocked(&self) -> Vec<WhyView> {
        let blocked = self.groups.iter().zip(&self.plan.groups).filter(|(state, _)| state.track.counts.blocked > 0);
        let explain = |(upstream, relation): (Upstream, Relation)| {
            let name = match upstream {
                Upstream::Group(group_id) => format!("group {}", self.plan.groups[group_id as usize].spec.name),
                Upstream::Job(job) => format!("job {job}"),
            };
            let verdict = relation.verdict(self.overall_of(upstream));
            match relation {
                Relation::After if verdict != Verdict::Passed => Some(name),
                Relation::AfterAny | Relation::AfterFailure if verdict != Verdict::Passed => {
                    Some(format!("the end of {name}"))
                }
                Relation::AfterStart if verdict != Verdict::Passed => Some(format!("the start of {name}")),
                Relation::AfterEach if verdict != Verdict::Passed => {
                    Some(format!("their tasks in {name}, or all of it if they have none"))
                }
                _ => None,
            }
        };
        let views = blocked.map(|(state, group)| {
            let awaited: Vec<String> = references(&group.spec).filter_map(explain).take(10).collect();
            let (reason, detail) = match self.begins_ms {
                Some(ms) => (Reason::Begin, format!("the job begins at {}", Moment { ms })),
                None if self.calls.is_some() => {
                    (Reason::Dependency, "waiting for the calls whose results they take".into())
                }
                None => (
                    Reason::Dependency,
                    format!("waiting for {}", awaited.join(if group.spec.either { " or " } else { ", " })),
                ),
            };
            WhyView { group: group.spec.name.clone(), tasks: state.track.counts.blocked, reason, detail }
        });
        let idle = (self.is_open() && self.counts.unfinished() == 0).then(|| WhyView {
            group: self.plan.groups[0].spec.name.clone(),
            tasks: 0,
            reason: Reason::Dependency,
            detail: "the job is open, and waits for its client's next calls".into(),
        });
        views.chain(idle).collect()
    }
}
