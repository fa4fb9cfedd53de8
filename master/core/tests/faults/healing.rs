//! The end of a run: every fault is mended, and then all work that could run must end.

use std::{collections::BTreeSet, sync::Arc};

use allot_common::{
    config::Per,
    ids::JobId,
    plan::{Plan, Selection},
    spec::{Cpus, GroupSpec},
    units::{Milli, Span},
    wire::client::{NodeAction, Steer},
};
use allot_core::{record::Submission, root::Command};

use crate::{
    audit::could_hold,
    master::Master,
    worker::Worker,
    workload::{could_hold_gang, plain_job},
    world::World,
};

/// Longer than the longest lease, which a dead namesake may hold, and a node's longest rest.
const PATIENCE_MS: u64 = 2 * 3_600_000;
const ROUND_MS: u64 = 1000;

impl World {
    pub(crate) fn heal(&mut self) {
        self.around.trace(format_args!("healing begins"));
        (self.healing, self.around.cloud.is_sound) = (true, true);
        (self.around.lags.mailbox_ms, self.around.lags.commit_ms, self.around.lags.network_ms) = (10, 10, 10);
        self.start_master();
        self.wait_until("every request is answered", |world| world.users.pending.is_empty() && world.master.is_some());
        self.wait_until("every worker is back", Self::restore_workers);
        self.undo_admin_commands();
        self.wait_until("all work has ended", |world| {
            world.cancel_hopeless_work();
            world.is_at_rest()
        });
        self.around.audit.check_end();

        let attempts = self.around.audit.attempt_count();
        self.end_master(0);
        self.wait_until("a restart finds nothing to do", Self::is_at_rest);
        assert_eq!(self.around.audit.attempt_count(), attempts, "a restart ran finished work again");
        let stored = self.around.store.stored();
        assert!(stored.transfers.is_empty(), "never applied: {:?}", stored.transfers);
        assert!(stored.evictions.is_empty(), "never settled: {:?}", stored.evictions);
        if !self.config.pools.is_empty() {
            self.check_that_the_pool_grows_and_shrinks();
        } else if self.fleet.len() > 1 && self.around.dice.percent(10) {
            self.check_that_no_gang_starves();
        }
    }

    /// Gangs that take the whole cluster get through a stream of small tasks that come after them in the order.
    fn check_that_no_gang_starves(&mut self) {
        let gangs = plain_job(2, Some(self.fleet.len() as u32), Cpus::All, 1);
        // Every node is up once these have run.
        self.run_to_its_end(gangs.clone());
        let stream = self.submit(plain_job(
            self.fleet.iter().map(|offer| offer.cpus.0 / 50).sum(),
            None,
            Cpus::Cores(Milli::ONE),
            0,
        ));
        self.advance(3000);
        self.run_to_its_end(gangs);
        assert_eq!(self.around.audit.unfinished_jobs(), [stream], "small tasks have starved a gang");
        self.around.audit.count("gangs that got through small tasks");
    }

    fn submit(&mut self, plan: Plan) -> JobId {
        self.ask(Command::Submit(Submission {
            plan: Arc::new(plan),
            key: None,
            by: "admin".into(),
            chunks: Vec::new(),
        }));
        self.wait_until("a job is accepted", |world| world.users.pending.is_empty());
        *self.around.audit.known_jobs().last().expect("it was committed")
    }

    pub(crate) fn run_to_its_end(&mut self, plan: Plan) {
        let job = self.submit(plan);
        self.wait_until("the gangs have ended", |world| !world.around.audit.unfinished_jobs().contains(&job));
    }

    pub(crate) fn wait_until(&mut self, what: &str, mut holds: impl FnMut(&mut Self) -> bool) {
        let deadline_ms = self.around.agenda.now_ms + PATIENCE_MS;
        while !holds(self) {
            if self.around.agenda.now_ms >= deadline_ms {
                let jobs = self.around.audit.unfinished_jobs();
                jobs.iter().for_each(|job| self.ask(Command::Why(*job)));
                self.advance(ROUND_MS);
                panic!("it never came about that {what}; jobs {jobs:?} and requests {:?} are open", self.users.pending);
            }
            // Rounds are uneven, so that they cannot keep meeting the same timer.
            let round_ms = ROUND_MS + self.around.dice.roll(0..=100);
            self.advance(round_ms);
        }
    }

