//! Clients that reach into attempts, and what becomes of their processes when they go.

use allot_common::{
    spec::Input,
    wire::exec::{Call, Exec, ExecId, Program},
};

use super::*;
use crate::executor::ExecNews::{self, Connected, Disconnected, Left, Settled};

const EXEC: ExecId = ExecId { attempt: AttemptId { job: JobId(1), group: 0, position: 0, number: 1 }, key: 0 };

fn guest() -> Exec {
    Exec { program: Some(Program::default()), ..Exec::default() }
}

/// A worker with one task, which is past staging.
fn bench(input: Option<Input>) -> Bench {
    let mut task = program(0);
    Arc::make_mut(&mut task.launch).input = input;
    let mut bench = Bench::running([task]);
    bench.measure(0, 0);
    bench
}

impl Bench {
    fn call(&mut self, exec: Exec) -> &mut Self {
        self.hear(ToWorker::Call(Arc::new(Call { secret: String::new(), attempt: id(0), exec })))
    }

    fn news(&mut self, news: ExecNews) -> &mut Self {
        self.take(Event::Exec(EXEC, news))
    }

    /// The names of the steps since the last look.
    fn steps(&mut self) -> String {
        let name = |step| String::from_iter(format!("{step:?}").chars().take_while(char::is_ascii_alphabetic));
        Vec::from_iter(self.exec_steps.drain(..).map(name)).join(" ")
    }
}

#[test]
fn a_repeated_call_reaches_the_same_process_and_a_resumed_one_never_starts_another() {
    let (mut bench, resumed) = (bench(None), Exec { resumes: Some(id(0)), ..guest() });
    assert_eq!(bench.call(resumed.clone()).steps(), "Refuse");
    assert_eq!(bench.call(guest()).call(guest()).news(Connected).pass(3600).steps(), "Open Reconnect");
    // Its last output is still to be had once the attempt has ended.
    bench.news(Settled).end(0, Outcome::Succeeded, false).news(Disconnected);
    assert_eq!(bench.pass(59).call(resumed.clone()).news(Connected).news(Left).steps(), "Reconnect Close");
    assert_eq!(bench.call(resumed).call(guest()).steps(), "Refuse Refuse");
}

#[test]
fn a_process_whose_client_stays_away_is_hung_up_on_and_then_killed() {
    let mut bench = bench(None);
    assert_eq!(bench.call(guest()).news(Connected).news(Disconnected).pass(59).steps(), "Open");
    assert_eq!(bench.pass(1).call(guest()).pass(9).steps(), "HangUp Refuse");
    assert_eq!(bench.pass(1).steps(), "Kill Close");
    assert_eq!(bench.signals, []);
}

#[test]
fn time_without_a_master_does_not_count_against_a_client() {
    let mut bench = bench(Some(Input::Pipe));
    bench.call(guest()).news(Connected).news(Disconnected);
    bench.take(Event::Heard(Err(Failure::new(FailureKind::Unreachable, "gone")))).pass(200);
    bench.take(Event::Dialled(Ok("master".into()))).hear(ToWorker::Terms(TERMS)).pass(59);
    assert_eq!((&*bench.steps(), &*bench.signals), ("Open", &[][..]));
    assert_eq!((&*bench.pass(1).steps(), &*bench.signals), ("HangUp", &[Control::Terminate][..]));
}

#[test]
fn a_task_takes_input_from_one_client_and_is_stopped_if_that_goes_before_the_end_of_it() {
    assert_eq!(bench(None).call(Exec::default()).steps(), "Refuse");
    for (news, signals) in [(Connected, &[Control::Terminate][..]), (Settled, &[])] {
        let mut bench = bench(Some(Input::Pipe));
        bench.call(Exec::default()).call(Exec { key: 1, ..Exec::default() }).news(Connected).pass(3600);
        assert_eq!(bench.news(news).news(Left).steps(), "Open Refuse Close");
        assert_eq!(bench.signals, signals);
    }
}
