//! The flags that pick jobs, for listing them and for steering them.

use allot_common::{states::JobState, when::When, wire::client::JobFilter};

#[derive(clap::Args)]
#[command(next_help_heading = "Filters")]
pub(crate) struct Filters {
    /// Only jobs in these states
    #[arg(long, value_delimiter = ',')]
    state: Vec<JobState>,
    /// Only those whose name holds this, in any case
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Only this account's
    #[arg(long)]
    account: Option<String>,
    /// Only those that the token of this name submitted
    #[arg(long, value_name = "TOKEN")]
    user: Option<String>,
    /// Only those that your own token submitted
    #[arg(long, conflicts_with = "user")]
    mine: bool,
    /// Only those that run or ran on this node
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Only those submitted since: a duration ago, a date or a time, such as 2h, 2031-05-17 or 09:00
    #[arg(long, value_name = "WHEN")]
    since: Option<When>,
    /// Only those submitted before
    #[arg(long, value_name = "WHEN")]
    until: Option<When>,
}

impl From<Filters> for JobFilter {
    fn from(Filters { state, name, account, user, mine, node, since, until }: Filters) -> Self {
        Self { states: state, account, name, user, mine, node, since, until, before: None, limit: None }
    }
}
