//! A pool in the config: what its workers offer, the commands that start and stop them, and their names.

use std::env::consts;

use serde::Deserialize;

use crate::{
    document::{command, scalar_map, whole},
    failure::Failure,
    image::Runtime,
    limits::MAX_GPUS,
    offer::Offer,
    refuse,
    selector::{Labels, check_label, check_label_count},
    units::{Milli, Size, Span},
};

/// The label that names a node's pool.
pub const POOL_LABEL: &str = "pool";
const MAX_WORKERS: u32 = 10_000;
const MAX_NAME_BYTES: usize = 40;

/// Workers that are started on demand.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PoolConfig {
    /// The cores of each.
    pub cpus: Milli,
    /// Its memory.
    pub mem: Option<Size>,
    /// Its GPUs.
    #[serde(deserialize_with = "whole")]
    pub gpus: u32,
    /// Its labels.
    #[serde(deserialize_with = "scalar_map")]
    pub labels: Labels,
    /// Its container runtimes.
    pub runtimes: Vec<Runtime>,
    /// How long it lasts at most.
    pub lifetime: Option<Span>,
    /// How many are kept even without work.
    #[serde(deserialize_with = "whole")]
    pub min: u32,
    /// How many may exist at once.
    #[serde(deserialize_with = "required_whole")]
    pub max: Option<u32>,
    /// How long one is kept without work.
    pub idle: Span,
    /// Makes a machine that will run a worker.
    #[serde(deserialize_with = "command")]
    pub start: Vec<String>,
    /// Removes it, if it exists.
    #[serde(deserialize_with = "command")]
    pub stop: Vec<String>,
    /// Prints the names of those that exist. It may be empty.
    #[serde(deserialize_with = "command")]
    pub list: Vec<String>,
    /// How long each of those commands may take.
    pub command_timeout: Span,
    /// How long a worker has to join after its `start` has ended.
    pub join_timeout: Span,
}

fn required_whole<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<u32>, D::Error> {
    whole(from).map(Some)
}

impl Default for PoolConfig {
    fn default() -> Self {
        Self {
            cpus: Milli(0),
            mem: None,
            gpus: 0,
            labels: Labels::new(),
            runtimes: Vec::new(),
            lifetime: None,
            min: 0,
            max: None,
            idle: Span::seconds(300),
            start: Vec::new(),
            stop: Vec::new(),
            list: Vec::new(),
            command_timeout: Span::seconds(120),
            join_timeout: Span::seconds(900),
        }
    }
}

impl PoolConfig {
    /// How many of its machines may exist at once.
    pub fn most(&self) -> u32 {
        self.max.unwrap_or(0)
    }

    /// What a worker of the pool with this name is expected to offer. Its system is taken to be the master's.
    pub fn offer(&self, pool: &str) -> Offer {
        let built_in = [("os", consts::OS), ("arch", consts::ARCH), (POOL_LABEL, pool)];
        let labels = built_in.into_iter().map(|(key, value)| (key.into(), value.into())).chain(self.labels.clone());
        let mem = self.mem.map_or(0, |size| size.bytes);
        let mut offer = Offer { cpus: self.cpus, mem, gpus: self.gpus, labels: labels.collect(), ..Offer::default() };
        offer.capabilities.keep_runtimes(&self.runtimes);
        offer
    }

    /// The flags of `allot worker` that make it offer that. None holds a space or needs quotes.
    pub fn worker_flags(&self, node: &str) -> Vec<String> {
        let mut flags =
            vec![format!("--name={node}"), format!("--cpus={}", self.cpus), format!("--gpus={}", self.gpus)];
        flags.extend(self.mem.map(|size| format!("--mem={}", size.bytes)));
        flags.extend(self.labels.iter().map(|(key, value)| format!("--label={key}={value}")));
        let runtimes = Vec::from_iter(self.runtimes.iter().map(|runtime| runtime.name()));
        flags.extend((!runtimes.is_empty()).then(|| format!("--runtimes={}", runtimes.join(","))));
        flags.extend(self.lifetime.map(|span| format!("--max-lifetime={}ms", span.ms)));
        flags
    }

