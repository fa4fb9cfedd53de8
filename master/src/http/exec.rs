//! The route that runs a program inside a running attempt.

use std::{collections::BTreeMap, time::Duration};

use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    net::{
        conduit::{Conduit, Port},
        connection::Connection,
    },
    plan::Selection,
    transcript::{ExecView, Transcript},
    wire::exec::{Exec, FromProcess, PIECE_BYTES, Program, ToProcess},
};
use axum::{Extension, Json, extract::Path};
use serde::Deserialize;
use tokio::sync::oneshot;
use utoipa::ToSchema;

use super::{caller::Caller, error::Result, input::Object};
use crate::switchboard::hang_up;

/// The worker gives a sign of life several times as often.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);

/// A program, and where to run it.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ExecOptions {
    /// The program and its arguments, passed as given, with no shell.
    command: Vec<String>,
    /// The task's index; by default the only one that is running.
    task: Option<i64>,
    /// The task's group.
    group: Option<String>,
    /// Which of the task's nodes, from 0.
    #[serde(default)]
    rank: u32,
    /// Its folder, as seen from the task's.
    cwd: Option<String>,
    /// Further variables.
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Its standard input.
    #[serde(default)]
    stdin: String,
}

/// Run a program inside a running task, and wait for its end; hanging up stops it
#[utoipa::path(post, path = "/api/v1/jobs/{id}/exec", request_body = ExecOptions, responses(
    (status = OK, description = "The program has ended", body = ExecView),
))]
pub(super) async fn exec(
    Extension(Caller { gateway, who }): Extension<Caller>,
    Path(id): Path<u64>,
    Object(ExecOptions { command, task, group, rank, cwd, env, stdin }): Object<ExecOptions>,
) -> Result<Json<ExecView>> {
    let (selection, program) =
        (Selection { group, tasks: task.map(|task| task.to_string()) }, Program { command, env, cwd });
    let exec = Exec { key: fastrand::u64(..), selection, rank, program: Some(program), ..Exec::default() };
    let (service, stopping) = (gateway.service, || Failure::new(FailureKind::Unavailable, "the master is stopping"));
    let connecting = gateway.ring.spawn(async move { service.exec(&who, JobId(id), exec).await });
    let (_, mut worker) = connecting.await.map_err(|_| stopping())??;
    // A task of its own, so that the worker hears of it when the caller goes.
    let (mut answer, answered) = oneshot::channel();
    tokio::spawn(async move {
        tokio::select! {
            result = converse(&mut worker, stdin) => drop(answer.send(result)),
            () = answer.closed() => {}
        }
        hang_up(worker).await;
    });
    Ok(Json(answered.await.map_err(|_| stopping())??))
}

async fn converse(worker: &mut Connection, stdin: String) -> std::result::Result<ExecView, Failure> {
    let (mut conduit, Port { items, mut inbox, .. }) = Conduit::open();
    let speak = async {
        let input = stdin.as_bytes().chunks(PIECE_BYTES).map(<[u8]>::to_vec).map(ToProcess::Input);
        for item in [ToProcess::Begin].into_iter().chain(input).chain([ToProcess::InputEnd]) {
            items.send(item).await.ok();
        }
        std::future::pending().await
    };
    let listen = async {
        let mut transcript = Transcript::default();
        loop {
            match inbox.take().await {
                Some(FromProcess::Ended(ending)) => return Ok(transcript.into_view(ending)),
                item => item.map_or(Ok(()), |item| transcript.add(item))?,
            }
        }
    };
    tokio::select! {
        biased;
        result = listen => result,
        never = speak => never,
        _ = conduit.carry(worker, LONGEST_SILENCE) => {
            Err(Failure::new(FailureKind::Unavailable, "the connection to the worker was lost; the program may have run"))
        }
    }
}
