//! Putting into words why tasks wait, and warning of work that no node could run.

use std::collections::BTreeMap;

use allot_common::{
    config::{Borrowing, Per},
    ids::{JobId, NodeId},
    plan::Plan,
    spec::{Cpus, Needs},
    states::{NodeState, Reason},
    units::{Milli, Size, Span},
    view::WhyView,
};
use rustc_hash::FxHashMap;

use super::{Placer, filter::Refusal, fleet::Host, lane::Lane, order::JobEntry, shapes::Shape};
use crate::{messages::Closure, room::Room, settings::AccountId};

const MAX_WARNINGS: usize = 10;

impl Placer {
    pub(super) fn why(&mut self, now_ms: u64, id: JobId) -> Vec<WhyView> {
        let mut reservations = std::mem::take(&mut self.reservations);
        self.reserve(now_ms, &mut reservations);
        self.reservations = reservations;
        let Some(job) = self.jobs.get(&id) else { return Vec::new() };
        let mut views = Vec::new();
        for group_id in &job.group_ids {
            let lane = &self.lanes[&(id, *group_id)];
            let view = |tasks, (reason, detail)| WhyView { group: lane.group.spec.name.clone(), tasks, reason, detail };
            views.extend((lane.waiting > 0).then(|| view(lane.waiting, self.diagnose(now_ms, job, lane))));
            let claims = self.claims((id, *group_id)).count() as u32;
            views.extend(
                (claims > 0).then(|| view(claims, (Reason::Busy, "other tasks are being stopped to make room".into()))),
            );
        }
        views
    }

    fn diagnose(&self, now_ms: u64, job: &JobEntry, lane: &Lane) -> (Reason, String) {
        let (account, queue) = (self.settings.account(job.header.account), &self.queues[job.header.account.0 as usize]);
        if job.header.paused {
            return (Reason::Paused, format!("the job is paused; `allot resume {}` lets it go on", job.header.id));
        }
        if self.shapes[lane.shape].could.is_empty() {
            return self.why_never(&lane.group.spec.needs);
        }
        if lane.is_at_max_parallel() {
            return (Reason::MaxParallel, format!("the group runs {} tasks, its max_parallel", lane.booked.len()));
        }
        if !account.listed {
            return (Reason::Quota, format!("account {} is no longer in the master's config", account.name));
        }
        if account.config.max_parallel.is_some_and(|most| queue.booked >= most) {
            return (
                Reason::MaxParallel,
                format!("account {} runs {} tasks, its max_parallel", account.name, queue.booked),
            );
        }
        self.lack_of_quota(job.header.account)
            .map_or_else(|| self.why_no_node(now_ms, lane), |lack| (Reason::Quota, lack))
    }

    /// Why an account may start nothing, if its quota forbids it.
    fn lack_of_quota(&self, id: AccountId) -> Option<String> {
        let (account, queue) = (self.settings.account(id), &self.queues[id.0 as usize]);
        if queue.level.is_some() || account.config.free {
            return None;
        }
        let in_credit_ms = account.config.rate.iter().enumerate().filter_map(|(level, rate)| {
            let gain = Some(rate.0 as i64 - queue.draws[level]).filter(|gain| *gain > 0)?;
            Some((queue.balances[level].min(0).unsigned_abs()).div_ceil(gain as u64))
        });
        let when = match in_credit_ms.min() {
            Some(ms) => format!("it is in credit again in about {}", Span::seconds(ms.div_ceil(1000).max(1))),
            None if account.config.rate.iter().all(|rate| rate.0 == 0) => "the config gives it no rate".into(),
            None => "its running tasks draw all that it gains, so it recovers once some end".into(),
        };
        Some(format!("account {} is out of quota and may not run for free; {when}", account.name))
    }

