//! A node's part in gangs: holding a member, and carrying the word between it and its leader.

use std::sync::Arc;

use allot_common::{
    ids::AttemptId,
    states::Outcome,
    wire::worker::{Ending, ToWorker},
};

use super::{
    Node,
    leader::{Leader, record, tell_leader},
};
use crate::{
    effects::Effects,
    gang::{GangProgress, GangRecord},
    messages::{Dispatch, GangMessage, Message, NodeMessage},
    record::Attempt,
};

impl Node {
    /// Starts a gang whose rank 0 is here.
    pub(super) fn lead(&mut self, dispatch: Arc<Dispatch>, effects: &mut Effects) {
        self.led.insert(dispatch.attempt.id, Leader::start(dispatch, effects));
    }

    /// Takes up its part of a gang from before a restart. The leader then needs a [`GangMessage::Resume`].
    pub(crate) fn restore_member(&mut self, now_ms: u64, dispatch: Arc<Dispatch>, progress: &GangProgress) {
        let (attempt, rank) = (dispatch.attempt.id, dispatch.attempt.rank());
        if rank == 0 {
            self.led.insert(attempt, Leader::restore(dispatch.clone(), progress));
        }
        if progress.enlisted.contains(&rank) {
            self.cleared.extend(progress.port.map(|port| (attempt, port)));
            self.hold(now_ms, dispatch);
        }
    }

    pub(super) fn on_gang(&mut self, now_ms: u64, attempt: AttemptId, message: GangMessage, effects: &mut Effects) {
        match message {
            GangMessage::Enlist(dispatch) => self.enlist(now_ms, dispatch, effects),
            GangMessage::Go(port) if self.attempts.contains_key(&attempt) => {
                self.cleared.insert(attempt, port);
                self.to_worker(ToWorker::Go(attempt, port), effects);
            }
            GangMessage::Go(_) => {}
            GangMessage::Stop(outcome) => self.stop(attempt, outcome, effects),
            news => {
                if self.led.get_mut(&attempt).is_some_and(|leader| leader.hear(news, effects)) {
                    self.led.remove(&attempt);
                }
            }
        }
    }

    fn enlist(&mut self, now_ms: u64, dispatch: Arc<Dispatch>, effects: &mut Effects) {
        let attempt = &dispatch.attempt;
        if !self.take_unsuitable(&mut vec![dispatch.clone()]).is_empty() {
            let ending = Ending::explained(Outcome::Preempted, "the node had just closed, or changed");
            return self.end_member(attempt, ending, effects);
        }
        record(attempt.id, GangRecord::Enlisted(attempt.rank()), effects);
        self.send_starts(std::slice::from_ref(&dispatch), effects);
        self.hold(now_ms, dispatch);
    }

    /// Its worker is leaving, and warns its own tasks. The other members of their gangs must hear it at the same time.
    pub(super) fn warn_gangs(&self, effects: &mut Effects) {
        let running = self.cleared.keys().filter_map(|attempt| self.attempts.get(attempt));
        for Dispatch { attempt, group, .. } in running.map(|held| &*held.dispatch) {
            if group.spec.launch.forewarning.is_some() {
                effects.send(Message::Node(attempt.first_node(), NodeMessage::Stop(attempt.id, Outcome::Preempted)));
            }
        }
    }

    pub(super) fn on_staged(&self, attempt: AttemptId, port: u16, effects: &mut Effects) {
        if let Some(attempt) = self.attempts.get(&attempt).map(|held| &held.dispatch.attempt) {
            tell_leader(attempt, GangMessage::Staged(attempt.rank(), port), effects);
        }
    }

    /// Its message will be read as the whole gang's, so it comes to say whose it is.
    pub(super) fn end_member(&mut self, attempt: &Attempt, mut ending: Ending, effects: &mut Effects) {
        let (rank, node) = (attempt.rank(), format!("node {}", self.record.name));
        let code = ending.exit_code.filter(|code| *code != 0).map(|code| format!("exit code {code}"));
        ending.message = ending.message.or(code.filter(|_| ending.outcome == Outcome::Failed)).map(|cause| {
            let cause = cause.strip_prefix(&format!("{node}: ")).unwrap_or(&cause);
            format!("rank {rank} on {node}: {cause}")
        });
        self.cleared.remove(&attempt.id);
        record(attempt.id, GangRecord::Ended(rank, ending.clone()), effects);
        tell_leader(attempt, GangMessage::Ended(rank, ending), effects);
    }
}
