//! Random open jobs, and what their clients send them.

use std::sync::Arc;

use allot_common::{
    calls::{Blob, CallId, NewCall, Part},
    ids::JobId,
    offer::Offer,
    plan::{Plan, Selection},
    spec::{Arrangements, GroupSpec, JobSpec, TaskSet},
    wire::client::Steer,
};
use allot_core::root::{Command, Extension};

use crate::{cluster::ACCOUNTS, dice::Dice, workload};

/// A job of one group of calls, which is named for the place that it is to have.
pub(crate) fn job(place: usize, spice: u64, fleet: &[Offer], dice: &mut Dice) -> Plan {
    let mut group = workload::group(true, spice, fleet, &[], dice);
    let launch = Arc::make_mut(&mut group.launch);
    // The made-up processes cannot run a setup apart from their task.
    (launch.runner, launch.paced, launch.setup) = (true, false, None);
    let group = GroupSpec { name: format!("g{place}"), tasks: TaskSet::Calls(0), locality_wait_ms: Some(0), ..group };
    let abandon_ms = Some(dice.pick(&[5000, 30_000]));
    let arrangements = Arrangements { detach: dice.percent(60), abandon_ms, ..Arrangements::default() };
    let account = Some(dice.pick(ACCOUNTS).into());
    Plan::new(JobSpec { account, groups: vec![group], arrangements, ..JobSpec::default() }).expect("it is valid")
}

/// A client's next request, given what is committed of its job. Calls that are on their way make it a repeat.
pub(crate) fn request(id: JobId, plan: &Plan, spice: u64, fleet: &[Offer], dice: &mut Dice) -> Command {
    let mut counts = Vec::from_iter(plan.groups.iter().map(|group| group.layout.count()));
    match dice.roll(0..=9) {
        0 => return Command::Steer(id, Box::new(Steer::Close)),
        1 => return Command::Attend(id),
        2..=3 => {
            let tasks = dice.maybe(70, &["0-3", "2-12"]).map(String::from);
            return Command::Steer(id, Box::new(Steer::Withdraw(Selection { group: None, tasks })));
        }
        _ => {}
    }
    let groups = (counts.len() < 3 && dice.percent(25)).then(|| Arc::new(job(counts.len(), spice, fleet, dice)));
    counts.extend(groups.as_ref().map(|_| 0));
    let (mut calls, linking) = (Vec::new(), dice.pick(&[0, 30, 70]));
    for _ in 0..dice.pick(&[1, 4, 30]) {
        let mut parts = Vec::new();
        while dice.percent(linking) && parts.len() < 3 {
            let place = dice.index(counts.len());
            let parent = (counts[place] > 0).then(|| CallId(place as u32, dice.index(counts[place] as usize) as u32));
            parts.extend(parent.map(Part::Result));
        }
        let place = dice.index(counts.len());
        calls.push(NewCall {
            id: CallId(place as u32, counts[place]),
            name: "f".into(),
            input: Blob::default(),
            parts,
        });
        counts[place] += 1;
    }
    Command::Extend(id, Box::new(Extension { groups, calls }))
}
