//! A mutex that the child of a `fork` can take, whoever held it in the parent.

use std::cell::UnsafeCell;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::PoisonError;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, fence};
use std::time::Duration;

use super::generation::{generation, note_loss};

/// Added to a generation while one of its threads repairs the mutex.
const REPAIRING: u32 = 1 << 31;

/// A value that the child of a `fork` can do without.
pub trait Repair {
    /// Takes the place of a value that another thread was changing at the fork. That one is leaked.
    ///
    /// It runs within whatever takes the lock first, so it must not block or be a cancellation point.
    fn replacement() -> Self;
}

impl<T: Default> Repair for T {
    fn replacement() -> Self {
        Self::default()
    }
}

/// It is never poisoned: no user's code runs under it, and a panic here could reach an image.
#[derive(Default)]
pub struct Mutex<T> {
    /// Only threads of this generation have used `lock`.
    generation: AtomicU32,
    lock: UnsafeCell<std::sync::Mutex<()>>,
    /// Whether the holder has asked to write. What a mere reader held is still whole after a fork.
    is_changing: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is reached only through the lock, or by a repair that all other threads wait for.
unsafe impl<T: Send> Sync for Mutex<T> {}

impl<T> std::panic::RefUnwindSafe for Mutex<T> {}

/// Fields drop in order, so a change has ended before the lock is free.
pub struct MutexGuard<'a, T> {
    access: Access<'a, T>,
    lock: std::sync::MutexGuard<'a, ()>,
}

struct Access<'a, T>(&'a Mutex<T>, std::marker::PhantomData<&'a mut T>);

/// A condition variable for a [`Mutex`]. Waiters that a fork has left behind do it no harm.
#[derive(Default)]
pub struct Condvar {
    inner: std::sync::Condvar,
    /// The standard library makes a system call even if there are none. The mutex orders this.
    waiters: AtomicU32,
}

impl<T> Mutex<T> {
    /// A mutex that nobody holds.
    pub const fn new(value: T) -> Self {
        Self {
            generation: AtomicU32::new(0),
            lock: UnsafeCell::new(std::sync::Mutex::new(())),
            is_changing: AtomicBool::new(false),
            value: UnsafeCell::new(value),
        }
    }

    /// `None` if it is held, or has not been taken since a fork. A signal handler may call this.
    #[cfg(all(feature = "host", unmoor_unloads))]
    pub(crate) fn try_locked(&self) -> Option<MutexGuard<'_, T>> {
        if self.generation.load(Acquire) != generation() {
            return None;
        }
        // SAFETY: as in `locked`.
        let lock = unsafe { &*self.lock.get() }.try_lock().ok()?;
        let access = Access(self, std::marker::PhantomData);
        Some(MutexGuard { access, lock })
    }
}

impl<T: Repair> Mutex<T> {
    /// Waits for the lock.
    #[inline]
    pub fn locked(&self) -> MutexGuard<'_, T> {
        let now = generation();
        if self.generation.load(Acquire) != now {
            self.repair(now);
        }
        // SAFETY: only a repair writes to the cell, and this generation's is over.
        let lock = unsafe { &*self.lock.get() }
            .lock()
            .unwrap_or_else(PoisonError::into_inner);
        MutexGuard {
            access: Access(self, std::marker::PhantomData),
            lock,
        }
    }

    #[cold]
    fn repair(&self, now: u32) {
        loop {
            let seen = self.generation.load(Acquire);
            if seen == now {
                return;
            }
            let is_mine = seen != now | REPAIRING
                && self
                    .generation
                    .compare_exchange(seen, now | REPAIRING, AcqRel, Acquire)
                    .is_ok();
            if is_mine {
                break;
            }
            std::thread::yield_now();
        }
        // SAFETY: the threads that used these are not in this process, and those that are wait above.
        unsafe {
            self.lock.get().write(std::sync::Mutex::new(()));
            if self.is_changing.load(Relaxed) {
                self.value.get().write(T::replacement());
                self.is_changing.store(false, Release);
                note_loss(now);
            }
        }
        self.generation.store(now, Release);
    }
}

impl<T> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mutex").finish_non_exhaustive()
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: the guard has the lock.
        unsafe { &*self.access.0.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        let mutex = self.access.0;
        mutex.is_changing.store(true, Relaxed);
        // A child that has any part of the change has the flag too.
        fence(Release);
        // SAFETY: the guard has the lock.
        unsafe { &mut *mutex.value.get() }
    }
}

impl<T> Drop for Access<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.is_changing.store(false, Release);
    }
}

impl Condvar {
    /// Wakes every waiter. Call it after a change that was made under their mutex.
    pub fn notify_all(&self) {
        if self.waiters.load(Relaxed) > 0 {
            self.inner.notify_all();
        }
    }

    /// Gives the lock up while `condition` holds, for at most `timeout`.
    pub fn wait_while<'a, T>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
        mut condition: impl FnMut(&T) -> bool,
    ) -> MutexGuard<'a, T> {
        let MutexGuard { access, lock } = guard;
        let mutex = access.0;
        drop(access);
        self.waiters.fetch_add(1, Relaxed);
        // SAFETY: the condition is only looked at with the lock held.
        let waited = self
            .inner
            .wait_timeout_while(lock, timeout, |()| condition(unsafe { &*mutex.value.get() }));
        let (lock, _) = waited.unwrap_or_else(PoisonError::into_inner);
        self.waiters.fetch_sub(1, Relaxed);
        MutexGuard {
            access: Access(mutex, std::marker::PhantomData),
            lock,
        }
    }
}
