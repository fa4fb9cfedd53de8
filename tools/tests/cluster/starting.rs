//! What a task starts with, and what is said when it cannot start.

use serde_json::json;

use crate::harness::{Cluster, column, sh};

#[test]
fn a_task_gets_its_variables_and_a_scratch_folder_that_is_removed() {
    let script = sh("echo $ALLOT_TASK {task:02} $ALLOT_CPUS ${ALLOT_LINE-none} $PWD; exit 7");
    let shown = Cluster::with_cores(1).allot(&format!("run --scratch --array 4 {script}")).exits(7).text();
    let folder = shown.trim().strip_prefix("4 04 1 none ").unwrap();
    assert!(folder.contains("allot-1.0.0.1-") && !std::fs::exists(folder).unwrap());
}

#[test]
fn the_folder_s_placeholders_are_replaced() {
    let cluster = Cluster::with_cores(1);
    cluster.write("run-07/name", "seven");
    assert_eq!(cluster.ok("run --array 7 --cwd run-{task:02} -- cat name"), "seven");
}

#[test]
fn a_search_passes_over_a_file_that_cannot_run_and_a_variable_is_set_once() {
    let cluster = Cluster::with_cores(1);
    cluster.write("bin/env", "");
    let path = format!("/no/such:{}:/usr/bin:/bin", cluster.path("bin").display());
    let shown = cluster.ok(&format!("run --env PATH={path} -- env"));
    assert_eq!(Vec::from_iter(shown.lines().filter_map(|line| line.strip_prefix("PATH="))), [path]);
}

#[test]
fn each_way_for_a_start_to_fail_has_its_own_message() {
    let cluster = Cluster::with_cores(1);
    for (name, text) in [
        ("crlf", &b"#!/bin/sh\r\necho\r\n"[..]),
        ("env-crlf", b"#!/usr/bin/env sh\r\necho\r\n"),
        ("bom", b"\xef\xbb\xbf#!/bin/sh\n"),
        ("orphan", b"#! /no/such/python -u\n"),
        ("bare", b"echo\n"),
        ("empty", b""),
        ("foreign", b"\x7fELF\x02\x02\x01"),
    ] {
        cluster.write(name, text);
    }
    cluster
        .ok(&format!("run {}", sh("chmod +x crlf env-crlf bom orphan bare empty foreign; ln -s gone link; : >plain")));
    for (flags, words) in [
        ("-- ./crlf", "CRLF"),
        ("-- ./env-crlf", "CRLF"),
        ("-- ./bom", "byte-order mark"),
        ("-- ./orphan", "the interpreter `/no/such/python`"),
        ("-- ./bare", "needs a `#!` line"),
        ("-- ./empty", "it is empty"),
        ("-- ./foreign", "another processor"),
        ("-- ./plain", "chmod +x"),
        ("-- ./link", "a link to gone"),
        ("-- /tmp", "it is a folder"),
        ("-- 'echo hi'", "no shell splits it"),
        ("-- crlf", "write `./crlf`"),
        ("--env PATH=/no -- sh", "not found on this node's PATH"),
        ("--cwd /no/such -- true", "--scratch"),
        ("--stdout plain/out -- true", "cannot write to"),
    ] {
        assert_ne!(cluster.allot(&format!("run {flags}")).says(words).code, Some(0), "{flags}");
    }
}

#[test]
fn a_setup_runs_once_even_after_a_task_that_had_none() {
    let cluster = Cluster::with_cores(3);
    cluster.ok("run --provision my-os=v2 -- true");
    let shown = cluster.ok("run --array 1-3 --provision my-os=v2 --setup 'echo $ALLOT_PROVISION_MY_OS' -- echo task");
    assert_eq!((shown.matches("v2\n").count(), shown.matches("task\n").count()), (1, 3));
}

#[test]
fn a_failed_setup_leaves_no_value() {
    let cluster = Cluster::with_cores(1);
    cluster.allot("run --provision v=1 --setup 'exit 3' -- true").exits(1).says("--setup failed");
    assert_eq!(column(&cluster.attempts(1), "outcome"), json!(["not-started"]));
    assert_eq!(cluster.node("a")["provisioned"], json!({}));
}
