//! The master's certificate and tokens, and the access files that carry them.

use std::{collections::BTreeMap, path::Path, sync::Arc};

use ::ring::{digest, rand};
use allot_common::{
    failure::{Failure, FailureKind},
    net::{
        access::{ADMIN_ACCESS, Access, WORKER_ACCESS},
        connection::{Acceptor, CERTIFICATE_NAME},
        files::write_private,
    },
    refuse,
    text::suggestion,
    view::Role,
};
use anyhow::{Context, Result};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::sync::CancellationToken;

use crate::{
    cookies::{Cookies, SIGNED_OUT},
    store::{
        database::Database,
        schema::{FOR_STANDBYS, meta, set_meta},
        tokens::{self, StoredToken},
    },
};

/// Someone who has shown a token.
pub(crate) struct Principal {
    pub(crate) token: StoredToken,
    pub(crate) revoked: CancellationToken,
}

impl Principal {
    pub(crate) fn new(token: StoredToken) -> Arc<Self> {
        Arc::new(Self { token, revoked: CancellationToken::new() })
    }
}

/// What a standby needs in order to write the same access files as the leader, and to take its cookies.
#[derive(PartialEq, Serialize, Deserialize)]
pub(crate) struct LeadersNote {
    pub(crate) masters: Vec<String>,
    worker: String,
    admin: String,
    cookie_key: Option<Vec<u8>>,
}

impl LeadersNote {
    pub(crate) fn read(db: &mut dyn Database) -> Result<Option<Self>> {
        Ok(meta(db, FOR_STANDBYS)?.map(|note| serde_json::from_str(&note)).transpose()?)
    }
}

pub(crate) struct Credentials {
    pub(crate) acceptor: Acceptor,
    pub(crate) cookies: Cookies,
    pub(crate) certificate: String,
    /// What access files give as the master's addresses.
    masters: Vec<String>,
    /// And as its URL.
    http: Option<String>,
    by_hash: Mutex<BTreeMap<String, Arc<Principal>>>,
}

