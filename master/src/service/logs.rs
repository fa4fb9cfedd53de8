//! Reading and following output. It always comes from the store, so a slow reader holds up nothing but the
//! tasks of a job that it paces.

use std::{ops::Range, sync::Arc};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::{AttemptId, JobId},
    layout::Positions,
    plan::{Plan, Selection},
    states::{Stream, TaskState},
    wire::{
        client::{LogFilter, OutputChunk, Response},
        worker::FIRST_ALLOWANCE,
    },
};
use allot_core::{effects::Message, node::NodeMessage};
use rustc_hash::FxHashMap;

use super::{Service, Sink, jobs::PROGRESS_PAUSE, last_lines::LastLines, tasks::stretches};
use crate::store::{
    database::Database,
    listings,
    output::{self, PAGE, StoredPiece},
};

/// Turns stored pieces into chunks, marking where bytes are missing.
struct Marker {
    plan: Arc<Plan>,
    /// Where each stream's next piece starts, if nothing was cut.
    expected: FxHashMap<(AttemptId, u32, Stream), u64>,
    /// Whether the reader has seen output before this request, so that a stream need not start at 0.
    resumed: bool,
    /// A paced stream that has come this far waits for its reader.
    awaited_from: u64,
}

impl Marker {
    fn chunk(&mut self, (mut output, rank, cursor): StoredPiece) -> OutputChunk {
        let offsets = output.offset..output.offset + output.bytes.len() as u64;
        let expected = self.expected.insert((output.attempt, rank, output.stream), offsets.end);
        let cut = output.offset.saturating_sub(expected.unwrap_or(if self.resumed { output.offset } else { 0 }));
        if cut > 0 {
            output.bytes.splice(..0, format!("\n[allot: {cut} bytes were cut here; see max_output]\n").into_bytes());
        }
        let group = &self.plan.groups[output.attempt.group as usize];
        let (index, attempt) = (group.layout.index(output.attempt.position), output.attempt.number);
        OutputChunk {
            group: group.spec.name.clone(),
            index,
            attempt,
            rank: group.spec.needs.nodes.map(|_| rank),
            stream: output.stream,
            cursor,
            awaits_reader: offsets.end >= self.awaited_from,
            offsets,
            bytes: output.bytes,
        }
    }
}

impl Service {
    pub(super) async fn logs(&self, id: JobId, filter: LogFilter, sink: &mut impl Sink) -> Result<(), Failure> {
        // A follower that comes back has had its last lines.
        let lines = filter.last_lines.filter(|_| filter.follow_after <= Some(0));
        let mut sink = LastLines::new(sink, lines, filter.follow_after.is_none());
        self.whole_logs(id, filter, &mut sink).await?;
        sink.release().await
    }

    async fn whole_logs(&self, id: JobId, filter: LogFilter, sink: &mut impl Sink) -> Result<(), Failure> {
        let (plan, _) = self.states(id).await?;
        let selected = plan.select(&filter.selection)?;
        check_rank(&plan, &selected, filter.rank)?;
        let mut marker = self.marker(&plan, filter.follow_after > Some(0));
        if let Some(cursor) = filter.follow_after {
            return self.follow(id, &filter, selected, cursor, &mut marker, sink).await;
        }
        let number = filter.attempt;
        if let Some(number) = number {
            self.check_attempt(id, &selected, number).await?;
        }
        let streams =
            u8::from(!filter.streams.contains(&Stream::Stdout))..1 + u8::from(filter.streams.contains(&Stream::Stderr));
        for (group_id, tasks) in selected
            .into_iter()
            .flat_map(|(group_id, positions)| positions.into_iter().map(move |tasks| (group_id, tasks)))
        {
            let mut next = Some((tasks.start, 0, 0, 0));
            while let Some(from) = next {
                let streams = (streams.clone(), filter.rank);
                let page = self
                    .ring
                    .store
                    .read(move |db| output::by_task(db, id, group_id, from, tasks.end, number, streams))
                    .await?;
                next = page.last().filter(|_| page.len() == PAGE as usize).map(|(last, rank, _)| {
                    (last.attempt.position, last.attempt.number, output::channel(*rank, last.stream), last.offset + 1)
                });
                sink.push(Response::Output(page.into_iter().map(|piece| marker.chunk(piece)).collect())).await?;
                marker.expected.retain(|(attempt, ..), _| next.is_some_and(|next| next.0 == attempt.position));
            }
        }
        Ok(())
    }

    fn marker(&self, plan: &Arc<Plan>, resumed: bool) -> Marker {
        Marker { plan: plan.clone(), expected: FxHashMap::default(), resumed, awaited_from: self.awaited_from() }
    }

    /// From this offset on a stream is held back, or cut.
    fn awaited_from(&self) -> u64 {
        FIRST_ALLOWANCE.min(self.setup.config.borrow().max_output.bytes)
    }

    /// Tells each node how far its streams have been read.
    pub(super) async fn printed(&self, id: JobId, cursors: Range<u64>) -> Result<(), Failure> {
        let from = self.awaited_from();
        for (attempt, (rank, stream), end, node) in
            self.ring.store.read(move |db| output::reached(db, id, cursors, from)).await?
        {
            self.ring.send(Message::Node(node, NodeMessage::Read(attempt, rank, stream, end)));
        }
        Ok(())
    }

