//! `allot store copy` and `accept-loss`, and the flag by which commands read a PostgreSQL store.

use std::{env, path::PathBuf};

use allot_client::output::line;
use allot_common::{failure::Failure, refuse};
use allot_master::{Loss, Place, StoreUrl, accept_loss, copy_store};
use serde_json::json;

use crate::{
    context::{Context, Exit},
    describe::plural,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Copy a stopped master's store, or a backup, into an empty PostgreSQL database
    Copy {
        /// A state folder or a backup file [default: the folder of --dir]
        source: Option<PathBuf>,
        /// The database's URL
        #[arg(long, env = "ALLOT_STORE", value_name = "URL", hide_env_values = true)]
        store: StoreUrl,
    },
    /// Let a master start on the SQLite store of --dir although commits are missing from it; stop the workers first
    AcceptLoss,
}

pub(crate) fn run(command: Command, cx: &Context) -> Exit {
    match command {
        Command::Copy { source, store } => copy(source, &store, cx),
        Command::AcceptLoss => go_on(cx),
    }
}

fn go_on(cx: &Context) -> Exit {
    let Loss { commits, jobs } = accept_loss(&cx.location.state_dir()?)?.unwrap_or(Loss { commits: 0, jobs: 0 });
    cx.show(&json!({"lost_commits": commits, "lost_jobs": jobs}), || match commits {
        0 => line("nothing is missing from the store"),
        _ => line(format!(
            "the store goes on without {} and {}, whose ids stay used; tasks whose results were lost will run again",
            plural(commits, "commit"),
            plural(jobs, "job")
        )),
    })
}

fn copy(source: Option<PathBuf>, store: &StoreUrl, cx: &Context) -> Exit {
    let (target, source) = (store.server()?, source.map_or_else(|| cx.location.state_dir(), Ok)?);
    let rows = copy_store(&source, &target)?;
    cx.show(&json!({"store": target.to_string(), "rows": rows}), || {
        let (jobs, all) = (rows.get("jobs").unwrap_or(&0), rows.values().sum::<u64>());
        line(format!("copied {jobs} jobs, {all} rows in all, to {target}; from now on, start masters with --store"))
    })
}

/// The flag of commands that read history.
#[derive(clap::Args)]
pub(crate) struct StoreFlag {
    /// Read this PostgreSQL store [default: ALLOT_STORE, unless a folder is named]
    #[arg(long, value_name = "URL")]
    store: Option<StoreUrl>,
}

impl StoreFlag {
    /// The stores that are named, or else the one that a master would use, each with what to call it.
    pub(crate) fn places(&self, folders: &[PathBuf], cx: &Context) -> Result<Vec<(String, Place)>, Failure> {
        let inherited = env::var("ALLOT_STORE").ok().filter(|_| folders.is_empty()).and_then(|url| url.parse().ok());
        let server = self.store.clone().or(inherited).map(|url| url.server()).transpose()?;
        let in_folder = |folder: &PathBuf| (folder.display().to_string(), Place::from(folder));
        let mut places = Vec::from_iter(folders.iter().map(in_folder));
        places.extend(server.map(|server| (server.to_string(), Place::Server(server))));
        if places.is_empty() {
            if cx.location.dir.is_none() && (cx.location.access.is_some() || cx.location.master.is_some()) {
                refuse!("history is read from a store, not from a master; name a state folder, or give --store");
            }
            places.push(in_folder(&cx.location.state_dir()?));
        }
        Ok(places)
    }
}
