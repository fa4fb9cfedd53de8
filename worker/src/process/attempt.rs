//! An attempt as its thread sees it: prepare, run the setup and the command, judge how they ended, and tidy up.

use std::{borrow::Cow, io, os::unix::process::ExitStatusExt, process::ExitStatus};

use allot_common::{
    states::{Outcome, Phase},
    wire::worker::{Ending, Reading},
};
use allot_worker_core::executor::{Conclusion, Progress, Start};
use nix::sys::signal::Signal;
use tempfile::TempDir;

use super::{
    access_file,
    command::Setting,
    contained, freight,
    gauge::Gauge,
    guests::ending_of,
    handle::Handle,
    hatch::Hatch,
    member::{Member, PLACEHOLDER},
    output::Pump,
    reception::{await_client, open_ends},
    shift::Shift,
    site::Site,
    task_files,
    user::{User, with_rights_of},
    watch::Watch,
    workspace::{Workspace, expanded},
};
use crate::{
    container::Containers,
    host::cgroup::{Cgroup, Starvation},
};

/// Messages quote users' text, which may be far longer.
const MAX_MESSAGE_BYTES: usize = 8 << 10;
const MACHINE_STARVED: &str = "the kernel killed it when the node as a whole ran out of memory; \
    tasks there use more than they book, or the worker offers more than is free";

pub(super) struct Attempt<'a> {
    site: &'a Site,
    start: &'a Start,
    handle: &'a Handle,
    pump: Pump<'a>,
    gauge: Gauge,
    /// The calls that it serves, if its program is a runner.
    shift: Option<&'a mut Shift>,
}

impl<'a> Attempt<'a> {
    pub(super) fn run(
        site: &'a Site,
        start: &'a Start,
        handle: &'a Handle,
        shift: Option<&'a mut Shift>,
    ) -> Conclusion {
        let pump = Pump::new(site, handle, start.task.attempt);
        let mut attempt = Self { site, start, handle, pump, gauge: Gauge::default(), shift };
        let ending = attempt.run_in_workspace().unwrap_or_else(|mut message| {
            message.truncate(message.floor_char_boundary(MAX_MESSAGE_BYTES));
            Ending::explained(Outcome::NotStarted, message)
        });
        let ending = Ending { used: Some(attempt.gauge.share()), ..ending };
        Conclusion { output: attempt.pump.take_rest(), value: None, ending, signalled: handle.was_signalled() }
    }

    fn run_in_workspace(&mut self) -> Result<Ending, String> {
        let (site, task, handle) = (self.site, &*self.start.task, self.handle);
        let words = expanded(task, &task.launch.command)?;
        let user = User::find(task.run_as.as_deref())?;
        let cgroup = site.cgroup.as_ref().map(|subtree| subtree.add(task.attempt, task.mem)).transpose();
        let cgroup = cgroup.map_err(|error| format!("cannot make the task's cgroup: {error}"))?;
        let access_file =
            task.token.as_ref().map(|token| with_rights_of(user.as_ref(), || access_file::write(site, token)));
        let access_file = access_file.transpose()?;
        let member =
            task.seat.as_ref().map(|seat| with_rights_of(user.as_ref(), || Member::new(site, seat))).transpose()?;
        let make_hatch = || task_files::folder(site.identity).map_err(|error| no_hatch(&error));
        let hatch = self.shift.as_ref().map(|_| with_rights_of(user.as_ref(), make_hatch)).transpose()?;
        let workspace = with_rights_of(user.as_ref(), || Workspace::prepare(task, site.identity))?;
        let files = access_file
            .iter()
            .chain(member.as_ref().map(|member| &member.hostfile))
            .map(|file| &**file)
            .chain(hatch.as_ref().map(TempDir::path));
        let containers = contained::open(site, task, user.as_ref(), &workspace.folder, files);
        let containers = containers.inspect_err(|_| workspace.remove())?;
        let setting = Setting {
            site,
            task,
            handle,
            workspace: &workspace,
            user: user.as_ref(),
            cgroup: cgroup.as_ref().filter(|_| !containers.as_ref().is_some_and(Containers::leave_their_cgroup)),
            containers: containers.as_ref(),
            access_file: access_file.as_deref(),
            hatch: hatch.as_ref().map(TempDir::path),
            exec: None,
            member: member.as_ref(),
            deadline: self.start.deadline,
        };
        let ended = freight::bring(&setting).and_then(|placed| Ok((placed, self.run_steps(&setting, &words)?)));
        drop(containers);
        drop(cgroup);
        if workspace.is_scratch {
            let reading = Reading { attempt: task.attempt, phase: Phase::Fetching, used: Some(self.gauge.used) };
            (site.tell)(Progress::Measured(reading, 0));
        }
        let ending = ended.map(|(placed, ending)| {
            freight::keep(site, task, handle, &workspace.folder, user.as_ref(), placed, ending)
        });
        if workspace.is_scratch {
            let remove = || {
                workspace.remove();
                Ok(())
            };
            with_rights_of(user.as_ref(), remove).unwrap_or_else(|message| tracing::warn!("{message}"));
        }
        ending
    }

