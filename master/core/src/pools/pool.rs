//! One pool: how many machines it has, which of them leave, and backing off after failed starts.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    pools::{PoolConfig, node_name, parse_node_name},
    units::{Moment, Span},
    view::{PoolView, PoolWorker},
    wire::client::NodeAction,
};
use rustc_hash::FxHashSet;

use super::machine::{PoolMachine, Step, Turn, pause_ms};
use crate::{
    effects::{Effects, Outgoing},
    messages::{Action, Errand, Prospect, Survey},
    pool_record::{PoolRecord, Stage},
    record::Record,
};

/// `list` runs this often while the pool has machines, and sooner after a `stop`.
const LIST_PERIOD_MS: u64 = 30_000;
const SHORTEST_LIST_PERIOD_MS: u64 = 1000;
/// How many of its `start` and `stop` commands run at once.
const MOST_ERRANDS: usize = 16;

pub(super) struct Pool {
    name: String,
    /// If the config no longer has it, this has `max` 0, and after a restart no commands.
    config: Arc<PoolConfig>,
    is_configured: bool,
    machines: BTreeMap<u32, PoolMachine>,
    /// As last stored, but for `last_number` and `last_error`.
    record: PoolRecord,
    has_news: bool,
    /// How many rounds of starts have failed in a row, and until when it rests for that.
    failures: u32,
    rests_until_ms: u64,
    failed_start: String,
    is_listing: bool,
    listed_ms: Option<u64>,
}

impl Pool {
    pub(super) fn restore(now_ms: u64, name: String, config: Option<&PoolConfig>, record: PoolRecord) -> Self {
        let (is_configured, config) = (config.is_some(), Arc::new(config.cloned().unwrap_or_default()));
        let machines =
            record.machines.iter().map(|(number, stage)| (*number, PoolMachine::restore(now_ms, *stage, &config)));
        Self {
            name,
            is_configured,
            machines: machines.collect(),
            config,
            record,
            has_news: false,
            failures: 0,
            rests_until_ms: 0,
            failed_start: String::new(),
            is_listing: false,
            listed_ms: None,
        }
    }

    /// A reload ends a rest: whoever asked for it may have mended something.
    pub(super) fn configure(&mut self, config: Option<&PoolConfig>) {
        let retired = || PoolConfig { min: 0, max: Some(0), ..PoolConfig::clone(&self.config) };
        (self.config, self.is_configured) = (Arc::new(config.cloned().unwrap_or_else(retired)), config.is_some());
        self.rests_until_ms = 0;
    }

    pub(super) fn is_in_use(&self) -> bool {
        self.is_configured || !self.machines.is_empty()
    }

    fn count(&self, which: impl Fn(&PoolMachine) -> bool) -> u32 {
        self.machines.values().filter(|machine| which(machine)).count() as u32
    }

    fn staying(&self) -> u32 {
        self.count(|machine| machine.stage != Stage::Leaving)
    }

    /// How many more machines it may start. Those that are leaving still count.
    fn headroom(&self) -> u32 {
        self.config.most().saturating_sub(self.machines.len() as u32)
    }

    /// Whether all its room is taken by machines whose `stop` fails.
    fn is_clogged(&self) -> bool {
        self.count(PoolMachine::will_not_stop) >= self.config.most().max(1)
    }

    /// Acts on a survey, and says whether the placer's picture of the pool is now out of date.
    pub(super) fn review(
        &mut self,
        now_ms: u64,
        survey: &Survey,
        may_grow: bool,
        orders: &mut Vec<(String, NodeAction)>,
        effects: &mut Effects,
    ) -> bool {
        survey.nodes.keys().for_each(|number| self.adopt(now_ms, *number, Stage::Up));
        self.follow_nodes(now_ms, survey, effects);
        self.shrink(now_ms, survey);
        let mut actions = Vec::new();
        self.see_off(now_ms, survey, &mut actions, orders);
        if may_grow {
            self.grow(now_ms, survey.wanted, &mut actions);
        }
        if self.next_listing_ms().is_some_and(|at_ms| now_ms >= at_ms) {
            (self.is_listing, self.listed_ms) = (true, Some(now_ms));
            self.machines.values_mut().for_each(|machine| machine.on_listing_begun(now_ms));
            actions.push(Action::List);
        }
        let has_changed = self.save(effects);
        for action in actions {
            let errand = Errand { pool: self.name.clone(), config: self.config.clone(), action };
            effects.after_commit(Outgoing::Errand(Box::new(errand)));
        }
        has_changed
    }

    /// Counts a machine that bears one of its names: it has come late, or is from after the store's backup.
    fn adopt(&mut self, now_ms: u64, number: u32, stage: Stage) {
        self.machines.entry(number).or_insert_with(|| PoolMachine::new(now_ms, stage));
        self.record.last_number = self.record.last_number.max(number);
    }

