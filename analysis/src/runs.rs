//! Splits histories into runs: the jobs of one source under one policy.

use std::{
    collections::{BTreeMap, HashMap},
    ops::Range,
};

use allot_common::{config::PolicyName, ids::JobId};
use allot_core::history::{History, PastAttempt, PastJob};

pub(crate) struct Run<'a> {
    pub(crate) source: &'a str,
    pub(crate) history: &'a History,
    pub(crate) policy: PolicyName,
    pub(crate) jobs: Vec<&'a PastJob>,
    pub(crate) attempts: Vec<&'a PastAttempt>,
    /// The members after rank 0 of those that are gangs.
    members: Vec<&'a PastAttempt>,
    /// Its first submission.
    pub(crate) start_ms: u64,
    /// When its last attempt ended, or the source's last known moment if one still runs.
    pub(crate) end_ms: u64,
    pauses: HashMap<JobId, Vec<Range<u64>>>,
}

impl Run<'_> {
    /// Each attempt, once for each of its nodes.
    pub(crate) fn bookings(&self) -> impl Iterator<Item = &PastAttempt> {
        self.attempts.iter().chain(&self.members).copied()
    }

    /// The parts of an attempt's wait during which its job was paused.
    pub(crate) fn paused(&self, attempt: &PastAttempt) -> impl Iterator<Item = Range<u64>> {
        let pauses = self.pauses.get(&attempt.job).map_or(&[][..], Vec::as_slice);
        let later = &pauses[pauses.partition_point(|pause| pause.end <= attempt.ready_ms)..];
        let during = later.iter().take_while(|pause| pause.start < attempt.started_ms);
        during.map(|pause| pause.start.max(attempt.ready_ms)..pause.end.min(attempt.started_ms))
    }

    /// How long an attempt's task waited for a node.
    pub(crate) fn wait_ms(&self, attempt: &PastAttempt) -> u64 {
        let paused_ms = self.paused(attempt).map(|pause| pause.end.saturating_sub(pause.start)).sum();
        attempt.started_ms.saturating_sub(attempt.ready_ms).saturating_sub(paused_ms)
    }
}

/// The runs of all sources, ordered by policy.
pub(crate) fn split(sources: &[(String, History)]) -> Vec<Run<'_>> {
    let mut runs: Vec<_> = sources.iter().flat_map(|(source, history)| runs_of(source, history)).collect();
    runs.sort_by_key(|run| run.policy);
    runs
}

fn runs_of<'a>(source: &'a str, history: &'a History) -> impl Iterator<Item = Run<'a>> {
    let policy_of: HashMap<_, _> = history.jobs.iter().map(|job| (job.id, job.policy)).collect();
    let mut parts = BTreeMap::<_, (Vec<_>, Vec<_>)>::new();
    for job in &history.jobs {
        parts.entry(job.policy).or_default().0.push(job);
    }
    for attempt in &history.attempts {
        if let Some(policy) = policy_of.get(&attempt.job) {
            parts.entry(*policy).or_default().1.push(attempt);
        }
    }
    let last_ms = last_moment(history);
    parts.into_iter().map(move |(policy, (jobs, attempts))| {
        let start_ms = jobs.iter().map(|job| job.submitted_ms).min().unwrap_or(0);
        let ends = attempts.iter().map(|attempt| attempt.end.map_or(last_ms, |(end_ms, _)| end_ms));
        let end_ms = ends.fold(start_ms, u64::max);
        let mut pauses = HashMap::<_, Vec<_>>::new();
        history.pauses.iter().for_each(|(job, pause)| pauses.entry(*job).or_default().push(pause.clone()));
        let members = history.members.iter().filter(|member| policy_of.get(&member.job) == Some(&policy)).collect();
        Run { source, history, policy, jobs, attempts, members, start_ms, end_ms, pauses }
    })
}

fn last_moment(history: &History) -> u64 {
    let jobs = history.jobs.iter().map(|job| job.finished_ms.unwrap_or(job.submitted_ms));
    let attempts = history.attempts.iter().map(|attempt| attempt.end.map_or(attempt.started_ms, |(end_ms, _)| end_ms));
    jobs.chain(attempts).chain(history.samples.last().map(|sample| sample.at_ms)).max().unwrap_or(0)
}
