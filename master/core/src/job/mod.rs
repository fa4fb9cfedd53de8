//! The JobGroup machine: one job's tasks, their dependencies, retries, and where each ran.

mod attempts;
mod calls;
mod checkpoint;
mod counterparts;
mod dependencies;
mod interruptions;
mod links;
mod locality;
mod mirror;
mod openness;
mod references;
mod steering;
mod sweeper;
mod unneeded;
mod upstream;

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    mem,
    ops::Range,
    sync::Arc,
};

use allot_common::{
    ids::JobId,
    layout::Positions,
    plan::{Group, Plan},
    spec::Upstream,
    states::{Counts, JobState},
};
use rangemap::RangeMap;
use rustc_hash::FxHashMap;

use self::{
    mirror::Mirror,
    openness::Calls,
    references::{Gate, Referrers},
    sweeper::Sweeper,
};
pub use crate::messages::{Directive, JobMessage};
use crate::{
    effects::{Alarm, Effects, Machine, Outgoing},
    messages::{
        AccountMessage, Answer, Change, Ended, Interest, JobHeader, JobReport, Message, News, RootMessage, Ticket,
        TrackChange, Work,
    },
    record::{Attempt, Record, Setbacks, Summary},
    settings::AccountId,
    spans::Spans,
    track::{Overall, Track},
};

/// One job.
pub struct JobGroup {
    header: JobHeader,
    plan: Arc<Plan>,
    submitted_ms: u64,
    finished_ms: Option<u64>,
    groups: Vec<GroupState>,
    counts: Counts,
    /// The jobs that it refers to. A finished job that is only asked about follows none, and has none here.
    mirrors: BTreeMap<JobId, Box<Mirror>>,
    /// The groups that refer to each of those, and to each of its own.
    referrers: FxHashMap<Upstream, Referrers>,
    begun: bool,
    /// The groups that are not yet among the referrers, though it has begun.
    untied: Range<u32>,
    /// How many of the mirrors are still empty.
    unheard: usize,
    /// Directives that wait until every upstream job has been heard from, or until some long work is over.
    deferred: VecDeque<Directive>,
    /// The command that is under way, if it takes more than one step.
    sweeper: Option<Box<Sweeper>>,
    /// Whether the last step left untied groups or marked tasks for the next.
    is_behind: bool,
    /// Whether a slice of that work, or of the sweep, is on its way round the ring.
    awaits_lap: bool,
    unsaved_give_ups: u32,
    /// Its groups by their frames, once a job follows it task by task.
    by_frames: Option<Box<Spans>>,
    /// How many tasks the signal that is under way has not reached, and one cause.
    unreached: Option<(u32, String)>,
    /// How closely other jobs follow this one.
    interest: Option<Interest>,
    revived: bool,
    told: Option<Summary>,
    /// How it stands as a whole, as its followers know it.
    published: Overall,
    /// When it is to begin, until it has.
    begins_ms: Option<u64>,
    alarm: Alarm,
    /// The groups that are skipped because all went well.
    unneeded: BTreeSet<u32>,
    /// How many tasks of those are skipped.
    excused: u32,
    /// What only a job of calls has.
    calls: Option<Box<Calls>>,
    step: Step,
}

struct GroupState {
    track: Track,
    /// The number of each task's last attempt that has ended.
    heard: RangeMap<u32, u32>,
    /// Cancelled tasks that are still out in the ring.
    doomed: Positions,
    /// Those whose running attempts are being requeued.
    requeuing: Positions,
    setbacks: RangeMap<u32, Setbacks>,
    gate: Gate,
}

impl GroupState {
    fn new(group: &Group) -> Self {
        Self {
            track: Track::new(group.layout.clone()),
            heard: RangeMap::new(),
            doomed: Positions::new(),
            requeuing: Positions::new(),
            setbacks: RangeMap::new(),
            gate: Gate::default(),
        }
    }
}

/// What the message at hand has led to so far.
#[derive(Default)]
struct Step {
    started: Vec<Attempt>,
    ended: Vec<Ended>,
    changes: Vec<Change>,
    /// Tasks whose dependencies must be looked at again, by group.
    dirty: BTreeMap<u32, Positions>,
    /// Groups that have reached their `max_failures`.
    given_up: BTreeSet<u32>,
    published: Vec<TrackChange>,
    checkpoint: bool,
    revived: bool,
    handled: u32,
    submit: Option<Ticket>,
    echo: Option<(Ticket, u32)>,
    reply: Option<(Ticket, Answer)>,
}

