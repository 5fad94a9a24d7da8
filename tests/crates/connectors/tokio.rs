//! Sends bytes over TCP from a task, which uses a timer and the blocking pool.

use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use unmoor_crates::Outcome;

unmoor_spi::connector!(name = "tokio", runtime = RUNTIME.get()?);
unmoor_spi::exercise!(work);

unmoor_spi::lazy! {
    static RUNTIME: Runtime = try Runtime::new();
}

async fn send(mut stream: TcpStream) -> Outcome {
    tokio::time::sleep(Duration::from_millis(1)).await;
    let text = tokio::task::spawn_blocking(|| "ping".to_uppercase()).await?;
    Ok(stream.write_all(text.as_bytes()).await?)
}

async fn work() -> Outcome {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut received = [0; 4];
    let sender = tokio::spawn(send(TcpStream::connect(listener.local_addr()?).await?));
    listener.accept().await?.0.read_exact(&mut received).await?;
    assert_eq!(&received, b"PING");
    sender.await?
}
