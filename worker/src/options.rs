//! The worker's flags.

use std::path::PathBuf;

use allot_common::{
    config::{check_node_name, parse_address},
    failure::Failure,
    image::Runtime,
    limits::MAX_GPUS,
    refuse,
    selector::parse_label,
    units::{Milli, Size, Span},
};

/// Flags of `allot worker` and `allot-worker`.
#[derive(Debug, Clone, clap::Args)]
pub struct WorkerOptions {
    /// The node's name [default: the host's name]
    #[arg(long)]
    name: Option<String>,
    /// The cores to offer [default: those that it may use]
    #[arg(long, value_name = "N", value_parser = parse_cores)]
    pub(crate) cpus: Option<Milli>,
    /// The memory to offer, such as 64G [default: what it may use]
    #[arg(long, value_name = "SIZE")]
    pub(crate) mem: Option<Size>,
    /// The GPUs to offer [default: those that it may see]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(..=i64::from(MAX_GPUS)))]
    pub(crate) gpus: Option<u32>,
    /// A label for --where and --prefer to select; may be repeated
    #[arg(long = "label", value_name = "KEY=VALUE", value_parser = parse_label)]
    pub(crate) labels: Vec<(String, String)>,
    /// Where the other members of a gang reach it [default: the address that it dials the master from]
    #[arg(long, value_name = "HOST", value_parser = parse_address)]
    pub(crate) address: Option<String>,
    /// The most disk to keep tasks' files in for later tasks
    #[arg(long, value_name = "SIZE", default_value = "10GiB")]
    pub(crate) cache: Size,
    /// Stop after this long without a task
    #[arg(long, value_name = "DURATION")]
    pub(crate) idle_timeout: Option<Span>,
    /// Stop after this long, and take no task whose time limit ends later
    #[arg(long, value_name = "DURATION")]
    pub(crate) max_lifetime: Option<Span>,
    /// A cgroup v2 folder to keep tasks in [default: its own, if systemd delegated that]
    #[arg(long, value_name = "DIR")]
    pub(crate) cgroup: Option<PathBuf>,
    /// The container runtimes for --image, in order: podman, apptainer, or none [default: those that work]
    #[arg(long, value_name = "LIST", env = "ALLOT_RUNTIMES", value_parser = parse_runtimes)]
    pub(crate) runtimes: Option<Box<[Runtime]>>,
    /// Stop cleanly when standard input ends
    #[arg(long, hide = true)]
    pub(crate) stop_on_stdin_eof: bool,
    /// Be the worker proper, with a guardian on standard input
    #[arg(long, hide = true)]
    pub(crate) guarded: bool,
}

impl WorkerOptions {
    /// The node's name, which also names a folder.
    pub(crate) fn name(&self) -> Result<String, Failure> {
        let name = self.name.clone().unwrap_or_else(hostname);
        check_node_name(&name)?;
        if matches!(name.as_str(), "." | "..") {
            refuse!("`{name}` cannot be a worker's name; give another with --name");
        }
        Ok(name)
    }
}

pub(crate) fn hostname() -> String {
    sysinfo::System::host_name().unwrap_or_else(|_| "localhost".into())
}

fn parse_runtimes(text: &str) -> Result<Box<[Runtime]>, Failure> {
    let parse = |name| match Runtime::from_name(name) {
        Some(runtime) => Ok(runtime),
        None => refuse!("`{name}` is no container runtime; give podman, apptainer, both with a comma, or none"),
    };
    text.split(',').filter(|_| text != "none").map(parse).collect()
}

fn parse_cores(text: &str) -> Result<Milli, Failure> {
    match text.parse()? {
        Milli(0) => refuse!("a worker needs more than 0 cores"),
        cores => Ok(cores),
    }
}
