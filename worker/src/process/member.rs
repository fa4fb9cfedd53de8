//! An attempt that is a member of a gang: waiting for the others, and what its processes are told of them.

use std::{
    env,
    ffi::OsString,
    io,
    net::{Ipv4Addr, TcpListener, ToSocketAddrs},
    path::PathBuf,
    time::Duration,
};

use allot_common::{ids::AttemptId, wire::worker::Seat};
use allot_worker_core::executor::Progress;
use nix::{ifaddrs::getifaddrs, sys::socket::SockaddrStorage};
use tempfile::TempPath;

use super::{handle::Handle, output::Pump, site::Site, task_files};

/// What a member runs that only holds its room. While it is stopped, only the end of the attempt reaches it.
pub(super) const PLACEHOLDER: [&str; 4] = ["/bin/sh", "-c", "while :; do kill -STOP $$; done", "allot-held-for-rank-0"];

pub(super) struct Member<'a> {
    seat: &'a Seat,
    pub(super) hostfile: TempPath,
    /// The `allot` program beside the worker's own.
    allot: PathBuf,
    interface: Option<String>,
}

impl<'a> Member<'a> {
    /// Writes the host file for the caller's user. It names a member once for each core, which every MPI reads alike.
    pub(super) fn new(site: &Site, seat: &'a Seat) -> Result<Self, String> {
        let lines =
            seat.peers.iter().map(|peer| format!("{}\n", peer.address).repeat(peer.cpus.0.div_ceil(1000) as usize));
        let allot = own_program().map_err(|error| format!("cannot find the worker's program: {error}"))?;
        let interface = seat.peers.get(seat.rank as usize).and_then(|own| interface_of(&own.address));
        task_files::write(site.identity, ".hosts", &String::from_iter(lines))
            .map(|hostfile| Self { seat, hostfile, allot, interface })
            .map_err(|error| format!("cannot write the gang's host file: {error}; check the worker's TMPDIR"))
    }

    /// Says that it is staged, and waits until all are or it is stopped. Rank 0 keeps its port free meanwhile.
    pub(super) fn await_the_others(
        &self,
        attempt: AttemptId,
        site: &Site,
        handle: &Handle,
        pump: &mut Pump,
    ) -> io::Result<()> {
        let listener = (self.seat.rank == 0).then(|| TcpListener::bind((Ipv4Addr::UNSPECIFIED, 0))).transpose()?;
        let address = listener.as_ref().map(TcpListener::local_addr).transpose()?;
        (site.tell)(Progress::Staged(attempt, address.map_or(0, |address| address.port())));
        while handle.port().is_none() && handle.wanted_stop().is_none() {
            pump.turn(&[], Duration::from_secs(60));
        }
        Ok(())
    }

    /// The port is not known yet to a `--setup`.
    pub(super) fn variables(&self, port: Option<u16>) -> Vec<(&'static str, OsString)> {
        let Seat { rank, peers, .. } = self.seat;
        let hosts = Vec::from_iter(peers.iter().map(|peer| peer.address.as_str()));
        let text = |text: &str| Some(OsString::from(text));
        let values: [(&[&str], Option<OsString>); _] = [
            (&["ALLOT_RANK", "PET_NODE_RANK"], text(&rank.to_string())),
            (&["ALLOT_NODES", "PET_NNODES"], text(&peers.len().to_string())),
            (&["ALLOT_HOSTS"], text(&hosts.join(","))),
            (&["ALLOT_PORT", "PET_MASTER_PORT"], port.map(|port| port.to_string().into())),
            (&["PET_MASTER_ADDR"], hosts.first().map(Into::into)),
            (&["GLOO_SOCKET_IFNAME"], env::var_os("GLOO_SOCKET_IFNAME").or(self.interface.as_ref().map(Into::into))),
            // What follows is for Open MPI 4 (OMPI), Open MPI 5 (PRTE) and MPICH (HYDRA).
            (
                &[
                    "ALLOT_HOSTFILE",
                    "OMPI_MCA_orte_default_hostfile",
                    "PRTE_MCA_prte_default_hostfile",
                    "HYDRA_HOST_FILE",
                ],
                Some(self.hostfile.as_os_str().into()),
            ),
            (&["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"], text(&format!("{} rsh", self.allot.display()))),
            (&["HYDRA_LAUNCHER_EXEC"], Some(self.allot.as_os_str().into())),
            (&["HYDRA_LAUNCHER", "HYDRA_LAUNCHER_EXTRA_ARGS"], text("rsh")),
            // Each gang on a node would otherwise bind its ranks to the same first cores.
            (&["OMPI_MCA_hwloc_base_binding_policy", "PRTE_MCA_hwloc_default_binding_policy"], text("none")),
        ];
        let named = values
            .into_iter()
            .flat_map(|(names, value)| names.iter().filter_map(move |name| Some((*name, value.clone()?))));
        named.collect()
    }
}

/// The `allot` program beside the worker's own.
pub(super) fn own_program() -> io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("allot"))
}

/// The network interface that has an address. PyTorch's Gloo would go by the host's name, which often means loopback.
fn interface_of(address: &str) -> Option<String> {
    let own = Vec::from_iter((address, 0).to_socket_addrs().ok()?.map(|own| own.ip()));
    let has = |it: &SockaddrStorage| {
        let (v4, v6) = (it.as_sockaddr_in().map(|it| it.ip().into()), it.as_sockaddr_in6().map(|it| it.ip().into()));
        v4.or(v6).is_some_and(|ip| own.contains(&ip))
    };
    getifaddrs().ok()?.find(|interface| interface.address.as_ref().is_some_and(has)).map(|found| found.interface_name)
}
