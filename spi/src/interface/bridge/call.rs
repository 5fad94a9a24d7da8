//! The two halves of a call to another process. `#[interface]` lists them for each method.

use std::any::TypeId;
use std::ffi::c_void;
use std::mem::{ManuallyDrop, MaybeUninit};
use std::panic::Location;

use abi_stable::std_types::RErr;

use super::codec::Codec;
use super::exports::Receiver;
use super::fault::{Fault, Result};
use super::objects::{ExportedObject, Proxy};
use super::peer::{CALL, Incoming, Outgoing};
use super::table::{Bridge, Entry, Server};
use crate::abi::{Method, Table};
use crate::interface::catalog::describe;
use crate::interface::error::REVOKED;
use crate::interface::param::Param;
use crate::interface::supertraits::find;
use crate::{Interface, Value};

/// A result or the message of a panic. Its wire form is what a method writes.
type Outcome<R> = std::result::Result<R, String>;
type Returned<R> = <Outcome<R> as Value>::Wire;

#[allow(missing_docs)]
pub const fn bridge<I: Interface + ?Sized>(
    supertraits: &'static [&'static Bridge],
    stubs: &'static [Method],
    servers: &'static [Server],
) -> Bridge {
    Bridge {
        name: I::NAME,
        describe: describe::<I>,
        id: TypeId::of::<I>(),
        is_shareable: I::IS_SHAREABLE,
        signatures: I::signatures,
        find: find::<I>,
        supertraits,
        stubs,
        servers,
    }
}

#[allow(missing_docs)]
pub const fn server<P: Param, R: Value>(receiver: Receiver, is_blocking: bool) -> Server {
    Server {
        receiver,
        is_blocking,
        serve: serve::<P, R>,
    }
}

/// A proxy's entry for method number `INDEX` of `I`.
///
/// # Safety
///
/// As for any [`Method`], and `data` is a proxy's.
pub unsafe extern "C" fn stub<I: Interface + ?Sized, P: Param, R: Value, const INDEX: usize>(
    data: *mut c_void,
    arguments: *mut c_void,
    returned: *mut c_void,
) {
    // SAFETY: the caller's promise.
    let (proxy, arguments) = unsafe { (&*data.cast::<Proxy>(), arguments.cast::<P::Wire>().read()) };
    let outcome = proxy.peer.attempt(|| {
        let mut request = proxy.request(TypeId::of::<I>(), INDEX);
        request.lent.is_blocking = I::BRIDGE.servers[INDEX - I::BRIDGE.supertraits.len()].is_blocking;
        // SAFETY: what they borrow lasts until this returns, or until the task that it returns is freed.
        unsafe { P::Codec::write(arguments, &mut request) }?;
        let mut reply = proxy.peer.ask(request)?;
        let outcome = Outcome::<R>::read(&mut reply)?;
        reply.read_back()?;
        Ok(outcome)
    });
    let outcome = outcome.unwrap_or_else(|message| RErr(message.into()));
    // SAFETY: the caller made room for exactly this result.
    unsafe { returned.cast::<Returned<R>>().write(outcome) }
}

/// A proxy's entry for the supertrait `I`.
///
/// # Safety
///
/// `data` is a proxy's, and `place` has room for a table.
pub unsafe extern "C" fn inherited_stub<I: Interface + ?Sized>(data: *mut c_void, _: *mut c_void, place: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe {
        let proxy = &*data.cast::<Proxy>();
        place.cast::<Table>().write(Table {
            data,
            methods: I::BRIDGE.stubs.as_ptr(),
            signatures: I::signatures().as_ptr(),
            count: proxy.methods[proxy.place_of(TypeId::of::<I>())],
        });
    }
}

impl Proxy {
    fn request(&self, interface: TypeId, index: usize) -> Outgoing<'_> {
        let mut request = Outgoing::request(&self.peer, CALL, self.id);
        request.size(self.place_of(interface));
        request.size(index);
        request
    }

    fn place_of(&self, interface: TypeId) -> usize {
        let place = self.kind.bridge.family().position(|member| member.id == interface);
        place.expect("a proxy has the tables of its own family only")
    }
}

/// Answers a `CALL`.
pub(super) fn answer(request: &mut Incoming<'_>, reply: &mut Outgoing<'_>) -> Result<()> {
    const NO_SUCH_METHOD: Fault = Fault::Broken("it called a method that there is not");
    let export = request.peer.exports.get(request.number()?)?;
    let ExportedObject { object, kind } = export.target.downcast_ref().ok_or(NO_SUCH_METHOD)?;
    let member = kind.bridge.family().nth(request.size()?).ok_or(NO_SUCH_METHOD)?;
    let index = request.size()?;
    let own_index = index.checked_sub(member.supertraits.len()).ok_or(NO_SUCH_METHOD)?;
    let server = member.servers.get(own_index).ok_or(NO_SUCH_METHOD)?;

    request.frame.is_blocking = server.is_blocking;
    let entry = export.clone().borrow(server.receiver).and_then(|borrow| {
        request.frame.borrows.push(borrow);
        // SAFETY: the export holds the object, which is of that interface.
        let methods = unsafe { kind.bridge.agreed(object.table(), member) };
        let method = methods.get(index).ok_or_else(|| Fault::Failed(REVOKED.to_owned()))?;
        Ok(Entry(*method, object.data))
    });
    // SAFETY: by its signature the method is the server's, and the frame has the borrow that it needs.
    unsafe { (server.serve)(entry, request, reply) }
}

/// # Safety
///
/// The entry takes a `P` and gives an `R`. It may be called until the request's frame is dropped.
unsafe fn serve<P: Param, R: Value>(
    entry: Result<Entry>,
    request: &mut Incoming<'_>,
    reply: &mut Outgoing<'_>,
) -> Result<()> {
    let arguments = P::Codec::read(request)?;
    request.close_descriptors();
    let Entry(method, data) = match entry {
        Ok(entry) => entry,
        Err(refusal) => {
            // SAFETY: the frame still has what they borrow. Only a callee lets go of all that arguments have.
            drop(unsafe { P::receive(arguments, Location::caller()) });
            return Err(refusal);
        }
    };
    let mut arguments = ManuallyDrop::new(arguments);
    let mut returned = MaybeUninit::<Returned<R>>::uninit();
    // SAFETY: the caller's promise, and a method always writes its result. A task among that takes the frame along.
    unsafe {
        method(data, (&raw mut arguments).cast(), returned.as_mut_ptr().cast());
        reply.frame = Some(std::mem::take(&mut request.frame));
        Outcome::<R>::write(returned.assume_init(), reply)?;
    }
    match reply.frame.take() {
        Some(mut frame) => reply.write_back(&mut frame),
        None => Ok(()),
    }
}
