//! The command line: every command, its help, and the function that carries it out.

use allot_client::{client::block_on, output::note};
use allot_common::wire::client::Steer;
use clap::{CommandFactory, Parser, Subcommand, error::ErrorKind};
use serde_json::json;

use crate::{
    benchmark, brief_help,
    commands::{
        accounts, analyze, audit, backup, chaos, dashboard, demo, edit, exec, generate, init, jobs, limits, local,
        logs, man, node, nodes, run, simulate, slurm, start_workers, status, steer, store, submit, tasks, tokens,
        usage, wait,
    },
    context::{Context, Exit, OneJob},
    freight::fetching,
};

const FIRST_STEPS: &str = "\
Examples:
  allot demo                    See it all work, in a temporary folder
  allot master                  Terminal 1
  allot worker                  Terminal 2, or `allot start-workers` for those in config.json
  allot run -- echo hello       Terminal 3
  allot submit --array 1-100 --wait -- ./render --frame {task}

Exit codes: 0 success; 1 the work failed or was cancelled; 2 bad input; 3 master unreachable or access refused.";

const SUBMIT_EXAMPLES: &str = "\
Examples:
  allot submit --array 1-100 --wait -- ./render --frame {task}
  find . -name '*.wav' | allot submit --each-line - -- flac {line}
  allot submit --frames 1-240 --chunk 10 --cpus 4 --retries 2 -- ./render {first} {last}
  allot submit --grid lr=0.1,0.01 --grid seed=1,2,3 -- python train.py --lr {lr} --seed {seed}
  allot submit --each-row samples.csv --begin 18:00 --notify chat -- ./align {reads} {genome}
  allot submit --after last --gpus 1 --where 'gpu_type in (a100, h100)' -- python train.py
  allot submit --send . --fetch 'out/*.png' --array 1-100 -- ./render {task}
  allot submit --file shot.toml --dry-run";

