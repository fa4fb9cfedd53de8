//! `allot generate`: submits test load at the pace that its options set.

use std::{process::ExitCode, time::Duration};

use allot_analysis::load::LoadOptions;
use allot_client::{
    client::{Client, random_key},
    output::{note, print, print_json, warn},
};
use allot_common::{ids::JobId, spec::JobSpec, states::JobState};
use serde_json::json;
use tokio::time::{Instant, sleep_until};

use super::wait;
use crate::{
    context::{Context, Exit},
    describe::plural,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// How many jobs
    #[arg(value_name = "N")]
    count: u64,
    #[command(flatten)]
    load: LoadOptions,
    /// Spread the jobs over these accounts
    #[arg(long)]
    account: Vec<String>,
    /// Wait until every job has ended
    #[arg(long)]
    wait: bool,
}

pub(crate) async fn run(args: Args, cx: &Context) -> Exit {
    args.load.check()?;
    let mut client = cx.connect().await?;
    let load = args.load.jobs(args.count, &args.account);
    let announce = |job| if cx.json { Ok(()) } else { print(format!("{job}\n")) };
    let jobs = submit_on_time(&mut client, load, announce).await?;
    if cx.json {
        print_json(&json!({"jobs": jobs}))?;
    }
    if !args.wait {
        return Ok(ExitCode::SUCCESS);
    }
    let ended = wait::until_ended(&mut client, &jobs).await?;
    let succeeded = ended.iter().filter(|job| job.state == JobState::Succeeded).count();
    note(format!("{succeeded} of {} succeeded", plural(args.count, "job")));
    wait::verdict(&mut client, &ended).await
}

/// Submits each job when its time comes, in milliseconds from now.
pub(super) async fn submit_on_time(
    client: &mut Client,
    load: impl Iterator<Item = (u64, JobSpec)>,
    mut announce: impl FnMut(JobId) -> std::io::Result<()>,
) -> anyhow::Result<Vec<JobId>> {
    let (start, mut jobs, mut warned) = (Instant::now(), Vec::new(), Vec::new());
    for (at_ms, spec) in load {
        // Even a timer that is already due costs a millisecond.
        let due = start + Duration::from_millis(at_ms);
        if due > Instant::now() {
            sleep_until(due).await;
        }
        let mut submitted = client.submit(spec, random_key()?).await?;
        submitted.warnings.retain(|warning| !warned.contains(warning));
        warn(&submitted.warnings);
        warned.extend(submitted.warnings);
        announce(submitted.job)?;
        jobs.push(submitted.job);
    }
    Ok(jobs)
}
