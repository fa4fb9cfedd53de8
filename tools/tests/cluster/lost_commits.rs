//! A SQLite store that lacks commits which were acknowledged: a damaged log, and files that were deleted or replaced.

use std::{fs, io::Write, os::unix::fs::FileExt};

use serde_json::json;

use crate::harness::{Cluster, Signal, column};

const STORE: &str = "state/allot.db";
const LOG: &str = "state/allot.db-wal";
const JOBS: u64 = 12;

/// A master that was killed, with its last jobs only in the log. `early.db` is the file as it was after the first
/// job, and `backup.db` a backup of then.
fn crashed() -> Cluster {
    let mut cluster = Cluster::with_config("{}");
    cluster.submit("-- true");
    cluster.ok("backup backup.db");
    cluster.end_master(Signal::SIGTERM).exits(0);
    fs::copy(cluster.path(STORE), cluster.path("early.db")).unwrap();
    cluster.restart_master();
    (1..JOBS).for_each(|_| _ = cluster.submit("-- true"));
    cluster.kill_master();
    cluster
}

fn log(cluster: &Cluster) -> (fs::File, u64) {
    let log = fs::File::options().write(true).open(cluster.path(LOG)).unwrap();
    let bytes = log.metadata().unwrap().len();
    (log, bytes)
}

fn remove(cluster: &Cluster, names: &[&str]) {
    names.iter().for_each(|name| fs::remove_file(cluster.path(name)).unwrap());
}

fn check_loss(spoil: impl Fn(&mut Cluster)) {
    let mut cluster = crashed();
    spoil(&mut cluster);
    let files = |cluster: &Cluster| [STORE, LOG].map(|name| fs::read(cluster.path(name)).unwrap_or_default());
    let before = files(&cluster);
    for _ in 0..2 {
        let refused = cluster.allot("master --listen 127.0.0.1:0 --http off").exits(2);
        refused.says("commits are missing").says("`allot store accept-loss`");
    }
    assert!(files(&cluster) == before, "the master changed a file");

    let lost = cluster.json("store accept-loss")["lost_jobs"].as_u64().unwrap();
    assert_eq!(cluster.json("store accept-loss")["lost_commits"], 0);
    cluster.restart_master();
    assert!(lost > 0);
    assert_eq!(column(&cluster.json("jobs"), "id"), json!(Vec::from_iter((1..=JOBS - lost).rev())));
    assert_eq!(cluster.submit("-- true"), JOBS + 1);
    cluster.allot("store accept-loss").exits(2).says("a master is already using");
}

#[test]
fn a_log_that_is_damaged_cut_or_deleted_is_refused_until_the_loss_is_accepted() {
    check_loss(|cluster| log(cluster).0.write_all_at(&[0; 8192], log(cluster).1 / 2).unwrap());
    check_loss(|cluster| log(cluster).0.write_all_at(&[0; 32], 0).unwrap());
    check_loss(|cluster| log(cluster).0.set_len(log(cluster).1 / 2).unwrap());
    check_loss(|cluster| remove(cluster, &[LOG]));
}

#[test]
fn a_file_that_is_deleted_or_older_is_refused_until_the_loss_is_accepted() {
    check_loss(|cluster| remove(cluster, &[STORE]));
    check_loss(|cluster| {
        cluster.restart_master();
        cluster.end_master(Signal::SIGTERM).exits(0);
        fs::copy(cluster.path("early.db"), cluster.path(STORE)).unwrap();
    });
}

#[test]
fn a_store_that_has_lost_commits_is_not_copied() {
    let cluster = crashed();
    remove(&cluster, &[LOG]);
    let store = format!("postgresql://{}/allot", cluster.address());
    cluster.allot(&format!("store copy --store {store}")).exits(2).says("commits are missing");
}

#[test]
fn a_torn_tail_and_a_mark_that_a_power_cut_spoiled_heal_themselves() {
    let mut cluster = crashed();
    let start_of_a_commit = &fs::read(cluster.path(LOG)).unwrap()[32..6000];
    fs::File::options().append(true).open(cluster.path(LOG)).unwrap().write_all(start_of_a_commit).unwrap();
    cluster.restart_master();
    cluster.kill_master();
    cluster.write("state/allot.db-mark", [0; 42]);
    cluster.restart_master();
    assert_eq!(cluster.json("jobs").as_array().unwrap().len() as u64, JOBS);
}

#[test]
fn a_backup_may_take_the_place_of_the_store_and_no_id_is_given_again() {
    let mut cluster = crashed();
    fs::copy(cluster.path("backup.db"), cluster.path(STORE)).unwrap();
    cluster.allot("master --listen 127.0.0.1:0 --http off").exits(2).says("the log of another store");
    remove(&cluster, &[LOG]);
    cluster.restart_master();
    cluster.kill_master();
    cluster.restart_master();
    assert_eq!(column(&cluster.json("jobs"), "id"), json!([1]));
    assert_eq!(cluster.submit("-- true"), JOBS + 1);
}
