//! Tells whether the job that owns a staging folder is still running.
//!
//! A folder is named `MACHINE.ID`. On the same machine the kernel knows: the job holds an abstract
//! socket named after its id, which goes when the job does, however that is. From elsewhere, the
//! folder's age has to tell, by the file system's own clock.

use std::sync::LazyLock;
use std::time::Duration;

use unmoor_records::Error;

pub const HEARTBEAT: Duration = Duration::from_secs(30);

/// How long a staging folder may be idle before its job counts as ended: twenty missed heartbeats.
const EXPIRY: Duration = Duration::from_secs(600);

/// This boot and network namespace, within which abstract sockets can be seen.
static MACHINE: LazyLock<Option<String>> = LazyLock::new(|| {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
    let namespace = std::fs::read_link("/proc/thread-self/ns/net").ok()?;
    let digits = |text: &str, radix| text.chars().filter(|digit| digit.is_digit(radix)).collect::<String>();
    Some(format!("{}-{}", digits(&boot, 16), digits(namespace.to_str()?, 10)))
});

/// Proof of life, for as long as it is held.
pub struct Owner {
    pub id: String,
    pub name: String,
    _beacon: beacon::Beacon,
}

impl Owner {
    pub fn new() -> Result<Self, Error> {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let beacon =
            beacon::light(&id).map_err(|error| Error::failed(format!("cannot mark the job as running: {error}")))?;
        Ok(Self {
            name: format!("{}.{id}", MACHINE.as_deref().unwrap_or("unknown")),
            id,
            _beacon: beacon,
        })
    }

    pub fn is_on_this_machine(name: &str) -> bool {
        name.split_once('.')
            .is_some_and(|(machine, _)| MACHINE.as_deref() == Some(machine))
    }

    /// Whether `name` is that of a staging folder. Anything else beside those is nobody's, and is left alone.
    pub fn is_name(name: &str) -> bool {
        let is_id = |id: &str| !id.is_empty() && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        name.split_once('.')
            .is_some_and(|(machine, id)| !machine.is_empty() && is_id(id))
    }

    /// Whether the job that owns the folder `name` has ended. `idle_time` says how long that has not been touched.
    pub fn has_ended(name: &str, idle_time: impl FnOnce() -> Result<Duration, Error>) -> Result<bool, Error> {
        match name.split_once('.') {
            Some((_, id)) if Self::is_on_this_machine(name) => Ok(beacon::is_out(id)),
            _ => Ok(idle_time()? > EXPIRY),
        }
    }
}

#[cfg(target_os = "linux")]
mod beacon {
    use std::io;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    pub type Beacon = UnixDatagram;

    fn address(id: &str) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("unmoor-job-{id}"))
    }

    pub fn light(id: &str) -> io::Result<Beacon> {
        UnixDatagram::bind_addr(&address(id)?)
    }

    pub fn is_out(id: &str) -> bool {
        let reach = || UnixDatagram::unbound()?.connect_addr(&address(id)?);
        reach().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused)
    }
}

/// A stand-in for systems without abstract sockets. They have no `MACHINE` either, so age alone decides.
#[cfg(not(target_os = "linux"))]
mod beacon {
    pub struct Beacon;

    pub fn light(_: &str) -> std::io::Result<Beacon> {
        Ok(Beacon)
    }

    pub fn is_out(_: &str) -> bool {
        false
    }
}
