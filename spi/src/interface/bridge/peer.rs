//! The other process, and the requests and replies that pass between the two.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use super::channels::{Channels, NEW_CHANNEL};
use super::exports::{Borrow, Export, Exports, Lifetime, Sources};
use super::fault::{Fault, Result};
use super::message::{Reader, Writer};
use super::socket::{Packet, Socket};
use super::wakes::{Outbox, Waiting};
use crate::abi::InstanceRef;
use crate::interface::depth::is_stack_short;
use crate::interface::error::REVOKED;
use crate::panic::contain;

/// The kinds of message. Each request gets one reply, which may come after requests the other way.
pub const CALL: u8 = 0;
pub const POLL: u8 = 1;
pub const RELEASE: u8 = 2;
const REPLY: u8 = 3;
const FAILURE: u8 = 4;

/// The most that the arguments of the other side's calls may have at once. It can send the same memory again and again.
const MAX_REQUESTED_BYTES: u64 = 4 << 30;

/// As much as a main thread has, since a partner stands for any thread.
const PARTNERS_STACK: usize = 8 << 20;

/// What a [`Peer`] has to know of the process at the other end.
pub trait OtherSide: Send + Sync {
    /// The instance that counts as the maker of its objects.
    fn maker(&self) -> InstanceRef;
    /// The instance that counts as the holder of what it is given.
    fn holder(&self) -> InstanceRef;
    /// How many of its threads may have a partner at once.
    fn max_threads(&self) -> usize;
    /// The level that each request to it carries.
    fn log_level(&self) -> u8;
    /// A request of its own has carried this level.
    fn set_log_level(&self, level: u8);
    /// How long its end may take to show, after one of its sockets has closed.
    fn time_to_die(&self) -> Duration;
    /// It has closed a socket. Returns the message that the call fails with.
    fn has_closed(&self) -> String;
    /// Ends it, and returns the message that the call fails with.
    fn end_for(&self, misdeed: &str) -> String;
}

/// Answers a request of this kind.
pub type Serve = fn(u8, &mut Incoming<'_>, &mut Outgoing<'_>) -> Result<()>;

pub struct Peer {
    pub(super) exports: Exports,
    pub(super) waiting: Waiting,
    pub(super) outbox: Arc<Outbox>,
    channels: Arc<Channels>,
    partners: AtomicUsize,
    requested_bytes: Arc<AtomicU64>,
    serve: Serve,
    /// A child that `fork` makes has the same sockets, and must not speak on them.
    process: u32,
    pub(super) other: Box<dyn OtherSide>,
}

/// A request or a reply that is being written.
pub struct Outgoing<'a> {
    pub peer: &'a Arc<Peer>,
    message: Writer,
    unsent: Unsent<'a>,
    /// What a call lends. The reply takes it over.
    pub lent: Loans,
    /// That of the call which this answers, unless a task has taken it.
    pub frame: Option<Frame>,
    /// The task whose item this is.
    pub task: Option<Arc<Export>>,
    /// Whether the objects that are being written borrow from that task.
    pub is_borrowing: bool,
    /// Whether every object in it is `Send`.
    pub is_send: bool,
}

/// A request or a reply that is being read.
pub struct Incoming<'a> {
    pub peer: &'a Arc<Peer>,
    message: Reader,
    /// What the arguments of a call point into.
    pub frame: Frame,
    /// What the call that this answers has lent, unless a task has taken it.
    pub lent: Option<Loans>,
}

/// The exports of a message, which are dropped unless it is sent.
struct Unsent<'a> {
    peer: &'a Peer,
    ids: Vec<u64>,
}

