//! The audit: the ledger, the master's record and the list of kills must tell one story.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::states::Outcome;
use serde::Serialize;

use super::ledger::{Entry, Event, Life};

/// What the master says about one task.
#[derive(Debug, Clone, Default)]
pub(super) struct Recorded {
    /// Of each attempt, in order.
    pub(super) outcomes: Vec<Option<Outcome>>,
    /// The number of the last. A successor of a killed worker may have taken one that no attempt has.
    pub(super) last_number: usize,
    pub(super) output: Vec<u8>,
}

#[derive(Debug, Default, Serialize)]
pub(super) struct Verdict {
    pub(super) starts: usize,
    /// Starts of a task that had started before.
    pub(super) repeats: usize,
    pub(super) violations: Vec<String>,
}

/// What the ledger has shown of one task so far.
#[derive(Clone, Copy)]
struct Seen {
    attempt: usize,
    life: Life,
    ended: bool,
}

/// `recorded` has an item for each task. A worker runs at most `slots` attempts, so its death cuts no more short.
/// It also loses the results that it had not delivered.
pub(super) fn judge(ledger: &[Entry], recorded: &[Recorded], killed: &BTreeSet<Life>, slots: u32) -> Verdict {
    let (mut verdict, mut tasks) = (Verdict::default(), vec![None; recorded.len()]);
    let mut repeats: BTreeMap<Life, Vec<(usize, bool)>> = BTreeMap::new();
    for entry @ Entry { event, task, attempt, .. } in ledger {
        verdict.starts += usize::from(*event == Event::Start);
        match tasks.get_mut(*task).ok_or("was never submitted".into()).and_then(|seen| advance(seen, entry)) {
            Ok(Some(earlier)) => repeats.entry(earlier.life).or_default().push((*task, earlier.ended)),
            Ok(None) => {}
            Err(fault) => verdict.violations.push(format!("task {task}, attempt {attempt}: {fault}")),
        }
    }
    for (life, tasks) in repeats {
        verdict.repeats += tasks.len();
        let (fate, allowed) = if killed.contains(&life) { ("killed", slots) } else { ("never killed", 0) };
        let tasks = Vec::from_iter(tasks.iter().filter(|(_, ended)| !ended || allowed == 0).map(|(task, _)| task));
        if tasks.len() > allowed as usize {
            let Life { worker, restarts } = life;
            let place = format!("worker {worker} after {restarts} restarts ({slots} slots, {fate})");
            verdict.violations.push(format!("tasks {tasks:?} ran again after they had run on {place}"));
        }
    }
    for (task, (seen, recorded)) in tasks.into_iter().zip(recorded).enumerate() {
        verdict.violations.extend(compare(task, seen, recorded).map(|fault| format!("task {task}: {fault}")));
    }
    verdict
}

/// Takes one line in. If it starts a task again, gives its earlier run.
fn advance(seen: &mut Option<Seen>, entry: &Entry) -> Result<Option<Seen>, String> {
    match (entry.event, seen.as_mut()) {
        (_, Some(last)) if entry.attempt < last.attempt => Err(format!("alive after attempt {} started", last.attempt)),
        (Event::Start, Some(last)) if entry.attempt == last.attempt => Err("started twice".into()),
        (Event::Start, _) => Ok(seen.replace(Seen { attempt: entry.attempt, life: entry.life, ended: false })),
        (event, Some(last)) if entry.attempt == last.attempt => {
            last.ended = event == Event::End;
            Ok(None)
        }
        _ => Err("alive without a start".into()),
    }
}

fn compare(task: usize, seen: Option<Seen>, Recorded { outcomes, last_number, output }: &Recorded) -> Option<String> {
    let Some(Seen { attempt, ended: true, .. }) = seen else {
        return Some(format!("never ran to its end; the master has the outcomes {outcomes:?}"));
    };
    // A worker whose guardian has died hands back, as preempted, what it is still sent.
    let was_requeued = |outcome: &Option<Outcome>| matches!(outcome, Some(Outcome::Lost | Outcome::Preempted));
    let agrees = matches!(&outcomes[..], [earlier @ .., Some(Outcome::Succeeded)] if earlier.iter().all(was_requeued));
    if !agrees || *last_number != attempt {
        return Some(format!("attempt {attempt} ran to its end, but the master has the outcomes {outcomes:?}"));
    }
    (*output != format!("{task}\n").as_bytes()).then(|| format!("its output is {:?}", String::from_utf8_lossy(output)))
}

#[cfg(test)]
mod tests {
    use super::{super::ledger::parse, *};

    /// Judges one task. Worker 0, of one slot, was killed once.
    fn violations(ledger: &str, outcomes: &[Outcome], output: &str) -> String {
        let ledger: Vec<_> = ledger.split_terminator(", ").map(|line| parse(line).unwrap()).collect();
        let recorded = Recorded {
            outcomes: outcomes.iter().copied().map(Some).collect(),
            last_number: outcomes.len(),
            output: output.into(),
        };
        judge(&ledger, &[recorded], &[Life { worker: 0, restarts: 0 }].into(), 1).violations.join("; ")
    }

    #[test]
    fn only_a_repeat_after_a_kill_passes() {
        use Outcome::{Lost, Succeeded};
        let (once, twice) = (&[Succeeded][..], &[Lost, Succeeded][..]);
        assert_eq!(violations("S 0 1 1 0, E 0 1 1 0", once, "0\n"), "");
        assert_eq!(violations("S 0 1 0 0, A 0 1 0 0, S 0 2 1 0, E 0 2 1 0", twice, "0\n"), "");
        let cases = [
            ("", once, "0\n", "never ran to its end"),
            ("S 0 1 0 0, A 0 1 0 0", once, "0\n", "never ran to its end"),
            ("S 0 1 0 0, S 0 1 0 1, E 0 1 0 1", once, "0\n", "started twice"),
            ("S 0 1 0 0, S 0 2 1 0, A 0 1 0 0, E 0 2 1 0", twice, "0\n", "alive after attempt 2"),
            ("S 0 1 0 1, S 0 2 1 0, E 0 2 1 0", twice, "0\n", "never killed"),
            ("S 0 1 0 0, S 0 2 0 0, S 0 3 1 0, E 0 3 1 0", &[Lost, Lost, Succeeded], "0\n", "1 slots, killed"),
            ("S 0 1 0 0, E 0 1 0 0", twice, "0\n", "the master has the outcomes"),
            ("S 0 1 0 0, E 0 1 0 0", once, "0\n0\n", "its output"),
        ];
        for (ledger, outcomes, output, expected) in cases {
            assert!(violations(ledger, outcomes, output).contains(expected), "{ledger}");
        }
    }
}
