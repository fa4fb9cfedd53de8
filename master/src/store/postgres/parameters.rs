//! A URL in libpq's form, taken apart into named parameters. No error repeats a value, since it may be a password.

use std::collections::BTreeMap;

use allot_common::{failure::Failure, refuse};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};

/// Those that are still to be dealt with. One in the query replaces the same one before it, and an empty one is
/// not set.
#[derive(Default)]
pub(super) struct Parameters(BTreeMap<String, Vec<u8>>);

impl Parameters {
    pub(super) fn parse(url: &str) -> Result<Self, Failure> {
        let Some(("postgres" | "postgresql", rest)) = url.split_once("://") else {
            refuse!("give a URL such as postgresql://USER:PASSWORD@HOST/DATABASE")
        };
        let (credentials, rest) = rest.split_once('@').filter(|(start, _)| !start.contains('/')).unwrap_or(("", rest));
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let query = query.split('&').filter(|pair| !pair.is_empty()).map(|pair| pair.split_once('='));
        // Otherwise part of the password would be taken for a host or a name, and shown.
        let query = query.map(|pair| pair.filter(|(name, _)| !name.contains('@'))).collect::<Option<Vec<_>>>();
        let Some(query) = query.filter(|_| !rest.contains('@')) else {
            refuse!("write @ as %40, / as %2F and ? as %3F in a user or password, and each parameter as NAME=VALUE")
        };
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        let (hosts, dbname) = rest.split_once('/').unwrap_or((rest, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = hosts.split(',').map(host_and_port).unzip();
        let (host, port) = (hosts.join(","), if ports.concat().is_empty() { String::new() } else { ports.join(",") });
        let first = [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)];
        let mut parameters = Self::default();
        for pair in first.into_iter().chain(query) {
            // The first two are older spellings, which libpq still takes.
            let (name, value) = match pair {
                ("ssl", "true") | ("requiressl", "1") => ("sslmode", "require"),
                pair => pair,
            };
            parameters
                .0
                .insert(percent_decode_str(name).decode_utf8_lossy().into(), percent_decode_str(value).collect());
        }
        parameters.0.retain(|_, value| !value.is_empty());
        Ok(parameters)
    }

    pub(super) fn take(&mut self, name: &str) -> Option<String> {
        self.take_bytes(name).map(|value| String::from_utf8_lossy(&value).into())
    }

    pub(super) fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name)
    }

    /// One that lists a value for each host.
    pub(super) fn take_list(&mut self, name: &str) -> Vec<String> {
        self.take(name).iter().flat_map(|list| list.split(',')).map(String::from).collect()
    }

    pub(super) fn set_default(&mut self, name: &str, value: &str) {
        self.0.entry(name.into()).or_insert_with(|| value.into());
    }

    /// A URL that has just these.
    pub(super) fn to_url(&self) -> String {
        let encoded = |bytes: &[u8]| percent_encode(bytes, NON_ALPHANUMERIC).to_string();
        let pairs = self.0.iter().map(|(name, value)| format!("{}={}", encoded(name.as_bytes()), encoded(value)));
        format!("postgresql://?{}", Vec::from_iter(pairs).join("&"))
    }
}

fn host_and_port(text: &str) -> (&str, &str) {
    match text.strip_prefix('[').and_then(|text| text.split_once(']')) {
        Some((address, port)) => (address, port.strip_prefix(':').unwrap_or(port)),
        None => text.split_once(':').unwrap_or((text, "")),
    }
}
