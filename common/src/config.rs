//! config.json: the workers to start, and the master's settings.

use std::{
    collections::{BTreeMap, HashSet},
    str::FromStr,
};

use serde::Deserialize;

use crate::{
    document::{from_json, interpret, optional_whole, scalar, scalar_map, scalars, whole},
    failure::Failure,
    hooks::Hook,
    limits::{LEVELS, MAX_GPUS},
    pools::PoolConfig,
    refuse,
    selector::{Labels, check_label, check_label_count},
    states::named,
    units::{Milli, Size, Span},
};

named! {
    /// How the master picks among the nodes that fit a task.
    PolicyName {
        /// Uniformly at random
        Random = "random",
        /// The next by name after the last one used
        RoundRobin = "round-robin",
        /// The most free cores
        LeastLoaded = "least-loaded",
        /// The lowest measured CPU use
        LowestUsage = "lowest-usage",
        /// The least room left afterwards
        Pack = "pack",
        /// The least loss of GPU room that recent requests could use
        LeastFragmentation = "least-fragmentation",
    }
}

impl FromStr for PolicyName {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match text.to_lowercase().as_str() {
            "r" => Ok(Self::Random),
            "rr" => Ok(Self::RoundRobin),
            "ll" => Ok(Self::LeastLoaded),
            name => Self::from_name(name).ok_or_else(|| {
                Failure::bad_input(format!("unknown policy `{text}`; choose random (r), round-robin (rr), least-loaded (ll), lowest-usage, pack or least-fragmentation"))
            }),
        }
    }
}

named! {
    /// Which of an account's jobs of equal priority goes first.
    Order {
        /// The oldest
        Fifo = "fifo",
        /// The one with the fewest running cores
        Fair = "fair",
        /// The least cores times time limit
        Shortest = "shortest",
    }
}

named! {
    /// Whether CPU work may use idle GPU nodes.
    Borrowing {
        /// Yes, until a GPU task needs the room
        Evict = "evict",
        /// Yes, and it may finish
        Keep = "keep",
        /// No
        Never = "never",
    }
}

named! {
    /// What a limit counts.
    Per {
        /// Running tasks
        Task = "task",
        /// Nodes that run such tasks
        Node = "node",
    }
}

/// The whole file. Every key is optional.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// What `allot start-workers` starts.
    #[serde(alias = "Workers")]
    pub workers: Vec<WorkerConfig>,
    /// Workers that are started on demand, by name.
    pub pools: BTreeMap<String, PoolConfig>,
    /// Quota accounts by name.
    pub accounts: BTreeMap<String, AccountConfig>,
    /// Licences by name.
    pub limits: BTreeMap<String, LimitConfig>,
    /// What jobs may have notified of their end, by name.
    pub notify: BTreeMap<String, Hook>,
    /// Picks the node.
    #[serde(deserialize_with = "scalar")]
    pub policy: PolicyName,
    /// Picks the job.
    pub order: Order,
    /// Whether small tasks may use a reserved node meanwhile.
    pub backfill: bool,
    /// Whether paid work may stop work at worse levels.
    pub preemption: bool,
    /// Whether CPU work may use idle GPU nodes.
    pub gpu_borrowing: Borrowing,
    /// The cores that one GPU counts as, for quota.
    pub gpu_cost: Milli,
    /// How long a `near_each` task waits for its node.
    pub locality_wait: Span,
    /// How long a worker keeps its tasks without a master.
    pub lease: Span,
    /// The time between SIGTERM and SIGKILL.
    pub grace: Span,
    /// The longest `--grace`, unless `grace` is longer.
    pub max_grace: Span,
    /// How much of each output stream of an attempt is kept.
    pub max_output: Size,
    /// Where sent and fetched files are kept, if not in the state folder: another folder, or `s3://BUCKET/PREFIX`.
    pub files: Option<String>,
    /// How long finished jobs are kept.
    pub retention: Span,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            workers: Vec::new(),
            pools: BTreeMap::new(),
            accounts: BTreeMap::new(),
            limits: BTreeMap::new(),
            notify: BTreeMap::new(),
            policy: PolicyName::LeastLoaded,
            order: Order::Fifo,
            backfill: true,
            preemption: false,
            gpu_borrowing: Borrowing::Evict,
            gpu_cost: Milli::whole(8),
            locality_wait: Span::seconds(3),
            lease: Span::seconds(300),
            grace: Span::seconds(10),
            max_grace: Span::seconds(300),
            max_output: Size { bytes: 64 << 20 },
            files: None,
            retention: Span::seconds(30 * 86_400),
        }
    }
}

