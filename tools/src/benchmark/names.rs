//! The names of workloads, contenders and peers.

use serde::Serialize;

/// What JSON calls a variant, so that text calls it the same.
pub(super) fn name(variant: impl Serialize) -> String {
    serde_json::json!(variant).as_str().unwrap_or_default().into()
}
