//! Files through crashes and full disks, in S3 and beside PostgreSQL, and the memory that they take.

use std::{env, fs, io::Write};

use serde_json::json;

use crate::{
    files::{bytes_in, check_lifetime, files_in, here, noise},
    full_disk::SmallDisk,
    harness::{
        Cluster, Database, Process, Proxy, Signal, Victim, column, full_size, gate, or_skip, sh, wait_until,
        worker_proper,
    },
};

#[track_caller]
fn assert_holds(cluster: &Cluster, name: &str, bytes: &[u8]) {
    assert!(fs::read(cluster.path(name)).unwrap() == bytes, "{name} differs");
}

#[test]
fn an_upload_outlasts_a_killed_client_a_broken_connection_and_a_killed_master() {
    let mut cluster = Cluster::with_cores(1);
    cluster.write("data", noise(100, 1));
    let stored = |cluster: &Cluster| bytes_in(&cluster.path("state/files"));
    let stalling = Proxy::to(cluster.address());
    stalling.black_hole_after(30 << 20);
    let first = cluster
        .spawn(&format!("--master {} submit --key k --send data --fetch copy -- cp data copy", stalling.address));
    wait_until("a chunk has arrived", || stored(&cluster) > 0);
    first.end(Signal::SIGKILL);
    drop(stalling);

    let proxy = Proxy::to(cluster.address());
    proxy.drop_reply_after(6 << 20);
    let second =
        cluster.spawn(&format!("--master {} run --key k --send data --fetch copy -- cp data copy", proxy.address));
    wait_until("more has arrived", || stored(&cluster) > 50 << 20);
    cluster.kill_master();
    cluster.restart_master();
    second.finish().exits(0);
    assert_holds(&cluster, "copy", &noise(100, 1));
    assert_eq!(column(&cluster.json("jobs"), "id"), json!([1]));
}

#[test]
fn a_result_waits_for_its_master_and_is_made_again_if_its_worker_dies() {
    for worker_dies in [false, true] {
        let mut cluster = Cluster::with_config("{}");
        let worker = cluster.worker("a", "");
        let folder = cluster.path("").display().to_string();
        let job = cluster.submit(&format!(
            "--fetch out {}",
            sh(&format!("echo $ALLOT_ATTEMPT > out; cd {folder}; touch began; {}", gate("end")))
        ));
        wait_until("it runs", || cluster.path("began").exists());
        cluster.kill_master();
        cluster.open("end");
        worker.wait_for_stderr("have to wait");
        if worker_dies {
            Victim::Guardian.kill(&worker);
        }
        cluster.restart_master();
        if worker_dies {
            cluster.worker("a", "");
        }
        cluster.ends_as(job, "succeeded");
        cluster.kill_master();
        cluster.restart_master();
        cluster.ok("fetch 1");
        assert_eq!(cluster.read("out"), if worker_dies { "2\n" } else { "1\n" });
        assert_eq!(cluster.temporary_files().len(), 0);
    }
}

