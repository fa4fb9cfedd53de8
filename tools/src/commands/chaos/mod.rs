//! `allot chaos`: real tasks under random SIGKILLs, on a cluster of its own, and an audit of what ran.

mod gangs;
mod kills;
mod ledger;
mod verdict;

use std::{collections::BTreeMap, fs::File, path::Path, process::ExitCode, time::Instant};

use allot_client::{
    client::{Client, pick, random_key},
    output::{line, note},
};
use allot_common::{
    config::WorkerConfig,
    ids::JobId,
    job_file,
    limits::MAX_TASKS,
    net::interrupts::Interrupts,
    options::Remote,
    spec::JobSpec,
    states::Stream,
    units::Milli,
    wire::client::{LogFilter, Request, TaskFilter},
};
use anyhow::{Context as _, bail};
use clap::value_parser;
use serde::Serialize;
use serde_json::json;
use tempfile::TempDir;

use self::{
    kills::Kills,
    verdict::{Recorded, Verdict},
};
use crate::{
    context::{Context, Exit},
    describe::plural,
    local_cluster::LocalCluster,
};

/// How many violations the text shows.
const SHOWN: usize = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many tasks to run
    #[arg(long, value_name = "N", default_value_t = 100_000, value_parser = value_parser!(u32).range(1..=MAX_TASKS as i64))]
    tasks: u32,
    /// How many gangs run among them [default: one for 100 tasks]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=100_000))]
    gangs: Option<u32>,
    /// How many times to strike: the master, a worker, or both at once [default: once in 500 tasks]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(..=100_000))]
    kills: Option<u32>,
    /// How many workers
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=256))]
    workers: u32,
    /// The cores that each worker offers
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..=1024))]
    slots: u32,
    /// Decides whom to kill, and after how many tasks [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u32>,
}

