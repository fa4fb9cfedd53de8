//! One master on PostgreSQL: reaching the database, moving a store there, and reading it back out.

use allot_common::net::access::Access;

use crate::harness::{ALLOT, Cluster, Database, Proxy, Signal, gate, logged, sh, wait_until};

/// What `analyze` says once it has connected to an empty database.
const REACHED: &str = "no master has run on it";

#[test]
fn a_store_moves_to_postgresql_under_a_running_task_and_comes_back_as_a_backup() {
    let Some(database) = Database::shared() else { return };
    let (mut cluster, store) = (Cluster::with_cores(1), format!("--store {}", database.url));
    cluster.ok("run -- echo before");
    let job = cluster.submit(&logged(&format!("{}; echo across", gate("go"))));
    cluster.wait_for_starts(1);
    cluster.allot(&format!("analyze {store}")).exits(2).says("no master has run on it");
    cluster.allot(&format!("store copy {store}")).exits(2).says("stop it before");
    cluster.end_master(Signal::SIGTERM);
    assert_eq!(cluster.json(&format!("store copy {store}"))["rows"]["jobs"], 2);
    // The first copy's lock lasts until the server notices its end.
    wait_until("a second copy is refused", || {
        cluster.allot(&format!("store copy {store}")).exits(2).stderr.contains("holds a store already")
    });

    let token = |cluster: &Cluster| Access::read(&cluster.path("state/admin.access")).unwrap().token;
    let before = token(&cluster);
    cluster.start_master(&store);
    assert_eq!(token(&cluster), before);
    cluster.open("go");
    cluster.ends_as(job, "succeeded");
    cluster.ledger().assert_each_ran_once(1);
    assert_eq!(cluster.ok("run -- echo after"), "after\n");
    assert_eq!(cluster.json(&format!("analyze {store}"))[0]["jobs"], 3);
    cluster.write("nodes.json", r#"{"workers": [{"worker_id": 1, "slots": 1}]}"#);
    assert_eq!(cluster.json(&format!("simulate --config nodes.json --history {store}"))[0]["jobs"], 3);

    cluster.write("restored/.keep", "");
    cluster.ok("backup restored/allot.db");
    cluster.allot(&format!("store copy restored {store}")).exits(2).says("a master is using");
    cluster.end_master(Signal::SIGTERM).exits(0);
    cluster.start_master("--dir restored");
    assert_eq!(
        [1, 2, 3].map(|job| cluster.ok(&format!("--dir restored logs {job}"))),
        ["before\n", "across\n", "after\n"]
    );
}

#[test]
fn the_certificate_is_checked_as_far_as_sslmode_says() {
    let Some(database) = Database::private() else { return };
    let cluster = Cluster::new();
    let (base, root) = database.url.split_once("?sslmode=verify-full&sslrootcert=").unwrap();
    let own = root.replace("root.crt", "data/server.crt");
    let stranger = "req -x509 -nodes -newkey ed25519 -subj /CN=stranger -keyout other.key -out other.crt";
    cluster.launch(&mut cluster.program("openssl", stranger)).finish().exits(0);
    for (host, query, expected) in [
        ("127.0.0.1", String::new(), REACHED),
        ("127.0.0.1", "sslmode=require&channel_binding=require".into(), REACHED),
        ("127.0.0.1", "sslmode=disable".into(), "no encryption"),
        ("127.0.0.1", "sslmode=require&sslrootcert=other.crt".into(), "UnknownIssuer"),
        ("127.0.0.1", format!("sslmode=verify-full&sslrootcert={own}"), REACHED),
        ("localhost", format!("hostaddr=127.0.0.1&sslmode=verify-ca&sslrootcert={root}"), REACHED),
        ("localhost", format!("hostaddr=127.0.0.1&sslmode=verify-full&sslrootcert={root}"), "not valid for name"),
    ] {
        cluster.allot(&format!("analyze --store {}?{query}", base.replace("127.0.0.1", host))).says(expected);
    }
    let wrong = cluster.allot(&format!("master --listen 127.0.0.1:0 --store {}", base.replace('@', "hunter2@")));
    assert!(!wrong.exits(3).says("password authentication failed").stderr.contains("hunter2"));
}

#[test]
fn the_password_reaches_no_error_help_or_task() {
    let cluster = Cluster::with_cores(1);
    let closed = Proxy::to(cluster.address());
    closed.cut();
    let url = format!("postgresql://ann:hunter2@{}/allot", closed.address);
    let environment = format!("run --env-all {}", sh("env"));
    for (arguments, code) in [
        ("master --listen 127.0.0.1:0 --dir other", 3),
        ("analyze", 3),
        ("store copy nowhere", 2),
        ("master --help", 0),
        ("store copy --help", 0),
        (&environment, 0),
    ] {
        let finished = cluster.launch(cluster.program(ALLOT, arguments).env("ALLOT_STORE", &url)).finish().exits(code);
        assert!(!(finished.text() + &finished.stderr).contains("hunter2"), "{arguments}");
    }
}

#[test]
fn a_first_host_that_hangs_does_not_keep_a_master_from_the_second() {
    let Some(database) = Database::shared() else { return };
    let (mut cluster, hanging) = (Cluster::new(), Proxy::to(database.address()));
    hanging.black_hole();
    let url = database.url.replace('@', &format!("@{},", hanging.address));
    cluster.start_master(&format!("--store {url}&connect_timeout=3"));
    assert_eq!(cluster.submit("-- true"), 1);
    assert_eq!(hanging.connections(), 1, "the writer and the readers go straight to the lock's host");
}

#[test]
fn urls_that_psql_takes_reach_the_database() {
    let Some(database) = Database::private() else { return };
    let (cluster, address) = (Cluster::new(), database.address());
    let (start, port) = (database.url.split_once('@').unwrap().0, address.port());
    for rest in [
        format!("{address}/postgres?keepalives_count=3&gssencmode=disable&target_session_attrs=primary"),
        format!("/postgres?hostaddr=127.0.0.1&port={port}"),
        format!("127.0.0.1/postgres?port={port}&sslmode=allow"),
        format!("/?host={},127.0.0.1&port={port}&dbname=postgres", cluster.path("no-socket-here").display()),
    ] {
        cluster.launch(&mut cluster.program("psql", &format!("-Xc SELECT {start}@{rest}"))).finish().exits(0);
        cluster.allot(&format!("analyze --store {start}@{rest}")).says(REACHED);
    }
}

#[test]
fn sslmode_prefer_falls_back_when_tls_is_offered_but_of_no_use() {
    let Some(database) = Database::private() else { return };
    let (cluster, base) = (Cluster::new(), database.url.split_once('?').unwrap().0);
    let old_cipher = "ssl_max_protocol_version = 'TLSv1.2'\nssl_ciphers = 'ECDHE-ECDSA-AES128-SHA'";
    for (rules, settings) in [("hostnossl", ""), ("host", old_cipher)] {
        database.reconfigure(&format!("{rules} all all 127.0.0.1/32 scram-sha-256"), settings);
        cluster.allot(&format!("analyze --store {base}")).says(REACHED);
        cluster.allot(&format!("analyze --store {base}?sslmode=require")).exits(3);
    }
}

#[test]
fn a_client_certificate_signs_in() {
    let Some(database) = Database::private() else { return };
    let (cluster, root) = (Cluster::new(), database.url.rsplit_once('=').unwrap().1);
    let issue = format!(
        "req -x509 -nodes -newkey ed25519 -subj /CN=allot -keyout own.key -out own.crt -CA {root} -CAkey {} \
         -addext basicConstraints=CA:FALSE",
        root.replace("root.crt", "root.key")
    );
    cluster.launch(&mut cluster.program("openssl", &issue)).finish().exits(0);
    database.reconfigure("hostssl all all 127.0.0.1/32 cert", &format!("ssl_ca_file = '{root}'"));
    cluster.allot(&format!("analyze --store {}", database.url)).says("client certificate");
    cluster.allot(&format!("analyze --store {}&sslcert=own.crt&sslkey=own.key", database.url)).says(REACHED);
}

#[test]
fn a_read_whose_connection_has_died_is_tried_again() {
    let Some(database) = Database::private() else { return };
    let mut cluster = Cluster::new();
    cluster.start_master(&format!("--store {}", database.url));
    let job = cluster.submit("-- true");
    for command in ["jobs".into(), format!("tasks {job}"), "backup copy.db".into(), "submit -- true".into()] {
        let readers = "SELECT count(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity \
                       WHERE application_name = 'allot' AND pid NOT IN (SELECT pid FROM pg_locks WHERE locktype = 'advisory')";
        assert_ne!(database.sql(readers), "0");
        assert_eq!(cluster.allot(&command).exits(0).stderr.matches("database").count(), 0);
    }
}
