//! Dates for the store, and ages that no jump of the wall clock can stretch.
//!
//! Ages are counted in *uptime*: the time for which masters have run on the store. What lies between two runs is left
//! out, since it cannot be told from a jump. Each start and each jump begins an *era*, within which dates and uptime
//! keep step.

use allot_core::record::{Record, StoredJob};
use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::{
    clock::{Clocks, SMALLEST_JUMP_MS},
    store::{database::Database, listings, schema::meta, write::Write},
};

/// The row of `meta` that holds the [`Eras`].
const ROW: &str = "eras";
const MOST_ERAS: usize = 256;

/// The part that is stored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Eras {
    uptime_ms: u64,
    /// The uptime and the date at which each began. The first also stands for all that came before it.
    starts: Vec<(u64, u64)>,
}

impl Eras {
    pub(crate) fn load(db: &mut dyn Database) -> Result<Self> {
        let Some(saved) = meta(db, ROW)? else {
            let starts = Vec::from_iter(listings::last_action_ms(db)?.map(|date_ms| (0, date_ms)));
            return Ok(Self { uptime_ms: 0, starts });
        };
        Ok(serde_json::from_str(&saved)?)
    }

    fn begin(&mut self, date_ms: u64) {
        self.starts.push((self.uptime_ms, date_ms));
        if self.starts.len() > MOST_ERAS {
            // The first takes in the second, with whichever dates are earlier, which can only keep things longer.
            let (uptime_ms, date_ms) = self.starts.remove(1);
            let first = &mut self.starts[0];
            first.1 = first.1.min(date_ms.saturating_sub(uptime_ms - first.0));
        }
    }
}

/// The wall clock, through one life of the ring.
pub(crate) struct Calendar {
    eras: Eras,
    started_ms: u64,
    last: Clocks,
    /// A date less its steady time.
    skew_ms: i64,
    is_saved: bool,
}

impl Calendar {
    pub(crate) fn new(mut eras: Eras, now: Clocks) -> Self {
        eras.begin(now.steady_ms);
        Self { eras, started_ms: now.steady_ms, last: now, skew_ms: 0, is_saved: false }
    }

    /// Turns the steady times of a commit's writes into dates, and adds what a jump since the last commit calls for.
    pub(crate) fn date(&mut self, now: Clocks, writes: &mut Vec<Write>) {
        let skew_ms = now.date_ms as i64 - now.steady_ms as i64;
        if skew_ms.abs_diff(self.skew_ms) >= SMALLEST_JUMP_MS {
            // Dates from before a suspension were right, and stay.
            let slept_ms = (now.since_boot_ms - self.last.since_boot_ms) as i64 - self.elapsed_ms(now) as i64;
            let by_ms = skew_ms - self.skew_ms - slept_ms;
            if by_ms.unsigned_abs() >= SMALLEST_JUMP_MS {
                tracing::warn!("the clock was set by {:+} s; dates follow it", by_ms / 1000);
                let given_ms = self.date_of(self.started_ms)..=self.date_of(now.steady_ms);
                writes.insert(0, Write::Redate { given_ms, by_ms });
            }
            (self.skew_ms, self.is_saved) = (skew_ms, false);
            self.eras.begin(self.date_of(self.last.steady_ms));
        }
        self.eras.uptime_ms += self.elapsed_ms(now);
        self.last = now;
        if !self.is_saved {
            writes.push(self.save());
        }
        if self.skew_ms != 0 {
            writes.iter_mut().flat_map(times).flatten().for_each(|ms| *ms = self.date_of(*ms).min(now.date_ms));
        }
    }

    fn elapsed_ms(&self, now: Clocks) -> u64 {
        now.steady_ms - self.last.steady_ms
    }

    pub(crate) fn date_of(&self, steady_ms: u64) -> u64 {
        steady_ms.saturating_add_signed(self.skew_ms)
    }

    /// Turns the dates of a job that is read back into steady times.
    pub(crate) fn undate(&self, job: &mut StoredJob) {
        let finished_ms = job.checkpoint.as_mut().and_then(|checkpoint| checkpoint.finished_ms.as_mut());
        for ms in finished_ms.into_iter().chain([&mut job.submitted_ms]) {
            *ms = ms.saturating_add_signed(-self.skew_ms);
        }
    }

    /// The write that keeps the uptime so far.
    pub(crate) fn save(&mut self) -> Write {
        self.is_saved = true;
        Write::Meta(ROW, serde_json::json!(self.eras).to_string())
    }

