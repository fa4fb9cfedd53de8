//! Slurm's commands on Allot. They turn options into a job, and jobs into text.

mod install;
mod job;
mod program;
mod report;
mod run;
mod sbatch;
mod scancel;
mod scontrol;
mod syntax;

use std::{env, path::Path, process::ExitCode};

use allot_client::client::block_on;

pub use install::install;

/// If this program was started under the name of one of Slurm's commands, carries that out.
pub fn run_by_name() -> Option<ExitCode> {
    let name = env::args_os().next()?;
    let name = install::COMMANDS.into_iter().find(|known| Path::new(&name).file_name() == Some(known.as_ref()))?;
    Some(program::run(name, |words| {
        block_on(async {
            match name {
                "sbatch" => sbatch::run(words).await,
                "srun" => run::srun::run(words).await,
                "salloc" => run::salloc::run(words).await,
                "squeue" => report::squeue::run(words).await,
                "sacct" => report::sacct::run(words).await,
                "sinfo" => report::sinfo::run(words).await,
                "sacctmgr" => report::sacctmgr::run(words).await,
                "scancel" => scancel::run(words).await,
                _ => scontrol::run(words).await,
            }
        })
    }))
}

/// Starts a batch script, a step's task or an allocation. Workers run this.
pub fn launch(role: &str, words: &[String]) -> ExitCode {
    program::run("slurmstepd", |_| run::launcher::run(role, words))
}
