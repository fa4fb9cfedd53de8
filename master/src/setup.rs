//! What a master has for as long as its process lives: its flags, config, sockets and the place of its store.

use std::{net::SocketAddr, path::PathBuf, sync::Arc};

use allot_common::{config::Config, failure::Failure, net::access::check_address, refuse};
use anyhow::Result;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::watch,
};

use crate::{
    clock::Clock,
    credentials::Credentials,
    endpoint::Endpoint,
    objects::Objects,
    options::MasterOptions,
    store::{database::Database, place::Place, postgres::url::StoreUrl},
};

const DEFAULT_HTTP: &str = "127.0.0.1:5002";

/// What stays the same from one life of the ring to the next.
pub(crate) struct Setup {
    pub(crate) options: MasterOptions,
    pub(crate) dir: PathBuf,
    pub(crate) place: Place,
    pub(crate) objects: Objects,
    pub(crate) clock: Clock,
    /// The last config that was accepted.
    pub(crate) config: watch::Sender<Config>,
    pub(crate) listener: TcpListener,
    pub(crate) yacs: Option<TcpListener>,
    pub(crate) http: Option<Arc<Endpoint>>,
    pub(crate) advertised: Vec<String>,
}

impl Setup {
    pub(crate) async fn new(options: MasterOptions, config: Config, dir: PathBuf) -> Result<Self> {
        if options.yacs.is_some_and(|address| !address.ip().is_loopback()) {
            refuse!("--yacs takes requests without a token, so it listens on loopback only, such as 127.0.0.1:5000");
        }
        let server = options.store.as_ref().map(StoreUrl::server).transpose()?;
        let place = server.map_or_else(|| Place::from(&dir), Place::Server);
        let objects = Objects::open(config.files.as_deref(), &dir)?;
        let listener = bind(&options.listen, "--listen").await?;
        let yacs = match options.yacs {
            Some(address) => Some(bind(&address.to_string(), "--yacs").await?),
            None => None,
        };
        let advertised = match (&options.advertise, listener.local_addr()?) {
            (Some(addresses), _) => addresses.clone(),
            (None, local) if local.ip().is_unspecified() => {
                format!("{}:{}", nix::unistd::gethostname()?.display(), local.port())
            }
            (None, local) => local.to_string(),
        };
        check_address(&advertised).map_err(|failure| failure.at("--advertise"))?;
        let advertised: Vec<_> = advertised.split(',').map(String::from).collect();
        let http = bind_http(options.http.as_deref(), &advertised).await?;
        Ok(Self {
            options,
            dir,
            place,
            objects,
            clock: Clock::start(),
            config: watch::Sender::new(config),
            listener,
            yacs,
            http,
            advertised,
        })
    }

    /// The store's certificate and tokens, for access files that list these masters.
    pub(crate) fn credentials(&self, db: &mut dyn Database, masters: Vec<String>) -> Result<Credentials> {
        Credentials::load(db, &self.dir, masters, self.http.as_ref().map(|http| http.url.clone()))
    }
}

async fn bind_http(asked: Option<&str>, advertised: &[String]) -> Result<Option<Arc<Endpoint>>> {
    let address = asked.unwrap_or(DEFAULT_HTTP);
    if address == "off" {
        return Ok(None);
    }
    let listener = match bind(address, "--http").await {
        Err(_) if asked.is_none() => bind("127.0.0.1:0", "--http").await?,
        bound => bound?,
    };
    Ok(Some(Arc::new(Endpoint::new(listener.into_std()?, address, advertised)?)))
}

async fn bind(address: &str, flag: &str) -> Result<TcpListener, Failure> {
    let listen = async {
        let address: SocketAddr =
            tokio::net::lookup_host(address).await?.next().ok_or(std::io::ErrorKind::AddrNotAvailable)?;
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        // After a restart every worker dials at once.
        socket.listen(16_384)
    };
    listen.await.map_err(|error| {
        Failure::bad_input(format!("cannot listen on {address}: {error}; choose another HOST:PORT with {flag}"))
    })
}
