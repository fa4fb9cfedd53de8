//! A client in the test's own process, for when a process per request would be too slow.

use std::path::Path;

use allot_common::{
    codec::Growing,
    ids::JobId,
    job_file,
    net::{access::Access, connection::Connection},
    options::Remote,
    wire::client::{Request, Response},
};
use serde_json::Value;
use tokio::runtime::{Builder, Runtime};

pub(crate) fn runtime() -> Runtime {
    Builder::new_current_thread().enable_all().build().unwrap()
}

pub(crate) struct Wire {
    connection: Connection,
    runtime: Runtime,
}

impl Wire {
    pub(crate) fn connect(access: &Path) -> Self {
        let runtime = runtime();
        Self { connection: runtime.block_on(Connection::dial(&Access::read(access).unwrap(), false)).unwrap(), runtime }
    }

    /// Sends a request, and reads nothing.
    pub(crate) fn send(&mut self, request: &Request) {
        self.runtime.block_on(self.connection.writer.send(&Growing(request))).unwrap();
    }

    /// The frames that answer a request, which must succeed.
    pub(crate) fn ask(&mut self, request: &Request) -> Vec<Response> {
        self.send(request);
        let next = || match self.runtime.block_on(self.connection.reader.receive::<Growing<_>>()).unwrap().0 {
            Response::Done => None,
            Response::Failed(failure) => panic!("{failure}"),
            frame => Some(frame),
        };
        std::iter::from_fn(next).collect()
    }

    /// The message with which a request is refused.
    pub(crate) fn refusal(&mut self, request: &Request) -> String {
        self.send(request);
        match self.runtime.block_on(self.connection.reader.receive()).unwrap() {
            Growing(Response::Failed(failure)) => failure.message,
            other => panic!("{other:?}"),
        }
    }

    /// Submits a job file.
    pub(crate) fn submit(&mut self, file: &Value) -> JobId {
        let spec = job_file::parse(&file.to_string(), &Remote).unwrap();
        match self.ask(&Request::Submit { spec, key: None })[..] {
            [Response::Submitted { job, .. }] => job,
            ref other => panic!("{other:?}"),
        }
    }
}
