//! When an attempt gets its `--signal`, SIGTERM and SIGKILL.

use std::sync::Arc;

use allot_common::{
    states::Outcome::{Cancelled, Lost, Preempted, Succeeded, TimedOut},
    wire::worker::{Assignment, ToWorker},
};

use super::{Bench, id, program, wanting};
use crate::{
    effects::{Event, StopCause},
    executor::{
        Control::{self, Doom, Kill, Terminate},
        Progress,
    },
};

/// Times are seconds.
fn task(ahead: Option<u64>, grace: Option<u64>, limit: Option<u64>) -> Assignment {
    let mut task = Assignment { time_limit_ms: limit.map(|limit| limit * 1000), ..program(0) };
    let launch = Arc::make_mut(&mut task.launch);
    launch.forewarning = ahead.map(|ahead| format!("USR1@{ahead}").parse().unwrap());
    launch.grace_ms = grace.map(|grace| grace * 1000);
    task
}

fn usr1() -> Control {
    Control::Signal("USR1".parse().unwrap())
}

/// What the executor is told, and when, if something happens at the 50th second.
fn course(task: Assignment, event: impl FnOnce(&mut Bench)) -> (Vec<(u64, Control)>, Bench) {
    let (mut bench, mut told, mut event) = (Bench::running([task]), Vec::new(), Some(event));
    bench.measure(0, 0);
    for second in 1..400 {
        bench.pass(1);
        event.take_if(|_| second == 50).into_iter().for_each(|event| event(&mut bench));
        told.extend(bench.signals.drain(..).map(|control| (second, control)));
    }
    (told, bench)
}

#[test]
fn a_warning_comes_once_before_the_time_limit_and_a_job_s_grace_is_bounded() {
    for (grace, killed) in [(None, 110), (Some(2), 102), (Some(150), 250), (Some(9999), 300)] {
        let (told, bench) = course(task(Some(30), grace, Some(100)), |_| {});
        assert_eq!((told, bench.outcomes()), (vec![(70, usr1()), (100, Terminate), (killed, Kill)], vec![TimedOut]));
    }
}

#[test]
fn a_preemption_and_a_worker_s_end_warn_as_far_as_the_grace_and_the_limit_allow() {
    let causes: [fn(&mut Bench); 2] = [
        |bench| _ = bench.hear(ToWorker::Stop(id(0), Preempted)).hear(ToWorker::Stop(id(0), Preempted)),
        |bench| _ = bench.take(Event::Stop(StopCause::Signal)),
    ];
    for cause in causes {
        for (task, expected) in [
            (task(Some(60), None, None), [(50, Doom), (50, usr1()), (59, Terminate), (60, Kill)]),
            (task(Some(60), Some(100), None), [(50, Doom), (50, usr1()), (110, Terminate), (150, Kill)]),
            (task(Some(60), Some(100), Some(80)), [(20, usr1()), (50, Doom), (80, Terminate), (150, Kill)]),
        ] {
            let (told, bench) = course(task, cause);
            assert_eq!((told, bench.outcomes()), (expected.to_vec(), vec![Preempted]));
        }
    }
}

#[test]
fn a_cancel_gives_no_warning_and_a_write_off_cuts_one_short() {
    let (told, _) = course(task(Some(20), None, Some(75)), |bench| _ = bench.hear(ToWorker::Stop(id(0), Cancelled)));
    assert_eq!(told, [(50, Terminate), (60, Kill)]);
    let both = |bench: &mut Bench| _ = bench.hear(ToWorker::Stop(id(0), Preempted)).hear(ToWorker::Stop(id(0), Lost));
    assert_eq!(course(task(Some(20), None, None), both).0, [(50, Doom), (50, usr1()), (50, Terminate), (60, Kill)]);
}

#[test]
fn a_setup_is_not_warned_and_a_program_that_starts_late_is() {
    let slow = || Bench::running([wanting("1", true, task(Some(30), None, Some(100)))]);
    assert_eq!(slow().hear(ToWorker::Stop(id(0), Preempted)).signals, [Terminate]);
    let mut bench = slow();
    assert_eq!(bench.pass(80).take(Event::Progress(Progress::SetUp(id(0)))).signals, []);
    assert_eq!(bench.measure(0, 0).signals, [usr1()]);
    assert_eq!(bench.end(0, Succeeded, false).outcomes(), [Succeeded]);
}
