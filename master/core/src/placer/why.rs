//! Putting into words why tasks wait, from the same filters that place them.

use allot_common::{
    ids::{JobId, NodeId},
    states::{NodeState, Reason},
    units::Span,
    view::WhyView,
};

use super::{
    backfill::Reservations,
    backlog::JobEntry,
    books::Books,
    census::Census,
    filter::{Filter, Refusal},
    ids::LaneId,
    lane::Lane,
    licences::is_per_node,
    quorum::{is_ever_enough, keep_quorate},
    surveyor::Surveyor,
    warnings::lack_of_quota,
};

/// Explains the books as a pass has just left them.
pub(super) struct Explainer<'a> {
    pub(super) now_ms: u64,
    pub(super) books: &'a Books,
    pub(super) reservations: &'a Reservations,
    pub(super) surveyor: &'a Surveyor,
}

impl Explainer<'_> {
    fn census(&self) -> Census<'_> {
        Census { books: self.books }
    }

    pub(super) fn why(&self, id: JobId) -> Vec<WhyView> {
        let Some(job) = self.books.backlog.job(id) else { return Vec::new() };
        let mut views = Vec::new();
        for group_id in &job.group_ids {
            let lane = self.books.backlog.lane((id, *group_id));
            let view = |tasks, (reason, detail)| WhyView { group: lane.group.spec.name.clone(), tasks, reason, detail };
            views.extend(
                (lane.waiting > 0).then(|| view(lane.ready(), self.with_pools(lane, self.diagnose(job, lane)))),
            );
            views.extend(self.successors((id, *group_id)).map(|(tasks, cause)| view(tasks, cause)));
            let claims = self.books.claims((id, *group_id)).count() as u32;
            views.extend(
                (claims > 0).then(|| view(claims, (Reason::Busy, "other tasks are being stopped to make room".into()))),
            );
        }
        views
    }

    /// How many of a lane's tasks are queued on nodes that answer, and on those that do not.
    fn successors(&self, lane: LaneId) -> impl Iterator<Item = (u32, (Reason, String))> {
        let is_away = |node| self.books.fleet.get(node).is_none_or(|it| it.info.state == NodeState::Unreachable);
        let (away, near): (Vec<_>, Vec<_>) = self.books.successions.of(lane).partition(|(node, _)| is_away(*node));
        let count = |nodes: &[(NodeId, u32)]| nodes.iter().map(|(_, count)| count).sum();
        let busy = "they are queued on nodes, to start as others of the group end there";
        let busy = near.first().map(|_| (count(&near), (Reason::Busy, busy.into())));
        busy.into_iter().chain(away.first().map(|(node, _)| {
            let others = if away.len() > 1 { format!(" and {} more", away.len() - 1) } else { String::new() };
            let nodes = self.census().describe(*node) + &others;
            let detail = format!(
                "they were queued on {nodes} and may have started, so they wait for its return or the end of its lease"
            );
            (count(&away), (Reason::Unavailable, detail))
        }))
    }

    /// Adds how the pools are doing that could help, if it is nodes that are lacking.
    fn with_pools(&self, lane: &Lane, (reason, detail): (Reason, String)) -> (Reason, String) {
        let pools = self.surveyor.able(self.books, &lane.group.spec.needs);
        if pools.is_empty()
            || !matches!(reason, Reason::Busy | Reason::Reserved | Reason::Unavailable | Reason::Lifetime)
        {
            return (reason, detail);
        }
        let reason = match reason {
            Reason::Unavailable | Reason::Lifetime if pools.iter().any(|pool| !pool.is_failing) => Reason::Busy,
            other => other,
        };
        let (of_nodes, of_pools) = (
            self.census().present().next().map(|_| detail),
            pools.iter().map(|pool| format!("pool {} {}", pool.name, pool.status)),
        );
        (reason, Vec::from_iter(of_nodes.into_iter().chain(of_pools)).join("; "))
    }

    fn diagnose(&self, job: &JobEntry, lane: &Lane) -> (Reason, String) {
        let (account, share) =
            (self.books.settings.account(job.header.account), self.books.shares.of(job.header.account));
        if job.header.paused {
            return (Reason::Paused, format!("the job is paused; `allot resume {}` lets it go on", job.header.id));
        }
        let is_hopeless = || self.surveyor.able(self.books, &lane.group.spec.needs).is_empty();
        if !is_ever_enough(&self.books.backlog.shapes()[lane.shape], &self.books.fleet) && is_hopeless() {
            return self.census().why_never(&lane.group.spec.needs);
        }
        if let Some(lack) = self.census().lack_of_licences(&lane.group.spec.needs) {
            return (Reason::Limit, lack);
        }
        if lane.is_at_max_parallel() {
            return (Reason::MaxParallel, format!("the group runs {} tasks, its max_parallel", lane.booked.len()));
        }
        if !account.listed {
            return (Reason::Quota, format!("account {} is no longer in the master's config", account.name));
        }
        if account.config.max_parallel.is_some_and(|most| share.booked >= most) {
            return (
                Reason::MaxParallel,
                format!("account {} runs {} tasks, its max_parallel", account.name, share.booked),
            );
        }
        lack_of_quota(self.books, job.header.account)
            .map_or_else(|| self.why_no_node(lane), |lack| (Reason::Quota, lack))
    }

    fn why_no_node(&self, lane: &Lane) -> (Reason, String) {
        let (needs, now_ms) = (&lane.group.spec.needs, self.now_ms);
        let filter = Filter { now_ms, books: self.books };
        let shape = &self.books.backlog.shapes()[lane.shape];
        let may_borrow = lane.is_tied(&self.books.settings) || self.books.settings.may_borrow();
        let mut open = self.census().usable(shape, may_borrow).and(&self.books.fleet.kinds().open);
        keep_quorate(needs, &self.books.fleet, &mut open);
        if open.is_empty() {
            return (Reason::Unavailable, self.census().count(needs, Some(shape)));
        }
        // A restriction that rules out every node is the deeper cause, even when they are full as well.
        let restricted = filter.restrict(lane, &mut open);
        if restricted == Err(Refusal::Closing) {
            let limit = Span { ms: needs.time_limit_ms.unwrap_or(0) };
            let detail = format!(
                "every worker that could run these reaches its --max-lifetime within their time limit of {limit}"
            );
            return (Reason::Lifetime, detail);
        }
        let mut candidates = match restricted.and_then(|()| filter.candidates(lane, &mut None)) {
            Ok(candidates) => candidates,
            Err(refusal) => return self.explain(lane, refusal),
        };
        let reserved = candidates.iter().find_map(|node| Some((node, self.reservations.on(node)?.lane.0)));
        self.reservations.filter(now_ms, needs, &self.books.fleet, &mut candidates);
        if let Some((node, job)) = reserved.filter(|_| candidates.is_empty()) {
            let detail = format!(
                "the free room on node {} is kept for job {job}, which is ahead; a short --time-limit may let these run meanwhile",
                self.books.fleet[node].info.name
            );
            return (Reason::Reserved, detail);
        }
        if needs.nodes.is_some() {
            return (Reason::Busy, "tasks that are ahead are being placed, or hold the licences".into());
        }
        match self.books.locality(now_ms, lane).choose_bin(&mut candidates).map_err(|holdout| holdout.home) {
            Err(Some(home)) => {
                (Reason::Locality, format!("waiting for {}, where the upstream task ran", self.census().describe(home)))
            }
            Err(None) => (
                Reason::Busy,
                "only nodes where these tasks failed or could not start have room, so they wait for another".into(),
            ),
            Ok(_) => (Reason::Busy, "tasks that are ahead are being placed".into()),
        }
    }

    fn explain(&self, lane: &Lane, refusal: Refusal) -> (Reason, String) {
        let (spec, config) = (&lane.group.spec, &self.books.settings.config);
        match refusal {
            Refusal::NoRoom => {
                (Reason::Busy, self.census().count(&spec.needs, Some(&self.books.backlog.shapes()[lane.shape])))
            }
            Refusal::Limit(index) => {
                let name = &spec.needs.limits[index];
                let (taken, most) = self.books.licences.standing(config, name);
                let per_node = is_per_node(config, name);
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
                let homes =
                    lane.bins.keys().filter_map(|wish| wish.home).take(5).map(|home| self.census().describe(home));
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
}
