//! Tries each count that a user controls at some size and at ten times that, on simulated time. It prints the CPU
//! time of both, and the longest step of a machine, for which the ring would do nothing else.
//!
//! `cargo bench -p allot-core` runs every trial, and `cargo bench -p allot-core -- WORD` those with a word in the name.

#![expect(clippy::unwrap_used, reason = "a trial that goes wrong should stop the benchmark")]

use std::{cell::Cell, rc::Rc, sync::Arc, time::Duration};

use allot_common::{
    config::Config,
    ids::JobId,
    job_file,
    offer::Offer,
    options::Remote,
    plan::{Plan, Selection},
    spec::Edit,
    states::Outcome,
    units::Milli,
    wire::{
        client::{NodeAction, Steer},
        worker::FromWorker,
    },
};
use allot_core::{
    effects::LinkId,
    root::Command,
    sim::{Cluster, Fate},
};
use rustix::time::{ClockId, clock_gettime};
use serde_json::{Map, Value, json};

/// Sets a cluster up for a size, and runs it.
type Scenario = fn(u32) -> Trial;

const TRIALS: &[(&str, u32, Scenario)] = &[
    ("groups, fifo", 5000, |n| groups("fifo", n, |_| json!({}))),
    ("groups, fair", 5000, |n| groups("fair", n, |_| json!({}))),
    ("groups, shortest", 5000, |n| groups("shortest", n, |at| json!({"time_limit": 100 + at % 7}))),
    ("shapes, fifo", 2000, |n| groups("fifo", n, |at| json!({"time_limit": 100 + at}))),
    ("shapes, fair", 2000, |n| groups("fair", n, |at| json!({"time_limit": 100 + at}))),
    ("groups after an array", 5000, |n| dependent_groups(n, |_| json!({"after": "first", "near": "first"}))),
    ("groups after each of an array", 5000, |n| {
        dependent_groups(n, |at| json!({"after_each": "first", "near_each": "first", "array": at.to_string()}))
    }),
    ("jobs after each of an array", 1000, |n| {
        let mut trial = Trial::new(json!({}), 8);
        trial.submit(json!({"array": format!("1-{n}")}));
        (1..=n).for_each(|at| trial.submit(json!({"array": at.to_string(), "after_each": 1})));
        trial.run()
    }),
    ("groups near an array that runs", 2000, |n| dependent_groups(n, |_| json!({"near": "first"}))),
    ("groups that reach max_failures", 2000, |n| {
        let mut trial = Trial::new(json!({}), 1);
        trial.cluster.script(|_, _| Fate { outcome: Outcome::Failed, ..Fate::success(1000) });
        trial.submit(job_of(n, |_| json!({"array": "1-20", "max_failures": 1})));
        trial.run()
    }),
    ("groups after a failure", 2000, |n| {
        let mut trial = Trial::new(json!({}), 1);
        trial.submit(job_of(
            n,
            |at| if at % 2 == 0 { json!({}) } else { json!({"after_failure": format!("g{}", at - 1)}) },
        ));
        trial.run()
    }),
    ("groups: commands on them all", 5000, |n| {
        let mut trial = Trial::new(json!({}), 0);
        trial.submit(job_of(n, |_| json!({})));
        trial.start_clock();
        let edit = Steer::Edit(None, Edit { mem: Some(1 << 20), ..Edit::default() });
        let (cancel, retry) =
            (Steer::Cancel(Selection::default()), Steer::Retry { selection: Selection::default(), succeeded: false });
        [Steer::Priority(1), Steer::Pause, Steer::Resume, edit, cancel, retry]
            .into_iter()
            .for_each(|steer| trial.steer(steer));
        trial
    }),
    ("after each of like groups", 1000, |n| after_each_of(n, |_| json!({"array": "1-4"}), "1-4")),
    ("after each of unlike groups", 1000, |n| {
        after_each_of(n, |at| json!({"array": at.to_string()}), &format!("0-{}", n - 1))
    }),
    ("after each of a list of groups", 1000, |n| {
        let (mut trial, mut job) = (Trial::new(json!({}), 1), job_of(n, |_| json!({"array": "1-4"})));
        let all = Vec::from_iter((0..n).map(|at| format!("g{at}")));
        job["groups"].as_array_mut().unwrap().push(named(n, json!({"array": "1-4", "after_each": all})));
        trial.submit(job);
        trial.run()
    }),
    ("jobs after each of many groups", 300, |n| {
        let mut trial = Trial::new(json!({}), 1);
        trial.submit(job_of(n, |at| json!({"array": at.to_string()})));
        (0..n).for_each(|at| trial.submit(json!({"array": at.to_string(), "after_each": 1})));
        trial.run()
    }),
    ("strided jobs after an array", 200, |n| {
        let mut trial = Trial::new(json!({}), 1);
        trial.submit(json!({"array": format!("1-{}", 8 * n)}));
        (1..=n).for_each(|at| trial.submit(json!({"array": format!("{at}-{}:{n}", 8 * n), "after_each": 1})));
        trial.run()
    }),
    ("strided tasks after an array", 100_000, |n| {
        let mut trial = Trial::new(json!({}), 0);
        trial.submit(json!({"array": format!("1-{}", 2 * n)}));
        trial.submit(json!({"array": format!("1-{}:2", 2 * n), "after_each": 1}));
        trial.submit(json!({"array": format!("1-{n}"), "near_each": 1}));
        trial
    }),
    ("jobs, fair", 5000, |n| {
        let mut trial = Trial::new(json!({"order": "fair"}), 8);
        (0..n).for_each(|_| trial.submit(json!({})));
        trial.run()
    }),
    ("ranges: a strided cancel", 100_000, |n| {
        let mut trial = Trial::new(json!({}), 0);
        trial.submit(json!({"array": format!("1-{n}")}));
        trial.steer(Steer::Cancel(Selection { group: None, tasks: Some(format!("1-{n}:2")) }));
        trial
    }),
    ("ranges: a retry of failed tasks", 100_000, |n| {
        let mut trial = Trial::new(json!({}), 8);
        trial.cluster.script(|_, _| Fate { outcome: Outcome::Failed, ..Fate::success(1000) });
        trial.submit(json!({"array": format!("1-{n}")}));
        trial = trial.run();
        trial.start_clock();
        trial.steer(Steer::Retry { selection: Selection::default(), succeeded: false });
        trial
    }),
    ("nodes", 2000, |n| {
        let mut trial = Trial::new(json!({}), 0);
        trial.submit(json!({"array": format!("1-{}", 16 * n), "sleep": 100}));
        for node in 0..n {
            trial.join(node);
            trial.cluster.advance_to(node.into());
        }
        trial.run()
    }),
    ("nodes that are forgotten", 2000, |n| {
        let mut trial = Trial::new(json!({}), 0);
        trial.submit(json!({"array": format!("1-{}", 8 * n)}));
        for node in 0..n {
            let link = trial.join(node);
            trial.cluster.advance_to(trial.cluster.now_ms() + 1000);
            trial.cluster.settle();
            trial.cluster.say(link, FromWorker::Goodbye);
            trial.cluster.ask(Command::Node(format!("n{node}"), NodeAction::Forget)).unwrap();
        }
        trial
    }),
    ("nodes that start nothing", 500, |n| {
        let mut trial = Trial::new(json!({}), n);
        trial.cluster.script(|_, _| Fate { outcome: Outcome::NotStarted, ..Fate::success(1) });
        trial.submit(json!({"array": format!("1-{}", 32 * n)}));
        trial.run()
    }),
    ("labels: a job for each node", 100, |n| {
        let mut trial = Trial::new(json!({}), n);
        (0..n).for_each(|node| {
            trial.submit(
                json!({"array": "1-24", "where": format!("node=n{node}"), "sleep": format!("{}ms", 1000 + node)}),
            )
        });
        trial.run()
    }),
    ("labels: a group for each node", 1000, |n| {
        let mut trial = Trial::new(json!({}), n);
        trial.submit(job_of(n, |node| json!({"where": format!("node=n{node}")})));
        trial.run()
    }),
    ("accounts", 1000, |n| {
        let accounts = Map::from_iter((0..n).map(|at| (format!("a{at}"), json!({}))));
        let mut trial = Trial::new(json!({"accounts": accounts}), 1);
        (0..n).for_each(|at| {
            trial.submit(json!({"array": "1-4", "account": format!("a{at}"), "sleep": format!("{}ms", 1 + at % 9)}))
        });
        trial.run()
    }),
    ("long tasks with quota", 200, |n| {
        let mut trial = Trial::new(json!({"accounts": {"default": {"rate": [8 * n]}}}), n);
        trial.submit(json!({"array": format!("1-{}", 8 * n), "sleep": "1h"}));
        trial.run()
    }),
];

