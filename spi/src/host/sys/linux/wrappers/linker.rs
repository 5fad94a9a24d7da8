//! The calls to the dynamic linker.

use std::ffi::{CStr, CString, OsStr, c_int};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

use libc::{RTLD_DEEPBIND, RTLD_GLOBAL, RTLD_NODELETE, RTLD_NOLOAD};

use super::call::{Call, Functions, wrap};
use crate::host::sys::linux::family::{Shared, Source};
use crate::host::sys::linux::intercept::imports::{Word, int, pointer};
use crate::host::sys::linux::intercept::side_effects::{LastingCall, SideEffect};
use crate::host::sys::linux::ledger::Ledger;
use crate::host::sys::linux::ledger::loading::{Library, Search};
use crate::host::sys::linux::linker::libraries::{self, Sharing};
use crate::host::sys::linux::linker::objects::{self, LinkMap, Variable};
use crate::host::sys::linux::linker::tls_descriptors;
use crate::host::sys::linux::os::thread_state::uncancelled;

pub(super) fn functions() -> Functions {
    wrap! {
        "dlopen" => open,
        "dlclose" => close,
        "dlsym dlvsym" => look_up,
        "dladdr dladdr1" => describe,
        "dlinfo" => inform,
        "dl_iterate_phdr" => list,
    }
}

impl Call {
    /// # Safety
    ///
    /// It is a call of `dlopen`, and the image has asked for what `name` leads to.
    unsafe fn open(self, name: &CStr, flags: c_int) -> Word {
        // SAFETY: the caller's promise.
        unsafe { self.forward([name.as_ptr().expose_provenance(), flags as Word]) }
    }

    /// Fails with `message` for `dlerror`, which tells only of the linker's own failures, and quotes the name.
    ///
    /// # Safety
    ///
    /// It is a call of `dlopen`.
    unsafe fn fail_to_open(self, message: &str) -> Word {
        let name = CString::new(format!("/dev/null/{message}")).unwrap_or_else(|_| c"/dev/null/".into());
        // SAFETY: the caller's promise, and no file has that name.
        unsafe { self.open(&name, libc::RTLD_LAZY) }
    }
}

unsafe extern "C-unwind" fn open(call: Call, name: Word, flags: Word) -> Word {
    // SAFETY: these are the image's arguments, and the name is null or a C string.
    unsafe {
        if name == 0 || CStr::from_ptr(pointer(name)).is_empty() {
            return call.forward([name, flags]);
        }
        let name = CStr::from_ptr(pointer(name));
        let flags = int(flags);
        let path = Path::new(OsStr::from_bytes(name.to_bytes()));
        let find = |ledger: &Ledger| uncancelled(|| ledger.find_library(path, call.caller(), flags & RTLD_NOLOAD == 0));
        match call
            .note(|ledger| (!libraries::is_known(path)).then(|| find(ledger)))
            .flatten()
        {
            None => open_for_good(call, name, flags),
            Some(Ok(Library::Private(copy))) => open_private(call, &copy, flags),
            Some(Ok(Library::Shared(shared))) => open_shared(call, &shared, flags),
            Some(Ok(Library::Absent)) => 0,
            Some(Err(unfit)) => call.fail_to_open(&format!("{}: {unfit}", path.display())),
        }
    }
}

/// The library stays loaded, since it may keep threads.
unsafe fn open_for_good(call: Call, name: &CStr, flags: c_int) -> Word {
    // SAFETY: the caller passes what the image asked for.
    unsafe { call.open(name, flags | RTLD_NODELETE) }
}

unsafe fn open_shared(call: Call, shared: &Shared, flags: c_int) -> Word {
    let name = libraries::name_to_open(&shared.identity.name, &shared.identity.path);
    let mut handle = 0;
    let open = || {
        // SAFETY: the caller passes what the image asked for.
        handle = unsafe { open_for_good(call, &name, flags) };
        handle != 0
    };
    if tls_descriptors::correcting(&shared.identity.path, open) {
        call.note(|ledger| ledger.linker.reach(&shared.identity.name, shared.why.clone()));
    }
    handle
}