    fn why_no_node(&self, now_ms: u64, lane: &Lane) -> (Reason, String) {
        let needs = &lane.group.spec.needs;
        let shape = &self.shapes[lane.shape];
        let may_borrow = self.is_tied(lane) || self.settings.config.gpu_borrowing != Borrowing::Never;
        let mut open = if may_borrow { &shape.could } else { shape.own_nodes() }.and(&self.fleet.open);
        if open.is_empty() {
            return (Reason::Unavailable, self.census(needs, Some(shape)));
        }
        // A restriction that rules out every node is the deeper cause, even when they are full as well.
        let restricted = self.restrict(now_ms, lane, &mut open);
        if restricted == Err(Refusal::Closing) {
            let limit = Span { ms: needs.time_limit_ms.unwrap_or(0) };
            let detail = format!(
                "every worker that could run these reaches its --max-lifetime within their time limit of {limit}"
            );
            return (Reason::Lifetime, detail);
        }
        let mut candidates = match restricted.and_then(|()| self.filter(now_ms, lane, &mut None)) {
            Ok(candidates) => candidates,
            Err(refusal) => return self.explain(lane, refusal),
        };
        let reserved = candidates.iter().find_map(|node| Some((node, self.reservations.on(node)?.lane.0)));
        self.reservations.filter(now_ms, needs, &self.fleet, &mut candidates);
        if let Some((node, job)) = reserved.filter(|_| candidates.is_empty()) {
            let detail = format!(
                "the free room on node {} is kept for job {job}, which is ahead; a short --time-limit may let these run meanwhile",
                self.fleet[node].info.name
            );
            return (Reason::Reserved, detail);
        }
        match self.choose_bin(now_ms, lane, &mut candidates).map_err(|holdout| holdout.home) {
            Err(Some(home)) => {
                (Reason::Locality, format!("waiting for {}, where the upstream task ran", self.describe(home)))
            }
            Err(None) => (
                Reason::Busy,
                "only nodes where these tasks failed or could not start have room, so they wait for another".into(),
            ),
            Ok(_) => (Reason::Busy, "tasks that are ahead are being placed".into()),
        }
    }

    fn explain(&self, lane: &Lane, refusal: Refusal) -> (Reason, String) {
        let (spec, config) = (&lane.group.spec, &self.settings.config);
        match refusal {
            Refusal::NoRoom => (Reason::Busy, self.census(&spec.needs, Some(&self.shapes[lane.shape]))),
            Refusal::Limit(index) => {
                let name = &spec.needs.limits[index];
                let (taken, most) = self.licences.standing(config, name);
                let per_node = config.limits.get(name).is_some_and(|limit| limit.per == Per::Node);
                (
                    Reason::Limit,
                    format!(
                        "{taken} of {most} licences of {name} are taken{}",
                        if per_node { ", by nodes without room for these" } else { "" }
                    ),
                )
            }
            Refusal::MaxPerNode => {
                (Reason::MaxParallel, "every node with room runs as many of these as max_per_node allows".into())
            }
            Refusal::Pinned => {
                let homes = lane.bins.keys().filter_map(|wish| wish.home).take(5).map(|home| self.describe(home));
                (
                    Reason::Locality,
                    format!("waiting for where the upstream tasks ran: {}", homes.collect::<Vec<_>>().join(", ")),
                )
            }
            Refusal::Closing => {
                (Reason::Busy, "the workers with room will stop before the time limit would end".into())
            }
            Refusal::Provision => {
                (Reason::Provision, "tasks on the nodes with room use another provisioned value".into())
            }
            Refusal::Borrowing => (Reason::Busy, "only GPU nodes have room, and they are kept for GPU work".into()),
        }
    }

    /// A node's name, and why it takes no tasks.
    fn describe(&self, node: NodeId) -> String {
        let Some(Host { info, .. }) = self.fleet.get(node) else { return "a node that has been forgotten".into() };
        info.closure
            .map_or_else(|| format!("node {}", info.name), |closure| format!("node {} ({})", info.name, word(closure)))
    }

    fn present(&self) -> impl Iterator<Item = (NodeId, &Host)> {
        self.fleet.iter().filter(|(_, host)| host.info.state != NodeState::Gone)
    }

    fn why_never(&self, needs: &Needs) -> (Reason, String) {
        let any_match =
            self.present().any(|(_, host)| needs.required.iter().all(|selector| selector.matches(&host.info.labels)));
        let fits = |(_, host): (_, &Host)| {
            let info = &host.info;
            info.capacity.fits(needs, &info.capacity) && needs.required.iter().all(|it| it.matches(&info.labels))
        };
        if self.present().any(fits) {
            return (Reason::NeedsNewerWorker, self.census(needs, None));
        }
        (if any_match { Reason::TooBig } else { Reason::NoNodeMatches }, self.census(needs, None))
    }

