//! Allot as real processes on loopback. All such tests share this one binary, which is linked only once.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking, as the test does")]

mod bad_input;
mod benchmark;
mod bytes;
mod chaos;
mod clock_jumps;
mod connections;
mod daemons;
mod describing;
mod examples;
mod failover;
mod false_starts;
mod fencing;
mod finding;
mod full_disk;
mod growth;
mod harness;
mod http_client;
mod http_guards;
mod http_routes;
mod limits;
mod lost_commits;
mod master_faults;
mod measuring;
mod notifying;
mod old_stores;
mod old_workers;
mod placement;
mod postgres;
mod processes;
mod quota;
mod reasons;
mod rights;
mod several;
mod starting;
mod steering;
mod store_faults;
mod streams;
mod submitting;
mod surprises;
mod terminals;
mod watching;
mod worker_faults;
