//! `allot local-cluster`: a throw-away cluster for a program such as Python's `LocalCluster`.

use std::io;

use allot_client::output::line;
use allot_common::{config::WorkerConfig, net::interrupts::Interrupts, units::Milli};
use clap::value_parser;
use serde_json::json;
use tokio::sync::oneshot;

use crate::{
    context::{Context, Exit},
    local_cluster::LocalCluster,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many workers
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = value_parser!(u32).range(1..=256))]
    workers: u32,
    /// The cores that each offers [default: the machine's]
    #[arg(long, value_name = "N")]
    cpus: Option<Milli>,
}

pub(crate) async fn run(Args { workers, cpus }: Args, cx: &Context) -> Exit {
    let mut interrupts = Interrupts::catch()?;
    let worker = |number| WorkerConfig { worker_id: format!("local-{number}"), slots: cpus, ..WorkerConfig::default() };
    let mut cluster = LocalCluster::start("{}", &[], &Vec::from_iter((1..=workers).map(worker))).await?;
    let dir = cluster.state_dir();
    let shown = cx.show(&json!({"dir": dir}), || line(dir.to_string_lossy()))?;
    let (tell, input_ends) = oneshot::channel();
    std::thread::spawn(move || tell.send(io::copy(&mut io::stdin(), &mut io::sink())));
    let wanted = async {
        tokio::select! {
            () = interrupts.next() => Ok(shown),
            _ = input_ends => Ok(shown),
        }
    };
    cluster.supervise(wanted).await
}