    /// Counts the nodes by the first thing that rules each out: ever, or also now for a `waiting` shape.
    fn census(&self, needs: &Needs, waiting: Option<&Shape>) -> String {
        let may_borrow = self.settings.config.gpu_borrowing != Borrowing::Never;
        let mut counts = BTreeMap::<(String, String), u32>::new();
        for (node, host) in self.present() {
            let (info, forms) =
                (&host.info, |one: &str, many: &str, rest: &str| (format!("{one} {rest}"), format!("{many} {rest}")));
            let unmatched = needs.required.iter().find(|selector| !selector.matches(&info.labels));
            let obstacle = unmatched.map(|selector| forms("lacks", "lack", &selector.to_string()));
            let obstacle =
                obstacle.or_else(|| Some(forms("has", "have", &shortage(needs, &info.capacity, &info.capacity)?)));
            let obstacle = obstacle.or_else(|| {
                let purpose = info.capabilities.lacks(&needs.capabilities)?.purpose();
                Some(forms("needs", "need", &format!("a newer worker than {} for {purpose}", info.version)))
            });
            let obstacle = obstacle.or_else(|| {
                let shape = waiting?;
                let kept = !may_borrow && !shape.own_nodes().contains(node);
                match info.closure {
                    _ if shape.barred.binary_search(&node).is_ok() => {
                        Some(forms("has", "have", "failed to start these"))
                    }
                    _ if kept => Some(forms("is", "are", "kept for GPU work")),
                    closure => Some(forms("is", "are", word(closure?))),
                }
            });
            let obstacle = obstacle.or_else(|| {
                Some(forms("has", "have", &format!("{} free", shortage(needs, &host.free, &info.capacity)?)))
            });
            *counts.entry(obstacle.unwrap_or_else(|| forms("is", "are", "taken"))).or_default() += 1;
        }
        let total: u32 = counts.values().sum();
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_by_key(|(_, count)| std::cmp::Reverse(*count));
        let parts: Vec<String> = counts
            .into_iter()
            .map(|((one, many), count)| format!("{count} {}", if count == 1 { one } else { many }))
            .collect();
        match total {
            0 => "no worker is connected; start some with `allot start-workers`".into(),
            _ => format!("0 of {total} nodes fit{}: {}", if waiting.is_some() { " now" } else { "" }, parts.join(", ")),
        }
    }

    /// A warning if the account may start nothing now, and one for each group that no present node could ever run.
    pub(super) fn warnings(&mut self, plan: &Plan) -> Vec<String> {
        let (mut verdicts, mut warnings) = (FxHashMap::default(), Vec::new());
        let lack = self.settings.find(&plan.account).and_then(|account| self.lack_of_quota(account));
        warnings.extend(lack.map(|lack| format!("the job will wait: {lack}")));
        for spec in plan.groups.iter().filter(|group| group.layout.count() > 0).map(|group| &group.spec) {
            let runnable = *verdicts.entry(&spec.needs).or_insert_with(|| {
                let shape = self.shapes.acquire(&spec.needs, None, &[], &mut self.fleet);
                let runnable = !self.shapes[shape].could.is_empty();
                self.shapes.release(shape, &mut self.fleet);
                runnable
            });
            if !runnable && self.present().next().is_none() {
                warnings.push(format!("the job will wait: {}", self.census(&spec.needs, None)));
                break;
            }
            if !runnable && warnings.len() < MAX_WARNINGS {
                warnings.push(format!(
                    "group {} will wait until a node that fits joins: {}",
                    spec.name,
                    self.census(&spec.needs, None)
                ));
            }
        }
        warnings
    }
}

fn word(closure: Closure) -> &'static str {
    match closure {
        Closure::Drained => "drained",
        Closure::Leaving => "leaving",
        Closure::Unreachable => "unreachable",
        Closure::BackedOff => "backed off after failing tasks",
        Closure::MasterStopping => "closed while the master stops",
        Closure::Gone => "gone",
    }
}

/// What some room is short of for a task, as in "under 4 cores".
fn shortage(needs: &Needs, room: &Room, capacity: &Room) -> Option<String> {
    let amount =
        |amount: Milli, unit: &str| format!("under {amount} {unit}{}", if amount == Milli::ONE { "" } else { "s" });
    if room.largest_gpu_fit() < needs.gpus.0 {
        Some(amount(needs.gpus, "GPU"))
    } else if room.cpus < capacity.cores_for(needs) {
        Some(if let Cpus::Cores(cores) = needs.cpus { amount(cores, "core") } else { "too few cores".into() })
    } else {
        (room.mem < needs.mem).then(|| format!("under {}", Size { bytes: needs.mem }))
    }
}
