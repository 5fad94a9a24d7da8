//! Fetches a page over HTTPS, with an agent that pools its connections.

use std::sync::LazyLock;

use unmoor_crates::{Outcome, PAGE, Web};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

unmoor_spi::connector!(name = "ureq");
unmoor_spi::exercise!(work);

static AGENT: LazyLock<Agent> = LazyLock::new(|| configure().unwrap());

fn configure() -> Outcome<Agent> {
    let authority = Certificate::from_pem(&std::fs::read(Web::find()?.authority)?)?;
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&[authority]))
        .build();
    Ok(Agent::config_builder().tls_config(tls).build().new_agent())
}

fn work() -> Outcome {
    let mut response = AGENT.get(Web::find()?.url("https")).call()?;
    assert_eq!(response.body_mut().read_to_string()?, PAGE);
    Ok(())
}
