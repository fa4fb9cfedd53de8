//! Allot's turn: a fresh master and workers, driven by the `allot` command, then every task checked.

use std::{
    env, fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use allot_client::client::{Client, pick};
use allot_common::{
    config::WorkerConfig,
    ids::JobId,
    states::{Stream, TaskState},
    units::Milli,
    view::TaskView,
    wire::client::{LogFilter, OutputChunk, Request, TaskFilter},
};
use anyhow::ensure;
use serde_json::json;
use tokio::{process::Command, time::sleep};

use super::{
    process::{Memory, POLL, timed},
    sample::{Metric, Sample, median},
    trial::{Contender, Trial, Workload},
};
use crate::local_cluster::LocalCluster;

const NO_OUTPUT: &str = "--stdout none --stderr none";

/// A user of one cluster.
pub(super) struct User {
    state: PathBuf,
    master_pid: u32,
    client: Client,
    /// The jobs submitted so far.
    jobs: Vec<JobId>,
}

pub(super) async fn run(trial: Trial, master_flags: &[&str]) -> anyhow::Result<Sample> {
    let mut cluster = start_cluster(trial.workload, master_flags).await?;
    let mut user = User::of(&cluster).await?;
    cluster.supervise(user.measure(trial)).await
}

pub(super) async fn start_cluster(workload: Workload, master_flags: &[&str]) -> anyhow::Result<LocalCluster> {
    let (workers, slots) = workload.workers();
    let slots = Some(Milli::whole(slots.into()));
    let worker = |number: u32| WorkerConfig { worker_id: number.to_string(), slots, ..WorkerConfig::default() };
    LocalCluster::start("{}", master_flags, &(1..=workers).map(worker).collect::<Vec<_>>()).await
}

impl User {
    pub(super) async fn of(cluster: &LocalCluster) -> anyhow::Result<Self> {
        let client = cluster.client().await?;
        Ok(Self { state: cluster.state_dir(), master_pid: cluster.master_pid(), client, jobs: Vec::new() })
    }

    pub(super) async fn measure(&mut self, trial: Trial) -> anyhow::Result<Sample> {
        let (took, queries) = match trial.contender {
            Contender::AllotQueried => self.work_while_querying(trial).await?,
            _ => (self.work(trial).await?, Vec::new()),
        };
        // Before the checks, whose listings take memory of their own.
        let peak = Memory::of(self.master_pid)?.peak;
        let mut verified = 0;
        for job in self.jobs.clone() {
            verified += self.verify(job, trial).await?;
        }
        Ok(Sample::new(trial, took, verified)?.with([(Metric::PeakBytes, peak)]).with(queries))
    }

    async fn allot(&self, arguments: &str) -> anyhow::Result<(Duration, String)> {
        let mut command = Command::new(env::current_exe()?);
        command.current_dir(&self.state).env_remove("ALLOT_ACCESS").arg("--dir").arg(&self.state);
        timed(command.args(arguments.split(' '))).await
    }

    async fn submit(&mut self, arguments: &str) -> anyhow::Result<Duration> {
        let (took, id) = self.allot(&format!("submit {arguments}")).await?;
        self.jobs.push(JobId(id.trim().parse()?));
        Ok(took)
    }

    /// The timed part: from the start of `allot submit` to its exit.
    async fn work(&mut self, Trial { workload, tasks, .. }: Trial) -> anyhow::Result<Duration> {
        let (array, command) = (format!("--array 1-{tasks}"), workload.command());
        let arguments = match workload {
            Workload::Queue => format!("{array} {NO_OUTPUT} -- {command}"),
            Workload::Output => format!("--wait {array} -- {command}"),
            Workload::Dispatch | Workload::ManyWorkers => format!("--wait {array} --sleep 0"),
            Workload::Chain => {
                fs::write(self.state.join("chain.json"), chain(tasks, &command))?;
                "--wait --file chain.json".into()
            }
            Workload::Sbatch => return self.sbatch(tasks, &command).await,
            Workload::RoundTrip => {
                let mut took = Duration::ZERO;
                for _ in 0..tasks {
                    took += self.submit(&format!("--wait {NO_OUTPUT} -- {command}")).await?;
                }
                return Ok(took);
            }
            _ => format!("--wait {array} {NO_OUTPUT} -- {command}"),
        };
        self.submit(&arguments).await
    }

    /// From the first `sbatch` until the last job has ended.
    async fn sbatch(&mut self, calls: u32, script: &str) -> anyhow::Result<Duration> {
        let (start, folder) = (Instant::now(), self.state.join("slurm"));
        allot_slurm::install(&folder)?;
        let path = env::join_paths([folder.as_path(), "/usr/bin".as_ref(), "/bin".as_ref()])?;
        for _ in 0..calls {
            let mut command = Command::new(folder.join("sbatch"));
            command.current_dir(&self.state).env_clear().env("ALLOT_DIR", &self.state).env("PATH", &path);
            let (_, id) = timed(command.args(["--parsable", "--output", "/dev/null", "--wrap", script])).await?;
            self.jobs.push(JobId(id.trim().parse()?));
        }
        for job in self.jobs.iter().rev() {
            self.client.wait(*job, |_| {}).await?;
        }
        Ok(start.elapsed())
    }

    /// Dispatch, with `allot jobs` and `allot why` run again and again until it has ended.
    async fn work_while_querying(&mut self, trial: Trial) -> anyhow::Result<(Duration, Vec<(Metric, f64)>)> {
        let (start, mut jobs, mut why) = (Instant::now(), Vec::new(), Vec::new());
        self.submit(&format!("--array 1-{} --sleep 0", trial.tasks)).await?;
        loop {
            jobs.push(self.allot("jobs").await?.0.as_secs_f64());
            why.push(self.allot("why last").await?.0.as_secs_f64());
            if self.client.ask(&Request::LastJob, pick!(Job)).await?.state.is_finished() {
                break;
            }
            sleep(5 * POLL).await;
        }
        let worst = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
        let figures = vec![
            (Metric::Queries, jobs.len() as f64),
            (Metric::JobsWorstSeconds, worst(&jobs)),
            (Metric::WhyWorstSeconds, worst(&why)),
            (Metric::JobsMedianSeconds, median(jobs)),
            (Metric::WhyMedianSeconds, median(why)),
        ];
        Ok((start.elapsed(), figures))
    }

    /// Counts the job's tasks that are as the workload should leave them.
    async fn verify(&mut self, job: JobId, trial: Trial) -> anyhow::Result<u64> {
        if trial.workload == Workload::Queue {
            return Ok(self.client.ask(&Request::Job(job), pick!(Job)).await?.tasks.waiting.into());
        }
        let (mut succeeded, mut last_end) = (0, None);
        let check = |page: Vec<TaskView>| {
            for TaskView { group, index, state, attempts, .. } in page {
                let ([attempt], TaskState::Succeeded) = (&attempts[..], state) else {
                    anyhow::bail!("task {group}[{index}] is {state} after {} attempts", attempts.len())
                };
                let overtook = trial.workload == Workload::Chain && Some(attempt.started_at) < last_end;
                ensure!(!overtook, "{group} started before the step that it follows had ended");
                (succeeded, last_end) = (succeeded + 1, attempt.ended_at);
            }
            Ok(())
        };
        self.client.pages(&Request::Tasks(job, TaskFilter::default()), pick!(Tasks), check).await?;
        if trial.workload == Workload::Output {
            let filter = LogFilter { streams: vec![Stream::Stdout], ..LogFilter::default() };
            let chunks: Vec<OutputChunk> = self.client.list(&Request::Logs(job, filter), pick!(Output)).await?;
            let kept = chunks.into_iter().flat_map(|chunk| chunk.bytes);
            ensure!(kept.eq(trial.expected_output()), "the kept output is not what the tasks printed");
        }
        Ok(succeeded)
    }
}

/// A job file with a group for each step.
fn chain(steps: u32, command: &str) -> String {
    let name = |step: u32| format!("step-{step}");
    let group = |step: u32| {
        let after = Vec::from_iter(step.checked_sub(1).map(name));
        json!({"name": name(step), "command": [command], "after": after, "stdout": "none", "stderr": "none"})
    };
    json!({"groups": (0..steps).map(group).collect::<Vec<_>>()}).to_string()
}
