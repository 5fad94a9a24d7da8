//! All that depends on the processor. Each has a file with the same items.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod processor;

pub(super) use processor::{
    Arguments, Context, FIRST_GLIBC, FORK, IS_STATIC_TLS_FLAGGED, LINKER, MACHINE, PORT_FUNCTIONS,
    STATIC_TLS_RELOCATION, THUNK_SIZE, TLS_DESCRIPTOR_RELOCATION, TLS_DESCRIPTORS, VaList, call_with_way_out,
    frame_with_personality, leave_to, make_executable, newer_system_call, page_size, recording_thunk, system_calls_in,
    tail_callee, tls_entry, variadic_thunk, way_out, wrapping_thunk,
};

/// A thread's start routine.
pub(crate) type Routine = unsafe extern "C-unwind" fn(usize) -> usize;

/// A function that stands in for `__tls_get_addr`. An image calls it through [`tls_entry`].
pub(crate) trait TlsLookup {
    /// # Safety
    ///
    /// As for that function.
    unsafe extern "C" fn address_of(module_and_offset: &[usize; 2]) -> usize;
}

/// A system call that a thread was found in.
#[derive(Clone, Copy, Default)]
pub(crate) struct SystemCall {
    pub number: libc::c_long,
    pub arguments: [usize; 6],
    pub stack: usize,
    /// Just after its instruction.
    pub resumes_at: usize,
}

/// What is known of a processor whose compilers reach thread-locals through descriptors.
pub(crate) struct TlsDescriptors {
    /// How many changes to the list of modules this thread has taken in, as glibc before 2.39 keeps that.
    pub generation: fn() -> usize,
}
