//! A connection that carries files, from a client or a worker.

use std::{sync::Arc, time::Duration};

use allot_common::{
    failure::Failure,
    net::connection::{Connection, Writer},
    view::Role,
    wire::files::{FileResponse, MAX_FILE_REQUEST_BYTES},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream::FuturesOrdered};
use tokio::{sync::Semaphore, time::timeout};

use super::state::{Depot, apart};

/// How many requests of one connection are worked on at once.
const WINDOW: usize = 4;
/// A peer that says nothing for this long, or takes no answer, is hung up on. It dials again when it needs to.
const PATIENCE: Duration = Duration::from_secs(120);

/// Bounds the chunks that are worked on, over all connections.
static TURNS: Semaphore = Semaphore::const_new(64);

pub(crate) async fn serve(depot: &Arc<Depot>, role: Role, connection: Connection) -> Result<(), Failure> {
    let (depot, Connection { mut reader, mut writer }) = (depot.clone(), connection);
    reader.allow(MAX_FILE_REQUEST_BYTES);
    apart(async move {
        let mut answers = FuturesOrdered::new();
        loop {
            tokio::select! {
                biased;
                Some(answer) = answers.next() => {
                    let Ok(sent) = timeout(PATIENCE, reply(&mut writer, answer)).await else { return Ok(()) };
                    sent?;
                }
                request = timeout(PATIENCE, reader.receive()), if answers.len() < WINDOW => match request {
                    Ok(request) => {
                        let (depot, role, request) = (depot.clone(), role.clone(), request?);
                        answers.push_back(apart(async move {
                            let _turn = TURNS.acquire().await;
                            depot.answer(&role, request).await
                        }));
                    }
                    Err(_) if answers.is_empty() => return Ok(()),
                    Err(_) => {}
                },
            }
        }
    })
    .await
}

async fn reply(writer: &mut Writer, answer: Result<(FileResponse, Option<Bytes>), Failure>) -> Result<(), Failure> {
    let (response, chunk) = answer.unwrap_or_else(|failure| (FileResponse::Failed(failure), None));
    writer.queue(&response).await?;
    if let Some(chunk) = chunk {
        writer.queue_frame(chunk).await?;
    }
    writer.flush().await
}
