//! Where HTTP is served, under which names, and what it keeps from one life of the ring to the next.

pub(crate) mod sign_ins;
pub(crate) mod timeline;

use std::net::{IpAddr, SocketAddr, TcpListener};

use allot_common::net::connection::CERTIFICATE_NAME;
use anyhow::Result;
use parking_lot::Mutex;

use self::{sign_ins::SignIns, timeline::UseHistory};

pub(crate) struct Endpoint {
    pub(crate) address: SocketAddr,
    /// What access files and sign-in links give.
    pub(crate) url: String,
    pub(crate) sign_ins: SignIns,
    pub(crate) timeline: Mutex<UseHistory>,
    listener: TcpListener,
    names: Vec<String>,
}

impl Endpoint {
    /// `asked` is the address as `--http` gave it, and `advertised` holds those that access files give.
    pub(crate) fn new(listener: TcpListener, asked: &str, advertised: &[String]) -> Result<Self> {
        let host = |address: &str| address.rsplit_once(':').map_or(address, |(host, _)| host).to_string();
        let address = listener.local_addr()?;
        // With standbys, several machines are advertised.
        let own = nix::unistd::gethostname()?.display().to_string();
        let is_own = |address: &&String| host(address).split('.').next() == own.split('.').next();
        let url = match advertised.iter().find(is_own).or(advertised.first()) {
            _ if address.ip().is_loopback() => format!("http://{address}"),
            Some(first) if address.ip().is_unspecified() => format!("https://{}:{}", host(first), address.port()),
            _ => format!("https://{}:{}", host(asked), address.port()),
        };
        let mut names = vec!["localhost".into(), host(asked)];
        if !address.ip().is_loopback() {
            names.extend([CERTIFICATE_NAME.into(), own]);
            names.extend(advertised.iter().map(|address| host(address)));
        }
        Ok(Self { address, url, sign_ins: SignIns::default(), listener, timeline: Mutex::default(), names })
    }

    /// The listening socket, for the runtime that calls this.
    pub(crate) fn port(&self) -> std::io::Result<tokio::net::TcpListener> {
        tokio::net::TcpListener::from_std(self.listener.try_clone()?)
    }

    /// Off loopback there is only HTTPS.
    pub(crate) fn is_secure(&self) -> bool {
        !self.address.ip().is_loopback()
    }

    /// Whether a `Host` header may name this host. Another name could be a stranger's that now resolves to here.
    pub(crate) fn answers_to(&self, host: &str) -> bool {
        match host.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(ip) => ip.is_loopback() || self.is_secure(),
            Err(_) => self.names.iter().any(|name| name.eq_ignore_ascii_case(host)),
        }
    }
}
