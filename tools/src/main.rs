//! `allot`: the daemons and every client command, in one program.

mod benchmark;
mod brief_help;
mod children;
mod cli;
mod commands;
mod context;
mod describe;
mod freight;
mod local_cluster;
mod new_file;
mod table;
mod unread_input;

use std::process::ExitCode;

use allot_client::output;

fn main() -> ExitCode {
    if let Some(code) = allot_slurm::run_by_name() {
        return code;
    }
    match cli::Cli::read().run() {
        Err(error) if output::is_closed_pipe(&error) => ExitCode::SUCCESS,
        result => allot_common::net::program::finish(result),
    }
}