    /// Stops the namesakes, and brings every other worker back as it was. Says whether that is done.
    fn restore_workers(&mut self) -> bool {
        let (own, others) = self.workers.split_at_mut(self.fleet.len());
        // Workers of a pool that are sound may stay.
        let must_go = |(slot, it): &(usize, &mut Worker)| {
            !self.around.cloud.owns(*slot) || it.fails_everything || !it.is_settled()
        };
        let mut namesakes = Vec::from_iter((own.len()..).zip(others).filter(must_go).map(|(_, worker)| worker));
        namesakes.iter_mut().for_each(|worker| worker.stop(&mut self.around));
        for (worker, offer) in own.iter_mut().zip(&self.fleet) {
            (worker.offer, worker.fails_everything) = (offer.clone(), false);
            if !worker.is_settled() {
                worker.stop(&mut self.around);
                worker.start(None, &mut self.around);
            }
        }
        let nodes = self.around.store.stored().nodes;
        namesakes.iter().all(|worker| !worker.is_running())
            && own.iter().all(|worker| worker.is_settled() && nodes.iter().any(|node| worker.is_known_as(node)))
    }

    fn undo_admin_commands(&mut self) {
        self.ask(Command::Reload(Box::new(self.config.clone())));
        for node in self.around.store.stored().nodes {
            if node.drained {
                self.ask(Command::Node(node.name.clone(), NodeAction::Resume));
            }
            if !node.overrides.is_empty() {
                let zone = ("zone".into(), node.offer.labels.get("zone").cloned());
                self.ask(Command::Node(node.name, NodeAction::Label(vec![zone])));
            }
        }
        for job in self.around.audit.paused_jobs() {
            self.ask(Command::Steer(job, Box::new(Steer::Resume)));
        }
    }

    fn is_at_rest(&mut self) -> bool {
        let idle = |master: &Master| master.is_calm() && master.machines.is_idle();
        self.master.as_ref().is_some_and(idle) && self.users.pending.is_empty()
    }

    /// Cancels the groups that may rightly wait for ever, but only once every job that needs none of them has ended.
    fn cancel_hopeless_work(&mut self) {
        if !self.around.audit.runs_nothing() || !self.users.pending.is_empty() {
            return;
        }
        let (mut excused, mut cancels) = (BTreeSet::new(), Vec::new());
        for job in self.around.audit.unfinished_jobs() {
            let (plan, before) = (self.around.audit.plan(job), cancels.len());
            for group in plan.groups.iter().filter(|group| self.is_hopeless(&group.spec)) {
                let selection = Selection { group: Some(group.spec.name.clone()), tasks: None };
                cancels.push(Command::Steer(job, Box::new(Steer::Cancel(selection))));
            }
            if cancels.len() == before && plan.upstream_jobs().is_disjoint(&excused) {
                return;
            }
            excused.insert(job);
        }
        cancels.into_iter().for_each(|cancel| self.ask(cancel));
    }

    /// Whether no node could run it, or it may be tied to one that cannot.
    fn is_hopeless(&self, group: &GroupSpec) -> bool {
        if let Some(size) = group.needs.nodes {
            let mut limits = group.needs.limits.iter().map(|name| &self.config.limits[name]);
            return !could_hold_gang(&self.fleet, &group.needs)
                || limits.any(|it| it.per == Per::Node && it.max < size);
        }
        let mut fits = self.workers.iter().zip(&self.fleet).map(|(it, own)| could_hold(&it.name, own, &group.needs));
        if group.locality_wait_ms == Some(Span::FOREVER.ms) {
            !fits.all(|fits| fits) || !self.config.pools.is_empty()
        } else {
            !fits.any(|fits| fits)
        }
    }
}
