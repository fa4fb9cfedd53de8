//! `allot demo`: the same load under four policies and a real word count, on clusters of its own.

use std::{
    fs,
    path::{Path, PathBuf},
};

use allot_analysis::{Report, mixed_load};
use allot_client::{
    client::{Client, pick},
    output::{line, note},
};
use allot_common::{
    config::{Config, PolicyName, WorkerConfig},
    failure::Failure,
    net::{
        files::{DEFAULT_CONFIG, read_config},
        interrupts::Interrupts,
    },
    states::JobState,
    units::Milli,
    wire::client::Request,
};
use anyhow::{bail, ensure};
use serde_json::json;

use super::{analyze, demo_farm::Farm, generate, wait, word_count};
use crate::{
    children::remote_host,
    context::{Context, Exit},
    describe::plural,
    local_cluster::LocalCluster,
    new_file::cannot_write,
};

const BUILT_IN_CONFIG: &str = include_str!("../../../config.json");
const POLICIES: [PolicyName; 4] =
    [PolicyName::Random, PolicyName::RoundRobin, PolicyName::LeastLoaded, PolicyName::Pack];
const SEED: u64 = 1;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The folder for the report
    #[arg(long, value_name = "DIR", default_value = "allot-report")]
    out: PathBuf,
    /// Then keep a busy cluster running until Ctrl-C, and print the link to its dashboard
    #[arg(long)]
    keep: bool,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let mut interrupts = Interrupts::catch()?;
    let workers = workers()?;
    fs::create_dir_all(&args.out).map_err(|error| cannot_write(&args.out, &error).at("--out"))?;
    let work = async {
        let (report, words) = (compare_policies(&workers).await?, count_words(&workers).await?);
        anyhow::Ok((report, words, if args.keep { Some(Farm::start().await?) } else { None }))
    };
    let (report, words, farm) = tokio::select! {
        results = work => results?,
        () = interrupts.next() => bail!("the demo was interrupted"),
    };
    let page = std::path::absolute(analyze::write_report(&report, &args.out)?)?.display().to_string();
    let mut result =
        json!({"policies": report.policies(), "conclusion": report.conclusion(), "word_count": words, "report": page});
    let mut text = format!(
        "\n{}\nThe word count found {} words in {} files, the same as a count made without the cluster.\n{}",
        analyze::comparison(&report),
        words.words,
        words.files,
        line(format!("Report: {page}"))
    );
    let Some(mut farm) = farm else { return cx.show(&result, || text) };
    (result["url"], result["dir"]) = (json!(farm.link), json!(farm.dir()));
    text += &line(format!("Dashboard: {}", farm.link));
    let exit = cx.show(&result, || text)?;
    let dir = shell_words::quote(&farm.dir()).into_owned();
    note(format!("The link works once; `allot --dir {dir} dashboard` prints another. Ctrl-C stops the cluster."));
    tokio::select! {
        failed = farm.keep_busy() => failed.map(|()| exit),
        () = interrupts.next() => Ok(exit),
    }
}

/// This machine's workers from the config in the current folder, or else the built-in ones.
fn workers() -> Result<Vec<WorkerConfig>, Failure> {
    let path = Path::new(DEFAULT_CONFIG);
    if path.exists() {
        // Many other programs have a config.json, so one that is not Allot's must not stop the demo.
        let mut local = read_config(path).map(|config| config.workers).unwrap_or_else(|failure| {
            note(format!("warning: {failure}"));
            Vec::new()
        });
        local.retain(|worker| remote_host(worker).is_none());
        if local.iter().any(|worker| worker.slots.is_none_or(|slots| slots >= Milli::ONE)) {
            return Ok(local);
        }
        note(format!("{DEFAULT_CONFIG} gives no worker with a whole core on this machine; using the built-in ones"));
    }
    Ok(Config::parse(BUILT_IN_CONFIG)?.workers)
}

async fn compare_policies(workers: &[WorkerConfig]) -> anyhow::Result<Report> {
    let mut histories = Vec::new();
    for policy in POLICIES {
        let mut cluster = LocalCluster::start("{}", &["--policy", policy.name()], workers).await?;
        let mut client = cluster.client().await?;
        cluster.supervise(run_load(&mut client, policy)).await?;
        histories.push(("demo".into(), allot_master::read_history(&cluster.state_dir())?));
    }
    Ok(Report::new(&histories))
}

async fn run_load(client: &mut Client, policy: PolicyName) -> anyhow::Result<()> {
    let nodes = client.list(&Request::Nodes, pick!(Nodes)).await?;
    let cores: Vec<u64> = nodes.iter().map(|node| node.cpus.0 / Milli::ONE.0).collect();
    let load = mixed_load::jobs(&cores, SEED);
    let sizes = Vec::from_iter(nodes.iter().map(|node| node.cpus.to_string())).join(" + ");
    let cluster = format!("{} of {sizes} cores", plural(nodes.len() as u64, "worker"));
    note(format!("{policy}: running {} jobs, of one-core tasks or of one wide task, on {cluster}", load.len()));
    let jobs = generate::submit_on_time(client, load.into_iter(), |_| Ok(())).await?;
    let ended = wait::until_ended(client, &jobs).await?;
    wait::verdict(client, &ended).await?;
    ensure!(ended.iter().all(|job| job.state == JobState::Succeeded), "not every job succeeded under {policy}");
    Ok(())
}

/// On a cluster of its own, which keeps its tasks out of the comparison.
async fn count_words(workers: &[WorkerConfig]) -> anyhow::Result<word_count::WordCount> {
    note("word count: running tr, sort, uniq and awk as a map/reduce job");
    let mut cluster = LocalCluster::start("{}", &[], workers).await?;
    let mut client = cluster.client().await?;
    cluster.supervise(word_count::run(&mut client)).await
}
