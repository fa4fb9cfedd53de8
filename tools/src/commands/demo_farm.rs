//! The busy cluster of `allot demo --keep`: a small render farm whose tasks sleep instead of computing.

use std::time::Duration;

use allot_client::{
    client::{Client, pick, random_key},
    output::note,
};
use allot_common::{config::Config, job_file, options::Remote, wire::client::Request};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::local_cluster::LocalCluster;

const PAUSE: Duration = Duration::from_secs(3);
/// No job is added while this many are unfinished, so the demo can run for days.
const MOST_JOBS: u32 = 9;
/// Three frames fail at their first attempt, so that there is something to read and to retry.
const RENDER: &str = r#"echo "frame {task}: loading the scene on $ALLOT_NODE"
for done in 25 50 75 100; do
  sleep $((1 + ({task} + done) % 2)); echo "frame {task}: $done%"
  case {task}.{attempt}.$done in 7.1.50 | 23.1.50 | 38.1.50) echo "cannot read textures/wall.exr" >&2; exit 3; esac
done"#;

pub(super) struct Farm {
    /// Signs a browser in, once.
    pub(super) link: String,
    client: Client,
    cluster: LocalCluster,
}

impl Farm {
    /// Starts the cluster and its first jobs.
    pub(super) async fn start() -> anyhow::Result<Self> {
        note("dashboard: starting a render farm with three accounts");
        let config = config().to_string();
        let cluster = LocalCluster::start(&config, &[], &Config::parse(&config)?.workers).await?;
        let mut client = cluster.client().await?;
        let stranded = json!({"name": "large-model", "account": "research", "sleep": 60, "gpus": 8});
        for job in [shot(12), stranded, training(1), simulation(1, 160)] {
            submit(&mut client, &job).await?;
        }
        Ok(Self { link: client.ask(&Request::SignIn, pick!(SignIn)).await?, client, cluster })
    }

    /// The state folder, for `--dir`.
    pub(super) fn dir(&self) -> String {
        self.cluster.state_dir().display().to_string()
    }

    /// Adds jobs as others end. It returns only with an error.
    pub(super) async fn keep_busy(&mut self) -> anyhow::Result<()> {
        let client = &mut self.client;
        let load = async {
            let mut number = 1;
            loop {
                sleep(PAUSE.mul_f64(0.5 + fastrand::f64())).await;
                if client.ask(&Request::Status, pick!(Status)).await?.jobs < MOST_JOBS {
                    number += 1;
                    submit(client, &next_job(number)).await?;
                }
            }
        };
        self.cluster.supervise(load).await
    }
}

async fn submit(client: &mut Client, job: &Value) -> anyhow::Result<()> {
    client.submit(job_file::parse(&job.to_string(), &Remote)?, random_key()?).await?;
    Ok(())
}

fn config() -> Value {
    let renderers = (1..=8).map(|number| {
        let (slots, mem, zone) = if number <= 4 { (16, "64G", "west") } else { (8, "32G", "east") };
        json!({"worker_id": format!("render-{number}"), "slots": slots, "mem": mem, "labels": {"zone": zone}})
    });
    let trainers = [("gpu-1", "a100", 4), ("gpu-2", "h100", 2)].map(|(name, model, gpus)| {
        let labels = json!({"zone": "west", "gpu_type": model});
        json!({"worker_id": name, "slots": 16, "mem": "128G", "gpus": gpus, "labels": labels})
    });
    let accounts = json!({
        "lighting": {"rate": [32, 16], "burst": "2m"},
        "effects": {"rate": [20, 20], "burst": "2m", "max_parallel": 40},
        "research": {"rate": [40], "burst": "2m"},
    });
    let workers: Vec<Value> = renderers.chain(trainers).collect();
    json!({"workers": workers, "accounts": accounts, "retention": "1d"})
}

fn next_job(number: u64) -> Value {
    match number % 5 {
        0 => shot(12 + number / 5),
        1 => training(number),
        2 | 4 => simulation(number, fastrand::u32(20..120)),
        _ => json!({"name": "thumbnails", "account": "lighting", "array": "1-300", "cpus": 0.5, "sleep": 1}),
    }
}

fn shot(number: u64) -> Value {
    let mut render = json!({"name": "render", "frames": "1-96", "cpus": 2, "mem": "4G", "after": "prepare"});
    (render["command"], render["retries"]) = (json!(["sh", "-c", RENDER]), json!(number % 2));
    json!({"name": format!("shot-{number}"), "account": "lighting", "priority": 10, "groups": [
        {"name": "prepare", "command": ["echo", "the scene is ready"]},
        render,
        {"name": "audio", "array": "1-4", "sleep": 20, "after": "prepare"},
        {"name": "denoise", "frames": "1-96", "sleep": 2, "gpus": 0.25, "after_each": "render"},
        {"name": "encode", "command": ["echo", "encoded 96 frames"], "after": ["denoise", "audio"]},
    ]})
}

fn training(number: u64) -> Value {
    json!({"name": format!("sweep-{number}"), "account": "research", "array": "1-12", "sleep": fastrand::u32(8..16),
        "gpus": 1, "cpus": "per-gpu", "mem": "16G", "where": "gpu_type in (a100, h100)", "max_parallel": 4})
}

fn simulation(number: u64, tasks: u32) -> Value {
    json!({"name": format!("smoke-{number}"), "account": "effects", "array": format!("1-{tasks}"),
        "sleep": fastrand::u32(3..9), "mem": "2G", "prefer": "zone=east"})
}
