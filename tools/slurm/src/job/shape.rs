//! How many nodes a job takes, and what on each. Allot books the same on all of them.

use allot_common::{
    spec::{Cpus, Needs},
    states::NodeState,
    units::Milli,
    view::NodeView,
};
use anyhow::{Result, bail};

use super::placement::listed;
use crate::{
    program::say,
    syntax::{amounts, getopt::Given},
};

/// The options that count things.
#[derive(Debug, Default)]
pub(crate) struct Wishes {
    /// The least and the most.
    pub(crate) nodes: Option<(u32, u32)>,
    pub(crate) tasks: Option<u32>,
    pub(crate) tasks_per_node: Option<u32>,
    pub(crate) cpus_per_task: Option<u32>,
    pub(crate) gpu_type: Option<String>,
    /// Each of these three is 0 if it is not given.
    pub(crate) gpus: u32,
    pub(crate) gpus_per_node: u32,
    pub(crate) gpus_per_task: u32,
    pub(crate) cpus_per_gpu: Option<u32>,
    pub(crate) tasks_per_gpu: Option<u32>,
    least_cpus: u32,
    /// The option, and its megabytes.
    pub(crate) memory: Option<(&'static str, u64)>,
    exclusive: bool,
    overcommit: bool,
}

/// What that comes to on some number of nodes.
#[derive(Debug, PartialEq)]
pub(crate) struct Shape {
    pub(crate) nodes: u32,
    /// In all, if any option says.
    pub(crate) tasks: Option<u32>,
    cpus: u64,
    gpus: u64,
    mem: u64,
}

impl Wishes {
    pub(crate) fn read(given: &Given) -> Result<Self> {
        let count = |text: &str| text.trim().parse().ok().filter(|count| (1..=1_000_000).contains(count));
        let nodes = given.read("nodes", |text| {
            let (least, most) = text.split_once('-').unwrap_or((text, text));
            count(least).zip(count(most)).filter(|(least, most)| least <= most)
        })?;
        let mut gpu_type = None;
        let mut gpus = |found: Option<(Option<String>, u32)>| {
            let (kind, count) = found.unwrap_or_default();
            gpu_type = kind.or(gpu_type.take());
            count
        };
        let memory = given.last_of(&["mem", "mem-per-cpu", "mem-per-gpu"]).map(|(name, _)| name);
        Ok(Self {
            nodes,
            tasks: given.count("ntasks")?,
            tasks_per_node: given.count("ntasks-per-node")?,
            cpus_per_task: given.count("cpus-per-task")?,
            gpus: gpus(given.read("gpus", amounts::gpus)?),
            gpus_per_node: gpus(amounts::gres(given.get("gres").unwrap_or_default())?)
                .max(gpus(given.read("gpus-per-node", amounts::gpus)?)),
            gpus_per_task: gpus(given.read("gpus-per-task", amounts::gpus)?),
            gpu_type,
            cpus_per_gpu: given.count("cpus-per-gpu")?,
            tasks_per_gpu: given.count("ntasks-per-gpu")?,
            least_cpus: given.count("mincpus")?.unwrap_or(1),
            memory: memory.zip(given.read(memory.unwrap_or("mem"), amounts::megabytes)?),
            exclusive: given.has("exclusive"),
            overcommit: given.has("overcommit"),
        })
    }

    fn on(&self, nodes: u32) -> Shape {
        let mut gpus = self.gpus_per_node.max(self.gpus.div_ceil(nodes));
        let all_gpus = if self.gpus > 0 { self.gpus } else { gpus.saturating_mul(nodes) };
        let by_gpus =
            self.tasks_per_gpu.map(|each| each.saturating_mul(all_gpus)).or(all_gpus.checked_div(self.gpus_per_task));
        let tasks = self
            .tasks
            .or(self.tasks_per_node.map(|each| each.saturating_mul(nodes)))
            .or(by_gpus.filter(|tasks| *tasks > 0));
        let here = tasks.map_or(1, |tasks| tasks.div_ceil(nodes));
        gpus = gpus
            .max(here.saturating_mul(self.gpus_per_task))
            .max(self.tasks_per_gpu.map_or(0, |each| here.div_ceil(each)));
        let (gpus, here) = (u64::from(gpus), if self.overcommit { 1 } else { u64::from(here) });
        let cpus = (here * u64::from(self.cpus_per_task.unwrap_or(1)))
            .max(gpus * u64::from(self.cpus_per_gpu.unwrap_or(0)))
            .max(self.least_cpus.into());
        let megabytes = match self.memory {
            Some(("mem-per-cpu", each)) => each.saturating_mul(cpus),
            Some(("mem-per-gpu", each)) => each.saturating_mul(gpus),
            other => other.map_or(0, |(_, all)| all),
        };
        // With a whole node it is for each of the node's cores, whose number is not known yet.
        let is_open = self.exclusive && matches!(self.memory, Some(("mem-per-cpu", _)));
        Shape { nodes, tasks, cpus, gpus, mem: if is_open { 0 } else { megabytes.saturating_mul(1 << 20) } }
    }

