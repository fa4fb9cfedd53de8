//! Length-delimited messages over TLS, and the dialler's side of the greeting.

use std::{collections::BTreeMap, fmt::Display, net::IpAddr, time::Duration};

use bytes::Bytes;
use futures_util::{FutureExt, SinkExt, StreamExt, stream::FuturesUnordered};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    io::{ReadHalf, WriteHalf},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_rustls::{TlsAcceptor, TlsStream, rustls::pki_types::ServerName};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use super::{access::Access, tls};
use crate::{
    codec::{MAX_FRAME_BYTES, decode, encode},
    failure::{Failure, FailureKind},
    refuse,
    wire::{Epoch, HELLO_SECONDS, Hello, MAX_HELLO_BYTES, PROTOCOL_VERSION, Welcome},
};

/// The name in every master's certificate. Trust rests on the certificate itself, so addresses may change.
pub const CERTIFICATE_NAME: &str = "allot";
/// Buffers grow with the frames, and most of a large cluster's connections carry only small ones.
const FIRST_BUFFER_BYTES: usize = 512;
/// What is queued is written without a flush from this size on.
const WRITE_BYTES: usize = 8 << 10;
const REDIAL_PAUSE: Duration = Duration::from_millis(250);

/// Both directions of a connection.
pub struct Connection {
    /// Incoming messages.
    pub reader: Reader,
    /// Outgoing messages.
    pub writer: Writer,
}

/// The receiving half.
pub struct Reader(FramedRead<ReadHalf<TlsStream<TcpStream>>, LengthDelimitedCodec>);

/// The sending half.
pub struct Writer(FramedWrite<WriteHalf<TlsStream<TcpStream>>, LengthDelimitedCodec>, Option<IpAddr>);

fn broken(cause: impl Display) -> Failure {
    Failure::new(FailureKind::Unreachable, format!("the connection was lost: {cause}"))
}

impl Reader {
    /// The next message. Safe to cancel. A closed connection is an `Unreachable` failure.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> Result<T, Failure> {
        decode(&self.frame().await?)
    }

    /// Passes each frame on unread, until either connection fails.
    pub async fn forward(&mut self, writer: &mut Writer) -> Failure {
        loop {
            let sent = async { writer.0.send(self.frame().await?).await.map_err(broken) };
            if let Err(failure) = sent.await {
                return failure;
            }
        }
    }

    /// The next frame as it is. Safe to cancel.
    pub async fn frame(&mut self) -> Result<Bytes, Failure> {
        match self.0.next().await {
            Some(Ok(frame)) => Ok(frame.freeze()),
            Some(Err(error))
                if error.get_ref().is_some_and(|inner| inner.is::<tokio_util::codec::LengthDelimitedCodecError>()) =>
            {
                refuse!("a message is past the limit of {} bytes", self.0.decoder().max_frame_length())
            }
            Some(Err(error)) if error.kind() != std::io::ErrorKind::UnexpectedEof => Err(broken(error)),
            _ => Err(broken("the other end closed it")),
        }
    }

    /// The next message, if it has already arrived.
    pub fn try_receive<T: DeserializeOwned>(&mut self) -> Option<Result<T, Failure>> {
        self.receive().now_or_never()
    }

    /// Accepts frames of up to this size. The codec reserves what a header announces, so the cap starts tiny.
    pub fn allow(&mut self, frame_bytes: usize) {
        self.0.decoder_mut().set_max_frame_length(frame_bytes);
    }
}

impl Writer {
    /// The address of this end.
    pub fn local_address(&self) -> Option<IpAddr> {
        self.1
    }

    /// Adds a message to those that the next flush sends.
    pub async fn queue<T: Serialize>(&mut self, message: &T) -> Result<(), Failure> {
        let bytes = encode(message)?;
        if bytes.len() > MAX_FRAME_BYTES {
            refuse!("the message is past the limit of {} MiB", MAX_FRAME_BYTES >> 20);
        }
        self.queue_frame(bytes.into()).await
    }

    /// The same for bytes that are a frame as they are.
    pub async fn queue_frame(&mut self, bytes: Bytes) -> Result<(), Failure> {
        self.0.feed(bytes).await.map_err(broken)
    }

    /// Sends what is queued.
    pub async fn flush(&mut self) -> Result<(), Failure> {
        SinkExt::<Bytes>::flush(&mut self.0).await.map_err(broken)
    }

    /// Sends one message now.
    pub async fn send<T: Serialize>(&mut self, message: &T) -> Result<(), Failure> {
        self.queue(message).await?;
        self.flush().await
    }
}

