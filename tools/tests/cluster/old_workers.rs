//! Workers of the first release keep their tasks through an upgrade of the master, and go on taking plain ones.

use allot_common::{
    codec::{decode, encode},
    net::{access::Access, connection::Connection},
    wire::{Hello, Welcome, v1},
};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::harness::{Cluster, column, runtime};

const RECORDING: &str = include_str!("../fixtures/protocol-1.txt");

/// Plays the worker's part of the recording.
struct OldWorker {
    runtime: Runtime,
    connection: Connection,
    /// The frames still to come, each with whether the worker sends it.
    script: Vec<(bool, Vec<u8>)>,
}

fn greet(cluster: &Cluster, runtime: &Runtime, worker: bool) -> (Connection, Welcome) {
    let access = Access::read(&cluster.path("state/admin.access")).unwrap();
    runtime.block_on(async {
        let mut connection = Connection::open(&access.masters[0], &access.certificate).await.unwrap();
        connection.writer.send(&Hello { version: 1, token: access.token, worker }).await.unwrap();
        let welcome = connection.reader.receive().await.unwrap();
        (connection, welcome)
    })
}

impl OldWorker {
    fn dial(cluster: &Cluster) -> Self {
        let runtime = runtime();
        let (connection, welcome) = greet(cluster, &runtime, true);
        welcome.unwrap();
        let frames = RECORDING.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once(' '));
        let script = frames.map(|(who, bytes)| (who == "worker", hex::decode(bytes).unwrap())).collect();
        Self { runtime, connection, script }
    }

    /// Plays so many frames. The master's must be the recorded ones to the byte.
    fn play(&mut self, count: usize) {
        let Connection { reader, writer } = &mut self.connection;
        for (is_sent, bytes) in self.script.drain(..count) {
            if is_sent {
                let frame: v1::FromWorker = decode(&bytes).unwrap();
                assert_eq!(encode(&frame).unwrap(), bytes);
                self.runtime.block_on(writer.send(&frame)).unwrap();
            } else {
                let frame: v1::ToWorker = self.runtime.block_on(reader.receive()).unwrap();
                assert_eq!(encode(&frame).unwrap(), bytes, "{frame:?}");
            }
        }
    }
}

fn upgraded() -> Cluster {
    let mut cluster = Cluster::new();
    cluster.write("state/allot.db", include_bytes!("../fixtures/schema-1-running.db"));
    cluster.write("config.json", r#"{"retention": "forever"}"#);
    cluster.start_master("");
    cluster
}

#[test]
fn an_old_worker_keeps_its_task_and_takes_the_next() {
    let cluster = upgraded();
    let mut worker = OldWorker::dial(&cluster);
    worker.play(4);
    assert_eq!([&cluster.node("old")["version"], &cluster.attempts(1)[0]["phase"]], ["0.1.0", "running"]);
    cluster.allot("signal 1 USR1").exits(2).says("node old needs a newer worker");
    worker.play(5);
    for (job, output) in [(1, "before\nafter\n"), (2, "7\n")] {
        cluster.ends_as(job, "succeeded");
        assert_eq!(cluster.ok(&format!("logs {job}")), output);
        assert_eq!(column(&cluster.attempts(job), "peak_mem"), json!([null]));
    }
}

#[test]
fn work_that_an_old_worker_cannot_do_waits_for_a_newer_one() {
    let cluster = upgraded();
    let mut worker = OldWorker::dial(&cluster);
    worker.play(9);
    cluster.allot("submit --frames 1-2 -- echo {first:04}").exits(0).says("needs a newer worker than 0.1.0");
    cluster.wait_for_reason(3, "needs-newer-worker");
    cluster.worker("new", "--cpus 1");
    cluster.ends_as(3, "succeeded");
    assert_eq!(cluster.ok("logs 3"), "0001\n0002\n");
    assert_eq!(cluster.node("new")["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn an_old_client_is_told_to_upgrade() {
    let refusal = greet(&upgraded(), &runtime(), false).1.unwrap_err();
    assert!(refusal.message.contains("upgrade this program"), "{refusal}");
}
