//! What every store must do. Each test runs on SQLite, and on the server that `ALLOT_TEST_POSTGRES` names.

mod fixture;
mod gangs;
mod postgres;
mod records;
mod shelves;

use std::fmt::Debug;

use allot_common::{
    ids::{AttemptId, JobId},
    states::{JobState, Outcome, Stream},
    units::Moment,
    view::{AuditView, Role},
    wire::{client::JobFilter, worker::Ending},
};
use allot_core::{
    record::{Ledger, Record},
    sim::MemoryStore,
};

use self::{
    fixture::{Open, on_each_store},
    records::{Seeded, attempt, checkpoint, id, job, node, output, plan},
};
use super::{
    database::is_lost,
    history::{read_history, read_jobs},
    listings, load, output as pieces,
    tokens::{self, StoredToken},
    write::{Write, commit},
};

#[track_caller]
fn assert_same<T: Debug>(stored: T, model: T) {
    let (stored, model) = (format!("{stored:#?}"), format!("{model:#?}"));
    for (line, (stored, model)) in stored.lines().zip(model.lines()).enumerate() {
        assert_eq!(stored, model, "line {line}");
    }
    assert_eq!(stored.len(), model.len());
}

#[test]
fn a_seeded_stream_reads_back_as_from_the_memory_store() {
    for seed in 0..3 {
        on_each_store(|mut open| {
            let (mut stream, mut model) = (Seeded::new(seed), MemoryStore::default());
            for size in [1, 2, 5, 30, 100, 300] {
                let records = stream.take(size);
                records.iter().for_each(|record| model.apply(record.clone()));
                open.commit(records);
                assert_same(open.db.transaction(load::everything).unwrap(), model.stored());
            }
            let mut open = open.reopen();
            assert_same(open.db.transaction(load::everything).unwrap(), model.stored());
            for job in (0..=stream.last_job + 1).map(JobId) {
                assert_same(load::job(&mut *open.db, job).unwrap(), model.job(job));
                let mut skipped = load::skipped_after(&mut *open.db, job).unwrap();
                skipped.sort();
                assert_eq!(skipped, model.skipped_after(job));
            }
            assert_same(read_history(open.store.place.clone()).unwrap(), model.history());
        });
    }
}

#[test]
fn listings_show_jobs_as_they_were_written() {
    on_each_store(|mut open| {
        let edited = plan("edited", &[JobId(1)]);
        let finished = checkpoint(JobId(1), JobState::Failed, 4, false);
        open.commit([job(1, &[]), job(2, &[JobId(1)]), finished, Record::Replan(JobId(2), edited.clone())]);
        let db = &mut *open.db;
        let first = listings::job(db, JobId(1)).unwrap().unwrap();
        assert_eq!((&*first.name, first.state, first.priority), ("it's $1", JobState::Failed, 9));
        assert_eq!((first.finished_at, first.tasks.skipped), (Some(Moment { ms: 1 << 42 }), 4));
        for (account, only_unfinished, expected) in
            [(None, false, vec![2, 1]), (Some("default"), true, vec![2]), (Some("other\0"), false, vec![])]
        {
            let states = Vec::from_iter(only_unfinished.then_some(JobState::Running));
            let filter = JobFilter { account: account.map(String::from), states, ..JobFilter::default() };
            let (jobs, _) = super::search::jobs(db, &filter, 0..u64::MAX, u64::MAX, 10).unwrap();
            assert_eq!(Vec::from_iter(jobs.iter().map(|job| job.id.0)), expected);
        }
        assert_eq!(listings::job_with_key(db, "default", "key 2").unwrap(), Some(JobId(2)));
        assert_eq!(listings::finished_before(db, u64::MAX).unwrap(), [JobId(1)]);
        assert_eq!(read_jobs(open.store.place.clone()).unwrap()[1], (JobId(2), edited.to_spec()));
    });
}

#[test]
fn an_ending_reads_back_even_with_a_nul_in_its_message() {
    on_each_store(|mut open| {
        let ending = Ending {
            exit_code: Some(-1),
            signal: Some(9),
            message: Some("before\0after".into()),
            ..Ending::plain(Outcome::OutOfMemory, 0)
        };
        open.commit([
            node(0, "a\0b"),
            job(1, &[]),
            Record::Started(attempt(id(1, 7))),
            Record::Ended(id(1, 7), 8, ending),
        ]);
        let db = &mut *open.db;
        let [(7, view)] = &listings::attempts(db, JobId(1), 0, 0..10, false, &mut Default::default()).unwrap()[..]
        else {
            panic!()
        };
        assert_eq!((&*view.node, view.level, view.ended_at), ("a\0b", Some(2), Some(Moment { ms: 8 })));
        assert_eq!((view.outcome, view.exit_code, view.signal), (Some(Outcome::OutOfMemory), Some(-1), Some(9)));
        assert_eq!(view.message.as_ref().unwrap().replace('\u{fffd}', "\0"), "before\0after");
        assert_eq!(listings::attempt_count(db, JobId(1), 0, 7).unwrap(), 1);
    });
}

#[test]
fn attempts_that_start_and_end_in_bulk_keep_their_own_columns() {
    on_each_store(|mut open| {
        let ending = |code: i32| Ending {
            exit_code: Some(code).filter(|code| code % 3 > 0),
            message: Some(format!("{{\"{code}\", NULL}}")).filter(|_| code % 2 > 0),
            ..Ending::plain(Outcome::Failed, 0)
        };
        let life = |task| [Record::Started(attempt(id(1, task))), Record::Ended(id(1, task), 8, ending(task as i32))];
        open.commit([node(0, "a"), job(1, &[])].into_iter().chain((0..50).flat_map(life)));
        let attempts =
            listings::attempts(&mut *open.db, JobId(1), 0, 0..99, false, &mut [(0, "a".into())].into()).unwrap();
        let found = Vec::from_iter(attempts.into_iter().map(|(_, view)| (view.exit_code, view.message)));
        assert_eq!(found, Vec::from_iter((0..50).map(ending).map(|end| (end.exit_code, end.message))));
    });
}

