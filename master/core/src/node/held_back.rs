//! Cancelling while the store is full. A result may then be stuck behind output that cannot be stored, and its job
//! could never be forgotten to make room.

use allot_common::{
    ids::AttemptId,
    states::Outcome,
    wire::worker::{Ending, ToWorker},
};

use super::{Node, attempts::tell_jobs};
use crate::effects::Effects;

/// For the order to reach the worker, and for SIGKILL to act.
const MARGIN_MS: u64 = 2000;

impl Node {
    /// Ends the cancelled attempts whose worker has been heard from since their grace ran out.
    pub(super) fn end_cancelled(&mut self, now_ms: u64, effects: &mut Effects) {
        self.recall(effects);
        let Some(link) = &self.link else { return };
        // The news that a successor has started is held back too.
        for id in self.doomed_successors().filter(|id| !self.overdue.contains_key(&(link.id, *id))) {
            self.to_worker(ToWorker::Stop(id, Outcome::Cancelled), effects);
        }
        let dead_ms = |attempt: AttemptId| {
            let own_ms = self.attempts.get(&attempt).and_then(|held| held.dispatch.group.spec.launch.grace_ms);
            now_ms.saturating_add(own_ms.unwrap_or(link.terms.grace_ms)).saturating_add(MARGIN_MS)
        };
        let cancelled = self.attempts.iter().filter(|(_, held)| held.stop == Some(Outcome::Cancelled));
        let keys = cancelled.map(|(attempt, _)| *attempt).chain(self.doomed_successors()).map(|id| (link.id, id));
        self.overdue =
            keys.map(|key| (key, self.overdue.get(&key).copied().unwrap_or_else(|| dead_ms(key.1)))).collect();
        let dead = Vec::from_iter(self.overdue.extract_if(.., |_, dead_ms| *dead_ms <= link.heard_ms));
        self.give_back(dead.iter().map(|((_, id), _)| *id).collect(), true, effects);
        let message = Some("the store was full, so the last of its output was not kept".into());
        let ending = Ending { message, ..Ending::plain(Outcome::Cancelled, u64::MAX) };
        let ended = dead.into_iter().filter_map(|((_, attempt), _)| self.end(now_ms, attempt, ending.clone(), effects));
        tell_jobs(ended.collect(), effects);
    }
}
