//! Adding up what was used in a period.

use std::{collections::BTreeMap, ops::Range};

use allot_common::{
    ids::JobId,
    view::{SpendingView, UsageView},
};
use allot_core::record::{Level, core_seconds};
use anyhow::Result;

use super::{
    database::{Database, Row, params},
    write::USAGE_BUCKET_MS,
};

/// From the accounts' own record, which counts by the minute and outlives jobs.
pub(crate) fn of_accounts(db: &mut dyn Database, period_ms: Range<u64>) -> Result<Vec<UsageView>> {
    let sql = "SELECT account, level, CAST(sum(cpus) AS BIGINT), CAST(sum(gpus) AS BIGINT) FROM usage \
               WHERE at >= $1 AND at < $2 GROUP BY account, level ORDER BY account, level";
    db.all(sql, params![period_ms.start / USAGE_BUCKET_MS * USAGE_BUCKET_MS, period_ms.end], |row| {
        Ok(UsageView {
            account: row.string(0)?,
            level: Level(row.integer(1)?).paid(),
            core_seconds: core_seconds(row.integer(2)?),
            gpu_seconds: core_seconds(row.integer(3)?),
        })
    })
}

/// From the attempts of the jobs that are still stored, the most first. One that runs counts up to the period's end.
pub(crate) fn of_users(db: &mut dyn Database, period_ms: Range<u64>, by_job: bool) -> Result<Vec<SpendingView>> {
    let (job, also) = if by_job { ("j.id, j.name", ", j.id, j.name") } else { ("NULL, NULL", "") };
    let ms =
        "(CASE WHEN ended_at < $1 THEN ended_at ELSE $1 END - CASE WHEN started_at > $2 THEN started_at ELSE $2 END)";
    let sql = format!(
        "SELECT submitted_by, account, {job}, gpus, CAST(sum(cpus * {ms}) AS BIGINT), CAST(sum({ms}) AS BIGINT) \
         FROM jobs j CROSS JOIN attempts a WHERE a.job = j.id AND (finished_at IS NULL OR finished_at >= $2) \
         AND started_at < $1 AND (ended_at IS NULL OR ended_at >= $2) GROUP BY submitted_by, account, gpus{also}"
    );
    let mut sums = BTreeMap::new();
    db.query(&sql, params![period_ms.end, period_ms.start], &mut |row| {
        let job = row.optional(2, Row::integer)?.map(JobId);
        let key = (row.string(0)?, row.string(1)?, job, row.optional(3, Row::string)?);
        let gpus: u32 = row.optional(4, Row::json::<Vec<u32>>)?.iter().flatten().sum();
        let (cores, devices) = sums.entry(key).or_insert((0.0, 0.0));
        *cores += core_seconds(row.integer(5)?);
        *devices += core_seconds(row.integer(6)?) * f64::from(gpus);
        Ok(())
    })?;
    let mut views =
        Vec::from_iter(sums.into_iter().map(|((user, account, job, name), (core_seconds, gpu_seconds))| {
            SpendingView { job, name, user, account, core_seconds, gpu_seconds }
        }));
    views.sort_by(|a, b| b.core_seconds.total_cmp(&a.core_seconds));
    Ok(views)
}
