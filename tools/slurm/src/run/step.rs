//! A step: tasks in a running job, each an exec on one of its nodes.

use std::{cell::Cell, collections::BTreeMap, fs, path::Path, time::Duration};

use allot_client::{
    client::Client,
    remote::{Pieces, Printer, Remote, Signaller},
    terminal,
};
use allot_common::{
    net::interrupts::is_under_nohup,
    plan::Selection,
    wire::exec::{Exec, ExecEnding, FromProcess, Program},
};
use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, future::select_all, stream::FuturesUnordered};
use nix::sys::signal::Signal::{self, SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use tokio::{
    signal::unix::{SignalKind, signal},
    sync::Mutex,
    time::{Instant, sleep},
};

use super::{
    habits::Habits,
    launcher::{self, Task, keeps_output},
    layout::{Demand, ranks},
    ledger::Entry,
    streams::{self, Outlet, Outlets},
};
use crate::{
    job::{
        environment::{Allocation, Variables, count_threads, exported, set},
        records::{Job, State, Wanted},
        request,
    },
    program::{self, say},
    syntax::{
        amounts::{ranges, runs},
        getopt::Given,
        hostlist,
        options::patience,
        pattern::Subject,
        times,
    },
};

/// MPI libraries that find no launcher would each make a world of their own. These values make them fail instead.
const MPI_GUARD: [(&str, &str); 2] = [("OMPI_MCA_pml", MPI_MARK), ("PMI_PORT", MPI_MARK)];
const MPI_MARK: &str = "srun-cannot-start-MPI-use-mpirun";
/// What Open MPI and MPICH print then.
const MPI_SIGNS: [&str; 3] = [MPI_MARK, "direct launched using \"srun\"", "unable to decode hostport"];
const MPI_ADVICE: &str = "on Allot, srun cannot start the ranks of an MPI program; write `mpirun PROGRAM` in its place";
/// The helpers that `mpirun` itself starts through `srun`.
const MPI_HELPERS: [&str; 5] = ["orted", "prted", "hydra_pmi_proxy", "hydra_bstrap_proxy", "pmi_proxy"];
const ROOM_PAUSE: Duration = Duration::from_millis(100);
/// Between the SIGTERM and the SIGKILL that stop a step.
const KILL_WAIT: Duration = Duration::from_secs(5);
/// Long enough for the master to have heard that its worker is stopping the job.
const STOP_NEWS: Duration = Duration::from_millis(500);

pub(super) struct Step<'a> {
    pub(super) given: &'a Given,
    pub(super) command: &'a [String],
    pub(super) allocation: &'a Allocation,
    /// The job's `SLURM_` variables.
    pub(super) job: &'a Variables,
    pub(super) ledger: Option<&'a Path>,
    /// The job was made for this step alone.
    pub(super) is_whole_job: bool,
}

/// One task, ready to start.
struct Rank {
    remote: Remote,
    input: Pieces,
    outlets: [Outlet; 2],
}

