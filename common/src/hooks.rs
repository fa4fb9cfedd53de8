//! What the master's config can have done when a job ends. Users name a hook, and never say what it does.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    document::{command, scalar_map},
    failure::Failure,
    refuse,
    units::Span,
};

/// A webhook or a command. Either gets the job as JSON.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hook {
    /// Where to post it.
    pub url: Option<String>,
    /// Further headers for that.
    #[serde(deserialize_with = "scalar_map")]
    pub headers: BTreeMap<String, String>,
    /// Or else the program and arguments that read it, on the master's machine.
    #[serde(deserialize_with = "command")]
    pub command: Vec<String>,
    /// How long one try may take.
    pub timeout: Span,
}

impl Default for Hook {
    fn default() -> Self {
        Self { url: None, headers: BTreeMap::new(), command: Vec::new(), timeout: Span::seconds(30) }
    }
}

impl Hook {
    /// No error repeats a value, since it may be a secret.
    pub(crate) fn check(&self) -> Result<(), Failure> {
        if self.url.is_some() != self.command.is_empty() || (self.url.is_none() && !self.headers.is_empty()) {
            refuse!("give either `url`, perhaps with `headers`, or `command`");
        }
        let is_usable = |url: http::Uri| {
            matches!(url.scheme_str(), Some("http" | "https"))
                && url.authority().is_some_and(|it| !it.as_str().contains('@'))
        };
        if self.url.as_ref().is_some_and(|url| !url.parse().is_ok_and(is_usable)) {
            refuse!("url must be like https://HOST/PATH; a password belongs in `headers`, under Authorization");
        }
        let is_header = |(name, value): (&String, &String)| {
            name.parse::<http::HeaderName>().is_ok() && value.parse::<http::HeaderValue>().is_ok()
        };
        if !self.headers.iter().all(is_header) {
            refuse!("`headers` holds a name or a value that HTTP does not allow");
        }
        if !(1..=3_600_000).contains(&self.timeout.ms) {
            refuse!("timeout must be more than 0, and at most 1h");
        }
        Ok(())
    }
}
