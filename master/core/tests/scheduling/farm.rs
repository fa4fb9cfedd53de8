//! A simulated cluster with the words that scenarios are written in. Times are seconds.

use std::{cell::RefCell, collections::BTreeMap, rc::Rc, sync::Arc};

use allot_common::{
    config::Config,
    failure::Failure,
    ids::JobId,
    job_file,
    offer::Offer,
    options::Remote,
    plan::Plan,
    states::{Counts, JobState, Outcome, Reason},
    units::{Milli, Size},
    view::{AccountView, NodeView},
    wire::{
        client::{NodeAction, Steer},
        worker::{Assignment, FromWorker},
    },
};
use allot_core::{
    effects::{Answer, LinkId},
    history::PastAttempt,
    root::Command,
    sim::{Cluster, Fate},
};
pub(crate) use serde_json::json;

pub(crate) struct Farm {
    pub(crate) cluster: Cluster,
    links: BTreeMap<String, LinkId>,
    assignments: Rc<RefCell<Vec<Assignment>>>,
}

impl Farm {
    /// A master with this config, and a worker for each description that [`Self::join`] takes.
    pub(crate) fn new(config: serde_json::Value, nodes: &[&str]) -> Self {
        let cluster = Cluster::new(Config::parse(&config.to_string()).unwrap(), 1);
        let mut farm = Self { cluster, links: BTreeMap::new(), assignments: Rc::default() };
        farm.cluster.check_every_step();
        farm.script(|_, _, _| {});
        nodes.iter().for_each(|node| farm.join(node));
        farm
    }

    pub(crate) fn of(nodes: &[&str]) -> Self {
        Self::new(json!({}), nodes)
    }

    /// Starts a worker described like `gpu-a 16 gpus=2 mem=8G zone=west`: its name, cores, and the rest.
    pub(crate) fn join(&mut self, description: &str) {
        let words: Vec<&str> = description.split(' ').collect();
        let mut offer = Offer { cpus: words[1].parse().unwrap(), mem: 64 << 30, ..Offer::default() };
        for word in &words[2..] {
            match word.split_once('=').unwrap() {
                ("gpus", count) => offer.gpus = count.parse().unwrap(),
                ("mem", size) => offer.mem = size.parse::<Size>().unwrap().bytes,
                (key, value) => drop(offer.labels.insert(key.into(), value.into())),
            }
        }
        self.links.insert(words[0].into(), self.cluster.join(words[0], offer));
    }

    pub(crate) fn say(&mut self, node: &str, message: FromWorker) {
        self.cluster.say(self.links[node], message);
    }

    pub(crate) fn cut_off(&mut self, node: &str) {
        self.cluster.cut_off(self.links[node]);
    }

    /// Changes the fate of attempts from now on, given each one's node.
    pub(crate) fn script(&mut self, change: impl Fn(&str, &Assignment, &mut Fate) + 'static) {
        let assignments = self.assignments.clone();
        self.cluster.script(move |node, assignment| {
            let mut fate = Fate::success(assignment.sleep_ms);
            change(node, assignment, &mut fate);
            assignments.borrow_mut().push(assignment.clone());
            fate
        });
    }

    pub(crate) fn fail_if(&mut self, fails: impl Fn(&str, &Assignment) -> bool + 'static) {
        self.script(move |node, task, fate| {
            if fails(node, task) {
                fate.outcome = Outcome::Failed;
            }
        });
    }

    /// Submits a TOML job file in which `; ` also ends a line. Nothing is placed until [`Self::at`].
    pub(crate) fn try_submit(&mut self, job: &str) -> Result<(JobId, Vec<String>), Failure> {
        self.cluster.submit(Arc::new(Plan::new(job_file::parse(&job.replace("; ", "\n"), &Remote)?)?))
    }

    pub(crate) fn submit(&mut self, job: &str) -> JobId {
        self.try_submit(job).unwrap().0
    }

    /// Submits a job and places what can be placed.
    pub(crate) fn start(&mut self, job: &str) -> JobId {
        let id = self.submit(job);
        self.cluster.settle();
        id
    }

