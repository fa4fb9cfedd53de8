//! Passing a request from the HTTP thread to the service, and reading the frames of its answer.

use std::sync::Arc;

use allot_common::{
    failure::{Failure, FailureKind},
    wire::client::{Request, Response},
};
use axum::body::Body;
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;

use super::gateway::Gateway;
use crate::{credentials::Principal, service::Sink};

/// The sender of an HTTP request, once known.
#[derive(Clone)]
pub(super) struct Caller {
    pub(super) gateway: Gateway,
    pub(super) who: Arc<Principal>,
}

/// An answer on its way. Dropping it is hanging up.
pub(super) struct Frames {
    frames: mpsc::Receiver<Response>,
    who: Arc<Principal>,
}

/// Takes the contents out of one kind of frame.
macro_rules! pick {
    ($variant:ident) => {
        |frame| match frame {
            allot_common::wire::client::Response::$variant(contents) => Some(contents),
            _ => None,
        }
    };
}
pub(super) use pick;

impl Caller {
    pub(super) fn start(&self, request: Request) -> Frames {
        let (service, who) = (self.gateway.service.clone(), self.who.clone());
        let (mut sink, frames) = mpsc::channel(1);
        self.gateway.ring.spawn(async move {
            // A change runs to its end even if the caller has gone, so that it is audited.
            let (endless, reader) = (
                matches!(request, Request::Wait(_) | Request::Logs(..) | Request::Tail(..) | Request::Results(..)),
                sink.clone(),
            );
            let result = tokio::select! {
                result = service.serve(&who, request, &mut sink) => result,
                () = reader.closed(), if endless => return,
            };
            sink.send(result.map_or_else(Response::Failed, |()| Response::Done)).await.ok();
        });
        Frames { frames, who: self.who.clone() }
    }

    /// For an answer of one frame.
    pub(super) async fn ask<T>(&self, request: Request, pick: fn(Response) -> Option<T>) -> Result<T, Failure> {
        self.start(request).expect(pick).await
    }

    /// For an answer of no frames.
    pub(super) async fn tell(&self, request: Request) -> Result<(), Failure> {
        self.start(request).next().await.map(drop)
    }

    /// For an answer in pages.
    pub(super) async fn list<T>(
        &self,
        request: Request,
        pick: fn(Response) -> Option<Vec<T>>,
    ) -> Result<Vec<T>, Failure> {
        let (mut frames, mut all) = (self.start(request), Vec::new());
        while let Some(frame) = frames.next().await? {
            all.extend(pick(frame).into_iter().flatten());
        }
        Ok(all)
    }
}

impl Frames {
    /// The next frame, or none at the end. Safe to cancel.
    pub(super) async fn next(&mut self) -> Result<Option<Response>, Failure> {
        match self.who.revoked.run_until_cancelled(self.frames.recv()).await {
            Some(Some(Response::Done)) => Ok(None),
            Some(Some(Response::Failed(failure))) => Err(failure),
            Some(Some(frame)) => Ok(Some(frame)),
            Some(None) => Err(Failure::new(FailureKind::Unavailable, "the master is stopping")),
            None => Err(Failure::new(FailureKind::Denied, "access refused: the token was revoked")),
        }
    }

    /// The first frame decides the status. A later failure breaks the connection, so that no reader takes a part for
    /// the whole.
    pub(super) async fn into_body(mut self, bytes_of: fn(Response) -> Option<Vec<u8>>) -> Result<Body, Failure> {
        let Some(first) = self.next().await?.and_then(bytes_of) else { return Ok(Body::empty()) };
        let rest = stream::try_unfold(self, move |mut frames| async move {
            Ok::<_, Failure>(frames.next().await?.and_then(bytes_of).map(|bytes| (bytes, frames)))
        });
        Ok(Body::from_stream(stream::iter([Ok(first)]).chain(rest)))
    }

    pub(super) async fn expect<T>(&mut self, pick: fn(Response) -> Option<T>) -> Result<T, Failure> {
        let unexpected = || Failure::new(FailureKind::Unavailable, "internal error: the answer is of another kind");
        self.next().await?.and_then(pick).ok_or_else(unexpected)
    }
}

impl Sink for mpsc::Sender<Response> {
    async fn push(&mut self, response: Response) -> Result<(), Failure> {
        self.send(response).await.map_err(|_| Failure::new(FailureKind::Unreachable, "the caller has gone"))
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        Ok(())
    }
}