unsafe fn open_private(call: Call, copy: &Arc<Source>, flags: c_int) -> Word {
    // A library in C opens itself to stay loaded for its threads and callbacks, which the ledger accounts for.
    let is_connector = call.note(|ledger| ledger.manifest.is_rust() && Arc::ptr_eq(copy, &ledger.source)) == Some(true);
    // SAFETY: the caller passes what the image asked for. The member keeps the handle until the image closes.
    unsafe {
        if is_connector {
            return open_itself(call, &copy.copy_name, flags);
        }
        // The process's global scope is no place for what will go.
        let handle = call.open(&copy.copy_name, flags & !(RTLD_GLOBAL | RTLD_NODELETE) | RTLD_DEEPBIND);
        let Some(ledger) = call.ledger() else {
            return handle;
        };
        if handle == 0 {
            ledger.opened.forget(copy);
            return handle;
        }
        ledger.note_loaded(copy, handle);
        let member = ledger.members.called(&copy.copy_name);
        if let Some(member) = member {
            member.keep(handle, flags & RTLD_GLOBAL != 0);
        }
        let families = ledger.members.generations().map(|generation| &generation.family);
        for family in families.filter(|family| Arc::ptr_eq(&family.copies[0], copy)) {
            let variables = ledger.imported_variables(family, handle);
            ledger.linker.0.locked().variables.extend(variables);
        }
        if let Err(message) = ledger.construct(copy) {
            if let Some(member) = member {
                member.hide();
            }
            return call.fail_to_open(&message);
        }
        // A call that succeeds leaves no error, whatever failed in a constructor.
        libc::dlerror();
        handle
    }
}

unsafe fn open_itself(call: Call, name: &CStr, flags: c_int) -> Word {
    // SAFETY: the caller passes what the image asked for.
    let handle = unsafe { call.open(name, flags & !RTLD_GLOBAL) };
    if handle != 0 && flags & RTLD_NODELETE != 0 {
        call.record_lasting(&LastingCall("dlopen(RTLD_NODELETE) on itself", SideEffect::Unseen));
    } else if handle != 0 {
        call.note(|ledger| ledger.linker.0.locked().own_handles += 1);
    }
    handle
}

/// A private library stays until the image closes, since its finalisers are left for then.
unsafe extern "C-unwind" fn close(call: Call, handle: Word) -> c_int {
    let is_kept = |ledger: &Ledger| {
        // SAFETY: it is the image's argument, and so an open handle.
        let file = (handle != 0).then(|| unsafe { LinkMap::of(handle) }.file());
        if file.is_some_and(|file| ledger.source.is_called(file.to_bytes())) {
            let count = &mut ledger.linker.0.locked().own_handles;
            *count = count.saturating_sub(1);
        }
        ledger.members.has_handle(handle)
    };
    if call.note(is_kept) == Some(true) {
        0
    } else {
        // SAFETY: it is the image's argument.
        int(unsafe { call.forward([handle]) })
    }
}

/// What is found by name is treated as if it had been imported.
unsafe extern "C-unwind" fn look_up(call: Call, handle: Word, name: Word, version: Word) -> Word {
    // SAFETY: these are the image's arguments, or a handle of its own.
    let find = |scope| Some(unsafe { call.forward([scope, name, version]) }).filter(|&address| address != 0);
    // The linker takes the host for the caller, so it searches no scope of the image's.
    let global = || {
        call.note(|ledger| ledger.members.look_up(ledger.scope(), find))
            .flatten()
    };
    let local = |after| {
        call.note(|ledger| ledger.look_up_around(call.caller(), after, find))
            .flatten()
    };
    let linked = || find(call.note(Ledger::scope).flatten()?);
    // glibc comes last in any process. Asking it also leaves the right `dlerror`.
    let last = || libraries::glibc().iter().find_map(|&part| find(part));
    let found = match pointer(handle) {
        libc::RTLD_NEXT => local(Search::AfterCaller).or_else(last),
        libc::RTLD_DEFAULT => global()
            .or_else(|| local(Search::Private))
            .or_else(|| find(handle))
            .or_else(linked),
        // SAFETY: it is the image's argument, and so an open handle. The program's has no name.
        _ if unsafe { LinkMap::of(handle) }.file().is_empty() => global().or_else(|| find(handle)).or_else(linked),
        _ => find(handle),
    };
    let Some(address) = found else { return 0 };
    // SAFETY: a name that was found is a C string.
    let name = unsafe { CStr::from_ptr(pointer(name)) };

    let treat = |ledger: &Ledger| {
        if ledger.members.at(address).is_some() {
            return address;
        }
        // SAFETY: the image is calling.
        unsafe { ledger.members.renew_thread_locals() };
        let file = objects::file_at(address);
        let variable = Variable::at(address, name);
        if let Some(library) = libraries::provider(name, address) {
            let why = Sharing::of_unlinked(&library);
            if why == Sharing::Program {
                ledger.note_foreign_caller();
            }
            ledger.linker.reach(&library, why);
        }
        ledger.linker.0.locked().variables.extend(variable);
        let is_glibcs = file.is_some_and(libraries::is_known);
        let thunk = ledger
            .thunks
            .find(name)
            .filter(|(import, _)| is_glibcs || import.real == address);
        thunk.map_or(address, |(_, thunk)| thunk)
    };
    call.note(treat).unwrap_or(address)
}

