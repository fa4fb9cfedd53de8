//! The options that every command shares, and how commands name a job.

use std::{process::ExitCode, str::FromStr};

use allot_client::{
    client::{Client, pick},
    output::{print, print_json},
};
use allot_common::{failure::Failure, ids::JobId, net::access::Location, refuse, wire::client::Request};
use serde::Serialize;

/// How a command ends.
pub(crate) type Exit = anyhow::Result<ExitCode>;

#[derive(clap::Args)]
pub(crate) struct Context {
    /// Print one JSON value on standard output
    #[arg(long, global = true, display_order = 900)]
    pub(crate) json: bool,
    #[command(flatten)]
    pub(crate) location: Location,
}

impl Context {
    pub(crate) async fn connect(&self) -> Result<Client, Failure> {
        Client::connect(&self.location).await
    }

    /// Connects, and finds out which job is meant.
    pub(crate) async fn open(&self, job: JobRef) -> Result<(Client, JobId), Failure> {
        let mut client = self.connect().await?;
        let id = job.resolve(&mut client).await?;
        Ok((client, id))
    }

    /// Ends a command with its result: the value for programs, or the text for people.
    pub(crate) fn show(&self, value: &impl Serialize, text: impl FnOnce() -> String) -> Exit {
        if self.json { print_json(value) } else { print(text()) }?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A job, as the command line names it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum JobRef {
    Id(JobId),
    Last,
}

impl FromStr for JobRef {
    type Err = Failure;

    fn from_str(text: &str) -> Result<Self, Failure> {
        match text.parse() {
            Ok(id) => Ok(Self::Id(JobId(id))),
            Err(_) if text == "last" => Ok(Self::Last),
            Err(_) => refuse!("give a job's id, or `last`; `allot jobs` lists them"),
        }
    }
}

impl JobRef {
    pub(crate) async fn resolve(self, client: &mut Client) -> Result<JobId, Failure> {
        match self {
            Self::Id(id) => Ok(id),
            Self::Last => Ok(client.ask(&Request::LastJob, pick!(Job)).await?.id),
        }
    }
}

/// The argument of a command that takes only a job.
#[derive(clap::Args)]
pub(crate) struct OneJob {
    /// A job's id, or last
    pub(crate) job: JobRef,
}
