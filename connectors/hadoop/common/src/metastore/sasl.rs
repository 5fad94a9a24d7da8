//! Thrift's SASL transport, with the GSSAPI mechanism of RFC 4752.

use std::io::{Error, ErrorKind, Result};
use std::sync::Mutex;
use std::time::Duration;

use futures_lite::future;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use unmoor_gssapi::Context;
use volo::net::Address;
use volo::net::conn::{ConnStream, OwnedReadHalf, OwnedWriteHalf};
use volo::net::dial::MakeTransport;

use crate::lock::lock;
use crate::site::{Protection, Security, login_failure};

const START: u8 = 1;
const OK: u8 = 2;
const COMPLETE: u8 = 5;

/// Wrapped, it fits the 64 KiB that Java's SASL asks for.
const PIECE: usize = 32 << 10;
/// A server sends each answer as one frame, and this is Hive's own limit for it.
const MAX_FRAME: u32 = i32::MAX as u32;
/// Before a server has proved itself.
const MAX_TOKEN: u32 = 64 << 10;

/// Makes connections that are logged in.
#[derive(Clone)]
pub struct Sasl(pub Security);

impl MakeTransport for Sasl {
    type ReadHalf = OwnedReadHalf;
    type WriteHalf = OwnedWriteHalf;

    async fn make_transport(&self, address: Address) -> Result<(Self::ReadHalf, Self::WriteHalf)> {
        let mut server = TcpStream::connect(address.ip_addr().ok_or(ErrorKind::Unsupported)?).await?;
        server.set_nodelay(true)?;
        let mut context = self.log_in(&mut server).await?;
        let protection = self.agree(&mut server, &mut context).await?;
        // The Thrift client wants a socket.
        let (ours, theirs) = UnixStream::pair()?;
        tokio::spawn(async move {
            // The client sees only that its connection has ended.
            match relay(ours, server, Mutex::new(context), protection).await {
                Err(error) if error.kind() == ErrorKind::Other => {
                    tracing::warn!("the metastore at {address} is cut off: {error}")
                }
                _ => {}
            }
        });
        Ok(ConnStream::from(theirs).into_split())
    }

    // The caller has one limit for the whole of a request.
    fn set_connect_timeout(&mut self, _: Option<Duration>) {}
    fn set_read_timeout(&mut self, _: Option<Duration>) {}
    fn set_write_timeout(&mut self, _: Option<Duration>) {}
}

impl Sasl {
    async fn log_in(&self, server: &mut TcpStream) -> Result<Context> {
        let Security { login, service, .. } = self.0.clone();
        let started = tokio::task::spawn_blocking(move || {
            Context::start(&login, &service).map_err(|error| Error::other(login_failure(&login, error)))
        });
        let (mut context, mut token) = started.await??;
        say(server, START, b"GSSAPI").await?;
        while !context.is_established() {
            say(server, OK, &token).await?;
            token = context.answer(&self.hear(server).await?)?;
        }
        say(server, OK, &token).await.map(|()| context)
    }

    /// Takes the strongest protection on offer.
    async fn agree(&self, server: &mut TcpStream, context: &mut Context) -> Result<Protection> {
        let offered = context.unwrap(self.hear(server).await?, false)?.first().copied().unwrap_or_default();
        let best = Protection::ALL.into_iter().rfind(|one| offered & *one as u8 != 0);
        let best = best.filter(|best| *best >= self.0.at_least).ok_or_else(|| {
            let (best, wanted) = (best.map_or("nothing".to_owned(), Protection::name), self.0.at_least.name());
            Error::other(format!("it offers {best}, and hadoop.rpc.protection asks for {wanted}"))
        })?;
        let size = if best == Protection::Authentication { 0 } else { u8::MAX };
        say(server, COMPLETE, &context.wrap(&[best as u8, size, size, size], false)?).await?;
        self.hear(server).await.map(|_| best)
    }

    async fn hear(&self, server: &mut TcpStream) -> Result<Vec<u8>> {
        let not_sasl = || Error::other("it does not speak SASL, though hive.metastore.sasl.enabled is set");
        match server.read_u8().await.map_err(|_| not_sasl())? {
            OK | COMPLETE => frame(server, MAX_TOKEN).await,
            3 | 4 => {
                let (service, reason) = (&self.0.service, frame(server, MAX_TOKEN).await?);
                let reason = String::from_utf8_lossy(&reason);
                Err(Error::other(format!("it did not accept a Kerberos ticket for {service}: {reason}")))
            }
            _ => Err(not_sasl()),
        }
    }
}

async fn say(server: &mut TcpStream, status: u8, token: &[u8]) -> Result<()> {
    server.write_all(&[&[status][..], &framed(token)].concat()).await
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Memory is taken as the bytes arrive, whatever length is claimed.
async fn frame(server: &mut (impl AsyncRead + Unpin), limit: u32) -> Result<Vec<u8>> {
    let (length, mut bytes) = (server.read_u32().await?, Vec::new());
    server.take(length.min(limit).into()).read_to_end(&mut bytes).await?;
    if bytes.len() == length as usize { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// Passes messages both ways until either side ends, which the other then sees.
async fn relay(
    mut client: UnixStream,
    mut server: TcpStream,
    context: Mutex<Context>,
    protection: Protection,
) -> Result<()> {
    let ((mut requests, mut answers), (mut from_server, mut to_server)) = (client.split(), server.split());
    let (is_wrapped, is_private) = (protection >= Protection::Integrity, protection == Protection::Privacy);
    let outward = async {
        let mut piece = vec![0; PIECE];
        while let length @ 1.. = requests.read(&mut piece).await? {
            let piece = &piece[..length];
            let frame = if is_wrapped { framed(&lock(&context).wrap(piece, is_private)?) } else { framed(piece) };
            to_server.write_all(&frame).await?;
        }
        Ok(())
    };
    let inward = async {
        loop {
            let frame = frame(&mut from_server, MAX_FRAME).await?;
            let message = if is_wrapped { lock(&context).unwrap(frame, is_private)? } else { frame };
            answers.write_all(&message).await?;
        }
    };
    future::or(outward, inward).await
}