impl Connection {
    fn new(stream: TlsStream<TcpStream>) -> Self {
        let local = stream.get_ref().0.local_addr().ok().map(|address| address.ip().to_canonical());
        let (read, write) = tokio::io::split(stream);
        let codec = |cap| LengthDelimitedCodec::builder().max_frame_length(cap).new_codec();
        let mut writer = FramedWrite::with_capacity(write, codec(MAX_FRAME_BYTES), FIRST_BUFFER_BYTES);
        writer.set_backpressure_boundary(WRITE_BYTES);
        Self {
            reader: Reader(FramedRead::with_capacity(read, codec(MAX_HELLO_BYTES), FIRST_BUFFER_BYTES)),
            writer: Writer(writer, local),
        }
    }

    /// Dials and greets the first of the access file's masters that answers.
    pub async fn dial(access: &Access, worker: bool) -> Result<Self, Failure> {
        Ok(Self::dial_since(access, worker, None).await?.0)
    }

    /// The same, passing over any master whose epoch is below `seen`. All addresses are tried at once, and those
    /// that fail are tried again while another hangs: a standby is about to take over from that one.
    pub async fn dial_since(access: &Access, worker: bool, seen: Epoch) -> Result<(Self, Epoch), Failure> {
        let hello = &Hello { version: PROTOCOL_VERSION, token: access.token.clone(), worker };
        let attempt = |at: usize, again: bool| async move {
            if again {
                sleep(REDIAL_PAUSE).await;
            }
            let address = &access.masters[at];
            let greeting = Self::greet(address, &access.certificate, hello, seen);
            let greeted = timeout(Duration::from_secs(HELLO_SECONDS / 2), greeting).await;
            (at, greeted.unwrap_or_else(|_| Err(unreachable(address, "it does not answer"))))
        };
        let mut attempts: FuturesUnordered<_> = (0..access.masters.len()).map(|at| attempt(at, false)).collect();
        let mut failures = BTreeMap::new();
        while failures.len() < access.masters.len()
            && let Some((at, greeted)) = attempts.next().await
        {
            match greeted {
                Err(failure) if failure.kind == FailureKind::Unreachable => failures.insert(at, failure.message),
                settled => return settled,
            };
            attempts.push(attempt(at, true));
        }
        if failures.is_empty() {
            refuse!("the access file lists no master");
        }
        Err(Failure::new(FailureKind::Unreachable, Vec::from_iter(failures.into_values()).join(" Also: ")))
    }

    async fn greet(address: &str, certificate: &str, hello: &Hello, seen: Epoch) -> Result<(Self, Epoch), Failure> {
        let mut connection = Self::open(address, certificate).await?;
        connection.writer.send(hello).await?;
        let epoch = connection.reader.receive::<Welcome>().await??;
        if epoch.is_some() && epoch < seen {
            let message = format!(
                "the master at {address} has an older epoch than one that this worker has served, so it was deposed; \
                 if its store was restored from a backup, restart this worker."
            );
            return Err(Failure::new(FailureKind::Unreachable, message));
        }
        connection.reader.allow(MAX_FRAME_BYTES);
        Ok((connection, epoch))
    }

    /// Opens TLS to one address, without greeting.
    pub async fn open(address: &str, certificate: &str) -> Result<Self, Failure> {
        let unusable =
            |error: anyhow::Error| Failure::bad_input(format!("the access file's certificate is unusable: {error}"));
        let connector = tls::connector(certificate).map_err(unusable)?;
        let name = ServerName::try_from(CERTIFICATE_NAME).map_err(|error| unusable(error.into()))?;
        let socket = TcpStream::connect(address).await.map_err(|error| unreachable(address, error))?;
        socket.set_nodelay(true).map_err(broken)?;
        match connector.connect(name, socket).await {
            Ok(stream) => Ok(Self::new(stream.into())),
            Err(error) if error.kind() == std::io::ErrorKind::InvalidData => {
                let message = format!(
                    "{address} is not the master that the access file belongs to ({error}); check the address, or get a new access file"
                );
                Err(Failure::new(FailureKind::Denied, message))
            }
            Err(error) => Err(unreachable(address, error)),
        }
    }
}

fn unreachable(address: &str, cause: impl Display) -> Failure {
    let message = format!("cannot reach the master at {address}: {cause}; is `allot master` running?");
    Failure::new(FailureKind::Unreachable, message)
}

/// The master's side of TLS.
#[derive(Clone)]
pub struct Acceptor(TlsAcceptor);

impl Acceptor {
    /// From a certificate and its key, both PEM.
    pub fn new(certificate: &str, key: &str) -> anyhow::Result<Self> {
        tls::acceptor(certificate, key).map(Self)
    }

    /// Completes the TLS handshake on a new socket.
    pub async fn accept(&self, socket: TcpStream) -> Result<Connection, Failure> {
        self.handshake(socket).await.map(Connection::new)
    }

    /// The same, for another protocol.
    pub async fn handshake(&self, socket: TcpStream) -> Result<TlsStream<TcpStream>, Failure> {
        socket.set_nodelay(true).map_err(broken)?;
        Ok(self.0.accept(socket).await.map_err(broken)?.into())
    }
}