/// One worker to start. What is absent, the worker detects.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct WorkerConfig {
    /// The node's name; the entry's number, from 1, if absent.
    #[serde(alias = "Worker_id", deserialize_with = "scalar")]
    pub worker_id: String,
    /// Its cores.
    pub slots: Option<Milli>,
    /// Its memory.
    pub mem: Option<Size>,
    /// Its GPUs.
    #[serde(deserialize_with = "optional_whole")]
    pub gpus: Option<u32>,
    /// Where the other members of a gang reach it.
    pub address: Option<String>,
    /// The machine that it runs on, if not this one.
    #[serde(alias = "ip")]
    pub host: Option<String>,
    /// Its labels.
    #[serde(deserialize_with = "scalar_map")]
    pub labels: Labels,
    /// YACS workers listen on a port. Allot's dial the master, so this is unused.
    pub port: Option<serde::de::IgnoredAny>,
}

/// One account's quota.
#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AccountConfig {
    /// The cores that recharge each level's bucket, best level first.
    #[serde(deserialize_with = "scalars")]
    pub rate: Vec<Milli>,
    /// A full bucket holds this much time at its rate.
    pub burst: Span,
    /// A cap on running tasks.
    #[serde(deserialize_with = "optional_whole")]
    pub max_parallel: Option<u32>,
    /// Whether it may run at the free level.
    pub free: bool,
    /// The user that its tasks run as, under a root worker.
    pub run_as: Option<String>,
}

impl Default for AccountConfig {
    fn default() -> Self {
        Self { rate: Vec::new(), burst: Span::seconds(3600), max_parallel: None, free: true, run_as: None }
    }
}

/// One licence.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LimitConfig {
    /// How many there are.
    #[serde(deserialize_with = "whole")]
    pub max: u32,
    /// What takes one.
    #[serde(default = "per_task")]
    pub per: Per,
}

fn per_task() -> Per {
    Per::Task
}

/// Checks a name that a worker is to be known by.
pub fn check_node_name(name: &str) -> Result<(), Failure> {
    if name.is_empty() || name.len() > 200 || name.contains(|c: char| c.is_control() || c == '/') {
        refuse!("`{name}` cannot be a worker's name: use 1 to 200 bytes, without `/` or control characters");
    }
    Ok(())
}

/// Reads the address of a worker: a host's name or an IP address, without a port.
pub fn parse_address(text: &str) -> Result<String, Failure> {
    let is_name = text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if text.len() > 253 || !is_name && text.parse::<std::net::IpAddr>().is_err() {
        refuse!(
            "`{}` cannot be a worker's address: give a host's name or an IP address, without a port",
            crate::text::excerpt(text)
        );
    }
    Ok(text.into())
}

impl Config {
    /// Reads and checks the text of a config file.
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let mut config: Self = interpret(from_json(text)?)?;
        let mut names = HashSet::new();
        for (at, worker) in config.workers.iter_mut().enumerate() {
            if worker.worker_id.is_empty() {
                worker.worker_id = (at + 1).to_string();
            }
            worker.check().map_err(|failure| failure.at(format!("workers[{at}]")))?;
            if !names.insert(worker.worker_id.clone()) {
                refuse!("workers[{at}]: worker_id `{}` is used twice; give each worker its own", worker.worker_id);
            }
        }
        for (name, account) in &config.accounts {
            account.check(name).map_err(|failure| failure.at(format!("accounts.{name}")))?;
        }
        let is_place = |files: &String| {
            files
                .strip_prefix("s3://")
                .map_or(files.starts_with('/'), |rest| !rest.is_empty() && !rest.starts_with('/'))
        };
        if !config.files.iter().all(is_place) {
            refuse!("files must be the absolute path of a folder, or like s3://BUCKET/PREFIX");
        }
        for (name, pool) in &config.pools {
            pool.check(name).map_err(|failure| failure.at(format!("pools.{name}")))?;
        }
        for (name, hook) in &config.notify {
            if name.is_empty() || name.contains(char::is_control) {
                refuse!("notify: a hook needs a name, without control characters");
            }
            hook.check().map_err(|failure| failure.at(format!("notify.{name}")))?;
        }
        config.check()?;
        Ok(config)
    }

    /// The most grace that a job may ask for.
    pub fn longest_grace(&self) -> Span {
        Span { ms: self.max_grace.ms.max(self.grace.ms) }
    }

    /// Checks the master's settings, which flags may have changed.
    pub fn check(&self) -> Result<(), Failure> {
        if self.lease.ms < 1000 {
            refuse!("lease must be at least 1s");
        }
        Ok(())
    }
}

