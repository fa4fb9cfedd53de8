//! Putting into words why tasks wait, and warning of work that no node could run.

use std::collections::BTreeMap;

use allot_common::{
    config::Per,
    ids::JobId,
    plan::Plan,
    spec::{Cpus, Needs},
    states::{NodeState, Reason},
    units::{Milli, Size, Span},
    view::WhyView,
};
use rustc_hash::FxHashMap;

use super::{Placer, filter::Refusal, fleet::Host, lane::Lane, order::JobEntry};
use crate::room::Room;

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
        if queue.level.is_none() {
            let in_credit_ms = account.config.rate.iter().enumerate().filter_map(|(level, rate)| {
                let gain = Some(rate.0 as i64 - queue.draws[level]).filter(|gain| *gain > 0)?;
                Some((queue.balances[level].min(0).unsigned_abs()).div_ceil(gain as u64))
            });
            let when = match in_credit_ms.min() {
                Some(ms) => format!("it is in credit again in about {}", Span::seconds(ms.div_ceil(1000).max(1))),
                None => "its running tasks draw all that it gains, so it recovers once some end".into(),
            };
            return (
                Reason::Quota,
                format!("account {} is out of quota and may not run for free; {when}", account.name),
            );
        }
        self.why_no_node(now_ms, lane)
    }

    fn why_no_node(&self, now_ms: u64, lane: &Lane) -> (Reason, String) {
        let needs = &lane.group.spec.needs;
        // A restriction that rules out every node is the deeper cause, even when they are full as well.
        let mut open = self.shapes[lane.shape].could.and(&self.fleet.open);
        let restricted = if open.is_empty() { Ok(()) } else { self.restrict(now_ms, lane, &mut open) };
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
            Err(Some(home)) => (
                Reason::Locality,
                format!("waiting for node {}, where the upstream task ran", self.fleet[home].info.name),
            ),
            Err(None) => {
                (Reason::Busy, "only nodes where these tasks failed have room, so they wait for another".into())
            }
            Ok(_) => (Reason::Busy, "tasks that are ahead are being placed".into()),
        }
    }

    fn explain(&self, lane: &Lane, refusal: Refusal) -> (Reason, String) {
        let (spec, config) = (&lane.group.spec, &self.settings.config);
        match refusal {
            Refusal::NoRoom => (Reason::Busy, self.census(&spec.needs, true)),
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
                let homes = lane
                    .bins
                    .keys()
                    .filter_map(|wish| wish.home)
                    .take(5)
                    .map(|home| self.fleet[home].info.name.as_str());
                (
                    Reason::Locality,
                    format!("waiting for where the upstream tasks ran: node {}", homes.collect::<Vec<_>>().join(", ")),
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

    fn present(&self) -> impl Iterator<Item = &Host> {
        self.fleet.iter().map(|(_, host)| host).filter(|host| host.info.state != NodeState::Gone)
    }

    fn why_never(&self, needs: &Needs) -> (Reason, String) {
        let any_match =
            self.present().any(|host| needs.required.iter().all(|selector| selector.matches(&host.info.labels)));
        (if any_match { Reason::TooBig } else { Reason::NoNodeMatches }, self.census(needs, false))
    }

    /// Counts the nodes by the first thing that rules each out: ever, or also `now`.
    fn census(&self, needs: &Needs, now: bool) -> String {
        let mut counts = BTreeMap::<(String, String), u32>::new();
        for host in self.present() {
            let (info, forms) =
                (&host.info, |one: &str, many: &str, rest: &str| (format!("{one} {rest}"), format!("{many} {rest}")));
            let unmatched = needs.required.iter().find(|selector| !selector.matches(&info.labels));
            let obstacle = unmatched.map(|selector| forms("lacks", "lack", &selector.to_string()));
            let obstacle =
                obstacle.or_else(|| Some(forms("has", "have", &shortage(needs, &info.capacity, &info.capacity)?)));
            let closed = if info.state == NodeState::Up { "backed off" } else { info.state.name() };
            let obstacle = obstacle.or_else(|| (now && !info.open).then(|| forms("is", "are", closed)));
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
            _ => format!("0 of {total} nodes fit{}: {}", if now { " now" } else { "" }, parts.join(", ")),
        }
    }

    /// One warning for each group that no present node could ever run.
    pub(super) fn warnings(&mut self, plan: &Plan) -> Vec<String> {
        let (mut verdicts, mut warnings) = (FxHashMap::default(), Vec::new());
        for spec in plan.groups.iter().filter(|group| group.layout.count() > 0).map(|group| &group.spec) {
            let runnable = *verdicts.entry(&spec.needs).or_insert_with(|| {
                let shape = self.shapes.acquire(&spec.needs, None, &mut self.fleet);
                let runnable = !self.shapes[shape].could.is_empty();
                self.shapes.release(shape, &mut self.fleet);
                runnable
            });
            if !runnable && self.present().next().is_none() {
                return vec![format!("the job will wait: {}", self.census(&spec.needs, false))];
            }
            if !runnable && warnings.len() < MAX_WARNINGS {
                warnings.push(format!(
                    "group {} will wait until a node that fits joins: {}",
                    spec.name,
                    self.census(&spec.needs, false)
                ));
            }
        }
        warnings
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