    fn follow_nodes(&mut self, now_ms: u64, survey: &Survey, effects: &mut Effects) {
        let (needed, mut problems) = (FxHashSet::from_iter(&survey.needed), Vec::new());
        for (number, machine) in &mut self.machines {
            let node = survey.nodes.get(number);
            match machine.turn(now_ms, node, &self.config) {
                Some(Turn::Joined) => {
                    machine.enter(now_ms, Stage::Up);
                    match node.and_then(|node| node.shortfall) {
                        Some(lack) => {
                            problems.push((*number, format!("has {lack}; start it with $ALLOT_WORKER_FLAGS")))
                        }
                        None => (self.failures, self.rests_until_ms) = (0, 0),
                    }
                }
                Some(Turn::Failed(how)) => {
                    machine.enter(now_ms, Stage::Leaving);
                    problems.push((*number, how));
                }
                Some(Turn::Ended) => machine.enter(now_ms, Stage::Leaving),
                None => {}
            }
            machine.observe(now_ms, node, needed.contains(number));
        }
        for (number, how) in problems {
            self.fail_start(now_ms, format!("{} {how}", node_name(&self.name, number)), effects);
        }
    }

    /// Sends away those that are idle above `min`, and those above `max`: the idle and the new first.
    fn shrink(&mut self, now_ms: u64, survey: &Survey) {
        let mut staying = self.staying();
        let mut may_leave = Vec::from_iter(self.machines.iter_mut().rev());
        may_leave.retain(|(_, machine)| machine.stage != Stage::Leaving && !machine.is_in_the_making(now_ms));
        may_leave.sort_by_key(|(_, machine)| (machine.is_busy(), machine.stage == Stage::Up));
        for (number, machine) in may_leave {
            let is_spare = staying > self.config.min || survey.nodes.get(number).is_some_and(|node| node.drained);
            if staying > self.config.most() || (is_spare && machine.has_been_idle(now_ms, &self.config)) {
                machine.enter(now_ms, Stage::Leaving);
                staying -= 1;
            }
        }
    }

    fn see_off(
        &mut self,
        now_ms: u64,
        survey: &Survey,
        actions: &mut Vec<Action>,
        orders: &mut Vec<(String, NodeAction)>,
    ) {
        let mut errands = self.count(|machine| machine.has_errand) as usize;
        self.machines.retain(|number, machine| {
            let is_leaving = machine.stage == Stage::Leaving;
            match is_leaving.then(|| machine.leave(now_ms, survey.nodes.get(number), &self.config)).flatten() {
                Some(Step::Order(action)) => orders.push((node_name(&self.name, *number), action)),
                Some(Step::Stop) if errands < MOST_ERRANDS && !self.config.stop.is_empty() => {
                    (machine.has_errand, errands) = (true, errands + 1);
                    actions.push(Action::Stop(*number));
                }
                Some(Step::Drop) => return false,
                Some(Step::Stop) | None => {}
            }
            true
        });
    }

    fn grow(&mut self, now_ms: u64, wanted: u32, actions: &mut Vec<Action>) {
        let allowed = match self.failures {
            0 => (MOST_ERRANDS as u32).saturating_sub(self.count(|machine| machine.has_errand)),
            // One machine finds out whether the trouble is over.
            _ => u32::from(now_ms >= self.rests_until_ms && self.count(PoolMachine::is_coming) == 0),
        };
        let wanted = wanted.max(self.config.min.saturating_sub(self.staying()));
        for _ in 0..wanted.min(allowed).min(self.headroom()) {
            self.record.last_number += 1;
            let machine =
                self.machines.entry(self.record.last_number).or_insert(PoolMachine::new(now_ms, Stage::Starting));
            machine.has_errand = true;
            actions.push(Action::Start(self.record.last_number));
        }
    }

    pub(super) fn on_done(
        &mut self,
        now_ms: u64,
        action: Action,
        result: &Result<Vec<String>, String>,
        effects: &mut Effects,
    ) {
        match action {
            Action::Start(number) => {
                let Some(machine) = self.machines.get_mut(&number) else { return };
                machine.has_errand = false;
                // A `start` that failed may have made a machine all the same, so that is stopped.
                if machine.stage == Stage::Starting {
                    machine.enter(now_ms, if result.is_ok() { Stage::Booting } else { Stage::Leaving });
                }
                if let Err(error) = result {
                    self.fail_start(now_ms, format!("`start` of {} {error}", node_name(&self.name, number)), effects);
                }
            }
            Action::Stop(number) => {
                self.machines.get_mut(&number).into_iter().for_each(|it| it.on_stopped(now_ms, result.is_ok()));
                if let Err(error) = result {
                    self.note_error(now_ms, format!("`stop` of {} {error}", node_name(&self.name, number)), effects);
                }
            }
            Action::List => {
                self.is_listing = false;
                match result {
                    Ok(names) => self.on_listed(now_ms, names),
                    Err(error) => self.note_error(now_ms, format!("`list` {error}"), effects),
                }
            }
        }
        self.save(effects);
    }

