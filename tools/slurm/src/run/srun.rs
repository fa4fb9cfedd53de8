//! `srun`: a step of the job that it is in, or else a job of its own.

use std::path::PathBuf;

use allot_client::surroundings::variables;
use anyhow::{Context, bail};

use super::{holding::hold, ledger, step::Step};
use crate::{
    job::{
        environment::set,
        records::{self, Job, State, Wanted},
    },
    program::{self, Complaint, Exit, variable},
    syntax::{
        ids::Target,
        options::{SRUN, check_memory, from_variables, joined, sruns_variables, vet},
    },
};

/// The options that a job of its own has used up.
const OF_THE_JOB: [&str; 9] =
    ["nodes", "nodelist", "nodefile", "exclude", "time", "gres", "gpus", "gpus-per-node", "ntasks-per-node"];

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (flags, command) = SRUN.read(words, false, "PROGRAM [ARGUMENT...]")?;
    if flags.get("mpi") == Some("list") {
        allot_client::output::print("MPI plugin types are...\n\tnone\n")?;
        return Ok(0.into());
    }
    let Some(name) = command.first().and_then(|program| program.rsplit('/').next()) else {
        return Err(Complaint::plain("srun: fatal: No command given to execute."));
    };
    if command.iter().any(|word| word == ":") && !flags.has("mpi") {
        bail!("Allot does not support heterogeneous jobs");
    }
    let own = variable("SLURM_JOB_ID").or(variable("SLURM_JOBID"));
    let id = flags.get("jobid").map(String::from).or(own.clone());
    let mut defaults = from_variables(SRUN, "SLURM");
    // In a job the others describe the job, and a step has its own way to go by them.
    defaults.0.retain(|(name, _)| id.is_none() || *name == "open-mode");
    check_memory(&flags)?;
    let given = joined([defaults, sruns_variables(id.is_some()), flags]);
    // Programs that start steps ask for quiet binding, and expect no word of it.
    let mut vetted = given.clone();
    vetted.0.retain(|(name, value)| {
        !(name.starts_with("cpu") && name.ends_with("bind") && ["q", "quiet", "no", "none"].contains(&&**value))
    });
    vet(SRUN, &vetted)?;
    let mut client = program::connect().await?;

    let Some(id) = id else {
        let mut rest = given.clone();
        rest.0.retain(|(name, _)| !OF_THE_JOB.contains(name));
        let step = async |client: &mut _, allocation: &_, job| {
            Step { given: &rest, command: &command, allocation, job: &job, ledger: None, is_whole_job: true }
                .run(client)
                .await
        };
        return Ok(hold(&mut client, &given, name, step).await?.into());
    };
    let invalid = || format!("Unable to confirm allocation for job {id}: Invalid job id specified");
    let target = Target::read(&id).with_context(invalid)?;
    let found = Job::fetch(&mut client, target.job).await?.with_context(invalid)?;
    let records =
        found.records(&mut client, &Wanted { elements: target.elements, ended: false, ..Wanted::ALL }).await?;
    let [record] = &Vec::from_iter(records.iter().filter(|it| it.state == State::Running && it.group.is_some()))[..]
    else {
        bail!("Unable to create step for job {id}: it is not one running job of this account");
    };
    let needs_sizes = !matches!(record.needs().cpus, allot_common::spec::Cpus::Cores(_));
    let cluster = if needs_sizes { records::nodes(&mut client).await? } else { Vec::new() };
    let (allocation, is_inside) = (record.allocation(&cluster), own == Some(record.number().to_string()));
    let mut job = variables();
    job.retain(|name, _| is_inside && (name.starts_with("SLURM_") || name.starts_with("SRUN_")));
    if !job.contains_key("SLURM_JOB_NAME") {
        set(&mut job, "JOB_NAME", &found.view.name);
    }
    let ledger = variable(ledger::VARIABLE).filter(|_| is_inside).map(PathBuf::from);
    let step = Step {
        given: &given,
        command: &command,
        allocation: &allocation,
        job: &job,
        ledger: ledger.as_deref(),
        is_whole_job: false,
    };
    Ok(step.run(&mut client).await?.into())
}