impl Credentials {
    /// Reads the certificate and tokens, making the certificate on a first start.
    pub(crate) fn load(db: &mut dyn Database, dir: &Path, masters: Vec<String>, http: Option<String>) -> Result<Self> {
        let (certificate, key) = match meta(db, "certificate")?.zip(meta(db, "key")?) {
            Some(stored) => stored,
            None => db.transaction(|db| {
                // The default curve, P-384, makes every handshake several times slower.
                let key = rcgen::KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)?;
                let certificate = rcgen::CertificateParams::new([CERTIFICATE_NAME.into()])?.self_signed(&key)?;
                let (certificate, key) = (certificate.pem(), key.serialize_pem());
                set_meta(db, "certificate", &certificate)?;
                set_meta(db, "key", &key)?;
                Ok((certificate, key))
            })?,
        };
        let by_hash = tokens::all(db)?.into_iter().map(|token| (token.hash.clone(), Principal::new(token))).collect();
        let acceptor = Acceptor::new(&certificate, &key).context("its certificate is unusable")?;
        let cookies = Cookies::open(dir, new_secret()?, meta(db, SIGNED_OUT)?.as_deref())?;
        Ok(Self { acceptor, cookies, certificate, masters, http, by_hash: Mutex::new(by_hash) })
    }

    /// Brings the state folder's two access files up to date. One that is missing, or whose token was
    /// revoked, gets a new token. Masters that share a store share those two tokens.
    pub(crate) fn write_access_files(
        &self,
        db: &mut dyn Database,
        dir: &Path,
        is_shared: bool,
        now_ms: u64,
    ) -> Result<()> {
        let (worker, admin) = LeadersNote::read(db)?.map(|note| (note.worker, note.admin)).unzip();
        let mut secret = |noted: Option<String>, file, role: Role| -> Result<String> {
            let mut known = noted.into_iter().chain(Access::read(&dir.join(file)).map(|access| access.token));
            if let Some(kept) = known.find(|secret| self.authenticate(secret).is_ok_and(|who| who.token.role == role)) {
                return Ok(kept);
            }
            let (token, access) = self.issue(role, None, now_ms)?;
            db.transaction(|db| tokens::insert(db, &token)).map(|()| access.token)
        };
        let (worker, admin) = (secret(worker, WORKER_ACCESS, Role::Worker)?, secret(admin, ADMIN_ACCESS, Role::Admin)?);
        let note =
            LeadersNote { masters: self.masters.clone(), worker, admin, cookie_key: Some(self.cookies.key.clone()) };
        if is_shared {
            db.transaction(|db| set_meta(db, FOR_STANDBYS, &serde_json::to_string(&note)?))?;
        }
        self.write_files(&note, dir)
    }

    pub(crate) fn write_files(&self, note: &LeadersNote, dir: &Path) -> Result<()> {
        note.cookie_key.iter().try_for_each(|key| self.cookies.adopt(key, dir))?;
        // The admin's comes last: scripts take it as the sign that the master is up.
        for (file, secret) in [(WORKER_ACCESS, &note.worker), (ADMIN_ACCESS, &note.admin)] {
            let (path, access) = (dir.join(file), self.access(secret.clone()));
            if Access::read(&path).ok().as_ref() != Some(&access) {
                write_private(&path, access.to_json().as_bytes())?;
            }
        }
        Ok(())
    }

    pub(crate) fn authenticate(&self, secret: &str) -> Result<Arc<Principal>, Failure> {
        let unknown = || {
            Failure::new(
                FailureKind::Denied,
                "access refused: the token is unknown or was revoked; get a new access file from an admin",
            )
        };
        self.with_hash(&hash(secret)).ok_or_else(unknown)
    }

    pub(crate) fn with_hash(&self, hash: &str) -> Option<Arc<Principal>> {
        self.by_hash.lock().get(hash).cloned()
    }

    /// Makes a token, which the caller must store before it hands out the access.
    pub(crate) fn issue(
        &self,
        role: Role,
        name: Option<String>,
        now_ms: u64,
    ) -> Result<(StoredToken, Access), Failure> {
        let mut by_hash = self.by_hash.lock();
        let is_free = |name: &String| by_hash.values().all(|who| who.token.name != *name);
        let base = if let Role::Account(account) = &role { account } else { role_name(&role) };
        let mut made_up = (1..).map(|number| if number == 1 { base.into() } else { format!("{base}-{number}") });
        let name = name.or_else(|| made_up.find(is_free)).unwrap_or_default();
        if name.is_empty() || name.len() > 250 || name.contains(char::is_control) {
            refuse!("a token's name has 1 to 250 bytes, and no control characters");
        }
        if !is_free(&name) {
            refuse!("there is a token named `{name}` already; choose another --name, or revoke it");
        }
        let secret = new_secret()?;
        let token = StoredToken { name, hash: hash(&secret), role, created_ms: now_ms };
        by_hash.insert(token.hash.clone(), Principal::new(token.clone()));
        Ok((token, self.access(secret)))
    }

    pub(crate) fn find(&self, name: &str) -> Result<Arc<Principal>, Failure> {
        let by_hash = self.by_hash.lock();
        by_hash.values().find(|who| who.token.name == name).cloned().ok_or_else(|| {
            let known = by_hash.values().map(|who| who.token.name.as_str());
            Failure::new(FailureKind::NotFound, format!("there is no token `{name}`{}", suggestion(name, known)))
        })
    }

    /// Refuses a token from now on, and closes its connections.
    pub(crate) fn revoke(&self, who: &Principal) {
        self.by_hash.lock().remove(&who.token.hash);
        who.revoked.cancel();
    }

    pub(crate) fn list(&self) -> Vec<StoredToken> {
        let mut tokens: Vec<_> = self.by_hash.lock().values().map(|who| who.token.clone()).collect();
        tokens.sort_by(|a, b| a.name.cmp(&b.name));
        tokens
    }

    fn access(&self, token: String) -> Access {
        Access { masters: self.masters.clone(), certificate: self.certificate.clone(), token, http: self.http.clone() }
    }
}

pub(crate) fn role_name(role: &Role) -> &'static str {
    match role {
        Role::Admin => "admin",
        Role::Worker => "worker",
        Role::Account(_) => "account",
    }
}

/// 256 random bits, in hexadecimal.
pub(crate) fn new_secret() -> Result<String, Failure> {
    let random = rand::generate::<[u8; 32]>(&rand::SystemRandom::new());
    random
        .map(|bits| hex::encode(bits.expose()))
        .map_err(|_| Failure::new(FailureKind::Unavailable, "the system gives no random numbers"))
}

/// A secret is far too long to guess, so a plain hash is enough.
pub(crate) fn hash(secret: &str) -> String {
    hex::encode(digest::digest(&digest::SHA256, secret.as_bytes()))
}
