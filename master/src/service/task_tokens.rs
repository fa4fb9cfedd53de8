//! The tokens of tasks with `--with-access`. They are signed rather than stored, so they cost no write and outlive a
//! restart, and each holds for as long as the store has its attempt as running.

use std::sync::Arc;

use ::ring::hmac;
use allot_common::{
    failure::{Failure, FailureKind},
    ids::AttemptId,
    task_claim::TaskClaim,
    view::Role,
    wire::worker::ToWorker,
};

use super::Service;
use crate::{
    credentials::{Principal, hash},
    store::{database::Database, listings, tokens::StoredToken, whereabouts},
};

impl Service {
    /// Signs the tokens in a message that is on its way to a worker.
    pub(crate) fn sign_tokens(&self, mut message: ToWorker) -> ToWorker {
        if let ToWorker::Start(tasks) = &mut message {
            for token in tasks.iter_mut().filter_map(|task| task.token.as_mut()) {
                *token = format!("{token}.{}", hex::encode(hmac::sign(&self.token_signer(), token.as_bytes())));
            }
        }
        message
    }

    /// Whoever shows this secret: a task, or the holder of a stored token.
    pub(crate) async fn authenticate(&self, secret: &str) -> Result<Arc<Principal>, Failure> {
        let Some(claim) = self.verify(secret) else { return self.credentials.authenticate(secret) };
        let TaskClaim { attempt: attempt @ AttemptId { job, group, position, .. }, .. } = claim;
        // Before the store is asked, so that no end falls between the two.
        let revoked = self.ring.board.lifelines.lock().entry(attempt).or_default().clone();
        let read = move |db: &mut dyn Database| {
            let runs = whereabouts::running(db, job, group, position)? == Some(attempt);
            Ok(listings::job(db, job)?.filter(|_| runs))
        };
        let Some(view) = self.ring.store.read(read).await? else {
            self.ring.board.cut_lifelines(&[attempt]);
            return Err(ended());
        };
        let (name, role) = (claim.name(), Role::Account(view.account.clone()));
        let token = StoredToken { name, hash: hash(secret), role, created_ms: view.submitted_at.ms };
        if view.account == claim.account { Ok(Arc::new(Principal { token, revoked })) } else { Err(ended()) }
    }

    fn verify(&self, secret: &str) -> Option<TaskClaim> {
        let (claim, signature) = secret.rsplit_once('.')?;
        hmac::verify(&self.token_signer(), claim.as_bytes(), &hex::decode(signature).ok()?).ok()?;
        TaskClaim::parse(claim)
    }

    /// Its key follows from that of the cookies, which standbys share and no backup holds.
    fn token_signer(&self) -> hmac::Key {
        let key = hmac::sign(&self.credentials.cookies.signer(), b"the tokens of tasks");
        hmac::Key::new(hmac::HMAC_SHA256, key.as_ref())
    }
}

fn ended() -> Failure {
    Failure::new(FailureKind::Denied, "access refused: this was a task's token, and its attempt has ended")
}
