//! Which processes are an attempt's: its first, its guests, their descendants, and the orphans known to be its own.

use allot_common::{signals, wire::worker::Consumption};
use procfs::process::Stat;
use rustc_hash::FxHashSet;
use rustix::{
    io::Errno,
    process::{Pid, Signal, kill_process, kill_process_group},
};

use super::{command::Setting, contained, handle::Urgency, orphans::RunId, reception::admit_guests, spawn};
use crate::host::{
    cgroup::Cgroup,
    processes::{self, Birth, birth, has_exited},
};

/// The processes of one run. The first stays unreaped for as long as this is used.
pub(super) struct Family<'a> {
    setting: &'a Setting<'a>,
    run: RunId,
    leader: Pid,
    /// Those that the last look found, and the orphans that it found not to carry this attempt's variables.
    known: FxHashSet<Birth>,
    unmarked: FxHashSet<Birth>,
    /// What its orphans that have exited used.
    pub(super) reaped: Consumption,
}

impl<'a> Family<'a> {
    pub(super) fn new(setting: &'a Setting<'a>, run: RunId, leader: Pid) -> Self {
        setting.site.orphanage.name_leader(run, leader);
        let (known, unmarked) = Default::default();
        Self { setting, run, leader, known, unmarked, reaped: Consumption::default() }
    }

    /// All of it, zombies included.
    pub(super) fn members(&mut self) -> Vec<Stat> {
        let roots =
            processes::find(self.leader.as_raw_pid()).into_iter().chain(self.guests()).chain(self.orphans()).collect();
        let members = with_descendants(roots);
        self.known = members.iter().map(birth).collect();
        members
    }

    /// Kills what is left once the first process has exited, unless that is `in_grace`. Says whether anything is.
    pub(super) fn clear_away(&mut self, in_grace: bool) -> bool {
        // Whatever is left descends from a guest or an orphan.
        let left = with_descendants([self.guests(), self.orphans()].concat());
        self.known.extend(left.iter().map(birth));
        if in_grace || left.is_empty() {
            return !left.is_empty();
        }
        kill_process_group(self.leader, Signal::KILL).ok();
        // A zombie among them is the child of one that lives, and one that cannot be killed is not waited for.
        let is_awaited = |it: &&Stat| self.is_keeper(it) || processes::signal(it, &[Signal::KILL]) != Err(Errno::PERM);
        left.iter().filter(|it| !has_exited(it)).filter(is_awaited).count() > 0
    }

    pub(super) fn signal(&mut self, urgency: Urgency) {
        // The look comes first: once a parent has died, its children are harder to recognise.
        let mut members = self.members();
        members.retain(|member| !self.is_keeper(member));
        let inside = self.setting.containers.filter(|_| urgency < Urgency::Kill);
        if inside.is_none_or(|_| !contained::signal(&members, urgency.signals(), false)) {
            signal(self.leader, &members, urgency.signals());
        } else if self.setting.task.is_held() {
            signal(self.leader, &[], urgency.signals());
        }
    }

    /// Starts the guests that wait.
    pub(super) fn admit_guests(&self) {
        admit_guests(self.setting, self.run);
    }

    /// Reaps the guests that have exited. What they leave behind stays, as the attempt's.
    pub(super) fn see_guests_off(&mut self) {
        let Setting { handle, site, .. } = self.setting;
        let exited = Vec::from_iter(handle.guests().pids().filter(|guest| spawn::has_exited(*guest)));
        if exited.is_empty() {
            return;
        }
        // Their orphans are claimed while their sessions are still known.
        self.members();
        let attempt_ends = handle.wanted_stop().is_some() || spawn::has_exited(self.leader);
        for guest in exited {
            let used = handle.guests().see_off(guest, attempt_ends);
            site.orphanage.forget_guest(guest);
            self.count_reaped(used.unwrap_or_default());
        }
    }

    fn count_reaped(&mut self, used: Consumption) {
        self.reaped = Consumption { cpu_us: self.reaped.cpu_us + used.cpu_us, ..self.reaped.at_least(used) };
    }

    fn guests(&self) -> Vec<Stat> {
        let pids = Vec::from_iter(self.setting.handle.guests().pids());
        pids.into_iter().filter_map(|guest| processes::find(guest.as_raw_pid())).collect()
    }

