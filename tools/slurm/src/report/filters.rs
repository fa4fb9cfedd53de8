//! The options by which `squeue`, `sacct` and `scancel` pick jobs.

use allot_client::client::Client;
use allot_common::{
    limits::MAX_SEARCH_BYTES,
    view::{JobView, NodeView},
    wire::client::JobFilter,
};
use anyhow::Result;
use nix::unistd::User;

use crate::{
    job::{
        placement::listed,
        records::{self, Job, Record, State},
    },
    program,
    syntax::{getopt::Given, ids::Target},
};

/// An empty list lets everything pass.
pub(crate) struct Filters<'a> {
    pub(crate) targets: Vec<Target>,
    pub(crate) users: Vec<String>,
    pub(crate) states: Vec<&'static str>,
    names: Vec<&'a str>,
    accounts: Vec<&'a str>,
    partitions: Vec<&'a str>,
    qualities: Vec<&'a str>,
    nodes: Vec<String>,
}

fn passes<T: AsRef<str>>(wanted: &[T], value: &str) -> bool {
    wanted.is_empty() || wanted.iter().any(|it| it.as_ref() == value)
}

impl<'a> Filters<'a> {
    pub(crate) fn read(given: &'a Given, targets: Vec<Target>) -> Result<Self> {
        let list = |names: &[&str]| Vec::from_iter(names.iter().flat_map(|name| given.list(name)));
        let login = |user: &str| {
            let found = user.parse().ok().and_then(|id: u32| User::from_uid(id.into()).ok()?);
            found.map_or(user.into(), |user| user.name)
        };
        Ok(Self {
            targets,
            users: list(&["user", "users", "uid"])
                .into_iter()
                .map(login)
                .chain(given.has("me").then(program::user))
                .collect(),
            states: State::named(&list(&["state", "states"]))?,
            names: list(&["name", "jobname"]),
            accounts: list(&["account", "accounts"]),
            partitions: list(&["partition", "partitions"]),
            qualities: list(&["qos"]),
            nodes: listed(given, "nodelist")?,
        })
    }

    /// The jobs that are named, or else those that any of some searches finds. Each comes with the elements that are meant.
    pub(crate) async fn jobs(
        &self,
        client: &mut Client,
        searches: Vec<JobFilter>,
        keep: impl Fn(&JobView) -> bool,
    ) -> Result<Vec<(Job, Option<String>)>> {
        let keep =
            |view: &JobView| keep(view) && passes(&self.names, &view.name) && passes(&self.accounts, &view.account);
        let mut jobs = records::named(client, &self.targets).await?;
        for mut search in searches.into_iter().filter(|_| self.targets.is_empty()) {
            search.name = self
                .names
                .first()
                .filter(|name| self.names.len() == 1 && name.len() <= MAX_SEARCH_BYTES)
                .map(|it| it.to_string());
            jobs.extend(records::jobs(client, search, keep).await?.into_iter().map(|job| (job, None)));
        }
        jobs.sort_by_key(|(job, _)| job.view.id);
        jobs.dedup_by_key(|(job, _)| job.view.id);
        jobs.retain(|(job, _)| {
            keep(&job.view)
                && passes(&self.users, job.user())
                && passes(&self.qualities, job.note("qos").unwrap_or("normal"))
        });
        Ok(jobs)
    }

    pub(crate) fn admit(&self, record: &Record, cluster: &[NodeView]) -> bool {
        passes(&self.states, record.state.name())
            && (self.partitions.is_empty()
                || record
                    .partition(cluster)
                    .split(',')
                    .any(|name| self.partitions.contains(&name) || self.partitions == ["all"]))
            && (self.nodes.is_empty() || record.nodes().iter().any(|node| self.nodes.contains(node)))
    }
}
