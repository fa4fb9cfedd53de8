//! The master, its nodes and licences, and what holds them.

use serde::{Deserialize, Serialize};

use crate::{
    config::{Per, PolicyName},
    ids::JobId,
    selector::Labels,
    states::NodeState,
    units::{Milli, Moment},
};

/// The master, and totals over the cluster.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct StatusView {
    /// The master's release.
    pub version: String,
    /// Its policy.
    pub policy: PolicyName,
    /// Where workers and clients connect.
    pub listen: String,
    /// Where it serves HTTP.
    pub http: Option<String>,
    /// Where it takes YACS requests.
    pub yacs: Option<String>,
    /// When it started.
    pub started_at: Moment,
    /// Connected nodes.
    pub nodes: u32,
    /// Their cores.
    pub cpus: Milli,
    /// Cores booked on them.
    pub cpus_used: Milli,
    /// Unfinished jobs.
    pub jobs: u32,
    /// The tasks of those jobs that wait for a dependency.
    pub blocked: u64,
    /// Those that wait for a node.
    pub waiting: u64,
    /// Those that would, if their job were not paused.
    #[serde(default)]
    pub paused: u64,
    /// Those that run.
    pub running: u64,
    /// Why the store cannot be written, if it cannot.
    pub store_error: Option<String>,
}

/// One node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeView {
    /// Its name.
    pub name: String,
    /// Where it stands.
    pub state: NodeState,
    /// Cores offered.
    pub cpus: Milli,
    /// Cores booked.
    pub cpus_used: Milli,
    /// Bytes of memory offered.
    pub mem: u64,
    /// Bytes of memory booked.
    pub mem_used: u64,
    /// GPUs offered.
    pub gpus: Milli,
    /// GPUs booked.
    pub gpus_used: Milli,
    /// Measured CPU use, in percent of the machine.
    pub cpu_usage: f64,
    /// Measured memory use of the machine, in bytes.
    pub mem_usage: u64,
    /// Tasks on it.
    pub running: u32,
    /// Its labels.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, String>))]
    pub labels: Labels,
    /// The provisioned values that it holds.
    #[cfg_attr(feature = "openapi", schema(value_type = std::collections::BTreeMap<String, String>))]
    pub provisioned: Labels,
    /// Whether an admin has drained it. That holds while it is not connected, too.
    #[serde(default)]
    pub drained: bool,
    /// Whether it keeps failing tasks that succeed elsewhere.
    pub flagged: bool,
    /// The release of its worker.
    pub version: String,
    /// Why it is drained, if an admin said.
    pub drain_reason: Option<String>,
    /// Where the other members of a gang reach it.
    pub address: Option<String>,
}

/// A node, and what runs on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NodeDetail {
    /// The node.
    #[serde(flatten)]
    pub node: NodeView,
    /// Oldest first.
    pub attempts: Vec<RunningView>,
    /// When their time limits will have ended them all; none if one has no limit.
    pub drained_by: Option<Moment>,
}

/// For the wire. A flattened field is read as if people had written it, which would take thousandths for cores.
pub(crate) mod node_detail_in_parts {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::NodeDetail;

    pub(crate) fn serialize<S: Serializer>(detail: &NodeDetail, serializer: S) -> Result<S::Ok, S::Error> {
        (&detail.node, &detail.attempts, detail.drained_by).serialize(serializer)
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Box<NodeDetail>, D::Error> {
        let (node, attempts, drained_by) = Deserialize::deserialize(deserializer)?;
        Ok(Box::new(NodeDetail { node, attempts, drained_by }))
    }
}

/// An attempt that holds room on a node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct RunningView {
    /// Its job.
    pub job: JobId,
    /// The job's name.
    pub name: String,
    /// Who pays.
    pub account: String,
    /// The name of the token that submitted the job.
    pub submitted_by: String,
    /// Its group's name, if the token may read the job.
    pub group: Option<String>,
    /// Its task's index, likewise.
    pub index: Option<i64>,
    /// From 1.
    pub number: u32,
    /// Where it runs.
    pub node: String,
    /// Which member this is, if the task is a gang.
    pub rank: Option<u32>,
    /// When it was assigned.
    pub started_at: Moment,
    /// Cores booked.
    pub cpus: Milli,
    /// Bytes of memory booked.
    pub mem: u64,
    /// GPUs booked.
    pub gpus: Milli,
    /// When its time limit ends it, if it has one.
    pub ends_by: Option<Moment>,
}

/// One licence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct LimitView {
    /// Its name.
    pub name: String,
    /// What takes one.
    pub per: Per,
    /// How many there are.
    pub max: u32,
    /// How many are taken.
    pub used: u32,
    /// The attempts that hold it, oldest first.
    pub holders: Vec<RunningView>,
}
