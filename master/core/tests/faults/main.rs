//! The fault simulation: the master's and the workers' real machines, users and faults, all driven from one seed.
//!
//! `ALLOT_SEEDS=1000..2000` chooses the seeds. `ALLOT_SEEDS=7` runs one, and prints all that happens in it.

mod agenda;
mod audit;
mod calls;
mod cloud;
mod cluster;
mod dice;
mod healing;
mod master;
mod mishaps;
mod network;
mod users;
mod worker;
mod workload;
mod world;

use std::{collections::BTreeMap, ops::Range, panic::catch_unwind, sync::Mutex, thread};

use world::World;

const DEFAULT_SEEDS: Range<u64> = 0..300;
const FAILURES_SHOWN: usize = 10;

/// What the default seeds must come across, lest a change make the runs too tame to find anything.
const EXPECTED: &[&str] = &[
    "master crashes",
    "records lost in a crash",
    "clean master stops",
    "worker crashes",
    "worker goodbyes",
    "leases that ran out with tasks",
    "namesakes refused",
    "nodes forgotten",
    "nodes dropped from memory",
    "jobs forgotten",
    "reloads",
    "edits",
    "attempts succeeded",
    "attempts failed",
    "attempts timed-out",
    "attempts not-started",
    "false starts that used up no retry",
    "attempts cancelled",
    "attempts preempted",
    "attempts lost",
    "attempts on GPUs",
    "attempts that borrow",
    "attempts with a licence",
    "attempts with a provisioned value",
    "gangs succeeded",
    "gangs failed",
    "gangs timed-out",
    "gangs cancelled",
    "gangs preempted",
    "gangs lost",
    "gangs on nodes that are alike",
    "gangs open at a restart",
    "gangs that got through small tasks",
    "successors started",
    "successors taken back",
    "successors that started unheard",
    "recalls that crossed a start",
    "starts that hung",
    "starts that failed",
    "starts that came late",
    "starts under way at a restart",
    "stops that failed",
    "machines that came after their stop",
    "drained machines stopped",
    "pools at their max",
    "gangs that a pool grew for",
    "preemptions",
    "borrowers evicted",
    "transfers",
    "transfers pending at a restart",
    "evictions pending at a restart",
    "moves between levels",
    "skipped tasks revived",
    "finished jobs revived",
];

/// How often each kind of thing happened.
type Tally = BTreeMap<String, u64>;

fn chosen_seeds() -> Range<u64> {
    let Ok(text) = std::env::var("ALLOT_SEEDS") else { return DEFAULT_SEEDS };
    let number = |text: &str| text.parse::<u64>().expect("ALLOT_SEEDS is a seed, or a range such as 0..1000");
    match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    }
}

#[test]
fn nothing_is_lost_or_run_twice_and_all_work_ends() {
    let seeds = chosen_seeds();
    let traced = seeds.end - seeds.start == 1;
    let (left, results) = (Mutex::new(seeds.clone()), Mutex::new((Tally::new(), Vec::new())));
    let next = || left.lock().unwrap().next().filter(|_| results.lock().unwrap().1.len() < FAILURES_SHOWN);
    let work = || {
        while let Some(seed) = next() {
            let outcome = catch_unwind(|| World::new(seed, traced).run());
            let (total, failed) = &mut *results.lock().unwrap();
            match outcome {
                Ok(tally) => tally.into_iter().for_each(|(what, count)| *total.entry(what).or_default() += count),
                Err(_) => {
                    println!(
                        "seed {seed} failed; rerun it with: ALLOT_SEEDS={seed} cargo test -p allot-core --test faults"
                    );
                    failed.push(seed);
                }
            }
        }
    };
    thread::scope(|scope| (0..thread::available_parallelism().unwrap().get()).for_each(|_| _ = scope.spawn(work)));
    let (total, failed) = results.into_inner().unwrap();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
    println!("seeds {seeds:?}: {total:#?}");
    if seeds.end - seeds.start >= DEFAULT_SEEDS.end {
        let missing: Vec<_> = EXPECTED.iter().filter(|what| !total.contains_key(**what)).collect();
        assert!(missing.is_empty(), "no run came across {missing:?}");
    }
}

#[test]
fn a_seed_always_gives_the_same_run() {
    for seed in 0..5 {
        assert_eq!(World::new(seed, false).run(), World::new(seed, false).run(), "seed {seed}");
    }
}