    /// A date such that whatever has an earlier one is surely this old, as of the last commit.
    pub(crate) fn horizon(&self, age_ms: u64) -> u64 {
        let Eras { uptime_ms, starts } = &self.eras;
        let then_ms = i128::from(*uptime_ms) - i128::from(age_ms);
        let current = starts.iter().rposition(|(start_ms, _)| i128::from(*start_ms) < then_ms).unwrap_or(0);
        let (start_ms, date_ms) = starts[current];
        let date_then = (i128::from(date_ms) + then_ms - i128::from(start_ms)).max(0) as u64;
        starts[current + 1..].iter().map(|(_, date_ms)| *date_ms).fold(date_then, u64::min)
    }
}

/// The steady times in a write.
fn times(write: &mut Write) -> [Option<&mut u64>; 2] {
    match write {
        Write::Record(Record::Job(job)) => [Some(&mut job.submitted_ms), None],
        Write::Record(Record::Checkpoint(_, saved, summary)) => {
            [saved.finished_ms.as_mut(), summary.finished_ms.as_mut()]
        }
        Write::Record(Record::Started(attempt)) => [Some(&mut attempt.ready_ms), Some(&mut attempt.started_ms)],
        Write::Record(Record::Ended(_, at_ms, ..)) => [Some(at_ms), None],
        Write::Record(Record::Ledger(_, ledger, _)) => [Some(&mut ledger.at_ms), None],
        Write::Audit(entry) => [Some(&mut entry.at.ms), None],
        _ => [None, None],
    }
}

#[cfg(test)]
mod tests {
    use allot_common::{units::Moment, view::AuditView};

    use super::*;

    const YEAR_MS: u64 = 365 * 86_400_000;
    const AGE_MS: u64 = 10_000;

    /// Moves on, and gives the date of something that was recorded on the way, with the commit's writes.
    fn pass(calendar: &mut Calendar, now: &mut Clocks, ms: u64) -> (u64, Vec<Write>) {
        let entry = AuditView { at: Moment { ms: now.steady_ms }, by: String::new(), job: None, action: String::new() };
        *now =
            Clocks { steady_ms: now.steady_ms + ms, date_ms: now.date_ms + ms, since_boot_ms: now.since_boot_ms + ms };
        let mut writes = vec![Write::Audit(entry)];
        calendar.date(*now, &mut writes);
        let date_ms = *writes.iter_mut().flat_map(times).flatten().next().unwrap();
        (date_ms, writes)
    }

    #[test]
    fn dates_follow_jumps_and_nothing_young_is_behind_the_horizon() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut now = Clocks { steady_ms: YEAR_MS, date_ms: YEAR_MS, since_boot_ms: 0 };
            let (mut calendar, mut recorded) = (Calendar::new(Eras::default(), now), Vec::new());
            let (mut saved, mut real_ms) = (Eras::default(), 0);
            for _ in 0..2000 {
                if random.u8(..8) == 0 {
                    now.date_ms = random.u64(..60) * YEAR_MS;
                }
                if random.u8(..8) == 0 {
                    now.steady_ms = now.date_ms;
                    calendar = Calendar::new(saved.clone(), now);
                }
                let (expected_ms, ms) = (now.date_ms, random.u64(..1000));
                let (date_ms, writes) = pass(&mut calendar, &mut now, ms);
                assert!(date_ms.abs_diff(expected_ms) < SMALLEST_JUMP_MS, "seed {seed}");
                if writes.len() > 1 {
                    saved = calendar.eras.clone();
                }
                recorded.push((real_ms, date_ms));
                real_ms += ms;
                recorded.retain(|(at_ms, _)| real_ms - at_ms < AGE_MS);
                assert!(recorded.iter().all(|(_, date_ms)| *date_ms >= calendar.horizon(AGE_MS)), "seed {seed}");
            }
            pass(&mut calendar, &mut now, 2 * AGE_MS);
            assert!(calendar.horizon(AGE_MS).abs_diff(now.date_ms - AGE_MS) < SMALLEST_JUMP_MS, "seed {seed}");
        }
    }

    #[test]
    fn a_suspension_moves_no_date_that_was_given() {
        let mut now = Clocks { steady_ms: YEAR_MS, date_ms: YEAR_MS, since_boot_ms: 0 };
        let mut calendar = Calendar::new(Eras::default(), now);
        (now.date_ms, now.since_boot_ms) = (YEAR_MS + 60_000, 60_000);
        let (date_ms, writes) = pass(&mut calendar, &mut now, 1);
        assert_eq!(date_ms, YEAR_MS + 60_000);
        assert!(!writes.iter().any(|write| matches!(write, Write::Redate { .. })));
    }
}