    /// Sends a user's signal.
    pub(super) fn pass_on(&mut self, wanted: signals::Signal) {
        let Some(chosen) = Signal::from_named_raw(wanted.number()) else { return };
        if wanted.execs_only {
            return self.setting.handle.guests().programs().for_each(|guest| _ = kill_process_group(guest, chosen));
        }
        match (wanted.main_only, self.setting.task.is_held()) {
            (main_only, false) if self.setting.containers.is_some() => {
                _ = contained::signal(&self.members(), &[chosen], main_only)
            }
            (false, true) if self.setting.containers.is_some() => {
                _ = contained::signal(&self.members(), &[chosen], false)
            }
            (true, false) => _ = kill_process(self.leader, chosen),
            (false, false) => signal(self.leader, &self.members(), &[chosen]),
            // The first process of a held member only keeps its place, and would die of it.
            (true, true) => {}
            (false, true) => {
                let leader = self.leader.as_raw_pid();
                let others = self.members().into_iter().filter(|member| member.pgrp != leader);
                others.for_each(|member| _ = processes::signal(&member, &[chosen]));
            }
        }
    }

    /// Its living orphans. Those that have exited are reaped, as are any that nobody can recognise any more.
    fn orphans(&mut self) -> Vec<Stat> {
        let orphanage = &self.setting.site.orphanage;
        // Bounded, because other tasks may leave orphans faster than this looks.
        let mut own = Vec::new();
        for _ in 0..100 {
            let listed = orphanage.list();
            let enclosed = self.setting.cgroup.filter(|_| !listed.is_empty()).map(Cgroup::members);
            let mut settled = true;
            own.clear();
            for orphan in listed.into_iter().map(processes::find) {
                // One that has gone has left its children, and those were not listed yet.
                let Some(orphan) = orphan else {
                    settled = false;
                    continue;
                };
                let owner = orphanage.owner(&orphan);
                let is_own =
                    owner == Some(self.run) || (owner.is_none() && self.recognises(&orphan, enclosed.as_deref()));
                if has_exited(&orphan) && (is_own || owner.is_none()) {
                    let used = orphanage.reap(&orphan);
                    settled &= used.is_none();
                    if let Some(used) = used.filter(|_| is_own) {
                        self.count_reaped(used);
                    }
                } else if is_own {
                    orphanage.claim(&orphan, self.run);
                    own.push(orphan);
                }
            }
            if settled {
                break;
            }
        }
        own
    }

    /// A container's keeper is left to end by itself. Unless it records the exit, Podman never deletes the cgroups.
    fn is_keeper(&self, process: &Stat) -> bool {
        self.setting.containers.is_some_and(|containers| containers.are_kept_by(process.pid))
    }

    fn recognises(&mut self, orphan: &Stat, enclosed: Option<&[i32]>) -> bool {
        if self.known.contains(&birth(orphan)) || enclosed.is_some_and(|pids| pids.contains(&orphan.pid)) {
            return true;
        }
        if self.is_keeper(orphan) {
            return true;
        }
        if self.unmarked.contains(&birth(orphan)) {
            return false;
        }
        let marked = processes::carries(orphan.pid, &self.setting.marks());
        self.unmarked.extend((marked == Some(false)).then(|| birth(orphan)));
        marked == Some(true)
    }
}

/// Kills what can be found of an attempt without its thread.
pub(super) fn kill_descendants(leader: Pid) {
    signal_descendants(leader, Urgency::Kill.signals());
}

/// Signals an unreaped process that leads a session, with its group and its descendants.
pub(super) fn signal_descendants(leader: Pid, signals: &[Signal]) {
    signal(leader, &with_descendants(processes::find(leader.as_raw_pid()).into_iter().collect()), signals);
}

/// The first process's group is signalled as one, which no fork can outrun. Only its session can join that group.
fn signal(leader: Pid, members: &[Stat], signals: &[Signal]) {
    for signal in signals {
        kill_process_group(leader, *signal).ok();
    }
    for member in members.iter().filter(|member| member.pgrp != leader.as_raw_pid()) {
        processes::signal(member, signals).ok();
    }
}

fn with_descendants(mut found: Vec<Stat>) -> Vec<Stat> {
    let mut next = 0;
    while let Some(parent) = found.get(next) {
        found.extend(if has_exited(parent) { Vec::new() } else { processes::children(parent.pid) });
        next += 1;
    }
    found
}
