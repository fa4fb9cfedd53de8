//! The one way in which a ring starts: from whatever the store holds.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use allot_common::{
    failure::Failure,
    ids::{AttemptId, NodeId},
    states::Outcome,
};
use rustc_hash::FxHashMap;

use super::{Root, check_in_use, roster::Roster};
use crate::{
    account::{Account, recovered_cost},
    effects::{Effect, Effects, Outgoing, Spawn},
    job::JobGroup,
    messages::{Directive, Dispatch, GangMessage, Message, NodeMessage, PlacerMessage},
    node::Node,
    placer::Placer,
    pools::Pools,
    record::{Amounts, Ledger, Level, Stored},
    settings::{AccountId, Settings},
};

impl Root {
    /// Builds every machine. Workers then report what they hold. Fails if a running job uses an account or
    /// a limit that the config lacks.
    pub fn recover(
        now_ms: u64,
        mut settings: Settings,
        seed: u64,
        mut stored: Stored,
        effects: &mut Effects,
    ) -> Result<Self, Failure> {
        for job in &stored.jobs {
            match check_in_use(&settings.config, job.id, &job.plan) {
                // Its tasks would be sent again without their account's `run_as`.
                Err(failure) if !job.open.is_empty() => return Err(failure),
                Err(failure) => effects.now(Outgoing::Notice(format!("job {} will wait: {failure}", job.id))),
                Ok(()) => {}
            }
        }
        let evicted = stored
            .evictions
            .iter()
            .flat_map(|(eviction, _)| [Some(&eviction.account), eviction.payer.as_ref().map(|payer| &payer.0)]);
        for name in evicted.flatten().chain(stored.transfers.iter().map(|transfer| &transfer.account)) {
            settings.number(name);
        }
        let owners: Vec<AccountId> = stored.jobs.iter().map(|job| settings.number(&job.plan.account)).collect();
        let settings = Arc::new(settings);
        let last_transfer = stored
            .ledgers
            .values()
            .map(|ledger| ledger.last_transfer)
            .chain(stored.transfers.iter().map(|transfer| transfer.id))
            .max();
        let costs: Costs = stored
            .ledgers
            .values()
            .flat_map(|ledger| &ledger.costs)
            .map(|(attempt, level, cost)| (*attempt, (*level, *cost)))
            .collect();

        let mut placer = Placer::new(settings.clone(), seed, last_transfer.unwrap_or(0));
        let ids = (0..settings.account_count()).map(AccountId);
        let ledgers: Vec<Ledger> =
            ids.map(|id| stored.ledgers.remove(&*settings.account(id).name).unwrap_or_default()).collect();
        let mut accounts = restore_accounts(now_ms, &settings, &ledgers, &stored);
        let awaits_workers = stored.nodes.iter().any(|node| node.lease_ms.is_some());
        let pools = Pools::restore(now_ms, &settings, std::mem::take(&mut stored.pools), awaits_workers);
        let (mut roster, mut nodes) = (Roster::default(), BTreeMap::new());
        // A gang keeps its room even on a node that has been forgotten, until its last member is dead.
        let open = stored.jobs.iter().flat_map(|job| &job.open);
        let in_gangs = BTreeSet::from_iter(open.flat_map(|attempt| attempt.members()).map(|member| member.node));
        for (record, id) in stored.nodes.into_iter().zip((0..).map(NodeId)) {
            let is_present = !record.is_void() || in_gangs.contains(&id);
            roster.restore(&record.name, is_present);
            if is_present {
                let node = Node::new(id, settings.clone(), now_ms, record);
                placer.restore_node(id, node.info(), in_gangs.contains(&id));
                nodes.insert(id, node);
            }
        }
        let mut root = Self {
            settings: settings.clone(),
            ledgers: stored.ledgers,
            nodes: roster,
            last_job: stored.last_job,
            live: FxHashMap::default(),
            fetching: FxHashMap::default(),
            followers: FxHashMap::default(),
            in_flight: 0,
            held: Vec::new(),
        };
        let mut requeuing = Vec::new();
        for (saved, account) in stored.jobs.iter_mut().zip(owners) {
            let job = JobGroup::restore(saved, account);
            for attempt in &saved.open {
                requeuing.extend(job.is_requeuing(attempt.id).then_some((attempt.node, attempt.id)));
                let dispatch = Arc::new(Dispatch {
                    attempt: attempt.clone(),
                    group: saved.plan.groups[attempt.id.group as usize].clone(),
                    account,
                });
                let (draw, written) = (settings.draw(attempt), costs.get(&attempt.id).copied());
                let (level, cost) = recovered_cost(attempt, draw, &ledgers[account.0 as usize], written);
                accounts[account.0 as usize].start(now_ms, attempt, level, cost);
                let progress = stored.gangs.get(&attempt.id);
                for part in dispatch.members().chain(progress.is_none().then(|| dispatch.clone())) {
                    placer.restore(now_ms, job.header(), &part, level, cost.iter().sum());
                    let node = nodes.get_mut(&part.attempt.node).expect("forgetting a node ends its attempts");
                    match progress {
                        Some(progress) => node.restore_member(now_ms, part, progress),
                        None => node.hold(now_ms, part),
                    }
                }
            }
            for (node, successors) in saved.successors.drain(..) {
                let group = &saved.plan.groups[successors.group as usize];
                placer.restore_successors(now_ms, job.header(), node, &successors, group.clone());
                nodes
                    .get_mut(&node)
                    .expect("forgetting a node returns its successors")
                    .restore_successors(successors, group.clone());
            }
            root.spawn(job, saved.plan.clone(), effects);
        }
        let stops: Vec<_> = stored
            .evictions
            .iter()
            .filter_map(|(eviction, _)| Some((placer.restore_eviction(eviction)?, eviction.attempt)))
            .collect();

        effects.push(Effect::Spawn(Spawn::Placer(Box::new(placer))));
        effects.push(Effect::Spawn(Spawn::Pools(Box::new(pools))));
        accounts.into_iter().for_each(|account| effects.push(Effect::Spawn(Spawn::Account(Box::new(account)))));
        nodes.into_iter().for_each(|(id, node)| effects.push(Effect::Spawn(Spawn::Node(id, Box::new(node)))));
        root.broadcast_settings(effects);
        for (node, attempt) in requeuing {
            effects.send(Message::Node(node, NodeMessage::Stop(attempt, Outcome::Requeued)));
        }
        for (node, attempt) in stops {
            effects.send(Message::Node(node, NodeMessage::Stop(attempt, Outcome::Preempted)));
        }
        for gang in stored.jobs.iter().flat_map(|job| &job.open).filter(|attempt| attempt.gang.is_some()) {
            effects.send(Message::Node(gang.node, NodeMessage::Gang(gang.id, Box::new(GangMessage::Resume))));
        }
        for (eviction, outcome) in stored.evictions {
            let cost = eviction.cost.or_else(|| Some(costs.get(&eviction.attempt)?.1)).unwrap_or_default();
            if let Some(outcome) = outcome {
                effects.send(Message::Placer(PlacerMessage::Settle(eviction.attempt, outcome, cost)));
            }
        }
        for id in stored.jobs.iter().map(|job| job.id).chain(stored.recheck) {
            root.direct(id, Directive::Begin(None), effects);
        }
        Ok(root)
    }
}

type Costs = FxHashMap<AttemptId, (Level, Amounts)>;

fn restore_accounts(now_ms: u64, settings: &Arc<Settings>, ledgers: &[Ledger], stored: &Stored) -> Vec<Account> {
    let restore = |id: AccountId| {
        let name = &settings.account(id).name;
        let mut account = Account::new(id, settings.clone(), now_ms, &ledgers[id.0 as usize]);
        for transfer in stored.transfers.iter().filter(|transfer| transfer.account == *name) {
            account.receive(transfer.id, transfer.amounts);
        }
        account
    };
    (0..settings.account_count()).map(AccountId).map(restore).collect()
}
