//! A whole host: `greeter-host PLUGIN NAME...` loads the plugin anew for each name.

use std::error::Error;
use std::process::ExitCode;

use greeter_api::Greeter;
use unmoor_spi::host::{Host, Plan};

fn greet_each() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let plugin = arguments.next().ok_or("usage: greeter-host PLUGIN NAME...")?;
    let host = Host::default();

    for name in arguments {
        let lease = host.load(Plan::new(&name).with(host.trust(&plugin)?))?;
        let greeter = lease.get::<dyn Greeter>()?;
        // The outer `Result` is about the call, and the inner one is the plugin's own.
        match greeter.greet(&name)? {
            Ok(greeting) => println!("{greeting}"),
            Err(snub) => println!("no greeting: {snub:?}"),
        }
        // A handle is a lease too, so it goes first.
        drop(greeter);
        println!("{}", lease.release());
    }
    Ok(())
}

fn main() -> ExitCode {
    greet_each()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
