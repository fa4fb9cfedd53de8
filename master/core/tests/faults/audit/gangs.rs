//! The rules on gangs: no member runs until all are staged, and a gang is over only when every member is.

use std::collections::{BTreeMap, BTreeSet};

use allot_common::{ids::AttemptId, states::Outcome};
use allot_core::{gang::GangRecord, record::Attempt};

use super::Audit;

/// Sets of ranks.
#[derive(Default)]
pub(super) struct GangFacts {
    pub(super) enlisted: BTreeSet<u32>,
    pub(super) endings: BTreeMap<u32, Outcome>,
    staged: BTreeSet<u32>,
    is_cleared: bool,
    pub(super) ran: BTreeSet<u32>,
    /// A member has died before its work was done.
    pub(super) is_broken: bool,
}

impl Audit {
    /// The rank that a node has in an attempt. A task that is no gang is its own rank 0.
    pub(super) fn rank_on(&self, node: &str, id: AttemptId) -> u32 {
        if self.is_successor(id) {
            return 0;
        }
        let rank = self.attempts[&id].attempt.parts().position(|(on, _)| self.nodes[&on.0].name == node);
        rank.unwrap_or_else(|| panic!("attempt {id} is on {node}, which is not what was committed")) as u32
    }

    pub(super) fn on_gang(&mut self, id: AttemptId, record: &GangRecord) {
        let facts = self.attempt(id);
        assert!(facts.outcome.is_none(), "gang {id} has ended, and comes to {record:?}");
        let (attempt, gang) = (facts.attempt.clone(), &mut facts.gang);
        match *record {
            GangRecord::Formed(_) => self.check_formed(&attempt),
            GangRecord::Enlisted(rank) => {
                assert!(gang.enlisted.insert(rank), "rank {rank} of gang {id} is enlisted twice");
                let (member, oldest_plan) = (attempt.members()[rank as usize].clone(), facts.oldest_plan);
                self.check_room(&Attempt { node: member.node, grant: member.grant, ..attempt }, oldest_plan);
            }
            GangRecord::Cleared(_) => {
                assert_eq!(gang.staged.len(), attempt.members().len(), "gang {id} may run before all are staged");
                gang.is_cleared = true;
            }
            GangRecord::Ended(rank, ref ending) => {
                assert!(gang.endings.insert(rank, ending.outcome).is_none(), "rank {rank} of gang {id} ended twice");
                assert!(!self.processes.contains_key(&(id, rank)), "rank {rank} of gang {id} is written off, and runs");
            }
        }
    }

    fn check_formed(&mut self, attempt: &Attempt) {
        let (id, nodes) = (attempt.id, BTreeSet::from_iter(attempt.members().iter().map(|member| member.node.0)));
        let needs = &self.jobs[&id.job].plan().groups[id.group as usize].spec.needs;
        assert_eq!(Some(nodes.len() as u32), needs.nodes, "gang {id} is not on as many nodes as it needs");
        if let Some(label) = &needs.same {
            let had = |node: &u32, value: &String| self.labels_ever.contains(&(*node, label.clone(), value.clone()));
            let is_alike = self.labels_ever.iter().any(|(.., value)| nodes.iter().all(|node| had(node, value)));
            assert!(is_alike, "the nodes of gang {id} never had the same {label}");
            self.count("gangs on nodes that are alike");
        }
    }

    pub(crate) fn on_staged(&mut self, id: AttemptId, rank: u32) {
        self.attempt(id).gang.staged.insert(rank);
    }

    pub(crate) fn on_go(&mut self, id: AttemptId, rank: u32) {
        let gang = &mut self.attempt(id).gang;
        assert!(gang.is_cleared, "rank {rank} of gang {id} runs before that is committed");
        assert!(gang.ran.insert(rank), "rank {rank} of gang {id} runs twice");
    }

    /// Whether a member can finish its work, which it needs the others for. None while it must wait for one.
    pub(crate) fn may_finish(&mut self, id: AttemptId) -> Option<bool> {
        let facts = self.attempt(id);
        let is_whole = facts.gang.ran.len() == facts.attempt.members().len();
        (is_whole || facts.gang.is_broken).then_some(!facts.gang.is_broken)
    }
}
