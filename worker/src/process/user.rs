//! `run_as`: acting as another user, under a root worker.

use std::{ffi::CString, io, path::PathBuf, sync::Once, thread};

use nix::unistd::{self, geteuid, getgrouplist, setfsgid, setfsuid};
use rustix::{
    process::{Gid, Uid},
    thread::{set_thread_gid, set_thread_groups, set_thread_uid},
};

use crate::container::Owner;

#[derive(Debug, Clone)]
pub(super) struct User {
    pub(super) name: String,
    pub(super) home: PathBuf,
    uid: unistd::Uid,
    gid: unistd::Gid,
    groups: Vec<Gid>,
}

impl User {
    /// The user to run a task as, if that is not the worker's own.
    pub(super) fn find(name: Option<&str>) -> Result<Option<Self>, String> {
        let Some(name) = name else { return Ok(None) };
        if !geteuid().is_root() {
            static SAID: Once = Once::new();
            SAID.call_once(|| tracing::warn!("this worker is not root, so it ignores run_as and runs tasks as itself"));
            return Ok(None);
        }
        let failed = |error: &dyn std::fmt::Display| format!("cannot look up the user `{name}`: {error}");
        let Some(user) = unistd::User::from_name(name).map_err(|error| failed(&error))? else {
            return Err(format!("there is no user `{name}` on this node; add it, or change the account's run_as"));
        };
        let c_name = CString::new(name).map_err(|error| failed(&error))?;
        let groups = getgrouplist(&c_name, user.gid).map_err(|error| failed(&error))?;
        let groups = groups.into_iter().map(|group| Gid::from_raw(group.as_raw())).collect();
        Ok(Some(Self { name: user.name, home: user.dir, uid: user.uid, gid: user.gid, groups }))
    }

    pub(super) fn as_owner(&self) -> Owner {
        Owner { name: self.name.clone(), home: self.home.clone(), uid: self.uid.as_raw(), gid: self.gid.as_raw() }
    }

    /// Turns a new process into this user for good. It only makes system calls.
    pub(super) fn assume(&self) -> io::Result<()> {
        set_thread_groups(&self.groups)?;
        set_thread_gid(Gid::from_raw(self.gid.as_raw()))?;
        Ok(set_thread_uid(Uid::from_raw(self.uid.as_raw()))?)
    }

    /// Gives the calling thread this user's rights to files, and no others.
    fn restrict_thread(&self) -> io::Result<()> {
        set_thread_groups(&self.groups)?;
        setfsgid(self.gid);
        setfsuid(self.uid);
        // These calls report no errors, only the id that was in force.
        let changed = setfsgid(self.gid) == self.gid && setfsuid(self.uid) == self.uid;
        if changed { Ok(()) } else { Err(io::ErrorKind::PermissionDenied.into()) }
    }
}

/// Does work on files with the user's rights. That takes a thread which then ends, so nothing has to be undone.
pub(super) fn with_rights_of<T: Send>(
    user: Option<&User>,
    work: impl FnOnce() -> Result<T, String> + Send,
) -> Result<T, String> {
    let Some(user) = user else { return work() };
    let failed = |error: io::Error| format!("cannot act as the user `{}`: {error}", user.name);
    thread::scope(|scope| {
        let restricted = || user.restrict_thread().map_err(failed).and_then(|()| work());
        let thread = thread::Builder::new().spawn_scoped(scope, restricted).map_err(failed)?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
