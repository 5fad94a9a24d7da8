//! Everything whose layout a host and an image must agree on, apart from users' interfaces.
//!
//! Within one [`VERSION`] nothing here changes, except that [`Additions`] grows at its end. The
//! manifest carries the number, so a host refuses another before it runs any of the file's code.

#[cfg(feature = "host")]
pub(crate) mod c;
mod task;
#[cfg(all(test, target_pointer_width = "64"))]
mod tests;

use std::ffi::{c_int, c_void};
use std::panic::Location;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicBool, AtomicUsize};

use abi_stable::StableAbi;
use abi_stable::std_types::{ROption, RResult, RSlice, RStr, RString, RVec};
use abi_stable::type_layout::TypeLayout;

pub(crate) use task::{Poller, RawTask, Step, Visit, WeakHold, WeakWaker};

pub(crate) const VERSION: &str = "1";

/// The services added since the first release. A host hands them to `unmoor_connector_additions`,
/// if the image has that symbol, before it calls anything else.
///
/// An older host's table is shorter, so an image reads a field only if `size` covers it. Each field
/// is a whole number of words, or `size` would cover padding that a later field could take.
#[repr(C)]
pub struct Additions {
    pub(crate) size: usize,
    /// The service `host-version`.
    pub(crate) spi_version: RStr<'static>,
    /// The service `retire-threads`: lets the release end the caller's idle threads.
    pub(crate) retire_threads: unsafe extern "C" fn(InstanceRef),
    /// The service `weak-holds`: a way into the caller's image that does not keep it mapped.
    pub(crate) weak_hold: unsafe extern "C" fn(InstanceRef) -> WeakHold,
    /// A number that changes only in the child of a `fork`.
    pub(crate) fork_generation: extern "C" fn() -> u32,
    /// Has the release run this hook of a static, before those that were asked for earlier, even if it has run.
    pub(crate) schedule_hook: unsafe extern "C" fn(InstanceRef, index: usize),
    /// Whether this thread is running thread-local destructors.
    pub(crate) is_thread_ending: extern "C" fn() -> bool,
    /// Gives the host the function that writes what the image has printed.
    pub(crate) set_flush: unsafe extern "C" fn(InstanceRef, flush: extern "C" fn()),
    /// Says that the caller has a task of that object's, until `end_call` gets the result.
    pub(crate) begin_call: unsafe extern "C" fn(InstanceRef, *const HandleHeader, method: RStr<'_>) -> u64,
    pub(crate) end_call: unsafe extern "C" fn(InstanceRef, call: u64),
    /// The service `hand-over`: leaves state for the loader that replaces the caller's.
    pub(crate) hand_over: unsafe extern "C" fn(InstanceRef, state: RSlice<'_, u8>),
    pub(crate) handed_over: unsafe extern "C" fn(InstanceRef) -> ROption<RVec<u8>>,
    /// The service `sibling-symbols`: finds a symbol in another image of the caller's loader.
    pub(crate) sibling_symbol:
        unsafe extern "C" fn(InstanceRef, connector: RStr<'_>, name: RStr<'_>) -> Option<NonNull<c_void>>,

    /// The service `descriptors`: takes one out of the ledger of the image with this heap, or puts one in.
    pub(crate) give_descriptor: unsafe extern "C" fn(heap: *const c_void, descriptor: c_int),
    pub(crate) take_descriptor: unsafe extern "C" fn(heap: *const c_void, descriptor: c_int),
}

/// The names by which a manifest may require the fields of [`Additions`], or a process of its own.
pub(crate) const ADDED_SERVICES: [&str; 7] = [
    "host-version",
    "retire-threads",
    "weak-holds",
    "hand-over",
    "sibling-symbols",
    "descriptors",
    "isolation",
];

/// The `order` of the hooks of `lazy!` statics: after those that an author orders, which may still use the statics.
pub const LAZY_ORDER: i32 = i32::MAX - 1;

/// What the host tells an image. It stays valid until the image is unmapped.
#[repr(C)]
pub(crate) struct HostLink {
    pub services: &'static Services,
    /// The image's private heap, or null where the system's allocator serves.
    pub heap: *const c_void,
    pub instance: InstanceRef,
    pub loader: u64,
}

/// The host's record of one image, opaque to that image. Null stands for the host itself.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub(crate) struct InstanceRef(pub *const c_void);

/// The host's functions that an image calls.
#[repr(C)]
pub(crate) struct Services {
    pub heap: HeapTable,
    pub handles: HandleTable,
    pub logs: LogTable,
    /// Looks an interface up in the parents. `expected` describes it, if the host asks.
    pub shared:
        unsafe extern "C" fn(InstanceRef, name: RStr<'_>, expected: Describe) -> RResult<ROption<Object>, Refusal>,
}

/// `GlobalAlloc`'s functions, each with the heap first.
#[repr(C)]
pub(crate) struct HeapTable {
    pub allocate: unsafe extern "C" fn(*const c_void, size: usize, align: usize) -> *mut u8,
    pub allocate_zeroed: unsafe extern "C" fn(*const c_void, size: usize, align: usize) -> *mut u8,
    pub free: unsafe extern "C" fn(*const c_void, *mut u8, size: usize, align: usize),
    pub resize: unsafe extern "C" fn(*const c_void, *mut u8, size: usize, align: usize, new: usize) -> *mut u8,
}

/// Why a lookup in the parents failed.
#[repr(u8)]
#[cfg_attr(not(feature = "host"), allow(dead_code, reason = "only a host makes one"))]
pub(crate) enum Refusal {
    Mismatch { connector: RString, difference: RString },
    Panicked { connector: RString, message: RString },
}

/// The image's functions that the host calls. None of them unwinds.
#[repr(C)]
pub struct ConnectorTable {
    pub(crate) open: unsafe extern "C" fn(*const HostLink) -> RResult<Contents, RString>,
    pub(crate) init: extern "C" fn() -> Ending,
    pub(crate) run_hook: extern "C" fn(index: usize, nanoseconds: u64) -> Ending,
    pub(crate) exercise: extern "C" fn() -> Ending,
    pub(crate) describe: extern "C" fn(export: usize) -> RVec<Definition>,
    pub(crate) make: extern "C" fn(export: usize) -> RResult<Object, RString>,
}

/// What an image registered. Positions in these lists are the indices of [`ConnectorTable`].
#[repr(C)]
pub(crate) struct Contents {
    pub hooks: RVec<HookEntry>,
    pub exports: RVec<RStr<'static>>,
    pub exercises: usize,
}

#[repr(C)]
pub(crate) struct HookEntry {
    pub order: i32,
    pub name: RStr<'static>,
}

/// How a function of the author's ended.
#[repr(u8)]
#[cfg_attr(not(feature = "host"), allow(dead_code, reason = "only a host reads one"))]
pub(crate) enum Ending {
    Ok,
    Failed(RString),
    Panicked(RString),
}

/// One owned reference to an interface object, in any image or in the host.
///
/// Its pointers are valid for methods below `HandleHeader::methods`.
#[repr(C)]
#[derive(StableAbi)]
pub struct Object {
    #[sabi(unsafe_opaque_field)]
    pub(crate) data: *mut c_void,
    #[sabi(unsafe_opaque_field)]
    pub(crate) table: *const Method,
    /// A hash for each method, of its signature and of the types in it.
    #[sabi(unsafe_opaque_field)]
    pub(crate) signatures: *const u64,
    // Layouts are compared by the names of their fields too, and this is its name in ABI 1.
    #[sabi(unsafe_opaque_field, rename = claim)]
    pub(crate) header: *const HandleHeader,
}

/// Moves its arguments out of `arguments`, and writes an `RResult<_, RString>` to `result`.
pub type Method = unsafe extern "C" fn(data: *mut c_void, arguments: *mut c_void, result: *mut c_void);

/// An object's methods for one interface. In the place of each supertrait, a [`Method`] writes that one's table instead of a result.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Table {
    pub(crate) data: *mut c_void,
    pub(crate) methods: *const Method,
    pub(crate) signatures: *const u64,
    pub(crate) count: usize,
}

/// A field or variant that the receiver may not know, of a type that grows.
#[repr(C)]
#[derive(StableAbi)]
pub struct Addition {
    /// Its place among the type's additions.
    pub(crate) index: usize,
    /// A hash of its type, as of a method's signature.
    pub(crate) signature: u64,
    /// An `ROption` of its wire form, for the receiver to take.
    #[sabi(unsafe_opaque_field)]
    pub(crate) data: *mut c_void,
    #[sabi(unsafe_opaque_field)]
    pub(crate) free: unsafe extern "C" fn(*mut c_void),
}

/// The way back for an argument that was lent as `&mut T`.
#[repr(C)]
#[derive(StableAbi)]
pub struct WriteBack {
    #[sabi(unsafe_opaque_field)]
    pub(crate) target: *mut c_void,
    /// Moves a wire form into `target`, or gives the message of its failure.
    #[sabi(unsafe_opaque_field)]
    pub(crate) store: unsafe extern "C" fn(target: *mut c_void, wire: *mut c_void) -> ROption<RString>,
}

/// The start of the host's record of one [`Object`].
#[repr(C)]
pub(crate) struct HandleHeader {
    /// How many methods may be called; zero once revoked.
    pub methods: AtomicUsize,
    pub is_revoked: AtomicBool,
}

impl HandleHeader {
    pub fn new(methods: usize) -> Self {
        Self {
            methods: methods.into(),
            is_revoked: false.into(),
        }
    }
}

/// A new object, handed to the host to keep count of.
#[repr(C)]
pub(crate) struct NewObject<'a> {
    pub data: *mut c_void,
    pub drop: unsafe extern "C" fn(*mut c_void),
    pub methods: usize,
    pub interface: RStr<'a>,
    pub made: Place<'a>,
}

/// Reference counting for objects. The host does it, so that it knows who holds whose.
#[repr(C)]
pub(crate) struct HandleTable {
    pub adopt: unsafe extern "C" fn(InstanceRef, NewObject<'_>) -> *const HandleHeader,
    pub duplicate: unsafe extern "C" fn(*const HandleHeader, Place<'_>) -> *const HandleHeader,
    /// Makes the instance the handle's holder, and limits it to the methods that the instance knows.
    pub receive: unsafe extern "C" fn(InstanceRef, *const HandleHeader, methods: usize, Place<'_>),
    pub release: unsafe extern "C" fn(*const HandleHeader),
    /// The loader that made the object; zero for the host.
    pub owner: unsafe extern "C" fn(*const HandleHeader) -> u64,
}

/// A place in the source.
#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    pub file: RStr<'a>,
    pub line: u32,
}

impl<'a> From<&'a Location<'a>> for Place<'a> {
    fn from(location: &'a Location<'a>) -> Self {
        Self {
            file: location.file().into(),
            line: location.line(),
        }
    }
}

/// Lists an interface and every type and interface that it mentions.
pub(crate) type Describe = extern "C" fn() -> RVec<Definition>;

/// An interface with a member per method, or a type with one member and one more for each addition to it.
#[repr(C)]
pub(crate) struct Definition {
    pub name: RString,
    pub is_interface: bool,
    pub members: RVec<Member>,
}

/// A method's signature or a type's fields, as text and as the layout that crosses.
#[repr(C)]
pub struct Member {
    pub(crate) text: RString,
    pub(crate) layout: &'static TypeLayout,
}

/// Where an image's diagnostics go. Levels run from 1 (error) to 5 (trace); span 0 is none.
#[repr(C)]
pub(crate) struct LogTable {
    pub max_level: extern "C" fn() -> u8,
    pub enabled: unsafe extern "C" fn(InstanceRef, &LogSite<'_>) -> bool,
    pub event: unsafe extern "C" fn(InstanceRef, &LogSite<'_>, parent: u64, RSlice<'_, LogValue>),
    pub open_span: unsafe extern "C" fn(InstanceRef, &LogSite<'_>, parent: u64, RSlice<'_, LogValue>, span: u64),
    pub record: unsafe extern "C" fn(InstanceRef, span: u64, RSlice<'_, LogValue>),
    pub close_span: unsafe extern "C" fn(InstanceRef, span: u64),
}

/// The fixed part of an event or span.
#[repr(C)]
pub(crate) struct LogSite<'a> {
    pub level: u8,
    pub is_span: bool,
    pub name: RStr<'a>,
    pub target: RStr<'a>,
    pub module: RStr<'a>,
    pub place: Place<'a>,
    pub fields: RVec<RStr<'a>>,
}

/// The value of the field at the same position.
#[repr(u8)]
#[derive(Clone)]
#[cfg_attr(not(feature = "host"), allow(dead_code, reason = "only a host reads one"))]
pub(crate) enum LogValue {
    Absent,
    Bool(bool),
    Signed(i64),
    Unsigned(u64),
    Float(f64),
    Text(RString),
    Formatted(RString),
}
