//! The one-time codes that sign browsers in.

use std::collections::VecDeque;

use allot_common::{failure::Failure, wire::client::SIGN_IN_SECONDS};
use parking_lot::Mutex;

use crate::credentials::{hash, new_secret};

/// Past this many unused codes, the oldest lapse early.
const MAX_CODES: usize = 1000;

/// The codes of links that have not been used.
#[derive(Default)]
pub(crate) struct SignIns {
    codes: Mutex<VecDeque<Code>>,
}

struct Code {
    hash: String,
    token_hash: String,
    expires_ms: u64,
}

impl SignIns {
    /// A code that signs one browser in with a token's rights.
    pub(crate) fn invite(&self, token_hash: &str, now_ms: u64) -> Result<String, Failure> {
        let (code, mut codes) = (new_secret()?, self.codes.lock());
        let expires_ms = now_ms + SIGN_IN_SECONDS * 1000;
        codes.push_front(Code { hash: hash(&code), token_hash: token_hash.into(), expires_ms });
        codes.truncate(MAX_CODES);
        Ok(code)
    }

    /// Uses a code up, and gives the hash of its token.
    pub(crate) fn redeem(&self, code: &str, now_ms: u64) -> Option<String> {
        let (hash, mut codes) = (hash(code), self.codes.lock());
        let place = codes.iter().position(|code| code.hash == hash)?;
        codes.remove(place).filter(|code| now_ms < code.expires_ms).map(|code| code.token_hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_works_once_and_not_for_long() {
        let sign_ins = SignIns::default();
        let [prompt, late] = [(); 2].map(|()| sign_ins.invite("abc", 0).unwrap());
        assert!(sign_ins.redeem(&prompt, 1).is_some());
        assert_eq!(sign_ins.redeem(&prompt, 2), None);
        assert_eq!(sign_ins.redeem(&late, SIGN_IN_SECONDS * 1000), None);
    }
}
