//! Starting masters and workers as child processes that never outlive this one.

use std::{
    env, io,
    net::IpAddr,
    os::unix::process::CommandExt,
    process::{Command, Stdio},
};

use allot_common::{config::WorkerConfig, net::access::Location};
use nix::{
    sys::{
        prctl::set_pdeathsig,
        signal::{SigHandler, Signal, kill, signal},
    },
    unistd::{Pid, gethostname, getpid, getppid},
};

/// This program again, with these arguments, looking for the master at `location` and nowhere else.
pub(crate) fn allot(arguments: &[String], location: &Location) -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.args(arguments).env_remove("ALLOT_DIR").env_remove("ALLOT_ACCESS").env_remove("ALLOT_STORE");
    for (flag, path) in [("--dir", &location.dir), ("--access", &location.access)] {
        if let Some(path) = path {
            command.arg(flag).arg(std::path::absolute(path)?);
        }
    }
    command.args(location.master.iter().map(|master| format!("--master={master}")));
    // In a group of its own it misses the terminal's Ctrl-C, so that the parent decides the order of stopping.
    command.process_group(0).stdin(Stdio::null()).stdout(Stdio::null());
    tie_to_parent(&mut command);
    Ok(command)
}

/// Has the kernel send the child SIGTERM when its parent dies, even of SIGKILL. The kernel watches the thread
/// that spawned it, so spawn from the main one.
#[expect(unsafe_code, reason = "the parent-death signal can only be set between fork and exec")]
pub(crate) fn tie_to_parent(command: &mut Command) {
    let parent = getpid();
    let tie = move || {
        set_pdeathsig(Signal::SIGTERM)?;
        if getppid() == parent { Ok(()) } else { Err(nix::Error::ESRCH.into()) }
    };
    // SAFETY: `tie` makes two system calls, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(tie) };
}

/// Has the child ignore Ctrl-C and a hang-up. In a process group of its own it would miss them too, but could not
/// ask for a password.
#[expect(unsafe_code, reason = "only an ignored signal stays so across exec, and the parent must not ignore these")]
pub(crate) fn shield_from_terminal(command: &mut Command) {
    // SAFETY: ignoring a signal installs no handler, and is one system call that neither allocates nor takes a lock.
    unsafe {
        command.pre_exec(|| {
            Ok([Signal::SIGINT, Signal::SIGHUP]
                .into_iter()
                .try_for_each(|one| signal(one, SigHandler::SigIgn).map(drop))?)
        })
    };
}

/// Asks a child that has not been waited for to stop cleanly.
pub(crate) fn terminate(pid: u32) {
    // It fails only if the child has ended already.
    kill(Pid::from_raw(pid as i32), Signal::SIGTERM).ok();
}

/// The arguments of `allot` that start the worker of one config entry.
pub(crate) fn worker_arguments(worker: &WorkerConfig) -> Vec<String> {
    let mut flags = vec![("--name", worker.worker_id.clone())];
    flags.extend(worker.slots.map(|slots| ("--cpus", slots.to_string())));
    flags.extend(worker.mem.map(|mem| ("--mem", mem.bytes.to_string())));
    flags.extend(worker.gpus.map(|gpus| ("--gpus", gpus.to_string())));
    flags.extend(worker.address.clone().map(|address| ("--address", address)));
    flags.extend(worker.labels.iter().map(|(key, value)| ("--label", format!("{key}={value}"))));
    let words = flags.into_iter().flat_map(|(flag, value)| match value.starts_with('-') {
        true => vec![format!("{flag}={value}")],
        false => vec![flag.into(), value],
    });
    ["worker".into()].into_iter().chain(words).collect()
}

/// The host of an entry that is for another machine.
pub(crate) fn remote_host(worker: &WorkerConfig) -> Option<&str> {
    let is_this_machine = |host: &str| gethostname().is_ok_and(|name| name.eq_ignore_ascii_case(host));
    worker.host.as_deref().filter(|host| !host.is_empty() && !is_loopback(host) && !is_this_machine(host))
}

/// Whether a host name or address means whichever machine it is used on.
pub(crate) fn is_loopback(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_other_machines_are_remote() {
        let own = gethostname().unwrap().into_string().unwrap();
        let cases = [("localhost", false), ("127.0.0.7", false), ("::1", false), (&own, false), ("a.example", true)];
        for (host, remote) in cases {
            let worker = WorkerConfig { host: Some(host.into()), ..WorkerConfig::default() };
            assert_eq!(remote_host(&worker).is_some(), remote, "{host}");
        }
    }
}