#[derive(Parser)]
#[command(name = "allot", version, about = "A cluster task scheduler", after_help = FIRST_STEPS, max_term_width = 110)]
pub(crate) struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    context: Context,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Compare four policies and run a word count, on a cluster of its own in a temporary folder
    #[command(after_help = "Example:\n  allot demo --out /tmp/report")]
    Demo(demo::Args),
    /// Run the master
    #[command(after_help = "Examples:\n  allot master rr\n  allot master --listen 0.0.0.0:5001 --advertise head:5001")]
    Master(allot_master::MasterOptions),
    /// Run a worker
    #[command(after_help = "Examples:\n  allot worker\n  allot worker --access worker.access --label zone=west")]
    Worker(allot_worker::WorkerOptions),
    /// Write a config file
    #[command(after_help = "Example:\n  allot init --workers 4 --slots 8")]
    Init(init::Args),
    /// Run the workers that the config file lists, and restart any that crashes
    #[command(after_help = "Examples:\n  allot start-workers\n  allot start-workers --config farm.json --ssh")]
    StartWorkers(start_workers::Args),
    /// Run a cluster in a temporary folder until standard input ends, and print its state folder
    LocalCluster(local::Args),

    /// Submit a job and print its id
    #[command(after_help = SUBMIT_EXAMPLES)]
    Submit(Box<submit::Args>),
    /// Submit a job and stream its output; Ctrl-C cancels it
    #[command(after_help = "A job of one task exits with that task's code.\n\n\
        Examples:\n  allot run --gpus 1 -- nvidia-smi\n  allot run --array 1-4 --prefix -- hostname\n  \
        allot run --gpus 1 --pty -- bash\n  tar c data | allot run --stdin -- tar x")]
    Run(Box<run::Args>),
    /// Run a program inside a running task, with its streams and exit code
    #[command(after_help = "Examples:\n  allot exec last -- nvidia-smi\n  allot exec 7 12 --pty -- bash")]
    Exec(exec::Args),
    /// Inside a gang, run a shell command on another member, as mpirun does
    #[command(
        after_help = "Example:\n  allot run --nodes 2 --launch first -- sh -c 'allot rsh ${ALLOT_HOSTS#*,} hostname'"
    )]
    Rsh(exec::RshArgs),
    /// Wait until jobs have ended; exits with 1 unless all succeeded
    #[command(after_help = "Examples:\n  allot wait last\n  allot wait 7 8 9")]
    Wait(wait::Args),

    /// List jobs, newest first
    #[command(after_help = "Examples:\n  allot jobs --state running,waiting --account lighting\n  \
        allot jobs --mine --name render --since 2d\n  allot jobs --node gpu-a --since 2031-05-01 --until 2031-06-01")]
    Jobs(jobs::ListArgs),
    /// Show a job and its groups
    #[command(after_help = "Example:\n  allot job last")]
    Job(OneJob),
    /// List a job's tasks
    #[command(after_help = "Example:\n  allot tasks 7 --group render --state failed")]
    Tasks(tasks::Args),
    /// Print what a job's tasks wrote
    #[command(
        after_help = "Examples:\n  allot logs last\n  allot logs 7 12 --stderr\n  allot logs 7 --tail 20 --follow --prefix"
    )]
    Logs(logs::Args),
    /// Download the files that a job's tasks have left under --fetch
    #[command(
        after_help = "Examples:\n  allot fetch last\n  allot fetch 7 --tasks 1-10 --out frames\n  allot fetch 7 --list"
    )]
    Fetch(fetching::Args),
    /// Say why a job's tasks are not running
    #[command(after_help = "Example:\n  allot why last")]
    Why(OneJob),

    /// Stop tasks that have not ended
    #[command(after_help = "Examples:\n  allot cancel 7 8 9\n  allot cancel 7 --group render --tasks 50-100\n  \
        allot cancel --mine --name sweep --dry-run")]
    Cancel(steer::CancelArgs),
    /// Run failed and cancelled tasks again, and then what was skipped because of them
    #[command(after_help = "Examples:\n  allot retry 7\n  allot retry 7 --tasks 12 --succeeded")]
    Retry(steer::RetryArgs),
    /// Write failed tasks off, so that their dependents run
    #[command(after_help = "Example:\n  allot waive 7 --tasks 12")]
    Waive(steer::Tasks),
    /// Send a signal to tasks that run
    #[command(after_help = "Examples:\n  allot signal 7 USR1\n  allot signal 7 --tasks 12 main:HUP")]
    Signal(steer::SignalArgs),
    /// Stop tasks that run and queue them again, using up no retry
    #[command(after_help = "Examples:\n  allot requeue 7\n  allot requeue 7 --tasks 12")]
    Requeue(steer::CancelArgs),
    /// Start no further tasks of some jobs; those that run carry on
    Pause(steer::Jobs),
    /// Undo a pause, or a --hold
    Resume(steer::Jobs),
    /// Set jobs' priority; higher goes first within an account
    #[command(after_help = "Examples:\n  allot priority 7 8 100\n  allot priority --name sweep -5")]
    Priority(steer::PriorityArgs),
    /// Change resources, selectors and caps for attempts not yet started
    #[command(after_help = "Example:\n  allot edit 7 --group render --mem 32G --max-parallel none")]
    Edit(edit::Args),
    /// Delete finished jobs, with their output and files
    Forget(steer::Jobs),

    /// Show the master, and totals over the cluster
    Status,
    /// Print a one-time link that signs a browser in to the dashboard
    Dashboard,
    /// List the nodes
    Nodes,
    /// Show, drain, resume, forget or label nodes
    #[command(
        subcommand,
        after_help = "Examples:\n  allot node show gpu-a\n  \
        allot node drain --where rack=4 --reason 'new switch' --wait\n  allot node label gpu-a zone=west ssd-"
    )]
    Node(node::Command),
    /// Show each account's quota and what it runs
    Accounts,
    /// Show core-hours and GPU-hours per account, user or job
    #[command(
        after_help = "Examples:\n  allot usage --since 7d\n  allot usage --by user --since 2031-05-01 --until 2031-06-01 --csv"
    )]
    Usage(usage::Args),
    /// Show the pools that start workers on demand, and their last errors
    Pools,
    /// Show the licences, and who holds them
    Limits,
    /// Create, list and revoke access tokens
    #[command(subcommand, after_help = "Example:\n  allot token create --account lighting --out lighting.access")]
    Token(tokens::Command),
    /// Show who submitted or changed what, newest first
    Audit(audit::Args),
    /// Make the master read its config file again
    Reload,
    /// Copy the store of a running master to a new file, and its jobs' files to a folder beside that
    #[command(after_help = "Example:\n  allot backup monday.db")]
    Backup(backup::Args),
    /// Move a SQLite store to PostgreSQL, or go on with one that has lost commits
    #[command(subcommand, after_help = "Example:\n  allot store copy --store postgresql://allot@db/allot")]
    Store(store::Command),

    /// Run Slurm's scripts and tools unchanged: install sbatch, srun, squeue and the rest
    #[command(subcommand, after_help = "Example:\n  allot slurm install ~/.local/allot-slurm")]
    Slurm(slurm::Command),

    /// Submit map/reduce jobs that only sleep, as test load
    #[command(after_help = "Example:\n  allot generate 100 --time-scale 0.1 --seed 1 --wait")]
    Generate(generate::Args),
    /// Compare policies over the history in state folders
    #[command(after_help = "Examples:\n  allot analyze\n  allot analyze run-rr run-ll --out report")]
    Analyze(analyze::Args),
    /// Time Allot beside its peers, on clusters of its own; --dir, --access and --master do not apply
    #[command(after_help = "Examples:\n  allot benchmark\n  allot benchmark spawn chain --runs 3 --peers hq")]
    Benchmark(benchmark::Args),
    /// Try policies and cluster sizes on simulated time
    #[command(after_help = "Examples:\n  allot simulate --generate 1000 --policy rr --policy ll --out report\n  \
        allot simulate --config bigger.json --history run-ll\n  allot simulate --config sp2.json --swf trace.swf")]
    Simulate(Box<simulate::Args>),
    /// Run real tasks while killing the master and workers of a cluster of its own, then audit what ran
    #[command(after_help = "Examples:\n  allot chaos\n  allot chaos --tasks 5000 --kills 20 --seed 7")]
    Chaos(chaos::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(allot completions bash)")]
    Completions {
        /// Which shell
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command
    #[command(after_help = "Example:\n  allot man ~/.local/share/man/man1")]
    Man(man::Args),
}

impl Cli {
    /// Reads the program's arguments, or ends it with help or an error.
    pub(crate) fn read() -> Self {
        Self::try_parse().unwrap_or_else(|error| {
            let is_brief = error.kind() == ErrorKind::DisplayHelp
                && std::env::args_os().any(|word| word == "-h" || word == "--help");
            if is_brief { brief_help::shortened(Self::described()) } else { Self::described() }.get_matches();
            error.exit()
        })
    }

    /// Every command with its options. Parsing builds only the chosen one, whose summary is then its options' comment.
    fn described() -> clap::Command {
        let (summaries, mut root) = (Self::command(), Self::command());
        root.build();
        root.mut_subcommands(|command| {
            match summaries.find_subcommand(command.get_name()).and_then(clap::Command::get_about) {
                Some(summary) => command.about(summary.clone()).long_about(None),
                None => command,
            }
        })
    }

    pub(crate) fn run(self) -> Exit {
        let cx = &self.context;
        if cx.json && matches!(self.command, Command::Master(_) | Command::Worker(_)) {
            note("warning: a daemon prints no result, so --json changes nothing");
        }
        match self.command {
            Command::Demo(args) => block_on(demo::run(args, cx)),
            Command::Master(options) => allot_master::run(options, &cx.location),
            Command::Worker(options) => allot_worker::run(options, &cx.location),
            Command::Init(args) => init::run(args, cx),
            Command::StartWorkers(args) => block_on(start_workers::run(args, cx)),
            Command::LocalCluster(args) => block_on(local::run(args, cx)),
            Command::Submit(args) => submit::run(*args, cx),
            Command::Run(args) => run::run(*args, cx),
            Command::Rsh(args) => block_on(exec::rsh(args, cx)),
            Command::Exec(args) => block_on(exec::run(args, cx)),
            Command::Wait(args) => block_on(wait::run(args, cx)),
            Command::Jobs(args) => block_on(jobs::list(args, cx)),
            Command::Job(OneJob { job }) => block_on(jobs::show(job, cx)),
            Command::Tasks(args) => block_on(tasks::run(args, cx)),
            Command::Logs(args) => block_on(logs::run(args, cx)),
            Command::Fetch(args) => block_on(fetching::run(args, cx)),
            Command::Why(OneJob { job }) => block_on(jobs::why(job, cx)),
            Command::Cancel(args) => block_on(steer::several(args.jobs, Some(Steer::Cancel(args.selection)), cx)),
            Command::Retry(args) => block_on(steer::retry(args, cx)),
            Command::Waive(tasks) => block_on(steer::run(tasks.job, Steer::Waive(tasks.selection), cx)),
            Command::Signal(args) => block_on(steer::signal(args, cx)),
            Command::Requeue(args) => block_on(steer::several(args.jobs, Some(Steer::Requeue(args.selection)), cx)),
            Command::Pause(jobs) => block_on(steer::several(jobs, Some(Steer::Pause), cx)),
            Command::Resume(jobs) => block_on(steer::several(jobs, Some(Steer::Resume), cx)),
            Command::Priority(args) => block_on(steer::priority(args, cx)),
            Command::Edit(args) => block_on(edit::run(args, cx)),
            Command::Forget(jobs) => block_on(steer::several(jobs, None, cx)),
            Command::Status => block_on(status::show(cx)),
            Command::Dashboard => block_on(dashboard::run(cx)),
            Command::Nodes => block_on(nodes::list(cx)),
            Command::Node(command) => block_on(node::run(command, cx)),
            Command::Accounts => block_on(accounts::list(cx)),
            Command::Usage(args) => block_on(usage::run(args, cx)),
            Command::Pools => block_on(crate::commands::pools::list(cx)),
            Command::Limits => block_on(limits::list(cx)),
            Command::Token(command) => block_on(tokens::run(command, cx)),
            Command::Audit(args) => block_on(audit::run(args, cx)),
            Command::Reload => block_on(status::reload(cx)),
            Command::Backup(args) => block_on(backup::run(args, cx)),
            Command::Store(command) => store::run(command, cx),
            Command::Slurm(command) => slurm::run(command, cx),
            Command::Generate(args) => block_on(generate::run(args, cx)),
            Command::Analyze(args) => analyze::run(args, cx),
            Command::Benchmark(args) => benchmark::run(args, cx),
            Command::Simulate(args) => simulate::run(*args, cx),
            Command::Chaos(args) => block_on(chaos::run(args, cx)),
            Command::Completions { shell } => completions(shell, cx),
            Command::Man(args) => man::run(args, Cli::described(), cx),
        }
    }
}

fn completions(shell: clap_complete::Shell, cx: &Context) -> Exit {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::described(), "allot", &mut script);
    let script = String::from_utf8(script)?;
    cx.show(&json!({"shell": shell.to_string(), "script": script}), || script.clone())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn commands_keep_their_summaries_once_built() {
        let mut root = brief_help::shortened(Cli::described());
        assert!(root.render_help().to_string().contains("Submit a job and print its id"));
        let help = root.find_subcommand_mut("cancel").unwrap().render_long_help().to_string();
        assert!(help.starts_with("Stop tasks that have not ended\n"), "{help}");
    }

    #[test]
    fn every_example_in_the_help_parses() {
        let root = Cli::command();
        let help: Vec<String> =
            root.get_subcommands().filter_map(|c| c.get_after_help()).map(|h| h.to_string()).collect();
        let examples: Vec<&str> = help.iter().flat_map(|h| h.lines()).filter(|l| l.starts_with("  allot ")).collect();
        assert!(examples.len() > 30);
        for example in examples {
            if let Err(error) = Cli::try_parse_from(shell_words::split(example).unwrap()) {
                panic!("{example}: {error}");
            }
        }
    }
}
