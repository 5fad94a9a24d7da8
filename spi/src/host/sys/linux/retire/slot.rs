//! Where one thread and the release that would retire it meet.

use std::cell::Cell;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use rustix::thread::futex;

use super::judge::Bounds;
use super::sleep::Sleep;
use crate::host::sys::linux::arch::{self, Context};
use crate::host::sys::linux::intercept::imports::Word;
use crate::host::sys::linux::os::thread_state::{forbid_cancellation, is_in_ledger, stack};

const FREE: u32 = 0;
const ASKED: u32 = 1;
const JUDGING: u32 = 2;
const FROZEN: u32 = 3;
const THAWING: u32 = 4;
const RETIRED: u32 = 5;

/// For the handler and the unwinder, beside the kernel's own frame.
const HANDLERS_STACK: usize = 24 << 10;

#[derive(Default)]
pub(crate) struct FreezeSlot {
    state: AtomicU32,
    /// Valid while the state is `JUDGING`.
    question: AtomicPtr<Question<'static>>,
    /// The stack pointer at the call of its start routine.
    start: AtomicUsize,
    /// The lowest address of its stack.
    bottom: AtomicUsize,
    /// Its stack pointer when its stack was last found wanting. It is not disturbed there again.
    refused_at: AtomicUsize,
    /// What it waited on when it froze, if that was a futex.
    futex: AtomicUsize,
}

pub(super) struct Question<'a> {
    pub sleep: Sleep,
    pub bounds: &'a Bounds,
}

thread_local! {
    static FREEZE_SLOT: Cell<*const FreezeSlot> = const { Cell::new(std::ptr::null()) };
}

impl FreezeSlot {
    /// Runs a new thread's start routine in such a way that it can be retired.
    ///
    /// # Safety
    ///
    /// `self` outlives this thread, and the routine may be called.
    pub unsafe fn run(&self, routine: arch::Routine, argument: Word) -> Word {
        FREEZE_SLOT.set(self);
        self.bottom
            .store(stack().map_or(usize::MAX, |stack| stack.start), SeqCst);
        // SAFETY: the caller's promise.
        unsafe { arch::call_with_way_out(argument, routine, self.start.as_ptr()) }
    }

    /// Whether none of the image's code can run on it, unless it is thawed.
    pub fn is_frozen(&self) -> bool {
        self.state.load(SeqCst) == FROZEN
    }

    pub fn was_refused(&self) -> bool {
        self.refused_at.load(SeqCst) != 0
    }

    /// Whether it is frozen, waiting on a word within `object`.
    pub fn is_frozen_on(&self, object: &std::ops::Range<usize>) -> bool {
        self.is_frozen() && object.contains(&self.futex.load(SeqCst))
    }

    pub fn thaw(&self) {
        self.leave_frozen(THAWING);
    }

    pub fn retire(&self) {
        self.leave_frozen(RETIRED);
    }

    pub(super) fn is_worth_asking(&self, sleep: &Sleep) -> bool {
        // SAFETY: it has no preconditions, and gives zero if the kernel does not say.
        let needed = HANDLERS_STACK + unsafe { libc::getauxval(libc::AT_MINSIGSTKSZ) } as usize;
        // Elsewhere it is on a coroutine's stack, of unknown size.
        if !(self.bottom.load(SeqCst).saturating_add(needed)..self.start.load(SeqCst)).contains(&sleep.call.stack) {
            self.refused_at.store(sleep.call.stack, SeqCst);
        }
        self.state.load(SeqCst) == FREE && self.refused_at.load(SeqCst) != sleep.call.stack
    }

    /// # Safety
    ///
    /// `question` lives until [`Self::wait_for_answer`] has returned.
    pub(super) unsafe fn ask(&self, question: &Question<'_>) {
        self.question
            .store(std::ptr::from_ref(question).cast_mut().cast(), SeqCst);
        self.state.store(ASKED, SeqCst);
    }

    /// Returns whether it froze. At the deadline, a question that it has not seen is withdrawn.
    pub(super) fn wait_for_answer(&self, deadline: Instant) -> bool {
        loop {
            match self.state.load(SeqCst) {
                ASKED if Instant::now() >= deadline => _ = self.state.compare_exchange(ASKED, FREE, SeqCst, SeqCst),
                state @ (ASKED | JUDGING) => self.wait_while(state, Some(Duration::from_millis(1))),
                state => return state == FROZEN,
            }
        }
    }

    /// What the signal's handler does.
    pub(super) fn answer(context: &mut Context) {
        // SAFETY: a `FreezeSlot` outlives its thread.
        let Some(slot) = (unsafe { FREEZE_SLOT.get().as_ref() }) else {
            return;
        };
        if slot.state.compare_exchange(ASKED, JUDGING, SeqCst, SeqCst).is_err() {
            return;
        }
        // SAFETY: the asker waits for this thread to leave `JUDGING`.
        let Question { sleep, bounds } = unsafe { &*slot.question.load(SeqCst) };
        let sleep = *sleep;
        let start = slot.start.load(SeqCst);
        let was_interrupted = context.was_interrupted_at(&sleep.call);
        let is_same_call = was_interrupted && context.has_arguments_of(&sleep.call);
        // Waiting for a lock of the ledger's is part of some work.
        let is_still_asleep = is_same_call && sleeps_so_far() == sleep.count && !is_in_ledger();
        // SAFETY: it was asked because it slept within its routine. If that has returned since, the word is
        // still on its stack, and is not used.
        let way_out = unsafe { arch::way_out(start) };
        let is_fit = is_still_asleep && bounds.admit_this_thread(&sleep, context.next_instruction(), way_out);
        if is_still_asleep {
            slot.refused_at.store(if is_fit { 0 } else { sleep.call.stack }, SeqCst);
        }
        slot.futex.store(sleep.futex().unwrap_or(0), SeqCst);
        slot.enter(if is_fit { FROZEN } else { THAWING });

        while slot.is_frozen() {
            slot.wait_while(FROZEN, None);
        }
        if slot.state.load(SeqCst) == RETIRED {
            // A cancellation would run the cleanups of frames that are gone.
            forbid_cancellation();
            // SAFETY: its frames hold nothing that outlives the loader: see the module's docs.
            unsafe { context.return_to(start, way_out) };
        } else {
            if was_interrupted {
                context.repeat_call(&sleep.call);
            }
            slot.enter(FREE);
        }
    }

    fn leave_frozen(&self, state: u32) {
        if self.state.compare_exchange(FROZEN, state, SeqCst, SeqCst).is_ok() {
            _ = futex::wake(&self.state, futex::Flags::PRIVATE, u32::MAX >> 1);
        }
    }

    fn enter(&self, state: u32) {
        self.state.store(state, SeqCst);
        _ = futex::wake(&self.state, futex::Flags::PRIVATE, u32::MAX >> 1);
    }

    fn wait_while(&self, state: u32, timeout: Option<Duration>) {
        let timeout = timeout.and_then(|timeout| futex::Timespec::try_from(timeout).ok());
        _ = futex::wait(&self.state, futex::Flags::PRIVATE, state, timeout.as_ref());
    }
}

fn sleeps_so_far() -> i64 {
    // SAFETY: zero is a valid `rusage`, which the call fills in.
    unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::getrusage(libc::RUSAGE_THREAD, &mut usage);
        usage.ru_nvcsw
    }
}
