//! `--send`, `--fetch` and `--take`, as users meet them.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use serde_json::json;

use crate::{
    harness::{ALLOT, Cluster, Finished, Signal, column, or_skip, sh, wait_until},
    http_client::Http,
};

/// Runs `allot` in the folder `here`, which holds nothing of the cluster's own.
#[track_caller]
pub(crate) fn here(cluster: &Cluster, arguments: &str) -> Finished {
    fs::create_dir_all(cluster.path("here")).unwrap();
    cluster.launch(cluster.program(ALLOT, arguments).current_dir(cluster.path("here"))).finish()
}

/// Bytes in which no chunk comes twice.
pub(crate) fn noise(mib: usize, seed: u64) -> Vec<u8> {
    let mut block = vec![0; 1 << 20];
    fastrand::Rng::with_seed(seed).fill(&mut block);
    Vec::from_iter((0..mib as u64).map(|at| [&at.to_le_bytes()[..], &block[8..]].concat())).concat()
}

/// All files under a folder.
pub(crate) fn files_in(folder: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut files = Vec::from_iter(found.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }));
    files.sort();
    files
}

pub(crate) fn bytes_in(folder: &Path) -> u64 {
    files_in(folder).iter().flat_map(fs::metadata).map(|file| file.len()).sum()
}

