//! `allot benchmark`: every workload beside its peers and baselines, in turns, as ratios against the targets.

mod allot;
mod baselines;
mod hq;
mod many_jobs;
mod many_workers;
mod names;
mod peers;
mod placement;
mod process;
mod python;
mod report;
mod sample;
mod send;
mod sizes;
mod targets;
mod testbed;
mod trial;

use std::path::{Path, PathBuf};

use allot_client::{client::block_on, output::note};
use allot_common::{net::interrupts::Interrupts, refuse};
use allot_master::StoreUrl;
use anyhow::{Context as _, bail};
use clap::ValueEnum;
use tempfile::TempDir;

use self::{
    peers::{Peer, Peers},
    report::Report,
    sample::{Measured, Sample},
    sizes::Sizes,
    testbed::Testbed,
    trial::{Contender, Trial, Workload},
};
use crate::{
    context::{Context, Exit},
    new_file::cannot_write,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Which to run, with what their targets compare them to [default: all]
    #[arg(value_name = "WORKLOAD")]
    workloads: Vec<Workload>,
    #[command(flatten)]
    sizes: Sizes,
    /// Which peers take part, if they are installed
    #[arg(long, value_name = "LIST", value_delimiter = ',', default_value = "hq,ray,dask")]
    peers: Vec<Peer>,
    /// Run only Allot and the baselines
    #[arg(long, conflicts_with = "peers")]
    no_peers: bool,
    /// Also run dispatch on this empty PostgreSQL database, which keeps its tables; beside peers, only a local
    /// socket is within reach
    #[arg(long, value_name = "URL")]
    store: Option<String>,
    /// Where the temporary state folders go; it should be on a real disk
    #[arg(long, value_name = "DIR", default_value = "/var/tmp")]
    temp: PathBuf,
    /// How the benchmark starts one run of placement
    #[arg(long, hide = true, value_name = "NODES,TASKS", value_delimiter = ',')]
    simulate: Vec<u32>,
}

pub(crate) fn run(args: Args, cx: &Context) -> Exit {
    match args.simulate[..] {
        [] => {}
        [nodes, tasks] => return placement::simulate(nodes, tasks),
        _ => refuse!("--simulate takes NODES,TASKS"),
    }
    let workloads = if args.workloads.is_empty() { Workload::value_variants() } else { &args.workloads };
    let mut trials = trial::plan(workloads, args.sizes);
    if workloads.contains(&Workload::ManyWorkers) {
        many_workers::allow(args.sizes.connections)?;
    }
    let chosen = |peer: &Peer| !args.no_peers && args.peers.contains(peer);
    let mut peers = Peers::enlist(trials.iter().filter_map(|trial| trial.contender.peer()).filter(chosen).collect())?;
    trials.retain(|trial| trial.contender.peer().is_none_or(|peer| peers.versions.contains_key(&peer)));
    let is_python = |trial: &Trial| matches!(trial.workload, Workload::Calls | Workload::OneCall);
    if trials.iter().any(is_python) && peers::python_version("allot").is_none() {
        trials.retain(|trial| !is_python(trial));
        peers.absences.push("calls and one-call are left out: python3 does not have the package allot".into());
    }
    match &args.store {
        Some(_) if !workloads.contains(&Workload::Dispatch) => refuse!("--store is for dispatch; add that workload"),
        Some(url) => check_store(url, &peers)?,
        None => trials.retain(|trial| trial.contender != Contender::AllotPostgres),
    }
    block_on(async {
        let mut interrupts = Interrupts::catch()?;
        let folder = state_folder(&args.temp)?;
        let machine = Testbed::describe(folder.path())?;
        let mut notes = [machine.warnings(), peers.absences.clone()].concat();
        notes.iter().for_each(note);
        let results = tokio::select! {
            biased;
            () = interrupts.next() => bail!("the benchmark was interrupted"),
            results = take_turns(&trials, &args, &mut notes) => results?,
        };
        let verdicts = targets::judge(workloads, &results, args.sizes);
        let report = Report { machine, sizes: args.sizes, peers: peers.versions, notes, results, targets: verdicts };
        cx.show(&report, || report.text())
    })
}

