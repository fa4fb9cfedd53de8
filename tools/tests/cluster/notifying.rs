//! `--notify`, against a loopback server and commands of the tests' own.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::TcpListener,
};

use serde_json::{Value, json};

use crate::harness::{Cluster, Database, PATIENCE, is_alive, wait_for, wait_until};

/// Answers one request with a status, and gives its head and body.
fn answer(server: &TcpListener, status: u16) -> (String, Value) {
    let (socket, _) = wait_for("the webhook is called", || server.accept().ok());
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    let (mut reader, mut head) = (BufReader::new(&socket), String::new());
    while reader.read_line(&mut head).unwrap() > 2 {}
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")).unwrap();
    let body = serde_json::from_reader(reader.take(length.parse().unwrap())).unwrap();
    write!(&socket, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
    (head, body)
}

fn a_webhook_is_retried(flags: &str) {
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    server.set_nonblocking(true).unwrap();
    let hook = json!({"url": format!("http://{}/in?k=1", server.local_addr().unwrap()), "headers": {"X-Key": "s"}});
    let mut cluster = Cluster::new();
    cluster.write("config.json", json!({"notify": {"chat": hook}}).to_string());
    cluster.start_master(flags);
    cluster.allot("submit --notify caht --sleep 0").exits(2).says("nearest known one is `chat`");
    cluster.allot(&format!("submit --notify {} --sleep 0", hook["url"])).exits(2).says("takes a name");
    cluster.submit("--name first --notify chat --sleep 0");
    cluster.ok("cancel 1");
    let (head, body) = answer(&server, 503);
    assert!(head.starts_with("POST /in?k=1 ") && head.contains("x-key: s"), "{head}");
    assert_eq!((&body["job"]["name"], &body["job"]["state"]), (&json!("first"), &json!("cancelled")));
    cluster.master().wait_for_stderr("it answered 503");
    cluster.ok("forget 1");
    cluster.kill_master();
    // A try may have been under way.
    while server.accept().is_ok() {}
    cluster.restart_master();
    assert_eq!(answer(&server, 200).1, body);

    cluster.submit("--notify chat --sleep 0");
    cluster.ok("cancel 2");
    assert_eq!(answer(&server, 200).1["job"]["id"], 2);
}

#[test]
fn a_webhook_is_retried_across_a_crash_even_for_a_forgotten_job() {
    a_webhook_is_retried("");
}

#[test]
fn a_webhook_is_retried_from_postgresql_too() {
    let Some(database) = Database::shared() else { return };
    a_webhook_is_retried(&format!("--store {}", database.url));
}

#[test]
fn a_command_that_hangs_holds_nothing_up_and_is_killed_at_its_limit() {
    let hooks = json!({
        "hangs": {"command": ["sh", "-c", "sleep 1000 & wait"], "timeout": "1h"},
        "slow": {"command": ["sh", "-c", "sleep 1000 & echo $! >> pids; wait"], "timeout": "1s"},
        "note": {"command": ["sh", "-c", "cat > body; echo \"$ALLOT_JOB_NAME $ALLOT_JOB_STATE\" >> ends"]},
    });
    let cluster = Cluster::with_config(&json!({"notify": hooks}).to_string());
    cluster.worker("a", "--cpus 1");
    cluster.submit("--name '$(x)' --notify hangs --notify slow --notify note --wait -- true");
    cluster.submit("--name b --notify hangs --notify note -- false");
    wait_until("both ends are noted", || cluster.read("ends") == "$(x) succeeded\nb failed\n");
    assert_eq!(serde_json::from_str::<Value>(&cluster.read("body")).unwrap()["job"]["tasks"]["failed"], 1);
    cluster.master().wait_for_stderr("it took longer than 1s");
    let pid = wait_for("the command has run", || cluster.read("pids").lines().next()?.parse().ok());
    wait_until("what it started is dead", || !is_alive(pid));
}
