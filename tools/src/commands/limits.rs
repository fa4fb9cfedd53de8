//! `allot limits`: the licences, and who holds them.

use std::collections::{BTreeMap, BTreeSet};

use allot_client::{client::pick, output::line};
use allot_common::{view::LimitView, wire::client::Request};

use crate::{
    context::{Context, Exit},
    table::table,
};

pub(crate) async fn list(cx: &Context) -> Exit {
    let limits = cx.connect().await?.list(&Request::Limits, pick!(Limits)).await?;
    cx.show(&limits, || match limits.is_empty() {
        true => line("the master's config has no `limits`"),
        false => table(["LIMIT", "PER", "USED", "JOB", "NAME", "USER", "TASKS", "NODES"], limits.iter().flat_map(rows)),
    })
}

/// A row for each job that holds the licence. The first also says how many are taken.
fn rows(limit: &LimitView) -> Vec<[String; 8]> {
    let mut jobs = BTreeMap::<_, Vec<_>>::new();
    limit
        .holders
        .iter()
        .for_each(|holder| jobs.entry((holder.job, &holder.name, &holder.submitted_by)).or_default().push(holder));
    let mut holders = Vec::from_iter(jobs.into_iter().map(|((job, name, user), holders)| {
        let distinct = Vec::from_iter(BTreeSet::from_iter(holders.iter().map(|holder| &*holder.node)));
        let tasks = holders.iter().filter(|holder| holder.rank.unwrap_or(0) == 0).count();
        [job.to_string(), name.clone(), user.clone(), tasks.to_string(), distinct.join(" ")]
    }));
    holders.resize(holders.len().max(1), ["-"; 5].map(String::from));
    let mut lead = [limit.name.clone(), limit.per.to_string(), format!("{}/{}", limit.used, limit.max)];
    let row = |[job, name, user, tasks, nodes]: [String; 5]| {
        let [limit, per, used] = std::mem::take(&mut lead);
        [limit, per, used, job, name, user, tasks, nodes]
    };
    holders.into_iter().map(row).collect()
}
