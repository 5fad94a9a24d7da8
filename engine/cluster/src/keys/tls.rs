//! A member's keys, and the connections that they secure.

use std::io;
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use ballista_core::extension::EndpointOverrideFn;
use ballista_core::utils::{GrpcClientConfig, GrpcServerConfig, create_grpc_client_endpoint, create_grpc_server};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, UnixTime};
use rustls::server::WebPkiClientVerifier;
use rustls::{ClientConfig, ClientConnection, RootCertStore, ServerConfig, StreamOwned};
use tokio_rustls::TlsAcceptor;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity, Server, ServerTlsConfig};

pub(super) const AUTHORITY: &str = "ca.pem";
pub(super) const CERTIFICATE: &str = "cert.pem";
pub(super) const KEY: &str = "key.pem";

/// A member that is silent for this long has vanished.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The name in every member's certificate. So one certificate serves all machines, whatever their addresses.
pub(super) const MEMBER: &str = "unmoor-cluster";

pub type Connection = StreamOwned<ClientConnection, TcpStream>;

#[derive(Clone)]
pub struct Keys {
    /// As tonic takes them, for Ballista's ports.
    authority: Certificate,
    identity: Identity,
    /// As rustls does, for a job's client.
    caller: Arc<ClientConfig>,
    listener: Arc<ServerConfig>,
}

impl Keys {
    /// Each is in PEM.
    pub(super) fn parse(authority: &[u8], certificate: &[u8], key: &[u8]) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            certificates(authority).with_context(|| format!("{AUTHORITY} has no certificate"))?,
        );
        let roots = Arc::new(roots);
        let chain = certificates(certificate).with_context(|| format!("{CERTIFICATE} has no certificate"))?;
        // The parser's own error may quote the key.
        let secret = PrivateKeyDer::from_pem_slice(key)
            .ok()
            .with_context(|| format!("{KEY} has no private key"))?;
        #[expect(
            deprecated,
            reason = "it has no post-quantum key exchange, and is the one that tonic is built with"
        )]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let members = WebPkiClientVerifier::builder_with_provider(roots.clone(), ring.clone()).build()?;
        let verified = members.verify_client_cert(&chain[0], &chain[1..], UnixTime::now());
        verified.with_context(|| format!("{AUTHORITY} does not vouch for {CERTIFICATE}"))?;
        let listener = ServerConfig::builder_with_provider(ring.clone()).with_safe_default_protocol_versions()?;
        let listener = listener.with_client_cert_verifier(members);
        let caller = ClientConfig::builder_with_provider(ring).with_safe_default_protocol_versions()?;
        let caller = caller.with_root_certificates(roots);
        Ok(Self {
            authority: Certificate::from_pem(authority),
            identity: Identity::from_pem(certificate, key),
            listener: listener.with_single_cert(chain.clone(), secret.clone_key())?.into(),
            caller: caller.with_client_auth_cert(chain, secret)?.into(),
        })
    }

    pub fn acceptor(&self) -> TlsAcceptor {
        self.listener.clone().into()
    }

    /// Returns once the other side has shown that it is a member.
    pub fn connect(&self, address: SocketAddr) -> io::Result<Connection> {
        let mut socket = TcpStream::connect_timeout(&address, PATIENCE)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(PATIENCE))?;
        socket.set_write_timeout(Some(PATIENCE))?;
        let name = MEMBER.try_into().expect("it is a valid name");
        let mut session = ClientConnection::new(self.caller.clone(), name).map_err(io::Error::other)?;
        session.complete_io(&mut socket)?;
        Ok(StreamOwned::new(session, socket))
    }

    /// Says why a scheduler cannot be reached, as Ballista would not. Returns this end's address.
    pub fn greet(&self, scheduler: &str) -> Result<SocketAddr, String> {
        let reach = || {
            let mut problem = io::Error::other("the name has no address");
            for address in scheduler.to_socket_addrs()? {
                match self.connect(address) {
                    Ok(connection) => return connection.sock.local_addr(),
                    Err(error) if problem.kind() != io::ErrorKind::InvalidData => problem = error,
                    Err(_) => {}
                }
            }
            Err(problem)
        };
        reach().map_err(|error| match error.kind() {
            io::ErrorKind::InvalidData => format!(
                "the scheduler at {scheduler} has other keys, or none: name a copy of its folder with `--keys` ({error})"
            ),
            _ => format!("cannot reach the scheduler at {scheduler}: {error}"),
        })
    }

    pub fn server(&self, config: &GrpcServerConfig) -> Result<Server, tonic::transport::Error> {
        let tls = ServerTlsConfig::new()
            .identity(self.identity.clone())
            .client_ca_root(self.authority.clone());
        create_grpc_server(config).tls_config(tls.timeout(PATIENCE))
    }

    /// For each connection that Ballista makes. It spells most addresses with `http`, so those are made anew.
    pub fn endpoints(&self) -> EndpointOverrideFn {
        let tls = ClientTlsConfig::new()
            .identity(self.identity.clone())
            .ca_certificate(self.authority.clone());
        let tls = tls.domain_name(MEMBER);
        // So a peer whose machine has vanished is missed within half a minute.
        let config = GrpcClientConfig {
            http2_keepalive_interval_seconds: 10,
            ..GrpcClientConfig::default()
        };
        Arc::new(move |plain: Endpoint| {
            let address = plain.uri().authority().ok_or("the address has no host")?;
            Ok(create_grpc_client_endpoint(format!("https://{address}"), Some(&config))?.tls_config(tls.clone())?)
        })
    }
}

fn certificates(pem: &[u8]) -> Option<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_slice_iter(pem)
        .collect::<Result<Vec<_>, _>>()
        .ok()
        .filter(|all| !all.is_empty())
}
