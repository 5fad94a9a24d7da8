//! Objects on their way between the processes, as exports on one side and proxies on the other.

use std::any::TypeId;
use std::ffi::c_void;
use std::panic::Location;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::codec::Codec;
use super::exports::{Borrow, Export, Receiver, Sources, Threads};
use super::fault::{Fault, Result, ensure};
use super::peer::{Incoming, Outgoing, Peer, RELEASE};
use super::table::Bridge;
use crate::Value;
use crate::abi::{NewObject, Object, Place};
use crate::host::{HANDLES, made_at};
use crate::panic::contain;

/// The length of a file and line that is kept for reports.
const MAX_PLACE: usize = 512;

/// The type that an object crosses as, such as a handle or a `Box<dyn Trait + Send>`.
#[derive(Clone, Copy)]
pub struct Kind {
    pub(super) id: TypeId,
    pub(super) bridge: &'static Bridge,
    pub(super) is_send: bool,
    pub(super) is_sync: bool,
    pub(super) may_be_cloned: bool,
}

/// The target of an export.
pub(super) struct ExportedObject {
    pub object: Object,
    pub kind: Kind,
}

/// All that the other side needs to make a proxy.
#[derive(Value)]
pub struct Ticket {
    id: u64,
    /// How many methods the object has of each interface in its family.
    methods: Vec<usize>,
    made_at: String,
}

/// What the `data` of a proxy points to.
#[repr(C)]
pub(super) struct Proxy {
    /// That of this type. Every object that this program makes starts with the type of its data.
    own_type: TypeId,
    pub peer: Arc<Peer>,
    pub id: u64,
    pub kind: Kind,
    pub methods: Vec<usize>,
    times_sent_home: AtomicU64,
}

impl Kind {
    /// That of a `Handle`.
    pub fn handle(bridge: &'static Bridge) -> Self {
        Self {
            id: bridge.id,
            bridge,
            is_send: true,
            is_sync: true,
            may_be_cloned: bridge.is_shareable,
        }
    }
}

impl Ticket {
    /// For the first export of the other side, which both know of without a message.
    pub fn first(bridge: &'static Bridge) -> Self {
        Self {
            id: 1,
            methods: bridge.family().map(|member| member.stubs.len()).collect(),
            made_at: String::new(),
        }
    }
}

impl Peer {
    /// Lets the other side call `object`, once it has the result.
    ///
    /// # Safety
    ///
    /// The object is of that kind, and its maker is mapped.
    pub unsafe fn export(&self, object: Object, kind: Kind) -> std::result::Result<Ticket, String> {
        // SAFETY: the caller's promise.
        let (ticket, export) = unsafe { self.prepare(object, kind, Sources::default()) };
        self.attempt(|| self.exports.insert(ticket.id, export))?;
        Ok(ticket)
    }

    /// A proxy, as if the other side had just made it. Whatever the ticket says, each call of it is safe.
    pub fn import(self: &Arc<Self>, ticket: Ticket, kind: Kind) -> Object {
        let Kind { bridge, .. } = kind;
        let limits = ticket.methods.iter().chain(std::iter::repeat(&0));
        let methods: Vec<_> = bridge
            .family()
            .zip(limits)
            .map(|(member, &limit)| member.stubs.len().min(limit))
            .collect();
        let count = methods[0];
        let proxy = Proxy {
            own_type: TypeId::of::<Proxy>(),
            peer: self.clone(),
            id: ticket.id,
            kind,
            methods,
            times_sent_home: AtomicU64::new(0),
        };
        // SAFETY: the stubs are methods of a proxy.
        unsafe { self.adopt(proxy, bridge, count, &ticket.made_at) }
    }

    /// An object that counts as one of the other side's.
    ///
    /// # Safety
    ///
    /// The first `methods` stubs of `bridge` are methods of a `T`, which starts with its own `TypeId`.
    pub(super) unsafe fn adopt<T: Send>(&self, data: T, bridge: &Bridge, methods: usize, made_at: &str) -> Object {
        unsafe extern "C" fn drop_data<T>(data: *mut c_void) {
            // SAFETY: called once, with the box made below.
            _ = contain(|| drop(unsafe { Box::from_raw(data.cast::<T>()) }));
        }

        let made_at = &made_at[..made_at.floor_char_boundary(MAX_PLACE)];
        let (file, line) = made_at.rsplit_once(':').unwrap_or_default();
        let data = Box::into_raw(Box::new(data)).cast();
        let new = NewObject {
            data,
            drop: drop_data::<T>,
            methods,
            interface: bridge.name.into(),
            made: Place {
                file: file.into(),
                line: line.parse().unwrap_or_default(),
            },
        };
        Object {
            data,
            table: bridge.stubs.as_ptr(),
            signatures: (bridge.signatures)().as_ptr(),
            // SAFETY: the other side keeps its instance, and `drop_data::<T>` matches `data`.
            header: unsafe { (HANDLES.adopt)(self.other.maker(), new) },
        }
    }

    /// Makes the other side the holder of `object`, and returns where that was made.
    pub(super) fn hand_over(&self, object: &Object, methods: usize) -> String {
        // SAFETY: the object owns its header, and the other side keeps its instance.
        unsafe {
            (HANDLES.receive)(self.other.holder(), object.header, methods, Location::caller().into());
            made_at(object.header)
        }
    }

