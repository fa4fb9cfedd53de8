//! An allocation that a command holds. Its job's program only waits for this command's word, so it ends with it.

use std::{future::pending, time::Duration};

use allot_client::{client::Client, remote::Remote};
use allot_common::{
    ids::JobId,
    net::interrupts::Interrupts,
    plan::Selection,
    spec::{Input, Launch},
    states::JobState,
    wire::{
        client::{Request as Ask, Response, Steer},
        exec::Exec,
    },
};
use anyhow::{Context, Result, anyhow, bail};
use tokio::{
    sync::mpsc,
    time::{sleep, timeout},
};

use crate::{
    job::{
        environment::{Allocation, Variables, describe_booking},
        placement::WHOLE,
        records::{self, Job, State, Wanted},
        request::{self, Request},
    },
    program::say,
    syntax::{getopt::Given, options::patience},
};

/// A job that starts within this time has not had to wait.
const MOMENT: Duration = Duration::from_secs(1);
/// How long work may take to end once its allocation has.
const AFTERMATH: Duration = Duration::from_secs(2);
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

/// Submits a job for these options, and waits until it runs. Gives what it holds, and its `SLURM_` variables.
pub(super) async fn obtain(
    client: &mut Client,
    given: &Given,
    name: &str,
    launch: Launch,
) -> Result<(Allocation, Variables)> {
    let patience = patience(given)?;
    let mut request = Request::new(client, given, name).await?;
    let mut variables = std::mem::take(&mut request.variables);
    let mem = request.mem();
    let mut interrupts = Interrupts::catch()?;
    let id = request::submit(client, given, request.with_launch(given, launch)?).await?;
    let mut has_waited = false;
    let waiting = async {
        sleep(MOMENT).await;
        has_waited = !given.has("quiet");
        if has_waited {
            say(format!("job {id} queued and waiting for resources"));
        }
        sleep(patience.map_or(Duration::MAX, |time| time.saturating_sub(MOMENT))).await;
    };
    let found = tokio::select! {
        found = await_start(client, id, &mut variables, mem) => found,
        () = waiting => Err(anyhow!("Unable to allocate resources: Requested nodes are busy")),
        () = interrupts.next() => Err(anyhow!("Job allocation {id} has been revoked")),
    };
    if found.is_err() {
        cancel(client, id).await;
    }
    let allocation = found?;
    if has_waited {
        say(format!("job {id} has been allocated resources"));
    }
    allocation.describe(&mut variables);
    Ok((allocation, variables))
}

async fn await_start(client: &mut Client, id: JobId, variables: &mut Variables, mem: u64) -> Result<Allocation> {
    loop {
        let runs_or_ends = async |client: &mut Client| {
            let mut answer = client.send(&Ask::Wait(id)).await?;
            while answer.next().await?.is_some_and(|it| !matches!(it, Response::Job(view) if view.tasks.running > 0)) {}
            Ok(())
        };
        // The master tells of a start only now and then, and most jobs have started by the time that they are accepted.
        let job = Job::fetch(client, id).await?.context("the job has been forgotten")?;
        match job.records(client, &Wanted::ALL).await?.first() {
            Some(record) if record.state == State::Running => {
                let cluster = records::nodes(client).await?;
                let partition = Some(record.partition(&cluster)).filter(|name| name != WHOLE);
                describe_booking(variables, partition.as_deref(), mem, record.needs().mem);
                return Ok(record.allocation(&cluster));
            }
            Some(record) if !record.state.has_ended() => client.patiently(runs_or_ends).await?,
            other => {
                let why = other.and_then(|record| record.attempt.as_ref()?.message.clone());
                bail!("Job allocation {id} has been revoked{}", why.map(|why| format!(": {why}")).unwrap_or_default());
            }
        }
    }
}

async fn cancel(client: &mut Client, id: JobId) {
    let request = Ask::Steer(id, Steer::Cancel(Selection::default()));
    timeout(CANCEL_PATIENCE, client.patiently(async |client| client.tell(&request).await)).await.ok();
}

/// Does some work in an allocation of its own, which then ends with the work's exit code.
pub(super) async fn hold(
    client: &mut Client,
    given: &Given,
    name: &str,
    work: impl AsyncFnOnce(&mut Client, &Allocation, Variables) -> Result<u8>,
) -> Result<u8> {
    let launch = Launch { command: request::launcher("hold", &[]), input: Some(Input::Pipe), ..Launch::default() };
    let (allocation, variables) = obtain(client, given, name, launch).await?;
    let (id, (word, input)) = (allocation.job, mpsc::channel(2));
    let mut holder = Remote::new(client.another(), id, Exec::default())?;
    let (started, mut outcome) = (holder.signaller(), None);
    let working = async {
        started.started().await;
        let result = work(client, &allocation, variables).await;
        for piece in [result.as_ref().unwrap_or(&1).to_string(), String::new()] {
            word.send(Ok(piece.into())).await.ok();
        }
        outcome = Some(result);
        pending().await
    };
    let holding = async {
        let ending = holder.attend_with(|| Ok(input), async |_| Ok(())).await;
        if !ending.as_ref().is_ok_and(|ending| ending.signal.is_none()) {
            sleep(AFTERMATH).await;
        }
        ending.is_ok_and(|ending| ending.signal.is_none())
    };
    let was_released = tokio::select! {
        released = holding => released,
        () = working => false,
    };
    let has_ended = async |client: &mut Client| client.wait(id, |_| {}).await.map(|view| view.state);
    // One that was preempted or lost would start again, with nobody to use it.
    let state = timeout(if was_released { CANCEL_PATIENCE } else { MOMENT }, has_ended(client)).await;
    if !matches!(state, Ok(Ok(JobState::Succeeded | JobState::Failed | JobState::Cancelled))) {
        cancel(client, id).await;
    }
    if !was_released {
        say(format!("Job allocation {id} has been revoked."));
    }
    outcome.unwrap_or(Ok(1))
}
