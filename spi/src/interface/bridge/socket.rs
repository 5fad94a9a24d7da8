//! One end of a socket pair, which carries whole packets and descriptors. It has no name, so nobody can connect to it.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::retry_on_intr;
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, Shutdown, SocketFlags, SocketType,
};

pub const MAX_PACKET: usize = 16 << 10;

/// The kernel's `SCM_MAX_FD`.
pub const MAX_DESCRIPTORS: usize = 253;

const ANCILLARY: usize = rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS));

#[derive(Debug)]
pub struct Socket(pub OwnedFd);

/// It is never empty.
pub struct Packet {
    pub bytes: Vec<u8>,
    pub descriptors: Vec<OwnedFd>,
    /// The kernel leaves out the descriptors that this process has no room for.
    pub lacks_descriptors: bool,
}

impl Socket {
    pub fn pair() -> io::Result<(Self, Self)> {
        let (one, other) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self(one), Self(other)))
    }

    pub fn send(&self, bytes: &[u8], descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        let mut space = [MaybeUninit::uninit(); ANCILLARY];
        let mut ancillary = SendAncillaryBuffer::new(&mut space);
        if !descriptors.is_empty() && !ancillary.push(SendAncillaryMessage::ScmRights(descriptors)) {
            return Err(io::Error::other("too many descriptors"));
        }
        retry_on_intr(|| rustix::net::sendmsg(self, &[IoSlice::new(bytes)], &mut ancillary, SendFlags::NOSIGNAL))?;
        Ok(())
    }

    /// Fails where [`send`](Self::send) would wait.
    pub fn try_send(&self, bytes: &[u8]) -> io::Result<()> {
        rustix::net::send(self, bytes, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?;
        Ok(())
    }

    // Inlined, its buffer would stay on the stack during each nested call.
    #[inline(never)]
    pub fn receive(&self) -> io::Result<Packet> {
        let mut buffer = [0; MAX_PACKET];
        let mut space = [MaybeUninit::uninit(); ANCILLARY];
        let mut ancillary = RecvAncillaryBuffer::new(&mut space);
        let mut slices = [IoSliceMut::new(&mut buffer)];
        let received =
            retry_on_intr(|| rustix::net::recvmsg(self, &mut slices, &mut ancillary, RecvFlags::CMSG_CLOEXEC))?;

        let mut descriptors = Vec::new();
        for message in ancillary.drain() {
            if let RecvAncillaryMessage::ScmRights(rights) = message {
                descriptors.extend(rights);
            }
        }
        if received.bytes == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        Ok(Packet {
            bytes: buffer[..received.bytes].to_vec(),
            descriptors,
            lacks_descriptors: received.flags.contains(ReturnFlags::CTRUNC),
        })
    }

    pub fn closes_within(&self, time: Duration) -> bool {
        let time = time.try_into().expect("it is short");
        // With no event asked for, only a hang-up counts.
        retry_on_intr(|| poll(&mut [PollFd::new(self, PollFlags::empty())], Some(&time))) != Ok(0)
    }

    /// Ends both directions, also for the threads that are waiting in them.
    pub fn shut(&self) {
        _ = rustix::net::shutdown(self, Shutdown::Both);
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