    /// # Safety
    ///
    /// As for [`Self::export`].
    unsafe fn prepare(&self, object: Object, kind: Kind, sources: Sources) -> (Ticket, Export) {
        let Kind { bridge, .. } = kind;
        let count = |member: &Bridge| {
            // Its calls have to come here to fail as those of a revoked object do, and not as missing methods.
            if object.header().is_revoked.load(Ordering::Relaxed) {
                return member.stubs.len();
            }
            // SAFETY: the caller's promise.
            unsafe { bridge.agreed(object.table(), member) }.len()
        };
        let made_at = self.hand_over(&object, count(bridge));
        let ticket = Ticket {
            id: self.exports.new_id(),
            methods: bridge.family().map(count).collect(),
            made_at,
        };
        (
            ticket,
            Export::new(
                ExportedObject { object, kind },
                Threads::new(kind.is_send, kind.is_sync),
                sources,
            ),
        )
    }

    /// The data of `object`, if that is a proxy of this kind for an export of the other side's.
    fn proxy_behind<'a>(&self, object: &'a Object, kind: Kind) -> Option<&'a Proxy> {
        if !object.is_made_here((kind.bridge.signatures)(), TypeId::of::<Proxy>()) {
            return None;
        }
        // SAFETY: that is its type, and the object keeps it.
        let proxy = unsafe { &*object.data.cast::<Proxy>() };
        (std::ptr::eq(&*proxy.peer, self) && proxy.kind.id == kind.id).then_some(proxy)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let mut request = Outgoing::request(&self.peer, RELEASE, self.id);
        request.number(*self.times_sent_home.get_mut());
        _ = self.peer.attempt(|| self.peer.ask(request).map(drop));
    }
}

impl Outgoing<'_> {
    /// Writes an object that the receiver will own.
    ///
    /// # Safety
    ///
    /// As for [`Peer::export`].
    pub(super) unsafe fn object(&mut self, object: Object, kind: Kind) -> Result<()> {
        let proxy = self.peer.proxy_behind(&object, kind);
        self.flag(proxy.is_some());
        if let Some(proxy) = proxy {
            proxy.times_sent_home.fetch_add(1, Ordering::Relaxed);
            self.number(proxy.id);
            return Ok(());
        }
        let sources = self.sources();
        // SAFETY: the caller's promise.
        unsafe { self.new_object(object, kind, sources) }
    }

    /// # Safety
    ///
    /// As for [`Peer::export`], and `sources` has all that the object borrows from.
    pub(super) unsafe fn new_object(&mut self, object: Object, kind: Kind, sources: Sources) -> Result<()> {
        self.is_send &= kind.is_send;
        // SAFETY: the caller's promise, and a ticket borrows nothing.
        unsafe {
            let (ticket, export) = self.peer.prepare(object, kind, sources);
            self.export(ticket.id, export)?;
            Ticket::write(ticket.lower(), self)
        }
    }

    /// Writes an object that is lent to its maker.
    pub(super) fn own_object(&mut self, object: &Object, kind: Kind) -> Result<()> {
        let name = kind.bridge.name;
        let stranger = || Fault::refused(format_args!("this `{name}` was made by another implementation"));
        let proxy = self.peer.proxy_behind(object, kind).ok_or_else(stranger)?;
        self.number(proxy.id);
        Ok(())
    }

    /// What an object borrows from that is written now.
    pub(super) fn sources(&self) -> Sources {
        if self.is_borrowing {
            Sources::of(&self.task)
        } else {
            Sources::default()
        }
    }
}

impl Incoming<'_> {
    pub(super) fn object(&mut self, kind: Kind) -> Result<Object> {
        if !self.flag()? {
            return self.new_object(kind);
        }
        let (export, is_last) = self.peer.exports.arrive(self.number()?)?;
        ensure(export.sources.is_empty(), "it gave away an object that it had borrowed")?;
        if !kind.may_be_cloned && !is_last {
            return Err(Fault::refused("an object that cannot be cloned has another handle"));
        }
        let receiver = if kind.may_be_cloned {
            Receiver::Shared
        } else {
            Receiver::Moved
        };
        let borrow = export.borrow(receiver)?;
        Ok(object_of(&borrow, kind)?.duplicate(Location::caller()))
    }

    pub(super) fn new_object(&mut self, kind: Kind) -> Result<Object> {
        // SAFETY: it has just been read.
        let ticket = unsafe { Ticket::lift(Ticket::read(self)?, Location::caller()) };
        Ok(self.peer.import(ticket, kind))
    }

    /// An export that is lent back. It is there for as long as the message's frame is.
    pub(super) fn own_object(&mut self, kind: Kind, receiver: Receiver) -> Result<*const Object> {
        let borrow = self.peer.exports.get(self.number()?)?.borrow(receiver)?;
        let object = std::ptr::from_ref(object_of(&borrow, kind)?);
        self.frame.borrows.push(borrow);
        Ok(object)
    }
}

fn object_of(borrow: &Borrow, kind: Kind) -> Result<&Object> {
    let exported = borrow.target::<ExportedObject>()?;
    ensure(exported.kind.id == kind.id, "it sent an object of another type")?;
    Ok(&exported.object)
}
