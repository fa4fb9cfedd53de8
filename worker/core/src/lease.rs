//! The lease: until when the worker may keep its tasks without hearing from a master.

use std::time::Duration;

use crate::time::Uptime;

#[derive(Debug, Default)]
pub(crate) struct Lease {
    length: Duration,
    /// When the last `Join` or heartbeat that was answered was sent.
    renewed: Uptime,
    deadline: Option<Uptime>,
}

impl Lease {
    pub(crate) fn deadline(&self) -> Option<Uptime> {
        self.deadline
    }

    /// A `Join` that was sent at `sent` is accepted.
    pub(crate) fn grant(&mut self, sent: Uptime, length: Duration) {
        *self = Self { length, renewed: sent, deadline: Some(sent + length) };
    }

    /// A heartbeat that was sent at `sent` is answered.
    pub(crate) fn renew(&mut self, sent: Uptime) {
        self.renewed = self.renewed.max(sent);
        self.deadline = self.deadline.map(|deadline| deadline.max(self.renewed + self.length));
    }

    /// The terms change. The master counts with the old length until a heartbeat tells it otherwise, so a
    /// shorter lease may run from now instead of ending in the past.
    pub(crate) fn change(&mut self, now: Uptime, length: Duration) {
        self.length = length;
        self.deadline = self.deadline.map(|deadline| deadline.min(now + length).max(self.renewed + length));
    }

    /// Whether it has just run out. Only a new grant brings it back.
    pub(crate) fn expire(&mut self, now: Uptime) -> bool {
        self.deadline.take_if(|deadline| now >= *deadline).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn s(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    fn granted_at_100(length: u64) -> Lease {
        let mut lease = Lease::default();
        lease.grant(s(100), s(length));
        lease
    }

    #[test]
    fn it_runs_from_the_latest_answered_heartbeat() {
        let mut lease = granted_at_100(10);
        lease.renew(s(105));
        lease.renew(s(103));
        assert!(!lease.expire(s(114)));
        assert!(lease.expire(s(115)));
    }

    #[test]
    fn a_late_answer_does_not_revive_it() {
        let mut lease = granted_at_100(10);
        assert!(lease.expire(s(110)));
        lease.renew(s(109));
        lease.change(s(110), s(3600));
        assert_eq!(lease.deadline(), None);
        assert!(!lease.expire(s(111)));
    }

    #[test]
    fn new_terms_neither_end_it_at_once_nor_outlast_the_old_ones() {
        for (length, deadline) in [(3600, 3700), (2, 122), (290, 400)] {
            let mut lease = granted_at_100(300);
            lease.change(s(120), s(length));
            assert_eq!(lease.deadline(), Some(s(deadline)), "{length}");
        }
    }
}
