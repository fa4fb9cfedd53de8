//! `scancel`: cancels or signals jobs.

use allot_common::{
    plan::Selection,
    signals::Signal,
    wire::client::{JobFilter, Request, Steer},
};
use anyhow::{anyhow, bail};

use crate::{
    job::records::{self, State, UNFINISHED, Wanted},
    program::{self, Exit, say},
    report::filters::Filters,
    syntax::{getopt::Table, ids::Target},
};

const OPTIONS: Table = Table {
    honoured: &[
        "account=,A batch,b clusters=,M ctld full,f jobname= me name=,n nodelist=,w partition=,p qos=,q quiet,Q signal=,s \
        state=,t user=,u",
    ],
    ignored: &["hurry,H"],
    refused: &["interactive,i reservation=,R sibling= wckey="],
};
/// The options that pick jobs by something that may differ between the elements of an array.
const OF_ELEMENTS: [&str; 3] = ["nodelist", "partition", "state"];
const OF_JOBS: [&str; 6] = ["account", "jobname", "me", "name", "qos", "user"];

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (given, ids) = OPTIONS.read(words, true, "[JOB[_ELEMENT]...]")?;
    OPTIONS.vet_aloud(&given)?;
    let filters = Filters::read(&given, Target::list(ids.iter().map(String::as_str))?)?;
    // An empty value is most likely an unset shell variable, and would pick every job.
    let is_given = |name: &&str| !given.list(name).is_empty() || (*name == "me" && given.has(name));
    if let Some(name) = OF_JOBS.iter().chain(&OF_ELEMENTS).find(|name| given.has(name) && !is_given(name)) {
        bail!("--{name} is empty");
    }
    if filters.targets.is_empty() && !OF_JOBS.iter().chain(&OF_ELEMENTS).any(is_given) {
        bail!("No job identification provided");
    }
    if filters.targets.iter().any(|target| target.step.as_ref().is_some_and(|step| step != "batch")) {
        bail!("Allot cannot stop one step of a job; signal its srun instead");
    }
    let to_script = given.has("batch") || filters.targets.iter().any(|target| target.step.is_some());
    let scope = if given.has("full") {
        ""
    } else if to_script {
        "main:"
    } else {
        "exec:"
    };
    let signal = given
        .get("signal")
        .map(|name| format!("{scope}{name}").parse().map_err(|_| anyhow!("Unknown job signal: {name}")));
    let signal = signal.transpose()?.filter(|signal: &Signal| signal.number() != nix::libc::SIGKILL || to_script);

    let _sheltered = program::outlive_stop()?;
    let (mut client, mut failed) = (program::connect().await?, false);
    let mut complain = |job, why: &str| {
        failed = true;
        say(format!("error: Kill job error on job id {job}: {why}"));
    };
    let searches = vec![JobFilter { states: UNFINISHED.into(), ..JobFilter::default() }];
    let jobs = filters.jobs(&mut client, searches, |view| !view.state.is_finished()).await?;
    for target in filters.targets.iter().filter(|_| signal.is_some() && !given.has("quiet")) {
        if jobs.iter().all(|(job, _)| job.view.id != target.job) {
            complain(target.job, "Invalid job id specified");
        }
    }
    let by_element = OF_ELEMENTS.iter().any(is_given);
    let cluster = if by_element { records::nodes(&mut client).await? } else { Vec::new() };
    // Dependents come after what they wait for, and must not start when that ends.
    for (job, elements) in
        jobs.into_iter().rev().filter(|(job, _)| !filters.targets.is_empty() || !job.groups.is_empty())
    {
        let mut selections = vec![Selection { group: None, tasks: elements.clone() }];
        if by_element {
            let found = job.records(&mut client, &Wanted { elements, ended: false, ..Wanted::ALL }).await?;
            let found = found
                .iter()
                .filter(|it| filters.admit(it, &cluster) && (signal.is_none() || it.state == State::Running));
            selections = found.map(|record| record.selection()).collect();
        }
        for selection in selections {
            let done = match signal {
                // A job that no Slurm command made has no steps, so its own processes are meant.
                Some(mut signal) => {
                    signal.execs_only &= job.note("via").is_some();
                    client.tell(&Request::Steer(job.view.id, Steer::Signal(selection, signal))).await
                }
                None => {
                    let request = Request::Steer(job.view.id, Steer::Cancel(selection));
                    client.patiently(async |client| client.tell(&request).await).await
                }
            };
            done.unwrap_or_else(|failure| complain(job.view.id, &failure.message));
        }
    }
    Ok(u8::from(failed).into())
}
