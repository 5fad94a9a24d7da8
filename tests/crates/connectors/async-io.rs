//! Waits for a datagram and a timer in the global reactor.

use std::net::UdpSocket;
use std::time::Duration;

use async_io::{Async, Timer};
use unmoor_crates::Outcome;

unmoor_spi::connector!(name = "async-io");
unmoor_spi::exercise!(work);
unmoor_spi::release_hook!(unmoor_spi::RetireIdleThreads);

fn work() -> Outcome {
    async_io::block_on(async {
        let socket = Async::<UdpSocket>::bind(([127, 0, 0, 1], 0))?;
        let mut received = [0; 4];
        socket.send_to(b"ping", socket.get_ref().local_addr()?).await?;
        Timer::after(Duration::from_millis(1)).await;
        socket.recv_from(&mut received).await?;
        assert_eq!(&received, b"ping");
        Ok(())
    })
}
