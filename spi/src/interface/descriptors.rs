//! Open files and sockets. A descriptor leaves its sender's ledger and enters its receiver's, whose sweep then closes it.

use std::fs::File;
use std::io::{PipeReader, PipeWriter};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::fd::{AsRawFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::panic::Location;

use abi_stable::StableAbi;

use super::Value;
use super::catalog::Catalog;
use super::conversions::convert;
use super::described::as_itself;
use crate::image::additions::{give_descriptor, take_descriptor};
use crate::panic::refuse;

const NO_SERVICE: &str = "this host lacks the service `descriptors`";

/// A descriptor on its way, which is in nobody's ledger.
#[repr(C)]
#[derive(StableAbi)]
pub struct Descriptor(RawFd);

impl Descriptor {
    pub(super) fn into_owned(self) -> OwnedFd {
        // SAFETY: it is from `into_raw_fd`, and `self` is not dropped.
        unsafe { OwnedFd::from_raw_fd(std::mem::ManuallyDrop::new(self).0) }
    }
}

/// For one that does not arrive, as when the receiver lacks its field.
impl Drop for Descriptor {
    fn drop(&mut self) {
        drop(Self(self.0).into_owned());
    }
}

// SAFETY: a number points into no image.
unsafe impl Value for OwnedFd {
    type Wire = Descriptor;

    fn describe(_: &mut Catalog) -> String {
        "OwnedFd".to_owned()
    }

    fn lower(self) -> Descriptor {
        if !give_descriptor(self.as_raw_fd()) {
            refuse(NO_SERVICE);
        }
        Descriptor(self.into_raw_fd())
    }

    unsafe fn lift(wire: Descriptor, _: &Location<'_>) -> Self {
        if !take_descriptor(wire.0) {
            refuse(NO_SERVICE);
        }
        wire.into_owned()
    }
}

as_itself!([] OwnedFd);

macro_rules! owners {
    ($($owner:ident)*) => {$(
        convert!([] $owner as OwnedFd: |_| stringify!($owner), |owner| owner.into(), |descriptor| descriptor.into());
    )*};
}

owners!(File PipeReader PipeWriter TcpListener TcpStream UdpSocket UnixDatagram UnixListener UnixStream);