    /// Only one long stream of one task is shortened.
    pub(super) async fn tail(
        &self,
        id: JobId,
        filter: LogFilter,
        bytes: u64,
        sink: &mut impl Sink,
    ) -> Result<(), Failure> {
        let (plan, _) = self.states(id).await?;
        let (Some((group_id, task)), &[stream], None) =
            (lone_task(&plan.select(&filter.selection)?), &filter.streams[..], filter.follow_after)
        else {
            return self.logs(id, filter, sink).await;
        };
        let rank = match (filter.rank, plan.groups[group_id as usize].spec.needs.node_count()) {
            (None, 1) => 0,
            (Some(rank), size) if rank < size => rank,
            _ => return self.logs(id, filter, sink).await,
        };
        let (asked, channel) = (filter.attempt, output::channel(rank, stream));
        let find = move |db: &mut dyn Database| {
            let number = asked.map_or_else(|| listings::attempt_count(db, id, group_id, task), Ok)?;
            Ok(output::tail_start(db, (id, group_id, task), number, channel, bytes)?.map(|start| (number, start)))
        };
        let Some((number, start)) = self.ring.store.read(find).await? else { return self.logs(id, filter, sink).await };
        let (mut marker, stream) = (self.marker(&plan, true), stream as u8);
        let mut next = Some(start);
        while let Some(offset) = next {
            let (from, streams) = ((task, number, channel, offset), (stream..stream + 1, Some(rank)));
            let read =
                move |db: &mut dyn Database| output::by_task(db, id, group_id, from, task + 1, Some(number), streams);
            let page = self.ring.store.read(read).await?;
            next = page.last().filter(|_| page.len() == PAGE as usize).map(|(last, ..)| last.offset + 1);
            sink.push(Response::Output(page.into_iter().map(|piece| marker.chunk(piece)).collect())).await?;
        }
        Ok(())
    }

    /// An attempt that a lone task never had is an error, rather than empty output.
    async fn check_attempt(&self, id: JobId, selected: &[(u32, Positions)], number: u32) -> Result<(), Failure> {
        let Some((group_id, task)) = lone_task(selected) else { return Ok(()) };
        match self.ring.store.read(move |db| listings::attempt_count(db, id, group_id, task)).await? {
            count if (1..=count).contains(&number) => Ok(()),
            count => Err(Failure::new(
                FailureKind::NotFound,
                format!("the task has no attempt {number}; it has had {count}"),
            )),
        }
    }

    async fn follow(
        &self,
        id: JobId,
        filter: &LogFilter,
        mut selected: Vec<(u32, Positions)>,
        mut cursor: u64,
        marker: &mut Marker,
        sink: &mut impl Sink,
    ) -> Result<(), Failure> {
        let is_wanted = |selected: &[(u32, Positions)], (output, rank, _): &StoredPiece| {
            let group = selected.binary_search_by_key(&output.attempt.group, |(group_id, _)| *group_id);
            group.is_ok_and(|at| selected[at].1.contains(&output.attempt.position))
                && filter.streams.contains(&output.stream)
                && filter.rank.is_none_or(|wanted| wanted == *rank)
                && filter.attempt.is_none_or(|number| number == output.attempt.number)
        };
        let mut watcher = self.ring.board.watch(id);
        loop {
            // Output is committed before the end of its task, so one more read after the end finds it all.
            let ended = self.have_ended(id, &filter.selection, &selected).await?;
            let mut full = true;
            while full {
                let page = self.ring.store.read(move |db| output::by_arrival(db, id, cursor)).await?;
                (full, cursor) = (page.len() == PAGE as usize, page.last().map_or(cursor, |(.., cursor)| *cursor));
                if marker.plan.takes_calls() && !page.is_empty() {
                    // It may have grown.
                    marker.plan = self.states(id).await?.0;
                    selected = marker.plan.select(&filter.selection)?;
                }
                let chunks: Vec<_> = page
                    .into_iter()
                    .filter(|piece| is_wanted(&selected, piece))
                    .map(|piece| marker.chunk(piece))
                    .collect();
                if !chunks.is_empty() {
                    sink.push(Response::Output(chunks)).await?;
                }
            }
            if ended {
                return Ok(());
            }
            sink.flush().await?;
            if filter.selection != Selection::default() {
                // Asking a large job for its states after every commit would slow it down.
                tokio::time::sleep(PROGRESS_PAUSE).await;
            }
            watcher.changes.changed().await.ok();
        }
    }

    async fn have_ended(
        &self,
        id: JobId,
        selection: &Selection,
        selected: &[(u32, Positions)],
    ) -> Result<bool, Failure> {
        if *selection == Selection::default() {
            return Ok(self.ring.board.summary(id).is_none() && self.job(id).await?.state.is_finished());
        }
        let (_, states) = self.states(id).await?;
        Ok(stretches(selected, &states)
            .all(|(_, _, state)| !matches!(state, TaskState::Blocked | TaskState::Waiting | TaskState::Running)))
    }
}

/// A rank that no selected task has is an error, rather than empty output.
fn check_rank(plan: &Plan, selected: &[(u32, Positions)], rank: Option<u32>) -> Result<(), Failure> {
    let sizes = selected.iter().map(|(group_id, _)| plan.groups[*group_id as usize].spec.needs.node_count());
    match rank.zip(sizes.max()).filter(|(rank, size)| rank >= size) {
        Some((rank, size)) => {
            Err(Failure::new(FailureKind::NotFound, format!("there is no rank {rank}; the last is {}", size - 1)))
        }
        None => Ok(()),
    }
}

/// Its group's id and its position, if just one task is selected.
fn lone_task(selected: &[(u32, Positions)]) -> Option<(u32, u32)> {
    let [(group_id, positions)] = selected else { return None };
    let mut tasks = positions.iter().cloned().flatten();
    tasks.next().filter(|_| tasks.next().is_none()).map(|task| (*group_id, task))
}