impl Machine for JobGroup {
    type Message = JobMessage;

    fn handle(&mut self, now_ms: u64, message: JobMessage, effects: &mut Effects) {
        match message {
            JobMessage::Directive(directive) => self.obey(directive, effects),
            JobMessage::Started(attempts) => self.on_started(attempts),
            JobMessage::Ended(endings) => self.on_ended(endings, effects),
            JobMessage::Withdrawn(group_id, positions) => self.on_withdrawn(group_id, &positions),
            JobMessage::Returned(node, group_id, positions, spent) => {
                self.on_returned(node, group_id, &positions, &spent)
            }
            JobMessage::Proceed => {
                self.awaits_lap = false;
                self.tie(effects);
                self.sweep(effects)
            }
            JobMessage::Unreached(tasks, cause) => self.unreached.get_or_insert((0, cause)).0 += tasks,
            JobMessage::Echo(ticket, tasks) => {
                self.step.handled += 1;
                self.step.reply = Some((ticket, self.answer(tasks)));
            }
        }
        self.conclude(now_ms, effects);
        while self.is_informed()
            && !self.is_behind
            && self.sweeper.is_none()
            && let Some(directive) = self.deferred.pop_front()
        {
            self.obey(directive, effects);
            self.conclude(now_ms, effects);
        }
    }
}

impl JobGroup {
    /// A job none of whose tasks has run.
    pub(crate) fn new(id: JobId, account: AccountId, plan: Arc<Plan>, submitted_ms: u64) -> Self {
        let mut counts = Counts::default();
        let groups = plan.groups.iter().map(|group| {
            counts.blocked += group.layout.count();
            GroupState::new(group)
        });
        Self {
            header: JobHeader { id, account, priority: plan.priority, paused: plan.arrangements.hold },
            groups: groups.collect(),
            counts,
            begins_ms: plan.arrangements.begin.map(|begin| begin.after(submitted_ms)),
            alarm: Alarm::default(),
            unneeded: BTreeSet::new(),
            excused: 0,
            calls: plan.takes_calls().then(Box::default),
            plan,
            submitted_ms,
            finished_ms: None,
            mirrors: BTreeMap::new(),
            begun: false,
            untied: 0..0,
            unheard: 0,
            deferred: VecDeque::new(),
            sweeper: None,
            is_behind: false,
            awaits_lap: false,
            unsaved_give_ups: 0,
            by_frames: None,
            unreached: None,
            referrers: FxHashMap::default(),
            interest: None,
            revived: false,
            told: None,
            published: Overall::of(counts),
            step: Step::default(),
        }
    }

    pub(crate) fn header(&self) -> JobHeader {
        self.header
    }

    fn obey(&mut self, directive: Directive, effects: &mut Effects) {
        if matches!(directive, Directive::Begin(_) | Directive::Steer(..)) {
            self.begin(effects);
        }
        match directive {
            Directive::Begin(ticket) => self.step.submit = self.step.submit.or(ticket),
            Directive::News(upstream, news) => self.on_news(upstream, &news),
            directive if !self.is_informed() || self.is_behind => return self.deferred.push_back(directive),
            Directive::Steer(..) if self.sweeper.is_some() => return self.deferred.push_back(directive),
            Directive::Steer(ticket, steer) => {
                return self
                    .steer(ticket, *steer, effects)
                    .unwrap_or_else(|failure| self.refuse(ticket, failure, effects));
            }
            Directive::Extend(ticket, extension) => {
                if let Err(failure) = self.extend(ticket, *extension, effects) {
                    effects.refuse(ticket, failure);
                }
            }
            Directive::Inspect(ticket) | Directive::Attend(ticket) => {
                if matches!(directive, Directive::Attend(_)) {
                    self.hear_client();
                }
                let states = self.groups.iter().map(|group| group.track.states.clone()).collect();
                effects.tell(ticket, Answer::States(self.plan.clone(), states));
            }
            Directive::Why(ticket) => self.step.changes.push(Change::Why(ticket, self.why_blocked())),
            Directive::Watch(watcher, frames) => self.on_watch(watcher, frames, effects),
        }
        self.step.handled += 1;
    }

