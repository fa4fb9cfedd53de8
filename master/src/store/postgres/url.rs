//! A PostgreSQL URL, whose password is never shown.

use std::{convert::Infallible, fmt, net::IpAddr, str::FromStr, time::Duration};

use allot_common::{failure::Failure, refuse};
use tokio_postgres::{Config, config::TargetSessionAttrs};

use super::{parameters::Parameters, tls::Tls};

/// Where distributions put the server's socket.
const DEFAULT_HOST: &str = "/var/run/postgresql";
const DEFAULT_PORT: u16 = 5432;
const DEFAULT_PATIENCE: Duration = Duration::from_secs(5);
/// A connection to a machine that has vanished lives on for 10 seconds.
const DEFAULTS: [(&str, &str); 3] =
    [("application_name", "allot"), ("tcp_user_timeout", "10000"), ("keepalives_idle", "10")];
/// Parameters that cannot be set here, with the values that ask for what is done anyway.
const FIXED: [(&str, &[&str]); 7] = [
    ("client_encoding", &["UTF8", "UTF-8", "auto"]),
    ("gssencmode", &["disable", "prefer"]),
    ("requiressl", &["0"]),
    ("sslcompression", &["0"]),
    ("sslsni", &["1"]),
    ("ssl_min_protocol_version", &["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]),
    ("ssl_max_protocol_version", &["TLSv1.3"]),
];

/// The value of `--store`. It is checked after the command line, whose errors repeat the value.
#[derive(Clone)]
pub struct StoreUrl(String);

impl FromStr for StoreUrl {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(Self(text.into()))
    }
}

impl fmt::Debug for StoreUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("StoreUrl(..)")
    }
}

/// How to reach a PostgreSQL store. It is displayed without its password.
#[derive(Clone)]
pub struct Server {
    /// What is the same for all hosts.
    pub(super) config: Box<Config>,
    pub(super) hosts: Vec<DatabaseHost>,
    pub(super) tls: Tls,
    /// How long one address has to let us in.
    pub(super) patience: Duration,
}

/// One of the hosts that a URL lists.
#[derive(Clone)]
pub(super) struct DatabaseHost {
    /// What its certificate must name, or the folder of its socket.
    pub(super) name: String,
    /// Where to dial, if the name is not to be looked up.
    pub(super) address: Option<IpAddr>,
    pub(super) port: u16,
}

impl StoreUrl {
    /// Checks the URL, and reads the certificates that it names.
    pub fn server(&self) -> Result<Server, Failure> {
        parse(&self.0).map_err(|failure| failure.at("--store"))
    }
}

fn parse(url: &str) -> Result<Server, Failure> {
    let mut given = Parameters::parse(url)?;
    let (hosts, tls) = (hosts(&mut given)?, Tls::new(&mut given)?);
    for (name, harmless) in FIXED {
        if given.take(name).is_some_and(|value| !harmless.iter().any(|known| known.eq_ignore_ascii_case(&value))) {
            refuse!("{name} can only be {}", harmless.join(" or "));
        }
    }
    for (theirs, ours) in
        [("keepalives_count", "keepalives_retries"), ("fallback_application_name", "application_name")]
    {
        given.take(theirs).inspect(|value| given.set_default(ours, value));
    }
    match given.take("target_session_attrs").as_deref() {
        Some("primary") => given.set_default("target_session_attrs", "read-write"),
        Some("standby") => given.set_default("target_session_attrs", "read-only"),
        Some(other) => given.set_default("target_session_attrs", other),
        None => {}
    }
    let patience = match given.take("connect_timeout").map(|seconds| seconds.parse::<i32>()) {
        None => DEFAULT_PATIENCE,
        Some(Ok(..=0)) => Duration::MAX,
        Some(Ok(seconds)) => Duration::from_secs(seconds.unsigned_abs().into()),
        Some(Err(_)) => refuse!("connect_timeout is a whole number of seconds"),
    };
    DEFAULTS.into_iter().for_each(|(name, value)| given.set_default(name, value));
    let password = given.take_bytes("password");
    let mut config = Config::from_str(&given.to_url())
        .map_err(|error| Failure::bad_input(format!("{:#}", anyhow::Error::from(error))))?;
    if let Some(password) = password {
        config.password(password);
    }
    Ok(Server { config: config.into(), hosts, tls, patience })
}

fn hosts(given: &mut Parameters) -> Result<Vec<DatabaseHost>, Failure> {
    let [names, addresses, ports] = ["host", "hostaddr", "port"].map(|name| given.take_list(name));
    let count = names.len().max(addresses.len()).max(1);
    if ![0, count].contains(&names.len()) || ![0, count].contains(&addresses.len()) {
        refuse!("host and hostaddr must list as many as each other");
    }
    if ![0, 1, count].contains(&ports.len()) {
        refuse!("give one port, or one for each host");
    }
    let host = |place: usize| {
        let [name, address, port] =
            [&names, &addresses, &ports].map(|list| list.get(place).or(list.first()).filter(|text| !text.is_empty()));
        let invalid = |name| Failure::bad_input(format!("invalid value for option `{name}`"));
        Ok(DatabaseHost {
            name: name.or(address).map_or(DEFAULT_HOST, String::as_str).into(),
            address: address.map(|address| address.parse()).transpose().map_err(|_| invalid("hostaddr"))?,
            port: port.map_or(Ok(DEFAULT_PORT), |port| port.parse()).map_err(|_| invalid("port"))?,
        })
    };
    (0..count).map(host).collect()
}

