//! The signal that asks threads to freeze.
//!
//! It is the one by which glibc changes every thread's user. No call of glibc's can block it,
//! handle it or wait for it, so no library has, and the host loses none of its own. glibc's handler
//! ignores one that was queued as ours are, so a late one does no harm.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use libc::{pid_t, siginfo_t};

use super::judge::Bounds;
use super::sleep::Sleep;
use super::slot::{FreezeSlot, Question};
use crate::host::sys::linux::arch::Context;
use crate::host::sys::linux::intercept::imports::pointer;
use crate::host::sys::linux::os::thread_state::keeping_errno;

const SIGSETXID: c_int = 33;

/// For a thread that is stopped, or has blocked the signal by a system call of its own.
const PATIENCE: Duration = Duration::from_millis(200);

static GLIBCS_HANDLER: AtomicUsize = AtomicUsize::new(0);

type Handler = unsafe extern "C" fn(c_int, *mut siginfo_t, *mut c_void);

/// The kernel's `sigaction`, which is not glibc's.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Action {
    handler: usize,
    flags: u64,
    restorer: usize,
    mask: u64,
}

/// The process's memory, and the right to change the signal's handler.
///
/// The lock is the kernel's, because another copy of Unmoor in this process has to respect it too.
struct ExclusiveMemory(File);

impl ExclusiveMemory {
    fn open() -> Option<Self> {
        let memory = File::open("/proc/self/mem").ok()?;
        memory.lock().ok()?;
        Some(Self(memory))
    }
}

impl Drop for ExclusiveMemory {
    fn drop(&mut self) {
        // Closing would not do, since a forked child may have the descriptor.
        _ = self.0.unlock();
    }
}

/// Freezes all of these threads, or leaves them all as they were. `bounds` is asked for only if all are asleep.
pub(crate) fn freeze(threads: &[(pid_t, &FreezeSlot)], bounds: impl FnOnce() -> Bounds) -> bool {
    let asleep = |&(id, slot): &(pid_t, &FreezeSlot)| Sleep::of(id).filter(|sleep| slot.is_worth_asking(sleep));
    if !threads.iter().all(|thread| asleep(thread).is_some()) {
        return false;
    }
    // What takes time comes before the look that counts, which a thread that wakes often soon outdates.
    let bounds = &bounds();
    let Some(memory) = ExclusiveMemory::open() else {
        return false;
    };
    let questions = threads.iter().map(|thread| {
        Some(Question {
            sleep: asleep(thread)?,
            bounds,
        })
    });
    let Some(questions) = questions.collect::<Option<Vec<_>>>() else {
        return false;
    };
    let Some(glibcs) = exchange(None).filter(|action| action.handler > libc::SIG_IGN) else {
        return false;
    };
    // Ours is still there in a child that was forked during a freeze.
    if glibcs.handler != handle as Handler as usize {
        GLIBCS_HANDLER.store(glibcs.handler, SeqCst);
    }
    // On the thread's own stack, since the unwinder needs more than a signal stack may have.
    let flags = glibcs.flags & !(libc::SA_ONSTACK as u64) | libc::SA_NODEFER as u64;
    // A frozen thread still answers glibc, whose `setuid` would wait for it while holding a lock.
    let mask = !(1 << (SIGSETXID - 1));
    exchange(Some(Action {
        handler: handle as Handler as usize,
        flags,
        mask,
        ..glibcs
    }));
    for (&(id, slot), question) in threads.iter().zip(&questions) {
        // SAFETY: every answer is waited for below.
        unsafe { slot.ask(question) };
        send(id);
    }
    let deadline = Instant::now() + PATIENCE;
    let frozen = threads
        .iter()
        .filter(|(_, slot)| slot.wait_for_answer(deadline))
        .count();
    exchange(Some(glibcs));

    let are_idle = frozen == threads.len() && none_has_work(&questions, &memory.0);
    if !are_idle {
        for (_, slot) in threads.iter() {
            slot.thaw();
        }
    }
    are_idle
}

/// One that the signal meets on its way into its next sleep looks as if it had never run, yet may
/// have given work to one that was frozen by then.
fn none_has_work(questions: &[Question<'_>], memory: &File) -> bool {
    questions
        .iter()
        .all(|question| question.sleep.would_go_on(memory) == Some(true))
}

unsafe extern "C" fn handle(signal: c_int, information: *mut siginfo_t, context: *mut c_void) {
    // SAFETY: these are the kernel's arguments, and glibc's handler takes the same.
    unsafe {
        if (*information).si_code == libc::SI_QUEUE {
            keeping_errno(|| FreezeSlot::answer(Context::of(context)));
        } else {
            std::mem::transmute::<*const (), Handler>(pointer(GLIBCS_HANDLER.load(SeqCst)))(
                signal,
                information,
                context,
            );
        }
    }
}

fn exchange(new: Option<Action>) -> Option<Action> {
    let new = new.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
    let mut old = Action::default();
    // SAFETY: both are the kernel's struct, and a new one has glibc's handler or `handle`.
    let result = unsafe { libc::syscall(libc::SYS_rt_sigaction, SIGSETXID, new, &raw mut old, size_of::<u64>()) };
    (result == 0).then_some(old)
}

/// If it cannot be sent, no answer comes.
fn send(thread: pid_t) {
    // SAFETY: zero is a valid `siginfo_t`, and any thread of this process can take this signal.
    unsafe {
        let mut information: siginfo_t = std::mem::zeroed();
        information.si_code = libc::SI_QUEUE;
        libc::syscall(
            libc::SYS_rt_tgsigqueueinfo,
            libc::getpid(),
            thread,
            SIGSETXID,
            &raw const information,
        );
    }
}
