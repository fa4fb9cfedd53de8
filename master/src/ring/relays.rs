//! Where workers' connections are served: the first few on the ring's thread, and a crowd on one that it shares.

use std::future::Future;

use tokio::{sync::watch, task::yield_now};

use crate::side_thread::{SideThread, Started};

/// This many workers are served on the ring's thread, which spares each message the wait for another thread.
const NEAR_LINKS: usize = 64;

/// The TLS and the sockets of any further workers.
static THREAD: SideThread = SideThread::named("relays");

/// The connections that have sent a `Join`. Each holds a receiver until it has written all that it was given.
#[derive(Default)]
pub(crate) struct Relays(watch::Sender<()>);

impl Relays {
    /// Serves one, for as long as this future is kept. It gives nothing if that panics on the crowd's thread.
    pub(crate) async fn run<T: Send + 'static>(&self, relay: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let _counted = self.0.subscribe();
        let Some(thread) = self.thread() else { return Some(relay.await) };
        thread.run(relay).await
    }

    pub(crate) fn count(&self) -> usize {
        self.0.receiver_count()
    }

    pub(crate) async fn all_ended(&self) {
        self.0.closed().await
    }

    /// Gives the crowd's thread a turn to write what it has been given, and one to read the answers that have come.
    /// A worker that has stalled takes no turn, and so holds nothing up.
    pub(super) async fn catch_up(&self) {
        let Some(thread) = self.thread() else { return };
        for _ in 0..2 {
            thread.run(yield_now()).await;
        }
    }

    fn thread(&self) -> Option<Started<'static>> {
        (self.count() > NEAR_LINKS).then(|| THREAD.start().ok())?
    }
}

#[cfg(test)]
mod tests {
    use std::{future::pending, thread};

    use futures_util::future::join_all;

    use super::*;

    #[tokio::test]
    async fn a_crowd_moves_to_its_own_thread_and_its_stalled_workers_hold_no_pass_up() {
        let relays = Relays::default();
        let is_moved = || relays.run(async { thread::current().name() == Some("relays") });
        assert_eq!(is_moved().await, Some(false));
        tokio::select! {
            biased;
            _ = join_all((0..NEAR_LINKS + 9).map(|_| relays.run(pending::<()>()))) => unreachable!(),
            () = async {
                while relays.count() < NEAR_LINKS + 9 {
                    yield_now().await;
                }
                relays.catch_up().await;
                assert_eq!(is_moved().await, Some(true));
            } => {}
        }
        assert_eq!(relays.count(), 0);
    }
}
