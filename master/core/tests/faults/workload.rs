//! Random jobs, and random changes to them.

use std::sync::Arc;

use allot_common::{
    ids::JobId,
    offer::Offer,
    plan::{Plan, Selection},
    selector::Selector,
    spec::{Cpus, Edit, GroupSpec, JobSpec, Launch, Launchers, Needs, TaskSet, Upstream},
    units::{Milli, Span},
    wire::client::Steer,
};

use crate::{
    audit::could_hold,
    cluster::{ACCOUNTS, GIB, LIMITS},
    dice::Dice,
};

const SELECTORS: &[&str] = &["zone=east", "zone!=east", "rack>2", "rack in (1, 2) || zone=west", "node!=n0", "!closed"];

/// `spice` is the chance, in percent, of each feature. Plain runs fill the cluster, and spicy ones mix the rules.
pub(crate) fn job(spice: u64, fleet: &[Offer], earlier: &[JobId], dice: &mut Dice) -> Plan {
    let mut upstreams: Vec<Upstream> = earlier.iter().rev().take(3).copied().map(Upstream::Job).collect();
    let mut groups = Vec::new();
    // Only many short tasks are queued ahead, and only plain ones.
    let is_swarm = dice.percent(if spice < 10 { 40 } else { 3 });
    for group_id in 0..dice.pick(&[1, 1, 2, 3]) {
        groups.push(GroupSpec {
            name: format!("g{group_id}"),
            ..group(is_swarm && group_id == 0, spice, fleet, &upstreams, dice)
        });
        upstreams.extend([Upstream::Group(group_id); 2]);
    }
    let (account, priority) = (Some(dice.pick(ACCOUNTS).into()), dice.pick(&[0, 0, 0, 1, -1]));
    Plan::new(JobSpec { name: "job".into(), account, priority, groups, ..JobSpec::default() })
        .expect("the workload is valid")
}

pub(crate) fn group(is_swarm: bool, spice: u64, fleet: &[Offer], upstreams: &[Upstream], dice: &mut Dice) -> GroupSpec {
    let tasks = match dice.roll(0..=3) {
        _ if is_swarm => TaskSet::Array(dice.pick(&["0-29", "0-59"]).into()),
        0 => TaskSet::Single,
        1 => {
            TaskSet::Frames { range: dice.pick(&["0-7", "8-1", "0-9x2", "1-8:4"]).into(), chunk: dice.pick(&[1, 2, 3]) }
        }
        _ => TaskSet::Array(dice.pick(&["0-1", "0-3", "1-6", "0,2,5"]).into()),
    };
    let command = vec![dice.pick(if is_swarm { &["0", "5"][..] } else { &["0", "0", "0", "10", "40", "100"] }).into()];
    let sleep_ms =
        dice.pick(if is_swarm { &[10, 100, 500][..] } else { &[0, 50, 1000, 1000, 3000, 3000, 8000, 16_000] });
    // Work that no node could run is rare, since it only waits.
    let fits = |needs: &Needs| (0..fleet.len()).any(|slot| could_hold(&format!("n{slot}"), &fleet[slot], needs));
    let hopeless_too = dice.percent(3);
    let needs = (0..10).map(|_| needs(spice, dice)).find(|needs| hopeless_too || fits(needs)).unwrap_or_default();
    let nodes = (!is_swarm && dice.percent(10 + spice / 2))
        .then(|| dice.roll(1..=fleet.len() as u64).max(dice.roll(1..=2)) as u32);
    let gang = Needs { nodes, same: dice.maybe(25, &["zone"]).map(String::from), ..needs.clone() };
    let needs = if nodes.is_some() && (hopeless_too || could_hold_gang(fleet, &gang)) { gang } else { needs };
    let launchers = needs.nodes.and(dice.maybe(25, &[Launchers::First])).unwrap_or_default();
    let near_each = dice.maybe(spice, upstreams);
    let setup = (!needs.provision.is_empty() && dice.percent(80)).then(|| "install".into());
    let forewarning = dice.maybe(spice, &["USR1@500ms"]).map(|text| text.parse().expect("it is valid"));
    let grace_ms = dice.maybe(spice, &[0, 2000]);
    GroupSpec {
        tasks,
        launch: Arc::new(Launch {
            command,
            sleep_ms,
            setup,
            forewarning,
            grace_ms,
            paced: dice.percent(10),
            ..Launch::default()
        }),
        after: [dice.maybe(25, upstreams), dice.maybe(5, upstreams)].into_iter().flatten().collect(),
        after_each: [dice.maybe(25, upstreams), dice.maybe(5, upstreams)].into_iter().flatten().collect(),
        near: dice.maybe(spice, upstreams),
        near_each,
        locality_wait_ms: near_each.filter(|_| needs.nodes.is_none()).and(dice.maybe(50, &[0, 2000, Span::FOREVER.ms])),
        needs,
        launchers,
        retries: dice.pick(&[0, 0, 1, 2]),
        max_failures: dice.maybe(10, &[1, 2]),
        max_parallel: dice.maybe(spice / 2, &[1, 2, 3]),
        max_per_node: dice.maybe(spice / 2, &[1, 2]),
        ..GroupSpec::default()
    }
}

