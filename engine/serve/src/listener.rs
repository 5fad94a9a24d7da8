//! Where a worker listens, and who may connect.

use std::fs;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustix::fs::Mode;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use crate::secrets::Token;
use crate::tls::Tls;

/// For a handshake, and for a request's headers. A connection that is idle for so long is closed too.
const TIME_TO_SPEAK: Duration = Duration::from_secs(10);

/// A socket that is bound, and takes no connection yet.
pub struct Listener {
    socket: Socket,
    pub(crate) token: Option<Token>,
}

enum Socket {
    Unix(std::os::unix::net::UnixListener, SocketFile),
    Tcp(std::net::TcpListener, Option<Tls>),
}

/// Removes the file when it is dropped.
struct SocketFile(PathBuf);

/// A connection of any kind.
pub(crate) trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

enum Accepting {
    Unix(UnixListener),
    Tcp(TcpListener),
}

impl Listener {
    /// A socket that only this user can open. Call it while no other thread makes files.
    pub fn unix(path: &Path) -> anyhow::Result<Self> {
        make_room(path)?;
        let usual = rustix::process::umask(Mode::from_raw_mode(0o177));
        let bound = std::os::unix::net::UnixListener::bind(path);
        rustix::process::umask(usual);
        let socket = bound.with_context(|| format!("cannot listen on {}", path.display()))?;
        Ok(Self {
            socket: Socket::Unix(socket, SocketFile(std::path::absolute(path)?)),
            token: None,
        })
    }

    /// A port that takes only requests with this `token`.
    pub fn tcp(address: SocketAddr, token: Token, tls: Option<Tls>) -> anyhow::Result<Self> {
        ensure!(
            tls.is_some() || address.ip().is_loopback(),
            "{address} is beyond loopback, where the token and the jobs' passwords need TLS: give `--tls-cert` and `--tls-key`"
        );
        let socket = std::net::TcpListener::bind(address).with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self {
            socket: Socket::Tcp(socket, tls),
            token: Some(token),
        })
    }

    /// What a client is given to reach it.
    pub fn address(&self) -> io::Result<String> {
        Ok(match &self.socket {
            Socket::Unix(_, file) => file.0.display().to_string(),
            Socket::Tcp(socket, None) => format!("http://{}", socket.local_addr()?),
            Socket::Tcp(socket, Some(_)) => format!("https://{}", socket.local_addr()?),
        })
    }

    /// Serves connections until it is dropped. One past `max_connections` is closed at once.
    pub(crate) async fn serve(self, router: Router, max_connections: usize, all: &GracefulShutdown) -> io::Result<()> {
        let (socket, tls, _file) = match self.socket {
            Socket::Unix(socket, file) => {
                socket.set_nonblocking(true)?;
                (Accepting::Unix(UnixListener::from_std(socket)?), None, Some(file))
            }
            Socket::Tcp(socket, tls) => {
                socket.set_nonblocking(true)?;
                (
                    Accepting::Tcp(TcpListener::from_std(socket)?),
                    tls.map(|tls| tls.0),
                    None,
                )
            }
        };
        let room = Arc::new(Semaphore::new(max_connections));
        loop {
            let stream = socket.accept().await;
            let Ok(place) = room.clone().try_acquire_owned() else {
                continue;
            };
            let serving = converse(stream, tls.clone(), router.clone(), all.watcher());
            tokio::spawn(async move {
                serving.await;
                drop(place);
            });
        }
    }
}

impl Accepting {
    async fn accept(&self) -> Box<dyn Stream> {
        loop {
            match self.try_accept().await {
                Ok(stream) => return stream,
                // The descriptors may be short for a moment.
                Err(error) => tracing::warn!("a connection could not be accepted: {error}"),
            }
            sleep(Duration::from_millis(100)).await;
        }
    }

    async fn try_accept(&self) -> io::Result<Box<dyn Stream>> {
        match self {
            Self::Unix(socket) => Ok(Box::new(socket.accept().await?.0)),
            Self::Tcp(socket) => {
                let (stream, _) = socket.accept().await?;
                stream.set_nodelay(true)?;
                Ok(Box::new(stream))
            }
        }
    }
}

/// A client that breaks off is no event for the worker.
async fn converse(mut stream: Box<dyn Stream>, tls: Option<TlsAcceptor>, router: Router, watcher: Watcher) {
    if let Some(tls) = tls {
        let Ok(Ok(secured)) = timeout(TIME_TO_SPEAK, tls.accept(stream)).await else {
            return;
        };
        stream = Box::new(secured);
    }
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(TIME_TO_SPEAK)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(router));
    _ = watcher.watch(connection).await;
}

/// Removes the socket that a killed worker has left, and nothing else.
fn make_room(path: &Path) -> anyhow::Result<()> {
    let Ok(status) = path.symlink_metadata() else {
        return Ok(());
    };
    let name = path.display();
    ensure!(status.file_type().is_socket(), "{name} exists, and is no socket");
    match std::os::unix::net::UnixStream::connect(path) {
        Ok(_) => bail!("a worker is listening on {name} already"),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => Ok(fs::remove_file(path)?),
        Err(error) => Err(error).with_context(|| format!("cannot take over {name}")),
    }
}

impl Drop for SocketFile {
    fn drop(&mut self) {
        _ = fs::remove_file(&self.0);
    }
}
