//! What keeps costs in proportion to the work, judged by counts and results. `benches/growth.rs` has the times.

use std::{cell::Cell, collections::VecDeque, rc::Rc, sync::Arc};

use allot_common::{
    config::Config,
    failure::FailureKind,
    ids::JobId,
    job_file,
    options::Remote,
    plan::{Plan, Selection},
    states::Counts,
    wire::client::Steer,
};
use allot_core::{
    effects::{Answer, Effect, Effects, Message, Outgoing, Ticket},
    record::{Record, Stored, Submission},
    root::{Command, RootMessage},
    settings::Settings,
    sim::{Machines, MemoryStore},
};

use crate::farm::{Farm, json};

fn tasks(range: &str) -> Selection {
    Selection { group: None, tasks: Some(range.into()) }
}

fn count_steps(farm: &mut Farm) -> Rc<Cell<u32>> {
    let steps = Rc::new(Cell::new(0));
    let counter = steps.clone();
    farm.cluster.watch_steps(move |step| {
        counter.set(counter.get() + 1);
        step();
    });
    steps
}

/// Starts a master without workers, and lets it handle a command until `stop` says so of a record that it has stored.
/// Returns how job 1 last stood.
fn run_master(store: &mut MemoryStore, command: Option<Command>, stop: impl Fn(&Record) -> bool) -> Counts {
    run_from(store.stored(), command, |record| {
        let is_last = stop(&record);
        store.apply(record);
        is_last
    })
}

fn run_from(stored: Stored, command: Option<Command>, mut commit: impl FnMut(Record) -> bool) -> Counts {
    let (mut effects, mut counts) = (Effects::default(), Counts::default());
    let mut machines = Machines::recover(0, Settings::new(Config::default()), 1, stored, &mut effects).unwrap();
    let (mut mail, mut command) =
        (VecDeque::new(), command.map(|it| Message::Root(RootMessage::Request(Ticket(1), it))));
    loop {
        for effect in effects.drain() {
            let mut is_over = false;
            match effect {
                Effect::Send(message) => mail.push_back(message),
                Effect::Spawn(spawn) => machines.spawn(spawn),
                Effect::AfterCommit(Outgoing::Progress(_, summary)) => counts = summary.counts,
                Effect::Record(record) => is_over = commit(record),
                _ => {}
            }
            if is_over {
                return counts;
            }
        }
        let Some(message) = mail.pop_front().or_else(|| command.take()) else { return counts };
        machines.deliver(0, message, &mut effects);
    }
}

#[test]
fn a_long_command_goes_in_slices_and_counts_every_task() {
    let mut farm = Farm::of(&[]);
    let job = farm.submit(
        "[[groups]]; name = 'a'; sleep = 1; array = '1-20000'; [[groups]]; sleep = 1; frames = '1-30'; chunk = 10",
    );
    let steps = count_steps(&mut farm);
    let mut steer = |steer| farm.cluster.ask(Command::Steer(job, Box::new(steer)));
    assert!(matches!(steer(Steer::Cancel(tasks("21-99999:2"))), Ok(Answer::Steered(9991))));
    assert!(steps.get() > 12, "it took {} steps", steps.get());
    assert!(matches!(steer(Steer::Retry { selection: tasks("1-10000"), succeeded: false }), Ok(Answer::Steered(4991))));
    assert_eq!(steer(Steer::Waive(tasks("50000-99999:2"))).unwrap_err().kind, FailureKind::NotFound);
    assert!(matches!(steer(Steer::Cancel(Selection::default())), Ok(Answer::Steered(15_003))));
    assert_eq!(farm.finish().counts(job).cancelled, 20_003);
}

#[test]
fn a_long_command_that_a_crash_interrupts_is_finished_afterwards() {
    let plan = Plan::new(job_file::parse("sleep = 1\narray = '1-20000'", &Remote).unwrap()).unwrap();
    let (mut store, submission) =
        (MemoryStore::default(), Submission { plan: Arc::new(plan), key: None, by: "a".into(), chunks: Vec::new() });
    run_master(&mut store, Some(Command::Submit(submission)), |_| false);
    let cancel = Command::Steer(JobId(1), Box::new(Steer::Cancel(tasks("1-20000:2"))));
    run_master(&mut store, Some(cancel), |record| matches!(record, Record::Checkpoint(..)));
    assert!(store.job(JobId(1)).unwrap().checkpoint.unwrap().sweep.is_some());
    assert_eq!(
        run_master(&mut store, None, |_| false),
        Counts { waiting: 10_000, cancelled: 10_000, ..Counts::default() }
    );
    assert!(store.job(JobId(1)).unwrap().checkpoint.unwrap().sweep.is_none());
}

#[test]
fn many_groups_and_many_dependents_are_looked_at_in_slices_before_the_answer() {
    let mut farm = Farm::of(&[]);
    let first = farm.submit("sleep = 1; array = '1-40000'");
    let steps = count_steps(&mut farm);
    let groups = farm
        .submit(&String::from_iter((0..4500).map(|at| format!("[[groups]]; name = 'g{at}'; sleep = 1; after = 1; "))));
    assert!(steps.get() > 15, "it took {} steps", steps.get());
    let strided = farm.submit("sleep = 1; array = '1-40000:2'; after_each = 1");
    farm.steer(first, Steer::Cancel(tasks("1-30000")));
    assert_eq!([groups, strided].map(|job| farm.counts(job).skipped), [4500, 15_000]);
    farm.steer(first, Steer::Retry { selection: Selection::default(), succeeded: false });
    assert_eq!([groups, strided].map(|job| farm.counts(job).blocked), [4500, 20_000]);
}

