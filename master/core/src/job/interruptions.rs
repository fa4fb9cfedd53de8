//! Signalling and requeuing the tasks that run. Their nodes do it; the job only remembers a requeue for a restart.

use allot_common::{failure::Failure, ids::AttemptId, layout::Positions, states::TaskState};

use super::JobGroup;
use crate::messages::{Answer, Change, Interruption};

impl JobGroup {
    /// Says how many of the tasks run, and so are concerned.
    pub(super) fn interrupt(&mut self, group_id: u32, among: &Positions, how: Interruption) -> u32 {
        let group = &mut self.groups[group_id as usize];
        let running = group.track.find(among, &[TaskState::Running]);
        let mut positions = Positions::from_iter(running.into_iter().map(|(range, _)| range));
        if let Interruption::Requeue = how {
            let cancelled = Vec::from_iter(positions.intersection(&group.doomed));
            cancelled.into_iter().for_each(|range| positions.remove(range));
            group.requeuing.extend(positions.iter().cloned());
        }
        let tasks = positions.iter().map(|range| range.len() as u32).sum();
        self.step.changes.extend((tasks > 0).then_some(Change::Interrupt { group_id, positions, how }));
        tasks
    }

    pub(crate) fn is_requeuing(&self, attempt: AttemptId) -> bool {
        self.groups[attempt.group as usize].requeuing.contains(&attempt.position)
    }

    /// The answer to a command that concerned so many tasks.
    pub(super) fn answer(&mut self, tasks: u32) -> Answer {
        self.unreached.take().map_or(Answer::Steered(tasks), |(missed, cause)| {
            let message = format!("the signal did not reach {missed} of {tasks} running tasks: {cause}");
            Answer::SteeredInPart(Failure::bad_input(message))
        })
    }
}
