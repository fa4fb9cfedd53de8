//! Finding things: jobs by filters, what runs on a node, who holds a licence, who used what, and the end of a log.

use serde_json::json;

use crate::{
    harness::{Cluster, Database, column, sh, wait_until},
    http_client::Http,
};

const CONFIG: &str = r#"{"accounts": {"lab": {}}, "limits": {"nuke": {"max": 3, "per": "node"}, "idle": {"max": 1}}}"#;

fn start(flags: &str) -> Cluster {
    let mut cluster = Cluster::new();
    cluster.write("config.json", CONFIG);
    cluster.start_master(flags);
    cluster.ok("token create --account lab --name ana --out ana.access");
    cluster.worker("a", "--cpus 4");
    cluster
}

fn filters_and_usage(cluster: &Cluster) {
    cluster.worker("b", "--cpus 1");
    cluster.submit("--name 'Étude 100%' --where node=a --cpus 2 --sleep 200ms --wait");
    cluster.submit("--access ana.access --name RENDER_1 --where node=b --sleep 200ms --wait");
    cluster.submit("--name render-2 --where node=c --sleep 0");
    let second = cluster.json("job 2")["submitted_at"].as_str().unwrap().to_string();
    for (flags, ids) in [
        ("--name Render", json!([3, 2])),
        ("--name r_", json!([2])),
        ("--name éTUDE", json!([1])),
        ("--name %", json!([1])),
        ("--user ana", json!([2])),
        ("--mine", json!([3, 1])),
        ("--mine --access ana.access", json!([2])),
        ("--node a", json!([1])),
        ("--node b --name render --since 1d", json!([2])),
        (&format!("--since {second}"), json!([3, 2])),
        (&format!("--until {second}"), json!([1])),
        ("--until 2001-01-01", json!([])),
    ] {
        assert_eq!(column(&cluster.json(&format!("jobs {flags}")), "id"), ids, "{flags}");
    }
    let http = Http::admin(cluster);
    assert_eq!(column(&http.get("jobs?name=END&mine=true&since=1h").json(), "id"), json!([3]));
    http.get("jobs?since=soon").fails(400, "bad-input", "not a duration, a date or a time");
    assert!(cluster.allot("jobs --node bb").exits(2).stderr.contains("nearest known one is `b`"));
    assert!(cluster.allot("jobs --since 1h --until 2h").exits(2).stderr.contains("must come before"));

    let by_job = cluster.json("usage --by job");
    let of =
        |job: u64| by_job.as_array().unwrap().iter().find(|row| row["job"] == job).unwrap()["core_seconds"].as_f64();
    assert!(of(1) >= Some(0.39) && of(2) >= Some(0.19), "{by_job}");
    assert_eq!(column(&cluster.json(&format!("usage --by user --since {second}")), "user"), json!(["ana"]));
    assert_eq!(column(&http.get(&format!("usage?by=job&until={second}")).json(), "job"), json!([1]));
    assert_eq!(cluster.json("usage --until 2001-01-01"), json!([]));
}

#[test]
fn jobs_and_usage_are_found_by_each_filter() {
    let cluster = start("");
    filters_and_usage(&cluster);
    cluster.submit("--name '=1+1,x' --sleep 10ms --wait");
    let csv = cluster.ok("usage --by job --csv");
    assert!(csv.starts_with("job,name,user,account,core_hours,gpu_hours\n") && csv.contains("4,\"'=1+1,x\","), "{csv}");
}

#[test]
fn jobs_and_usage_are_found_in_postgresql_too() {
    let Some(database) = Database::shared() else { return };
    filters_and_usage(&start(&format!("--store {}", database.url)));
}

#[test]
fn a_node_and_a_licence_show_who_holds_them() {
    let cluster = start("");
    cluster.submit("--name first --limit nuke --array 5-6 --time-limit 1h --sleep 1h");
    cluster.wait_for_count(1, "running", 2);
    let node = cluster.json("node show a");
    assert_eq!((&node["cpus"], &node["cpus_used"]), (&cluster.node("a")["cpus"], &json!(2)));
    assert_eq!(column(&node["attempts"], "index"), json!([5, 6]));
    assert_eq!((&node["running"], &node["drained_by"]), (&json!(2), &node["attempts"][1]["ends_by"]));
    assert!(cluster.ok("node show a").contains("would end by"));

    cluster.submit("--access ana.access --name second --sleep 1h");
    cluster.wait_for_count(2, "running", 1);
    let node = Http::holding(&cluster, "ana.access").get("nodes/a").json();
    assert_eq!(column(&node["attempts"], "name"), json!(["first", "first", "second"]));
    assert_eq!((column(&node["attempts"], "group"), &node["drained_by"]), (json!([null, null, "main"]), &json!(null)));
    Http::admin(&cluster).get("nodes/z").fails(404, "not-found", "no node `z`");

    let limits = cluster.json("limits");
    assert_eq!((column(&limits, "used"), column(&limits[1]["holders"], "job")), (json!([0, 1]), json!([1, 1])));
    assert_eq!(column(&Http::admin(&cluster).get("limits").json(), "name"), json!(["idle", "nuke"]));
    assert!(cluster.ok("limits").contains("1/3"));
}

#[test]
fn tail_gives_the_last_lines_of_each_task() {
    let cluster = Cluster::with_cores(2);
    cluster.submit(&format!("--wait --array 1-2 --max-parallel 1 {}", sh("seq {task}00000")));
    for flags in ["", "--follow"] {
        assert_eq!(cluster.ok(&format!("logs 1 --tail 2 {flags}")), "99999\n100000\n199999\n200000\n");
    }
    assert_eq!(Http::admin(&cluster).get("jobs/1/logs?tasks=2&lines=1").text(), "200000\n");

    cluster.submit(&sh("seq 3; until [ -e go ]; do sleep 0.02; done; seq 4 6"));
    wait_until("it has printed", || cluster.ok("logs 2") == "1\n2\n3\n");
    let follower = cluster.spawn("logs 2 --tail 1 --follow");
    wait_until("the follower has printed", || !follower.stdout().is_empty());
    cluster.write("go", "");
    assert_eq!(follower.finish().exits(0).text(), "3\n4\n5\n6\n");
}
