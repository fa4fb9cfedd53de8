//! An account's running tasks: what they draw, what they have cost, and how they move between levels.

use std::cmp::Reverse;

use allot_common::{
    ids::{AttemptId, NodeId},
    limits::LEVELS,
};
use rustc_hash::FxHashMap;

use super::buckets::Buckets;
use crate::{
    messages::Move,
    record::{Amounts, Attempt, Level},
};

#[derive(Debug)]
struct Task {
    node: NodeId,
    level: Level,
    draw: i64,
    cpus: i64,
    gpus: i64,
    /// What it had drawn at `since_ms`.
    cost: Amounts,
    since_ms: u64,
}

impl Task {
    fn cost(&self, now_ms: u64) -> Amounts {
        let mut cost = self.cost;
        if let Some(at_level) = cost.get_mut(self.level.index()) {
            *at_level += self.draw * (now_ms - self.since_ms) as i64;
        }
        cost
    }
}

#[derive(Debug, Default)]
pub(super) struct Running {
    tasks: FxHashMap<AttemptId, Task>,
    /// Sums over the tasks at each level, the free one last.
    pub(super) draws: [i64; LEVELS + 1],
    pub(super) cpus: [i64; LEVELS + 1],
    pub(super) gpus: [i64; LEVELS + 1],
}

impl Running {
    pub(super) fn count(&self) -> u32 {
        self.tasks.len() as u32
    }

    pub(super) fn start(&mut self, now_ms: u64, attempt: &Attempt, draw: i64, level: Level, cost: Amounts) {
        let (cpus, gpus) = (attempt.total(|grant| grant.cpus) as i64, attempt.total(|grant| grant.gpu_total()) as i64);
        self.insert(attempt.id, Task { node: attempt.node, level, draw, cpus, gpus, cost, since_ms: now_ms });
    }

    /// Returns what the task cost.
    pub(super) fn end(&mut self, now_ms: u64, attempt: AttemptId) -> Option<Amounts> {
        self.remove(attempt).map(|task| task.cost(now_ms))
    }

    pub(super) fn costs(&self, now_ms: u64) -> impl Iterator<Item = (AttemptId, Level, Amounts)> {
        self.tasks.iter().map(move |(attempt, task)| (*attempt, task.level, task.cost(now_ms)))
    }

    /// Drops the cheapest tasks from levels deep in debt, and raises the costliest to levels well in credit.
    pub(super) fn rebalance(&mut self, now_ms: u64, buckets: &Buckets) -> Vec<Move> {
        let mut moves = Vec::new();
        for index in 0..LEVELS {
            let (level, rate, margin) = (Level(index as u8), buckets.rates[index], buckets.caps[index] / 10);
            if (buckets.balances[index] < -margin || rate == 0) && self.draws[index] > rate {
                let mut cheapest_last = self.by_cost(now_ms, |task| task.level == level);
                while let Some((Reverse(cost), attempt)) = cheapest_last.pop().filter(|_| self.draws[index] > rate) {
                    moves.extend(self.shift(now_ms, attempt, buckets.in_credit(index + 1), cost));
                }
            } else if buckets.balances[index] > margin
                && self.draws[index] < rate
                && self.draws[index + 1..].iter().any(|draw| *draw > 0)
            {
                let mut costliest_first = self.by_cost(now_ms, |task| task.level > level).into_iter();
                while let Some((Reverse(cost), attempt)) = costliest_first.next().filter(|_| self.draws[index] < rate) {
                    moves.extend(self.shift(now_ms, attempt, level, cost));
                }
            }
        }
        moves
    }

    fn by_cost(&self, now_ms: u64, wanted: impl Fn(&Task) -> bool) -> Vec<(Reverse<i64>, AttemptId)> {
        let tasks = self.tasks.iter().filter(|(_, task)| wanted(task));
        let mut tasks: Vec<_> =
            tasks.map(|(attempt, task)| (Reverse(task.cost(now_ms).iter().sum()), *attempt)).collect();
        tasks.sort_unstable();
        tasks
    }

    fn shift(&mut self, now_ms: u64, attempt: AttemptId, level: Level, cost: i64) -> Option<Move> {
        let task = self.remove(attempt)?;
        self.insert(attempt, Task { level, cost: task.cost(now_ms), since_ms: now_ms, ..task });
        Some(Move { attempt, node: task.node, level, cost })
    }

    fn insert(&mut self, attempt: AttemptId, task: Task) {
        self.tally(&task, 1);
        self.tasks.insert(attempt, task);
    }

    fn remove(&mut self, attempt: AttemptId) -> Option<Task> {
        self.tasks.remove(&attempt).inspect(|task| self.tally(task, -1))
    }

    fn tally(&mut self, task: &Task, sign: i64) {
        self.draws[task.level.index()] += sign * task.draw;
        self.cpus[task.level.index()] += sign * task.cpus;
        self.gpus[task.level.index()] += sign * task.gpus;
    }
}

#[cfg(test)]
mod tests {
    use allot_common::ids::JobId;

    use super::*;

    fn id(position: u32) -> AttemptId {
        AttemptId { job: JobId(1), group: 0, position, number: 1 }
    }

    /// Moves two one-core tasks at a level, the first costing 1 and the second 0, under rates of 1.1 and 0.9.
    fn moved(level: Level, balances: [i64; 2]) -> Vec<(u32, u8)> {
        let mut running = Running::default();
        for (position, cost) in [(0, 1_000_000), (1, 0)] {
            let task =
                Task { node: NodeId(0), level, draw: 1000, cpus: 1000, gpus: 0, cost: [cost, 0, 0, 0, 0], since_ms: 0 };
            running.insert(id(position), task);
        }
        let buckets = Buckets {
            rates: [1100, 900, 0, 0, 0],
            caps: [1100, 900, 0, 0, 0],
            balances: [balances[0], balances[1], 0, 0, 0],
        };
        running.rebalance(0, &buckets).iter().map(|moved| (moved.attempt.position, moved.level.0)).collect()
    }

    #[test]
    fn deep_debt_drops_the_cheapest_task_to_the_next_level_in_credit() {
        assert_eq!(moved(Level(0), [-1000, 900]), [(1, 1)]);
        assert_eq!(moved(Level(0), [-1000, 0]), [(1, Level::FREE.0)]);
        assert_eq!(moved(Level(0), [-100, 900]), []);
    }

    #[test]
    fn credit_raises_the_costliest_task() {
        assert_eq!(moved(Level::FREE, [100, 900]), [(0, 1)]);
    }
}
