//! Fetches a page over TLS, with the default provider of cryptography.

use std::net::TcpStream;
use std::sync::{Arc, LazyLock};

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};
use unmoor_crates::{Outcome, PAGE, Web};

unmoor_spi::connector!(name = "rustls");
unmoor_spi::exercise!(work);

static TLS: LazyLock<Arc<ClientConfig>> = LazyLock::new(|| Arc::new(configure().unwrap()));

fn configure() -> Outcome<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add(CertificateDer::from_pem_file(Web::find()?.authority)?)?;
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

fn work() -> Outcome {
    let socket = TcpStream::connect(Web::find()?.address)?;
    socket.set_nodelay(true)?;
    let connection = ClientConnection::new(Arc::clone(&TLS), "localhost".try_into()?)?;
    assert_eq!(unmoor_crates::get(StreamOwned::new(connection, socket))?, PAGE);
    Ok(())
}
