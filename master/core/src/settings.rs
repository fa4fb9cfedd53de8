//! The config as the machines share it, with accounts numbered.

use std::{collections::BTreeMap, sync::Arc};

use allot_common::{
    config::{AccountConfig, Borrowing, Config},
    failure::Failure,
    plan::Plan,
    refuse,
    spec::DEFAULT_ACCOUNT,
    text::suggestion,
};

use crate::record::Attempt;

/// An account's number in this run of the master. The store uses names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AccountId(pub u32);

/// The config in force.
#[derive(Debug, Clone)]
pub struct Settings {
    /// As the file and flags gave it.
    pub config: Config,
    /// Whether workers send heartbeats. Simulated ones that cannot fail need none.
    pub heartbeats: bool,
    accounts: Vec<AccountSettings>,
    ids: BTreeMap<Arc<str>, AccountId>,
}

#[derive(Debug, Clone)]
pub(crate) struct AccountSettings {
    pub(crate) name: Arc<str>,
    pub(crate) config: AccountConfig,
    /// Whether the config has it. Any other keeps its number and may run nothing.
    pub(crate) listed: bool,
}

impl Settings {
    /// Settings for a master that has just started.
    pub fn new(config: Config) -> Self {
        Self { config: Config::default(), heartbeats: true, accounts: Vec::new(), ids: BTreeMap::new() }
            .reconfigured(config)
    }

    /// The same account numbers under another config.
    pub(crate) fn reconfigured(&self, config: Config) -> Self {
        let mut settings = Self { config, heartbeats: self.heartbeats, accounts: Vec::new(), ids: BTreeMap::new() };
        let old = self.accounts.iter().map(|account| account.name.to_string());
        let names: Vec<String> =
            old.chain([DEFAULT_ACCOUNT.into()]).chain(settings.config.accounts.keys().cloned()).collect();
        for name in names {
            settings.number(&name);
        }
        settings
    }

    /// The number of an account, which gets the next one if it has none.
    pub(crate) fn number(&mut self, name: &str) -> AccountId {
        self.find(name).unwrap_or_else(|| {
            let listed = self
                .config
                .accounts
                .get(name)
                .cloned()
                .or_else(|| (name == DEFAULT_ACCOUNT).then(AccountConfig::default));
            let unlisted = AccountConfig { max_parallel: Some(0), ..AccountConfig::default() };
            self.accounts.push(AccountSettings {
                name: name.into(),
                listed: listed.is_some(),
                config: listed.unwrap_or(unlisted),
            });
            let id = AccountId(self.accounts.len() as u32 - 1);
            self.ids.insert(name.into(), id);
            id
        })
    }

    pub(crate) fn find(&self, name: &str) -> Option<AccountId> {
        self.ids.get(name).copied()
    }

    pub(crate) fn account(&self, id: AccountId) -> &AccountSettings {
        &self.accounts[id.0 as usize]
    }

    pub(crate) fn account_count(&self) -> u32 {
        self.accounts.len() as u32
    }

    /// Whether tasks without GPUs may ever borrow GPU nodes.
    pub(crate) fn may_borrow(&self) -> bool {
        self.config.gpu_borrowing != Borrowing::Never
    }

    /// What an attempt draws from its level, in milli-cores.
    pub(crate) fn draw(&self, attempt: &Attempt) -> i64 {
        attempt.total(|grant| grant.cpus + grant.gpu_total() * self.config.gpu_cost.0 / 1000) as i64
    }
}

/// Refuses an account that the config does not have.
pub fn check_account(config: &Config, account: &str) -> Result<(), Failure> {
    if account != DEFAULT_ACCOUNT && !config.accounts.contains_key(account) {
        let known = config.accounts.keys().map(String::as_str).chain([DEFAULT_ACCOUNT]);
        refuse!("the master's config has no account `{account}`{}", suggestion(account, known));
    }
    Ok(())
}

/// Refuses a job that names an account or a limit that the config does not have.
pub(crate) fn check_plan(config: &Config, plan: &Plan) -> Result<(), Failure> {
    check_account(config, &plan.account)?;
    let mut limits = plan.groups.iter().flat_map(|group| &group.spec.needs.limits);
    if let Some(limit) = limits.find(|limit| !config.limits.contains_key(*limit)) {
        refuse!(
            "the master's config has no limit `{limit}`{}",
            suggestion(limit, config.limits.keys().map(String::as_str))
        );
    }
    Ok(())
}
