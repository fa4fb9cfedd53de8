//! Workers that come and go, and are forgotten.

use allot_common::{
    states::Reason,
    wire::{client::NodeAction, worker::FromWorker},
};

use crate::farm::Farm;

fn forget(farm: &mut Farm, node: &str) {
    farm.say(node, FromWorker::Goodbye);
    farm.act(node, NodeAction::Forget);
}

#[test]
fn a_forgotten_node_has_no_machine_even_if_it_ran_tasks_to_the_last() {
    let mut farm = Farm::of(&[]);
    let job = farm.submit("sleep = 1.5; array = '1-200'; provision = 'os=1'; time_limit = 9");
    for node in 0..200 {
        farm.at(2 * node).join(&format!("n{node} 1"));
        forget(farm.at(2 * node + 2), &format!("n{node}"));
    }
    assert_eq!((farm.finish().counts(job).succeeded, farm.cluster.machines().node_count()), (200, 0));
    farm.act("n7", NodeAction::Forget);
}

#[test]
fn a_forgotten_node_that_comes_back_is_again_where_its_tasks_ran() {
    let mut farm = Farm::of(&["a 1", "b 1"]);
    farm.submit("sleep = 1");
    forget(farm.finish(), "a");
    let job = farm.submit("sleep = 1; near_each = 1; locality_wait = 'forever'");
    let (reason, detail) = farm.why(job);
    assert!(reason == Reason::Locality && detail.contains("forgotten"), "{detail}");
    farm.join("a 1");
    assert_eq!((farm.finish().ran_on(job), farm.cluster.store().history().nodes.len()), ("a".into(), 2));
}
