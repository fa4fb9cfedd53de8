//! `run --stdin` and `--pty`: connecting to the task's program, and seeing to it that no input is lost unnoticed.

use std::{io, time::Duration};

use allot_client::{
    client::{Client, incomplete, pick},
    remote::{Printer, Remote},
    terminal,
};
use allot_common::{
    failure::{Failure, FailureKind},
    ids::{AttemptId, JobId},
    net::interrupts::Interrupts,
    spec::Input,
    states::{Outcome, Phase, TaskState},
    view::TaskView,
    wire::{
        client::{Request, Response, TaskFilter},
        exec::Exec,
    },
};
use anyhow::{anyhow, bail};
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};

use super::exec::pass_signals;

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// A worker that takes longer to hear of a cancel is out of reach.
const STOP_PATIENCE: Duration = Duration::from_secs(5);

/// Gives a job's one task its input.
pub(super) struct Feeder {
    client: Client,
    has_terminal: bool,
    interrupts: Interrupts,
    /// Hears when an interrupt has cancelled the job.
    cancelled: oneshot::Receiver<()>,
    /// It is kept after an error, until the job is cancelled: hanging up any sooner would make the task fail.
    remote: Option<Remote>,
}

impl Feeder {
    pub(super) fn new(client: Client, input: Input, cancelled: oneshot::Receiver<()>) -> io::Result<Self> {
        Ok(Self {
            client,
            has_terminal: input == Input::Terminal,
            interrupts: Interrupts::catch()?,
            cancelled,
            remote: None,
        })
    }

    /// Goes on until the task has ended. It fails if the task would need its input again.
    pub(super) async fn feed(&mut self, job: JobId) -> anyhow::Result<()> {
        let has_terminal = self.has_terminal;
        while self.client.patiently(async |client| await_start(client, job).await).await? {
            let exec = Exec { terminal: has_terminal.then(terminal::describe), ..Exec::default() };
            let remote = self.remote.insert(Remote::new(self.client.another(), job, exec)?);
            let mut printer = Printer::new(has_terminal);
            let attended = tokio::select! {
                biased;
                // Ctrl-C also ends whatever writes the input, and that must not pass for its end.
                () = self.interrupts.next() => None,
                signal = pass_signals(None), if has_terminal => Some(Err(anyhow!("{} ended this command, so job {job} is cancelled", signal?))),
                attended = remote.attend(async |output| printer.print(output).await) => Some(attended),
            };
            drop(printer);
            // If the way to the task is lost for good, so is its attempt, or its worker stops it.
            let is_lost = |failure: &Failure| matches!(failure.kind, FailureKind::NotFound | FailureKind::Unavailable);
            match (attended, remote.started_in()) {
                (None, _) => {
                    (&mut self.cancelled).await?;
                    self.hang_up(job).await;
                    return Ok(());
                }
                (Some(Err(error)), _) if !error.downcast_ref().is_some_and(is_lost) => return Err(error),
                (_, Some(attempt)) => {
                    self.remote = None;
                    return see_out(&mut self.client, attempt).await;
                }
                // No input has been read, so a later attempt can have all of it.
                (_, None) => sleep(10 * FIRST_PAUSE).await,
            }
        }
        Ok(())
    }

    /// Lets go of a cancelled task once its worker is stopping it. A hang-up takes another way there than the cancel,
    /// and one that came first would make the task fail.
    pub(super) async fn hang_up(&mut self, job: JobId) {
        let Some(_remote) = self.remote.take() else { return };
        let request = Request::Tasks(job, TaskFilter::default());
        let is_unaware = |task: &TaskView| {
            task.attempts.last().is_some_and(|it| it.outcome.is_none() && it.phase != Some(Phase::Stopping))
        };
        let heard = async {
            while self.client.list(&request, pick!(Tasks)).await.is_ok_and(|tasks| tasks.iter().any(is_unaware)) {
                sleep(FIRST_PAUSE).await;
            }
        };
        timeout(STOP_PATIENCE, heard).await.ok();
    }
}

/// Waits until the task runs, and says whether it does: the job may end first.
async fn await_start(client: &mut Client, job: JobId) -> Result<bool, Failure> {
    let mut answer = client.send(&Request::Wait(job)).await?;
    while let Some(response) = answer.next().await? {
        if matches!(response, Response::Job(view) if view.tasks.running > 0) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Waits for the end of the attempt that had the input, which has to be the task's last.
async fn see_out(client: &mut Client, attempt: AttemptId) -> anyhow::Result<()> {
    let (request, mut pause) = (Request::Tasks(attempt.job, TaskFilter::default()), FIRST_PAUSE);
    loop {
        let tasks = client.patiently(async |client| client.list(&request, pick!(Tasks)).await).await?;
        let TaskView { state, attempts, .. } = tasks.first().ok_or_else(incomplete)?;
        let outcome = attempts.iter().find(|it| it.number == attempt.number).and_then(|it| it.outcome);
        let is_followed = *state == TaskState::Waiting || attempts.last().is_some_and(|it| it.number > attempt.number);
        match outcome {
            Some(outcome) if is_followed => bail!(again(attempt.job, outcome)),
            Some(_) if *state != TaskState::Running => return Ok(()),
            _ => sleep(pause).await,
        }
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

fn again(job: JobId, outcome: Outcome) -> String {
    format!("the task's attempt ended as {outcome}, and its input cannot be given again, so job {job} is cancelled")
}
