//! Who may use the HTTP API, signing in, and how bad requests are refused.

use std::{
    io::{Read, read_to_string},
    net::TcpStream,
};

use serde_json::json;

use crate::{
    harness::{Cluster, PATIENCE, sh},
    http_client::Http,
};

fn with_account_token() -> Cluster {
    let cluster = Cluster::with_config(r#"{"accounts": {"lighting": {"rate": [1]}}}"#);
    cluster.ok("token create --account lighting --out lighting.access");
    cluster
}

/// The path of a new sign-in link.
fn link(cluster: &Cluster, flags: &str) -> String {
    cluster.ok(&format!("dashboard {flags}")).trim().strip_prefix(&Http::admin(cluster).url).unwrap().into()
}

/// Opens a link, and gives the value of its cookie.
fn sign_in(cluster: &Cluster, link: &str) -> String {
    let reply = Http::anonymous(cluster).get(link);
    assert_eq!((reply.0.status().as_u16(), reply.header("location")), (303, Some("/")));
    let (cookie, attributes) = reply.header("set-cookie").unwrap().split_once("; ").unwrap();
    assert!(attributes.contains("HttpOnly") && attributes.contains("SameSite=Strict"), "{attributes}");
    cookie.split_once('=').unwrap().1.into()
}

fn with_cookie(cluster: &Cluster, value: &str) -> Http {
    let http = Http::anonymous(cluster);
    http.with("cookie", &format!("other=1; allot-{}={value}", http.url.rsplit(':').next().unwrap()))
}

#[test]
fn every_documented_route_but_health_needs_a_clients_token() {
    let cluster = Cluster::with_config("{}");
    let (anonymous, worker) = (Http::anonymous(&cluster), Http::holding(&cluster, "state/worker.access"));
    let mut paths = Http::admin(&cluster).get("openapi.json").json()["paths"].as_object().unwrap().clone();
    assert!(paths.remove("/healthz").is_some() && paths.len() > 20);
    for (path, methods) in paths {
        let path = path.replace("{id}", "1").replace("{name}", "a");
        for method in methods.as_object().unwrap().keys().map(|method| method.to_uppercase()) {
            anonymous.send(&method, &path, "").fails(401, "unauthenticated", "Bearer");
            worker.send(&method, &path, "").fails(403, "denied", "worker token");
        }
    }
    anonymous.with("authorization", "Bearer wrong").get("jobs").fails(401, "unauthenticated", "unknown");
    assert_eq!(anonymous.get("/healthz").json(), json!({"status": "ok"}));
}

#[test]
fn an_account_sees_that_other_jobs_exist_and_no_more() {
    let cluster = with_account_token();
    let (http, other) = (Http::holding(&cluster, "lighting.access"), cluster.submit("-- echo secret"));
    assert_eq!(http.get("me").json(), json!({"name": "lighting", "role": "account", "account": "lighting"}));
    assert_eq!(http.get(&format!("jobs/{other}")).json().get("groups"), None);
    for route in ["tasks", "grid", "logs", "logs?tail=1", "why"] {
        http.get(&format!("jobs/{other}/{route}")).fails(403, "denied", "account default");
    }
    http.post(&format!("jobs/{other}/cancel"), json!({})).fails(403, "denied", "account default");
    http.post("nodes/a/drain", json!({})).fails(403, "denied", "admin");
    http.post("jobs", json!({"account": "default", "sleep": 1})).fails(403, "denied", "lighting");
    let own = http.post("jobs", json!({"sleep": 1})).json()["job"].take();
    assert_eq!(http.get(&format!("jobs/{own}")).json()["account"], "lighting");
    assert_eq!(http.post(&format!("jobs/{own}/cancel"), json!({})).json(), json!({"tasks": 1}));
}

#[test]
fn a_link_works_once_and_its_cookie_lasts_as_long_as_the_token() {
    let mut cluster = with_account_token();
    let first = link(&cluster, "--access lighting.access");
    let cookie = sign_in(&cluster, &first);
    Http::anonymous(&cluster).get(&first).fails(401, "unauthenticated", "allot dashboard");
    cluster.kill_master();
    cluster.restart_master();
    let browser = with_cookie(&cluster, &cookie);
    assert_eq!(browser.get("me").json()["account"], "lighting");
    let unused = link(&cluster, "--access lighting.access");
    cluster.ok("token revoke lighting");
    browser.get("me").fails(401, "unauthenticated", "allot dashboard");
    Http::anonymous(&cluster).get(&unused).fails(401, "unauthenticated", "allot dashboard");
}

#[test]
fn signing_out_ends_that_cookie_for_good_and_no_other() {
    let mut cluster = Cluster::with_config("{}");
    let [leaving, staying] = [(); 2].map(|()| sign_in(&cluster, &link(&cluster, "")));
    let reply = with_cookie(&cluster, &leaving).send("POST", "/logout", "");
    assert!(reply.header("set-cookie").unwrap().contains("Max-Age=0"));
    with_cookie(&cluster, &leaving).get("me").fails(401, "unauthenticated", "allot dashboard");
    cluster.kill_master();
    cluster.restart_master();
    with_cookie(&cluster, &leaving).get("me").fails(401, "unauthenticated", "allot dashboard");
    assert_eq!(with_cookie(&cluster, &staying).get("me").json()["role"], "admin");
}

#[test]
fn revoking_a_token_ends_its_open_responses() {
    let cluster = with_account_token();
    cluster.worker("a", "");
    let http = Http::holding(&cluster, "lighting.access");
    // Far more output than the sockets and the master's buffers hold.
    let loud = cluster.submit(&format!("--account lighting {}", sh("head -c 60000000 /dev/zero")));
    cluster.ends_as(loud, "succeeded");
    let endless = cluster.submit("--sleep 1h");
    let waiting = http.begin("GET", &format!("jobs/{endless}/wait?timeout=600"));
    let mut reading = http.begin("GET", &format!("jobs/{loud}/logs"));
    reading.read_exact(&mut [0]).unwrap();
    cluster.ok("token revoke lighting");
    assert!(read_to_string(waiting).unwrap().starts_with("HTTP/1.1 401"));
    let rest = read_to_string(reading).unwrap();
    assert!(rest.len() < 60_000_000 && !rest.ends_with("\r\n0\r\n\r\n"), "{} bytes came", rest.len());
}

#[test]
fn other_origins_and_host_names_are_refused() {
    let cluster = Cluster::with_config("{}");
    let (browser, job) = (with_cookie(&cluster, &sign_in(&cluster, &link(&cluster, ""))), json!({"sleep": 1}));
    for origin in ["http://other.example", "http://127.0.0.1:1", "null"] {
        browser.with("origin", origin).post("jobs", job.clone()).fails(403, "denied", &browser.url);
    }
    browser.with("host", "other.example").get("jobs").fails(403, "denied", "other.example");
    assert_eq!(browser.with("host", "localhost:8000").get("jobs").json(), json!([]));
    let reply = browser.with("origin", &browser.url).post("jobs", job);
    assert_eq!((&reply.json()["job"], reply.header("x-content-type-options")), (&json!(1), Some("nosniff")));
    assert!(reply.header("content-security-policy").unwrap().starts_with("default-src 'none'"));
}

#[test]
fn mistakes_get_a_json_error_that_names_them() {
    let cluster = Cluster::with_config("{}");
    let http = Http::admin(&cluster);
    cluster.submit("--sleep 1");
    for (method, path, body, status, text) in [
        ("GET", "nothing", "", 404, "no such route"),
        ("GET", "jobs/18446744073709551615", "", 404, "18446744073709551615"),
        ("DELETE", "status", "", 405, "another method"),
        ("GET", "jobs/first", "", 400, "`first`"),
        ("GET", "jobs?state=runing", "", 400, "`running`"),
        ("GET", "jobs?limit=0", "", 400, "from 1 to 10000"),
        ("GET", "jobs?before=x", "", 400, "bad query: before"),
        ("GET", "jobs?acount=a", "", 400, "`acount`"),
        ("GET", "jobs/1/grid?cells=10001", "", 400, "from 1 to 10000"),
        ("GET", "jobs/1/logs?tail=1G", "", 400, "16 MiB"),
        ("GET", "jobs/1/wait?timeout=601", "", 400, "10m"),
        ("POST", "jobs", "{", 400, "not valid JSON"),
        ("POST", "jobs", "[]", 400, "expected an object"),
        ("POST", "jobs", r#"{"command": ["x"], "cpsu": 1}"#, 400, "`cpus`"),
        ("POST", "jobs", r#"{"command": ["x"], "each_line": "lines.txt"}"#, 400, "`lines`"),
        ("POST", "jobs/1/cancel", r#"{"task": "1"}"#, 400, "`tasks`"),
        ("POST", "jobs/1/cancel", r#"{"succeeded": true}"#, 400, "retry"),
        ("POST", "jobs/1/priority", "", 400, "`priority`"),
        ("POST", "jobs/1/edit", "{}", 400, "what to change"),
    ] {
        http.send(method, path, body).fails(status, if status == 404 { "not-found" } else { "bad-input" }, text);
    }
    for (path, limit) in [("jobs", "128 MiB"), ("jobs/1/cancel", "1 MiB")] {
        let unsent = http.with("content-length", "200000000").begin("POST", path);
        let reply = read_to_string(unsent).unwrap();
        assert!(reply.starts_with("HTTP/1.1 413") && reply.contains(limit), "{reply}");
    }
    assert_eq!(cluster.count(1, "waiting"), 1);
}

#[test]
fn a_silent_connection_is_closed() {
    let cluster = Cluster::with_config("{}");
    let mut socket = TcpStream::connect(cluster.json("status")["http"].as_str().unwrap()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(socket.read(&mut [0]).unwrap(), 0);
}

#[test]
fn only_the_health_check_needs_no_host() {
    use std::io::{Read, Write};
    let cluster = Cluster::with_config("{}");
    let url = Http::admin(&cluster).url;
    for (request, status) in [
        ("GET /healthz HTTP/1.0", "200"),
        ("HEAD /healthz HTTP/1.0", "200"),
        ("OPTIONS /healthz HTTP/1.0", "200"),
        ("GET /healthz HTTP/1.0\r\nhost: stranger.example", "403"),
        ("GET / HTTP/1.0", "403"),
    ] {
        let (mut socket, mut reply) =
            (std::net::TcpStream::connect(url.trim_start_matches("http://")).unwrap(), String::new());
        socket.write_all(format!("{request}\r\n\r\n").as_bytes()).unwrap();
        socket.read_to_string(&mut reply).unwrap();
        assert_eq!(reply.split(' ').nth(1), Some(status), "{request}");
    }
}
