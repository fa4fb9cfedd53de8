//! Which policy did best and why, in words; or that the figures do not tell.

use std::collections::BTreeMap;

use allot_common::{config::PolicyName, units::Milli};

use crate::{
    runs::Run,
    stats::{PolicyStats, job_times_ms},
    wording::{cores, duration},
};

/// Neighbouring jobs delay each other, so the noise is judged from this many stretches of jobs.
const STRETCHES: usize = 8;
/// Student's t for that many, at 95% on both sides.
const STANDARD_ERRORS: f64 = 2.365;
/// Two runs of the same thing on a real machine differ steadily by up to about this much.
const LEAST_GAIN: f64 = 0.05;

struct Contender<'a> {
    stats: &'a PolicyStats,
    runs: Vec<&'a Run<'a>>,
    /// In the order of submission.
    job_ms: Vec<u64>,
    mean_s: f64,
}

/// None unless there are policies to compare.
pub(crate) fn conclude(policies: &[PolicyStats], runs: &[Run]) -> Option<String> {
    let contender = |stats| Contender::new(stats, runs);
    let mut all: Vec<_> = policies.iter().filter_map(contender).collect();
    all.sort_by(|a, b| a.mean_s.total_cmp(&b.mean_s));
    let [best, .., worst] = &all[..] else { return None };
    if all.iter().any(|other| other.setting() != best.setting()) {
        return Some("The policies had different jobs or workers, so the figures do not say which is best.".into());
    }
    // Whoever is not clearly beaten is among the best, and so is whoever did better than that one.
    let leaders = all.iter().rposition(|other| !best.beats(other)).map_or(1, |last| last + 1);
    let Some(next) = all.get(leaders) else {
        return Some(format!(
            "The difference between the policies is within the noise: a job took {} on average under {}, and {} under {}.",
            duration(best.mean_s),
            best.policy(),
            duration(worst.mean_s),
            worst.policy()
        ));
    };
    let names = Vec::from_iter(all[..leaders].iter().map(|leader| leader.policy().name())).join(" and ");
    let tie =
        if leaders > 1 { format!(", within the noise of each other: under {}", best.policy()) } else { ":".into() };
    Some(format!(
        "{names} did best{tie} a job took {} on average, against {} under {}, the next best, because {}.",
        duration(best.mean_s),
        duration(next.mean_s),
        next.policy(),
        best.advantage_over(next)
    ))
}

impl<'a> Contender<'a> {
    fn new(stats: &'a PolicyStats, runs: &'a [Run]) -> Option<Self> {
        let runs: Vec<_> = runs.iter().filter(|run| run.policy == stats.policy).collect();
        Some(Self { stats, job_ms: job_times_ms(&runs), runs, mean_s: stats.job_time.mean_s? })
    }

    fn policy(&self) -> PolicyName {
        self.stats.policy
    }

    /// What must be equal for a fair comparison.
    fn setting(&self) -> (u64, u64, u64) {
        (self.stats.jobs, self.stats.tasks, self.runs.iter().map(|run| capacity(run)).sum())
    }

    /// Whether the same jobs took less time by more than the noise.
    fn beats(&self, other: &Self) -> bool {
        let jobs = self.job_ms.len();
        if jobs < STRETCHES || self.mean_s >= other.mean_s * (1.0 - LEAST_GAIN) {
            return false;
        }
        let gains: [f64; STRETCHES] = std::array::from_fn(|stretch| {
            let stretch = stretch * jobs / STRETCHES..(stretch + 1) * jobs / STRETCHES;
            stretch.clone().map(|job| other.job_ms[job] as f64 - self.job_ms[job] as f64).sum::<f64>()
                / stretch.len() as f64
        });
        let (count, mean) = (STRETCHES as f64, gains.iter().sum::<f64>() / STRETCHES as f64);
        let variance = gains.iter().map(|gain| (gain - mean).powi(2)).sum::<f64>() / (count - 1.0);
        mean > STANDARD_ERRORS * (variance / count).sqrt()
    }