type ReadBack = Box<dyn FnOnce(&mut Incoming<'_>) -> Result<()>>;
type WriteBack = Box<dyn FnOnce(&mut Outgoing<'_>) -> Result<()>>;

/// What a caller has lent, until its call ends.
#[derive(Default)]
pub struct Loans {
    /// One for each `&mut` argument, in their order.
    pub read_backs: Vec<ReadBack>,
    /// That of the method's [`Server`](super::table::Server).
    pub is_blocking: bool,
    lifetime: Option<(Arc<Peer>, Arc<Lifetime>)>,
}

/// What stands for a caller's stack on the callee's side, until the call ends.
#[derive(Default)]
pub struct Frame {
    /// One for each `&mut` argument, in their order.
    pub write_backs: Vec<WriteBack>,
    pub borrows: Vec<Borrow>,
    /// That of the method's [`Server`](super::table::Server).
    pub is_blocking: bool,
    kept: Vec<NonNull<dyn Any>>,
    _share: Option<Share>,
}

/// The size of one request, within the sum for all that have not ended.
struct Share {
    sum: Arc<AtomicU64>,
    bytes: u64,
}

impl Peer {
    pub(super) fn new(control: Socket, other: Box<dyn OtherSide>, serve: Serve) -> Arc<Self> {
        let channels = Channels::new(control);
        Arc::new(Self {
            exports: Exports::default(),
            waiting: Waiting::default(),
            outbox: Outbox::new(channels.control.clone()),
            channels,
            partners: AtomicUsize::new(0),
            requested_bytes: Arc::default(),
            serve,
            process: std::process::id(),
            other,
        })
    }

    /// Whether this is a forked copy of the process that the other side belongs to.
    pub fn is_inherited(&self) -> bool {
        self.process != std::process::id()
    }

    /// Serves the control until either side closes it. Then fails the pending tasks, and drops the exports.
    pub fn listen(self: &Arc<Self>) {
        self.serve_control();
        self.other.has_closed();
        self.close();
        self.waiting.wake_all();
        self.exports.close();
    }

    /// Passes on wakes, and gives each new socket a partner, until either side closes the control.
    pub fn serve_control(self: &Arc<Self>) {
        while let Ok(mut packet) = self.channels.control.receive() {
            if packet.bytes != NEW_CHANNEL {
                self.waiting.wake(&packet.bytes);
            } else if let Some(socket) = packet.descriptors.pop() {
                self.start_partner(Socket(socket));
            }
        }
    }

    /// Fails every call that is waiting, and all later ones.
    pub fn close(&self) {
        self.channels.close();
    }

    /// Runs `work`, and turns its fault or panic into the message that a call fails with.
    pub(super) fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> std::result::Result<T, String> {
        contain(work)?.map_err(|fault| match fault {
            Fault::Failed(message) => message,
            Fault::Broken(misdeed) => self.other.end_for(misdeed),
            Fault::Gone if self.is_inherited() => REVOKED.to_owned(),
            Fault::Gone => self.other.has_closed(),
        })
    }

    /// Sends a request, and serves the other side's own until the reply is there.
    pub(super) fn ask<'a>(self: &'a Arc<Self>, request: Outgoing<'a>) -> Result<Incoming<'a>> {
        if self.is_inherited() {
            return Err(Fault::Failed(REVOKED.to_owned()));
        }
        let channel = self.channels.own()?;
        if channel.is_new {
            self.await_partner(&channel.socket)?;
        }
        let reply = self.exchange(request, &channel.socket);
        if let Err(Fault::Gone) = reply {
            self.channels.forget_own();
        }
        reply
    }

    /// The other side drops a new socket that it cannot serve. Nothing is sent before, so that such a call has no effect.
    fn await_partner(&self, socket: &Socket) -> Result<()> {
        if socket.receive().is_ok() {
            return Ok(());
        }
        self.channels.forget_own();
        if self.channels.control.closes_within(self.other.time_to_die()) {
            return Err(Fault::Gone);
        }
        Err(Fault::refused("its receiver has no thread or descriptor left for it"))
    }

    fn exchange<'a>(self: &'a Arc<Self>, mut request: Outgoing<'a>, socket: &Socket) -> Result<Incoming<'a>> {
        let lent = Some(std::mem::take(&mut request.lent));
        request.send(socket)?;
        loop {
            // Whatever the error, a reply may be still to come, and would be taken for that of the next call.
            let packet = socket.receive().map_err(|_| Fault::Gone)?;
            match packet.bytes[0] {
                REPLY => {
                    let mut reply = Incoming::new(self, packet)?;
                    reply.lent = lent;
                    return Ok(reply);
                }
                FAILURE => return Err(Fault::Failed(Reader::new(packet)?.text()?)),
                _ => self.answer(packet, socket)?,
            }
        }
    }

    /// A socket that gets no partner is closed, which fails its call.
    fn start_partner(self: &Arc<Self>, socket: Socket) {
        if self.partners.load(Ordering::Relaxed) >= self.other.max_threads() {
            return;
        }
        self.partners.fetch_add(1, Ordering::Relaxed);
        let peer = self.clone();
        let partner = thread::Builder::new()
            .name("unmoor-partner".to_owned())
            .stack_size(PARTNERS_STACK);
        let started = partner.spawn(move || {
            if let Err(Fault::Broken(misdeed)) = peer.serve_channel(socket) {
                peer.other.end_for(misdeed);
            }
            peer.partners.fetch_sub(1, Ordering::Relaxed);
        });
        if started.is_err() {
            self.partners.fetch_sub(1, Ordering::Relaxed);
        }
    }

    fn serve_channel(self: &Arc<Self>, socket: Socket) -> Result<()> {
        let channel = self.channels.adopt(socket)?;
        channel.socket.send(&NEW_CHANNEL, &[])?;
        loop {
            self.answer(channel.socket.receive()?, &channel.socket)?;
        }
    }

    fn share(&self, bytes: usize) -> Result<Share> {
        let share = Share {
            sum: self.requested_bytes.clone(),
            bytes: bytes as u64,
        };
        let others = share.sum.fetch_add(share.bytes, Ordering::Relaxed);
        if others + share.bytes > MAX_REQUESTED_BYTES {
            return Err(Fault::refused(
                "the calls that are under way have more than 4 GiB of arguments",
            ));
        }
        Ok(share)
    }

    /// After an error the socket is of no more use.
    fn answer(self: &Arc<Self>, packet: Packet, socket: &Socket) -> Result<()> {
        let kind = packet.bytes[0];
        let served = contain(|| {
            if is_stack_short() {
                return Err(Fault::refused(
                    "calls are nested deeper than this thread's stack allows",
                ));
            }
            let mut request = Incoming::new(self, packet)?;
            if kind == CALL {
                request.frame._share = Some(self.share(request.length())?);
            }
            self.other.set_log_level(request.byte()?);
            let mut reply = Outgoing::new(self, REPLY);
            (self.serve)(kind, &mut request, &mut reply)?;
            drop(request);
            reply.send(socket)
        });
        let message = match served {
            Err(message) | Ok(Err(Fault::Failed(message))) => message,
            Ok(other) => return other,
        };
        // One that fits in a packet needs nothing that can run out.
        let mut failure = Writer::new(FAILURE);
        failure.bytes(&message.as_bytes()[..message.floor_char_boundary(4096)])?;
        failure.send(socket).map_err(|_| Fault::Gone)
    }
}

impl<'a> Outgoing<'a> {
    /// A request about the export `id`.
    pub fn request(peer: &'a Arc<Peer>, kind: u8, id: u64) -> Self {
        let mut request = Self::new(peer, kind);
        request.byte(peer.other.log_level());
        request.number(id);
        request
    }

    fn new(peer: &'a Arc<Peer>, kind: u8) -> Self {
        Self {
            peer,
            message: Writer::new(kind),
            unsent: Unsent { peer, ids: Vec::new() },
            lent: Loans::default(),
            frame: None,
            task: None,
            is_borrowing: false,
            is_send: true,
        }
    }

    /// Lets the other side use `export`, once this has been sent.
    pub fn export(&mut self, id: u64, export: Export) -> Result<()> {
        self.peer.exports.insert(id, export)?;
        self.unsent.ids.push(id);
        Ok(())
    }

    /// For an object that is lent to this call.
    pub fn until_the_call_ends(&mut self) -> Sources {
        let new = || (self.peer.clone(), Arc::default());
        Sources::within(self.lent.lifetime.get_or_insert_with(new).1.clone())
    }

    /// Writes the `&mut` arguments of a call that has ended.
    pub fn write_back(&mut self, frame: &mut Frame) -> Result<()> {
        for write_back in std::mem::take(&mut frame.write_backs) {
            write_back(self)?;
        }
        Ok(())
    }

    fn send(mut self, socket: &Socket) -> Result<()> {
        // Once the other side has the reply, it may expect the last count of the task to be its own.
        self.task = None;
        self.message.send(socket)?;
        self.unsent.ids.clear();
        Ok(())
    }
}

impl<'a> Incoming<'a> {
    fn new(peer: &'a Arc<Peer>, packet: Packet) -> Result<Self> {
        Ok(Self {
            peer,
            message: Reader::new(packet)?,
            frame: Frame::default(),
            lent: None,
        })
    }

    /// Reads the `&mut` arguments of the call that this answers, unless that goes on as a task.
    pub fn read_back(&mut self) -> Result<()> {
        match self.lent.take() {
            Some(mut lent) => self.read_back_to(&mut lent),
            None => Ok(()),
        }
    }

    pub fn read_back_to(&mut self, lent: &mut Loans) -> Result<()> {
        for read_back in std::mem::take(&mut lent.read_backs) {
            read_back(self)?;
        }
        Ok(())
    }
}

impl Frame {
    /// Call it once all that borrows from the call is `Send`.
    pub fn park(&mut self) {
        for borrow in &mut self.borrows {
            borrow.park();
        }
    }

    /// The address of `value`, which stays there until the frame is dropped.
    pub fn keep<T: Any>(&mut self, value: T) -> *mut T {
        let kept = NonNull::from(Box::leak(Box::new(value)));
        self.kept.push(kept);
        kept.as_ptr()
    }
}

impl Drop for Frame {
    fn drop(&mut self) {
        for kept in self.kept.drain(..) {
            // SAFETY: it is the box of `keep`, and the call that pointed into it has ended.
            drop(unsafe { Box::from_raw(kept.as_ptr()) });
        }
    }
}

/// The caller's borrows end after this, so nothing may be using what it has lent.
impl Drop for Loans {
    fn drop(&mut self) {
        let Some((peer, lifetime)) = &self.lifetime else { return };
        while !peer.exports.end(lifetime) && !peer.is_inherited() {
            peer.other.end_for("it used an object after the call that lent it");
            thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.sum.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Drop for Unsent<'_> {
    fn drop(&mut self) {
        for &id in &self.ids {
            _ = self.peer.exports.release(id, 0);
        }
    }
}

impl Deref for Outgoing<'_> {
    type Target = Writer;

    fn deref(&self) -> &Writer {
        &self.message
    }
}

impl DerefMut for Outgoing<'_> {
    fn deref_mut(&mut self) -> &mut Writer {
        &mut self.message
    }
}

impl Deref for Incoming<'_> {
    type Target = Reader;

    fn deref(&self) -> &Reader {
        &self.message
    }
}

impl DerefMut for Incoming<'_> {
    fn deref_mut(&mut self) -> &mut Reader {
        &mut self.message
    }
}