/// Whether enough of some machines, with one value of its `same` label, could each hold a member.
pub(crate) fn could_hold_gang(fleet: &[Offer], needs: &Needs) -> bool {
    let fitting = fleet.iter().zip(0..).filter(|(offer, slot)| could_hold(&format!("n{slot}"), offer, needs));
    let values = Vec::from_iter(fitting.map(|(offer, _)| needs.same.as_ref().map(|label| &offer.labels[label])));
    values.iter().any(|value| values.iter().filter(|other| *other == value).count() >= needs.node_count() as usize)
}

/// A job of one group that needs nothing but cores.
pub(crate) fn plain_job(tasks: u64, nodes: Option<u32>, cpus: Cpus, priority: i32) -> Plan {
    let group = GroupSpec {
        name: "g0".into(),
        tasks: TaskSet::Array(format!("1-{tasks}")),
        launch: Arc::new(Launch { command: vec!["0".into()], sleep_ms: 4000, ..Launch::default() }),
        needs: Needs { cpus, nodes, ..Needs::default() },
        ..GroupSpec::default()
    };
    Plan::new(JobSpec { name: "job".into(), priority, groups: vec![group], ..JobSpec::default() }).expect("it is valid")
}

fn needs(spice: u64, dice: &mut Dice) -> Needs {
    let gpus = Milli(dice.maybe(25, &[250, 600, 1000, 1000, 2000]).unwrap_or(0));
    let cpus = match dice.roll(0..=9) {
        0 if dice.percent(2 * spice) => Cpus::All,
        1..=3 if gpus.0 > 0 => Cpus::PerGpu,
        _ => Cpus::Cores(Milli(dice.pick(&[300, 500, 1000, 1000, 1000, 2000, 4000]))),
    };
    let mut provision = |name: &str| Some((name.into(), dice.maybe(spice / 2, &["a", "b"])?.into()));
    Needs {
        capabilities: Vec::new(),
        nodes: None,
        same: None,
        max_mem: None,
        provision: ["image", "data"].into_iter().filter_map(&mut provision).collect(),
        cpus,
        mem: dice.maybe(spice, &[1, 2, 3]).unwrap_or(0) * GIB,
        gpus,
        required: selectors(spice, dice),
        preferred: selectors(spice, dice),
        limits: LIMITS.iter().filter(|_| dice.percent(spice / 3)).map(|name| name.to_string()).collect(),
        time_limit_ms: dice.maybe(spice, &[700, 3000, 10_000]),
    }
}

fn selectors(chance: u64, dice: &mut Dice) -> Vec<Selector> {
    dice.maybe(chance, SELECTORS).map(|text| text.parse().expect("the selector is valid")).into_iter().collect()
}

pub(crate) fn steer(dice: &mut Dice) -> Steer {
    let group = dice.maybe(30, &["g0", "g0", "g1", "g2"]).map(String::from);
    let selection = Selection { group: group.clone(), tasks: dice.maybe(30, &["0", "0-2", "2-5"]).map(String::from) };
    match dice.roll(0..=16) {
        0..=2 => Steer::Cancel(selection),
        3..=7 => Steer::Retry { selection, succeeded: dice.percent(30) },
        8..=9 => Steer::Waive(selection),
        10 => Steer::Pause,
        11 => Steer::Resume,
        12 => Steer::Priority(dice.pick(&[-2, 0, 2])),
        13..=14 => Steer::Requeue(selection),
        15 => Steer::Signal(selection, "USR1".parse().expect("it is a signal")),
        _ => Steer::Edit(group, edit(dice)),
    }
}

fn edit(dice: &mut Dice) -> Edit {
    let needs = needs(40, dice);
    Edit {
        max_mem: None,
        cpus: dice.maybe(40, &[needs.cpus]),
        mem: dice.maybe(30, &[needs.mem]),
        gpus: dice.maybe(30, &[needs.gpus]),
        required: dice.maybe(30, &[needs.required]),
        preferred: dice.maybe(30, &[needs.preferred]),
        time_limit_ms: dice.maybe(30, &[needs.time_limit_ms]),
        max_parallel: dice.maybe(30, &[None, Some(1), Some(3)]),
        max_per_node: dice.maybe(30, &[None, Some(1), Some(2)]),
    }
}