fn cpu_time() -> Duration {
    clock_gettime(ClockId::ThreadCPUTime).try_into().unwrap()
}

/// A cluster, and the steps that its machines have taken: how long in all, and the longest.
struct Trial {
    cluster: Cluster,
    times: Rc<Cell<(Duration, Duration)>>,
}

impl Trial {
    fn new(config: Value, nodes: u32) -> Self {
        let mut trial =
            Self { cluster: Cluster::new(Config::parse(&config.to_string()).unwrap(), 1), times: Rc::default() };
        let times = trial.times.clone();
        trial.cluster.watch_steps(move |step| {
            let started = cpu_time();
            step();
            let (took, (all, longest)) = (cpu_time() - started, times.get());
            times.set((all + took, longest.max(took)));
        });
        (0..nodes).for_each(|node| _ = trial.join(node));
        trial
    }

    fn start_clock(&self) {
        self.times.take();
    }

    fn join(&mut self, node: u32) -> LinkId {
        self.cluster.join(&format!("n{node}"), Offer { cpus: Milli::whole(8), ..Offer::default() })
    }

    fn submit(&mut self, job: Value) {
        let job = if job.get("groups").is_some() { job } else { sleeping(job) };
        let plan = Plan::new(job_file::parse(&job.to_string(), &Remote).unwrap()).unwrap();
        self.cluster.submit(Arc::new(plan)).unwrap();
    }