#[test]
fn a_folder_goes_out_and_results_come_back() {
    let cluster = Cluster::with_cores(2);
    for (name, text) in [
        ("render", "#!/bin/sh\ncat data/link > out/$1.png; echo x > out/$1.tmp; echo changed > data/é b; ls -A"),
        ("data/é b", "pixels"),
        ("data/skipped.log", "-"),
        ("old.png", "-"),
        ("big/a", "-"),
        (".git/config", "-"),
        (".gitignore", "\u{feff}*.log\r\nbig/"),
        (".allotignore", ".*ignore"),
    ] {
        cluster.write(&format!("here/{name}"), text.replace("> data/é b", "> 'data/é b'"));
    }
    fs::set_permissions(cluster.path("here/render"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink("é b", cluster.path("here/data/link")).unwrap();
    fs::create_dir(cluster.path("here/out")).unwrap();

    let flags = "--send . --fetch 'out/*.png' --fetch '*.png' --array 1-3 --max-parallel 1 -- ./render {task}";
    here(&cluster, &format!("run --dry-run {flags}")).exits(0).says("it would send 4 files");
    let ran = here(&cluster, &format!("run --out ../got {flags}")).exits(0).says("sending 4 files");
    let ran = ran.says("ignoring .allotignore, .git, .gitignore, big, data/skipped.log").says("fetched 3 files");
    assert_eq!(ran.text(), "data\nold.png\nout\nrender\n".repeat(3));
    assert_eq!(files_in(&cluster.path("got")), [1, 2, 3].map(|task| cluster.path(&format!("got/out/{task}.png"))));
    assert_eq!(cluster.read("got/out/3.png"), "pixels");
    assert_eq!(cluster.temporary_files(), [] as [PathBuf; 0]);

    assert!(cluster.ok("job 1").contains("sends .; fetches 'out/*.png' '*.png'"));
    assert_eq!(column(&cluster.json("fetch 1 --tasks 2 --list"), "path"), json!(["out/2.png"]));
    assert!(cluster.ok("fetch 1 --out got").contains("replacing 3 files"));
    here(&cluster, &format!("submit --wait {flags}")).exits(0).says("the master had all of it");
}

#[test]
fn each_task_gets_only_its_own_input_and_no_result_hides_another() {
    let cluster = Cluster::with_cores(2);
    for name in ["in/[a]", "in/b/c", "in/b0", "shared"] {
        cluster.write(&format!("here/{name}"), name);
    }
    cluster.write("here/list", "./in/[a]\nin/b\n");
    let script = sh(r#"found=$(find . -type f | sort); echo $found > same; echo > "$ALLOT_LINE.done""#);
    let flags = "--each-line list --send {line} --send shared --fetch same --fetch {line}.done";
    here(&cluster, &format!("run --out ../got {flags} {script}")).exits(0).says("several tasks wrote same");
    let names = ["in/[a].done", "in/b.done", "main.1/same", "main.2/same"];
    assert_eq!(files_in(&cluster.path("got")), names.map(|name| cluster.path("got").join(name)));
    assert_eq!(cluster.read("got/main.1/same"), "./in/[a] ./shared\n");
    assert_eq!(cluster.read("got/main.2/same"), "./in/b/c ./shared\n");
    assert_eq!(cluster.json("fetch 1 --list --by-task")[0]["path"], "main.1/in/[a].done");

    let each = here(&cluster, "run --array 2 --after-each 1 --take -- cat same").exits(0);
    assert_eq!(each.text(), "./in/b/c ./shared\n");
    let all = here(&cluster, &format!("run --after 1 --take {}", sh("find . -type f | cut -c3- | sort"))).exits(0);
    assert_eq!(Vec::from_iter(all.text().lines()), names);
}

#[test]
fn the_example_maps_and_reduces_on_workers_that_cannot_see_the_folder() {
    let cluster = Cluster::with_config("{}");
    (1..=4).for_each(|book| cluster.write(&format!("here/books/{book}.txt"), "The cat, the hat.\n".repeat(book)));
    cluster.write("here/words.toml", include_str!("../../../docs/examples/words.toml"));
    let can_hide = cluster.launch(&mut cluster.program("unshare", "--mount true")).finish().code == Some(0);
    let can_hide = or_skip(can_hide.then_some(()), "hiding the folder, for want of a mount namespace").is_some();
    for name in ["a", "b"] {
        let worker = format!("worker --name {name} --cpus 1 --dir {name} --access state/worker.access");
        let hidden = format!("mount -t tmpfs none here && mount -t tmpfs none state/files && exec {ALLOT} {worker}");
        let hidden = format!("--mount sh -c {}", shell_words::quote(&hidden));
        cluster.launch(&mut if can_hide {
            cluster.program("unshare", &hidden)
        } else {
            cluster.program(ALLOT, &worker)
        });
        cluster.wait_for_node(name, "up");
    }
    here(&cluster, "run --file words.toml").exits(0);
    assert_eq!(cluster.read("here/words.txt"), "20 the\n10 cat\n10 hat\n");
}

#[test]
fn only_what_a_task_wrote_is_kept_and_a_failure_keeps_its_own() {
    let cluster = Cluster::with_cores(2);
    ["left", "changed"].iter().for_each(|name| cluster.write(&format!("here/{name}"), "1"));
    let script =
        sh("printf 2 > changed; mkdir d; echo $ALLOT_ATTEMPT > d/new; ln -s d/new link; exit $((ALLOT_TASK - 1))");
    here(&cluster, &format!("submit --send . --fetch . --array 1-2 --retries 1 {script}")).exits(0);
    cluster.ends_as(1, "failed");
    cluster.allot("fetch 1 --out got").exits(0).says("1 task failed");
    assert_eq!(["changed", "left", "link"].map(|name| cluster.read(&format!("got/{name}"))), ["2", "", "1\n"]);
    cluster.ok("fetch 1 --failed --tasks 2 --out got");
    assert_eq!(cluster.read("got/main.2/d/new"), "2\n");
    assert_eq!(cluster.read("got/d/new"), "1\n");

    here(&cluster, "run --fetch nothing -- true").exits(0).says("1 task wrote nothing that --fetch matches");
    here(&cluster, "run --fetch out -- ln -s ../x out").exits(1).says("outside the folder").says("--failed` gets");
    fs::remove_dir_all(cluster.path("got/d")).unwrap();
    symlink("../here", cluster.path("got/d")).unwrap();
    cluster.allot("fetch 1 --out got").exits(2).says("not a folder");
    assert!(!cluster.path("here/new").exists());
}

#[test]
fn git_travels_only_when_named_and_a_replaced_file_keeps_its_permissions() {
    let cluster = Cluster::with_cores(1);
    for (name, text) in [(".git/config", "mine"), (".gitignore", ".*\n!.git*\n"), ("secret", "old")] {
        cluster.write(&format!("here/{name}"), text);
    }
    fs::set_permissions(cluster.path("here/secret"), fs::Permissions::from_mode(0o600)).unwrap();
    let script = sh("mkdir .git && echo theirs > .git/config && echo new > secret");
    here(&cluster, &format!("run --send . --fetch . {script}")).exits(0);
    assert_eq!(["here/.git/config", "here/secret"].map(|name| cluster.read(name)), ["mine", "new\n"]);
    assert_eq!(cluster.path("here/secret").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    here(&cluster, &format!("run --fetch .git {script}")).exits(0);
    assert_eq!(cluster.read("here/.git/config"), "theirs\n");
}

#[test]
fn links_lose_no_data_in_silence() {
    let cluster = Cluster::with_cores(2);
    here(&cluster, &format!("run --fetch . {}", sh("echo precious > r; ln -s /usr/bin/env py; exit 1"))).exits(1);
    assert!(cluster.json("tasks 1").to_string().contains("the link `py` leads to"));
    cluster.ok("fetch 1 --failed --out failed");
    assert_eq!(cluster.read("failed/r"), "precious\n");

    for (glob, out) in [("out", "whole"), ("'out/*.png'", "some")] {
        let script = sh("mkdir real; echo x > real/a.png; ln -s real out; ln -s . loop");
        cluster.ok(&format!("run --fetch {glob} --out {out} {script}"));
        assert_eq!(files_in(&cluster.path(out)), [cluster.path(out).join("out/a.png")]);
    }
    let script = sh("mkdir d$ALLOT_TASK; ln -s d$ALLOT_TASK latest; echo $ALLOT_TASK > latest/n");
    cluster.ok(&format!("run --array 1-2 --fetch . --out both {script}"));
    assert_eq!([1, 2].map(|task| cluster.read(&format!("both/main.{task}/latest/n"))), ["1\n", "2\n"]);

    ["here/d/1", "here/in/1/y"].iter().for_each(|name| cluster.write(name, "data"));
    symlink("../../d/1", cluster.path("here/in/1/x")).unwrap();
    symlink("d", cluster.path("here/alias")).unwrap();
    here(&cluster, "run --array 1 --send in/{task} -- true").exits(0).says("not sent: in/1/x -> ../../d/1");
    assert!(!here(&cluster, "run --send . --fetch . -- touch alias/2").exits(0).stderr.contains("not sent"));
    assert!(cluster.path("here/d/2").exists() && cluster.path("here/alias").is_symlink());
}

#[test]
fn tasks_that_are_fetched_one_by_one_do_not_overwrite_each_other() {
    let cluster = Cluster::with_cores(2);
    let job = cluster.submit(&format!("--array 1-2 --fetch . {}", sh("echo $ALLOT_TASK | tee log > $ALLOT_TASK")));
    cluster.ends_as(job, "succeeded");
    (1..=2).for_each(|task| drop(cluster.ok(&format!("fetch 1 --tasks {task} --out got"))));
    let names = ["1", "2", "main.1/log", "main.2/log"];
    assert_eq!(files_in(&cluster.path("got")), names.map(|name| cluster.path("got").join(name)));
    assert_eq!(
        column(&Http::admin(&cluster).get("jobs/1/files?tasks=2").json(), "unique_path"),
        json!(["2", names[3]])
    );
}

#[test]
fn a_chunk_that_is_cut_short_is_named() {
    let cluster = Cluster::with_config("{}");
    cluster.write("here/big", noise(5, 1));
    here(&cluster, "submit --send big -- true").exits(0);
    let chunks = files_in(&cluster.path("state/files"));
    let largest = chunks.iter().max_by_key(|file| file.metadata().unwrap().len()).unwrap();
    fs::write(largest, "cut").unwrap();
    here(&cluster, "submit --send big -- true").exits(2).says(largest.file_name().unwrap().to_str().unwrap());
}

#[test]
fn each_member_of_a_gang_gets_the_files_and_keeps_its_own() {
    let cluster = Cluster::with_cores(1);
    cluster.worker("b", "--cpus 1");
    cluster.write("here/in", "rank ");
    here(&cluster, &format!("run --nodes 2 --send in --fetch out {}", sh("(cat in; echo $ALLOT_RANK) > out"))).exits(0);
    assert_eq!([0, 1].map(|rank| cluster.read(&format!("here/main.0.rank{rank}/out"))), ["rank 0\n", "rank 1\n"]);
}

#[test]
fn mistakes_are_named_and_nothing_is_submitted() {
    let cluster = Cluster::with_cores(1);
    cluster.write("here/in/1", "x");
    symlink("../../state", cluster.path("here/in/away")).unwrap();
    fs::File::create(cluster.path("here/vast")).unwrap().set_len((1 << 40) + 1).unwrap();
    let plain = cluster.submit("-- true");
    for (flags, message) in [
        ("--send nothing -- true", "--send: nothing: No such file"),
        ("--send ../state -- true", "not inside the folder"),
        ("--send /etc -- true", "not inside the folder"),
        ("--send in -- true", "the link `in/away` leads to `../../state`"),
        ("--send in/{task} --array 1-2 -- true", "there is no in/2, which task 2 needs"),
        ("--send in/{job} -- true", "not known when files are sent"),
        ("--send vast -- true", "past the limit of 1 TiB"),
        ("--fetch '[' -- true", "--fetch: error parsing glob"),
        ("--fetch ../x -- true", "not inside the folder"),
        ("--fetch x --cwd /tmp -- true", "leave out --cwd"),
        ("--fetch x --sleep 1", "need a program"),
        ("--take -- true", "--take needs --after"),
        ("--take --after 1 -- true", "nothing that it waits for has --fetch"),
        ("--out x -- true", "--out is for the files of --fetch"),
    ] {
        here(&cluster, &format!("run {flags}")).exits(2).says(message);
    }
    cluster.allot(&format!("fetch {plain}")).exits(2).says("without --fetch");
    Http::admin(&cluster).post("jobs", json!({"command": ["true"], "send": "x"})).fails(
        400,
        "bad-input",
        "upload them",
    );
    assert_eq!(column(&cluster.json("jobs"), "id"), json!([plain]));
}

#[test]
fn knowing_a_hash_gives_no_right_to_read_it() {
    let cluster = Cluster::with_config(r#"{"accounts": {"ours": {}, "theirs": {}}}"#);
    cluster.worker("a", "");
    ["ours", "theirs"].iter().for_each(|name| drop(cluster.ok(&format!("token create --account {name} --out {name}"))));
    let job = cluster.submit(&format!("--access ours --fetch secret {}", sh("echo hush > secret")));
    cluster.ends_as(job, "succeeded");
    let [ours, theirs] = ["ours", "theirs"].map(|name| Http::holding(&cluster, name));
    let file = ours.get("jobs/1/files").json()[0].take();
    let (chunks, hash) = (json!({"chunks": file["chunks"]}), file["chunks"][0].as_str().unwrap());
    assert_eq!(ours.get(&format!("jobs/1/chunks/{hash}")).text(), "hush\n");
    assert_eq!(ours.post("chunks/missing", chunks.clone()).json(), json!({"chunks": []}));

    let own = cluster.submit("--access theirs --hold -- true");
    for path in ["jobs/1/files", "jobs/1/file", &format!("jobs/1/chunks/{hash}")] {
        theirs.get(path).fails(403, "denied", "belongs to account ours");
    }
    theirs.get(&format!("jobs/{own}/chunks/{hash}")).fails(404, "not-found", "no chunk");
    assert_eq!(theirs.post("chunks/missing", chunks.clone()).json(), chunks);
    theirs.post("chunks/missing?account=ours", chunks).fails(403, "denied", "only to account theirs");
    let contents = json!({"contents": [{"size": 5, "chunks": [hash]}]});
    theirs.post(&format!("jobs/{own}/content"), contents).fails(404, "not-found", "no chunk");
    let listing = theirs.post("chunks", file).json();
    theirs.post("jobs", json!({"command": ["true"], "sent": {"shared": listing}})).fails(404, "not-found", "no chunk");
    cluster.allot("fetch 1 --access theirs").exits(3).says("belongs to account ours");
    cluster.allot("submit --access theirs --after 1 --take -- true").exits(2).says("stays within an account");
}

#[test]
fn files_belong_to_the_user_that_a_task_runs_as() {
    let Some(()) = or_skip(nix::unistd::geteuid().is_root().then_some(()), "only root can change user") else { return };
    let cluster = Cluster::with_config(r#"{"accounts": {"team": {"run_as": "nobody"}}}"#);
    for (folder, mode) in [("..", 0o755), ("../tmp", 0o1777)] {
        fs::set_permissions(cluster.path(folder), fs::Permissions::from_mode(mode)).unwrap();
    }
    cluster.worker("a", "");
    cluster.write("here/d/in", "x");
    here(&cluster, &format!("run --account team --send d --fetch out {}", sh("stat -c %U d d/in > out"))).exits(0);
    assert_eq!(cluster.read("here/out"), "nobody\nnobody\n");
}

#[test]
fn a_worker_downloads_once_into_a_bounded_cache_and_is_preferred_for_it() {
    let cluster = Cluster::with_config(r#"{"policy": "round-robin"}"#);
    let workers = ["a", "b"]
        .map(|name| cluster.worker(name, &format!("--cache 20MiB --dir {name} --access state/worker.access")));
    cluster.write("here/data", noise(9, 1));
    let node = || here(&cluster, &format!("run --send data {}", sh("echo $ALLOT_NODE; echo > data"))).exits(0).text();
    let first = node();
    assert_eq!([node(), node()], [first.clone(), first.clone()]);

    // With the master's copy damaged, only a cache can have it.
    let held = here(&cluster, "submit --hold --send data -- wc -c data").exits(0).text();
    let largest = files_in(&cluster.path("state/files")).into_iter().max_by_key(|file| file.metadata().unwrap().len());
    fs::write(largest.unwrap(), vec![0; 4 << 20]).unwrap();
    cluster.ok(&format!("resume {held}"));
    cluster.ok(&format!("wait {held}"));
    assert_eq!(cluster.ok(&format!("logs {held}")), "9437184 data\n");
    workers[usize::from(first == "b\n")].end(Signal::SIGTERM);
    here(&cluster, "run --send data -- true").exits(1).says("is damaged at the master");

    cluster.write("here/data", noise(30, 2));
    here(&cluster, "run --send data --fetch copy -- cp data copy").exits(0);
    assert!(fs::read(cluster.path("here/copy")).unwrap() == noise(30, 2));
    assert!(["a", "b"].iter().all(|name| bytes_in(&cluster.path(name)) < 21 << 20));
}

/// Files stay while any job refers to them, go with the last, and come back from a backup.
pub(crate) fn check_lifetime(mut cluster: Cluster, stored_bytes: impl Fn(&Cluster) -> u64) {
    cluster.worker("a", "--cache 0");
    cluster.write("here/data", noise(5, 3));
    for script in ["tail -c 2M data > out", "tail -c 1M data > out"] {
        here(&cluster, &format!("submit --wait --send data --fetch out {}", sh(script))).exits(0);
    }
    assert_eq!(stored_bytes(&cluster) >> 20, 7);
    assert_eq!(cluster.json("backup saved.db")["file_bytes"].as_u64().unwrap() >> 20, 7);
    cluster.ok("forget 1");
    wait_until("the first job's own file is gone", || stored_bytes(&cluster) >> 20 == 5);
    cluster.kill_master();
    cluster.restart_master();
    cluster.ok("retry 2 --succeeded");
    cluster.ends_as(2, "succeeded");
    cluster.ok("forget 2");
    wait_until("all files are gone", || stored_bytes(&cluster) == 0);

    let mut restored = Cluster::new();
    fs::create_dir(restored.path("state")).unwrap();
    fs::rename(cluster.path("saved.db"), restored.path("state/allot.db")).unwrap();
    fs::rename(cluster.path("saved.db.files"), restored.path("state/files")).unwrap();
    restored.start_master("");
    restored.ok("fetch 1");
    assert!(fs::read(restored.path("out")).unwrap() == noise(5, 3)[3 << 20..]);
    restored.write("config.json", r#"{"retention": "1ms"}"#);
    restored.ok("reload");
    wait_until("retention has removed the files", || bytes_in(&restored.path("state/files")) == 0);
}

#[test]
fn files_live_as_long_as_their_jobs() {
    check_lifetime(Cluster::with_config("{}"), |cluster| bytes_in(&cluster.path("state/files")));
}
