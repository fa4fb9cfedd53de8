//! The session on simulated time, with the real executor of sleeps and a record of what any other is told.

mod execs;
mod signals;

use std::{sync::Arc, time::Duration};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::{AttemptId, JobId},
    spec::Launch,
    states::{Outcome, Phase},
    wire::worker::{Assignment, Consumption, Ending, FromWorker, Load, Reading, Report, Seat, Terms, ToWorker},
};

use crate::{
    Profile, Session,
    effects::{Effect, Event},
    executor::{Conclusion, Control, ExecStep, Executor, Instruction, Progress},
    sleep::Sleeps,
    spool::MemorySpool,
    time::{Uptime, earliest},
};

const FOREVER_MS: u64 = 1 << 40;
pub(crate) const TERMS: Terms = Terms {
    serial: 1,
    lease_ms: FOREVER_MS,
    heartbeat_ms: FOREVER_MS,
    silence_ms: FOREVER_MS,
    grace_ms: 10_000,
    max_grace_ms: 200_000,
};

fn id(position: u32) -> AttemptId {
    AttemptId { job: JobId(1), group: 0, position, number: 1 }
}

fn program(position: u32) -> Assignment {
    Assignment::of(id(position), Arc::new(Launch { command: vec!["x".into()], ..Launch::default() }))
}

fn sleep(position: u32, sleep_ms: u64) -> Assignment {
    Assignment { sleep_ms, ..Assignment::of(id(position), Arc::default()) }
}

fn wanting(value: &str, setup: bool, mut task: Assignment) -> Assignment {
    Arc::make_mut(&mut task.launch).setup = setup.then(|| "install".into());
    Assignment { provision: [("v".into(), value.into())].into(), ..task }
}

struct Bench {
    session: Session<MemorySpool>,
    sleeps: Sleeps,
    now: Uptime,
    /// Each program's position, and whether it ran its setup.
    started: Vec<(u32, bool)>,
    signals: Vec<Control>,
    exec_steps: Vec<ExecStep>,
    endings: Vec<Ending>,
    readings: Vec<Reading>,
    staged: u32,
    returned: Vec<AttemptId>,
    /// How many frames of reports it sent.
    frames: usize,
    exited: bool,
}

impl Bench {
    fn dialled(profile: Profile) -> Self {
        let session = Session::new(Uptime::ZERO, profile, MemorySpool::default()).unwrap();
        let (sleeps, started, signals, exec_steps, endings, readings, returned, frames) = Default::default();
        let mut bench = Self {
            session,
            sleeps,
            now: Uptime::ZERO,
            started,
            signals,
            exec_steps,
            endings,
            readings,
            staged: 0,
            returned,
            frames,
            exited: false,
        };
        bench.settle(Vec::new()).take(Event::Dialled(Ok("master".into())));
        bench
    }

    fn running(tasks: impl IntoIterator<Item = Assignment>) -> Self {
        let mut bench = Self::dialled(Profile::default());
        bench.hear(ToWorker::Terms(TERMS)).hear(ToWorker::Start(tasks.into_iter().collect()));
        bench
    }

    fn take(&mut self, event: Event) -> &mut Self {
        self.settle(vec![event])
    }

    fn hear(&mut self, message: ToWorker) -> &mut Self {
        self.take(Event::Heard(Ok(message)))
    }

    fn measure(&mut self, position: u32, bytes: u64) -> &mut Self {
        let used = Some(Consumption { peak_mem: bytes, cpu_us: 0 });
        self.take(Event::Progress(Progress::Measured(
            Reading { attempt: id(position), phase: Phase::Running, used },
            bytes,
        )))
    }

    fn end(&mut self, position: u32, outcome: Outcome, signalled: bool) -> &mut Self {
        let conclusion = Conclusion { signalled, ..Conclusion::of(Ending::plain(outcome, 0)) };
        self.take(Event::Progress(Progress::Ended(id(position), conclusion)))
    }

    fn pass(&mut self, seconds: u64) -> &mut Self {
        let until = self.now + Duration::from_secs(seconds);
        while let Some(due) =
            earliest([self.session.next_due(), self.sleeps.next_due()]).filter(|due| *due <= until && !self.exited)
        {
            self.now = self.now.max(due);
            self.settle(Vec::new());
        }
        self.now = until;
        self
    }

    fn settle(&mut self, mut events: Vec<Event>) -> &mut Self {
        let (mut effects, mut progress) = (Vec::new(), Vec::new());
        while !self.exited {
            self.sleeps.keep_time(self.now, &mut progress);
            events.extend(progress.drain(..).map(Event::Progress));
            events.drain(..).for_each(|event| self.session.handle(self.now, event, &mut effects));
            self.session.turn(self.now, Load::default, &mut effects);
            if effects.is_empty() {
                break;
            }
            effects.drain(..).for_each(|effect| events.extend(self.carry_out(effect, &mut progress)));
        }
        self
    }

