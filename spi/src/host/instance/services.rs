//! Every function of the host that an image calls through the ABI, apart from its heap's.
//!
//! A caller passes its own instance, is mapped while it calls, and owns the handles that it names.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use abi_stable::std_types::{ROption, RResult, RSlice, RStr, RVec};

use super::Instance;
use super::handles::HandleRecord;
use super::logs::Logs;
use super::outside;
use crate::abi::{
    Additions, Describe, HandleHeader, HandleTable, HostLink, InstanceRef, LogSite, LogTable, LogValue, NewObject,
    Object, Place, Refusal, Services, WeakHold,
};
use crate::host::sys;

static SERVICES: Services = Services {
    heap: sys::HEAP,
    handles: HANDLES,
    logs: LogTable {
        max_level,
        enabled,
        event,
        open_span,
        record,
        close_span,
    },
    shared,
};

/// The host's own handles use this too.
pub(crate) const HANDLES: HandleTable = HandleTable {
    adopt,
    duplicate,
    receive,
    release,
    owner,
};

pub(super) static ADDITIONS: Additions = Additions {
    size: size_of::<Additions>(),
    spi_version: RStr::from_str(env!("UNMOOR_VERSION")),
    retire_threads,
    weak_hold,
    fork_generation: crate::fork::generation::of_host,
    schedule_hook,
    is_thread_ending,
    set_flush,
    begin_call,
    end_call,
    hand_over,
    handed_over,
    sibling_symbol,
    give_descriptor: sys::give_descriptor,
    take_descriptor: sys::take_descriptor,
};

/// What the image of `instance` is told. The platform adds the heap.
pub(crate) fn link(instance: &Arc<Instance>) -> HostLink {
    HostLink {
        services: &SERVICES,
        heap: std::ptr::null(),
        instance: instance.reference(),
        loader: instance.loader().0,
    }
}

unsafe extern "C" fn shared(
    caller: InstanceRef,
    name: RStr<'_>,
    describe: Describe,
) -> RResult<ROption<Object>, Refusal> {
    // SAFETY: the caller is mapped.
    let made = unsafe { Instance::behind(caller).and_then(|caller| caller.inherited(&name, describe)) };
    made.transpose().map(ROption::from).into()
}

/// For the services that the host never asks of itself.
///
/// # Safety
///
/// `caller` is the calling image's own instance.
unsafe fn image<'a>(caller: InstanceRef) -> &'a Instance {
    // SAFETY: the calling image is mapped.
    unsafe { Instance::behind(caller) }.expect("only an image asks")
}

unsafe extern "C" fn retire_threads(caller: InstanceRef) {
    // SAFETY: the caller passes its own instance.
    unsafe { image(caller) }
        .may_retire_threads
        .store(true, Ordering::SeqCst);
}

unsafe extern "C" fn weak_hold(caller: InstanceRef) -> WeakHold {
    // SAFETY: the caller passes its own instance.
    unsafe { image(caller) }.weak_holds.issue()
}

unsafe extern "C" fn schedule_hook(caller: InstanceRef, index: usize) {
    // SAFETY: the caller passes its own instance.
    let caller = unsafe { image(caller) };
    caller.loader.scheduled_hooks.locked().push((caller.content.id, index));
    caller.loader.gate.note_new_entry();
}

extern "C" fn is_thread_ending() -> bool {
    sys::is_thread_ending()
}

unsafe extern "C" fn set_flush(caller: InstanceRef, flush: extern "C" fn()) {
    // SAFETY: the caller passes its own instance.
    unsafe { image(caller) }.flush.get_or_init(|| flush);
}

unsafe extern "C" fn begin_call(caller: InstanceRef, callee: *const HandleHeader, method: RStr<'_>) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    // SAFETY: the caller passes its own instance, and owns the handle.
    let (caller, callee) = unsafe { (image(caller), HandleRecord::behind(callee)) };
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    // A sibling's future goes when the caller does.
    if callee.owners_loader() != caller.loader() {
        let (owner, interface) = callee.describe();
        caller
            .pending_calls
            .locked()
            .insert(number, format!("`{interface}::{method}` on {owner}"));
    }
    number
}

unsafe extern "C" fn end_call(caller: InstanceRef, number: u64) {
    // SAFETY: the caller passes its own instance.
    unsafe { image(caller) }.pending_calls.locked().remove(&number);
}

