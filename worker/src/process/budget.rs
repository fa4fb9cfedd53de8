//! The bound on output in memory. Past it, task threads stop reading their pipes, and so tasks wait.

use std::{
    sync::{
        Condvar, Mutex, PoisonError,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

const BUDGET_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub(crate) struct Budget {
    used: AtomicUsize,
    waiters: Mutex<()>,
    freed: Condvar,
}

impl Budget {
    pub(crate) fn spend(&self, weight: usize) {
        self.used.fetch_add(weight, Relaxed);
    }

    pub(crate) fn release(&self, weight: usize) {
        if weight > 0 && self.used.fetch_sub(weight, Relaxed) >= BUDGET_BYTES {
            let _waiters = self.waiters.lock();
            self.freed.notify_all();
        }
    }

    /// Whether there is room, after waiting at most `patience` for it.
    pub(crate) fn wait_for_room(&self, patience: Duration) -> bool {
        let full = || self.used.load(Relaxed) >= BUDGET_BYTES;
        if full() {
            let waiters = self.waiters.lock().unwrap_or_else(PoisonError::into_inner);
            drop(self.freed.wait_timeout_while(waiters, patience, |()| full()));
        }
        !full()
    }
}
