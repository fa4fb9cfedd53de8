//! Two masters on one PostgreSQL store. The leader fails, and nothing is lost or started twice.

use std::time::Instant;

use allot_common::{
    net::{access::Access, connection::Connection},
    wire::Epoch,
};
use serde_json::json;
use tokio::net::TcpSocket;

use crate::harness::{Cluster, Database, Process, Proxy, Signal, column, gate, is_alive, logged, wait_until};

const TASKS: usize = 120;
/// The tasks after this one wait for the gate `go`.
const UNGATED: usize = 40;
const CORES: usize = 4;

/// The leader's folder is `state`, and the standby's is `second`.
struct Pair {
    cluster: Cluster,
    leader: Process,
    standby: Process,
    /// Between the first leader and the database.
    proxy: Proxy,
    database: Database,
    /// They keep other programs off the masters' ports.
    _ports: [TcpSocket; 2],
}

impl Pair {
    fn start(database: Database, flags: &str) -> Self {
        let (cluster, proxy) = (Cluster::new(), Proxy::to(database.address()));
        let ports = [(); 2].map(|()| {
            let socket = TcpSocket::new_v4().unwrap();
            socket.set_reuseaddr(true).and_then(|()| socket.bind(([127, 0, 0, 1], 0).into())).unwrap();
            socket
        });
        let [first, second] = ports.each_ref().map(|port| port.local_addr().unwrap());
        let master = format!("master --advertise {first},{second} {flags}");
        let leader = cluster.spawn(&format!("{master} --listen {first} --store {}", database.through(proxy.address)));
        leader.wait_for_stderr("listening on");
        let standby = cluster.spawn(&format!("{master} --listen {second} --dir second --store {}", database.url));
        standby.wait_for_stderr("standing by");
        wait_until("the standby has its access files", || cluster.path("second/admin.access").exists());
        Self { cluster, leader, standby, proxy, database, _ports: ports }
    }

    /// Runs an array on two workers, one from each access file, until every core waits for the gate.
    fn start_work(&self) -> u64 {
        self.cluster.worker("a", "--cpus 2");
        self.cluster.worker("b", "--cpus 2 --dir second");
        let task = logged(&format!("[ {{task}} -le {UNGATED} ] || {}; echo {{task}}", gate("go")));
        // A group at its cap has no successors, so its tasks start in order, and only on a master's word.
        let job = self.cluster.submit(&format!("--array 1-{TASKS} --max-parallel {CORES} {task}"));
        self.cluster.wait_for_starts(UNGATED + CORES);
        job
    }

    /// Opens the gate, waits until a task starts, and prints how long after the fault that was.
    fn resume_after(&self, name: &str, fault: impl FnOnce()) {
        let since = Instant::now();
        fault();
        self.cluster.open("go");
        self.cluster.wait_for_starts(UNGATED + CORES + 1);
        println!("dispatch resumed {:.2} s after {name}", since.elapsed().as_secs_f64());
    }

    fn assert_all_ran_once(&self, job: u64) {
        self.cluster.ends_as(job, "succeeded");
        self.cluster.ledger().assert_each_ran_once(TASKS);
        assert_eq!(self.cluster.ok(&format!("logs {job}")), String::from_iter((1..=TASKS).map(|n| format!("{n}\n"))));
    }

    /// All that a deposed leader could have changed, of a cluster that is at rest.
    fn contents(&self) -> [String; 4] {
        ["meta", "jobs", "attempts", "nodes"].map(|table| self.database.sql(&format!("TABLE {table} ORDER BY 1, 2")))
    }

    fn dial(&self, seen: Epoch) -> Result<Epoch, String> {
        let access = Access::read(&self.cluster.path("state/worker.access")).unwrap();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let dialled = runtime.block_on(Connection::dial_since(&access, true, seen));
        dialled.map(|(_, epoch)| epoch).map_err(|failure| failure.message)
    }
}

#[test]
fn a_standby_takes_over_from_a_killed_leader() {
    let Some(database) = Database::shared() else { return };
    let pair = Pair::start(database, "");
    let job = pair.start_work();
    let waiter = pair.cluster.spawn(&format!("logs {job} --follow"));
    wait_until("the client follows", || waiter.stdout().lines().count() == UNGATED);
    let first_epoch = pair.dial(None).unwrap();
    pair.resume_after("SIGKILL", || drop(pair.leader.end(Signal::SIGKILL)));
    assert_eq!(waiter.finish().exits(0).text().lines().count(), TASKS);
    pair.assert_all_ran_once(job);

    let epoch = pair.dial(first_epoch).unwrap();
    assert!(epoch > first_epoch);
    assert!(pair.dial(epoch.map(|epoch| epoch + 1)).unwrap_err().contains("older epoch"));
}