#[test]
fn a_download_that_hangs_shows_no_part_of_a_file_and_can_be_cancelled() {
    let cluster = Cluster::with_config("{}");
    cluster.worker("a", "--cache 0");
    cluster.write("data", noise(40, 1));
    cluster.ok("submit --wait --send data --fetch copy -- cp data copy");
    let job = cluster.submit("--hold --send data -- true");
    let last = crate::http_client::Http::admin(&cluster).get("jobs/1/files").json()[0]["chunks"][9].take();
    let chunks = files_in(&cluster.path("state/files"));
    let chunk = chunks.iter().find(|chunk| chunk.ends_with(last.as_str().unwrap())).unwrap();
    fs::remove_file(chunk).unwrap();
    cluster.allot("fetch 1 --out got").exits(2).says("have no chunk");
    assert_eq!(files_in(&cluster.path("got")).len(), 0);

    // Opening a pipe takes for ever.
    nix::unistd::mkfifo(chunk, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let fetch = cluster.spawn("fetch 1 --out got");
    wait_until("most of it has come", || bytes_in(&cluster.path("got")) == 32 << 20);
    fetch.end(Signal::SIGKILL);
    assert!(!cluster.path("got/copy").exists());

    cluster.ok(&format!("resume {job}"));
    wait_until("it is staging", || cluster.attempts(job)[0]["phase"] == "staging");
    cluster.ok(&format!("cancel {job}"));
    cluster.ends_as(job, "cancelled");
    let attempt = cluster.attempts(job)[0].take();
    assert_eq!((&attempt["outcome"], &attempt["message"]), (&json!("cancelled"), &json!(null)));
    assert_eq!(cluster.temporary_files().len(), 0);
}

#[test]
fn a_full_master_refuses_uploads_and_results_wait_for_room() {
    let mut cluster = Cluster::new();
    let Some(_disk) = SmallDisk::mount(&cluster, "state", 64) else { return };
    cluster.start_master("");
    let worker = cluster.worker("a", "--dir elsewhere --access state/worker.access");
    cluster.write("here/data", noise(60, 1));
    here(&cluster, "submit --send data -- true").exits(3).says("the disk is full");
    assert_eq!((cluster.json("jobs"), &cluster.json("status")["store_error"]), (json!([]), &json!(null)));

    let writes = "--fetch out -- dd if=/dev/urandom of=out bs=1M count=";
    cluster.ends_as(cluster.submit(&format!("{writes}22")), "succeeded");
    let job = cluster.submit(&format!("{writes}22"));
    worker.wait_for_stderr(&format!("the files of job {job} have to wait"));
    wait_until("it is fetching", || cluster.attempts(job)[0]["phase"] == "fetching");
    cluster.ok("forget 1");
    cluster.ends_as(job, "succeeded");
    assert_eq!(column(&cluster.json(&format!("fetch {job}")), "size"), json!([22 << 20]));
}

#[test]
fn a_full_worker_passes_its_task_on_and_a_full_client_writes_no_part() {
    let mut cluster = Cluster::new();
    let Some(_disk) = SmallDisk::mount(&cluster, "small", 6) else { return };
    cluster.start_master("");
    let mut small = cluster.program(crate::harness::ALLOT, "worker --name a --label size=small");
    cluster.launch(small.env("TMPDIR", cluster.path("small")));
    cluster.wait_for_node("a", "up");
    cluster.worker("b", "");
    cluster.write("data", noise(9, 1));
    let job = cluster.submit("--prefer size=small --send data --fetch copy -- cp data copy");
    cluster.ends_as(job, "succeeded");
    let attempts = cluster.attempts(job);
    assert_eq!(column(&attempts, "outcome"), json!(["not-started", "succeeded"]));
    assert!(attempts[0]["message"].as_str().unwrap().contains("No space left"), "{attempts}");
    cluster.allot("fetch 1 --out small").exits(2).says("No space left");
    assert_eq!(files_in(&cluster.path("small")).len(), 0);
}

#[test]
fn files_live_as_long_as_their_jobs_in_postgres() {
    let Some(database) = Database::shared() else { return };
    let mut cluster = Cluster::new();
    cluster.start_master(&format!("--store {}", shell_words::quote(&database.url)));
    check_lifetime(cluster, |cluster| bytes_in(&cluster.path("state/files")));
}

/// `.ci/s3` starts the server.
#[test]
fn files_live_as_long_as_their_jobs_in_s3() {
    let Some(server) = or_skip(env::var("ALLOT_TEST_S3").ok(), "ALLOT_TEST_S3 names no server") else { return };
    let (mut cluster, prefix) = (Cluster::new(), format!("run-{}", fastrand::u64(..)));
    cluster.write("config.json", json!({"files": format!("s3://allot/{prefix}")}).to_string());
    let variables = |secret: &str| {
        let given = [("AWS_ENDPOINT", &*server), ("AWS_ALLOW_HTTP", "true"), ("AWS_ACCESS_KEY_ID", "allot")];
        Vec::from_iter(given.into_iter().chain([("AWS_SECRET_ACCESS_KEY", secret)]).map(|(name, it)| (name, it.into())))
    };
    cluster.master_variables = variables("wrong");
    cluster.start_master("");
    cluster.allot("submit --send config.json -- true").exits(3).says("cannot use its files in s3://allot/");
    cluster.kill_master();
    cluster.master_variables = variables("secret");
    cluster.restart_master();
    check_lifetime(cluster, |cluster| {
        assert!(!cluster.path("state/files").exists());
        let listed = ureq::get(format!("{server}/allot?list-type=2&prefix={prefix}")).call();
        let text = listed.unwrap().body_mut().read_to_string().unwrap();
        text.split("<Size>").skip(1).map(|rest| rest.split('<').next().unwrap().parse::<u64>().unwrap()).sum()
    });
}

fn peak_mib(pid: i32) -> u64 {
    procfs::process::Process::new(pid).and_then(|process| process.status()).map_or(0, |it| it.vmhwm.unwrap_or(0) >> 10)
}

/// Sends `in` and fetches it as `out`, and gives the peaks of the client, the master and the worker.
fn round_trip(cluster: &Cluster, worker: &Process) -> [u64; 3] {
    let (client, mut peak) = (cluster.spawn("run --send in --fetch out -- mv in out"), 0);
    while client.is_running() {
        peak = peak_mib(client.pid()).max(peak);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    client.finish().exits(0);
    cluster.launch(&mut cluster.program("diff", "-rq in out")).finish().exits(0);
    let peaks = [peak, peak_mib(cluster.master().pid()), peak_mib(worker_proper(worker))];
    println!("the client, the master and the worker took at most {peaks:?} MiB");
    peaks
}

#[test]
fn memory_stays_flat_for_a_large_file() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "--cache 64MiB");
    let mut file = fs::File::create(cluster.path("in")).unwrap();
    (0..if full_size() { 160 } else { 12 }).for_each(|seed| file.write_all(&noise(32, seed)).unwrap());
    assert!(round_trip(&cluster, &worker).iter().all(|mib| *mib < 256));
}

#[test]
fn memory_stays_modest_for_many_small_files() {
    let cluster = Cluster::with_config("{}");
    let worker = cluster.worker("a", "");
    let count = if full_size() { 100_000 } else { 3000 };
    (0..count)
        .for_each(|at| cluster.write(&format!("in/{}/{at}.txt", at % 100), format!("file {at}\n").repeat(at % 50)));
    assert!(round_trip(&cluster, &worker).iter().all(|mib| *mib < 256));
    assert!(files_in(&cluster.path("state/files")).len() < count / 50);
}
