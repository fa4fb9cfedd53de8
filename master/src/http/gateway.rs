//! What the HTTP thread knows of the master.

use std::sync::Arc;

use tokio::runtime::Handle;

use crate::{endpoint::Endpoint, service::Service};

#[derive(Clone)]
pub(super) struct Gateway {
    pub(super) service: Arc<Service>,
    pub(super) endpoint: Arc<Endpoint>,
    /// The ring's runtime. Whatever touches the ring runs there.
    pub(super) ring: Handle,
}
