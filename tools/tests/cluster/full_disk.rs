//! A store on a small disk of its own that runs full, and a store's file shrinking.

use std::{fs, io::Write, path::PathBuf, process::Command};

use nix::sched::{CloneFlags, unshare};
use serde_json::json;

use crate::{
    harness::{Cluster, Signal, gate, logged, or_skip, sh, wait_until},
    http_client::Http,
};

const MIB: u64 = 1 << 20;

/// A tmpfs on a folder, which only this thread and its children see.
pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    pub(crate) fn mount(cluster: &Cluster, folder: &str, mib: u64) -> Option<Self> {
        let dir = cluster.path(folder);
        fs::create_dir(&dir).unwrap();
        let mount = |arguments: &str| cluster.launch(&mut cluster.program("mount", arguments)).finish().code == Some(0);
        let is_mounted = unshare(CloneFlags::CLONE_NEWNS).is_ok()
            && mount("--make-rprivate /")
            && mount(&format!("-t tmpfs -o size={mib}m,mode=700 small {folder}"));
        or_skip(is_mounted.then(|| Self(dir)), "no tmpfs can be mounted")
    }

    /// Has something else take all the room that there is.
    fn fill(&self) {
        let mut filler = fs::File::options().append(true).create(true).open(self.0.join("filler")).unwrap();
        while filler.write_all(&[1; 4096]).is_ok() {}
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        Command::new("umount").arg("--lazy").arg(&self.0).status().ok();
    }
}

/// Starts a master, and a worker that keeps its own files elsewhere.
fn start(cluster: &mut Cluster) {
    cluster.write("config.json", r#"{"grace": "1s", "retention": "forever", "accounts": {"team": {}}}"#);
    cluster.start_master("");
    cluster.worker("a", "--cpus 3 --dir elsewhere --access state/worker.access");
}

fn print(mib: u64) -> String {
    format!("head -c {mib}M /dev/zero")
}

fn store_bytes(cluster: &Cluster) -> u64 {
    let bytes = |name| fs::metadata(cluster.path(name)).map_or(0, |file| file.len());
    bytes("state/allot.db") + bytes("state/allot.db-wal")
}

#[track_caller]
fn wait_until_full(cluster: &Cluster) {
    wait_until("the store is full", || cluster.json("status")["store_error"].is_string());
}

#[track_caller]
fn wait_until_emptied(cluster: &Cluster) {
    wait_until("the store has shrunk", || store_bytes(cluster) < 3 * MIB);
    wait_until("the store has room", || cluster.json("status")["store_error"].is_null());
}

/// One job fills the disk and goes on printing, while another prints too, on the same worker.
fn check_flood(cluster: &mut Cluster, meanwhile: impl Fn(&mut Cluster)) {
    start(cluster);
    let talk = format!("{}; seq 20000; {}; echo done", gate("full"), gate("room"));
    let bystander = cluster.submit(&logged(&talk));
    cluster.wait_for_starts(1);
    let flood = cluster.submit(&sh(&format!("{}; while echo more; do sleep 0.1; done", print(30))));
    wait_until("the flood has filled the disk", || {
        cluster.json("status")["store_error"].is_string() && store_bytes(cluster) > 16 * MIB
    });
    cluster.open("full");
    meanwhile(cluster);
    wait_until_full(cluster);
    cluster.allot("submit -- true").exits(3).says("`allot forget`");

    cluster.ok(&format!("cancel {flood}"));
    cluster.ends_as(flood, "cancelled");
    Http::admin(cluster).send("DELETE", &format!("jobs/{flood}"), "").json();
    wait_until_emptied(cluster);
    cluster.open("room");
    cluster.ends_as(bystander, "succeeded");
    let expected: String = (1..=20000).map(|number| format!("{number}\n")).collect();
    assert!(cluster.ok(&format!("logs {bystander}")) == expected + "done\n", "the bystander's output was changed");
    cluster.ledger().assert_each_ran_once(1);
    assert_eq!(cluster.submit("--wait -- true"), flood + 1);
}

#[test]
fn a_job_that_fills_the_disk_can_be_cancelled_and_forgotten_at_no_cost_to_others() {
    let mut cluster = Cluster::new();
    let Some(_disk) = SmallDisk::mount(&cluster, "state", 24) else { return };
    check_flood(&mut cluster, |_| {});
}

#[test]
fn so_it_can_in_a_store_of_the_first_release_after_restarts_on_the_full_disk() {
    let mut cluster = Cluster::new();
    let Some(disk) = SmallDisk::mount(&cluster, "state", 24) else { return };
    cluster.write("state/allot.db", include_bytes!("../fixtures/schema-1.db"));
    check_flood(&mut cluster, |cluster| {
        for signal in [Signal::SIGKILL, Signal::SIGTERM] {
            cluster.end_master(signal);
            disk.fill();
            cluster.restart_master();
        }
    });
}

#[test]
fn a_disk_that_something_else_fills_starts_no_task_until_a_job_is_forgotten() {
    let mut cluster = Cluster::new();
    let Some(disk) = SmallDisk::mount(&cluster, "state", 24) else { return };
    start(&mut cluster);
    let large = cluster.submit(&format!("--wait -- {}", print(8)));
    let [kept, unwanted] = [(); 2].map(|()| cluster.submit(&format!("--where later {}", logged("true"))));
    cluster.end_master(Signal::SIGTERM).exits(0);
    cluster.restart_master();
    disk.fill();
    cluster.write("lines", "a long enough line\n".repeat(500_000));
    cluster.allot("submit --each-line lines -- true").exits(3).says("cannot write its store");

    Http::admin(&cluster).post(&format!("jobs/{unwanted}/cancel"), json!({})).json();
    wait_until_full(&cluster);
    disk.fill();
    cluster.ok("node label a later=yes");
    assert!(cluster.ok(&format!("why {kept}")).contains("cannot write its store"));
    assert_eq!(cluster.count(kept, "waiting"), 1);
    disk.fill();
    cluster.ok(&format!("forget {large}"));
    wait_until_emptied(&cluster);
    cluster.ends_as(kept, "succeeded");
    cluster.ledger().assert_each_ran_once(1);
}

#[test]
fn the_file_shrinks_when_a_job_is_forgotten_or_outlives_retention() {
    let cluster = Cluster::with_cores(1);
    let [first, second] = [(); 2].map(|()| cluster.submit(&format!("--wait -- {}", print(10))));
    assert!(store_bytes(&cluster) > 20 * MIB);
    cluster.ok(&format!("forget {first}"));
    wait_until("half of the store is gone", || store_bytes(&cluster) < 12 * MIB);
    assert!(cluster.allot(&format!("logs {second}")).stdout == vec![0; 10 << 20]);
    cluster.write("config.json", r#"{"retention": "1s"}"#);
    cluster.ok("reload");
    wait_until_emptied(&cluster);
}