#[test]
fn a_kill_in_the_middle_of_commits_repeats_nothing() {
    let Some(database) = Database::shared() else { return };
    let pair = Pair::start(database, "");
    let job = pair.start_work();
    pair.cluster.open("go");
    pair.cluster.wait_for_starts(UNGATED + 20);
    pair.leader.end(Signal::SIGKILL);
    pair.standby.wait_for_stderr("listening on");
    pair.assert_all_ran_once(job);
}

#[test]
fn a_leader_that_stops_cleanly_hands_over_and_a_standby_just_stops() {
    let Some(database) = Database::shared() else { return };
    let pair = Pair::start(database, "");
    let job = pair.start_work();
    pair.resume_after("SIGTERM", || drop(pair.leader.end(Signal::SIGTERM).exits(0)));
    let third = pair.cluster.spawn(&format!("master --listen 127.0.0.1:0 --dir third --store {}", pair.database.url));
    third.wait_for_stderr("standing by");
    third.wait_for_stderr("start every master with --advertise");
    pair.assert_all_ran_once(job);
    assert_eq!(pair.cluster.json("--dir third jobs")[0]["id"], job);
    third.end(Signal::SIGTERM).exits(0);
}

#[test]
fn a_frozen_leader_is_replaced_and_changes_nothing_when_it_wakes() {
    let Some(database) = Database::shared() else { return };
    let pair = Pair::start(database, "");
    let job = pair.start_work();
    // The gate's tasks report to the frozen leader, which finds their results waiting when it wakes.
    pair.resume_after("SIGSTOP", || pair.leader.freeze());
    pair.assert_all_ran_once(job);
    let before = pair.contents();
    pair.leader.signal(Signal::SIGCONT);
    pair.leader.wait_for_stderr("standing by");
    assert_eq!(pair.contents(), before);

    pair.standby.end(Signal::SIGKILL);
    wait_until("the first leader leads again", || pair.leader.stderr().matches("listening on").count() == 2);
    pair.assert_all_ran_once(job);
}

#[test]
fn a_leader_that_is_cut_off_from_the_database_is_replaced() {
    let Some(database) = Database::shared() else { return };
    let pair = Pair::start(database, "");
    let job = pair.start_work();
    pair.resume_after("a silent cut", || pair.proxy.black_hole());
    pair.leader.wait_for_stderr("no longer leading");
    pair.assert_all_ran_once(job);
    // The commit that the proxy held back now reaches the database.
    let before = pair.contents();
    pair.proxy.heal();
    pair.leader.wait_for_stderr("standing by");
    assert_eq!(pair.contents(), before);
}

#[test]
fn a_leader_without_its_lock_extends_no_lease() {
    let Some(database) = Database::shared() else { return };
    let pair = Pair::start(database, "--lease 6s");
    let first = Access::read(&pair.cluster.path("state/admin.access")).unwrap().masters.remove(0);
    pair.cluster.worker("a", &format!("--cpus 1 --master {first}"));
    let job = pair.cluster.submit(&logged(&format!("[ $ALLOT_ATTEMPT -gt 1 ] || {}", gate("never"))));
    let pid = pair.cluster.wait_for_starts(1)[0].pid;
    pair.proxy.black_hole();
    // As when the database fails over: the lock is free at once, and nobody tells its holder.
    pair.database.sql(
        "SELECT pg_terminate_backend(pid) FROM pg_locks \
         WHERE locktype = 'advisory' AND granted AND objid = current_schema()::regnamespace",
    );
    pair.standby.wait_for_stderr("listening on");
    pair.cluster.worker("b", "--cpus 1");
    pair.cluster.wait_for_starts(2);
    assert!(!is_alive(pid));
    pair.cluster.ends_as(job, "succeeded");
    assert_eq!(column(&pair.cluster.attempts(job), "outcome"), json!(["lost", "succeeded"]));
}

#[test]
fn a_commit_whose_answer_is_lost_is_not_repeated() {
    let Some(database) = Database::shared() else { return };
    let pair = Pair::start(database, "");
    pair.cluster.worker("a", "--cpus 1");
    pair.proxy.drop_reply_after(90_000);
    let job = pair.cluster.submit(&format!("--env PAD={} {}", "x".repeat(90_000), logged("true")));
    pair.leader.wait_for_stderr("no longer leading");
    pair.cluster.ends_as(job, "succeeded");
    assert_eq!(column(&pair.cluster.json("jobs"), "id"), json!([job]));
    pair.cluster.ledger().assert_each_ran_once(1);
}

#[test]
fn both_masters_outlive_a_crash_of_the_database() {
    let Some(database) = Database::private() else { return };
    let pair = Pair::start(database, "");
    let job = pair.start_work();
    pair.database.control("crash");
    pair.leader.wait_for_stderr("waiting for the store");
    pair.standby.wait_for_stderr("waiting for the store");
    pair.cluster.allot("status").exits(3);
    pair.resume_after("starting the database again", || drop(pair.database.control("start")));
    pair.assert_all_ran_once(job);
    assert!(pair.leader.is_running() && pair.standby.is_running());
}
