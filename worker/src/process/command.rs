//! What one process of an attempt starts with: its program, environment, user and cgroup.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    env,
    ffi::{CString, OsStr, OsString},
    io,
    os::{fd::AsFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    time::SystemTime,
};

use allot_common::{
    placeholders::variable_name,
    wire::{
        exec::{Exec, Program},
        worker::Assignment,
    },
};
use allot_worker_core::time::Uptime;
use rustix::process::Pid;

use super::{
    diagnosis::Suspect,
    ends::Three,
    handle::Handle,
    member::Member,
    site::{Inheritance, Site, entry},
    spawn::Process,
    user::User,
    workspace::{Workspace, check_folder},
};
use crate::{
    clock,
    container::{Containers, Invocation, Place},
    host::{cgroup::Cgroup, sweep::MARKER},
};

/// What an attempt's processes start in.
pub(super) struct Setting<'a> {
    pub(super) site: &'a Site,
    pub(super) task: &'a Assignment,
    pub(super) handle: &'a Handle,
    pub(super) workspace: &'a Workspace,
    pub(super) user: Option<&'a User>,
    pub(super) cgroup: Option<&'a Cgroup>,
    /// What its programs run in, with `--image`.
    pub(super) containers: Option<&'a Containers>,
    pub(super) access_file: Option<&'a Path>,
    /// The folder that a runner shares with the worker.
    pub(super) hatch: Option<&'a Path>,
    /// What the client has asked for that the process is connected to.
    pub(super) exec: Option<&'a Exec>,
    pub(super) member: Option<&'a Member<'a>>,
    pub(super) deadline: Option<Uptime>,
}

