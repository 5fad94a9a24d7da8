//! The C library's functions that images do not reach directly, and their arguments.

use std::ffi::CString;

use super::side_effects::SideEffect;

/// A function of the C library that images do not reach directly.
pub(crate) struct Import {
    pub name: CString,
    /// What the linker would have bound it to.
    pub real: usize,
    pub treatment: Treatment,
    /// Whether a private library may bring its own function of this name, as some do `regcomp` and `glob`.
    pub is_replaceable: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Treatment {
    /// Go to this function, which takes a `Call` and then the real one's arguments.
    Wrap(usize),
    /// Go to this function, for a real one that takes any arguments, floating-point ones too. It gets them as `Arguments`.
    WrapVariadic(usize),
    /// Note the use, and go to the real one.
    LastingCall(SideEffect),
}

/// An integer or pointer argument or result, whatever its C type. Only its low half is defined
/// where that type is `int`.
pub(crate) type Word = usize;

pub(crate) fn pointer<T>(word: Word) -> *mut T {
    std::ptr::with_exposed_provenance_mut(word)
}

pub(crate) fn int(word: Word) -> libc::c_int {
    word as libc::c_int
}