/// Under a debugger a file goes by the name of its copy, and it may look for its data beside itself.
unsafe extern "C-unwind" fn describe(call: Call, address: Word, info: Word, extra: Word, flags: Word) -> c_int {
    // SAFETY: these are the image's arguments. A member's name lasts as long as the image.
    unsafe {
        let is_found = int(call.forward([address, info, extra, flags]));
        if let Some(name) = call
            .note(|ledger| ledger.members.at(address).map(Source::shown_name))
            .flatten()
        {
            (*pointer::<libc::Dl_info>(info)).dli_fname = name;
        }
        is_found
    }
}

/// The linker's `$ORIGIN` for a copy is in `/proc`.
unsafe extern "C-unwind" fn inform(call: Call, handle: Word, request: Word, answer: Word) -> c_int {
    let folder = |ledger: &Ledger| {
        // SAFETY: it is the image's argument, and so an open handle.
        let member = ledger.members.called(unsafe { LinkMap::of(handle) }.file())?;
        CString::new(member.source.path().parent()?.as_os_str().as_bytes()).ok()
    };
    // SAFETY: these are the image's arguments, and `answer` has room for what the request gives.
    unsafe {
        let result = int(call.forward([handle, request, answer]));
        if int(request) == libc::RTLD_DI_TLS_DATA && result == 0 {
            let file = LinkMap::of(handle);
            let block = *pointer::<*mut u8>(answer);
            call.note(|ledger| ledger.members.renew_block(file.base, file.tls_module(), block));
        }
        if int(request) == libc::RTLD_DI_ORIGIN
            && let Some(folder) = call.note(folder).flatten()
        {
            libc::strcpy(pointer(answer), folder.as_ptr());
        }
        result
    }
}

type Visit = unsafe extern "C-unwind" fn(&libc::dl_phdr_info, Word, Word) -> c_int;

/// A call of `dl_iterate_phdr`.
struct Listing {
    call: Call,
    visit: Visit,
    state: Word,
}

/// The list of files also shows this thread's thread-locals. Unwinders ask for it within signal handlers.
unsafe extern "C-unwind" fn list(call: Call, visit: Visit, state: Word) -> c_int {
    let listing = Listing { call, visit, state };
    let show = (show as *const ()).expose_provenance();
    // SAFETY: `show` takes the listing back as what it is, before this returns.
    int(unsafe { call.forward([show, (&raw const listing).expose_provenance()]) })
}

unsafe extern "C-unwind" fn show(file: &libc::dl_phdr_info, size: Word, listing: &Listing) -> c_int {
    let base = file.dlpi_addr as usize;
    let block = file.dlpi_tls_data.cast();
    // SAFETY: these are the linker's arguments for the caller's function, and it keeps the file loaded meanwhile.
    unsafe {
        let renew = |ledger: &Ledger| ledger.members.renew_block(base, file.dlpi_tls_modid, block);
        listing.call.note(renew);
        (listing.visit)(file, size, listing.state)
    }
}
