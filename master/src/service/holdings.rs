//! Telling who holds what: the attempts on a node, and those that have each licence.

use std::collections::{HashMap, HashSet, hash_map::Entry};

use allot_common::{
    config::Per,
    failure::{Failure, FailureKind},
    text::{excerpt, suggestion},
    units::{Milli, Moment},
    view::{LimitView, NodeDetail, RunningView},
};
use allot_core::{
    effects::{Answer, Holding},
    root::Command,
};

use super::{Service, rights::owns, unexpected};
use crate::{clock::date_ms, credentials::Principal};

impl Service {
    pub(super) async fn show_node(&self, who: &Principal, name: String) -> Result<NodeDetail, Failure> {
        let nodes = self.nodes().await?;
        let Some(node) = nodes.iter().find(|node| node.name == name).cloned() else {
            let nearest = suggestion(&name, nodes.iter().map(|node| node.name.as_str()));
            return Err(Failure::new(FailureKind::NotFound, format!("there is no node `{}`{nearest}", excerpt(&name))));
        };
        let attempts = Vec::from_iter(self.holdings(who, Some(name)).await?.into_iter().map(|(_, view)| view));
        let drained_by =
            attempts.iter().try_fold(Moment { ms: date_ms() }, |latest, attempt| Some(latest.max(attempt.ends_by?)));
        Ok(NodeDetail { node, attempts, drained_by })
    }

    pub(super) async fn limits(&self, who: &Principal) -> Result<Vec<LimitView>, Failure> {
        let holdings = self.holdings(who, None).await?;
        let limits = self.setup.config.borrow().limits.clone();
        let views = limits.into_iter().map(|(name, limit)| {
            let holding = holdings.iter().filter(|(holding, _)| holding.group.spec.needs.limits.contains(&name));
            let holders = Vec::from_iter(holding.map(|(_, view)| view.clone()));
            let used = match limit.per {
                Per::Task => holders.iter().filter(|holder| holder.rank.unwrap_or(0) == 0).count(),
                Per::Node => holders.iter().map(|holder| &holder.node).collect::<HashSet<_>>().len(),
            };
            LimitView { name, per: limit.per, max: limit.max, used: used as u32, holders }
        });
        Ok(views.collect())
    }

    /// Oldest first.
    async fn holdings(&self, who: &Principal, node: Option<String>) -> Result<Vec<(Holding, RunningView)>, Failure> {
        let mut holdings = match self.ring.ask(Command::Holdings(node)).await? {
            Answer::Holdings(holdings) => holdings,
            other => return Err(unexpected(&other)),
        };
        holdings.sort_by_key(|holding| (holding.attempt.started_ms, holding.attempt.id, holding.attempt.rank()));
        self.ring.caught_up().await;
        let (mut jobs, mut views) = (HashMap::new(), Vec::new());
        let date = |steady_ms| Moment { ms: self.ring.calendar.lock().date_of(steady_ms) };
        for holding in holdings {
            let Holding { attempt, group, node, ends_ms } = &holding;
            let job = match jobs.entry(attempt.id.job) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(unknown) => match self.job(attempt.id.job).await {
                    // It has ended and been forgotten since.
                    Err(failure) if failure.kind == FailureKind::NotFound => continue,
                    found => unknown.insert(found?),
                },
            };
            let task = owns(who, job).then(|| (group.spec.name.clone(), group.layout.index(attempt.id.position)));
            let (group, index) = task.unzip();
            let view = RunningView {
                job: job.id,
                name: job.name.clone(),
                account: job.account.clone(),
                submitted_by: job.submitted_by.clone(),
                group,
                index,
                number: attempt.id.number,
                node: node.clone(),
                rank: attempt.gang.as_ref().map(|gang| gang.rank),
                started_at: date(attempt.started_ms),
                cpus: Milli(attempt.grant.cpus),
                mem: attempt.grant.mem,
                gpus: Milli(attempt.grant.gpu_total()),
                ends_by: ends_ms.map(date),
            };
            views.push((holding, view));
        }
        Ok(views)
    }
}