#[derive(Serialize)]
struct Findings {
    seed: u32,
    tasks: u32,
    gangs: u32,
    /// Attempts of gangs after their first.
    gang_repeats: usize,
    seconds: f64,
    master_kills: u32,
    worker_kills: usize,
    #[serde(flatten)]
    verdict: Verdict,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let mut interrupts = Interrupts::catch()?;
    let folder = TempDir::with_prefix("allot-chaos-").context("cannot make a temporary folder")?;
    let findings = tokio::select! {
        findings = experiment(&args, folder.path()) => findings?,
        () = interrupts.next() => bail!("interrupted; nothing was audited"),
    };
    let sound = findings.verdict.violations.is_empty();
    if !sound {
        note(format!("the ledger is kept in {}", folder.keep().display()));
    }
    cx.show(&findings, || findings.text())?;
    Ok(if sound { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

async fn experiment(args: &Args, folder: &Path) -> anyhow::Result<Findings> {
    let (seed, count) =
        (args.seed.unwrap_or_else(|| fastrand::u32(..)), args.kills.unwrap_or(args.tasks.div_ceil(500)));
    note(format!("seed {seed}: running {} under {}", plural(args.tasks, "task"), plural(count, "strike")));
    let (slots, ledger_path) = (Some(Milli::whole(args.slots.into())), folder.join(ledger::FILE));
    let worker = |number: u32| WorkerConfig { worker_id: number.to_string(), slots, ..WorkerConfig::default() };
    let mut cluster = LocalCluster::start("{}", &[], &(0..args.workers).map(worker).collect::<Vec<_>>()).await?;
    let (mut client, start) = (cluster.client().await?, Instant::now());
    File::create(&ledger_path)?;
    let cwd = folder.to_str().context("the temporary folder's path is not UTF-8")?;
    let job = client.submit(spec(args.tasks, cwd)?, random_key()?).await?.job;
    let gangs = args.gangs.unwrap_or(args.tasks / 100);
    let gang_job = match gangs {
        0 => None,
        _ => {
            let spec = job_file::parse(&gangs::job_file(gangs, args.workers, cwd).to_string(), &Remote)?;
            Some(client.submit(spec, random_key()?).await?.job)
        }
    };

    let mut kills = Kills::new(seed, ledger::Progress::of(&ledger_path)?, args.tasks);
    kills.strike(&mut cluster, count).await?;
    let recorded = cluster.supervise(read_record(&mut client, job, args.tasks)).await?;
    let (recorded_gangs, leaks) = cluster.supervise(read_gangs(&mut client, gang_job)).await?;
    let (seconds, master_kills) = (start.elapsed().as_secs_f64(), cluster.master().restarts());
    // Once the workers have stopped, nothing can add to the ledger.
    drop(cluster);
    let mut verdict = verdict::judge(&ledger::read(&ledger_path)?, &recorded, &kills.killed_workers, args.slots);
    let gang_ledger = gang_job.map_or(Ok(Vec::new()), |_| gangs::read(folder))?;
    verdict
        .violations
        .extend(gangs::judge(&gang_ledger, &recorded_gangs, &kills.killed_workers).into_iter().chain(leaks));
    let gang_repeats = recorded_gangs.values().map(|attempts| attempts.len().saturating_sub(1)).sum();
    Ok(Findings {
        seed,
        tasks: args.tasks,
        gangs,
        gang_repeats,
        seconds,
        master_kills,
        worker_kills: kills.killed_workers.len(),
        verdict,
    })
}

fn spec(tasks: u32, cwd: &str) -> anyhow::Result<JobSpec> {
    let command = ["sh", "-c", &ledger::script()];
    let file = json!({"name": "chaos", "array": format!("0-{}", tasks - 1), "cwd": cwd, "command": command});
    Ok(job_file::parse(&file.to_string(), &Remote)?)
}

/// Waits for the job's end, and gives what the master says about each task.
async fn read_record(client: &mut Client, job: JobId, tasks: u32) -> anyhow::Result<Vec<Recorded>> {
    client.wait(job, |_| {}).await?;
    let mut recorded = vec![Recorded::default(); tasks as usize];
    let listing = Request::Tasks(job, TaskFilter::default());
    for task in client.list(&listing, pick!(Tasks)).await? {
        let entry =
            recorded.get_mut(task.index as usize).context("the master lists a task that was never submitted")?;
        entry.last_number = task.attempts.last().map_or(0, |attempt| attempt.number as usize);
        entry.outcomes = task.attempts.iter().map(|attempt| attempt.outcome).collect();
    }
    let logs = Request::Logs(job, LogFilter { streams: vec![Stream::Stdout], ..LogFilter::default() });
    for chunk in client.list(&logs, pick!(Output)).await? {
        let entry = recorded.get_mut(chunk.index as usize).context("the master has output of an unknown task")?;
        entry.output.extend(chunk.bytes);
    }
    Ok(recorded)
}

/// Waits for the gangs' end, and gives what the master says about each, and about every booking that is left.
async fn read_gangs(
    client: &mut Client,
    job: Option<JobId>,
) -> anyhow::Result<(BTreeMap<i64, gangs::Recorded>, Vec<String>)> {
    let mut tasks = Vec::new();
    if let Some(job) = job {
        client.wait(job, |_| {}).await?;
        tasks = client.list(&Request::Tasks(job, TaskFilter::default()), pick!(Tasks)).await?;
    }
    let booked = client.list(&Request::Nodes, pick!(Nodes)).await?.into_iter().filter(|node| node.running > 0);
    let leaks = booked.map(|node| format!("worker {} still has {}", node.name, plural(node.running, "booking")));
    Ok((tasks.into_iter().map(gangs::recorded).collect(), leaks.collect()))
}

impl Findings {
    fn text(&self) -> String {
        let Self { seed, tasks, gangs, gang_repeats, seconds, master_kills, worker_kills, verdict } = self;
        let Verdict { starts, repeats, violations } = verdict;
        let mut text = format!(
            "seed: {seed}\ntasks: {tasks}, in {seconds:.1} s\nkills: {master_kills} of the master, {worker_kills} of workers\n\
             starts: {starts}\nrepeats: {repeats}\ngangs: {gangs}, with {gang_repeats} repeats\nviolations: {}\n",
            violations.len()
        );
        text.extend(violations.iter().take(SHOWN).map(|violation| line(format!("  {violation}"))));
        if violations.is_empty() {
            text += "Nothing was lost, no attempts overlapped, and only attempts on killed workers were repeated.\n";
        }
        text
    }
}
