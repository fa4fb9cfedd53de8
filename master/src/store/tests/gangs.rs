//! Gangs in the store.

use std::sync::Arc;

use allot_common::{
    ids::{JobId, NodeId},
    plan::Plan,
    states::{Outcome, Stream},
    wire::worker::{Consumption, Ending, Output},
};
use allot_core::{
    gang::{GangRecord, Member, Membership},
    record::{Attempt, Record},
    sim::MemoryStore,
};

use super::{
    super::{history::read_history, listings, load, output, usage},
    assert_same,
    fixture::on_each_store,
    records::{attempt, id, job, node, plan},
};

/// Job 1, whose first task has started on the nodes a, c and b.
fn formed() -> Vec<Record> {
    let (mut spec, first) = (plan("gang", &[]).to_spec(), attempt(id(1, 0)));
    spec.groups[0].needs.nodes = Some(3);
    let member = |node| Member { node: NodeId(node), address: format!("10.0.0.{node}"), grant: first.grant.clone() };
    let members: Arc<[Member]> = [0, 2, 1].map(member).into();
    let gang = Some(Box::new(Membership { rank: 0, members: members.clone() }));
    let replan = Record::Replan(JobId(1), Arc::new(Plan::new(spec).unwrap()));
    let (started, formed) = (Record::Started(Attempt { gang, ..first }), step(GangRecord::Formed(members)));
    vec![node(0, "a"), node(1, "b"), node(2, "c"), job(1, &[]), replan, started, formed]
}

fn step(record: GangRecord) -> Record {
    Record::Gang(id(1, 0), Box::new(record))
}

#[test]
fn a_gang_reads_back_at_each_step_and_is_counted_whole() {
    on_each_store(|mut open| {
        let (used, mut model) = (Some(Consumption { peak_mem: 3, cpu_us: 4 }), MemoryStore::default());
        let failed =
            Ending { exit_code: Some(2), message: Some("m".into()), used, ..Ending::plain(Outcome::Failed, 5) };
        let steps = [
            formed(),
            vec![step(GangRecord::Enlisted(2))],
            [GangRecord::Enlisted(0), GangRecord::Enlisted(1), GangRecord::Cleared(65_535)].map(step).into(),
            vec![step(GangRecord::Ended(1, failed.clone()))],
            vec![Record::Ended(id(1, 0), (1 << 41) + 2000, failed)],
        ];
        for records in steps {
            records.iter().for_each(|record| model.apply(record.clone()));
            open.commit(records);
            assert_same(open.db.transaction(load::everything).unwrap(), model.stored());
        }
        assert_same(read_history(open.store.place.clone()).unwrap(), model.history());
        let listed = listings::attempts(&mut *open.db, JobId(1), 0, 0..9, true, &mut Default::default()).unwrap();
        assert_eq!(listed[0].1.nodes, ["a", "c", "b"]);
        let spent = usage::of_users(&mut *open.db, 0..1 << 42, true).unwrap();
        assert_eq!((spent.len(), spent[0].core_seconds, spent[0].gpu_seconds), (1, 9.0, 1.5));
        open.commit([Record::Forget(JobId(1))]);
        assert_eq!(open.count("members"), 0);
    });
}

#[test]
fn each_rank_has_streams_of_its_own() {
    on_each_store(|mut open| {
        let wrote =
            |rank, stream| Record::Output(rank, Output { attempt: id(1, 0), stream, offset: 0, bytes: vec![1] });
        let pieces =
            [wrote(2, Stream::Stdout), wrote(1, Stream::Stderr), wrote(0, Stream::Stdout), wrote(1, Stream::Stdout)];
        open.commit(formed().into_iter().chain(pieces));
        for (sources, ranks) in
            [((0..1, None), vec![0, 1, 2]), ((0..2, Some(1)), vec![1, 1]), ((1..2, Some(2)), vec![])]
        {
            let found = output::by_task(&mut *open.db, JobId(1), 0, (0, 0, 0, 0), 1, None, sources).unwrap();
            assert_eq!(Vec::from_iter(found.iter().map(|(_, rank, _)| *rank)), ranks);
        }
        let reached = output::reached(&mut *open.db, JobId(1), 0..1, 0).unwrap();
        assert_eq!(reached, [(id(1, 0), (2, Stream::Stdout), 1, NodeId(1))]);
    });
}
