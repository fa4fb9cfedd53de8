//! Whole simulations, small enough to work out by hand.

use allot_common::{job_file, options::Remote, states::Outcome};

use super::*;
use crate::load::LoadOptions;

fn simulate(workload: &Workload, config: &str) -> Result<Simulation, Failure> {
    let config = Config::parse(config).unwrap();
    workload.simulate(&config, config.policy, 1)
}

/// Rows of submit time, run time, allocated cores, requested cores and limit.
fn trace(rows: &[[i32; 5]]) -> String {
    let row = |[submit, run, allocated, requested, limit]: &[i32; 5]| {
        format!(" 1 {submit} -1 {run} {allocated} 0.5 -1 {requested} {limit}{}\n", " -1".repeat(9))
    };
    format!("; Note: café\n\n{}", rows.iter().map(row).collect::<String>())
}

fn job(text: &str) -> JobSpec {
    job_file::parse(&text.replace("; ", "\n"), &Remote).unwrap()
}

#[test]
fn a_trace_gives_its_figures_however_it_was_saved() {
    let text = trace(&[[110, 5, 4, -1, -1], [100, 60, 1, 2, 40], [120, 0, 1, 1, 9], [120, 9, -1, -1, 9]]);
    let expected = Figures {
        pools: Vec::new(),
        policy: PolicyName::LeastLoaded,
        jobs: 2,
        unfinished_jobs: 0,
        mean_wait_s: 15.0,
        max_wait_s: 30.0,
        mean_bounded_slowdown: 2.25,
        utilization: 100.0 / 180.0,
        makespan_s: 45.0,
    };
    for text in [format!("\u{feff}{}", text.replace('\n', "\r\n")), text] {
        let workload = Workload::from_swf(&text).unwrap();
        assert_eq!(workload.left_out(), 2);
        assert_eq!(simulate(&workload, r#"{"workers": [{"slots": 4}]}"#).unwrap().figures, expected);
    }
}

#[test]
fn gangs_on_nodes_of_one_core_wait_as_long_as_tasks_on_one_node() {
    let mut random = fastrand::Rng::with_seed(1);
    let rows = Vec::from_iter((0..300).map(|row| {
        let (run, cores) = (random.i32(1..400), random.choice([1, 1, 2, 3, 5, 8]).unwrap());
        [row * 100 + random.i32(0..100), run, cores, cores, run + random.i32(0..400)]
    }));
    let (text, nodes) = (trace(&rows), serde_json::json!({"workers": vec![serde_json::json!({"slots": 1}); 8]}));
    let pooled = simulate(&Workload::from_swf(&text).unwrap(), r#"{"workers": [{"slots": 8}]}"#).unwrap().figures;
    let gangs = simulate(&Workload::gangs_from_swf(&text).unwrap(), &nodes.to_string()).unwrap().figures;
    assert!(pooled.mean_wait_s > 100.0, "{pooled:?}");
    assert_eq!(gangs, pooled);
}

#[test]
fn a_job_that_ran_in_parts_counts_once() {
    let row = |(submit, run, status)| format!("1 {submit} -1 {run} 1 -1 -1 1 -1 -1 {status}{}\n", " -1".repeat(7));
    let rows = [(0, 30, 1), (0, 10, 2), (-1, 20, 3), (0, 7, 0), (0, 3, 2), (-1, 4, 4), (0, 5, 5)];
    let workload = Workload::from_swf(&rows.map(row).concat()).unwrap();
    let figures = simulate(&workload, r#"{"workers": [{"slots": 1}]}"#).unwrap().figures;
    assert_eq!((workload.left_out(), figures.jobs, figures.makespan_s), (4, 3, 42.0));
}

#[test]
fn a_bad_row_is_named() {
    let good = trace(&[[7, 8, 2, 3, 9]]);
    for (text, expected) in [
        (good.replace(" 0.5", ""), "line 3: an SWF row has 18 fields, and this one has 17"),
        (good.replace('8', "NaN"), "line 3: field 4 is `NaN`"),
        (good.replace('9', "1e30"), "line 3: field 9 is `1e30`"),
        (good.replace('7', "-1"), "line 3: the submit time"),
        (good.replace('3', "2000000"), "line 3: cpus must be"),
    ] {
        let message = Workload::from_swf(&text).err().unwrap().message;
        assert!(message.starts_with(expected), "{message}");
    }
}

#[test]
fn work_that_fits_no_node_is_counted_and_warned_of() {
    let workload = Workload::from_swf(&trace(&[[0, 5, 9, 9, 9], [0, 5, 1, 1, 9]])).unwrap();
    let run = simulate(&workload, r#"{"workers": [{"slots": 4}]}"#).unwrap();
    assert_eq!((run.figures.jobs, run.figures.unfinished_jobs, run.warnings.len()), (1, 1, 1));
}

#[test]
fn workers_need_slots_and_have_any_memory_without_mem() {
    let workload = Workload::from_jobs([(0, job("sleep = 1; mem = '1T'; where = 'hostname=h,os'"))]).unwrap();
    let jobs = |config| simulate(&workload, config).map(|run| run.figures.jobs).map_err(|failure| failure.message);
    assert_eq!(jobs(r#"{"workers": [{"slots": 1, "host": "h"}]}"#), Ok(1));
    assert_eq!(jobs(r#"{"workers": [{"slots": 1, "host": "h", "mem": "1G"}]}"#), Ok(0));
    assert!(jobs(r#"{"workers": [{}]}"#).unwrap_err().starts_with("workers[0]: "));
    assert!(jobs("{}").unwrap_err().contains("no nodes"));
}

#[test]
fn generated_load_ends_under_every_policy_and_draws_quota() {
    let load = LoadOptions { seed: Some(1), ..LoadOptions::default() };
    let workload = Workload::from_jobs(load.jobs(50, &["a".into(), "default".into()])).unwrap();
    let config =
        Config::parse(r#"{"workers": [{"slots": 2}, {"slots": 3}], "accounts": {"a": {"rate": [1]}}}"#).unwrap();
    for policy in PolicyName::ALL {
        let run = workload.simulate(&config, *policy, 1).unwrap();
        assert_eq!((run.figures.jobs, run.figures.utilization > 0.9), (50, true));
        assert!(run.history.samples.iter().any(|sample| sample.balance.first().is_some_and(|left| *left < 3500.0)));
    }
}

#[test]
fn a_history_is_replayed_with_measured_durations_and_without_what_never_ran() {
    let specs = [
        "sleep = 1",
        "sleep = 10; frames = '-2-3'; after = 1",
        "sleep = 5; after_each = 2; array = '0-0'",
        "sleep = 1",
    ];
    let past = Workload::from_jobs(specs.map(|text| (7000, job(text)))).unwrap();
    let mut history = simulate(&past, r#"{"workers": [{"slots": 1}]}"#).unwrap().history;
    // Job 1 is forgotten, job 2 ran only frames 0 and 1, the second in vain, and job 4 never started.
    history.attempts.retain(|past| past.job.0 == 3 || past.job.0 == 2 && (2..4).contains(&past.position));
    history.attempts[1].end = Some((history.attempts[1].started_ms + 30_000, Outcome::Failed));
    let commands = specs.map(|text| job(&text.replacen("sleep", "command = ['x']; retries", 1)));
    let workload = Workload::from_history((1..).map(JobId).zip(commands).skip(1).collect(), &history).unwrap();
    let run = simulate(&workload, r#"{"workers": [{"slots": 8}]}"#).unwrap();
    let spans: Vec<_> = run.history.attempts.iter().map(|past| (past.started_ms, past.end.unwrap().0)).collect();
    assert_eq!((workload.left_out(), run.figures.jobs), (1, 2));
    assert_eq!(spans, [(0, 10_000), (0, 30_000), (10_000, 15_000)]);
}

#[test]
fn every_kind_of_dependency_follows_its_job_in_a_replay() {
    let config = r#"{"workers": [{"slots": 8}]}"#;
    for (key, start_ms) in [("after_any", 10_000), ("after_failure", 10_000), ("after_start", 0)] {
        let past = Workload::from_jobs(["sleep = 1", "sleep = 10", "sleep = 1"].map(|text| (0, job(text)))).unwrap();
        let history = simulate(&past, config).unwrap().history;
        let jobs = vec![(JobId(2), job("sleep = 10")), (JobId(3), job(&format!("sleep = 1; {key} = 2")))];
        let run = simulate(&Workload::from_history(jobs, &history).unwrap(), config).unwrap();
        assert_eq!(Vec::from_iter(run.history.attempts.iter().map(|past| past.started_ms)), [0, start_ms], "{key}");
    }
}