impl Step<'_> {
    /// Runs it to its end, and gives the highest exit code.
    pub(super) async fn run(&self, client: &mut Client) -> Result<u8> {
        let Self { given, allocation, .. } = *self;
        let (demand, habits) = (Demand::new(given, self.job, allocation)?, Habits::own(given)?);
        let entry = self.await_room(&demand).await?;
        let distribution = given.get("distribution").or(self.job.get("SLURM_DISTRIBUTION").map(String::as_str));
        let places = ranks(&entry.shares, distribution.is_some_and(|it| it.to_lowercase().starts_with("cyclic")));
        let (folder, common) = (request::folder(given)?, self.variables(&entry, places.len())?);
        let (name, user) = (self.job.get("SLURM_JOB_NAME").cloned().unwrap_or_default(), program::user());
        let in_lines = !given.has("pty") && (given.has("label") || (places.len() > 1 && !given.has("unbuffered")));
        let mut outlets = Outlets {
            folder: folder.clone().into(),
            keeps_output: keeps_output(given)?,
            in_lines,
            files: Default::default(),
        };
        let (mut tasks, mut feeds, mut nodes) = (Vec::new(), Vec::new(), Vec::new());
        for (&(node, local), rank) in places.iter().zip(0..) {
            let (share, mut variables) = (&entry.shares[node], common.clone());
            let neighbours = places
                .iter()
                .zip(0..)
                .filter(|((other, _), _)| *other == node)
                .map(|(_, rank): (_, u32)| rank.to_string());
            set(&mut variables, "PROCID", rank);
            set(&mut variables, "LOCALID", local);
            set(&mut variables, "NODEID", node);
            set(&mut variables, "GTIDS", Vec::from_iter(neighbours).join(","));
            let cpus = if given.has("cpus-per-task") || given.has("exact") {
                share.cpus.max(1)
            } else {
                allocation.cpus[share.rank]
            };
            set(&mut variables, "CPUS_ON_NODE", cpus);
            let threads = match share.cpus / share.tasks.max(1) {
                _ if self.is_whole_job && places.len() == 1 => cpus,
                0 => variables.get("SLURM_CPUS_PER_TASK").and_then(|count| count.parse().ok()).unwrap_or(1),
                held => held,
            };
            count_threads(&mut variables, threads);
            let gpus = demand.gpus_of(share, local);
            if allocation.gpus > 0 {
                set(
                    &mut variables,
                    "GPUS_ON_NODE",
                    if gpus.is_some() { share.gpus.len() as u32 } else { allocation.gpus },
                );
            }
            let env = launcher::pack(&Task { folder: folder.clone(), gpus, habits: habits.clone() }, variables, &[])?;
            let program = Program { command: request::launcher("task", &self.command_of(rank)?), env, cwd: None };
            program.check()?;
            let exec = Exec {
                selection: Selection { group: None, tasks: allocation.index.map(|index| index.to_string()) },
                rank: share.rank as u32,
                program: Some(program),
                terminal: (given.has("pty") && rank == 0).then(terminal::describe),
                ..Exec::default()
            };
            let (job, index, step) = (allocation.job, allocation.index, Some([entry.number, node as u32, rank]));
            let subject = Subject { job, index, name: &name, user: &user, node: &allocation.nodes[share.rank], step };
            let pattern = |option| if given.has("pty") { Some("0") } else { given.get(option) };
            let width = (places.len() - 1).to_string().len();
            let label = if given.has("label") { format!("{rank:width$}: ") } else { String::new() };
            let stdout = outlets.open(pattern("output"), &subject, &label, FromProcess::Stdout)?;
            let stderr = outlets.open(pattern("error").or(pattern("output")), &subject, &label, FromProcess::Stderr)?;
            let input = streams::input(pattern("input"), &subject, Path::new(&folder), &mut feeds)?;
            tasks.push(Rank { remote: Remote::new(client.another(), job, exec)?, input, outlets: [stdout, stderr] });
            nodes.push(subject.node);
        }
        let endings = self.attend(client, tasks, feeds).await?;
        report(&endings, &nodes);
        Ok(endings.iter().map(|(_, ending)| ending.code()).max().unwrap_or(1))
    }

    async fn await_room(&self, demand: &Demand<'_>) -> Result<Entry> {
        let Some(folder) = self.ledger.filter(|folder| folder.is_dir()) else {
            return Ok(Entry::alone(demand.place(&[]).context("the step does not fit")?));
        };
        let overlaps = self.given.has("overlap")
            || ["SLURM_STEP_ID", "SLURM_OVERLAP"].iter().any(|name| self.job.contains_key(*name));
        let (patience, start, mut waited) = (patience(self.given)?, Instant::now(), false);
        loop {
            if let Some(entry) = Entry::take(folder, overlaps, |held| demand.place(held))? {
                if waited && patience.is_none() && !self.given.has("quiet") {
                    say(format!("Step created for job {}", self.allocation.number()));
                }
                return Ok(entry);
            }
            if patience.is_some_and(|patience| start.elapsed() >= patience) {
                bail!("Unable to create step for job {}: Requested nodes are busy", self.allocation.number());
            }
            if !std::mem::replace(&mut waited, true) && patience.is_none() && !self.given.has("quiet") {
                say(format!(
                    "Job {} step creation temporarily disabled, retrying (Requested nodes are busy)",
                    self.allocation.number()
                ));
            }
            sleep(ROOM_PAUSE).await;
        }
    }

    /// Those that all its tasks have.
    fn variables(&self, entry: &Entry, tasks: usize) -> Result<Variables> {
        let Self { given, allocation, job, .. } = *self;
        let mut variables =
            exported(given.get("export").or(job.get("SLURM_EXPORT_ENV").map(String::as_str)).unwrap_or("ALL"));
        variables.extend(job.clone());
        variables.retain(|_, value| value != MPI_MARK);
        allocation.describe(&mut variables);
        let (vars, counts) = (&mut variables, runs(entry.shares.iter().map(|share| share.tasks)));
        set(vars, "STEP_ID STEPID", entry.number);
        set(vars, "STEP_NODELIST", hostlist::compress(entry.shares.iter().map(|share| &allocation.nodes[share.rank])));
        set(vars, "STEP_NUM_NODES", entry.shares.len());
        set(vars, "STEP_NUM_TASKS", tasks);
        set(vars, "STEP_TASKS_PER_NODE", &counts);
        if !given.has("preserve-env") {
            set(vars, "NTASKS NPROCS", tasks);
            set(vars, "NNODES", entry.shares.len());
            set(vars, "TASKS_PER_NODE", counts);
        }
        given.get("cpus-per-task").into_iter().for_each(|cpus| set(vars, "CPUS_PER_TASK", cpus));
        let own = program::variable("ALLOT_HOSTS").zip(program::variable("ALLOT_RANK"));
        let own = own.and_then(|(hosts, rank)| hosts.split(',').nth(rank.parse().ok()?).map(String::from));
        own.into_iter().for_each(|address| set(vars, "LAUNCH_NODE_IPADDR SRUN_COMM_HOST", address));
        let is_helper = self.command.iter().any(|word| MPI_HELPERS.iter().any(|name| Path::new(word).ends_with(name)));
        match given.get("mpi") {
            _ if tasks == 1 || is_helper => {}
            Some("none") => {}
            Some(_) => bail!("Allot does not support --mpi: {MPI_ADVICE}"),
            None => vars.extend(MPI_GUARD.map(|(name, value)| (name.into(), value.into()))),
        }
        Ok(variables)
    }

    /// With `--multi-prog`, each line of a file has some ranks and their program.
    fn command_of(&self, rank: u32) -> Result<Vec<String>> {
        let Some((path, more)) = self.command.split_first().filter(|_| self.given.has("multi-prog")) else {
            return Ok(self.command.into());
        };
        let text = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
        let offset = |line: &str| {
            let ranks = line.split_whitespace().next()?;
            if ranks == "*" {
                Some(rank as usize)
            } else {
                hostlist::expand(&format!("[{ranks}]"))?.iter().position(|it| *it == rank.to_string())
            }
        };
        let found = text.lines().find_map(|line| offset(line).map(|offset| (line, offset)));
        let (line, offset) = found.with_context(|| format!("{path} has no program for task {rank}"))?;
        let words = crate::syntax::directives::split(line).with_context(|| format!("{path} has an unmatched quote"))?;
        let words =
            words.iter().skip(1).map(|word| word.replace("%t", &rank.to_string()).replace("%o", &offset.to_string()));
        Ok(words.chain(more.iter().cloned()).collect())
    }

    /// Sees every task out, and gives each one's rank and ending.
    async fn attend(
        &self,
        client: &mut Client,
        tasks: Vec<Rank>,
        feeds: Vec<streams::Feed>,
    ) -> Result<Vec<(usize, ExecEnding)>> {
        let signallers = Vec::from_iter(tasks.iter().map(|task| task.remote.signaller()));
        let (printer, saw_mpi) = (Mutex::new(Printer::new(self.given.has("pty"))), Cell::new(false));
        let kills = self.given.get("kill-on-bad-exit").is_some_and(|value| value != "0");
        let limit = self.given.read("time", times::limit)?.flatten();
        let running = tasks.into_iter().enumerate().map(
            async |(rank, Rank { mut remote, input, outlets: [mut stdout, mut stderr] })| {
                let show = async |item| match item {
                    FromProcess::Stdout(bytes) => stdout.write(Some(bytes), &printer).await,
                    FromProcess::Stderr(bytes) => {
                        let text = String::from_utf8_lossy(&bytes);
                        saw_mpi.set(saw_mpi.get() || MPI_SIGNS.iter().any(|sign| text.contains(sign)));
                        stderr.write(Some(bytes), &printer).await
                    }
                    _ => Ok(()),
                };
                let ending = remote.attend_with(|| Ok(input), show).await?;
                stdout.write(None, &printer).await?;
                stderr.write(None, &printer).await?;
                anyhow::Ok((rank, ending))
            },
        );
        let (mut running, mut endings) = (FuturesUnordered::from_iter(running), Vec::new());
        let stop_all = async || {
            for to in &signallers {
                to.started().await;
                to.send(SIGTERM as i32);
            }
            // A signal is lost while the master is away.
            loop {
                sleep(KILL_WAIT).await;
                signallers.iter().for_each(|to| _ = to.send(SIGKILL as i32));
            }
        };
        let (failed, failure) = tokio::sync::oneshot::channel();
        let gather = async {
            let mut failed = Some(failed).filter(|_| kills);
            while let Some((rank, ending)) = running.next().await.transpose()? {
                failed.take_if(|_| ending.code() != 0).map(|failed| failed.send(()));
                endings.push((rank, ending));
            }
            anyhow::Ok(())
        };
        let stop = async {
            tokio::select! {
                Ok(()) = failure => {}
                () = sleep(limit.map_or(Duration::MAX, Duration::from_millis)) => say("error: the step has reached its time limit"),
            }
            stop_all().await
        };
        tokio::select! {
            biased;
            signal = self.pass_signals(client, &signallers) => return Ok(vec![(0, ExecEnding { signal: Some(signal? as i32), ..ExecEnding::default() })]),
            gathered = gather => gathered?,
            Err(error) = streams::broadcast(feeds) => bail!("cannot read standard input: {error}"),
            () = stop => {}
        }
        if saw_mpi.get() {
            say(format!("error: {MPI_ADVICE}"));
        }
        Ok(endings)
    }

    /// Passes signals on, and gives the first that should end this command instead.
    async fn pass_signals(&self, client: &mut Client, tasks: &[Signaller]) -> Result<Signal> {
        let kinds = [SIGINT, SIGTERM, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM]
            .into_iter()
            .chain((!is_under_nohup()).then_some(SIGHUP));
        let mut listeners =
            kinds.map(|kind| Ok((kind, signal(SignalKind::from_raw(kind as i32))?))).collect::<Result<Vec<_>>>()?;
        let mut was_asked_to_stop = false;
        loop {
            let caught =
                listeners.iter_mut().map(|(kind, listener)| Box::pin(async { listener.recv().await.map(|()| *kind) }));
            let kind = select_all(caught).await.0.context("signals cannot be caught")?;
            // A job that is being stopped has sent the tasks their own, and they are seen out.
            if kind == SIGTERM && self.is_stopping(client).await {
                continue;
            }
            let asks_to_stop = matches!(kind, SIGINT | SIGTERM | SIGHUP);
            let sent = if kind == SIGINT && self.given.has("quit-on-interrupt") { SIGKILL } else { kind };
            let reached = tasks.iter().filter(|task| task.send(sent as i32)).count();
            if asks_to_stop && (reached == 0 || std::mem::replace(&mut was_asked_to_stop, true)) {
                return Ok(kind);
            }
        }
    }

    async fn is_stopping(&self, client: &mut Client) -> bool {
        if program::variable("ALLOT_JOB") != Some(self.allocation.job.to_string()) {
            return false;
        }
        sleep(STOP_NEWS).await;
        let wanted = Wanted { elements: self.allocation.index.map(|index| index.to_string()), ..Wanted::ALL };
        let Ok(Some(job)) = Job::fetch(client, self.allocation.job).await else { return true };
        !job.records(client, &wanted).await.is_ok_and(|found| found.iter().any(|it| it.state == State::Running))
    }
}