    /// Runs up to and including this moment.
    pub(crate) fn at(&mut self, seconds: impl Into<f64>) -> &mut Self {
        self.cluster.advance_to((seconds.into() * 1000.0).round() as u64);
        self.cluster.settle();
        self
    }

    /// Runs to the end, where nothing may be left waiting or booked.
    #[track_caller]
    pub(crate) fn finish(&mut self) -> &mut Self {
        self.cluster.run();
        assert!(self.cluster.machines().is_idle(), "work is left, or something is still booked");
        self
    }

    pub(crate) fn steer(&mut self, job: JobId, steer: Steer) {
        self.cluster.ask(Command::Steer(job, Box::new(steer))).unwrap();
    }

    pub(crate) fn act(&mut self, node: &str, action: NodeAction) {
        self.cluster.ask(Command::Node(node.into(), action)).unwrap();
    }

    pub(crate) fn reload(&mut self, config: serde_json::Value) -> Result<Answer, Failure> {
        self.cluster.ask(Command::Reload(Box::new(Config::parse(&config.to_string())?)))
    }

    pub(crate) fn state(&self, job: JobId) -> JobState {
        self.cluster.summary(job).unwrap().state
    }

    pub(crate) fn counts(&self, job: JobId) -> Counts {
        self.cluster.summary(job).unwrap().counts
    }

    pub(crate) fn running<const N: usize>(&self, jobs: [JobId; N]) -> [u32; N] {
        jobs.map(|job| self.counts(job).running)
    }

    /// A job's attempts, by group, task and number.
    pub(crate) fn attempts(&self, job: JobId) -> Vec<PastAttempt> {
        self.cluster.store().history().attempts.into_iter().filter(|attempt| attempt.job == job).collect()
    }

    /// The nodes of those attempts, with spaces between them.
    pub(crate) fn ran_on(&self, job: JobId) -> String {
        let nodes = self.cluster.store().history().nodes;
        self.attempts(job).iter().map(|attempt| &*nodes[attempt.node as usize].name).collect::<Vec<_>>().join(" ")
    }

    pub(crate) fn starts(&self, job: JobId) -> Vec<f64> {
        self.attempts(job).iter().map(|attempt| attempt.started_ms as f64 / 1000.0).collect()
    }

    pub(crate) fn first_starts<const N: usize>(&self, jobs: [JobId; N]) -> [f64; N] {
        jobs.map(|job| self.starts(job)[0])
    }

    /// How those that have ended did.
    pub(crate) fn outcomes(&self, job: JobId) -> Vec<Outcome> {
        self.attempts(job).iter().filter_map(|attempt| Some(attempt.end?.1)).collect()
    }

    /// The cores and devices that workers were told to give a job's attempts.
    pub(crate) fn grants(&self, job: JobId) -> Vec<(Milli, Vec<u32>)> {
        let assignments = self.assignments.borrow();
        assignments
            .iter()
            .filter(|task| task.attempt.job == job)
            .map(|task| (task.cpus, task.devices.clone()))
            .collect()
    }

    /// The one reason why a job's tasks wait, and its detail.
    #[track_caller]
    pub(crate) fn why(&mut self, job: JobId) -> (Reason, String) {
        let Ok(Answer::Why(mut reasons)) = self.cluster.ask(Command::Why(job)) else { panic!("job {job} has ended") };
        assert_eq!(reasons.len(), 1, "{reasons:?}");
        reasons.pop().map(|why| (why.reason, why.detail)).unwrap()
    }

    pub(crate) fn node(&mut self, name: &str) -> NodeView {
        let Ok(Answer::Nodes(nodes)) = self.cluster.ask(Command::Nodes) else { unreachable!() };
        nodes.into_iter().find(|node| node.name == name).unwrap()
    }

    pub(crate) fn account(&mut self, name: &str) -> AccountView {
        let Ok(Answer::Accounts(accounts)) = self.cluster.ask(Command::Accounts) else { unreachable!() };
        accounts.into_iter().find(|account| account.name == name).unwrap()
    }
}
