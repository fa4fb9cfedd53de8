//! Signing a browser in: a one-time code buys a cookie that stands for a token.
//!
//! A cookie is signed rather than stored, so an open dashboard outlives a restart of the master.

use std::{collections::VecDeque, fs, io::ErrorKind, path::Path, sync::Arc};

use ::ring::hmac;
use allot_common::{failure::Failure, net::files::write_private, wire::client::SIGN_IN_SECONDS};
use anyhow::Context;
use axum::{
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use cookie::{Cookie, SameSite, time::Duration};
use parking_lot::Mutex;
use serde::Deserialize;

use super::{
    Gateway,
    error::{Error, Result},
    input::Query,
};
use crate::{
    clock::date_ms,
    credentials::{Principal, hash, new_secret},
};

/// It is in the state folder and not in the store, so that a backup is not enough to make a cookie.
const KEY_FILE: &str = "cookie.key";
const COOKIE_LIFE: Duration = Duration::days(7);
/// Past this many unused codes, the oldest lapse early.
const MAX_CODES: usize = 1000;

pub(crate) struct Sessions {
    key: hmac::Key,
    codes: Mutex<VecDeque<Code>>,
}

struct Code {
    hash: String,
    token_hash: String,
    expires_ms: u64,
}

impl Sessions {
    pub(super) fn open(dir: &Path) -> anyhow::Result<Self> {
        let path = dir.join(KEY_FILE);
        let secret = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let secret = new_secret()?.into_bytes();
                write_private(&path, &secret)?;
                secret
            }
            read => read.with_context(|| format!("cannot read {}", path.display()))?,
        };
        Ok(Self { key: hmac::Key::new(hmac::HMAC_SHA256, &secret), codes: Mutex::default() })
    }

    /// A code that signs one browser in with a token's rights.
    pub(crate) fn invite(&self, token_hash: &str, now_ms: u64) -> std::result::Result<String, Failure> {
        let (code, mut codes) = (new_secret()?, self.codes.lock());
        let expires_ms = now_ms + SIGN_IN_SECONDS * 1000;
        codes.push_front(Code { hash: hash(&code), token_hash: token_hash.into(), expires_ms });
        codes.truncate(MAX_CODES);
        Ok(code)
    }

    /// Uses a code up, and gives the value of its cookie.
    fn redeem(&self, code: &str, now_ms: u64) -> Option<String> {
        let (hash, mut codes) = (hash(code), self.codes.lock());
        let place = codes.iter().position(|code| code.hash == hash)?;
        let code = codes.remove(place).filter(|code| now_ms < code.expires_ms)?;
        let claim = format!("{}.{}", code.token_hash, now_ms + COOKIE_LIFE.whole_milliseconds() as u64);
        Some(format!("{claim}.{}", hex::encode(hmac::sign(&self.key, claim.as_bytes()))))
    }

    /// The hash of the token that a cookie stands for.
    fn verify<'a>(&self, cookie: &'a str, now_ms: u64) -> Option<&'a str> {
        let (claim, signature) = cookie.rsplit_once('.')?;
        hmac::verify(&self.key, claim.as_bytes(), &hex::decode(signature).ok()?).ok()?;
        let (token_hash, expires_ms) = claim.split_once('.')?;
        (now_ms < expires_ms.parse().ok()?).then_some(token_hash)
    }
}

/// Browsers share cookies among the ports of a host, and several masters may run on one.
fn cookie_name(gateway: &Gateway) -> String {
    format!("allot-{}", gateway.endpoint.address.port())
}

/// Whoever a request's cookie stands for.
pub(super) fn holder(gateway: &Gateway, headers: &HeaderMap) -> Option<Arc<Principal>> {
    let (name, now_ms) = (cookie_name(gateway), date_ms());
    let lines = headers.get_all(header::COOKIE).iter().map(|line| String::from_utf8_lossy(line.as_bytes()));
    lines.flat_map(Cookie::split_parse).flatten().filter(|cookie| cookie.name() == name).find_map(|cookie| {
        gateway.service.credentials.with_hash(gateway.endpoint.sessions.verify(cookie.value(), now_ms)?)
    })
}

#[derive(Deserialize)]
pub(super) struct Link {
    code: String,
}

pub(super) async fn login(
    State(gateway): State<Gateway>,
    headers: HeaderMap,
    Query(link): Query<Link>,
) -> Result<Response> {
    let (sessions, now_ms) = (&gateway.endpoint.sessions, date_ms());
    let is_valid = |value: &String| {
        sessions.verify(value, now_ms).and_then(|hash| gateway.service.credentials.with_hash(hash)).is_some()
    };
    let Some(value) = sessions.redeem(&link.code, now_ms).filter(is_valid) else {
        // The page tells a browser how to get a new link, unless it is signed in already.
        if headers.get(header::ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"text/html")) {
            return Ok(Redirect::to("/").into_response());
        }
        let message = "this link was used already, or is too old; `allot dashboard` prints a new one";
        return Err(Error::new(StatusCode::UNAUTHORIZED, message));
    };
    let cookie = Cookie::build((cookie_name(&gateway), value))
        .path("/")
        .http_only(true)
        .same_site(SameSite::Strict)
        .secure(gateway.endpoint.is_secure())
        .max_age(COOKIE_LIFE);
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to("/")).into_response())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_not_for_long() {
        let sessions = Sessions::open(tempfile::tempdir().unwrap().path()).unwrap();
        let [prompt, late] = [(); 2].map(|()| sessions.invite("abc", 0).unwrap());
        assert!(sessions.redeem(&prompt, 1).is_some());
        assert_eq!(sessions.redeem(&prompt, 2), None);
        assert_eq!(sessions.redeem(&late, SIGN_IN_SECONDS * 1000), None);
    }

    #[test]
    fn a_cookie_holds_unchanged_in_its_own_folder_until_it_expires() {
        let [own, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let first = Sessions::open(own.path()).unwrap();
        let cookie = first.redeem(&first.invite("abc", 0).unwrap(), 0).unwrap();
        let restarted = Sessions::open(own.path()).unwrap();
        assert_eq!(restarted.verify(&cookie, 1), Some("abc"));
        assert_eq!(restarted.verify(&cookie, COOKIE_LIFE.whole_milliseconds() as u64), None);
        assert_eq!(restarted.verify(&cookie.replacen("abc", "abd", 1), 1), None);
        assert_eq!(Sessions::open(other.path()).unwrap().verify(&cookie, 1), None);
    }
}