/// Says which tasks failed, with a line for those of one node that ended alike.
fn report(endings: &[(usize, ExecEnding)], nodes: &[&str]) {
    let mut failures = BTreeMap::<_, Vec<u64>>::new();
    for (rank, ending) in endings.iter().filter(|(_, ending)| ending.code() != 0) {
        let how = match (ending.signal.map(Signal::try_from), &ending.message) {
            (Some(Ok(SIGKILL)), _) => "Killed".into(),
            (Some(Ok(SIGTERM)), _) => "Terminated".into(),
            (Some(Ok(SIGINT)), _) => "Interrupt".into(),
            (Some(Ok(Signal::SIGSEGV)), _) => "Segmentation fault".into(),
            (Some(Ok(Signal::SIGABRT)), _) => "Aborted".into(),
            (Some(Ok(other)), _) => other.to_string(),
            (_, Some(message)) => message.clone(),
            _ => format!("Exited with exit code {}", ending.code()),
        };
        failures.entry((nodes[*rank], how)).or_default().push(*rank as u64);
    }
    for ((node, how), mut ranks) in failures {
        ranks.sort_unstable();
        say(format!("error: {node}: task{} {}: {how}", if ranks.len() > 1 { "s" } else { "" }, ranges(&ranks, 0)));
    }
}