    fn on_listed(&mut self, now_ms: u64, names: &[String]) {
        let own = names.iter().filter_map(|name| parse_node_name(name)).filter(|(pool, _)| *pool == self.name);
        let listed = FxHashSet::from_iter(own.map(|(_, number)| number));
        listed.iter().for_each(|number| self.adopt(now_ms, *number, Stage::Booting));
        self.machines.iter_mut().for_each(|(number, machine)| machine.on_listed(listed.contains(number)));
    }

    fn next_listing_ms(&self) -> Option<u64> {
        if self.is_listing || self.config.list.is_empty() {
            return None;
        }
        let Some(last_ms) = self.listed_ms else { return Some(0) };
        let stopped_ms = self.machines.values().filter_map(PoolMachine::awaits_listing_ms).max();
        let pause_ms = stopped_ms.map_or(LIST_PERIOD_MS, |stopped_ms| last_ms.saturating_sub(stopped_ms));
        (!self.machines.is_empty()).then(|| last_ms + pause_ms.clamp(SHORTEST_LIST_PERIOD_MS, LIST_PERIOD_MS))
    }

    /// Starts that fail during a rest are of the round that caused it.
    fn fail_start(&mut self, now_ms: u64, error: String, effects: &mut Effects) {
        if now_ms >= self.rests_until_ms {
            self.failures += 1;
            self.rests_until_ms = now_ms + pause_ms(self.failures);
        }
        self.failed_start = error.clone();
        self.note_error(now_ms, error, effects);
    }

    fn note_error(&mut self, now_ms: u64, error: String, effects: &mut Effects) {
        effects.now(Outgoing::Notice(format!("pool {}: {error}", self.name)));
        (self.record.last_error, self.has_news) = (Some((now_ms, error)), true);
    }

    /// Stores it if it has changed, and says whether it has.
    fn save(&mut self, effects: &mut Effects) -> bool {
        let machines = Vec::from_iter(self.machines.iter().map(|(number, machine)| (*number, machine.stage)));
        let has_changed = std::mem::take(&mut self.has_news) || machines != self.record.machines;
        if has_changed {
            self.record.machines = machines;
            effects.record(Record::Pool(self.name.clone(), Box::new(self.record.clone())));
        }
        has_changed
    }

    /// The times at which something may have to be done.
    pub(super) fn dues(&self) -> impl Iterator<Item = u64> {
        let of_machines = self.machines.values().flat_map(|machine| machine.dues(&self.config));
        of_machines.chain(self.next_listing_ms()).chain([self.rests_until_ms])
    }

    fn status(&self, now_ms: u64) -> String {
        let (coming, most) = (self.count(PoolMachine::is_coming), self.config.most());
        match () {
            _ if self.config.stop.is_empty() => {
                "has left the config; put it back with max 0, to stop its workers".into()
            }
            _ if !self.is_configured => "has left the config, and is stopping its workers".into(),
            _ if self.is_clogged() => format!("is at its max of {most}, with machines whose `stop` fails"),
            _ if now_ms < self.rests_until_ms => {
                format!("backs off for {} after a failure: {}", Span { ms: pause_ms(self.failures) }, self.failed_start)
            }
            _ if self.failures > 0 => format!("tries one worker at a time after a failure: {}", self.failed_start),
            _ if coming > 0 => format!("has {coming} worker{} on the way", if coming == 1 { "" } else { "s" }),
            _ if self.machines.len() as u32 >= most => format!("is at its max of {most}"),
            _ => "can grow".into(),
        }
    }

    pub(super) fn prospect(&self, now_ms: u64) -> Prospect {
        Prospect {
            name: self.name.clone(),
            config: self.config.clone(),
            coming: self
                .machines
                .iter()
                .filter(|(_, machine)| machine.is_coming())
                .map(|(number, _)| *number)
                .collect(),
            headroom: self.headroom(),
            is_failing: self.failures > 0 || self.is_clogged(),
            is_resting: now_ms < self.rests_until_ms,
            status: self.status(now_ms),
        }
    }

    pub(super) fn view(&self, now_ms: u64) -> PoolView {
        let (config, last_error) = (&self.config, self.record.last_error.clone());
        let worker =
            |(number, it): (&u32, &PoolMachine)| PoolWorker { name: node_name(&self.name, *number), state: it.state() };
        PoolView {
            name: self.name.clone(),
            cpus: config.cpus,
            mem: config.mem.map_or(0, |size| size.bytes),
            gpus: config.gpus,
            labels: config.labels.clone(),
            min: config.min,
            max: config.most(),
            status: self.status(now_ms),
            workers: self.machines.iter().map(worker).collect(),
            last_error_at: last_error.as_ref().map(|(ms, _)| Moment { ms: *ms }),
            last_error: last_error.map(|(_, error)| error),
            retry_at: (now_ms < self.rests_until_ms).then_some(Moment { ms: self.rests_until_ms }),
        }
    }
}
