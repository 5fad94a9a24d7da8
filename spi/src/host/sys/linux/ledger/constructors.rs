//! Running constructors, which the linker would do under its one lock for the whole process.

use std::ffi::{c_char, c_int};
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicPtr};
use std::time::Duration;

use libc::pid_t;

use super::handlers::{Function, Handlers};
use super::members::{Member, Members};
use crate::fork::{Condvar, Mutex, generation};
use crate::host::sys::linux::family::Source;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::os::tasks::this_thread;
use crate::host::sys::linux::process::exceptions::call_catching;

type Constructor = unsafe extern "C" fn(c_int, *mut *mut c_char, *mut *mut c_char);

static ARGUMENT_COUNT: AtomicI32 = AtomicI32::new(0);
static ARGUMENTS: AtomicPtr<*mut c_char> = AtomicPtr::new(std::ptr::null_mut());

unsafe extern "C" {
    static environ: *mut *mut c_char;
}

/// glibc gives each constructor the program's arguments, and has no other way to ask for them.
#[used]
#[unsafe(link_section = ".init_array.00099")]
static REMEMBER: Constructor = remember_the_arguments;

extern "C" fn remember_the_arguments(count: c_int, arguments: *mut *mut c_char, _: *mut *mut c_char) {
    ARGUMENT_COUNT.store(count, Relaxed);
    ARGUMENTS.store(arguments, Relaxed);
}

/// One image's own version of that lock. A constructor may take it again, by opening a library.
#[derive(Default)]
pub(crate) struct Constructors {
    /// A thread, and its fork generation.
    holder: Mutex<Option<(pid_t, u32)>>,
    is_free: Condvar,
}

impl Constructors {
    /// Returns when `file` and all that it needs have been constructed, or are being constructed by this thread.
    /// It fails if one of those has thrown, now or earlier.
    ///
    /// # Safety
    ///
    /// They are mapped, and stay so meanwhile.
    pub unsafe fn run(&self, file: &Source, members: &Members, handlers: &Handlers) -> Result<(), String> {
        let this = (this_thread(), generation());
        let is_anothers = |holder: &Option<(pid_t, u32)>| holder.is_some_and(|it| it != this && it.1 == this.1);
        let outer = self
            .is_free
            .wait_while(self.holder.locked(), Duration::MAX, is_anothers)
            .replace(this);
        // SAFETY: the caller's promise.
        let constructed = members
            .needed_by(file)
            .into_iter()
            .try_for_each(|member| unsafe { construct(member, handlers) });
        if outer != Some(this) {
            *self.holder.locked() = None;
            self.is_free.notify_all();
        }
        constructed
    }
}

/// # Safety
///
/// It stays mapped meanwhile.
unsafe fn construct(member: &Member, handlers: &Handlers) -> Result<(), String> {
    let Some(addresses) = member.addresses() else {
        return Ok(());
    };
    let facts = &member.source.facts;
    // SAFETY: the caller's promise. These are the functions that the linker would have called, in the same way.
    unsafe {
        if !member.has_started.swap(true, SeqCst) {
            let call = |address| {
                let count = ARGUMENT_COUNT.load(Relaxed) as usize;
                call_catching(
                    address,
                    [
                        count,
                        ARGUMENTS.load(Relaxed).expose_provenance(),
                        environ.expose_provenance(),
                    ],
                )
            };
            let has_thrown = facts
                .constructors
                .at(addresses.start)
                .into_iter()
                .any(|address| call(address).is_none());
            member.has_thrown.store(has_thrown, SeqCst);
        }
        // Its finalisers would expect all of its statics. Those that were made have registered their own destructors.
        if member.has_thrown.load(SeqCst) {
            return Err(format!(
                "a constructor of {} threw an exception",
                member.source.path().display()
            ));
        }
        // That may be before its constructors have returned, if they open a library that needs it.
        if !member.has_listed_finalisers.swap(true, SeqCst) {
            let as_function = |address| std::mem::transmute::<*mut (), Function>(pointer(address));
            let finalisers = facts
                .finalisers
                .at(addresses.start)
                .into_iter()
                .map(as_function)
                .collect();
            handlers
                .0
                .locked()
                .add_finalisers(&addresses, finalisers, facts.finalisers.are_boilerplate);
        }
    }
    Ok(())
}
