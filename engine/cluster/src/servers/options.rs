//! What the servers have in common.

use std::io;
use std::net::Ipv4Addr;
use std::{process, thread};

use anyhow::ensure;

use crate::keys::KeyFolder;

pub const USUAL_PORT: u16 = 50050;
pub const USUAL_ADDRESS: &str = "127.0.0.1:50050";

#[derive(clap::Args)]
pub struct Listening {
    /// The address to listen on, by which the others reach it too
    #[arg(long, value_name = "IP", default_value_t = Ipv4Addr::LOCALHOST, value_parser = own_address)]
    pub bind: Ipv4Addr,
    #[command(flatten)]
    pub keys: KeyFolder,
    /// End when the standard input does
    #[arg(long, hide = true)]
    tethered: bool,
}

impl Listening {
    /// Keeps the children of `local` from outliving it, even if it is killed.
    pub fn tether(&self) {
        if self.tethered {
            thread::spawn(|| {
                _ = io::copy(&mut io::stdin(), &mut io::sink());
                process::exit(0)
            });
        }
    }
}

pub fn own_address(text: &str) -> anyhow::Result<Ipv4Addr> {
    let address: Ipv4Addr = text.parse()?;
    ensure!(
        !address.is_unspecified(),
        "others are told to come to it, so name one of this machine's addresses"
    );
    Ok(address)
}
