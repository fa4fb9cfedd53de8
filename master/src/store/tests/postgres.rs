//! What only the PostgreSQL store does: its lock, its epoch, and copies to and from it.

use std::collections::BTreeMap;

use tempfile::{NamedTempFile, TempDir};

use super::{
    fixture::{Open, Schema},
    records::{Seeded, id, job, output},
};
use crate::store::{
    Store,
    copy::copy_store,
    database::{is_lost, params},
    place::Place,
    postgres::lock::Candidate,
    schema::{FOR_STANDBYS, meta, set_meta},
    write::{Write, commit},
};

#[test]
fn both_kinds_of_migration_make_the_same_tables() {
    let Some(schema) = Schema::new() else { return };
    let dir = TempDir::new().unwrap();
    let [file, server] = [dir.path().into(), schema.place()].map(|place| {
        let mut open = Open::at(place);
        let tables = open.db.tables().unwrap().into_iter();
        BTreeMap::from_iter(tables.map(|table| (table.clone(), open.db.columns(&table).unwrap())))
    });
    assert_eq!(file, server);
    assert_eq!(file["purges"], ["job"]);
}

#[test]
fn one_master_has_the_lock_and_the_next_a_higher_epoch() {
    let Some(schema) = Schema::new() else { return };
    let mut first = Open::at(schema.place());
    assert!(Candidate::connect(&schema.server_with("")).unwrap().try_lock().unwrap().is_err());
    set_meta(&mut *first.db, "epoch", "9000000000000000").unwrap();
    assert_eq!(first.reopen().store.epoch(), Some(9_000_000_000_000_001));
}

#[test]
fn a_store_restored_from_a_backup_outranks_the_one_that_it_replaces() {
    let Some(schema) = Schema::new() else { return };
    let mut first = Open::at(schema.place());
    let seen = first.store.epoch();
    set_meta(&mut *first.db, "epoch", "1").unwrap();
    assert!(first.reopen().store.epoch() > seen);
}

#[test]
fn a_writer_of_another_epoch_commits_nothing() {
    let Some(schema) = Schema::new() else { return };
    let mut open = Open::at(schema.place());
    schema.administer("UPDATE meta SET value = value || '0' WHERE name = 'epoch'");
    assert!(is_lost(&commit(&mut *open.db, &[Write::Record(job(1, &[]))], false).unwrap_err()));
    assert_eq!(open.count("jobs"), 0);
}

#[test]
fn a_takeover_ends_a_transaction_that_the_last_leader_left_open() {
    let Some(schema) = Schema::new() else { return };
    let mut stuck = Open::at(schema.place());
    stuck.db.begin().unwrap();
    set_meta(&mut *stuck.db, "epoch", "7").unwrap();
    assert_eq!(meta(&mut *stuck.db, "epoch").unwrap().unwrap(), "7");
    stuck.store.resign();
    let mut next = Open::at(schema.place());
    assert!(is_lost(&stuck.db.end(true).unwrap_err()));
    assert_eq!(meta(&mut *next.db, "epoch").unwrap(), next.store.epoch().map(|epoch| epoch.to_string()));
}

#[test]
fn a_parameter_that_cannot_be_sent_stops_the_commit_behind_it() {
    let Some(schema) = Schema::new() else { return };
    let mut open = Open::at(schema.place());
    let insert = "INSERT INTO purges VALUES ($1)";
    open.db.transaction(|db| db.execute(insert, params![1]).and(db.execute(insert, params!["two"]))).unwrap_err();
    assert_eq!(open.count("purges"), 0);
}

#[test]
fn commits_are_synchronous_whatever_the_default() {
    let Some(schema) = Schema::new() else { return };
    for (default, expected) in [("off", "on"), ("remote_apply", "remote_apply")] {
        let mut open = Open::at(Place::Server(schema.server_with(&format!("-csynchronous_commit={default}"))));
        assert_eq!(open.db.all("SHOW synchronous_commit", &[], |row| row.string(0)).unwrap(), [expected]);
    }
}

#[test]
fn a_store_from_a_newer_release_is_left_alone() {
    let Some(schema) = Schema::new() else { return };
    let mut open = Open::at(schema.place());
    set_meta(&mut *open.db, "schema", "99").unwrap();
    let epoch = meta(&mut *open.db, "epoch").unwrap();
    drop(open);
    let store = Open::locked(schema.place());
    assert!(store.writer().err().unwrap().to_string().contains("newer release"));
    assert_eq!(meta(&mut *Store::new(schema.place(), None).reader().unwrap(), "epoch").unwrap(), epoch);
}

#[test]
fn a_copy_and_its_backup_have_every_row() {
    let Some(schema) = Schema::new() else { return };
    let dir = TempDir::new().unwrap();
    let mut source = Open::at(dir.path().into());
    source.commit(Seeded::new(1).take(500));
    let counts = copy_store(dir.path(), &schema.server_with("")).unwrap();
    assert_eq!(counts["attempts"], source.count("attempts"));

    let mut copy = Open::at(schema.place());
    for open in [&mut source, &mut copy] {
        open.commit([job(1000, &[]), output(id(1000, 0), 0, b"numbered after the copied rows")]);
    }
    assert_eq!(copy.dump(), source.dump());

    set_meta(&mut *copy.db, FOR_STANDBYS, "secrets").unwrap();
    let file = NamedTempFile::new().unwrap();
    copy.store.place.back_up(&mut *copy.store.reader().unwrap(), file.path()).unwrap();
    let mut backup = Open::at(Place::File(file.path().into()));
    assert_eq!(backup.dump(), source.dump());
    assert_eq!(meta(&mut *backup.db, FOR_STANDBYS).unwrap(), None);
}

#[test]
fn a_copy_that_fails_leaves_the_target_empty() {
    let Some(schema) = Schema::new() else { return };
    let dir = TempDir::new().unwrap();
    let mut source = Open::at(dir.path().into());
    source.commit([job(1, &[])]);
    source.db.execute("UPDATE audit SET at = 'damaged'", &[]).unwrap();
    copy_store(dir.path(), &schema.server_with("")).unwrap_err();
    assert_eq!(Store::new(schema.place(), None).reader().unwrap().tables().unwrap(), [""; 0]);
}
