//! Tasks that run out of memory, and are given more.

use allot_common::{
    plan::Selection,
    spec::Edit,
    states::{
        JobState,
        Outcome::{Failed, OutOfMemory, Succeeded},
        Reason,
    },
    wire::client::Steer,
};

use crate::farm::Farm;

/// Each task needs as many GiB as its index says.
fn hungry(nodes: &[&str]) -> Farm {
    let mut farm = Farm::of(nodes);
    farm.script(|_, task, fate| {
        if task.mem < (task.index as u64) << 30 {
            fate.outcome = OutOfMemory;
        }
    });
    farm
}

#[test]
fn memory_doubles_up_to_the_bound_and_only_running_out_there_uses_a_retry() {
    for (index, outcomes) in [
        (4, &[OutOfMemory, OutOfMemory, Succeeded][..]),
        (6, &[OutOfMemory, OutOfMemory, OutOfMemory, Succeeded]),
        (7, &[OutOfMemory; 5]),
    ] {
        let mut farm = hungry(&["a 1"]);
        let job = farm.submit(&format!("sleep = 1; array = {index}; mem = '1G'; max_mem = '6G'; retries = 1"));
        assert_eq!(farm.finish().outcomes(job), outcomes);
    }
}

#[test]
fn another_failure_keeps_the_raised_memory() {
    let mut farm = Farm::of(&["a 1"]);
    farm.script(|_, task, fate| fate.outcome = if task.mem < 2 << 30 { OutOfMemory } else { Failed });
    let job = farm.submit("sleep = 1; mem = '1G'; max_mem = '8G'; retries = 1");
    assert_eq!(farm.finish().outcomes(job), [OutOfMemory, Failed, Failed]);
}

#[test]
fn only_the_task_that_ran_out_needs_the_large_node_and_it_holds_the_others_up_nowhere() {
    let mut farm = hungry(&["small 1 mem=1G"]);
    let job = farm.submit("sleep = 1; array = '2,0,1'; mem = '1G'; max_mem = '2G'");
    assert_eq!(farm.at(9).counts(job).succeeded, 2);
    assert_eq!(farm.why(job), (Reason::TooBig, "0 of 1 nodes fit: 1 has under 2 GiB".into()));
    farm.join("large 1 mem=2G");
    assert_eq!(farm.finish().ran_on(job), "small large small small");
}

#[test]
fn raised_tasks_follow_a_cancel_an_edit_and_a_retry() {
    let mut farm = hungry(&["a 1 mem=3G"]);
    let job = farm.submit("sleep = 1; array = '3,2,0,1'; mem = '1G'; max_mem = '4G'");
    farm.at(2.5).steer(job, Steer::Cancel(Selection { group: None, tasks: Some("2".into()) }));
    assert_eq!(farm.at(20).why(job).0, Reason::TooBig);
    farm.steer(job, Steer::Retry { selection: Selection::default(), succeeded: false });
    assert_eq!(farm.at(30).counts(job).succeeded, 3);
    farm.steer(job, Steer::Edit(None, Edit { max_mem: Some(3 << 30), ..Edit::default() }));
    assert_eq!(farm.finish().state(job), JobState::Succeeded);
}
