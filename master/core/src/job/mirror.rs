//! What a job knows of another. Groups that have the same frames are stacked into one layer, and layers are found by
//! their frames, so that a look at a task's counterparts costs the same however many groups there are.

use std::{ops::Range, sync::Arc};

use allot_common::{
    ids::NodeId,
    layout::{Layout, Reach},
    states::TaskState,
};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use crate::{
    spans::{Span, Spans},
    track::{Overall, Track, Verdict},
};

pub(super) struct Mirror {
    /// The frames whose tasks are followed, if any are.
    pub(super) wanted: Option<Reach>,
    pub(super) heard: bool,
    pub(super) overall: Overall,
    /// The groups whose tasks are followed, each with its layer.
    tracks: FxHashMap<u32, (Track, usize)>,
    layers: Vec<Layer>,
    by_frames: Spans,
}

pub(super) struct Layer {
    pub(super) layout: Arc<Layout>,
    /// For each position, in how many of the groups its task has each verdict.
    tally: RangeMap<u32, [u32; 3]>,
    /// For each position, the last group in which its task has run.
    latest: Vec<Option<u32>>,
}

impl Mirror {
    pub(super) fn new() -> Self {
        Self {
            wanted: None,
            heard: false,
            overall: Overall::Open,
            tracks: FxHashMap::default(),
            layers: Vec::new(),
            by_frames: Spans::default(),
        }
    }

    /// Takes in a snapshot.
    pub(super) fn adopt(&mut self, tracks: &[(u32, Track)], with_nodes: bool) {
        let mut places = FxHashMap::default();
        for (group_id, track) in tracks {
            let Some(reach) = track.layout.reach() else { continue };
            let place = *places.entry(&track.layout).or_insert_with(|| {
                self.by_frames.insert(reach, self.layers.len() as u64);
                let tally = RangeMap::from([(0..track.layout.count(), [0; 3])]);
                self.layers.push(Layer { layout: track.layout.clone(), tally, latest: Vec::new() });
                self.layers.len() - 1
            });
            let (layer, track) =
                (&mut self.layers[place], if with_nodes { track.clone() } else { track.without_nodes() });
            track.states.iter().for_each(|(range, state)| layer.count(range.clone(), None, *state));
            track.placed().for_each(|(position, _)| layer.note_run(position, *group_id));
            self.tracks.insert(*group_id, (track, place));
        }
    }

    pub(super) fn track(&self, group_id: u32) -> Option<&Track> {
        self.tracks.get(&group_id).map(|(track, _)| track)
    }

    pub(super) fn tracks(&self) -> impl Iterator<Item = &Track> {
        self.tracks.values().map(|(track, _)| track)
    }

    /// The layers that may have some frames.
    pub(super) fn layers(&self, frames: Span) -> impl Iterator<Item = &Layer> {
        self.by_frames.meeting(frames).map(|place| &self.layers[place as usize])
    }

    /// Where a frame ran, in the last group in which it has.
    pub(super) fn ran_on(&self, frame: i64) -> Option<NodeId> {
        let runs = self.layers((frame, frame)).filter_map(|layer| {
            let position = layer.layout.covering(frame)?;
            Some(((*layer.latest.get(position as usize)?)?, position))
        });
        runs.max().and_then(|(group_id, position)| self.track(group_id)?.ran_on(position))
    }

    pub(super) fn shift(&mut self, group_id: u32, range: Range<u32>, to: TaskState) {
        let Some((track, place)) = self.tracks.get_mut(&group_id) else { return };
        for (stretch, from) in Vec::from_iter(track.stretches(range)) {
            track.shift(stretch.clone(), from, to);
            self.layers[*place].count(stretch, Some(from), to);
        }
    }

    /// Notes where a task runs, and returns where it ran before.
    pub(super) fn note_node(&mut self, group_id: u32, position: u32, node: NodeId) -> Option<NodeId> {
        let (track, place) = self.tracks.get_mut(&group_id)?;
        self.layers[*place].note_run(position, group_id);
        track.note_node(position, node)
    }
}

impl Layer {
    /// The worst verdict at each of some positions, in stretches.
    pub(super) fn verdicts(&self, range: Range<u32>) -> impl Iterator<Item = (Range<u32>, Verdict)> {
        self.stretches(range).map(|(stretch, tally)| (stretch, Verdict::worst(tally)))
    }

    fn stretches(&self, Range { start, end }: Range<u32>) -> impl Iterator<Item = (Range<u32>, [u32; 3])> {
        self.tally
            .overlapping(start..end)
            .map(move |(found, tally)| (found.start.max(start)..found.end.min(end), *tally))
    }

    fn count(&mut self, range: Range<u32>, from: Option<TaskState>, to: TaskState) {
        for (stretch, mut tally) in Vec::from_iter(self.stretches(range)) {
            from.into_iter().for_each(|from| tally[Verdict::of(from) as usize] -= 1);
            tally[Verdict::of(to) as usize] += 1;
            self.tally.insert(stretch, tally);
        }
    }

    fn note_run(&mut self, position: u32, group_id: u32) {
        let at = position as usize;
        self.latest.resize(self.latest.len().max(at + 1), None);
        self.latest[at] = self.latest[at].max(Some(group_id));
    }
}