impl Server {
    /// The same, passing over replicas: a lock on one of those would keep nobody out.
    pub(super) fn primary(&self) -> Self {
        let mut server = self.clone();
        server.config.target_session_attrs(TargetSessionAttrs::ReadWrite);
        server
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let hosts = Vec::from_iter(self.hosts.iter().map(DatabaseHost::to_string)).join(",");
        let user = self.config.get_user().map(|user| format!("{user}@")).unwrap_or_default();
        write!(f, "postgresql://{user}{hosts}/{}", self.config.get_dbname().unwrap_or_default())
    }
}

impl fmt::Display for DatabaseHost {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { name, port, .. } = self;
        if name.contains(':') { write!(f, "[{name}]:{port}") } else { write!(f, "{name}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(url: &str) -> String {
        parse(url).map_or_else(|failure| failure.message, |server| server.to_string())
    }

    #[test]
    fn urls_mean_what_they_do_to_libpq() {
        for (url, expected) in [
            ("db/allot?port=6000", "db:6000/allot"),
            ("db:1/allot?port=6000&host=other", "other:6000/allot"),
            ("/allot?host=a,b", "a:5432,b:5432/allot"),
            ("/allot?host=a%2Cb&port=1,2", "a:1,b:2/allot"),
            ("a,b/allot?port=1", "a:1,b:1/allot"),
            ("a:1,b,[::1]:3/allot", "a:1,b:5432,[::1]:3/allot"),
            ("/allot?hostaddr=127.0.0.1,::1", "127.0.0.1:5432,[::1]:5432/allot"),
            (":6000", "/var/run/postgresql:6000/"),
            ("%2Frun%2Fdb/a%20b", "/run/db:5432/a b"),
            ("ann@db/x?user=bob@corp&dbname=allot", "bob@corp@db:5432/allot"),
            ("db/allot?ssl=true&gssencmode=disable&client_encoding=utf8&target_session_attrs=primary", "db:5432/allot"),
            ("db/allot?sslmode=allow&sslrootcert=&connect_timeout=0&", "db:5432/allot"),
        ] {
            assert_eq!(shown(&format!("postgresql://{url}")), format!("postgresql://{expected}"));
        }
        let config = parse("postgres://db?keepalives_count=3&fallback_application_name=x&password=%ff").unwrap().config;
        assert_eq!(
            (config.get_keepalives_retries(), config.get_application_name(), config.get_password()),
            (Some(3), Some("x"), Some(&[0xff][..]))
        );
    }

    #[test]
    fn what_cannot_be_done_is_refused_by_name() {
        for (query, expected) in [
            ("gssencmode=require", "gssencmode can only be disable or prefer"),
            ("port=1,2", "give one port, or one for each host"),
            ("hostaddr=::1,::1", "host and hostaddr must list as many as each other"),
            ("hostaddr=db", "invalid value for option `hostaddr`"),
            ("sslcert=a.pem", "give sslcert and sslkey together"),
        ] {
            assert_eq!(shown(&format!("postgresql://db/allot?{query}")), expected);
        }
    }

    #[test]
    fn the_password_is_never_shown() {
        for (url, expected) in [
            ("postgres://ann:hunter2@db/allot", "postgresql://ann@db:5432/allot"),
            ("postgresql://a:1,b:2/allot?password=hunter2&sslmode=require", "postgresql://a:1,b:2/allot"),
            ("postgres://ann:x@hunter2@db/allot", "write @ as %40"),
            ("postgres://ann:x/hunter2@db/allot", "write @ as %40"),
            ("postgres://ann:1/x?hunter2@db/allot", "write @ as %40"),
            ("postgres://ann:x?hunter2@db/allot", "postgresql://ann@db:5432/allot"),
            ("postgres://db/allot?password=hunter2@x", "postgresql://db:5432/allot"),
            ("postgres://ann:hunter2", "invalid value for option `port`"),
            ("mysql://ann:hunter2@db/allot", "give a URL such as"),
            ("host=db password=hunter2", "give a URL such as"),
            ("postgres://ann:hunter2@/allot", "postgresql://ann@/var/run/postgresql:5432/allot"),
            ("postgres://ann:hunter2@db/allot?service=a", "unknown option `service`"),
            ("postgres://ann:hunter2@db/allot?sslmode=maybe", "sslmode must be"),
            ("postgres://ann:hunter2@db/allot?sslmode=verify-full", "needs sslrootcert"),
            ("postgres://ann:hunter2@db/allot?sslrootcert=/no%20such", "cannot read /no such"),
        ] {
            let url = StoreUrl(url.into());
            let shown = url.server().map_or_else(|failure| failure.message, |server| server.to_string());
            assert!(shown.contains(expected), "{shown}");
            assert!(!format!("{shown} {url:?}").contains("hunter2"), "{shown}");
        }
    }
}
