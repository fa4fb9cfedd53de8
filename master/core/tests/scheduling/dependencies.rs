//! What waits for what, what is skipped, and what brings it back.

use allot_common::{
    plan::Selection,
    states::{
        JobState::{Cancelled, Failed, Succeeded},
        Reason,
    },
    wire::client::Steer,
};

use crate::farm::Farm;

fn retry() -> Steer {
    Steer::Retry { selection: Selection::default(), succeeded: false }
}

#[test]
fn after_waits_for_the_whole_job_and_after_each_for_one_task() {
    let mut farm = Farm::of(&["a 9"]);
    farm.submit("sleep = 10; array = '1-3%1'");
    let (whole, each) = (farm.submit("sleep = 1; after = 1"), farm.submit("sleep = 1; array = '2-4'; after_each = 1"));
    assert_eq!((farm.finish().starts(whole), farm.starts(each)), (vec![30.0], vec![20.0, 30.0, 30.0]));
}

#[test]
fn a_task_without_a_counterpart_waits_for_the_whole_upstream() {
    let mut farm = Farm::of(&["a 9"]);
    farm.submit("sleep = 10");
    let of_a_job = farm.submit("sleep = 1; array = '1-2'; after_each = 1");
    let of_a_group = farm.submit(
        "[[groups]]; name = 'odd'; sleep = 10; array = '1-3:2%1'
         [[groups]]; sleep = 1; array = '1-3'; after_each = 'odd'",
    );
    assert_eq!(farm.finish().starts(of_a_job), [10.0, 10.0]);
    assert_eq!(farm.starts(of_a_group)[2..], [10.0, 20.0, 20.0]);
}

#[test]
fn a_task_without_a_counterpart_is_skipped_by_any_failure_until_that_is_mended() {
    let mut farm = Farm::of(&["a 9"]);
    farm.fail_if(|_, task| (task.attempt.job.0, task.index, task.attempt.number) == (1, 1, 1));
    let (first, second) =
        (farm.submit("sleep = 1; array = '1-2'"), farm.submit("sleep = 1; array = '2-3'; after_each = 1"));
    assert_eq!((farm.finish().counts(second).succeeded, farm.counts(second).skipped), (1, 1));
    farm.steer(first, retry());
    assert_eq!(farm.finish().state(second), Succeeded);
}

#[test]
fn a_chunk_waits_for_every_task_that_covers_one_of_its_frames() {
    let mut farm = Farm::of(&["a 9"]);
    let job = farm.submit(
        "[[groups]]; name = 'render'; sleep = 10; frames = '1-10'; chunk = 4; max_parallel = 1
         [[groups]]; sleep = 1; frames = '1-10'; chunk = 3; after_each = 'render'",
    );
    assert_eq!(farm.finish().starts(job)[3..], [10.0, 20.0, 30.0, 30.0]);
}

#[test]
fn a_dependent_takes_the_slot_that_its_parent_left() {
    let mut farm = Farm::of(&["a 1"]);
    let chain = farm.submit("[[groups]]; name = 'a'; sleep = 1; [[groups]]; sleep = 1; after = 'a'");
    let later = farm.submit("sleep = 1");
    assert_eq!((farm.finish().starts(chain), farm.starts(later)), (vec![0.0, 1.0], vec![2.0]));
}

#[test]
fn retry_and_waive_bring_back_what_was_skipped_in_later_jobs_too() {
    for (steer, attempts) in [(retry(), 4), (Steer::Waive(Selection::default()), 3)] {
        let mut farm = Farm::of(&["a 9"]);
        farm.fail_if(|_, task| (task.attempt.job.0, task.index, task.attempt.number) == (1, 2, 1));
        let jobs = ["array = '1-3'", "array = '1-3'; after_each = 1", "after = 2"]
            .map(|job| farm.submit(&format!("sleep = 1; {job}")));
        farm.finish();
        assert_eq!(
            jobs.map(|job| (farm.state(job), farm.counts(job).skipped)),
            [(Failed, 0), (Failed, 1), (Failed, 1)]
        );
        farm.steer(jobs[0], steer);
        farm.finish();
        assert_eq!(jobs.map(|job| farm.state(job)), [Succeeded; 3]);
        assert_eq!(jobs.map(|job| farm.attempts(job).len()), [attempts, 3, 1]);
    }
}

