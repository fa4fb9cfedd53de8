//! TLS to the database, with libpq's meanings of `sslmode` and `sslrootcert`.

use std::{path::Path, sync::Arc};

use allot_common::{
    failure::Failure,
    net::{files::read_text, tls::provider},
    refuse,
};
use anyhow::ensure;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_rustls::rustls::{
    ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};

use super::parameters::Parameters;

/// Whether and how connections are encrypted.
#[derive(Clone)]
pub(super) struct Tls {
    pub(super) mode: SslMode,
    /// What to try if the server will not talk to us in that mode.
    pub(super) fallback: Option<SslMode>,
    pub(super) connector: MakeRustlsConnect,
}

impl Tls {
    /// Takes its own parameters, and reads the files that they name.
    pub(super) fn new(given: &mut Parameters) -> Result<Self, Failure> {
        let [asked, roots, certificate, key] =
            ["sslmode", "sslrootcert", "sslcert", "sslkey"].map(|name| given.take(name));
        let asked = asked.as_deref().unwrap_or("prefer");
        let (mode, fallback) = match asked {
            "disable" => (SslMode::Disable, None),
            "allow" => (SslMode::Disable, Some(SslMode::Require)),
            // Whoever names certificates to trust should hear of one that fails the check.
            "prefer" => (SslMode::Prefer, roots.is_none().then_some(SslMode::Disable)),
            "verify-ca" | "verify-full" if roots.is_none() => refuse!("sslmode={asked} needs sslrootcert=FILE"),
            "require" | "verify-ca" | "verify-full" => (SslMode::Require, None),
            _ => refuse!("sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
        let verifier = Verifier {
            roots: roots.map(|path| Roots::read(path.as_ref())).transpose()?,
            checks_name: asked == "verify-full",
            algorithms: provider().signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
        let builder = builder.map_err(|error| Failure::bad_input(format!("cannot set up TLS: {error}")))?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match (certificate, key) {
            (None, None) => builder.with_no_client_auth(),
            (Some(certificate), Some(key)) => {
                let (chain, key) = (read_text(certificate.as_ref())?, read_text(key.as_ref())?);
                let identify = || -> anyhow::Result<_> {
                    let chain = CertificateDer::pem_slice_iter(chain.as_bytes()).collect::<Result<_, _>>()?;
                    Ok(builder.with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes())?)?)
                };
                identify().map_err(|error| Failure::bad_input(format!("sslcert and sslkey: {error}")))?
            }
            _ => refuse!("give sslcert and sslkey together"),
        };
        config.alpn_protocols = vec![b"postgresql".into()];
        Ok(Self { mode, fallback, connector: MakeRustlsConnect::new(config) })
    }
}

#[derive(Debug)]
struct Roots {
    certificates: Vec<CertificateDer<'static>>,
    anchors: RootCertStore,
}

impl Roots {
    fn read(path: &Path) -> Result<Self, Failure> {
        if path == "system" {
            refuse!("sslrootcert=system is not supported; name a file, such as /etc/ssl/certs/ca-certificates.crt");
        }
        Self::parse(&read_text(path)?)
            .map_err(|error| Failure::bad_input(format!("sslrootcert {}: {error}", path.display())))
    }

    fn parse(pem: &str) -> anyhow::Result<Self> {
        let certificates = CertificateDer::pem_slice_iter(pem.as_bytes()).collect::<Result<Vec<_>, _>>()?;
        let mut anchors = RootCertStore::empty();
        anchors.add_parsable_certificates(certificates.iter().cloned());
        ensure!(!anchors.is_empty(), "it holds no PEM certificate");
        Ok(Self { certificates, anchors })
    }
}

#[derive(Debug)]
struct Verifier {
    /// Without any, the connection is encrypted and the server is taken at its word.
    roots: Option<Roots>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let parsed = ParsedCertificate::try_from(certificate)?;
        // A self-signed certificate is usually marked as an authority, which rustls refuses at the end of a chain.
        if let Some(roots) = self.roots.as_ref().filter(|roots| !roots.certificates.contains(certificate)) {
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                &roots.anchors,
                intermediates,
                now,
                self.algorithms.all,
            )?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