#[test]
fn a_task_waits_for_its_counterparts_in_like_and_unlike_groups_and_follows_the_last() {
    let mut farm = Farm::of(&["a 9", "b 9"]);
    farm.submit(
        "[[groups]]; name = 'w'; sleep = 5; array = '1-2'; where = 'node=a'; \
         [[groups]]; name = 'x'; sleep = 7; array = '2-3'; where = 'node=a'; \
         [[groups]]; name = 'y'; sleep = 1; array = '1-2'; where = 'node=b'; \
         [[groups]]; name = 'z'; sleep = 9; array = '8'",
    );
    let job = farm.submit("sleep = 1; array = '1-3'; after_each = 1; near_each = 1");
    let alone = farm.submit("sleep = 1; array = '4'; after_each = 1");
    assert_eq!((farm.finish().starts(job), farm.starts(alone)), (vec![5.0, 7.0, 7.0], vec![9.0]));
    assert_eq!(farm.attempts(job).iter().map(|attempt| attempt.node).collect::<Vec<_>>(), [1, 1, 0]);
}

#[test]
fn a_group_among_many_that_was_given_up_stays_so_after_a_restart() {
    let mut farm = Farm::of(&["a 1"]);
    farm.fail_if(|_, _| true);
    let group = |at| format!("[[groups]]; name = 'g{at}'; sleep = 10; array = '1-3'; max_failures = 1; ");
    let job = farm.submit(&String::from_iter((0..40).map(group)));
    assert_eq!(farm.at(45).counts(job).cancelled, 8);
    let stored = farm.cluster.store().stored();
    let saved = stored.jobs[0].checkpoint.as_ref().unwrap();
    assert_eq!(saved.groups.iter().filter(|group| !group.ended.is_empty()).count(), 3);
    assert_eq!(run_from(stored, None, |_| false), farm.counts(job));
}

#[test]
fn a_retry_of_a_large_array_keeps_it_a_range() {
    let mut farm = Farm::of(&["bad 8"]);
    farm.fail_if(|node, _| node == "bad");
    let job = farm.submit("sleep = 1; array = '1-200'");
    farm.finish().join("good 8");
    farm.steer(job, Steer::Retry { selection: Selection::default(), succeeded: false });
    let saved = farm.cluster.store().job(job).unwrap().checkpoint.unwrap().groups.remove(0);
    assert_eq!((saved.setbacks.len(), saved.setback_ranges.len()), (0, 1));
    assert_eq!(farm.finish().counts(job).succeeded, 200);
}

#[test]
fn a_tasks_news_reaches_only_the_jobs_that_it_concerns() {
    let mut farm = Farm::of(&["a 1"]);
    farm.submit("sleep = 1; array = '1-60'; priority = -1");
    let followers =
        Vec::from_iter((1..=60).map(|task| farm.submit(&format!("sleep = 1; array = '{task}'; after_each = 1"))));
    let steps = count_steps(&mut farm);
    assert_eq!((farm.finish().starts(followers[0]), farm.starts(followers[59])), (vec![1.0], vec![119.0]));
    assert!(steps.get() < 60 * 50, "it took {} steps", steps.get());
}

#[test]
fn fair_order_treats_jobs_of_many_groups_like_arrays() {
    let groups = String::from_iter(
        (0..30).map(|at| format!("[[groups]]; name = 'g{at}'; sleep = 10; time_limit = {}; ", 20 + at % 3)),
    );
    let mut farm = Farm::new(json!({"order": "fair"}), &["a 9"]);
    let jobs = [&groups, "sleep = 10; array = '1-30'", &groups].map(|job| farm.submit(job));
    assert_eq!((farm.at(0).running(jobs), farm.at(10).running(jobs)), ([3; 3], [3; 3]));
    farm.steer(jobs[2], Steer::Priority(1));
    assert_eq!(farm.at(20).running(jobs), [0, 0, 9]);
    farm.steer(jobs[2], Steer::Pause);
    assert_eq!(farm.at(30).running(jobs), [5, 4, 0]);
    farm.reload(json!({})).unwrap();
    assert_eq!(farm.at(40).running(jobs), [9, 0, 0]);
    farm.steer(jobs[2], Steer::Resume);
    farm.finish();
}

#[test]
fn long_tasks_are_not_written_down_again_and_a_restart_knows_their_cost() {
    let config = json!({"accounts": {"default": {"rate": [10]}}});
    let mut farm = Farm::new(config.clone(), &["a 4"]);
    farm.at(5).submit("sleep = 1000; array = '1-2'; cpus = 2");
    let stored = farm.at(105).cluster.store().stored();
    assert_eq!(stored.ledgers["default"].costs, []);

    let (settings, mut effects) = (Settings::new(Config::parse(&config.to_string()).unwrap()), Effects::default());
    let mut machines = Machines::recover(9_000_000, settings, 1, stored, &mut effects).unwrap();
    let mut costs = Vec::new();
    for effect in Vec::from_iter(effects.drain()) {
        match effect {
            Effect::Spawn(spawn) => machines.spawn(spawn),
            Effect::Send(message @ Message::Account(..)) => machines.deliver(9_000_000, message, &mut effects),
            _ => {}
        }
    }
    for effect in effects.drain() {
        if let Effect::Record(Record::Ledger(_, ledger, _)) = effect {
            costs.extend(ledger.costs.iter().map(|(.., cost)| cost[0]));
        }
    }
    assert_eq!(costs, [2000 * 100_000; 2]);
}