impl Setting<'_> {
    /// Starts a process in a session of its own. A stream that is not given is `/dev/null`.
    pub(super) fn spawn(&self, words: &[Cow<str>], streams: Three) -> io::Result<Pid> {
        let Inheritance { variables, null, open_files, .. } = &self.site.inheritance;
        let (files, Invocation { words, variables: own }) = self.invocation(words)?;
        let entries = own.iter().filter_map(|(name, value)| Some(entry(name, value.as_ref()?)));
        let entries = entries.collect::<io::Result<Vec<_>>>()?;
        let inherited =
            variables.iter().filter(|(name, _)| !own.contains_key(name.as_os_str())).map(|(_, entry)| entry);
        let streams = streams.each_ref().map(|stream| stream.as_ref().map_or(null.as_fd(), AsFd::as_fd));
        let entrance = self.cgroup.map(Cgroup::entrance).transpose()?;
        let process = Process {
            files: &files.iter().map(c_string).collect::<io::Result<Vec<_>>>()?,
            arguments: &words.iter().map(c_string).collect::<io::Result<Vec<_>>>()?,
            environment: inherited.chain(&entries).map(CString::as_c_str).collect(),
            folder: &c_string(&*self.folder())?,
            streams,
            has_terminal: self.has_terminal(),
            cgroup: entrance.as_ref(),
            user: self.user,
            open_files: *open_files,
        };
        let spawn = |pid: &_| process.spawn(pid);
        if self.program().is_some() { self.handle.adopt_guest(spawn) } else { self.handle.adopt(spawn) }
    }

    /// The files to try for a command, and what to give them. In an image, those are the runtime's.
    fn invocation(&self, words: &[Cow<str>]) -> io::Result<(Vec<PathBuf>, Invocation)> {
        let inner =
            Invocation { words: words.iter().map(|word| (**word).into()).collect(), variables: self.variables() };
        let only_holds_room = self.task.is_held() && self.program().is_none();
        let Some(containers) = self.containers.filter(|_| !only_holds_room) else {
            return Ok((self.candidates(&words[0]), inner));
        };
        let mut outer = containers.wrap(inner, &Place { folder: &self.folder(), has_terminal: self.has_terminal() })?;
        outer.variables.extend(self.marks().map(|(name, value)| (name.into(), Some(value.into()))));
        let files = env::split_paths(&self.site.inheritance.path).map(|folder| folder.join(&outer.words[0]));
        Ok((files.collect(), outer))
    }

    fn has_terminal(&self) -> bool {
        self.exec.is_some_and(|exec| exec.terminal.is_some())
    }

    /// What a guest runs. It is none for the attempt's own processes.
    pub(super) fn program(&self) -> Option<&Program> {
        self.exec?.program.as_ref()
    }

    fn folder(&self) -> Cow<'_, Path> {
        let own = self.program().and_then(|program| program.cwd.as_ref());
        own.map_or(Cow::from(&self.workspace.folder), |own| self.workspace.folder.join(own).into())
    }

    /// Looks into a program that has failed, with the caller's rights.
    pub(super) fn examine<T>(&self, program: &str, look: impl FnOnce(Suspect) -> T) -> T {
        let folder = &*self.folder();
        look(Suspect {
            program,
            folder,
            files: self.candidates(program).iter().map(|file| folder.join(file)).collect(),
        })
    }

    /// Says why a program could not be started.
    pub(super) fn explain(&self, program: &str, error: &io::Error) -> String {
        check_folder(&self.folder()).err().unwrap_or_else(|| match self.containers {
            Some(_) => format!("cannot start the container runtime: {error}"),
            None => self.examine(program, |suspect| suspect.explain(error)),
        })
    }

    /// The files that a program may mean. A bare name is looked up in the task's own `PATH`, if it has one.
    fn candidates(&self, program: &str) -> Vec<PathBuf> {
        if program == allot_common::spec::OWN_PROGRAM {
            return Vec::from_iter(super::member::own_program());
        }
        if program.is_empty() || program.contains('/') {
            return vec![program.into()];
        }
        let own = self.program().and_then(|program| program.env.get("PATH"));
        let path = own.or(self.task.launch.env.get("PATH")).map_or(&*self.site.inheritance.path, OsStr::new);
        env::split_paths(path).map(|folder| folder.join(program)).collect()
    }

    /// The variables that together tell this attempt's processes from all others.
    pub(super) fn marks(&self) -> [(&'static str, String); 5] {
        let task = self.task;
        [
            (MARKER, self.site.identity.to_string()),
            ("ALLOT_JOB", task.attempt.job.to_string()),
            ("ALLOT_GROUP", task.group.clone()),
            ("ALLOT_TASK", task.index.to_string()),
            ("ALLOT_ATTEMPT", task.attempt.number.to_string()),
        ]
    }

    /// The variables that differ from the worker's. One without a value is unset, and a later one wins.
    fn variables(&self) -> BTreeMap<OsString, Option<OsString>> {
        let Self { site, task, workspace, .. } = self;
        let mut variables = BTreeMap::new();
        let mut set = |name: &str, value: Option<OsString>| variables.insert(name.into(), value);
        if let Some(user) = self.user {
            set("HOME", Some((&user.home).into()));
            set("USER", Some((&user.name).into()));
            set("LOGNAME", Some((&user.name).into()));
        }
        if workspace.is_scratch {
            set("TMPDIR", Some((&workspace.folder).into()));
        }
        for name in &site.inheritance.thread_counts {
            set(name, Some(task.cpus.0.div_ceil(1000).to_string().into()));
        }
        for (name, value) in self.member.into_iter().flat_map(|member| member.variables(self.handle.port())) {
            set(name, Some(value));
        }
        for (name, value) in &task.launch.env {
            set(name, Some(value.into()));
        }
        if let Some(file) = self.access_file {
            set("ALLOT_ACCESS", Some(file.into()));
        }
        if let Some(kind) = self.exec.and_then(|exec| exec.terminal.as_ref()?.kind.as_ref()) {
            set("TERM", Some(kind.into()));
        }
        set("PWD", Some(self.folder().into_owned().into()));
        let others = [
            ("ALLOT_NODE", Some(site.node.clone())),
            ("ALLOT_CPUS", Some(task.cpus.to_string())),
            ("ALLOT_MEM", Some(task.mem.to_string())),
            ("ALLOT_GPUS", Some(task.devices.len().to_string())),
            ("ALLOT_PARTITION", site.partition.clone()),
            ("ALLOT_DEADLINE", self.deadline.map(|deadline| unix_seconds(deadline).to_string())),
            ("ALLOT_LINE", task.line.clone()),
            ("ALLOT_FIRST", task.frames.first().map(i64::to_string)),
            ("ALLOT_LAST", task.frames.last().map(i64::to_string)),
        ];
        let marks = self.marks().map(|(name, value)| (name, Some(value)));
        for (name, value) in marks.into_iter().chain(others).chain(site.gpus.variables(&task.devices)) {
            set(name, value.map(Into::into));
        }
        for (kind, values) in [("PROVISION", &task.provision), ("VALUE", &task.values)] {
            for (name, value) in values {
                set(&variable_name(kind, name), Some(value.into()));
            }
        }
        let is_free = |name: &str| self.marks().iter().all(|(mark, _)| *mark != name);
        for (name, value) in self.program().iter().flat_map(|program| &program.env).filter(|(name, _)| is_free(name)) {
            set(name, Some(value.into()));
        }
        variables
    }
}

/// A time that is to come as a date, rounded down.
fn unix_seconds(at: Uptime) -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + at.saturating_sub(clock::now())).as_secs()
}

fn c_string(text: impl AsRef<OsStr>) -> io::Result<CString> {
    Ok(CString::new(text.as_ref().as_bytes())?)
}
