//! `/metrics`: the ring's meters, and gauges that are read at each scrape.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use allot_common::{
    failure::{Failure, FailureKind},
    states::{JobState, NodeState, TaskState},
    view::{AccountView, NodeView},
    wire::client::Request,
};
use axum::{Extension, http::header, response::IntoResponse};
use prometheus_client::{
    encoding::text::encode,
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{
    caller::{Caller, pick},
    error::Result,
};
use crate::ring::Ring;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type MetricLabels = Vec<(&'static str, String)>;
/// A gauge's name and help, and how to read it.
type GaugeSpec<T> = (&'static str, &'static str, fn(&T) -> f64);

const NODE_GAUGES: [GaugeSpec<NodeView>; 9] = [
    ("node_cpus", "Cores offered", |node| node.cpus.as_f64()),
    ("node_cpus_used", "Cores booked", |node| node.cpus_used.as_f64()),
    ("node_memory_bytes", "Memory offered", |node| node.mem as f64),
    ("node_memory_used_bytes", "Memory booked", |node| node.mem_used as f64),
    ("node_gpus", "GPUs offered", |node| node.gpus.as_f64()),
    ("node_gpus_used", "GPUs booked", |node| node.gpus_used.as_f64()),
    ("node_cpu_usage_ratio", "Measured CPU use of the machine, from 0 to 1", |node| node.cpu_usage / 100.0),
    ("node_memory_usage_bytes", "Measured memory use of the machine", |node| node.mem_usage as f64),
    ("node_running_tasks", "Tasks on the node", |node| node.running.into()),
];

const ACCOUNT_GAUGES: [GaugeSpec<AccountView>; 2] = [
    ("account_running_tasks", "The account's running tasks", |account| account.running.into()),
    ("account_cpus_used", "The cores that they hold", |account| account.cpus_used.as_f64()),
];

/// Metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses(
    (status = OK, description = "OpenMetrics text", body = String, content_type = "application/openmetrics-text"),
))]
pub(super) async fn scrape(Extension(caller): Extension<Caller>) -> Result<impl IntoResponse> {
    let nodes = caller.ask(Request::Nodes, pick!(Nodes)).await?;
    let accounts = caller.ask(Request::Accounts, pick!(Accounts)).await?;
    let (mut registry, mut text) = (Registry::with_prefix("allot"), String::new());
    add_ring(&mut registry, &caller.gateway.service.ring);
    add_nodes(&mut registry, &nodes);
    add_accounts(&mut registry, &accounts);
    encode(&mut text, &registry)
        .map_err(|error| Failure::new(FailureKind::Unavailable, format!("internal error: {error}")))?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}

fn gauges(registry: &mut Registry, name: &str, help: &str, values: impl Iterator<Item = (MetricLabels, f64)>) {
    let family = Family::<MetricLabels, Gauge<f64, AtomicU64>>::default();
    for (labels, value) in values {
        family.get_or_create(&labels).set(value);
    }
    registry.register(name, help, family);
}

fn label(key: &'static str, value: &str) -> MetricLabels {
    vec![(key, value.into())]
}

fn add_ring(registry: &mut Registry, ring: &Ring) {
    let mut jobs = Vec::new();
    ring.board.for_each(|summary| jobs.push(*summary));
    let mut tasks: BTreeMap<_, _> = TaskState::ALL.iter().map(|state| (state.name(), 0.0)).collect();
    tasks.insert(JobState::Paused.name(), 0.0);
    for (job, state) in jobs.iter().flat_map(|job| TaskState::ALL.iter().map(move |state| (job, *state))) {
        let paused = job.state == JobState::Paused && state == TaskState::Waiting;
        *tasks.entry(if paused { job.state.name() } else { state.name() }).or_default() +=
            f64::from(job.counts.of(state));
    }
    let tasks = tasks.into_iter().map(|(state, count)| (label("state", state), count));
    gauges(registry, "tasks", "The tasks of unfinished jobs, by state", tasks);
    let unfinished = JobState::ALL.iter().filter(|state| !state.is_finished());
    let counts = unfinished
        .map(|state| (label("state", state.name()), jobs.iter().filter(|job| job.state == *state).count() as f64));
    gauges(registry, "jobs", "Unfinished jobs, by state", counts);
    let writable = <Gauge>::default();
    writable.set(ring.health.borrow().cause().is_none().into());
    registry.register("store_writable", "0 while commits fail, and otherwise 1", writable);
    ring.meters.register(registry);
}

fn add_nodes(registry: &mut Registry, nodes: &[NodeView]) {
    let counts = NodeState::ALL
        .iter()
        .map(|state| (label("state", state.name()), nodes.iter().filter(|node| node.state == *state).count() as f64));
    gauges(registry, "nodes", "Nodes, by state", counts);
    for (name, help, read) in NODE_GAUGES {
        let present = nodes.iter().filter(|node| node.state != NodeState::Gone);
        gauges(registry, name, help, present.map(|node| (label("node", &node.name), read(node))));
    }
}

fn add_accounts(registry: &mut Registry, accounts: &[AccountView]) {
    for (name, help, read) in ACCOUNT_GAUGES {
        gauges(registry, name, help, accounts.iter().map(|account| (label("account", &account.name), read(account))));
    }
    let balances = accounts.iter().flat_map(|account| {
        let labels = |level: usize| vec![("account", account.name.clone()), ("level", level.to_string())];
        account.balance.iter().enumerate().map(move |(level, balance)| (labels(level), *balance))
    });
    gauges(registry, "account_balance_core_seconds", "Quota left, by level", balances);
}
