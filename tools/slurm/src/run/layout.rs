//! Which of a job's nodes a step's tasks go to.

use std::cmp::Reverse;

use anyhow::{Result, anyhow, bail};

use super::ledger::Share;
use crate::{
    job::{
        environment::{Allocation, Variables},
        placement::listed,
        shape::{Wishes, spread},
    },
    program::say,
    syntax::getopt::Given,
};

/// What a step needs, once the job has filled in what its options leave open.
pub(super) struct Demand<'a> {
    allocation: &'a Allocation,
    /// The ranks of the nodes that it may use.
    allowed: Vec<usize>,
    /// How many of the first of them it must use.
    required: usize,
    nodes: usize,
    tasks: u32,
    most_per_node: u32,
    /// 0 if tasks may share cores.
    cpus_per_task: u32,
    gpus_per_task: u32,
    /// How many tasks have the same ones.
    sharers: u32,
    gpus_per_node: u32,
    /// It has asked for none.
    hides_gpus: bool,
}

impl<'a> Demand<'a> {
    pub(super) fn new(given: &Given, job: &Variables, allocation: &'a Allocation) -> Result<Self> {
        let wishes = Wishes::read(given)?;
        let inherited = |name: &str| {
            let text = job.get(&format!("SLURM_{name}"))?;
            text.rsplit(':').next()?.parse::<u32>().ok().filter(|count| *count > 0)
        };
        let unable = |why: &str| anyhow!("Unable to create step for job {}: {why}", allocation.number());
        let (named, excluded) = (listed(given, "nodelist")?, listed(given, "exclude")?);
        let rank = |name: &String| allocation.nodes.iter().position(|own| own == name);
        let first = given.read("relative", |text| text.parse().ok())?;
        let mut allowed = match named.is_empty() {
            true => Vec::from_iter(first.unwrap_or(0)..allocation.nodes.len()),
            false => named
                .iter()
                .map(rank)
                .collect::<Option<_>>()
                .ok_or_else(|| unable("Requested node configuration is not available"))?,
        };
        // More nodes than are named are those and others.
        let wants_more = wishes.nodes.is_some_and(|(least, _)| least as usize > named.len());
        let required = if wants_more { named.len() } else { 0 };
        if required > 0 {
            allowed.extend((0..allocation.nodes.len()).filter(|rank| !named.contains(&allocation.nodes[*rank])));
        }
        allowed.retain(|rank| !excluded.contains(&allocation.nodes[*rank]));

        let mut nodes =
            wishes.nodes.map_or(allowed.len(), |(least, most)| allowed.len().clamp(least as usize, most as usize))
                as u32;
        if nodes as usize > allowed.len() || nodes == 0 {
            bail!("Only allocated {} nodes asked for {}", allowed.len(), nodes.max(1));
        }
        let per_node = wishes.tasks_per_node.or(inherited("NTASKS_PER_NODE"));
        let of_job = inherited("NTASKS").map(|tasks| match nodes as usize == allocation.nodes.len() {
            true => tasks,
            false => tasks.div_ceil(allocation.nodes.len() as u32) * nodes,
        });
        let by_nodes = per_node.map(|each| each.saturating_mul(nodes));
        let gpus_per_node = wishes.gpus_per_node.max(wishes.gpus.div_ceil(nodes));
        let gpus_there = if gpus_per_node > 0 { gpus_per_node } else { allocation.gpus };
        let by_gpus = wishes.tasks_per_gpu.map(|each| each.saturating_mul(gpus_there.max(1)).saturating_mul(nodes));
        let tasks = wishes
            .tasks
            .or(by_nodes.filter(|_| wishes.tasks_per_node.is_some()))
            .or(of_job)
            .or(by_gpus)
            .or(by_nodes)
            .unwrap_or(nodes);
        if tasks < nodes && wishes.nodes.is_some() {
            say(format!("Warning: can't run {tasks} processes on {nodes} nodes, setting nnodes to {tasks}"));
        }
        nodes = nodes.min(tasks);
        if first.is_some() {
            allowed.truncate(nodes as usize);
        }
        let overcommits = given.has("overcommit") || job.contains_key("SLURM_OVERCOMMIT");
        let hides_gpus = ["gres", "gpus", "gpus-per-node", "gpus-per-task"].iter().any(|name| given.has(name))
            && gpus_per_node.max(wishes.gpus_per_task) == 0;
        let sharers = wishes.tasks_per_gpu.or(inherited("NTASKS_PER_GPU")).filter(|_| wishes.gpus_per_task == 0);
        let own_gpus = Some(wishes.gpus_per_task).filter(|each| *each > 0).or(wishes.tasks_per_gpu.map(|_| 1));
        let demand = |cpus_per_task: Option<u32>, gpus_per_task: Option<u32>| Self {
            allocation,
            allowed: allowed.clone(),
            required: required.min(nodes as usize),
            nodes: nodes as usize,
            tasks,
            most_per_node: wishes.tasks_per_node.unwrap_or(tasks),
            cpus_per_task: if overcommits { 0 } else { wishes.cpus_per_task.or(cpus_per_task).unwrap_or(1) },
            gpus_per_task: if hides_gpus { 0 } else { own_gpus.or(gpus_per_task).unwrap_or(0) },
            sharers: sharers.unwrap_or(1),
            gpus_per_node: wishes.gpus_per_node.max(wishes.gpus.div_ceil(nodes)),
            hides_gpus,
        };
        // What the job's tasks have is only a default, which a step of more tasks goes without.
        let (cpus, gpus) = (inherited("CPUS_PER_TASK"), sharers.map(|_| 1).or(inherited("GPUS_PER_TASK")));
        let fitting =
            [demand(cpus, gpus), demand(None, gpus), demand(None, None)].into_iter().find(|it| it.place(&[]).is_some());
        let wants_gpus = wishes.gpus.max(wishes.gpus_per_node).max(wishes.gpus_per_task) > allocation.gpus
            || wishes.tasks_per_gpu.is_some_and(|each| tasks.div_ceil(nodes).div_ceil(each) > allocation.gpus);
        fitting.ok_or_else(|| {
            unable(if wants_gpus {
                "Invalid generic resource (gres) specification"
            } else {
                "More processors requested than permitted"
            })
        })
    }