    fn carry_out(&mut self, effect: Effect, progress: &mut Vec<Progress>) -> Option<Event> {
        match effect {
            Effect::Execute(Instruction::Start(start)) if self.sleeps.takes(&start) => {
                self.sleeps.start(self.now, start, progress)
            }
            Effect::Execute(Instruction::Start(start)) => self.started.push((start.task.attempt.position, start.setup)),
            Effect::Execute(Instruction::Steer(attempt, control)) => {
                self.signals.extend((control != Control::Release).then_some(control));
                self.sleeps.steer(self.now, attempt, control, progress);
            }
            Effect::Execute(Instruction::Exec(_, step)) => self.exec_steps.push(step),
            Effect::Send(message) => match Arc::unwrap_or_clone(message) {
                FromWorker::Readings(readings) => self.readings.extend(readings),
                FromWorker::Staged(..) => self.staged += 1,
                FromWorker::Returned(ids) => self.returned.extend(ids),
                FromWorker::Reports(reports) => {
                    self.endings.extend(reports.iter().filter_map(Report::result).map(|(_, ending)| ending.clone()));
                    self.frames += 1;
                    return Some(Event::Heard(Ok(ToWorker::Ack)));
                }
                _ => {}
            },
            Effect::Sweep => return Some(Event::Swept),
            Effect::Exit(_) => self.exited = true,
            _ => {}
        }
        None
    }

    fn outcomes(&self) -> Vec<Outcome> {
        self.endings.iter().map(|ending| ending.outcome).collect()
    }
}

#[test]
fn a_stop_is_a_request_and_after_the_grace_period_a_kill_and_its_first_reason_stands() {
    let mut bench = Bench::running([Assignment { time_limit_ms: Some(1000), ..program(0) }]);
    assert_eq!(bench.pass(1).hear(ToWorker::Stop(id(0), Outcome::Cancelled)).pass(9).signals, [Control::Terminate]);
    assert_eq!(bench.pass(1).signals, [Control::Terminate, Control::Kill]);
    assert_eq!(bench.end(0, Outcome::Succeeded, true).outcomes(), [Outcome::TimedOut]);
}

#[test]
fn an_attempt_that_ended_before_its_signal_keeps_its_result() {
    let mut bench = Bench::running([program(0)]);
    bench.hear(ToWorker::Stop(id(0), Outcome::Cancelled)).end(0, Outcome::Succeeded, false);
    assert_eq!(bench.outcomes(), [Outcome::Succeeded]);
}

#[test]
fn an_attempt_that_never_starts_and_that_no_kill_ends_is_reported_once() {
    let mut bench = Bench::running([program(0), program(1)]);
    assert_eq!(bench.measure(1, 0).pass(320).outcomes(), [Outcome::NotStarted]);
    assert!(bench.endings[0].message.as_ref().unwrap().contains("stuck in the kernel"));
    assert_eq!(bench.end(0, Outcome::Failed, true).endings.len(), 1);
}

#[test]
fn tidying_up_does_not_count_against_the_time_limit() {
    let mut bench = Bench::running([Assignment { time_limit_ms: Some(1000), ..program(0) }]);
    let reading = Reading { attempt: id(0), phase: Phase::Fetching, used: None };
    bench.take(Event::Progress(Progress::Measured(reading, 0))).pass(60).end(0, Outcome::Succeeded, false);
    assert_eq!(bench.outcomes(), [Outcome::Succeeded]);
}

#[test]
fn sleeps_end_on_time_or_at_their_limit() {
    let limited = |task, ms| Assignment { time_limit_ms: Some(ms), ..task };
    let mut bench = Bench::running([sleep(0, 0), limited(sleep(1, 3000), 2000), limited(sleep(2, 1000), 1000)]);
    assert_eq!(bench.pass(5).outcomes(), [Outcome::Succeeded, Outcome::Succeeded, Outcome::TimedOut]);
    assert_eq!(Vec::from_iter(bench.endings.iter().map(|ending| ending.ran_ms)), [0, 1000, 2000]);
}

#[test]
fn an_attempt_past_its_memory_is_killed_at_once_and_keeps_its_peak() {
    let mut bench = Bench::running([Assignment { mem: 100, ..program(0) }]);
    assert_eq!(bench.measure(0, 100).signals, []);
    assert_eq!(bench.measure(0, 101).signals, [Control::Kill]);
    assert_eq!(bench.end(0, Outcome::Failed, true).outcomes(), [Outcome::OutOfMemory]);
    assert_eq!(bench.endings[0].used.unwrap().peak_mem, 101);
}

