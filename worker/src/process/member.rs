//! An attempt that is a member of a gang: waiting for the others, and what its processes are told of them.

use std::{
    ffi::OsString,
    io::{self, Write},
    net::{Ipv4Addr, TcpListener},
    time::Duration,
};

use allot_common::{ids::AttemptId, wire::worker::Seat};
use allot_worker_core::executor::Progress;
use tempfile::TempPath;

use super::{handle::Handle, output::Pump, site::Site};

/// What a member runs that only holds its room. While it is stopped, only the end of the attempt reaches it.
pub(super) const PLACEHOLDER: [&str; 4] = ["/bin/sh", "-c", "while :; do kill -STOP $$; done", "allot-held-for-rank-0"];

pub(super) struct Member<'a> {
    seat: &'a Seat,
    hostfile: TempPath,
}

impl<'a> Member<'a> {
    /// Writes the host file for the caller's user. It names a member once for each core, which every MPI reads alike.
    pub(super) fn new(seat: &'a Seat) -> Result<Self, String> {
        let lines =
            seat.peers.iter().map(|peer| format!("{}\n", peer.address).repeat(peer.cpus.0.div_ceil(1000) as usize));
        let made = tempfile::Builder::new().prefix("allot-").suffix(".hosts").tempfile();
        made.and_then(|mut file| file.write_all(String::from_iter(lines).as_bytes()).map(|()| file.into_temp_path()))
            .map(|hostfile| Self { seat, hostfile })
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
            pump.turn(None, Duration::from_secs(60));
        }
        Ok(())
    }

    /// The port is not known yet to a `--setup`.
    pub(super) fn variables(&self, port: Option<u16>) -> Vec<(&'static str, OsString)> {
        let Seat { rank, peers, .. } = self.seat;
        let hosts = Vec::from_iter(peers.iter().map(|peer| peer.address.as_str()));
        let values: [(&[&str], Option<OsString>); 6] = [
            (&["ALLOT_RANK", "PET_NODE_RANK"], Some(rank.to_string().into())),
            (&["ALLOT_NODES", "PET_NNODES"], Some(peers.len().to_string().into())),
            (&["ALLOT_HOSTS"], Some(hosts.join(",").into())),
            (&["PET_MASTER_ADDR"], hosts.first().map(Into::into)),
            (&["ALLOT_PORT", "PET_MASTER_PORT"], port.map(|port| port.to_string().into())),
            (&["ALLOT_HOSTFILE"], Some(self.hostfile.as_os_str().into())),
        ];
        let named = values
            .into_iter()
            .flat_map(|(names, value)| names.iter().filter_map(move |name| Some((*name, value.clone()?))));
        named.collect()
    }
}
