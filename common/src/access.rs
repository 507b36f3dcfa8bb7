//! The addresses of the replay servers, and the credentials that a connection needs.

mod pinned;

use std::fmt;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// One or more replay servers, and the credentials that they share.
#[derive(Clone, Default)]
pub struct Servers {
    pub addresses: Vec<Address>,
    pub token: Option<String>,
    pub tls: Option<Trust>,
}

/// A server's `HOST:PORT`. The host is looked up anew for each connection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address(String);

/// The certificate authorities, or the one key, that a client accepts a server with.
#[derive(Clone)]
pub struct Trust(TlsConnector);

/// A server's certificate chain and key.
#[derive(Clone)]
pub struct Identity(TlsAcceptor);

/// A connection, encrypted or not.
pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// A certificate or key file that could not be loaded.
#[derive(Debug, thiserror::Error)]
#[error("cannot use {} for TLS: {cause}", path.display())]
pub struct TlsFileError {
    path: PathBuf,
    cause: String,
}

impl Servers {
    /// Names one server that asks for no credentials.
    pub fn at(address: impl ToString) -> Self {
        Self { addresses: vec![Address(address.to_string())], ..Self::default() }
    }

    /// Fails with [`io::ErrorKind::InvalidData`] if, and only if, TLS rejects the server.
    pub(crate) async fn dial(&self, address: &Address) -> io::Result<Box<dyn Stream>> {
        let stream = TcpStream::connect(&address.0).await?;
        stream.set_nodelay(true)?;
        let Some(Trust(connector)) = &self.tls else { return Ok(Box::new(stream)) };
        let name = ServerName::try_from(address.host().to_owned())
            .map_err(|cause| io::Error::new(io::ErrorKind::InvalidData, cause))?;
        Ok(Box::new(connector.connect(name, stream).await?))
    }
}

impl Trust {
    pub fn load(path: &Path) -> Result<Self, TlsFileError> {
        let mut roots = RootCertStore::empty();
        for certificate in certificates(path)? {
            roots.add(certificate).map_err(unusable(path))?;
        }
        let config = ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .map_err(unusable(path))?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }
}

impl Identity {
    pub fn load(chain: &Path, key: &Path) -> Result<Self, TlsFileError> {
        let chain = certificates(chain)?;
        let secret = PrivateKeyDer::from_pem_file(key).map_err(unusable(key))?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|config| config.with_no_client_auth().with_single_cert(chain, secret));
        Ok(Self(Arc::new(config.map_err(unusable(key))?).into()))
    }

    pub async fn accept(&self, stream: impl Stream + 'static) -> io::Result<Box<dyn Stream>> {
        Ok(Box::new(self.0.accept(stream).await?))
    }
}

#[expect(deprecated, reason = "the post-quantum provider adds minutes of C to every cold build")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, TlsFileError> {
    let found =
        CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = Some(found.map_err(unusable(path))?).filter(|found| !found.is_empty());
    found.ok_or_else(|| unusable(path)("it holds no PEM certificate"))
}

fn unusable<E: fmt::Display>(path: &Path) -> impl FnOnce(E) -> TlsFileError {
    move |cause| TlsFileError { path: path.to_owned(), cause: cause.to_string() }
}

impl Address {
    fn host(&self) -> &str {
        self.0.rsplit_once(':').map_or("", |(host, _)| host).trim_matches(['[', ']'])
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_host = |host: &str| !host.is_empty() && !host.contains([',', '/', ' ']);
        match text.trim().rsplit_once(':') {
            Some((host, port)) if is_host(host) && port.parse::<u16>().is_ok() => {
                Ok(Self(text.trim().to_owned()))
            }
            _ => Err("expected HOST:PORT, such as 127.0.0.1:7450"),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