#[test]
fn the_master_hears_of_phases_but_not_those_of_a_short_attempt() {
    let mut bench = Bench::running([program(0), program(1)]);
    bench.end(1, Outcome::Succeeded, false).pass(1).measure(0, 5).pass(1);
    bench.hear(ToWorker::Stop(id(0), Outcome::Cancelled)).pass(1);
    let heard = Vec::from_iter(bench.readings.iter().map(|reading| (reading.attempt.position, reading.phase)));
    assert_eq!(heard, [(0, Phase::Staging), (0, Phase::Running), (0, Phase::Stopping)]);
}

#[test]
fn a_setup_runs_once_for_all_that_want_it_and_again_if_it_fails() {
    let mut bench = Bench::running((0..3).map(|position| wanting("1", true, program(position))));
    assert_eq!(bench.end(0, Outcome::NotStarted, false).started, [(0, true), (1, true)]);
    assert!(bench.endings[0].setup_failed);
    assert_eq!(bench.take(Event::Progress(Progress::SetUp(id(1)))).started[2..], [(2, false)]);
}

#[test]
fn a_value_that_was_only_claimed_is_still_installed() {
    let mut bench = Bench::running([wanting("1", false, program(0)), wanting("1", true, program(1))]);
    bench.take(Event::Progress(Progress::SetUp(id(1))));
    bench.hear(ToWorker::Start(vec![wanting("2", false, program(2)), wanting("2", true, program(3))]));
    assert_eq!(bench.started, [(0, false), (1, true), (2, false), (3, true)]);
}

#[test]
fn a_sleep_begins_when_its_setup_has_ended() {
    let mut bench = Bench::running([wanting("1", true, sleep(0, 2000))]);
    bench.pass(3).take(Event::Progress(Progress::SetUp(id(0)))).end(0, Outcome::Succeeded, false).pass(9);
    assert_eq!((bench.outcomes(), bench.endings[0].ran_ms), (vec![Outcome::Succeeded], 5000));
}

#[test]
fn waiting_for_a_namesake_s_lease_is_not_idling() {
    let mut bench = Bench::dialled(Profile { idle_timeout: Some(Duration::from_secs(10)), ..Profile::default() });
    for _ in 0..30 {
        bench.hear(ToWorker::Refused { reason: "namesake".into(), try_again: true }).pass(2);
        assert!(!bench.take(Event::Dialled(Ok("master".into()))).exited);
    }
    assert!(bench.take(Event::Heard(Err(Failure::new(FailureKind::Unreachable, "gone")))).pass(15).exited);
}

#[test]
fn a_member_waits_for_its_gang_however_long_and_tells_each_master_so() {
    let seat = Some(Box::new(Seat { rank: 0, held: false, peers: Vec::new() }));
    let mut bench = Bench::running([Assignment { seat, ..sleep(0, 5000) }]);
    assert_eq!((bench.pass(3600).staged, bench.outcomes()), (1, vec![]));
    bench.take(Event::Heard(Err(Failure::new(FailureKind::Unreachable, "gone")))).pass(60);
    bench.take(Event::Dialled(Ok("master".into()))).hear(ToWorker::Terms(TERMS));
    bench.hear(ToWorker::Go(id(0), 9)).pass(3).hear(ToWorker::Go(id(0), 9)).pass(2);
    assert_eq!((bench.staged, bench.outcomes(), bench.signals), (2, vec![Outcome::Succeeded], vec![Control::Go(9)]));
}

#[test]
fn a_successor_starts_only_after_a_success_in_its_group_and_the_rest_can_be_recalled() {
    let stranger = Assignment { attempt: AttemptId { group: 1, ..id(9) }, ..sleep(9, 500) };
    let mut bench = Bench::running([program(0), program(1), stranger]);
    bench.hear(ToWorker::Queue((2..5).map(program).collect())).pass(1).end(0, Outcome::Failed, false);
    assert_eq!(bench.started.len(), 2);
    assert_eq!(bench.end(1, Outcome::Succeeded, false).started[2..], [(2, false)]);
    assert_eq!(bench.hear(ToWorker::Recall).returned, [id(3), id(4)]);
    assert_eq!(bench.end(2, Outcome::Succeeded, false).started.len(), 3);
}

#[test]
fn results_that_free_no_room_share_a_frame() {
    let mut bench = Bench::running([sleep(0, 1)]);
    bench.hear(ToWorker::Queue((1..100).map(|position| sleep(position, 1)).collect())).pass(1);
    assert_eq!(bench.endings.len(), 100);
    assert!((10..20).contains(&bench.frames), "{} frames", bench.frames);
}
