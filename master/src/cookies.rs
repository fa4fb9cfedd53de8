//! The cookies that stand for tokens in browsers.
//!
//! A cookie is signed rather than stored, so an open dashboard outlives a restart of the master. Only those that were
//! signed out are stored, until they would have expired.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::ErrorKind,
    path::Path,
};

use ::ring::hmac;
use allot_common::{failure::Failure, net::files::write_private};
use anyhow::{Context, Result};
use parking_lot::Mutex;

/// It is in the state folder and not in a backup, so that a backup is not enough to make a cookie.
const KEY_FILE: &str = "cookie.key";
/// The row of `meta` that holds the cookies that were signed out.
pub(crate) const SIGNED_OUT: &str = "signed_out";
pub(crate) const LIFE_MS: u64 = 7 * 86_400_000;
/// With this many of a token's cookies signed out, those from before them are too.
const MAX_SIGNED_OUT: usize = 100;

pub(crate) struct Cookies {
    pub(crate) key: Vec<u8>,
    /// When each would have expired, by the hash of its token.
    signed_out: Mutex<BTreeMap<String, BTreeSet<u64>>>,
}

/// What a valid cookie says.
#[derive(Debug, PartialEq)]
pub(crate) struct Claim {
    pub(crate) token_hash: String,
    pub(crate) expires_ms: u64,
}

impl Cookies {
    /// `new_key` is used if the folder has none. `signed_out` is what [`Self::sign_out`] last gave.
    pub(crate) fn open(dir: &Path, new_key: String, signed_out: Option<&str>) -> Result<Self> {
        let path = dir.join(KEY_FILE);
        let key = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                write_private(&path, new_key.as_bytes())?;
                new_key.into_bytes()
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        Ok(Self { key, signed_out: Mutex::new(serde_json::from_str(signed_out.unwrap_or("{}"))?) })
    }

    /// Makes another master's key this folder's, so that its cookies hold here after a takeover.
    pub(crate) fn adopt(&self, key: &[u8], dir: &Path) -> Result<(), Failure> {
        if key == self.key { Ok(()) } else { write_private(&dir.join(KEY_FILE), key) }
    }

    pub(crate) fn issue(&self, token_hash: &str, now_ms: u64) -> String {
        let claim = format!("{token_hash}.{}", now_ms + LIFE_MS);
        format!("{claim}.{}", hex::encode(hmac::sign(&self.signer(), claim.as_bytes())))
    }

    pub(crate) fn verify(&self, cookie: &str, now_ms: u64) -> Option<Claim> {
        let (claim, signature) = cookie.rsplit_once('.')?;
        hmac::verify(&self.signer(), claim.as_bytes(), &hex::decode(signature).ok()?).ok()?;
        let (token_hash, expires_ms) = claim.split_once('.')?;
        let expires_ms = expires_ms.parse().ok()?;
        let is_out = self.signed_out.lock().get(token_hash).is_some_and(|out| {
            out.contains(&expires_ms) || (out.len() == MAX_SIGNED_OUT && Some(&expires_ms) < out.first())
        });
        (now_ms < expires_ms && !is_out).then(|| Claim { token_hash: token_hash.into(), expires_ms })
    }

    /// Refuses a cookie from now on, and gives the new value of [`SIGNED_OUT`].
    pub(crate) fn sign_out(&self, claim: Claim, now_ms: u64) -> String {
        let mut all = self.signed_out.lock();
        all.entry(claim.token_hash).or_default().insert(claim.expires_ms);
        all.retain(|_, out| {
            *out = out.range(now_ms..).rev().take(MAX_SIGNED_OUT).copied().collect();
            !out.is_empty()
        });
        serde_json::json!(*all).to_string()
    }

    pub(crate) fn signer(&self) -> hmac::Key {
        hmac::Key::new(hmac::HMAC_SHA256, &self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cookie_holds_unchanged_in_its_own_folder_until_it_expires() {
        let [own, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let cookie = Cookies::open(own.path(), "first".into(), None).unwrap().issue("abc", 0);
        let restarted = Cookies::open(own.path(), "second".into(), None).unwrap();
        assert_eq!(restarted.verify(&cookie, 1).unwrap().token_hash, "abc");
        assert_eq!(restarted.verify(&cookie, LIFE_MS), None);
        assert_eq!(restarted.verify(&cookie.replacen("abc", "abd", 1), 1), None);
        assert_eq!(Cookies::open(other.path(), "third".into(), None).unwrap().verify(&cookie, 1), None);
    }

    #[test]
    fn no_cookie_comes_back_however_many_are_signed_out() {
        let dir = tempfile::tempdir().unwrap();
        let cookies = Cookies::open(dir.path(), "key".into(), None).unwrap();
        let (issued, now_ms) = (Vec::from_iter((0..300).map(|ms| cookies.issue("abc", ms))), 300);
        let stored = issued.iter().map(|cookie| cookies.sign_out(cookies.verify(cookie, now_ms).unwrap(), now_ms));
        let stored = stored.collect::<Vec<_>>().pop().unwrap();
        assert_eq!(stored.split(',').count(), MAX_SIGNED_OUT);
        let restarted = Cookies::open(dir.path(), String::new(), Some(&stored)).unwrap();
        assert!(issued.iter().all(|cookie| restarted.verify(cookie, now_ms).is_none()));
        for cookie in [cookies.issue("abc", now_ms), cookies.issue("other", 0)] {
            assert!(restarted.verify(&cookie, now_ms).is_some());
        }
    }
}
