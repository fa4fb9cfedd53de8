//! Telling hooks of jobs' ends: at least once, one at a time for each hook, and away from the ring.

mod call;

use std::{collections::HashSet, time::Duration};

use allot_common::{failure::Failure, text::printable, units::Span};
use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::time::sleep;

use crate::{
    clock::date_ms,
    service::Service,
    store::{
        notices::{self, Notice},
        write::Write,
    },
};

const LONGEST_PAUSE_MS: u64 = 3_600_000;
/// Enough for more than three days.
const MOST_TRIES: u32 = 100;
/// However fast jobs end, that makes it look in the store only this often.
const REST: Duration = Duration::from_millis(100);

/// Delivers for as long as it is polled.
pub(crate) async fn deliver(service: &Service) {
    let (mut busy, mut calls) = (HashSet::new(), FuturesUnordered::new());
    let mut config = service.setup.config.subscribe();
    loop {
        let mut pause_ms = LONGEST_PAUSE_MS;
        let waiting = service.ring.store.read(notices::next).await.unwrap_or_else(|failure| {
            tracing::warn!("cannot look for notices to deliver: {failure}");
            pause_ms = 5000;
            Vec::new()
        });
        for notice in waiting {
            match notice.due_ms.saturating_sub(date_ms()) {
                _ if busy.contains(&notice.hook) => {}
                // A longer wait means that the clock has been set back.
                left_ms @ 1..=LONGEST_PAUSE_MS => pause_ms = pause_ms.min(left_ms),
                _ => {
                    busy.insert(notice.hook.clone());
                    calls.push(attempt(service, notice));
                }
            }
        }
        let has_hooks = !config.borrow_and_update().notify.is_empty();
        let ending = async {
            sleep(REST).await;
            service.ring.board.endings.notified().await
        };
        tokio::select! {
            Some(hook) = calls.next() => drop(busy.take(&hook)),
            () = ending, if has_hooks => {}
            _ = config.changed() => {}
            () = sleep(Duration::from_millis(pause_ms)) => {}
        }
    }
}

/// Makes one try and stores how it went. Gives the hook's name.
async fn attempt(service: &Service, mut notice: Notice) -> String {
    let (name, job) = (notice.hook.clone(), notice.job.id);
    let hook = service.setup.config.borrow().notify.get(&name).cloned();
    let result = match hook {
        Some(hook) => call::on_own_thread(hook, notice.clone()).await,
        None => Err(Failure::bad_input("the config no longer has it").into()),
    };
    let pause = Span { ms: (1000 << notice.tries.min(20)).min(LONGEST_PAUSE_MS) };
    (notice.tries, notice.due_ms) = (notice.tries + 1, date_ms() + pause.ms);
    let is_last = notice.tries >= MOST_TRIES;
    if let Err(error) = &result {
        let next = if is_last { "giving up".into() } else { format!("trying again in {pause}") };
        tracing::warn!("cannot notify {name} of job {job}: {}; {next}", printable(&format!("{error:#}")));
    }
    service.ring.write(Write::Tried(Box::new(notice), result.is_ok() || is_last));
    service.ring.committed().await.ok();
    name
}
