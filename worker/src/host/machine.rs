//! What the machine offers, and how loaded it is.

use std::{env::consts, thread::available_parallelism};

use allot_common::{image::Runtime, offer::Offer, selector::Labels, units::Milli, wire::worker::Load};
use allot_worker_core::time::Uptime;
use sysinfo::{MINIMUM_CPU_UPDATE_INTERVAL, MemoryRefreshKind, ProcessRefreshKind, ProcessesToUpdate, System};

use super::gpus::Gpus;
use crate::options::{WorkerOptions, hostname};

/// What the flags declare, and for the rest what this process may really use.
pub(crate) fn describe(options: &WorkerOptions, gpus: &Gpus, runtimes: &[Runtime], meter: &mut Meter) -> Offer {
    let detected = [("hostname", hostname()), ("os", consts::OS.into()), ("arch", consts::ARCH.into())];
    let detected = detected.into_iter().chain(gpus.model.clone().map(|model| ("gpu_type", model)));
    let mut labels: Labels = detected.map(|(key, value)| (key.into(), value)).collect();
    labels.extend(options.labels.iter().cloned());
    let mut offer = Offer {
        cpus: options.cpus.unwrap_or_else(|| Milli::whole(available_parallelism().map_or(1, usize::from) as u64)),
        mem: options.mem.map_or_else(|| usable_memory(&mut meter.system), |size| size.bytes),
        gpus: gpus.count(),
        labels,
        address: options.address.clone(),
        ..Offer::default()
    };
    offer.capabilities.keep_runtimes(runtimes);
    offer
}

fn usable_memory(system: &mut System) -> u64 {
    let own = sysinfo::Pid::from_u32(std::process::id());
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let limit = system.process(own).and_then(sysinfo::Process::cgroup_limits);
    limit.map_or(u64::MAX, |limit| limit.total_memory).min(system.total_memory())
}

/// Measures load.
pub(crate) struct Meter {
    system: System,
    measured: Uptime,
    cpu_permille: u32,
}

impl Meter {
    pub(crate) fn new(now: Uptime) -> Result<Self, sysinfo::Error> {
        let mut system = System::new()?;
        system.refresh_cpu_usage();
        Ok(Self { system, measured: now, cpu_permille: 0 })
    }

    pub(crate) fn load(&mut self, now: Uptime) -> Load {
        if now >= self.measured + MINIMUM_CPU_UPDATE_INTERVAL {
            self.system.refresh_cpu_usage();
            self.cpu_permille = (self.system.global_cpu_usage() * 10.0) as u32;
            self.measured = now;
        }
        self.system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
        Load { cpu_permille: self.cpu_permille, mem: self.system.used_memory() }
    }
}