/// Refuses a database that may be somebody's cluster, whose tasks the benchmark's workers would run.
fn check_store(url: &str, peers: &Peers) -> anyhow::Result<()> {
    let server = url.parse::<StoreUrl>()?.server()?;
    match server.holds_store() {
        Ok(true) => refuse!("--store: {server} holds a store already; give an empty database"),
        Ok(false) => Ok(()),
        Err(failure) if peers.versions.is_empty() => Err(failure.into()),
        Err(failure) => Err(failure.at("beside peers there is no network, so give --no-peers or a socket").into()),
    }
}

/// Makes the folder that every later temporary folder goes into.
fn state_folder(parent: &Path) -> anyhow::Result<TempDir> {
    let folder =
        TempDir::with_prefix_in("allot-bench-", parent).map_err(|error| cannot_write(parent, &error).at("--temp"))?;
    tempfile::env::override_temp_dir(folder.path()).ok().context("the temporary folder is set already")?;
    Ok(folder)
}

/// Each round runs every trial, and every other round runs backwards, so that a drift in the machine's speed
/// favours nobody.
async fn take_turns(trials: &[Trial], args: &Args, notes: &mut Vec<String>) -> anyhow::Result<Vec<Measured>> {
    let mut samples = vec![Vec::new(); trials.len()];
    for round in 1..=args.sizes.runs {
        let mut turns: Vec<_> = trials.iter().zip(&mut samples).collect();
        if round % 2 == 0 {
            turns.reverse();
        }
        for (trial, samples) in turns {
            if round > 1 && trial.contender == Contender::AllotQueried {
                continue;
            }
            let turn = format!("[{round}/{}] {trial}", args.sizes.runs);
            match run_trial(*trial, args).await {
                Ok(sample) => {
                    note(format!("{turn}: {:.3} s", sample.seconds()));
                    samples.push(sample);
                }
                // These two fail now and then, which should not cost the other figures.
                Err(error) if matches!(trial.contender, Contender::Ray | Contender::Dask) => {
                    let cause = error.to_string();
                    notes.push(format!("{turn} failed, and is not counted: {}", cause.lines().last().unwrap_or("")));
                    notes.last().into_iter().for_each(note);
                }
                Err(error) => return Err(error.context(turn)),
            }
        }
    }
    let measured = trials.iter().zip(samples).filter(|(_, samples)| !samples.is_empty());
    Ok(measured.map(|(trial, samples)| Measured::new(*trial, samples)).collect())
}

async fn run_trial(trial: Trial, Args { sizes, store, .. }: &Args) -> anyhow::Result<Sample> {
    match (trial.contender, trial.workload) {
        (Contender::Allot, Workload::Send) => send::run(trial, sizes.scale).await,
        (Contender::Cp, _) => send::copies(trial, sizes.scale).await,
        (Contender::Allot, Workload::Calls | Workload::OneCall) => python::run(python::ALLOT, trial).await,
        (Contender::Allot, Workload::ManyJobs) => many_jobs::run(trial).await,
        (Contender::Allot, Workload::ManyWorkers) => many_workers::run(trial, sizes.connections, sizes.slots).await,
        (Contender::Allot | Contender::AllotShort, Workload::Placement) => placement::run(trial, sizes.nodes).await,
        (Contender::AllotSmall, _) => placement::run(trial, placement::SMALL_NODES).await,
        (Contender::Allot | Contender::AllotShort | Contender::AllotQueried, _) => allot::run(trial, &[]).await,
        (Contender::AllotPostgres, _) => allot::run(trial, &["--store", store.as_deref().unwrap_or_default()]).await,
        (Contender::Hq, _) => hq::run(trial).await,
        (Contender::Ray, _) => python::run(python::RAY, trial).await,
        (Contender::Dask, _) => python::run(python::DASK, trial).await,
        (Contender::PosixSpawn, _) => baselines::posix_spawn_loop(trial).await,
        (Contender::Xargs, _) => baselines::xargs(trial).await,
        (Contender::Shell, _) => baselines::shell_loop(trial).await,
    }
}