    fn steer(&mut self, steer: Steer) {
        self.cluster.ask(Command::Steer(JobId(1), Box::new(steer))).unwrap();
    }

    fn run(mut self) -> Self {
        self.cluster.run();
        assert!(self.cluster.machines().is_idle());
        self
    }
}

/// Makes a group sleep for a second, unless it says how long.
fn sleeping(mut group: Value) -> Value {
    group.as_object_mut().unwrap().entry("sleep").or_insert(1.into());
    group
}

fn named(at: u32, mut group: Value) -> Value {
    group["name"] = format!("g{at}").into();
    sleeping(group)
}

fn job_of(n: u32, group: fn(u32) -> Value) -> Value {
    json!({"groups": Vec::from_iter((0..n).map(|at| named(at, group(at))))})
}

/// A job of so many groups, and an array that follows it task by task.
fn after_each_of(n: u32, group: fn(u32) -> Value, array: &str) -> Trial {
    let mut trial = Trial::new(json!({}), 1);
    trial.submit(job_of(n, group));
    trial.submit(json!({"array": array, "after_each": 1, "near_each": 1}));
    trial.run()
}

/// Two jobs that have so many groups between them.
fn groups(order: &str, n: u32, group: fn(u32) -> Value) -> Trial {
    let mut trial = Trial::new(json!({"order": order}), 1);
    for half in [0..n / 2, n / 2..n] {
        trial.submit(json!({"groups": Vec::from_iter(half.map(|at| named(at, group(at))))}));
    }
    trial.run()
}

/// An array of so many tasks, and as many groups.
fn dependent_groups(n: u32, group: fn(u32) -> Value) -> Trial {
    let mut trial = Trial::new(json!({}), 1);
    let first = sleeping(json!({"name": "first", "array": format!("1-{n}")}));
    trial.submit(json!({"groups": Vec::from_iter([first].into_iter().chain((1..=n).map(|at| named(at, group(at)))))}));
    trial.run()
}

fn main() {
    let word = std::env::args().skip(1).find(|argument| !argument.starts_with('-')).unwrap_or_default();
    println!("{:<34}{:>8}{:>10}{:>10}{:>7}{:>14}", "TRIAL", "SIZE", "1 ×", "10 ×", "RATIO", "LONGEST STEP");
    for (name, size, scenario) in TRIALS.iter().filter(|(name, ..)| name.contains(&word)) {
        let [(small, _), (large, longest)] = [*size, size * 10].map(|size| scenario(size).times.get());
        let ratio = large.div_duration_f64(small);
        println!("{name:<34}{size:>8}{small:>10.1?}{large:>10.1?}{ratio:>7.1}{longest:>14.1?}");
    }
}
