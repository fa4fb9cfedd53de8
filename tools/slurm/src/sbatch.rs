//! `sbatch`: submits a script.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
    process::ExitCode,
};

use allot_client::{
    client::pick,
    output::{even_if_unread, print},
};
use allot_common::{spec::Launch, wire::client::Request as Ask};
use anyhow::{Context, Result, anyhow, bail};

use crate::{
    job::{
        environment::{exported, set},
        records::{self, Job, State, Wanted},
        request::{self, Request},
    },
    program::{self, Complaint, Exit, say, variable, warn},
    run::{
        habits::Habits,
        launcher::{Batch, keeps_output},
    },
    syntax::{
        directives,
        getopt::Given,
        options::{SBATCH, check_memory, from_variables, joined, vet},
    },
};

const MAX_SCRIPT_BYTES: u64 = 1 << 20;

pub(crate) async fn run(words: Vec<String>) -> Exit {
    let (flags, words) = SBATCH.read(words, false, "[SCRIPT [ARGUMENT...]]")?;
    let (name, script) = script(&flags, words.first())?;
    let text = String::from_utf8_lossy(&script);
    let lines = if flags.has("wrap") { Given::default() } else { directives::read(&text)? };
    if !flags.has("ignore-pbs") && text.lines().any(|line| line.starts_with("#PBS") || line.starts_with("#BSUB")) {
        warn("Allot ignores #PBS and #BSUB lines");
    }
    check_memory(&lines)?;
    check_memory(&flags)?;
    let given = joined([lines, from_variables(SBATCH, "SBATCH"), flags]);
    vet(SBATCH, &given)?;

    let mut client = program::connect().await?;
    let submitting = async {
        let mut request = Request::new(&mut client, &given, &name).await?;
        let launch = launch(&given, &mut request, &script, &words)?;
        let spec = request.with_launch(&given, launch)?;
        if given.has("test-only") {
            records::list(&mut client, Ask::Vet(spec), pick!(Warnings)).await?.iter().for_each(warn);
            say("the job would be accepted, and was not submitted");
            return Ok(None);
        }
        request::submit(&mut client, &given, spec).await.map(Some)
    };
    let failed = |error: anyhow::Error| {
        let text = format!("{error:#}");
        let (before, last) = text.split_at(text.rfind('\n').map_or(0, |at| at + 1));
        if error.is::<Complaint>() { error } else { anyhow!("{before}Batch job submission failed: {last}") }
    };
    let Some(id) = submitting.await.map_err(failed)? else { return Ok(ExitCode::SUCCESS) };
    if given.has("parsable") {
        even_if_unread(print(format!("{id}\n")))?;
    } else if !given.has("quiet") {
        even_if_unread(print(format!("Submitted batch job {id}\n")))?;
    }
    if !given.has("wait") {
        return Ok(ExitCode::SUCCESS);
    }
    client.wait(id, |_| {}).await?;
    let job = Job::fetch(&mut client, id).await?.context("the job has been forgotten")?;
    let codes = job.records(&mut client, &Wanted::ALL).await?.into_iter().map(|record| match record.state {
        State::Completed => 0,
        _ => record.exit().0.clamp(1, 255) as u8,
    });
    Ok(codes.max().unwrap_or(1).into())
}

/// The job's default name, and its script.
fn script(flags: &Given, path: Option<&String>) -> Result<(String, Vec<u8>)> {
    let (name, source): (_, Box<dyn Read>) = match (flags.get("wrap"), path) {
        (Some(_), Some(_)) => bail!("Script arguments not permitted with --wrap option"),
        (Some(command), None) => return Ok(("wrap".into(), format!("#!/bin/sh\n{command}\n").into())),
        (None, Some(path)) => {
            let on_path = std::env::split_paths(&variable("PATH").unwrap_or_default())
                .map(|folder| folder.join(path))
                .collect::<Vec<_>>();
            let file = File::open(path).ok().or_else(|| on_path.iter().find_map(|path| File::open(path).ok()));
            (
                path.rsplit('/').next().unwrap_or(path),
                Box::new(file.with_context(|| format!("Unable to open file {path}"))?),
            )
        }
        (None, None) => ("sbatch", Box::new(io::stdin())),
    };
    let mut script = Vec::new();
    source.take(MAX_SCRIPT_BYTES + 1).read_to_end(&mut script).context("cannot read the batch script")?;
    if script.len() as u64 > MAX_SCRIPT_BYTES {
        bail!("the batch script is past the limit of 1 MiB");
    }
    Ok((name.into(), directives::cleaned(&script)?))
}

fn launch(given: &Given, request: &mut Request, script: &[u8], words: &[String]) -> Result<Launch> {
    let export = given.get("export").unwrap_or("ALL");
    let mut variables = exported(export);
    if variable("SLURM_JOB_ID").is_some() {
        // They describe the job that this is submitted from.
        let is_named = |name: &str| export.split(',').any(|item| item.split('=').next() == Some(name));
        variables.retain(|name, _| !name.starts_with("SLURM") || is_named(name));
    }
    variables.append(&mut request.variables);
    if !export.split(',').any(|item| item.eq_ignore_ascii_case("all")) {
        set(&mut variables, "EXPORT_ENV", export);
    }
    if keeps_output(given)? {
        set(&mut variables, "OPEN_MODE", "a");
    }
    let folder = request::folder(given)?;
    let output = given.get("output").unwrap_or(if given.has("array") { "slurm-%A_%a.out" } else { "slurm-%j.out" });
    let streams = [given.get("input").unwrap_or("none"), output, given.get("error").unwrap_or(output)];
    let streams = streams.map(|path| if path.eq_ignore_ascii_case("none") { "/dev/null" } else { path }.to_string());
    let command =
        words.first().map(|path| [&[Path::new(&folder).join(path).display().to_string()], &words[1..]].concat());
    let restarts = given.last_of(&["requeue", "no-requeue"]).is_none_or(|(name, _)| name == "requeue");

    let notes = &mut request.spec.arrangements.notes;
    notes.extend(["stdin", "stdout", "stderr"].map(String::from).into_iter().zip(streams.clone()));
    notes.extend(command.map(|words| ("command".into(), words.join(" "))));
    notes.extend((!restarts).then(|| ("requeue".into(), "0".into())));
    let batch = Batch {
        folder,
        streams,
        keeps_output: keeps_output(given)?,
        restarts,
        is_array: given.has("array"),
        is_exclusive: given.has("exclusive"),
        mem: request.mem(),
        habits: Habits::own(given)?,
    };
    let command = request::launcher("batch", words.get(1..).unwrap_or_default());
    Ok(Launch { command, env: batch.pack(variables, script)?, ..Launch::default() })
}