unsafe extern "C" fn hand_over(caller: InstanceRef, state: RSlice<'_, u8>) {
    // SAFETY: the caller passes its own instance.
    let caller = unsafe { image(caller) };
    let connector = &caller.name.connector;
    match outside::host() {
        Some(host) => _ = host.hand_over(connector, &state),
        None => caller.loader.for_successor.leave(connector, &state),
    }
}

unsafe extern "C" fn handed_over(caller: InstanceRef) -> ROption<RVec<u8>> {
    // SAFETY: the caller passes its own instance.
    let caller = unsafe { image(caller) };
    let connector = &caller.name.connector;
    let state = match outside::host() {
        Some(host) => host.handed_over(connector).unwrap_or_default(),
        None => caller.loader.from_predecessor.read(connector),
    };
    state.map(RVec::from).into()
}

unsafe extern "C" fn sibling_symbol(
    caller: InstanceRef,
    connector: RStr<'_>,
    name: RStr<'_>,
) -> Option<NonNull<c_void>> {
    // SAFETY: the caller passes its own instance.
    let caller = unsafe { image(caller) };
    let symbols = &caller.loader.symbols;
    symbols.note_caller(&caller.name.connector);
    // SAFETY: its siblings are mapped while it is.
    unsafe { symbols.lend(Some(&connector), &name) }.ok()
}

unsafe extern "C" fn adopt(caller: InstanceRef, new: NewObject<'_>) -> *const HandleHeader {
    // SAFETY: the caller passes its own instance.
    HandleRecord::adopt(unsafe { Instance::shared_behind(caller) }, new)
}

unsafe extern "C" fn duplicate(handle: *const HandleHeader, place: Place<'_>) -> *const HandleHeader {
    // SAFETY: the caller owns the handle.
    unsafe { HandleRecord::behind(handle) }.duplicate(place)
}

unsafe extern "C" fn receive(caller: InstanceRef, handle: *const HandleHeader, methods: usize, place: Place<'_>) {
    // SAFETY: the caller owns the handle, and passes its own instance.
    unsafe { HandleRecord::behind(handle).receive(Instance::shared_behind(caller), methods, place) }
}

unsafe extern "C" fn release(handle: *const HandleHeader) {
    // SAFETY: the caller owns the handle, and gives it up.
    unsafe { HandleRecord::release(handle) }
}

unsafe extern "C" fn owner(handle: *const HandleHeader) -> u64 {
    // SAFETY: the caller owns the handle.
    unsafe { HandleRecord::behind(handle) }.owners_loader().0
}

/// # Safety
///
/// `caller` is the calling image's own instance.
unsafe fn with_logs<T: Default>(caller: InstanceRef, work: impl FnOnce(&dyn Logs) -> T) -> T {
    // SAFETY: the calling image is mapped.
    unsafe { Instance::behind(caller) }.map_or_else(T::default, |caller| caller.with_logs(work))
}

extern "C" fn max_level() -> u8 {
    outside::max_level()
}

unsafe extern "C" fn enabled(caller: InstanceRef, site: &LogSite<'_>) -> bool {
    // SAFETY: the caller passes its own instance.
    unsafe { with_logs(caller, |logs| logs.is_enabled(site)) }
}

unsafe extern "C" fn event(caller: InstanceRef, site: &LogSite<'_>, parent: u64, values: RSlice<'_, LogValue>) {
    // SAFETY: the caller passes its own instance.
    unsafe { with_logs(caller, |logs| logs.event(site, parent, &values)) }
}

unsafe extern "C" fn open_span(
    caller: InstanceRef,
    site: &LogSite<'_>,
    parent: u64,
    values: RSlice<'_, LogValue>,
    id: u64,
) {
    // SAFETY: the caller passes its own instance.
    unsafe { with_logs(caller, |logs| logs.open_span(site, parent, &values, id)) }
}

unsafe extern "C" fn record(caller: InstanceRef, id: u64, values: RSlice<'_, LogValue>) {
    // SAFETY: the caller passes its own instance.
    unsafe { with_logs(caller, |logs| logs.record(id, &values)) }
}

unsafe extern "C" fn close_span(caller: InstanceRef, id: u64) {
    // SAFETY: the caller passes its own instance.
    unsafe { with_logs(caller, |logs| logs.close_span(id)) }
}
