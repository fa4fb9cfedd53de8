//! Holding back what would make the store grow: tasks' output, and the start of further tasks.
//!
//! Output is let in a commit's worth at a time, so that the disk's reserve is enough for the commit that finds it
//! full. From then on none is. A worker keeps what is not acknowledged, so nothing that waits here can be lost.

use std::collections::{VecDeque, hash_map::Entry};

use allot_common::{
    ids::NodeId,
    wire::worker::{FromWorker, Report},
};
use allot_core::{
    effects::{LinkId, Message},
    node::NodeMessage,
    placer::PlacerMessage,
};
use rustc_hash::FxHashMap;

/// Once this many tasks are booked, the next pass waits for a commit, so that no commit keeps other users waiting long.
const MOST_BOOKED: usize = 16_384;

pub(super) struct Intake {
    most_bytes: usize,
    /// Output that was let in, and is not committed yet.
    pub(super) bytes: usize,
    is_shut: bool,
    /// Frames of output with their sizes, and whatever came after them on their connections.
    waiting: VecDeque<(LinkId, usize, Message)>,
    /// The node of each of those connections, and how many messages it has there.
    links: FxHashMap<LinkId, (NodeId, usize)>,
    has_pass: bool,
    /// Tasks that were booked since the last commit.
    booked: usize,
}

impl Intake {
    pub(super) fn new(most_bytes: usize, is_shut: bool) -> Self {
        Self {
            most_bytes,
            bytes: 0,
            is_shut,
            waiting: VecDeque::new(),
            links: FxHashMap::default(),
            has_pass: false,
            booked: 0,
        }
    }

    /// Gives a message back if it may be delivered now.
    pub(super) fn offer(&mut self, message: Message) -> Option<Message> {
        let (node, link, bytes) = match &message {
            Message::Placer(PlacerMessage::Pass) if self.is_shut || self.booked >= MOST_BOOKED => {
                self.has_pass = true;
                return None;
            }
            Message::Node(_, NodeMessage::Assign(tasks)) => {
                self.booked += tasks.len();
                return Some(message);
            }
            Message::Node(
                _,
                NodeMessage::Worker(_, FromWorker::Heartbeat(_) | FromWorker::Readings(_) | FromWorker::Returned(_)),
            ) => {
                return Some(message);
            }
            Message::Node(node, NodeMessage::Worker(link, said)) => (*node, *link, output_bytes(said)),
            // The worker will send it all again, so it must not pile up.
            Message::Node(_, NodeMessage::Closed(link)) if self.is_shut => {
                if self.links.remove(link).is_some() {
                    self.waiting.retain(|(from, ..)| from != link);
                }
                return Some(message);
            }
            Message::Node(node, NodeMessage::Closed(link)) => (*node, *link, 0),
            _ => return Some(message),
        };
        let may_pass =
            if bytes == 0 { !self.links.contains_key(&link) } else { self.waiting.is_empty() && self.fits(bytes) };
        if may_pass {
            self.bytes += bytes;
            return Some(message);
        }
        self.links.entry(link).or_insert((node, 0)).1 += 1;
        self.waiting.push_back((link, bytes, message));
        None
    }

    /// Notes that some bytes are committed, and whether the store has room. Gives what may now be delivered.
    pub(super) fn advance(&mut self, committed_bytes: usize, has_room: bool) -> Vec<Message> {
        (self.bytes, self.booked, self.is_shut) = (self.bytes - committed_bytes, 0, !has_room);
        let mut due = Vec::new();
        while self.waiting.front().is_some_and(|(_, bytes, _)| *bytes == 0 || self.fits(*bytes))
            && let Some((link, bytes, message)) = self.waiting.pop_front()
        {
            self.bytes += bytes;
            if let Entry::Occupied(mut entry) = self.links.entry(link) {
                entry.get_mut().1 -= 1;
                if entry.get().1 == 0 {
                    entry.remove();
                }
            }
            due.push(message);
        }
        if has_room && std::mem::take(&mut self.has_pass) {
            due.push(Message::Placer(PlacerMessage::Pass));
        }
        if !has_room {
            due.extend(self.links.values().map(|(node, _)| Message::Node(*node, NodeMessage::ReportsHeldBack)));
        }
        due
    }

    /// Whether something waits only for the next commit.
    pub(super) fn is_backed_up(&self) -> bool {
        !self.is_shut && (self.has_pass || !self.waiting.is_empty())
    }

    fn fits(&self, bytes: usize) -> bool {
        !self.is_shut && (self.bytes == 0 || self.bytes + bytes <= self.most_bytes)
    }
}

fn output_bytes(said: &FromWorker) -> usize {
    let FromWorker::Reports(reports) = said else { return 0 };
    reports.iter().filter_map(Report::bytes).map(<[u8]>::len).sum()
}

#[cfg(test)]
mod tests {
    use allot_common::{
        ids::{AttemptId, JobId},
        states::Stream,
        wire::worker::Output,
    };

    use super::*;

    fn said(link: u64, message: FromWorker) -> Message {
        Message::Node(NodeId(link as u32), NodeMessage::Worker(LinkId(link), message))
    }

    fn output(link: u64, bytes: usize) -> Message {
        let attempt = AttemptId { job: JobId(1), group: 0, position: 0, number: 1 };
        let output = Output { attempt, stream: Stream::Stdout, offset: 0, bytes: vec![0; bytes] };
        said(link, FromWorker::Reports(vec![Report::Output(output)]))
    }

    #[track_caller]
    fn assert_due<const N: usize>(due: Vec<Message>, expected: [Message; N]) {
        assert_eq!(format!("{due:?}"), format!("{expected:?}"));
    }

    #[test]
    fn output_comes_a_commit_at_a_time_and_no_goodbye_overtakes_it() {
        let mut intake = Intake::new(4, false);
        let offered = [output(1, 9), output(1, 2), said(1, FromWorker::Goodbye), output(2, 3), output(3, 0)];
        assert_due(
            offered.into_iter().filter_map(|message| intake.offer(message)).collect(),
            [output(1, 9), output(3, 0)],
        );
        assert_due(intake.advance(9, true), [output(1, 2), said(1, FromWorker::Goodbye)]);
        assert_due(intake.advance(2, true), [output(2, 3)]);
        assert!(!intake.is_backed_up());
    }

    #[test]
    fn passes_do_not_run_far_ahead_of_the_commits() {
        let (mut intake, pass) = (Intake::new(4, false), || Message::Placer(PlacerMessage::Pass));
        intake.booked = MOST_BOOKED - 1;
        assert!(intake.offer(pass()).is_some());
        intake.booked += 1;
        assert!(intake.offer(pass()).is_none() && intake.is_backed_up());
        assert_due(intake.advance(0, true), [pass()]);
        assert!(intake.offer(pass()).is_some() && !intake.is_backed_up());
    }

    #[test]
    fn while_the_store_is_full_nothing_starts_and_nothing_piles_up() {
        let (mut intake, pass) = (Intake::new(4, true), || Message::Placer(PlacerMessage::Pass));
        let (readings, closed) =
            (|| said(1, FromWorker::Readings(Vec::new())), || Message::Node(NodeId(2), NodeMessage::Closed(LinkId(2))));
        let offered = [pass(), output(1, 1), readings(), output(2, 1), closed()];
        assert_due(offered.into_iter().filter_map(|message| intake.offer(message)).collect(), [readings(), closed()]);
        assert_due(intake.advance(0, false), [Message::Node(NodeId(1), NodeMessage::ReportsHeldBack)]);
        assert_due(intake.advance(0, true), [output(1, 1), pass()]);
    }
}
