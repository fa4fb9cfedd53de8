//! Refusing a filter that names a user or an account that nothing here has ever heard of.

use allot_common::{
    failure::{Failure, FailureKind},
    spec::DEFAULT_ACCOUNT,
    text::{excerpt, suggestion},
    view::Role,
    wire::client::JobFilter,
};

use super::Service;
use crate::{credentials::Principal, store::search};

impl Service {
    pub(super) async fn check_user(&self, who: &Principal, filter: &JobFilter) -> Result<(), Failure> {
        let Some(user) = filter.user.as_ref().filter(|user| self.credentials.find(user).is_err()) else {
            return Ok(());
        };
        // Only admins may list tokens.
        let tokens = self.credentials.list().into_iter().filter(|_| who.token.role == Role::Admin);
        let filter = JobFilter { user: Some(user.clone()), ..JobFilter::default() };
        self.check_has_jobs("user", user, tokens.map(|token| token.name).collect(), filter).await
    }

    pub(super) async fn check_account(&self, filter: &JobFilter) -> Result<(), Failure> {
        let known = Vec::from_iter(self.setup.config.borrow().accounts.keys().cloned().chain([DEFAULT_ACCOUNT.into()]));
        let Some(account) = filter.account.as_ref().filter(|account| !known.contains(account)) else { return Ok(()) };
        let filter = JobFilter { account: Some(account.clone()), ..JobFilter::default() };
        self.check_has_jobs("account", account, known, filter).await
    }

    /// A token that was revoked, or an account that has left the config, lives on in its jobs.
    async fn check_has_jobs(
        &self,
        what: &str,
        name: &str,
        known: Vec<String>,
        filter: JobFilter,
    ) -> Result<(), Failure> {
        let (found, _) = self.ring.store.read(move |db| search::jobs(db, &filter, 0..u64::MAX, u64::MAX, 1)).await?;
        if !found.is_empty() {
            return Ok(());
        }
        let nearest = suggestion(name, known.iter().map(String::as_str));
        Err(Failure::new(FailureKind::NotFound, format!("there is no {what} `{}`{nearest}", excerpt(name))))
    }
}
