//! Open jobs: calls that come later, take each other's results, are taken back, and lose their client.

use std::sync::Arc;

use allot_common::{
    calls::{Blob, CallId, NewCall, Part},
    failure::Failure,
    ids::JobId,
    job_file,
    options::Remote,
    plan::{Plan, Selection},
    states::JobState,
    wire::client::Steer,
};
use allot_core::root::{Command, Extension};

use crate::farm::Farm;

const OPEN: &str = "calls = true; command = ['runner']; locality_wait = 0";

/// A farm on which every call takes a second.
fn farm(nodes: &[&str]) -> Farm {
    let mut farm = Farm::of(nodes);
    farm.script(|_, _, fate| *fate = allot_core::sim::Fate::success(1000));
    farm
}

/// Adds calls of the first group, each as its index and those of its parents.
fn add(farm: &mut Farm, job: JobId, calls: &[(u32, &[u32])]) -> Result<(), Failure> {
    let call = |(index, parents): &(u32, &[u32])| new_call(CallId(0, *index), parents);
    extend(farm, job, Extension { groups: None, calls: calls.iter().map(call).collect() })
}

fn new_call(id: CallId, parents: &[u32]) -> NewCall {
    let parts = parents.iter().map(|parent| Part::Result(CallId(0, *parent))).collect();
    NewCall { id, name: "f".into(), input: Blob::default(), parts }
}

fn extend(farm: &mut Farm, job: JobId, extension: Extension) -> Result<(), Failure> {
    farm.cluster.ask(Command::Extend(job, Box::new(extension))).map(|_| farm.cluster.settle())
}

#[test]
fn a_job_and_its_followers_wait_until_it_is_closed() {
    let mut farm = farm(&["a 2"]);
    let job = farm.start(OPEN);
    let followers = [format!("after = {job}"), format!("after_each = {job}; array = '0-1'")];
    let followers = followers.map(|keys| farm.start(&format!("sleep = 1; {keys}")));
    add(&mut farm, job, &[(0, &[])]).unwrap();
    assert_eq!(farm.at(5).state(job), JobState::Waiting);
    add(&mut farm, job, &[(0, &[]), (1, &[])]).unwrap();
    farm.at(9).steer(job, Steer::Close);
    assert!(add(&mut farm, job, &[(2, &[])]).is_err());
    assert_eq!(farm.finish().starts(job), [0.0, 5.0]);
    assert_eq!((farm.state(job), farm.first_starts(followers)[0]), (JobState::Succeeded, 9.0));
}

#[test]
fn a_batch_with_a_gap_or_an_unknown_parent_is_refused_whole() {
    let mut farm = farm(&["a 2"]);
    let job = farm.start(OPEN);
    for batch in [[(0, &[][..]), (2, &[])], [(0, &[]), (1, &[1])], [(0, &[]), (1, &[7])]] {
        assert!(add(&mut farm, job, &batch).is_err());
        assert_eq!(farm.counts(job).total(), 0);
    }
}

#[test]
fn a_call_follows_its_parents_to_their_node_and_shares_their_failure() {
    let mut farm = Farm::of(&["a 1", "b 1", "c 1"]);
    farm.fail_if(|_, task| task.index == 2 && task.attempt.number == 1);
    let job = farm.start(OPEN);
    add(&mut farm, job, &[(0, &[]), (1, &[]), (2, &[]), (3, &[0, 2]), (4, &[3])]).unwrap();
    farm.at(1);
    add(&mut farm, job, &[(5, &[1])]).unwrap();
    assert_eq!((farm.at(2).ran_on(job).as_str(), farm.counts(job).skipped), ("a b c b", 2));

    farm.steer(job, Steer::Retry { selection: Selection::default(), succeeded: false });
    farm.steer(job, Steer::Close);
    assert_eq!(farm.finish().counts(job).succeeded, 6);
}

#[test]
fn a_later_group_has_needs_of_its_own() {
    let mut farm = farm(&["a 1", "b 1 zone=west"]);
    let job = farm.start(OPEN);
    let text = "[[groups]]\nname = 'west'\ncalls = true\ncommand = ['runner']\nwhere = 'zone=west'";
    let groups = Some(Arc::new(job_file::parse(text, &Remote).and_then(Plan::new).unwrap()));
    for _ in 0..2 {
        let calls = vec![new_call(CallId(0, 0), &[]), new_call(CallId(1, 0), &[0])];
        extend(&mut farm, job, Extension { groups: groups.clone(), calls }).unwrap();
    }
    farm.steer(job, Steer::Close);
    assert_eq!((farm.finish().ran_on(job).as_str(), farm.starts(job)), ("a b", vec![0.0, 1.0]));
}

#[test]
fn only_calls_that_have_not_started_are_taken_back() {
    let mut farm = farm(&["a 1"]);
    let job = farm.start(OPEN);
    add(&mut farm, job, &[(0, &[]), (1, &[]), (2, &[0]), (3, &[])]).unwrap();
    farm.steer(job, Steer::Withdraw(Selection { group: None, tasks: Some("0-2".into()) }));
    farm.steer(job, Steer::Close);
    let counts = farm.finish().counts(job);
    assert_eq!((counts.succeeded, counts.cancelled), (2, 2));
}

#[test]
fn a_silent_client_loses_its_job_unless_it_has_detached() {
    let mut farm = Farm::of(&[]);
    let [kept, lost, detached] = ["", "", "detach = true"].map(|keys| farm.start(&format!("{OPEN}; {keys}")));
    for job in [kept, lost, detached] {
        add(&mut farm, job, &[(0, &[])]).unwrap();
    }
    farm.at(59).cluster.ask(Command::Attend(kept)).unwrap();
    assert_eq!(farm.state(lost), JobState::Waiting);
    farm.at(61).join("a 2");
    farm.at(118);
    assert_eq!(
        [kept, lost, detached].map(|job| farm.state(job)),
        [JobState::Waiting, JobState::Cancelled, JobState::Succeeded]
    );
}