    /// Which of the job's GPUs a task sees, by its place in its share, if not all.
    pub(super) fn gpus_of(&self, share: &Share, local: u32) -> Option<Vec<u32>> {
        match self.gpus_per_task as usize {
            0 => Some(share.gpus.clone()).filter(|gpus| self.hides_gpus || !gpus.is_empty()),
            each => share.gpus.chunks(each).nth((local / self.sharers) as usize).map(Into::into),
        }
    }

    /// Its shares, if there is room beside those that are held.
    pub(super) fn place(&self, held: &[Share]) -> Option<Vec<Share>> {
        let free = |rank: usize| {
            let there = || held.iter().filter(move |share| share.rank == rank);
            let cpus = self.allocation.cpus[rank].saturating_sub(there().map(|share| share.cpus).sum());
            let gpus =
                Vec::from_iter((0..self.allocation.gpus).filter(|gpu| there().all(|share| !share.gpus.contains(gpu))));
            let by_gpus = (gpus.len() as u32).checked_div(self.gpus_per_task).map(|it| it.saturating_mul(self.sharers));
            let bounds = [cpus.checked_div(self.cpus_per_task), by_gpus];
            let room = bounds.into_iter().flatten().fold(self.most_per_node, u32::min);
            (rank, if gpus.len() as u32 >= self.gpus_per_node { room } else { 0 }, gpus)
        };
        let mut chosen = Vec::from_iter(self.allowed.iter().copied().map(free).filter(|(_, room, _)| *room > 0));
        // The first nodes that have room for an even part, and then those that have the most.
        let (required, even) = (self.allowed.get(..self.required)?, self.tasks.div_ceil(self.nodes as u32));
        chosen.sort_by_key(|(rank, room, _)| Reverse((required.contains(rank), even.min(*room))));
        chosen.get(..required.len())?.iter().all(|(rank, ..)| required.contains(rank)).then_some(())?;
        chosen.get(..self.nodes)?;
        chosen.truncate(self.nodes);
        chosen.sort();
        let counts = spread(self.tasks, &Vec::from_iter(chosen.iter().map(|(_, room, _)| *room)))?;
        let share = |((rank, _, mut gpus), tasks): ((_, _, Vec<_>), u32)| {
            gpus.truncate(self.gpus_per_node.max(tasks.div_ceil(self.sharers) * self.gpus_per_task) as usize);
            Share { rank, tasks, cpus: tasks * self.cpus_per_task, gpus }
        };
        Some(chosen.into_iter().zip(counts).map(share).collect())
    }
}

/// For each rank of a step, the place of its share and its own place there.
pub(super) fn ranks(shares: &[Share], is_cyclic: bool) -> Vec<(usize, u32)> {
    let places = shares.iter().enumerate().flat_map(|(node, share)| (0..share.tasks).map(move |local| (node, local)));
    let mut ranks = Vec::from_iter(places);
    ranks.sort_by_key(|(_, local)| if is_cyclic { *local } else { 0 });
    ranks
}
