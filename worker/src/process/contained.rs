//! An attempt with `--image`: what its containers see, and signalling what runs in them.

use std::{env, path::Path};

use allot_common::wire::worker::Assignment;
use procfs::process::Stat;
use rustix::process::Signal;

use super::{site::Site, user::User};
use crate::{
    container::{Blueprint, Containers, is_inside},
    host::processes,
};

/// What an attempt's programs run in, if it has an image. They see its folder, and the `files` that it is given.
pub(super) fn open<'a>(
    site: &Site,
    task: &Assignment,
    user: Option<&User>,
    folder: &'a Path,
    files: impl Iterator<Item = &'a Path>,
) -> Result<Option<Containers>, String> {
    let Some(image) = &task.launch.image else { return Ok(None) };
    let allot = task.token.as_ref().and_then(|_| Some(env::current_exe().ok()?.with_file_name("allot")));
    let plan = Blueprint {
        name: format!("allot-{:016x}-{}", site.identity, task.attempt),
        image: image.clone(),
        mounts: [folder].into_iter().chain(files).map(Into::into).chain(allot.filter(|file| file.exists())).collect(),
        gpus: site.gpus.vendor().filter(|_| !task.devices.is_empty()),
        owner: user.map(User::as_owner),
        open_files: site.inheritance.open_files,
    };
    Containers::open(&site.runtimes, &site.home, plan).map(Some)
}

/// Signals those of an attempt's processes that are in a container, or only the first, and says whether there are any.
/// A runtime would pass the signal on once more, or die of it and take the image away.
pub(super) fn signal(members: &[Stat], signals: &[Signal], first_only: bool) -> bool {
    let mut inside = Vec::from_iter(members.iter().filter(|member| is_inside(member.pid)));
    // Of those that began in one clock tick, a parent stays ahead of its children.
    inside.sort_by_key(|member| member.starttime);
    inside.iter().take(if first_only { 1 } else { usize::MAX }).for_each(|it| _ = processes::signal(it, signals));
    !inside.is_empty()
}
