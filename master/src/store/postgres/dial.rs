//! Finding the first of a URL's hosts that will have us. Each address gets its own time, so one that hangs keeps
//! us from no other.

use anyhow::{Result, ensure};
use tokio::{net::lookup_host, time::timeout};
use tokio_postgres::{
    Client, Config,
    config::LoadBalanceHosts,
    error::{DbError, SqlState},
};

use super::{
    errors::{classify, classify_refusal, lost, silent},
    url::{DatabaseHost, Server},
};
use crate::store::database::is_lost;

/// Connects, and runs some statements that set the session up. Also gives the server with only the address that
/// answered, so that further connections wait for no other.
pub(super) async fn dial(server: &Server, settings: &str) -> Result<(Client, Server)> {
    let (mut hosts, mut errors) = (server.hosts.clone(), Vec::new());
    if server.config.get_load_balance_hosts() == LoadBalanceHosts::Random {
        fastrand::shuffle(&mut hosts);
    }
    for host in hosts {
        let found = timeout(server.patience, addresses(host)).await.unwrap_or_else(|_| Err(silent(server.patience)));
        for host in found.map_err(|error| errors.push(error)).unwrap_or_default() {
            match timeout(server.patience, greet(server, &host, settings)).await {
                Ok(Ok(client)) => return Ok((client, Server { hosts: vec![host], ..server.clone() })),
                Ok(Err(error)) => errors.push(error),
                Err(_) => errors.push(silent(server.patience)),
            }
        }
    }
    // A host that refuses us says more than one that is away.
    Err(errors.into_iter().min_by_key(is_lost).unwrap_or_else(|| lost("its name has no address")))
}

async fn addresses(host: DatabaseHost) -> Result<Vec<DatabaseHost>> {
    if host.address.is_some() || host.name.starts_with('/') {
        return Ok(vec![host]);
    }
    let found = lookup_host((&*host.name, host.port)).await.map_err(|error| lost(format!("{host}: {error}")))?;
    Ok(found.map(|found| DatabaseHost { address: Some(found.ip()), ..host.clone() }).collect())
}

async fn greet(server: &Server, host: &DatabaseHost, settings: &str) -> Result<Client> {
    let connect = async |mode| {
        let mut config = Config::clone(&server.config);
        if let Some(address) = host.address {
            config.hostaddr(address);
        }
        config.host(&host.name).port(host.port).ssl_mode(mode).connect(server.tls.connector.clone()).await
    };
    let connected = match (connect(server.tls.mode).await, server.tls.fallback) {
        (Err(first), Some(mode)) if may_be_about_tls(&first) => connect(mode).await.map_err(|second| {
            let got_further = second.as_db_error().is_some() && !may_be_about_tls(&second);
            if got_further { second } else { first }
        }),
        (connected, _) => connected,
    };
    let (client, connection) = connected.map_err(classify_refusal)?;
    let parameter = |name| connection.parameter(name).unwrap_or_default();
    let (version, encoding) = (parameter("server_version"), parameter("server_encoding"));
    let major = version.split(|c: char| !c.is_ascii_digit()).next().and_then(|major| major.parse().ok());
    ensure!(major >= Some(14), "it runs PostgreSQL {version}, and Allot needs 14 or later");
    ensure!(matches!(encoding, "UTF8" | "SQL_ASCII"), "its encoding is {encoding}, and Allot needs UTF8");
    tokio::spawn(connection);
    client.batch_execute(settings).await.map_err(classify)?;
    Ok(client)
}

/// Whether the handshake failed, or `pg_hba.conf` has no line for us. A wrong password is not sent again in the clear.
fn may_be_about_tls(error: &tokio_postgres::Error) -> bool {
    match error.as_db_error().map(DbError::code) {
        Some(code) => *code == SqlState::INVALID_AUTHORIZATION_SPECIFICATION,
        // The library has no other way to tell.
        None => error.to_string().contains("TLS handshake"),
    }
}
