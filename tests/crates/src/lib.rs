//! What the connectors share: finding the test servers.

use std::io::{Read, Write};
use std::path::PathBuf;
use std::time::UNIX_EPOCH;

/// A result with any error.
pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// The web server's answer to every request.
pub const PAGE: &str = "Hello from the web server";

/// The server that `variable` names.
pub fn endpoint(variable: &str) -> Outcome<String> {
    Ok(std::env::var(variable).map_err(|_| format!("{variable} is not set: run `cargo xtask crates`"))?)
}

/// A file that every job of one check finds.
pub fn shared_file(name: &str) -> Outcome<PathBuf> {
    Ok(PathBuf::from(endpoint("UNMOOR_TEST_FOLDER")?).join(name))
}

/// A key that no other exercise uses.
pub fn unique_key() -> Outcome<String> {
    Ok(format!("{}-{}", std::process::id(), UNIX_EPOCH.elapsed()?.as_nanos()))
}

/// A server that speaks both HTTP and HTTPS on one port.
pub struct Web {
    /// As `127.0.0.1:port`.
    pub address: String,
    /// The PEM file of the authority that signed its certificate.
    pub authority: PathBuf,
}

impl Web {
    /// The one that `UNMOOR_TEST_WEB` names.
    pub fn find() -> Outcome<Self> {
        let endpoint = endpoint("UNMOOR_TEST_WEB")?;
        let (address, authority) = endpoint
            .split_once(',')
            .ok_or("UNMOOR_TEST_WEB is not `address,ca.pem`")?;
        Ok(Self {
            address: address.into(),
            authority: authority.into(),
        })
    }

    /// Its page, by `http` or `https`.
    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}/", self.address)
    }
}

/// Asks for a page over `stream`, and returns its body.
pub fn get(mut stream: impl Read + Write) -> Outcome<String> {
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n")?;
    let response = std::io::read_to_string(stream)?;
    Ok(response
        .split_once("\r\n\r\n")
        .ok_or("the response has no body")?
        .1
        .into())
}