#[test]
fn tokens_usage_and_the_audit_record_read_back_until_they_are_removed() {
    on_each_store(|mut open| {
        let role = Role::Account("lighting".into());
        let token =
            |name: &str| StoredToken { name: name.into(), hash: "ab".into(), role: role.clone(), created_ms: 4 };
        let entry = |ms, job| AuditView { at: Moment { ms }, by: "ann".into(), job, action: "pause".into() };
        let ledger = Ledger { at_ms: 61_000, caps: [1; 5], ..Ledger::default() };
        let used = || Write::Record(Record::Ledger("a".into(), ledger.clone().into(), [(1 << 40, 500_000); 6].into()));
        let writes =
            [Write::Token(token("kept")), Write::Token(token("gone")), Write::Revoke("gone".into()), used(), used()];
        let db = &mut *open.db;
        commit(db, &writes, false).unwrap();
        commit(db, &[Write::Audit(entry(1, None)), Write::Audit(entry(2, Some(JobId(3))))], false).unwrap();
        assert_same(tokens::all(db).unwrap(), vec![token("kept")]);
        assert_same(listings::audit(db, None, 9).unwrap(), vec![entry(2, Some(JobId(3))), entry(1, None)]);
        assert_same(listings::audit(db, Some(JobId(3)), 9).unwrap(), vec![entry(2, Some(JobId(3)))]);
        let usage = super::usage::of_accounts(db, 119_000..u64::MAX).unwrap();
        assert_eq!((usage.len(), usage[5].level, usage[5].gpu_seconds), (6, None, 1.0));
        assert!(super::usage::of_accounts(db, 120_000..u64::MAX).unwrap().is_empty());
        commit(db, &[Write::Prune { samples_ms: 1 << 41, accounting_ms: 1 << 41 }], false).unwrap();
        assert_eq!(["usage", "samples", "audit"].map(|table| open.count(table)), [0; 3]);
    });
}

fn printed(open: &mut Open, job: u64) -> Vec<(u64, Vec<u8>)> {
    let by_task = pieces::by_task(&mut *open.db, JobId(job), 0, (0, 0, 0, 0), 10, None, (0..2, None)).unwrap();
    assert_eq!(by_task, pieces::by_arrival(&mut *open.db, JobId(job), 0).unwrap());
    by_task.into_iter().map(|(piece, ..)| (piece.offset, piece.bytes)).collect()
}

#[test]
fn output_keeps_its_bytes_through_repeats_and_cuts() {
    on_each_store(|mut open| {
        let (task, bytes) = (id(1, 0), Vec::from_iter(0..=255));
        let all = || [0, 100, 200].map(|start| output(task, start as u64, &bytes[start..(start + 100).min(256)]));
        open.commit([node(0, "a"), job(1, &[]), Record::Started(attempt(task))].into_iter().chain(all()).chain(all()));
        assert_eq!(Vec::from_iter(printed(&mut open, 1).into_iter().flat_map(|(_, bytes)| bytes)), bytes);
        open.commit([Record::Cut(task, 0, Stream::Stderr, 0, 256), Record::Cut(task, 0, Stream::Stdout, 100, 230)]);
        open.commit(all());
        assert_eq!(printed(&mut open, 1), [(0, bytes[..100].to_vec()), (230, bytes[230..].to_vec())]);
    });
}

#[test]
fn a_forgotten_job_is_purged_in_slices_and_alone() {
    on_each_store(|mut open| {
        let tasks = || (0..5500).map(|position| id(1, position)).chain([id(2, 0)]);
        let prints = |task: &AttemptId| task.position < 450;
        open.commit([node(0, "a"), job(1, &[]), job(2, &[])]);
        open.commit(
            tasks().map(attempt).map(Record::Started).chain(tasks().filter(prints).map(|task| output(task, 0, b"x"))),
        );
        assert!(open.commit([Record::Forget(JobId(1))]));
        assert_eq!(read_history(open.store.place.clone()).unwrap().attempts.len(), 1);
        let mut open = open.reopen();
        assert!((0..10).any(|_| !commit(&mut *open.db, &[], true).unwrap()));
        assert_eq!(["attempts", "output", "jobs", "specs", "purges"].map(|table| open.count(table)), [1, 1, 1, 1, 0]);
        assert_eq!(printed(&mut open, 2), [(0, b"x".to_vec())]);
    });
}

#[test]
fn the_id_of_a_forgotten_job_is_not_given_again() {
    on_each_store(|mut open| {
        open.commit([job(1, &[]), job(2, &[]), Record::Forget(JobId(2)), Record::Forget(JobId(1))]);
        assert_eq!(open.reopen().db.transaction(load::everything).unwrap().last_job, 2);
    });
}

#[test]
fn a_failed_commit_changes_nothing_and_can_be_followed_by_another() {
    on_each_store(|mut open| {
        open.commit([node(0, "a"), job(1, &[])]);
        let before = open.dump();
        // The larger one is sent to PostgreSQL in several parts.
        for bytes in [1, 3 << 20] {
            let records = [job(2, &[]), output(id(1, 0), 0, &vec![7; bytes]), job(1, &[]), node(0, "b")];
            assert!(!is_lost(&commit(&mut *open.db, &records.map(Write::Record), false).unwrap_err()));
            assert_eq!(open.dump(), before);
        }
        open.commit([job(2, &[])]);
        assert_eq!(open.count("jobs"), 2);
    });
}