    /// Draws the consequences of a message, and sends them on. Records go first.
    fn conclude(&mut self, now_ms: u64, effects: &mut Effects) {
        self.give_up();
        self.keep_time(now_ms, effects);
        self.await_client(now_ms, effects);
        if self.is_informed() {
            self.evaluate_dirty(now_ms);
        }
        self.is_behind = !self.untied.is_empty() || self.is_informed() && !self.step.dirty.is_empty();
        let finished =
            self.counts.unfinished() == 0 && !self.is_open() && (!self.is_behind || self.finished_ms.is_some());
        let has_just_ended = finished && self.finished_ms.is_none();
        if finished != self.finished_ms.is_some() {
            self.finished_ms = finished.then_some(now_ms);
            self.header.paused &= !finished;
            self.step.checkpoint = true;
        }
        let step = self.take_step();
        // A sweep's first checkpoint is the cause of all that its slices do.
        let is_saved = self.revived && self.sweeper.is_some();
        self.revived |= step.revived;
        let (id, summary, overall) = (self.header.id, self.summary(), self.overall());
        if step.checkpoint || step.revived && !is_saved {
            self.unsaved_give_ups = 0;
            effects.record(Record::Checkpoint(id, Box::new(self.checkpoint()), summary));
        }
        if has_just_ended && !self.plan.arrangements.notify.is_empty() {
            effects.record(Record::Notices(id, self.plan.arrangements.notify.clone()));
        }
        if self.told.replace(summary) != Some(summary) {
            effects.after_commit(Outgoing::Progress(id, summary));
        }
        let moved = mem::replace(&mut self.published, overall) != overall;
        if self.interest.is_some() && (moved || !step.published.is_empty()) {
            let frames = step.published.iter().filter_map(|change| self.frames_of(change)).collect();
            effects.send(Message::Root(RootMessage::Publish(
                id,
                None,
                Arc::new(News::Update { overall, moved, changes: step.published, frames }),
            )));
        }
        let mut work = Work { job: self.header, started: step.started, ended: step.ended, changes: step.changes };
        work.changes.extend(step.echo.map(|(ticket, tasks)| Change::Echo(ticket, tasks)));
        if finished && (step.checkpoint || work.concerns_placer()) {
            self.referrers.values_mut().flat_map(|it| &mut it.near).for_each(|near| near.introduced = false);
            work.changes.push(Change::Retire);
        }
        if work.concerns_placer() || !work.started.is_empty() {
            effects.send(Message::Account(self.header.account, AccountMessage::Work(work)));
        }
        if step.handled > 0 || step.revived || step.reply.is_some() || finished {
            let report = JobReport {
                handled: step.handled,
                finished: finished && self.is_informed() && !self.is_behind && self.sweeper.is_none(),
                revived: step.revived,
                reply: step.reply,
            };
            effects.send(Message::Root(RootMessage::Report(id, Box::new(report))));
        }
    }

    /// What is to be sent on now. Until the marked tasks have all been looked at, no directive counts as handled.
    fn take_step(&mut self) -> Step {
        let mut step = mem::take(&mut self.step);
        if !step.dirty.is_empty() {
            self.step.dirty = mem::take(&mut step.dirty);
        }
        if self.is_behind {
            (self.step.handled, self.step.submit) = (mem::take(&mut step.handled), step.submit.take());
        }
        step.changes.extend(step.submit.map(|ticket| Change::Vet(ticket, self.plan.clone())));
        if (self.is_behind || self.begun && self.sweeper.is_some()) && !mem::replace(&mut self.awaits_lap, true) {
            step.changes.push(Change::Proceed);
        }
        step
    }

    /// Lets its tasks go once its time has come.
    fn keep_time(&mut self, now_ms: u64, effects: &mut Effects) {
        match self.begins_ms.filter(|_| self.begun) {
            Some(at_ms) if now_ms < at_ms => {
                self.alarm.set(at_ms, Message::Root(RootMessage::Due(self.header.id)), effects)
            }
            Some(_) => {
                self.begins_ms = None;
                self.step.dirty.extend((0..).zip(self.groups.iter().map(|group| group.track.all())));
            }
            None => {}
        }
    }

    fn summary(&self) -> Summary {
        let counts = self.counts;
        let state = match self.finished_ms {
            Some(_) if counts.failed + self.missed() > 0 => JobState::Failed,
            Some(_) if counts.cancelled > 0 => JobState::Cancelled,
            Some(_) => JobState::Succeeded,
            None if self.header.paused => JobState::Paused,
            None if counts.running > 0 => JobState::Running,
            None => JobState::Waiting,
        };
        Summary { state, priority: self.header.priority, finished_ms: self.finished_ms, counts }
    }
}