    fn run_steps(&mut self, setting: &Setting, words: &[Cow<str>]) -> Result<Ending, String> {
        let task = setting.task;
        if let Some(setup) = task.launch.setup.as_deref().filter(|_| self.start.setup) {
            let on_the_node = Setting { containers: None, ..*setting };
            let ending = self.run_process(&on_the_node, &["/bin/sh", "-c", setup].map(Cow::from), Phase::SettingUp)?;
            match ending.outcome {
                _ if self.handle.was_signalled() => return Ok(ending),
                Outcome::Succeeded => (self.site.tell)(Progress::SetUp(task.attempt)),
                Outcome::Failed => return Ok(failed_setup(ending)),
                _ => return Ok(ending),
            }
        }
        // A runner's setup runs apart from it.
        if words.is_empty() || task.launch.runner && self.shift.is_none() {
            return Ok(Ending::plain(Outcome::Succeeded, 0));
        }
        if let Some(member) = setting.member {
            let waited = member.await_the_others(task.attempt, self.site, self.handle, &mut self.pump);
            waited.map_err(|error| format!("cannot find a free port: {error}"))?;
        }
        let placeholder = task.is_held().then(|| PLACEHOLDER.map(Cow::from));
        self.run_process(setting, placeholder.as_ref().map_or(words, |words| words), Phase::Running)
    }

    fn run_process(&mut self, setting: &Setting, words: &[Cow<str>], phase: Phase) -> Result<Ending, String> {
        let Setting { site, task, handle, workspace, user, .. } = *setting;
        let takes_input = phase == Phase::Running && task.takes_input();
        let client = takes_input.then(|| await_client(setting, &mut self.pump)).flatten();
        let call = client.as_ref().map(|client| client.call.clone());
        let connected = Setting { exec: call.as_ref().map(|call| &call.exec), ..*setting };
        // A user can reopen a pipe as /dev/stdout only if it is theirs.
        let (hatch, requests, streams) = with_rights_of(user, || match setting.hatch {
            Some(folder) => {
                let (hatch, requests, streams) = Hatch::open(folder, task).map_err(|error| no_hatch(&error))?;
                Ok((Some(hatch), Some(requests), streams))
            }
            None => Ok((None, None, workspace.streams(task)?)),
        })?;
        // These came before there was a program to take them.
        handle.take_signals();
        if handle.wanted_stop().is_some() {
            handle.note_signalled();
            return Ok(Ending::plain(Outcome::Failed, 0));
        }
        let (([stdin, stdout, stderr], ours), [own_stdout, own_stderr]) = (open_ends(&connected)?, streams.theirs);
        self.pump.attach(streams.ours);
        let run = site.orphanage.begin();
        let leader = connected.spawn(words, [stdin.or(requests), stdout.or(own_stdout), stderr.or(own_stderr)]);
        let tell_client = client.zip(leader.as_ref().ok()).map(|(client, leader)| client.connect(*leader, ours));
        let exit = leader.map(|leader| {
            let mut watch = Watch::new(setting, run, leader, phase, &mut self.pump, &mut self.gauge);
            if let Some((shift, hatch)) = self.shift.as_mut().zip(hatch) {
                shift.work(setting, &mut watch, hatch);
            }
            watch.see_out()
        });
        site.orphanage.end(run);

        let program = &*words[0];
        let exit = match exit {
            Ok(exit) => exit,
            Err(error) => return with_rights_of(user, || Err(setting.explain(program, &error))),
        };
        if let Some((tell, exit)) = tell_client.zip(exit.as_ref().ok()) {
            tell.send(ending_of(exit.status)).ok();
        }
        let mut ending = self.judge(setting, exit.map(|exit| exit.status));
        if let Some(containers) = setting.containers {
            let code = ending.exit_code.filter(|_| !handle.was_signalled());
            let failure = code.and_then(|code| containers.false_start(code, &workspace.folder));
            return Ok(failure.map_or(ending, |why| Ending::explained(Outcome::NotStarted, why)));
        }
        if ending.exit_code == Some(127) && ending.message.is_none() {
            ending.message = with_rights_of(user, || Ok(setting.examine(program, |suspect| suspect.explain_127())))?;
        }
        Ok(ending)
    }

    fn judge(&mut self, setting: &Setting, status: io::Result<ExitStatus>) -> Ending {
        let (exit_code, signal) = status.as_ref().map_or((None, None), |status| (status.code(), status.signal()));
        let failed = |message: String| Ending::explained(Outcome::Failed, message);
        let was_killed = signal == Some(Signal::SIGKILL as i32);
        let ending = match (setting.cgroup.and_then(Cgroup::starvation), self.pump.take_failure(), status, signal) {
            (Some(Starvation::Task), ..) if setting.task.mem > 0 => Ending::out_of_memory(setting.task.mem),
            (_, Some(failure), ..) => failed(failure),
            (_, _, Ok(status), _) if status.success() => Ending::plain(Outcome::Succeeded, 0),
            (Some(Starvation::Machine), ..) => failed(MACHINE_STARVED.into()),
            _ if was_killed && self.gauge.saw_oom_kill() => {
                failed(format!("it got SIGKILL; it seems that {MACHINE_STARVED}"))
            }
            (_, _, Ok(_), None) => Ending::plain(Outcome::Failed, 0),
            (_, _, Ok(_), Some(signal)) => failed(format!("it was killed by {}", signal_name(signal))),
            (_, _, Err(error), _) => failed(format!("cannot learn how it ended: {error}")),
        };
        Ending { exit_code, signal, ..ending }
    }
}

fn no_hatch(error: &io::Error) -> String {
    format!("cannot make a folder for its runner: {error}; check the worker's TMPDIR")
}

fn signal_name(signal: i32) -> String {
    Signal::try_from(signal).map_or_else(|_| format!("signal {signal}"), |name| name.to_string())
}

fn failed_setup(ending: Ending) -> Ending {
    let how = ending.message.unwrap_or_else(|| format!("it exited with code {}", ending.exit_code.unwrap_or_default()));
    Ending::explained(Outcome::NotStarted, format!("--setup failed: {how}"))
}
