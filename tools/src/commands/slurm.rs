//! `allot slurm`: installs Slurm's commands, and starts their jobs on a worker.

use std::path::PathBuf;

use allot_client::output::line;
use serde_json::json;

use crate::context::{Context, Exit};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Put sbatch, srun, squeue and the rest into a folder, as links to this program
    Install {
        /// The folder, which is made if need be. Put it first on PATH
        folder: PathBuf,
    },
    /// What a worker runs for those commands
    #[command(hide = true)]
    Launch {
        /// What to start
        role: String,
        /// Its arguments
        #[arg(last = true)]
        words: Vec<String>,
    },
}

pub(crate) fn run(command: Command, cx: &Context) -> Exit {
    match command {
        Command::Launch { role, words } => Ok(allot_slurm::launch(&role, &words)),
        Command::Install { folder } => {
            let (paths, folder) = (allot_slurm::install(&folder)?, std::path::absolute(folder)?);
            let quoted = shell_words::quote(&folder.to_string_lossy()).into_owned();
            cx.show(&json!({"folder": folder, "commands": paths}), || {
                line("Slurm's commands are installed. To use them:") + &line(format!("  export PATH={quoted}:$PATH"))
            })
        }
    }
}