    pub(crate) fn check(&self, name: &str) -> Result<(), Failure> {
        let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
        if name.is_empty()
            || name.len() > MAX_NAME_BYTES
            || !name.chars().all(is_plain)
            || name.trim_matches('-') != name
        {
            refuse!("a pool's name goes into host names: use up to 40 of a-z, 0-9 and inner `-`");
        }
        if self.cpus.0 == 0 || self.cpus > Milli::whole(1_000_000) {
            refuse!("give `cpus`, the cores of each worker, from 0.001 to 1000000");
        }
        if self.gpus > MAX_GPUS || self.mem.is_some_and(|size| !(1 << 20..=1 << 56).contains(&size.bytes)) {
            refuse!("a worker has up to {MAX_GPUS} GPUs, and from 1M to 64 PiB of memory; give mem a unit, as in 64G");
        }
        if self.max.is_none_or(|max| max > MAX_WORKERS || max < self.min) {
            refuse!("give `max`, the most workers at once: at least `min`, and at most {MAX_WORKERS}");
        }
        if [&self.start, &self.stop].iter().any(|words| words.is_empty()) {
            refuse!("give the commands `start` and `stop`");
        }
        for (key, words) in [("start", &self.start), ("stop", &self.stop), ("list", &self.list)] {
            if words.first().is_some_and(String::is_empty) || words.iter().any(|word| word.contains('\0')) {
                refuse!("{key} names no program, or holds a NUL byte");
            }
        }
        if !(1000..=3_600_000).contains(&self.command_timeout.ms) {
            refuse!("command_timeout must be from 1s to 1h");
        }
        if self.join_timeout.ms < 1000 || self.lifetime.is_some_and(|span| !(1000..Span::FOREVER.ms).contains(&span.ms))
        {
            refuse!("join_timeout and lifetime must be at least 1s; leave lifetime out for no limit");
        }
        if let Some(key) = ["node", POOL_LABEL].into_iter().find(|key| self.labels.contains_key(*key)) {
            refuse!("the master sets the label `{key}`; choose another key");
        }
        check_label_count(self.labels.len() + 4)?;
        self.labels.iter().try_for_each(|(key, value)| check_label(key, value))
    }
}

/// The name of a pool's worker with this number. No number is used twice.
pub fn node_name(pool: &str, number: u32) -> String {
    format!("pool-{pool}-{number}")
}

/// The pool and the number in such a name.
pub fn parse_node_name(name: &str) -> Option<(&str, u32)> {
    let (pool, digits) = name.strip_prefix("pool-")?.rsplit_once('-')?;
    let is_plain = digits.len() <= 9 && digits.starts_with(|first: char| ('1'..='9').contains(&first));
    Some((pool, digits.parse().ok().filter(|_| is_plain)?))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn mistakes_in_a_pool_are_named() {
        let whole = r#""cpus": 2, "max": 3, "start": ["up"], "stop": ["down"]"#;
        let parse = |name: &str, keys: &str| Config::parse(&format!(r#"{{"pools": {{"{name}": {{{keys}}}}}}}"#));
        assert_eq!(parse("a-1", whole).unwrap().pools["a-1"].most(), 3);
        for (name, keys, expected) in [
            ("A b", whole.into(), "pools.A b: a pool's name"),
            ("a", whole.replace("\"cpus\"", "\"cpu\""), "nearest known one is `cpus`"),
            ("a", whole.replace("\"cpus\": 2,", ""), "give `cpus`"),
            ("a", whole.replace("\"max\": 3,", ""), "give `max`"),
            ("a", format!(r#"{whole}, "min": 4"#), "at least `min`"),
            ("a", whole.replace("[\"down\"]", "[]"), "`start` and `stop`"),
            ("a", format!(r#"{whole}, "mem": 64"#), "give mem a unit"),
            ("a", format!(r#"{whole}, "labels": {{"pool": "b"}}"#), "sets the label `pool`"),
            ("a", format!(r#"{whole}, "command_timeout": "forever""#), "command_timeout must"),
        ] {
            let message = parse(name, &keys).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn only_a_pool_s_own_spelling_is_one_of_its_names() {
        assert_eq!(parse_node_name(&node_name("a-1", 20)), Some(("a-1", 20)));
        for other in ["a-1", "pool-a", "pool-a-01", "pool-a-+1", "pool-a-0", "pool-a-4294967295"] {
            assert_eq!(parse_node_name(other), None, "{other}");
        }
    }
}