#[test]
fn a_cancel_skips_dependents_until_it_is_retried() {
    let mut farm = Farm::of(&["a 1"]);
    let (first, second) = (farm.submit("sleep = 9"), farm.submit("sleep = 1; after = 1"));
    farm.at(1).steer(first, Steer::Cancel(Selection::default()));
    assert_eq!((farm.finish().state(first), farm.counts(second).skipped), (Cancelled, 1));
    farm.steer(first, retry());
    assert_eq!(farm.finish().starts(second), [10.0]);
}

#[test]
fn a_job_that_has_ended_decides_at_once() {
    let mut farm = Farm::of(&["a 2"]);
    farm.fail_if(|_, task| task.attempt.job.0 == 1);
    farm.submit("sleep = 1");
    farm.submit("sleep = 1");
    let jobs = [1, 2].map(|upstream| farm.finish().submit(&format!("sleep = 1; after = {upstream}")));
    assert_eq!((farm.finish().counts(jobs[0]).skipped, farm.state(jobs[1])), (1, Succeeded));
}

#[test]
fn after_any_and_after_failure_wait_for_the_very_end() {
    for fails in [false, true] {
        let mut farm = Farm::of(&["a 9"]);
        farm.fail_if(move |_, task| fails && (task.attempt.job.0, task.index) == (1, 1));
        farm.submit("sleep = 10; array = '1-2%1'");
        let [any, failure] = ["after_any", "after_failure"].map(|key| farm.submit(&format!("sleep = 1; {key} = 1")));
        assert_eq!(farm.at(15).why(failure), (Reason::Dependency, "waiting for the end of job 1".into()));
        assert_eq!(farm.finish().starts(any), [20.0]);
        let expected = if fails { (vec![20.0], 0) } else { (vec![], 1) };
        assert_eq!((farm.starts(failure), farm.counts(failure).skipped), expected);
    }
}

#[test]
fn after_start_waits_for_the_last_task_to_start() {
    let mut farm = Farm::of(&["a 9"]);
    farm.submit("sleep = 10; array = '1-2%1'");
    let follower = farm.submit("sleep = 1; after_start = 1");
    assert_eq!(farm.at(5).why(follower), (Reason::Dependency, "waiting for the start of job 1".into()));
    assert_eq!(farm.finish().starts(follower), [10.0]);
}

#[test]
fn with_either_the_first_dependency_that_is_met_is_enough() {
    let mut farm = Farm::of(&["a 9"]);
    farm.fail_if(|_, task| task.attempt.job.0 == 1);
    ["sleep = 5", "sleep = 10", "sleep = 20"].into_iter().for_each(|job| _ = farm.submit(job));
    let [met, broken, needless] = ["after = [1, 2, 3]", "after = 1; after_failure = 2", "after_failure = [2, 3]"]
        .map(|keys| farm.submit(&format!("sleep = 1; either = true; {keys}")));
    assert_eq!(farm.at(7).why(met), (Reason::Dependency, "waiting for job 1 or job 2 or job 3".into()));
    assert_eq!(farm.finish().starts(met), [10.0]);
    assert_eq!(
        [broken, needless].map(|job| (farm.state(job), farm.counts(job).skipped)),
        [(Failed, 1), (Succeeded, 1)]
    );
}

