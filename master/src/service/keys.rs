//! Keeping submits with the same key apart.

use std::collections::HashSet;

use tokio::sync::watch;

/// The accounts and keys of the submits that are between their look in the store and their commit.
#[derive(Default)]
pub(super) struct Keys(watch::Sender<HashSet<(String, String)>>);

impl Keys {
    /// Does some work while no other submit with the same key does.
    pub(super) async fn exclusively<T>(&self, key: (String, String), work: impl Future<Output = T>) -> T {
        let mut taken = self.0.subscribe();
        while !self.0.send_if_modified(|keys| keys.insert(key.clone())) {
            taken.wait_for(|keys| !keys.contains(&key)).await.ok();
        }
        let result = work.await;
        self.0.send_modify(|keys| _ = keys.remove(&key));
        result
    }
}
