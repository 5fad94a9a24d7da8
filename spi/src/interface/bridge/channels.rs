//! The sockets that pair each thread of this side with one of the other.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::os::fd::AsFd;
use std::sync::{Arc, Weak};

use super::fault::{Fault, Result};
use super::socket::Socket;
use crate::fork::Mutex;
use crate::interface::thread::this_thread;

/// The control's packet that brings a socket. All others are wakes, which are longer.
///
/// It is also a partner's first packet on that socket.
pub const NEW_CHANNEL: [u8; 1] = [0];

pub struct Channels {
    pub control: Arc<Socket>,
    /// By thread. `None` once they are closed.
    open: Mutex<Option<BTreeMap<u64, Arc<Socket>>>>,
}

/// This thread's socket.
pub struct Channel {
    pub socket: Arc<Socket>,
    /// Whether the other side has yet to give it a partner.
    pub is_new: bool,
    /// If the socket ends with this, and not with the thread.
    _removal: Option<Removal>,
}

/// Closes this thread's socket when it is dropped.
struct Removal(Weak<Channels>);

thread_local!(static AT_THREAD_END: RefCell<Vec<Removal>> = const { RefCell::new(Vec::new()) });

impl Channels {
    pub fn new(control: Socket) -> Arc<Self> {
        Arc::new(Self {
            control: Arc::new(control),
            open: Mutex::new(Some(BTreeMap::new())),
        })
    }

    /// This thread's, which it opens with its first call.
    pub fn own(self: &Arc<Self>) -> Result<Channel> {
        let known = self
            .open
            .locked()
            .as_ref()
            .ok_or(Fault::Gone)?
            .get(&this_thread())
            .cloned();
        if let Some(socket) = known {
            return Ok(Channel {
                socket,
                is_new: false,
                _removal: None,
            });
        }

        let (ours, theirs) = Socket::pair()?;
        self.control.send(&NEW_CHANNEL, &[theirs.as_fd()])?;
        let socket = self.insert(ours)?;
        let listed = AT_THREAD_END.try_with(|removals| {
            let mut removals = removals.borrow_mut();
            removals.retain(|removal| removal.0.strong_count() > 0);
            if !removals.iter().any(|removal| removal.0.as_ptr() == Arc::as_ptr(self)) {
                removals.push(Removal(Arc::downgrade(self)));
            }
        });
        // A thread whose thread-locals are gone has a socket for just this call.
        let _removal = listed.is_err().then(|| Removal(Arc::downgrade(self)));
        Ok(Channel {
            socket,
            is_new: true,
            _removal,
        })
    }

    /// Makes `socket` this thread's, until the result is dropped.
    pub fn adopt(self: &Arc<Self>, socket: Socket) -> Result<Channel> {
        let socket = self.insert(socket)?;
        let _removal = Some(Removal(Arc::downgrade(self)));
        Ok(Channel {
            socket,
            is_new: false,
            _removal,
        })
    }

    /// Closes this thread's socket, which ends its partner.
    pub fn forget_own(&self) {
        if let Some(open) = &mut *self.open.locked() {
            open.remove(&this_thread());
        }
    }

    fn insert(&self, socket: Socket) -> Result<Arc<Socket>> {
        let socket = Arc::new(socket);
        let mut open = self.open.locked();
        open.as_mut().ok_or(Fault::Gone)?.insert(this_thread(), socket.clone());
        Ok(socket)
    }

    /// Fails every call that is waiting, and all later ones.
    pub fn close(&self) {
        let open = self.open.locked().take();
        for socket in open.iter().flat_map(BTreeMap::values).chain([&self.control]) {
            socket.shut();
        }
    }
}

impl Drop for Removal {
    fn drop(&mut self) {
        if let Some(channels) = self.0.upgrade() {
            channels.forget_own();
        }
    }
}