impl WorkerConfig {
    fn check(&self) -> Result<(), Failure> {
        check_node_name(&self.worker_id)?;
        self.address.as_deref().map(parse_address).transpose()?;
        if self.slots == Some(Milli(0)) {
            refuse!("slots must be more than 0");
        }
        if self.gpus.is_some_and(|gpus| gpus > MAX_GPUS) {
            refuse!("gpus is past the limit of {MAX_GPUS}");
        }
        check_label_count(self.labels.len())?;
        self.labels.iter().try_for_each(|(key, value)| check_label(key, value))
    }
}

impl AccountConfig {
    fn check(&self, name: &str) -> Result<(), Failure> {
        if name.is_empty() || name.len() > 200 || name.contains(char::is_control) {
            refuse!("an account's name has 1 to 200 bytes, and no control characters");
        }
        if self.rate.len() > LEVELS {
            refuse!("rate has {} levels, and the limit is {LEVELS}", self.rate.len());
        }
        if self.burst.ms == 0 || self.rate.iter().any(|rate| rate.0.saturating_mul(self.burst.ms) > 1 << 60) {
            refuse!("burst must be more than 0, and rate times burst under a trillion core-seconds");
        }
        if !self.free && self.rate.iter().all(|rate| rate.0 == 0) {
            refuse!("with \"free\": false and no rate, nothing could ever run; give it a rate");
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_yacs_config_works_unchanged() {
        let config = Config::parse(
            "\u{feff}{\"Workers\": [\r\n{\"Worker_id\": 1, \"slots\": 5, \"port\": 4000, \"ip\": \"localhost\"}]}",
        )
        .unwrap();
        let worker = &config.workers[0];
        assert_eq!(
            (worker.worker_id.as_str(), worker.slots, worker.host.as_deref()),
            ("1", Some(Milli(5000)), Some("localhost"))
        );
    }

    #[test]
    fn whole_numbers_may_be_quoted_or_have_a_point() {
        let text = r#"{"workers": [{"gpus": N}], "accounts": {"a": {"max_parallel": N}}, "limits": {"b": {"max": N}}}"#;
        let with = |number| Config::parse(&text.replace('N', number));
        assert_eq!([with("2.0").unwrap(), with("\"2\"").unwrap()], [with("2").unwrap(), with("2").unwrap()]);
        assert!(with("2.5").unwrap_err().message.contains("`2.5` is not a whole number"));
    }

    #[test]
    fn mistakes_are_named() {
        let cases = [
            (r#"{"workers": [{"slot": 1}]}"#, "workers[0].slot: unknown key `slot`; the nearest known one is `slots`"),
            (r#"{"polcy": "rr"}"#, "nearest known one is `policy`"),
            (r#"{"lease": "soon"}"#, "lease: `soon` is not a duration"),
            (r#"{"workers": [{"worker_id": 2}, {}]}"#, "used twice"),
            (r#"{"accounts": {"a": {"rate": [1, 1, 1, 1, 1, 1]}}}"#, "accounts.a: rate has 6 levels"),
            (r#"{"notify": {"a": {}}}"#, "notify.a: give either"),
            (r#"{"notify": {"a": {"url": "ftp://b"}}}"#, "notify.a: url must"),
            ("{\n,", "line 2"),
            ("[]", "expected an object"),
        ];
        for (text, expected) in cases {
            let message = Config::parse(text).unwrap_err().message;
            assert!(message.contains(expected), "{message}");
        }
    }

    #[test]
    fn policies_have_short_names_in_any_case() {
        assert_eq!(
            ["R", "rr", "Ll", "PACK"].map(|name| name.parse::<PolicyName>().unwrap().name()),
            ["random", "round-robin", "least-loaded", "pack"]
        );
    }
}
