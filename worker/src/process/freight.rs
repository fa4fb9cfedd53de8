//! An attempt's files: those that it gets before its first process, and those that are kept after its last.

use std::path::Path;

use allot_common::{
    states::Outcome,
    wire::worker::{Assignment, Ending},
};

use super::{
    command::Setting,
    handle::{Handle, Urgency},
    site::Site,
    user::{User, with_rights_of},
};
use crate::files::Placed;

/// Gives nothing if the attempt has no files, or is being stopped.
pub(super) fn bring(setting: &Setting) -> Result<Option<Placed>, String> {
    let Setting { site, task, handle, workspace, user, .. } = *setting;
    if task.launch.files.is_none() {
        return Ok(None);
    }
    let must_stop = || handle.wanted_stop().is_some();
    with_rights_of(user, || match site.depot.errand(task.attempt.job, &must_stop).place(task, &workspace.folder) {
        Ok(placed) => Ok(Some(placed)),
        Err(_) if must_stop() => Ok(None),
        Err(failure) => Err(format!("cannot get its files: {failure}")),
    })
}

/// Keeps the files of a program that ended by itself. Without them it has not succeeded.
pub(super) fn keep(
    site: &Site,
    task: &Assignment,
    handle: &Handle,
    folder: &Path,
    user: Option<&User>,
    placed: Option<Placed>,
    ending: Ending,
) -> Ending {
    let fetches = task.launch.files.as_ref().is_some_and(|files| !files.fetch.is_empty());
    let Some(placed) = &placed.filter(|_| fetches) else { return ending };
    if handle.was_signalled() || !matches!(ending.outcome, Outcome::Succeeded | Outcome::Failed) {
        return ending;
    }
    // It has its grace period to finish.
    let must_stop = || handle.wanted_stop() == Some(Urgency::Kill);
    let kept = with_rights_of(user, || {
        let errand = site.depot.errand(task.attempt.job, &must_stop);
        errand.collect(task, folder, placed).map_err(|failure| failure.message)
    });
    match kept {
        Ok(0) if ending.outcome == Outcome::Succeeded => {
            Ending { message: Some("it wrote no file that --fetch matches".into()), ..ending }
        }
        Ok(_) => ending,
        Err(cause) => {
            if must_stop() && ending.outcome == Outcome::Succeeded {
                handle.note_signalled();
            }
            let before = ending.message.as_ref().map(|message| format!("{message}; ")).unwrap_or_default();
            let message = Some(format!("{before}cannot keep all its files: {cause}"));
            Ending { outcome: Outcome::Failed, message, ..ending }
        }
    }
}
