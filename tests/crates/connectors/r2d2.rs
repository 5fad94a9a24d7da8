//! Echoes a datagram on a socket from a pool, which has threads of its own.

use std::io;
use std::net::UdpSocket;
use std::sync::LazyLock;

use r2d2::{ManageConnection, Pool};
use unmoor_crates::Outcome;

unmoor_spi::connector!(name = "r2d2");
unmoor_spi::exercise!(work);
unmoor_spi::release_hook!(unmoor_spi::RetireIdleThreads);

static POOL: LazyLock<Pool<Sockets>> = LazyLock::new(|| Pool::new(Sockets).unwrap());

struct Sockets;

impl ManageConnection for Sockets {
    type Connection = UdpSocket;
    type Error = io::Error;

    fn connect(&self) -> io::Result<UdpSocket> {
        UdpSocket::bind("127.0.0.1:0")
    }

    fn is_valid(&self, socket: &mut UdpSocket) -> io::Result<()> {
        socket.local_addr().map(drop)
    }

    fn has_broken(&self, _: &mut UdpSocket) -> bool {
        false
    }
}

fn work() -> Outcome {
    let socket = POOL.get()?;
    let mut received = [0; 4];
    socket.send_to(b"ping", socket.local_addr()?)?;
    socket.recv(&mut received)?;
    assert_eq!(&received, b"ping");
    Ok(())
}
