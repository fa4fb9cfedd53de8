//! What the attempts of a range of jobs have used.

use std::ops::Range;

use allot_common::{ids::JobId, view::SpendingView};
use allot_core::record::core_seconds;
use anyhow::Result;

use super::database::{Database, Row, params};

/// The members of gangs after rank 0, which their attempts' own rows leave out.
const OTHER_MEMBERS: &str = "(SELECT job, m.cpus, m.gpus, started_at, ended_at FROM members m \
                             JOIN attempts USING (job, place, task, number) WHERE job >= $3 AND job < $4 AND rank > 0)";

/// By user and account, or by job, and apart for each way of using GPUs and for gangs' other members. An attempt
/// that runs counts up to the period's end.
pub(super) fn of_jobs(
    db: &mut dyn Database,
    ids: Range<u64>,
    period_ms: &Range<u64>,
    by_job: bool,
) -> Result<Vec<SpendingView>> {
    let (job, also) = if by_job { ("j.id, j.name", ", j.id, j.name") } else { ("NULL, NULL", "") };
    let ms =
        "(CASE WHEN ended_at < $1 THEN ended_at ELSE $1 END - CASE WHEN started_at > $2 THEN started_at ELSE $2 END)";
    let of = |bookings| {
        format!(
            "SELECT submitted_by, account, {job}, gpus, CAST(sum(cpus * {ms}) AS BIGINT), CAST(sum({ms}) AS BIGINT) \
         FROM jobs j CROSS JOIN {bookings} a WHERE a.job = j.id AND j.id >= $3 AND j.id < $4 \
         AND (finished_at IS NULL OR finished_at >= $2) \
         AND started_at < $1 AND (ended_at IS NULL OR ended_at >= $2) GROUP BY submitted_by, account, gpus{also}"
        )
    };
    let sql = format!("{} UNION ALL {}", of("attempts"), of(OTHER_MEMBERS));
    db.all(&sql, params![period_ms.end, period_ms.start, ids.start, ids.end], |row| {
        let gpus: u32 = row.optional(4, Row::json::<Vec<u32>>)?.iter().flatten().sum();
        Ok(SpendingView {
            user: row.string(0)?,
            account: row.string(1)?,
            job: row.optional(2, Row::integer)?.map(JobId),
            name: row.optional(3, Row::string)?,
            core_seconds: core_seconds(row.integer(5)?),
            gpu_seconds: core_seconds(row.integer(6)?) * f64::from(gpus),
        })
    })
}
