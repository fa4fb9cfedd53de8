//! Tasks' output in the store: keeping it, cutting it down to size, and reading it in pages.

use std::ops::Range;

use allot_common::{
    ids::{AttemptId, JobId, NodeId},
    states::Stream,
    wire::worker::Output,
};
use anyhow::Result;

use super::{
    database::{Database, Row, params},
    load::attempt_id,
};

/// Pieces in one page. A worker sends at most 128 KiB in a piece.
pub(crate) const PAGE: u32 = 128;

/// A piece of output, the rank that wrote it, and its place in the order of arrival.
pub(crate) type StoredPiece = (Output, u32, u64);

/// A rank, and one of its streams.
type Source = (u32, Stream);

/// What the column `stream` holds. An attempt's output so sorts by rank, and then by stream.
pub(crate) fn channel(rank: u32, stream: Stream) -> u32 {
    rank * 2 + stream as u32
}

/// A stream's pieces come in order, so one that starts no later than the last is a repeat, even if a cut has
/// since taken the original.
pub(super) fn insert(db: &mut dyn Database, rank: u32, piece: &Output) -> Result<()> {
    let sql = "INSERT INTO output (job, place, task, number, stream, start, bytes) SELECT $1, $2, $3, $4, $5, $6, $7 WHERE NOT EXISTS \
               (SELECT 1 FROM output WHERE job = $1 AND place = $2 AND task = $3 AND number = $4 AND stream = $5 AND start >= $6)";
    let id = piece.attempt;
    db.execute(
        sql,
        params![
            id.job.0,
            id.group,
            id.position,
            id.number,
            channel(rank, piece.stream),
            piece.offset,
            &piece.bytes[..]
        ],
    )
}

/// Takes some bytes out of a stream. No piece straddles their start.
pub(super) fn cut(db: &mut dyn Database, id: AttemptId, channel: u32, bytes: Range<u64>) -> Result<()> {
    const WITHIN: &str =
        "job = $1 AND place = $2 AND task = $3 AND number = $4 AND stream = $5 AND start >= $6 AND start < $7";
    let parameters = params![id.job.0, id.group, id.position, id.number, channel, bytes.start, bytes.end];
    db.execute(&format!("DELETE FROM output WHERE {WITHIN} AND start + length(bytes) <= $7"), parameters)?;
    db.execute(
        &format!("UPDATE output SET bytes = substr(bytes, CAST($7 - start + 1 AS INT)), start = $7 WHERE {WITHIN}"),
        parameters,
    )
}

/// A place in the order of one group's output: a task's position, an attempt's number, a channel and an offset.
pub(crate) type OutputCursor = (u32, u32, u32, u64);

/// Output of one group's tasks in their order, from a mark up to the task `end`: of the attempt with the given
/// number, or of each task's last; and of some streams of one rank, or of all.
pub(crate) fn by_task(
    db: &mut dyn Database,
    job: JobId,
    group_id: u32,
    from: OutputCursor,
    end: u32,
    number: Option<u32>,
    (streams, rank): (Range<u8>, Option<u32>),
) -> Result<Vec<StoredPiece>> {
    let sql = "SELECT job, place, task, number, stream, start, bytes, seq FROM output o \
               WHERE job = $1 AND place = $2 AND (task, number, stream, start) >= ($3, $4, $5, $6) AND task < $7 \
               AND stream % 2 >= $9 AND stream % 2 < $10 AND stream / 2 = coalesce($12, stream / 2) \
               AND number = coalesce($8, (SELECT max(number) FROM attempts a WHERE a.job = o.job AND a.place = o.place AND a.task = o.task)) \
               ORDER BY task, number, stream, start LIMIT $11";
    db.all(
        sql,
        params![job.0, group_id, from.0, from.1, from.2, from.3, end, number, streams.start, streams.end, PAGE, rank],
        piece,
    )
}

/// A job's output in the order of its arrival.
pub(crate) fn by_arrival(db: &mut dyn Database, job: JobId, after: u64) -> Result<Vec<StoredPiece>> {
    // Each `+ 0` keeps the planner off an index that would have it go through far more rows.
    let first = "SELECT min(seq + 0) - 1 FROM output WHERE job = $1";
    let after = if after > 0 {
        Some(after)
    } else {
        db.first(first, params![job.0], |row| row.optional(0, Row::integer))?.flatten()
    };
    let sql = "SELECT job, place, task, number, stream, start, bytes, seq FROM output WHERE seq > $2 AND job + 0 = $1 ORDER BY seq LIMIT $3";
    after.map_or(Ok(Vec::new()), |after| db.all(sql, params![job.0, after, PAGE], piece))
}

/// The offset that each of a job's streams has reached between two cursors, if that is `least` or more, and its node.
pub(crate) fn reached(
    db: &mut dyn Database,
    job: JobId,
    cursors: Range<u64>,
    least: u64,
) -> Result<Vec<(AttemptId, Source, u64, NodeId)>> {
    let sql = "SELECT job, place, task, number, stream, reach, coalesce((SELECT node FROM members m WHERE \
               (m.job, m.place, m.task, m.number, m.rank) = (a.job, a.place, a.task, a.number, stream / 2)), node) FROM \
               (SELECT job, place, task, number, stream, max(start + length(bytes)) AS reach FROM output \
               WHERE seq > $2 AND seq <= $3 AND job + 0 = $1 GROUP BY job, place, task, number, stream) streams \
               JOIN attempts a USING (job, place, task, number) WHERE reach >= $4";
    db.all(sql, params![job.0, cursors.start, cursors.end, least], |row| {
        Ok((attempt_id(row)?, source(row)?, row.integer(5)?, NodeId(row.integer(6)?)))
    })
}

fn source(row: Row) -> Result<Source> {
    let channel: u32 = row.integer(4)?;
    Ok((channel / 2, Stream::ALL[channel as usize % 2]))
}

fn piece(row: Row) -> Result<StoredPiece> {
    let (rank, stream) = source(row)?;
    Ok((
        Output { attempt: attempt_id(row)?, stream, offset: row.integer(5)?, bytes: row.bytes(6)?.to_vec() },
        rank,
        row.integer(7)?,
    ))
}

/// Where the last piece starts that has `bytes` or more from it to the end of a task's stream, if one has.
pub(crate) fn tail_start(
    db: &mut dyn Database,
    (job, group_id, task): (JobId, u32, u32),
    number: u32,
    channel: u32,
    bytes: u64,
) -> Result<Option<u64>> {
    let sql = "SELECT start FROM (SELECT start, CAST(sum(length(bytes)) OVER (ORDER BY start DESC) AS BIGINT) AS kept FROM output \
               WHERE job = $1 AND place = $2 AND task = $3 AND number = $4 AND stream = $5) pieces \
               WHERE kept >= $6 ORDER BY start DESC LIMIT 1";
    db.first(sql, params![job.0, group_id, task, number, channel, bytes], |row| row.integer(0))
}
