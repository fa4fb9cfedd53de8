//! `allot`: the daemons and every client command, in one program.

mod benchmark;
mod brief_help;
mod children;
mod cli;
mod client;
mod commands;
mod context;
mod describe;
mod freight;
mod local_cluster;
mod new_file;
mod output;
mod remote;
mod table;
mod terminal;
mod unread_input;

use std::process::ExitCode;

fn main() -> ExitCode {
    match cli::Cli::read().run() {
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        result => allot_common::net::program::finish(result),
    }
}
