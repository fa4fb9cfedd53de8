//! `allot usage`: what accounts, users or jobs have used.

use std::process::ExitCode;

use allot_client::{client::pick, output::print};
use allot_common::{
    text::printable,
    view::{SpendingView, UsageView},
    when::{UsageStart, When},
    wire::client::{Request, UsageFilter, UsageKey},
};
use serde::Serialize;

use crate::{
    context::{Context, Exit},
    describe,
    table::{or_dash, table},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What to add up for. Users and jobs count only jobs that are not forgotten yet
    #[arg(long, default_value = "account")]
    by: UsageKey,
    /// From when: a duration ago, a date or a time [default: 30 days before the end]
    #[arg(long, value_name = "WHEN")]
    since: Option<UsageStart>,
    /// Up to when; a date means its start [default: now]
    #[arg(long, value_name = "WHEN")]
    until: Option<When>,
    /// Print CSV, for a spreadsheet
    #[arg(long, conflicts_with = "json")]
    csv: bool,
}

pub(crate) async fn run(Args { by, since, until, csv }: Args, cx: &Context) -> Exit {
    let since = since.map(|start| start.0);
    let (mut client, request) = (cx.connect().await?, Request::Usage(UsageFilter { by, since, until }));
    let hours = |seconds: f64| format!("{:.*}", if csv { 6 } else { 3 }, seconds / 3600.0);
    if by == UsageKey::Account {
        let row = |used: &UsageView| {
            [used.account.clone(), describe::level(used.level), hours(used.core_seconds), hours(used.gpu_seconds)]
        };
        let usage = client.list(&request, pick!(Usage)).await?;
        return show(&usage, ["ACCOUNT", "LEVEL", "CORE-HOURS", "GPU-HOURS"], row, csv, cx);
    }
    let usage = client.list(&request, pick!(Spending)).await?;
    let of_user = |used: &SpendingView| {
        [used.user.clone(), used.account.clone(), hours(used.core_seconds), hours(used.gpu_seconds)]
    };
    let of_job = |used: &SpendingView| {
        let [user, account, cores, gpus] = of_user(used);
        [or_dash(used.job), or_dash(used.name.as_ref()), user, account, cores, gpus]
    };
    match by {
        UsageKey::Job => show(&usage, ["JOB", "NAME", "USER", "ACCOUNT", "CORE-HOURS", "GPU-HOURS"], of_job, csv, cx),
        _ => show(&usage, ["USER", "ACCOUNT", "CORE-HOURS", "GPU-HOURS"], of_user, csv, cx),
    }
}

fn show<T: Serialize, const N: usize>(
    usage: &[T],
    heading: [&'static str; N],
    row: impl Fn(&T) -> [String; N],
    csv: bool,
    cx: &Context,
) -> Exit {
    if !csv {
        return cx.show(&usage, || table(heading, usage.iter().map(row)));
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(heading.map(|name| name.to_lowercase().replace('-', "_")))?;
    usage.iter().try_for_each(|used| writer.write_record(row(used).map(|cell| inert(&cell))))?;
    print(writer.into_inner()?)?;
    Ok(ExitCode::SUCCESS)
}

/// A cell that no spreadsheet takes for a formula, and no terminal for a command.
fn inert(cell: &str) -> String {
    format!("{}{}", if cell.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" }, printable(cell))
}
