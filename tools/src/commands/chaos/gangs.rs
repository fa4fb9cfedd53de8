//! The gangs that run among the tasks: their job, their own ledger, and its audit.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use allot_common::{states::Outcome, view::TaskView};
use anyhow::Context as _;
use serde_json::{Value, json};

use super::ledger::Life;
use crate::local_cluster::RESTARTS;

const FILE: &str = "gangs";
/// A task fails for good once it has been lost this often.
const MOST_LOSSES: usize = 5;

/// One line: a member has started (S), is alive (A) or has ended (E).
pub(super) struct Entry {
    event: char,
    task: i64,
    attempt: usize,
    rank: usize,
    life: Life,
}

/// Pairs, and gangs of every worker, which get in each other's way. They go ahead of the tasks, one of each at a time.
///
/// A member waits for all the others, so one that ran without them and was not stopped fails, after two minutes.
pub(super) fn job_file(count: u32, workers: u32, cwd: &str) -> Value {
    let script = format!(
        "me=\"$ALLOT_TASK $ALLOT_ATTEMPT\"; note() {{ echo $1 $me $ALLOT_RANK $ALLOT_NODE ${RESTARTS} >>{FILE}; }}; note S; \
         for _ in $(seq 2400); do sleep 0.05; note A; \
         if [ $(grep -c \"^S $me \" {FILE}) = $ALLOT_NODES ]; then note E; exit; fi; done; exit 1"
    );
    let group = |(first, nodes): (u32, u32)| {
        let (name, array) = (format!("g{first}"), format!("{first}-{}:2", count - 1));
        json!({"name": name, "array": array, "nodes": nodes, "max_parallel": 1, "cwd": cwd, "command": ["sh", "-c", script]})
    };
    let groups = [(0, workers), (1, workers.min(2))].into_iter().take(count as usize).map(group);
    json!({"name": "chaos-gangs", "priority": 1, "groups": Value::from_iter(groups)})
}

pub(super) fn read(folder: &Path) -> anyhow::Result<Vec<Entry>> {
    let text = fs::read_to_string(folder.join(FILE)).context("cannot read the gangs' ledger")?;
    text.lines().map(|line| parse(line).with_context(|| format!("the gangs' ledger holds the line `{line}`"))).collect()
}

fn parse(line: &str) -> Option<Entry> {
    let (event, numbers) = line.split_once(' ')?;
    let numbers = numbers.split(' ').map(|number| number.parse().ok()).collect::<Option<Vec<usize>>>()?;
    let [task, attempt, rank, worker, restarts] = numbers[..] else { return None };
    Some(Entry {
        event: event.parse().ok()?,
        task: task as i64,
        attempt,
        rank,
        life: Life { worker, restarts: restarts as u32 },
    })
}

/// What the master says about one gang: each attempt's outcome, and its workers by rank.
pub(super) type Recorded = Vec<(Option<Outcome>, Vec<String>)>;

pub(super) fn recorded(task: TaskView) -> (i64, Recorded) {
    (task.index, task.attempts.into_iter().map(|attempt| (attempt.outcome, attempt.nodes)).collect())
}

/// The violations.
pub(super) fn judge(ledger: &[Entry], recorded: &BTreeMap<i64, Recorded>, killed: &BTreeSet<Life>) -> Vec<String> {
    let mut by_task = BTreeMap::<_, Vec<_>>::new();
    ledger.iter().for_each(|entry| by_task.entry(entry.task).or_default().push(entry));
    let judged = recorded.iter().filter_map(|(task, attempts)| {
        Some(format!(
            "gang {task}: {}",
            judge_one(by_task.get(task).map_or(&[], Vec::as_slice), attempts, killed).err()?
        ))
    });
    judged.collect()
}

fn judge_one(lines: &[&Entry], attempts: &Recorded, killed: &BTreeSet<Life>) -> Result<(), String> {
    if let Some(pair) = lines.windows(2).find(|pair| pair[1].attempt < pair[0].attempt) {
        return Err(format!("attempt {} is alive after attempt {} started", pair[1].attempt, pair[0].attempt));
    }
    let is_recorded = |line: &&Entry| {
        let nodes = line.attempt.checked_sub(1).and_then(|at| attempts.get(at)).map(|(_, nodes)| nodes);
        nodes.and_then(|nodes| nodes.get(line.rank)) == Some(&line.life.worker.to_string())
    };
    if !lines.iter().all(is_recorded) {
        return Err("a member ran where the master has none".into());
    }
    for ((outcome, nodes), number) in attempts.iter().zip(1..) {
        let of = |event| lines.iter().filter(move |line| line.attempt == number && line.event == event);
        let (started, ended) = (BTreeSet::from_iter(of('S').map(|line| line.rank)), of('E').count());
        let has_cause = killed.iter().any(|life| nodes.contains(&life.worker.to_string()));
        let fault = match outcome {
            _ if started.len() < of('S').count() => "started a member twice",
            Some(Outcome::Succeeded) if ended != nodes.len() || number < attempts.len() => "did not end it whole",
            Some(Outcome::Lost) if !has_cause => "had no worker that was killed",
            // A restart of the master gives back a gang that it had not handed out whole.
            Some(Outcome::Succeeded | Outcome::Lost | Outcome::Preempted) => continue,
            _ => "should have succeeded",
        };
        return Err(format!("attempt {number}, with the outcome {outcome:?}, {fault}"));
    }
    let count = |outcome| attempts.iter().filter(|attempt| attempt.0 == Some(outcome)).count();
    if count(Outcome::Succeeded) == 1 || count(Outcome::Lost) >= MOST_LOSSES {
        Ok(())
    } else {
        Err("it never ran to its end".into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gang_passes_only_if_it_ends_whole_and_its_attempts_never_overlap() {
        use Outcome::{Failed, Lost, Succeeded};
        const SECOND: &str = "S 0 2 0 0 1, S 0 2 1 1 0, E 0 2 0 0 1, E 0 2 1 1 0";
        for (ledger, outcomes, is_killed, expected) in [
            (format!("S 0 1 0 0 0, {SECOND}"), &[Lost, Succeeded][..], true, None),
            (format!("S 0 1 0 0 0, {SECOND}"), &[Lost, Succeeded], false, Some("no worker that was killed")),
            (format!("S 0 1 0 0 0, {SECOND}, A 0 1 0 0 0"), &[Lost, Succeeded], true, Some("alive after")),
            (format!("S 0 1 0 0 0, S 0 1 0 0 1, {SECOND}"), &[Lost, Succeeded], true, Some("twice")),
            ("S 0 1 0 0 0, S 0 1 1 1 0, E 0 1 0 0 0".into(), &[Succeeded], true, Some("whole")),
            ("S 0 1 0 1 0".into(), &[Lost], true, Some("where the master has none")),
            ("S 0 1 0 0 0".into(), &[Failed], true, Some("should have succeeded")),
            ("S 0 1 0 0 0".into(), &[Lost], true, Some("never ran")),
        ] {
            let lines = Vec::from_iter(ledger.split(", ").map(|line| parse(line).unwrap()));
            let attempts = outcomes.iter().map(|outcome| (Some(*outcome), vec!["0".into(), "1".into()])).collect();
            let killed = BTreeSet::from_iter(is_killed.then_some(Life { worker: 0, restarts: 0 }));
            let found = judge(&lines, &[(0, attempts)].into(), &killed).pop();
            assert_eq!(found.is_some(), expected.is_some(), "{ledger}: {found:?}");
            assert!(found.unwrap_or_default().contains(expected.unwrap_or_default()), "{ledger}");
        }
    }
}
