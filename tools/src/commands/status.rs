//! `allot status` and `allot reload`: the master itself.

use allot_client::{client::pick, output::line};
use allot_common::wire::client::Request;
use serde_json::json;

use crate::{
    context::{Context, Exit},
    describe::{elapsed, local_time},
    table::facts,
};

pub(crate) async fn show(cx: &Context) -> Exit {
    let status = cx.connect().await?.ask(&Request::Status, pick!(Status)).await?;
    let paused = if status.paused > 0 { format!(", {} paused", status.paused) } else { String::new() };
    let tasks = format!("{} running, {} waiting, {} blocked{paused}", status.running, status.waiting, status.blocked);
    cx.show(&status, || {
        facts([
            ("Version", Some(status.version.clone())),
            ("Policy", Some(status.policy.to_string())),
            ("Listen", Some(status.listen.clone())),
            ("HTTP", status.http.clone()),
            ("YACS", status.yacs.clone()),
            ("Started", Some(format!("{}, {} ago", local_time(status.started_at), elapsed(status.started_at, None)))),
            ("Nodes", Some(status.nodes.to_string())),
            ("Cores", Some(format!("{} of {} booked", status.cpus_used, status.cpus))),
            ("Jobs", Some(format!("{} unfinished", status.jobs))),
            ("Tasks", Some(tasks)),
            ("Store", status.store_error.as_ref().map(|error| format!("cannot be written: {error}"))),
        ])
    })
}

pub(crate) async fn reload(cx: &Context) -> Exit {
    cx.connect().await?.tell(&Request::Reload).await?;
    cx.show(&json!({"reloaded": true}), || line("the master has read its config again"))
}
