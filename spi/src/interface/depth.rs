//! Keeps the copying of a recursive value from overflowing the stack.
//!
//! Every type that contains itself crosses through a `Vec`, so that is where levels are counted.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;

const MAX_LEVELS: usize = 1000;

/// What one more level may take, with the unwinding after it.
const RESERVE: usize = 64 << 10;

/// It crosses as the message of a panic, which is all that ABI 1 has.
pub(super) const MESSAGE: &str = "a value is nested more than 1,000 deep, or deeper than this thread's stack allows";

type Discard = Box<dyn FnOnce()>;

thread_local! {
    static LEVEL: Cell<usize> = const { Cell::new(0) };
    /// The parts that were too deep. Dropping them takes stack too, so it waits for the top level.
    static CUT_OFF: ManuallyDrop<RefCell<Vec<Discard>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// One level of a value that is being copied. The top one fails, by unwinding, if any below was too deep.
pub(super) struct Level(usize);

impl Level {
    #[inline]
    pub fn enter() -> Self {
        Self(LEVEL.replace(LEVEL.get() + 1))
    }

    /// Ordinary values are shallow, and never ask where the stack ends.
    #[inline]
    pub fn is_too_deep(&self) -> bool {
        self.0 > MAX_LEVELS || (self.0 >= 16 && is_stack_short())
    }

    #[cold]
    pub fn cut_off(&self, discard: impl FnOnce() + 'static) {
        CUT_OFF.with(|parts| parts.borrow_mut().push(Box::new(discard)));
    }

    #[inline]
    pub fn leave(self) {
        if self.0 == 0 && CUT_OFF.with(|parts| !parts.borrow().is_empty()) {
            fail();
        }
    }
}

impl Drop for Level {
    #[inline]
    fn drop(&mut self) {
        // Discarding a part may cut off more, so this takes a stack's worth at a time.
        while self.0 == 0
            && let parts = CUT_OFF.with(|parts| parts.take())
            && !parts.is_empty()
        {
            for discard in parts {
                discard();
            }
        }
        LEVEL.set(self.0);
    }
}

pub(super) fn is_stack_short() -> bool {
    !has_stack_for(0)
}

/// Whether so many bytes of stack can be used, and the reserve is still left.
pub(super) fn has_stack_for(bytes: usize) -> bool {
    stack_left().is_none_or(|left| left >= bytes + RESERVE)
}

pub(super) fn fail() -> ! {
    std::panic::resume_unwind(Box::new(MESSAGE))
}

/// `None` on a stack that is not the thread's own, as a coroutine's.
#[cfg(target_os = "linux")]
fn stack_left() -> Option<usize> {
    /// Larger than any `pthread_attr_t`.
    type Attributes = [u64; 16];
    unsafe extern "C" {
        fn pthread_self() -> usize;
        fn pthread_getattr_np(thread: usize, attributes: *mut Attributes) -> i32;
        fn pthread_attr_getstack(attributes: *const Attributes, bottom: *mut usize, size: *mut usize) -> i32;
        fn pthread_attr_destroy(attributes: *mut Attributes) -> i32;
    }
    thread_local! {
    static STACK: (usize, usize) = {
        let mut attributes = [0; 16];
        let mut bottom = 0;
        let mut size = 0;
        // SAFETY: each pointer has room, and the attributes are used only once they are filled in.
        unsafe {
            if pthread_getattr_np(pthread_self(), &mut attributes) == 0 {
                pthread_attr_getstack(&attributes, &mut bottom, &mut size);
                pthread_attr_destroy(&mut attributes);
            }
        }
        (bottom, size)
    };
    }
    let (bottom, size) = STACK.with(|stack| *stack);
    (&raw const bottom)
        .addr()
        .checked_sub(bottom)
        .filter(|&left| left < size)
}

#[cfg(not(target_os = "linux"))]
fn stack_left() -> Option<usize> {
    None
}