#[test]
fn after_failure_follows_a_cancel_and_a_second_run_that_fails() {
    let mut farm = Farm::of(&["a 9"]);
    farm.fail_if(|_, task| task.attempt.number == 2);
    let [cancelled, rerun] = ["sleep = 9"; 2].map(|job| farm.submit(job));
    let handlers = [1, 2].map(|upstream| farm.submit(&format!("sleep = 1; after_failure = {upstream}")));
    farm.at(1).steer(cancelled, Steer::Cancel(Selection::default()));
    assert_eq!((farm.finish().state(handlers[0]), farm.counts(handlers[1]).skipped), (Succeeded, 1));
    farm.steer(rerun, Steer::Retry { selection: Selection::default(), succeeded: true });
    assert_eq!(farm.finish().state(handlers[1]), Succeeded);
}

#[test]
fn a_handler_that_is_not_needed_does_not_fail_its_own_job() {
    for (fails, state, skipped) in [(false, Succeeded, 3), (true, Failed, 1)] {
        let mut farm = Farm::of(&["a 9"]);
        farm.fail_if(move |_, task| fails && task.group == "work");
        let job = farm.submit(
            "[[groups]]; name = 'work'; sleep = 1; [[groups]]; name = 'alert'; sleep = 1; after_failure = 'work'
             [[groups]]; sleep = 1; after = 'alert'; [[groups]]; sleep = 1; after_any = 'alert'
             [[groups]]; sleep = 1; after_failure = 'alert'",
        );
        let next = farm.submit("sleep = 1; after = 1");
        assert_eq!((farm.finish().state(job), farm.counts(job).skipped, farm.state(next)), (state, skipped, state));
    }
}

#[test]
fn a_job_that_is_not_needed_raises_no_alarm_until_it_is() {
    let mut farm = Farm::of(&["a 9"]);
    farm.fail_if(|_, task| (task.attempt.job.0, task.attempt.number) == (1, 2));
    let work = farm.submit("sleep = 1");
    let handler = farm.submit("sleep = 1; after_failure = 1");
    let followers = ["after_failure", "after", "after_each", "after_any"].map(|key| format!("sleep = 1; {key} = 2"));
    let early = followers.clone().map(|job| farm.submit(&job));
    let late = followers.map(|job| farm.finish().submit(&job));
    let ends = |farm: &mut Farm, jobs: [_; 4]| jobs.map(|job| (farm.finish().state(job), farm.counts(job).skipped));
    for jobs in [early, late] {
        assert_eq!(ends(&mut farm, jobs), [1, 1, 1, 0].map(|skipped| (Succeeded, skipped)));
    }
    assert_eq!((farm.state(handler), farm.counts(handler).skipped), (Succeeded, 1));

    farm.steer(work, Steer::Retry { selection: Selection::default(), succeeded: true });
    assert_eq!(ends(&mut farm, late), [1, 0, 0, 0].map(|skipped| (Succeeded, skipped)));
    assert_eq!(farm.counts(handler).succeeded, 1);
}

#[test]
fn a_handler_that_is_needed_and_cannot_run_fails() {
    let mut farm = Farm::of(&["a 9"]);
    farm.fail_if(|_, task| task.attempt.job.0 == 1);
    farm.submit("sleep = 1");
    let handler = farm.submit("sleep = 1; after_failure = 1; after = 1");
    assert_eq!(farm.finish().state(handler), Failed);
}

#[test]
fn a_job_waits_for_its_time_and_a_held_one_for_a_resume() {
    let mut farm = Farm::of(&["a 9"]);
    let jobs = ["begin = '1m'", "hold = true", "hold = true; begin = '90s'", "begin = '30s'"];
    let [timed, held, both, cancelled] = jobs.map(|keys| farm.at(5).submit(&format!("sleep = 1; {keys}")));
    assert_eq!((farm.at(10).why(timed).0, farm.why(held).0), (Reason::Begin, Reason::Paused));
    farm.steer(cancelled, Steer::Cancel(Selection::default()));
    [held, both].into_iter().for_each(|job| farm.at(20).steer(job, Steer::Resume));
    assert_eq!((farm.finish().first_starts([timed, held, both]), farm.starts(cancelled)), ([65.0, 20.0, 95.0], vec![]));
}
