//! `allot dashboard`: a link that signs a browser in.

use allot_client::{
    client::pick,
    output::{line, note},
};
use allot_common::wire::client::{Request, SIGN_IN_SECONDS};
use serde_json::json;

use crate::context::{Context, Exit};

pub(crate) async fn run(cx: &Context) -> Exit {
    let url = cx.connect().await?.ask(&Request::SignIn, pick!(SignIn)).await?;
    note(format!("Open this link within {} minutes. It works once, and gives your rights.", SIGN_IN_SECONDS / 60));
    cx.show(&json!({"url": url}), || line(&url))
}
