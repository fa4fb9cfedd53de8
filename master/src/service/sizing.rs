//! What a job's groups have used, beside what they book.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use allot_common::{
    failure::Failure,
    ids::JobId,
    plan::Plan,
    spec::{Cpus, Needs},
    states::Outcome,
    units::Milli,
    view::GroupUse,
};
use parking_lot::Mutex;

use crate::store::{
    Store,
    listings::{self, Measured},
};

/// A job whose attempts take longer than this to read is read again only after `REUSE` times as long.
const SLOW: Duration = Duration::from_millis(20);
const REUSE: u32 = 20;
/// No smaller request for memory is advised.
const LEAST_MEM: u64 = 64 << 20;

/// By group.
type Uses = Arc<HashMap<u32, GroupUse>>;

/// The figures of large jobs, and until when each stands.
#[derive(Default)]
pub(super) struct Sizing(Mutex<HashMap<JobId, (Instant, Uses)>>);

impl Sizing {
    pub(super) async fn of(&self, store: &Arc<Store>, job: JobId, plan: &Arc<Plan>) -> Result<Uses, Failure> {
        self.0.lock().retain(|_, (until, _)| Instant::now() < *until);
        if let Some((_, uses)) = self.0.lock().get(&job) {
            return Ok(uses.clone());
        }
        if plan.groups.iter().all(|group| group.spec.launch.command.is_empty()) {
            return Ok(Uses::default());
        }
        let plan = plan.clone();
        let read = store.read(move |db| {
            let (began, measured) = (Instant::now(), listings::measured(db, job)?);
            let uses = measured.chunk_by(|a, b| a.group == b.group).filter_map(|attempts| {
                let spec = &plan.groups.get(attempts[0].group as usize)?.spec;
                (!spec.launch.command.is_empty()).then(|| (attempts[0].group, summarise(attempts, &spec.needs)))
            });
            Ok((Arc::new(uses.collect()), (measured.len() > 1000).then(|| began.elapsed())))
        });
        let (uses, took): (Uses, _) = read.await?;
        self.0
            .lock()
            .extend(took.filter(|took| *took > SLOW).map(|took| (job, (Instant::now() + took * REUSE, uses.clone()))));
        Ok(uses)
    }
}

fn summarise(attempts: &[Measured], needs: &Needs) -> GroupUse {
    let median_and_highest = |of: fn(&Measured) -> u64| {
        let mut values = Vec::from_iter(attempts.iter().map(of));
        values.sort_unstable();
        (values[values.len() / 2], values[values.len() - 1])
    };
    let (median_mem, highest_mem) = median_and_highest(|attempt| attempt.used.peak_mem);
    // Microseconds for each millisecond are thousandths of a core. The duration was rounded down.
    let (median_cpus, highest_cpus) = median_and_highest(|attempt| attempt.used.cpu_us / (attempt.ran_ms + 1));
    let [median_cpus, highest_cpus] = [median_cpus, highest_cpus].map(|all| all / u64::from(needs.node_count()));

    // An attempt that failed may not have come to the part that needs the most.
    let has = |outcome| attempts.iter().any(|attempt| attempt.outcome == outcome);
    let mem = (highest_mem + highest_mem / 4).next_power_of_two().max(LEAST_MEM);
    let mem = (mem <= needs.mem / 2 && !has(Outcome::OutOfMemory)).then(|| match mem >> 30 {
        0 => format!("--mem {}M", mem >> 20),
        gib => format!("--mem {gib}G"),
    });
    let cores = highest_cpus.div_ceil(1000).max(1);
    let cpus =
        matches!(needs.cpus, Cpus::Cores(booked) if cores * 1000 <= booked.0 / 2).then(|| format!("--cpus {cores}"));
    let flags = Vec::from_iter(cpus.into_iter().chain(mem)).join(" ");
    GroupUse {
        attempts: attempts.len() as u32,
        median_mem,
        highest_mem,
        median_cpus: Milli(median_cpus),
        highest_cpus: Milli(highest_cpus),
        advice: (has(Outcome::Succeeded) && !flags.is_empty())
            .then(|| format!("{flags} would do, and would leave room for more tasks")),
    }
}

#[cfg(test)]
mod tests {
    use allot_common::wire::worker::Consumption;

    use super::*;

    #[test]
    fn a_request_is_called_too_large_only_if_half_would_do_for_every_attempt() {
        use Outcome::{Failed, OutOfMemory, Succeeded};
        let needs = Needs { cpus: Cpus::Cores(Milli::whole(4)), mem: 8 << 30, ..Needs::default() };
        for (attempts, flags) in [
            (&[(Succeeded, 100, 900), (Succeeded, 300, 1500)][..], Some("--cpus 2 --mem 512M")),
            (&[(Succeeded, 100, 900), (Failed, 3000, 2500)], Some("--mem 4G")),
            (&[(Succeeded, 4000, 3000)], None),
            (&[(Failed, 1, 1)], None),
            (&[(Succeeded, 1, 4000), (OutOfMemory, 1, 4000)], None),
        ] {
            let measured = Vec::from_iter(attempts.iter().map(|&(outcome, mib, cpus)| Measured {
                group: 0,
                outcome,
                ran_ms: 999,
                used: Consumption { peak_mem: mib << 20, cpu_us: cpus * 1000 },
            }));
            let advice = summarise(&measured, &needs).advice;
            assert_eq!(advice.as_deref().and_then(|advice| advice.split(" would").next()), flags, "{attempts:?}");
        }
    }
}
