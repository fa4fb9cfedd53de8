//! What an attempt's thread does for clients: it starts their processes, and lets the task's own wait for its client.

use std::{borrow::Cow, time::Duration};

use rustix::process::Pid;

use super::{
    command::Setting,
    ends::{self, Three},
    guests::Arrival,
    orphans::RunId,
    output::Pump,
    user::with_rights_of,
};
use crate::container::Containers;

/// Starts the guests that wait.
pub(super) fn admit_guests(setting: &Setting, run: RunId) {
    while let Some(arrival) = next_arrival(setting, false) {
        match start_guest(&Setting { exec: Some(&arrival.call.exec), ..*setting }, run) {
            Ok((pid, ours)) => {
                setting.handle.guests().add(arrival, pid, setting.containers.and_then(Containers::last_detached), ours)
            }
            Err(why) => drop(arrival.answer.send(Err(why))),
        }
    }
}

/// Waits for the client that gives the task's program its input, unless the attempt is stopped first.
pub(super) fn await_client(setting: &Setting, pump: &mut Pump) -> Option<Arrival> {
    while setting.handle.wanted_stop().is_none() {
        if let Some(arrival) = next_arrival(setting, true) {
            return Some(arrival);
        }
        pump.turn(&[], Duration::from_secs(60));
    }
    None
}

/// The ends of the streams that lead to the client, if there is one. A user can reopen only those that are theirs.
pub(super) fn open_ends(setting: &Setting) -> Result<(Three, Three), String> {
    setting.exec.map_or(Ok(Default::default()), |exec| with_rights_of(setting.user, || ends::open(exec)))
}

fn next_arrival(setting: &Setting, own: bool) -> Option<Arrival> {
    setting.handle.guests().next_arrival(own)
}

fn start_guest(setting: &Setting, run: RunId) -> Result<(Pid, Three), String> {
    let words = setting.program().into_iter().flat_map(|program| &program.command);
    let words = Vec::from_iter(words.map(Cow::from));
    let (program, (theirs, ours)) = (words.first().ok_or("there is no program")?, open_ends(setting)?);
    match setting.site.orphanage.start_guest(run, || setting.spawn(&words, theirs)) {
        Ok(pid) => Ok((pid, ours)),
        Err(error) => with_rights_of(setting.user, || Err(setting.explain(program, &error))),
    }
}
