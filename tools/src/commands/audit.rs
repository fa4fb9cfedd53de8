//! `allot audit`: the record of who submitted or changed what.

use allot_client::client::pick;
use allot_common::{view::AuditView, wire::client::Request};

use crate::{
    context::{Context, Exit, JobRef},
    describe::local_time,
    table::{or_dash, table},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only entries about this job: its id, or last
    job: Option<JobRef>,
    /// At most this many
    #[arg(long, value_name = "N", default_value_t = 100)]
    limit: u32,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    let mut client = cx.connect().await?;
    let job = match args.job {
        Some(job) => Some(job.resolve(&mut client).await?),
        None => None,
    };
    let entries = client.list(&Request::Audit { job, limit: args.limit }, pick!(Audit)).await?;
    let row = |entry: &AuditView| [local_time(entry.at), entry.by.clone(), or_dash(entry.job), entry.action.clone()];
    cx.show(&entries, || table(["WHEN", "BY", "JOB", "ACTION"], entries.iter().map(row)))
}
