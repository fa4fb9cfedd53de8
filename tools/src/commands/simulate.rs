//! `allot simulate`: a trace, generated load or a state folder's past, through the real scheduler on simulated time.

use std::path::PathBuf;

use allot_analysis::{
    Report,
    load::LoadOptions,
    simulation::{Figures, MAX_GENERATED_TASKS, Workload},
};
use allot_client::output::{note, warn};
use allot_common::{
    config::PolicyName,
    net::files::{DEFAULT_CONFIG, read_config, read_text},
    refuse,
    units::Span,
};
use allot_master::{read_history, read_jobs};

use super::{
    analyze::{comparison, write_report},
    store::StoreFlag,
};
use crate::{
    context::{Context, Exit},
    describe::plural,
    table::table,
};

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("source").required(true)))]
#[command(mut_arg("store", |store| store.conflicts_with_all(["swf", "generate"])))]
pub(crate) struct Args {
    /// The nodes, accounts, limits and settings to simulate
    #[arg(long, value_name = "FILE", default_value = DEFAULT_CONFIG)]
    config: PathBuf,
    /// Run a trace in the Standard Workload Format
    #[arg(long, value_name = "FILE", group = "source")]
    swf: Option<PathBuf>,
    /// Make each job of the trace a gang, with one core on each of its nodes
    #[arg(long, requires = "swf", conflicts_with_all = ["generate", "history"])]
    swf_nodes: bool,
    /// Run this many generated map/reduce jobs
    #[arg(long, value_name = "N", group = "source")]
    generate: Option<u64>,
    /// Run the jobs of a state folder, or of --store, again, each task as long as it took
    #[arg(long, value_name = "DIR", group = "source")]
    history: Option<Option<PathBuf>>,
    #[command(flatten)]
    store: StoreFlag,
    /// Compare these policies [default: the config's]
    #[arg(long, value_name = "P", value_delimiter = ',', value_parser = str::parse::<PolicyName>)]
    policy: Vec<PolicyName>,
    /// How long the workers of the config's pools take to join
    #[arg(long, value_name = "DURATION", default_value = "1m")]
    boot: Span,
    /// Write an HTML report and its charts into this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Spread the jobs over these accounts
    #[arg(long, help_heading = "Generated load")]
    account: Vec<String>,
    #[command(flatten, next_help_heading = "Generated load")]
    load: LoadOptions,
}

pub(crate) fn run(args: Args, cx: &Context) -> Exit {
    let config = read_config(&args.config)?;
    let (source, mut workload) = args.workload(cx)?;
    workload.boot_ms = args.boot.ms;
    let mut policies = if args.policy.is_empty() { vec![config.policy] } else { args.policy };
    let mut seen = std::collections::HashSet::new();
    policies.retain(|policy| seen.insert(*policy));
    let (mut figures, mut histories) = (Vec::new(), Vec::new());
    for policy in policies {
        let run = workload.simulate(&config, policy, args.load.seed.unwrap_or(1));
        let run = run.map_err(|failure| failure.at(args.config.display()))?;
        if figures.is_empty() {
            warn(&run.warnings);
        }
        if run.figures.unfinished_jobs > 0 {
            note(format!("warning: {} could never end under {policy}", plural(run.figures.unfinished_jobs, "job")));
        }
        figures.push(run.figures);
        histories.push((format!("{source} ({policy}, simulated)"), run.history));
    }
    let report = Report::new(&histories);
    if let Some(out) = &args.out {
        note(format!("wrote {}", write_report(&report, out)?.display()));
    }
    cx.show(&figures, || format!("{}\n{}{}", overview(&figures), pool_costs(&figures), comparison(&report)))
}

impl Args {
    /// What the report calls the workload, and the workload.
    fn workload(&self, cx: &Context) -> anyhow::Result<(String, Workload)> {
        let shapes_load = !self.account.is_empty() || LoadOptions { seed: None, ..self.load } != LoadOptions::default();
        if shapes_load && self.generate.is_none() {
            refuse!("--account, --interval, --maps, --reduces, --duration and --time-scale need --generate");
        }
        match (&self.swf, &self.history) {
            (Some(file), _) => {
                let read = if self.swf_nodes { Workload::gangs_from_swf } else { Workload::from_swf };
                let workload = read(&read_text(file)?).map_err(|failure| failure.at(file.display()))?;
                Ok(read_from(
                    file.display().to_string(),
                    workload,
                    "row",
                    "without positive cores and run time, or of a partial run",
                ))
            }
            (_, Some(dir)) => {
                let [(name, place)] = &self.store.places(dir.as_slice(), cx)?[..] else {
                    refuse!("give --history a state folder or --store, not both")
                };
                let workload = Workload::from_history(read_jobs(place.clone())?, &read_history(place.clone())?);
                Ok(read_from(name.clone(), workload?, "job", "in which no attempt has ended"))
            }
            (None, None) => self.generated(self.generate.unwrap_or(0)),
        }
    }

    fn generated(&self, count: u64) -> anyhow::Result<(String, Workload)> {
        self.load.check()?;
        if count.saturating_mul(self.load.most_tasks()) > MAX_GENERATED_TASKS {
            refuse!("the load could pass a simulation's limit of {MAX_GENERATED_TASKS} tasks; lower --generate");
        }
        Ok((plural(count, "generated job"), Workload::from_jobs(self.load.jobs(count, &self.account))?))
    }
}

fn read_from(name: String, workload: Workload, item: &str, flaw: &str) -> (String, Workload) {
    if workload.left_out() > 0 {
        note(format!("left out {} {flaw}", plural(workload.left_out(), item)));
    }
    (name, workload)
}

fn pool_costs(figures: &[Figures]) -> String {
    let rows = Vec::from_iter(figures.iter().flat_map(|Figures { policy, pools, .. }| {
        pools.iter().map(move |it| {
            [
                policy.to_string(),
                it.pool.clone(),
                it.starts.to_string(),
                it.peak.to_string(),
                format!("{:.2}", it.worker_hours),
            ]
        })
    }));
    if rows.is_empty() {
        String::new()
    } else {
        table(["POLICY", "POOL", "STARTS", "PEAK", "WORKER-HOURS"], rows) + "\n"
    }
}

fn overview(figures: &[Figures]) -> String {
    let row = |figures: &Figures| {
        [
            figures.policy.to_string(),
            figures.jobs.to_string(),
            format!("{:.1} s", figures.mean_wait_s),
            format!("{:.1} s", figures.max_wait_s),
            format!("{:.2}", figures.mean_bounded_slowdown),
            format!("{:.1}%", figures.utilization * 100.0),
            format!("{:.1} s", figures.makespan_s),
        ]
    };
    table(["POLICY", "JOBS", "MEAN WAIT", "MAX WAIT", "SLOWDOWN", "UTILIZATION", "MAKESPAN"], figures.iter().map(row))
}