    /// The largest saving: in running, or in the waiting of the tasks of one size.
    fn advantage_over(&self, other: &Self) -> String {
        let [own_s, other_s] = [self, other].map(|it| it.stats.task_time.mean_s.unwrap_or(0.0));
        let (own_waits, other_waits) = (self.waits(), other.waits());
        let savings = other_waits.iter().filter_map(|(cpus, (count, other_s))| {
            let (own_count, own_s) = own_waits.get(cpus)?;
            Some((other_s - own_s, *cpus, own_s / own_count, other_s / count))
        });
        let running = (other_s - own_s) * self.stats.tasks as f64;
        match savings.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|(saved, ..)| *saved > running.max(0.0)) {
            Some((_, cpus, own_s, other_s)) => {
                let [size, own, others] = [cores(cpus), duration(own_s), duration(other_s)];
                let waited = format!("tasks of {size} waited {own} for a worker, not {others}");
                let scattered = other.runs.iter().map(|run| waited_beside_free_cores_ms(run, cpus)).sum::<u64>();
                match scattered as f64 / 10.0 / other_waits[&cpus].1 {
                    percent if cpus > Milli::ONE && percent >= 50.0 => format!(
                        "{waited}. For {percent:.0}% of that wait under {}, the workers had {size} free between them, \
                         but a task needs its cores on one",
                        other.policy()
                    ),
                    _ => waited,
                }
            }
            None if running > 0.0 => format!("a task ran for {}, not {}", duration(own_s), duration(other_s)),
            None => {
                "the tasks that ended each job came sooner, though tasks neither ran nor waited less on average".into()
            }
        }
    }

    /// For each size of task, the number of attempts and the seconds that they waited in all.
    fn waits(&self) -> BTreeMap<Milli, (f64, f64)> {
        let mut waits = BTreeMap::<_, (f64, f64)>::new();
        for (run, attempt) in self.runs.iter().flat_map(|run| run.attempts.iter().map(move |attempt| (run, attempt))) {
            let (count, seconds) = waits.entry(attempt.cpus).or_default();
            (*count, *seconds) = (*count + 1.0, *seconds + run.wait_ms(attempt) as f64 / 1000.0);
        }
        waits
    }
}

fn capacity(run: &Run) -> u64 {
    run.history.nodes.iter().map(|node| node.cpus.0).sum()
}

/// How long tasks of one size waited in all while the cluster as a whole had that many cores free.
fn waited_beside_free_cores_ms(run: &Run, cpus: Milli) -> u64 {
    // Each moment's change in the free cores, and in the waiting tasks.
    let mut changes = Vec::new();
    for attempt in &run.attempts {
        let held = attempt.cpus.0 as i64;
        changes.extend([(attempt.started_ms, -held, 0), (attempt.end.map_or(run.end_ms, |end| end.0), held, 0)]);
        if attempt.cpus == cpus && attempt.ready_ms < attempt.started_ms {
            changes.extend([(attempt.ready_ms, 0, 1), (attempt.started_ms, 0, -1)]);
            changes.extend(run.paused(attempt).flat_map(|pause| [(pause.start, 0, -1), (pause.end, 0, 1)]));
        }
    }
    changes.sort_unstable();
    let (mut free, mut waiting, mut waited_ms) = (capacity(run) as i64, 0_i64, 0);
    for (change, next) in changes.iter().zip(changes.iter().skip(1)) {
        (free, waiting) = (free + change.1, waiting + change.2);
        waited_ms += if free >= cpus.0 as i64 { waiting.max(0) as u64 * (next.0 - change.0) } else { 0 };
    }
    waited_ms
}

#[cfg(test)]
mod tests {
    use PolicyName::{Pack, Random, RoundRobin};
    use allot_core::history::History;

    use super::*;
    use crate::{Report, scenario::Scenario};

    /// Jobs of one task of four cores, far apart, each of which waits and then runs for so many milliseconds.
    fn run(policy: PolicyName, jobs: u64, times: fn(u64) -> (u64, u64)) -> (String, History) {
        let mut past = Scenario::on(["a", "b"]);
        for (at_ms, (wait_ms, run_ms)) in (0..jobs).map(|job| (job * 100_000, times(job))) {
            past.job(policy, at_ms, Some(at_ms + wait_ms + run_ms));
            past.attempt(0, at_ms + wait_ms..at_ms + wait_ms + run_ms).cpus = Milli::whole(4);
        }
        past.named("x")
    }

    #[test]
    fn only_a_steady_and_sizeable_gain_on_the_same_jobs_makes_a_winner() {
        let quick = |policy| run(policy, 16, |_| (0, 1000));
        let cases = [
            (vec![run(Random, 16, |_| (1000, 1000))], "pack did best: a job took 1 s on average, against 2 s under"),
            (vec![run(Random, 16, |_| (1000, 1000))], "tasks of 4 cores waited 0 s for a worker, not 1 s. For 100% of"),
            (vec![run(Random, 16, |_| (0, 2000))], "because a task ran for 1 s, not 2 s."),
            (vec![run(Random, 16, |_| (15, 1000))], "policies is within the noise"),
            (vec![run(Random, 16, |job| (if job == 3 { 9000 } else { 0 }, 1000))], "policies is within the noise"),
            (vec![run(Random, 17, |_| (1000, 1000))], "different jobs or workers"),
            (
                vec![quick(RoundRobin), run(Random, 16, |_| (0, 2000))],
                "round-robin and pack did best, within the noise",
            ),
        ];
        for (mut sources, expected) in cases {
            sources.push(quick(Pack));
            let report = Report::new(&sources);
            assert!(report.conclusion().unwrap().contains(expected), "{:?}", report.conclusion());
        }
        assert_eq!(Report::new(&[quick(Pack)]).conclusion(), None);
        let few = Report::new(&[run(Pack, 3, |_| (0, 1)), run(Random, 3, |_| (0, 900))]);
        assert!(few.conclusion().unwrap().contains("within the noise"));
    }
}
