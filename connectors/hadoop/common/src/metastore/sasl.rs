//! Thrift's SASL transport, with the GSSAPI mechanism of RFC 4752.

use std::io::{Cursor, Error, ErrorKind, Read, Result, Write};

use unmoor_gssapi::Context;

use super::socket::{Socket, time_left};
use crate::runtime;
use crate::site::{Protection, Security, login_failure};

const START: u8 = 1;
const OK: u8 = 2;
const COMPLETE: u8 = 5;

/// The most bytes that are sent in one frame. Wrapped, they fit the 64 KiB that Java's SASL asks for.
const PIECE: usize = 32 << 10;
/// The largest frame that is read. A server sends each answer as one frame.
const MAX_FRAME: u32 = 128 << 20;
/// The largest frame that is read before a server has proved itself.
const MAX_TOKEN: u32 = 64 << 10;

/// A connection that is logged in.
pub struct Sasl {
    pub socket: Socket,
    context: Context,
    protection: Protection,
    /// What is left of the last frame.
    received: Cursor<Vec<u8>>,
}

impl Sasl {
    pub fn log_in(mut socket: Socket, security: &Security) -> Result<Self> {
        let Security { login, service, .. } = security.clone();
        // On another thread, since the library waits for a KDC as long as it likes.
        let start =
            move || Context::start(&login, &service).map_err(|error| Error::other(login_failure(&login, error)));
        let starting = async { tokio::task::spawn_blocking(start).await? };
        let (mut context, mut token) = runtime::wait(time_left(socket.deadline)?, starting).map_err(Error::other)?;
        say(&mut socket, START, b"GSSAPI")?;
        while !context.is_established() {
            say(&mut socket, OK, &token)?;
            token = context.answer(&receive(&mut socket, security)?)?;
        }
        say(&mut socket, OK, &token)?;
        let protection = agree(&mut socket, &mut context, security)?;
        Ok(Self {
            socket,
            context,
            protection,
            received: Cursor::default(),
        })
    }

    pub fn send(&mut self, message: &[u8]) -> Result<()> {
        for piece in message.chunks(PIECE) {
            let frame = match self.protection {
                Protection::Authentication => framed(piece),
                wrapped => framed(&self.context.wrap(piece, wrapped == Protection::Privacy)?),
            };
            self.socket.write_all(&frame)?;
        }
        Ok(())
    }
}

impl Read for Sasl {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        while self.received.position() == self.received.get_ref().len() as u64 {
            let frame = frame(&mut self.socket, MAX_FRAME)?;
            self.received = Cursor::new(match self.protection {
                Protection::Authentication => frame,
                wrapped => self.context.unwrap(frame, wrapped == Protection::Privacy)?,
            });
        }
        self.received.read(buffer)
    }
}

/// Takes the strongest protection on offer.
fn agree(server: &mut Socket, context: &mut Context, security: &Security) -> Result<Protection> {
    let offered = context
        .unwrap(receive(server, security)?, false)?
        .first()
        .copied()
        .unwrap_or_default();
    let best = Protection::ALL.into_iter().rfind(|one| offered & *one as u8 != 0);
    let best = best.filter(|best| *best >= security.at_least).ok_or_else(|| {
        let best = best.map_or("nothing".to_owned(), Protection::name);
        let wanted = security.at_least.name();
        Error::other(format!("it offers {best}, and hadoop.rpc.protection asks for {wanted}"))
    })?;
    let size = if best == Protection::Authentication { 0 } else { u8::MAX };
    say(server, COMPLETE, &context.wrap(&[best as u8, size, size, size], false)?)?;
    receive(server, security).map(|_| best)
}

fn receive(server: &mut Socket, Security { service, .. }: &Security) -> Result<Vec<u8>> {
    let not_sasl = || Error::other("it does not speak SASL, though hive.metastore.sasl.enabled is set");
    let mut status = [0];
    server.read_exact(&mut status).map_err(|_| not_sasl())?;
    match status {
        [OK | COMPLETE] => frame(server, MAX_TOKEN),
        [3 | 4] => {
            let reason = frame(server, MAX_TOKEN)?;
            Err(Error::other(format!(
                "it did not accept a Kerberos ticket for {service}: {}",
                String::from_utf8_lossy(&reason)
            )))
        }
        _ => Err(not_sasl()),
    }
}

fn say(server: &mut Socket, status: u8, token: &[u8]) -> Result<()> {
    server.write_all(&[&[status][..], &framed(token)].concat())
}

fn framed(bytes: &[u8]) -> Vec<u8> {
    [&(bytes.len() as u32).to_be_bytes(), bytes].concat()
}

/// Reads a frame of up to `limit` bytes. Memory is taken as the bytes arrive, whatever length is claimed.
fn frame(server: &mut Socket, limit: u32) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    server.read_exact(&mut length)?;
    let length = u32::from_be_bytes(length);
    let mut bytes = Vec::new();
    server.take(length.min(limit).into()).read_to_end(&mut bytes)?;
    if bytes.len() == length as usize {
        Ok(bytes)
    } else {
        Err(ErrorKind::UnexpectedEof.into())
    }
}
