//! Adding up what was used in a period.

use std::{collections::BTreeMap, ops::Range};

use allot_common::view::{SpendingView, UsageView};
use allot_core::record::{Level, core_seconds};
use anyhow::Result;
use rangemap::RangeSet;

use super::{
    database::{Database, params},
    shelves, spending,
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
    let mut sums = BTreeMap::new();
    let mut add = |parts: Vec<SpendingView>| {
        for SpendingView { job, name, user, account, core_seconds, gpu_seconds } in parts {
            let sum = sums.entry((user, account, job, name)).or_insert((0.0, 0.0));
            *sum = (sum.0 + core_seconds, sum.1 + gpu_seconds);
        }
    };
    db.transaction(|db| {
        let mut settled = RangeSet::new();
        let sql = "SELECT id, first_start, last_end, spending FROM shelves WHERE spending IS NOT NULL";
        db.query(sql, &[], &mut |row| {
            let (first_ms, last_ms): (u64, u64) = (row.integer(1)?, row.integer(2)?);
            let is_within = !by_job && period_ms.start <= first_ms && last_ms < period_ms.end;
            if is_within {
                add(row.json(3)?);
            }
            if is_within || last_ms < period_ms.start || period_ms.end <= first_ms {
                settled.insert(shelves::jobs_on(row.integer(0)?));
            }
            Ok(())
        })?;
        settled.gaps(&(0..u64::MAX)).try_for_each(|ids| spending::of_jobs(db, ids, &period_ms, by_job).map(&mut add))
    })?;
    let mut views =
        Vec::from_iter(sums.into_iter().map(|((user, account, job, name), (core_seconds, gpu_seconds))| {
            SpendingView { job, name, user, account, core_seconds, gpu_seconds }
        }));
    views.sort_by(|a, b| b.core_seconds.total_cmp(&a.core_seconds));
    Ok(views)
}
