//! `allot edit`: new resources, selectors and caps for a job that has been submitted.

use std::str::FromStr;

use allot_common::{
    failure::Failure,
    options::booked_memory,
    refuse,
    selector::Selector,
    spec::{Cpus, Edit},
    units::{Milli, Size, Span},
    wire::client::Steer,
};

use super::steer;
use crate::context::{Context, Exit, JobRef};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A job's id, or last
    job: JobRef,
    /// Only this group
    #[arg(long)]
    group: Option<String>,
    /// Cores for each task: a number, all, or per-gpu
    #[arg(long, value_name = "N")]
    cpus: Option<Cpus>,
    /// Memory to book and enforce; 0 for none
    #[arg(long, value_name = "SIZE")]
    mem: Option<Size>,
    /// How far memory is doubled for an attempt that runs out; 0 for not at all
    #[arg(long, value_name = "SIZE")]
    max_mem: Option<Size>,
    /// Whole GPUs, or a fraction of one
    #[arg(long, value_name = "N")]
    gpus: Option<Milli>,
    /// Replace the required labels
    #[arg(long = "where", value_name = "SELECTOR")]
    required: Option<Vec<Selector>>,
    /// Require no labels
    #[arg(long, conflicts_with = "required")]
    no_where: bool,
    /// Replace the preferred labels
    #[arg(long, value_name = "SELECTOR")]
    prefer: Option<Vec<Selector>>,
    /// Prefer no labels
    #[arg(long, conflicts_with = "prefer")]
    no_prefer: bool,
    /// A duration, or forever
    #[arg(long, value_name = "DURATION")]
    time_limit: Option<Span>,
    /// A cap on running tasks, or none
    #[arg(long, value_name = "N")]
    max_parallel: Option<Cap>,
    /// A cap on running tasks on one node, or none
    #[arg(long, value_name = "N")]
    max_per_node: Option<Cap>,
}

#[derive(Clone, Copy)]
struct Cap(Option<u32>);

impl FromStr for Cap {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match text.parse() {
            Ok(cap @ 1..) => Ok(Self(Some(cap))),
            _ if text == "none" => Ok(Self(None)),
            _ => refuse!("give a number, 1 or more, or `none`"),
        }
    }
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let edit = Edit {
        cpus: args.cpus,
        mem: args.mem.map(booked_memory).transpose()?,
        max_mem: args.max_mem.map(|size| size.bytes),
        gpus: args.gpus,
        required: args.required.or(args.no_where.then(Vec::new)),
        preferred: args.prefer.or(args.no_prefer.then(Vec::new)),
        time_limit_ms: args.time_limit.map(|limit| (limit != Span::FOREVER).then_some(limit.ms)),
        max_parallel: args.max_parallel.map(|cap| cap.0),
        max_per_node: args.max_per_node.map(|cap| cap.0),
    };
    if edit == Edit::default() {
        refuse!("say what to change, such as --cpus 2; `allot edit --help` lists what can be");
    }
    steer::run(args.job, Steer::Edit(args.group, edit), cx).await
}