    /// Whether the number of nodes depends on their sizes.
    pub(crate) fn is_flexible(&self) -> bool {
        self.nodes.map_or(self.tasks > Some(1) || self.gpus > 1, |(least, most)| least < most)
    }

    /// The shape on the fewest of some nodes that can hold the job, or for a range without tasks on the most.
    pub(crate) fn shape(&self, given: &Given, candidates: &[&NodeView]) -> Result<Shape> {
        let named = listed(given, "nodelist")?.len() as u32;
        let (mut least, mut most) = match (self.nodes, named) {
            (Some((least, _)), 1..) if least > named => {
                bail!("Allot does not support more --nodes than --nodelist names")
            }
            (Some(range), _) => range,
            (None, 1..) => (named, named),
            (None, 0) => (1, self.tasks.unwrap_or(self.gpus).max(1)),
        };
        if let Some(tasks) = self.tasks {
            if tasks < least {
                say(format!("Warning: can't run {tasks} processes on {least} nodes, setting nnodes to {tasks}"));
            }
            let needed = self.tasks_per_node.map_or(1, |each| tasks.div_ceil(each));
            if needed > most {
                bail!("Requested node configuration is not available: --ntasks is more than --ntasks-per-node allows");
            }
            (least, most) = (least.max(needed).min(tasks), most.min(tasks));
        }
        let holds = |node: &NodeView, shape: &Shape| {
            node.cpus.0 / 1000 >= shape.cpus && node.gpus.0 / 1000 >= shape.gpus && node.mem >= shape.mem
        };
        let fits = |shape: &Shape, only_up: bool| {
            let usable = candidates.iter().filter(|node| !only_up || node.state == NodeState::Up);
            usable.filter(|node| holds(node, shape)).count() >= shape.nodes as usize
        };
        let shapes = || (least..=most.min(candidates.len() as u32)).map(|nodes| self.on(nodes));
        let now = match self.nodes.is_some() && self.tasks.is_none() {
            true => shapes().rfind(|shape| fits(shape, true)),
            false => shapes().find(|shape| fits(shape, true)),
        };
        // Or else it waits for nodes to come back, or for more of a size that there is.
        let once_back = || shapes().find(|shape| fits(shape, false));
        let has_size = |shape: &Shape| candidates.iter().any(|node| holds(node, shape));
        let once_joined = || {
            Some(self.on(most)).filter(has_size)?;
            (least..=most).map(|nodes| self.on(nodes)).find(has_size)
        };
        Ok(now.or_else(once_back).or_else(once_joined).unwrap_or_else(|| self.on(least)))
    }

    pub(crate) fn needs(&self, shape: &Shape) -> Needs {
        let whole = |count: u64| Milli(count.saturating_mul(1000));
        Needs {
            cpus: if self.exclusive { Cpus::All } else { Cpus::Cores(whole(shape.cpus)) },
            mem: shape.mem,
            gpus: whole(shape.gpus),
            nodes: Some(shape.nodes).filter(|nodes| *nodes > 1),
            ..Needs::default()
        }
    }
}

/// Shares tasks among nodes as evenly as the room on each allows, unless there is too little.
pub(crate) fn spread(tasks: u32, room: &[u32]) -> Option<Vec<u32>> {
    let (mut counts, mut left) = (vec![0; room.len()], tasks);
    while left > 0 {
        let before = left;
        for (count, _) in counts.iter_mut().zip(room).filter(|(count, room)| **count < **room).take(left as usize) {
            (*count, left) = (*count + 1, left - 1);
        }
        if left == before {
            return None;
        }
    }
    Some(counts)
}
