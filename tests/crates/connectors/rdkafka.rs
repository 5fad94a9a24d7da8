//! Sends a message to Kafka, and waits for the offset that the broker gave it.

use rdkafka::ClientConfig;
use rdkafka::producer::{FutureProducer, FutureRecord};
use unmoor_crates::{Outcome, endpoint};

unmoor_spi::connector!(name = "rdkafka");
unmoor_spi::exercise!(work);

unmoor_spi::lazy! {
    static PRODUCER: FutureProducer = try connect();
}

fn connect() -> Outcome<FutureProducer> {
    Ok(ClientConfig::new()
        .set("bootstrap.servers", endpoint("UNMOOR_TEST_KAFKA")?)
        .create()?)
}

fn work() -> Outcome {
    let record = FutureRecord::to("orders").key("42").payload("1,2");
    let sent = PRODUCER.get()?.send_result(record).map_err(|(error, _)| error)?;
    let delivery = futures_lite::future::block_on(sent)?.map_err(|(error, _)| error)?;
    assert!(delivery.offset >= 0);
    Ok(())
}
