//! Certificates and keys, for a worker and for its clients.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

/// A worker's certificate and key.
pub struct Tls(pub(crate) TlsAcceptor);

impl Tls {
    /// Reads a chain of certificates and its key, both in PEM.
    pub fn read(chain: &Path, key: &Path) -> anyhow::Result<Self> {
        let chain = certificates(chain)?;
        // The parser's error may quote a line of the key.
        let problem = || format!("cannot read a key in PEM from {}", key.display());
        let key = PrivateKeyDer::from_pem_file(key).ok().with_context(problem)?;
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)
            .context("the certificate and the key cannot be used")?;
        Ok(Self(Arc::new(config).into()))
    }
}

/// It trusts the certificates in the file `authority`, or else the public authorities.
pub fn connector(authority: Option<&Path>) -> anyhow::Result<TlsConnector> {
    let mut roots = RootCertStore::empty();
    match authority {
        Some(path) => _ = roots.add_parsable_certificates(certificates(path)?),
        None => roots.extend(webpki_roots::TLS_SERVER_ROOTS.iter().cloned()),
    }
    let config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok(Arc::new(config).into())
}

#[allow(
    deprecated,
    reason = "the other provider adds post-quantum key exchange, and minutes to each install"
)]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let problem = || format!("cannot read a certificate in PEM from {}", path.display());
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let certificates = read.with_context(problem)?;
    ensure!(!certificates.is_empty(), problem());
    Ok(certificates)
}
