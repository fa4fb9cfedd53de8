//! Times, counts, needs and commands in words.

use allot_common::{
    spec::{Launchers, Needs},
    states::{Counts, Outcome, TaskState},
    units::{Moment, Size, Span},
    view::{AttemptView, GroupUse, JobView},
};
use jiff::{Timestamp, tz::TimeZone};

/// A moment in the local time zone.
pub(crate) fn local_time(moment: Moment) -> String {
    let timestamp = Timestamp::from_millisecond(moment.ms as i64).unwrap_or(Timestamp::MAX);
    timestamp.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// Milliseconds since the Unix epoch.
pub(crate) fn now_ms() -> u64 {
    Timestamp::now().as_millisecond().max(0) as u64
}

/// The time from `start` to `end`, or to now.
pub(crate) fn elapsed(start: Moment, end: Option<Moment>) -> String {
    let end_ms = end.map_or_else(now_ms, |end| end.ms);
    match end_ms.saturating_sub(start.ms) {
        ms @ ..1000 => format!("{ms}ms"),
        ms @ ..60_000 => format!("{:.1}s", ms as f64 / 1000.0),
        ms => Span::seconds(ms / 1000).to_string(),
    }
}

/// `1 task`, `2 tasks`.
pub(crate) fn plural(count: impl Into<u64>, noun: &str) -> String {
    match count.into() {
        1 => format!("1 {noun}"),
        count => format!("{count} {noun}s"),
    }
}

/// `2 running, 7 succeeded`.
pub(crate) fn counts(counts: Counts) -> String {
    let present = TaskState::ALL.iter().filter(|state| counts.of(**state) > 0);
    let parts: Vec<String> = present.map(|state| format!("{} {state}", counts.of(*state))).collect();
    if parts.is_empty() { "no tasks".into() } else { parts.join(", ") }
}

/// How a job ended.
pub(crate) fn ending(job: &JobView) -> String {
    format!("job {} {} after {}: {}", job.id, job.state, elapsed(job.submitted_at, job.finished_at), counts(job.tasks))
}

/// Where an attempt ran: `a`, `a,b`, or `a,b,c +5`.
pub(crate) fn nodes(attempt: &AttemptView) -> String {
    match attempt.nodes.len() {
        0 | 1 => attempt.node.clone(),
        2..=4 => attempt.nodes.join(","),
        count => format!("{} +{}", attempt.nodes[..3].join(","), count - 3),
    }
}

/// What went wrong with an attempt, if anything did.
pub(crate) fn cause(attempt: &AttemptView) -> Option<String> {
    let outcome = attempt.outcome.filter(|outcome| *outcome != Outcome::Succeeded)?;
    Some(match (outcome, &attempt.message, attempt.exit_code, attempt.signal) {
        (Outcome::Failed, Some(message), ..) => message.clone(),
        (Outcome::Failed, None, Some(code), _) => format!("exit code {code}"),
        (Outcome::Failed, None, None, Some(signal)) => format!("killed by signal {signal}"),
        (_, Some(message), ..) => format!("{outcome}: {message}"),
        _ => outcome.to_string(),
    })
}

/// What each task needs, as the flags that would ask for it.
pub(crate) fn needs(needs: &Needs, launch: Launchers) -> String {
    let mut flags = vec![format!("cpus {}", needs.cpus)];
    flags.extend((needs.mem > 0).then(|| format!("mem {}", Size { bytes: needs.mem })));
    flags.extend(needs.max_mem.map(|bytes| format!("max-mem {}", Size { bytes })));
    flags.extend((needs.gpus.0 > 0).then(|| format!("gpus {}", needs.gpus)));
    flags.extend(needs.nodes.map(|nodes| format!("nodes {nodes}")));
    flags.extend(needs.same.iter().map(|label| format!("same {label}")));
    flags.extend((launch == Launchers::First).then(|| format!("launch {launch}")));
    for (flag, selectors) in [("where", &needs.required), ("prefer", &needs.preferred)] {
        let texts = selectors.iter().map(ToString::to_string).filter(|text| !text.is_empty());
        flags.extend(texts.map(|text| format!("{flag} {text}")));
    }
    flags.extend(needs.limits.iter().map(|limit| format!("limit {limit}")));
    flags.extend(needs.provision.iter().map(|(name, value)| format!("provision {name}={value}")));
    flags.extend(needs.time_limit_ms.map(|ms| format!("time-limit {}", Span { ms })));
    flags.join("; ")
}

/// A group's `--signal` and `--grace`, if it has either.
pub(crate) fn stopping(signal: Option<&str>, grace_ms: Option<u64>) -> Option<String> {
    let flags = [signal.map(|signal| format!("signal {signal}")), grace_ms.map(|ms| format!("grace {}", Span { ms }))];
    flags.into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
}

/// What a group's attempts used, beside what each books.
pub(crate) fn used(used: &GroupUse, needs: &Needs) -> String {
    let (median, highest) = (Size { bytes: used.median_mem }, Size { bytes: used.highest_mem });
    let booked = if needs.mem > 0 { Size { bytes: needs.mem }.to_string() } else { "none".into() };
    format!(
        "cores {:.2} median, {:.2} highest, {} booked; memory {median} median, {highest} highest, {booked} booked; over {}",
        used.median_cpus.as_f64(),
        used.highest_cpus.as_f64(),
        needs.cpus,
        plural(used.attempts, "attempt")
    )
}

/// What a group sends, takes and fetches, if anything.
pub(crate) fn files(send: &[String], fetch: &[String], take: bool) -> Option<String> {
    let listed = |verb, names: &[String]| (!names.is_empty()).then(|| format!("{verb} {}", shell_words::join(names)));
    let parts = [listed("sends", send), take.then(|| "takes results".into()), listed("fetches", fetch)];
    Some(Vec::from_iter(parts.into_iter().flatten()).join("; ")).filter(|text| !text.is_empty())
}

/// What a group waits for, if anything: its `after`, `after_each`, `after_any`, `after_failure` and `after_start`.
pub(crate) fn dependencies(lists: [&Vec<String>; 5], either: bool) -> Option<String> {
    let ways = ["", "each of ", "any end of ", "failure of ", "start of "].into_iter().zip(lists);
    let all = ways.flat_map(|(way, upstreams)| upstreams.iter().map(move |upstream| format!("{way}{upstream}")));
    Some(all.collect::<Vec<_>>().join(if either { " or " } else { ", " })).filter(|text| !text.is_empty())
}

/// When a job begins, and who hears of its end.
pub(crate) fn arrangements(begin_at: Option<Moment>, notify: &[String]) -> [(&'static str, Option<String>); 2] {
    [("Begins", begin_at.map(local_time)), ("Notifies", (!notify.is_empty()).then(|| notify.join(", ")))]
}

/// A quota level.
pub(crate) fn level(level: Option<u8>) -> String {
    level.map_or_else(|| "free".into(), |level| level.to_string())
}
