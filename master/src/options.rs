//! The master's flags, and the config that they make together with the file.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
};

use allot_common::{
    config::{Config, PolicyName},
    failure::Failure,
    net::files::{DEFAULT_CONFIG, read_config},
    units::Span,
};

use crate::store::postgres::url::StoreUrl;

/// Flags of `allot master` and `allot-master`.
#[derive(Debug, Clone, clap::Args)]
pub struct MasterOptions {
    /// The policy, as a bare word
    #[arg(value_name = "POLICY", conflicts_with = "policy", value_parser = str::parse::<PolicyName>)]
    bare_policy: Option<PolicyName>,
    /// random (r), round-robin (rr), least-loaded (ll, the default), lowest-usage, pack or least-fragmentation
    #[arg(long, value_parser = str::parse::<PolicyName>)]
    policy: Option<PolicyName>,
    /// The config file; flags beat it [default: config.json, if present]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Where workers and clients connect; port 0 picks a free one
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5001")]
    pub(crate) listen: String,
    /// The address that access files give; several with commas [default: the one it listens on]
    #[arg(long, value_name = "ADDR")]
    pub(crate) advertise: Option<String>,
    /// A PostgreSQL URL, instead of SQLite in the state folder; a further master on it stands by
    #[arg(long, env = "ALLOT_STORE", value_name = "URL", hide_env_values = true)]
    pub(crate) store: Option<StoreUrl>,
    /// How long a worker keeps its tasks without a master [default: 5m]
    #[arg(long, value_name = "DURATION")]
    lease: Option<Span>,
    /// The seed of the random policy
    #[arg(long, value_name = "N")]
    pub(crate) seed: Option<u64>,
    /// Also take YACS requests, on loopback only
    #[arg(long, value_name = "ADDR", num_args = 0..=1, default_missing_value = "127.0.0.1:5000")]
    pub(crate) yacs: Option<SocketAddr>,
    /// Where the dashboard, API and metrics are, or off; HTTPS unless on loopback [default: 127.0.0.1:5002, or a
    /// free port if that is taken]
    #[arg(long, value_name = "ADDR")]
    pub(crate) http: Option<String>,
}

impl MasterOptions {
    /// Settles on the default config file if it is there, so that its going missing is an error at a reload and
    /// not a return to the defaults.
    pub(crate) fn pin_config(&mut self) {
        self.config = self.config_path().map(PathBuf::from);
    }

    fn config_path(&self) -> Option<&Path> {
        self.config.as_deref().or(Some(Path::new(DEFAULT_CONFIG)).filter(|path| path.exists()))
    }

    /// Reads the config file, and lets the flags beat it.
    pub(crate) fn read_config(&self) -> Result<Config, Failure> {
        let mut config = self.config_path().map(read_config).transpose()?.unwrap_or_default();
        config.policy = self.policy.or(self.bare_policy).unwrap_or(config.policy);
        config.lease = self.lease.unwrap_or(config.lease);
        config.check()?;
        Ok(config)
    }
}
