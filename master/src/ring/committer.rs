//! Group commit: whatever has gathered goes in one transaction, and only then does what waited for it leave.

use std::{
    mem,
    sync::Arc,
    time::{Duration, Instant},
};

use allot_common::ids::{AttemptId, JobId};
use allot_core::record::Record;
use tokio::time::sleep;

use super::{Ring, commit_queue::Batch, health::StoreHealth};
use crate::store::{database::is_lost, write::Write, writer::StoreWriter};

const RETRY_PAUSE: Duration = Duration::from_millis(250);

/// It fails once the connection or the lock is lost. Only a recovery can then tell what was committed.
pub(super) async fn run(ring: Arc<Ring>, writer: StoreWriter) -> anyhow::Result<()> {
    tokio::select! {
        biased;
        error = ring.store.deposed() => Err(error),
        ended = keep_committing(&ring, writer) => ended,
    }
}

async fn keep_committing(ring: &Arc<Ring>, mut writer: StoreWriter) -> anyhow::Result<()> {
    loop {
        if !writer.has_chores() && !ring.intake.lock().is_backed_up() {
            tokio::select! {
                () = ring.queue.gathered.notified() => {}
                // Nothing tells of room that was made on the disk.
                () = async { sleep(RETRY_PAUSE).await }, if writer.shortage().is_some() => {}
            }
        }
        // The actors that are ready run first, so that a result and the assignment that follows it share a commit.
        tokio::task::yield_now().await;
        let Batch { mut writes, outgoing, barriers, last } = mem::take(&mut *ring.queue.batch.lock());
        let output_bytes = ring.intake.lock().bytes;
        writes.iter().for_each(|write| ring.meters.note(write));
        ring.calendar.lock().date(ring.clock.read(), &mut writes);
        let mut printed: Vec<_> = writes.iter().filter_map(printing_job).collect();
        let ended: Vec<_> = writes.iter().filter_map(ending_attempt).collect();
        while !writes.is_empty() || writer.has_chores() || writer.shortage().is_some() {
            let started = Instant::now();
            let outcome;
            (writer, writes, outcome) = commit_elsewhere(writer, writes).await?;
            ring.meters.commit.observe(started.elapsed().as_secs_f64());
            match outcome {
                Ok(()) => break,
                Err(error) if is_lost(&error) => return Err(error),
                Err(error) => ring.note_health(StoreHealth::Failing(error.root_cause().to_string()), 0),
            }
            sleep(RETRY_PAUSE).await;
        }
        ring.note_health(StoreHealth::of(&writer), output_bytes);
        ring.board.cut_lifelines(&ended);
        printed.dedup();
        printed.into_iter().for_each(|job| ring.board.touch(job));
        outgoing.into_iter().for_each(|outgoing| ring.release(outgoing));
        for barrier in barriers {
            barrier.send(()).ok();
        }
        if last {
            ring.store.close_readers();
            return Ok(());
        }
    }
}

type Committed = (StoreWriter, Vec<Write>, anyhow::Result<()>);

/// Gives the writes back if the commit failed.
fn commit_elsewhere(mut writer: StoreWriter, mut writes: Vec<Write>) -> tokio::task::JoinHandle<Committed> {
    tokio::task::spawn_blocking(move || {
        let outcome = writer.commit(&mut writes);
        if outcome.is_ok() {
            writes.clear();
        }
        writer.tidy();
        (writer, writes, outcome)
    })
}

fn ending_attempt(write: &Write) -> Option<AttemptId> {
    if let Write::Record(Record::Ended(attempt, ..)) = write { Some(*attempt) } else { None }
}

fn printing_job(write: &Write) -> Option<JobId> {
    if let Write::Record(Record::Output(_, output)) = write { Some(output.attempt.job) } else { None }
}
