//! System V semaphores. What a process does to one with `SEM_UNDO`, the kernel takes back when it ends.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_short, c_ushort};

use crate::fork::Mutex;

const SEM_UNDO: c_short = 0x1000;

/// By set and number: what the image has added.
#[derive(Default)]
pub(crate) struct Semaphores(Mutex<BTreeMap<(c_int, c_ushort), c_short>>);

impl Semaphores {
    /// Notes operations that have succeeded.
    pub fn note(&self, set: c_int, operations: &[libc::sembuf]) {
        for operation in operations.iter().filter(|operation| operation.sem_flg & SEM_UNDO != 0) {
            let key = (set, operation.sem_num);
            let mut added = self.0.locked();
            let sum = added.remove(&key).unwrap_or(0).saturating_add(operation.sem_op);
            added.extend((sum != 0).then_some((key, sum)));
        }
    }

    /// Setting a semaphore's value cancels what anybody would take back. `None` is every one of the set.
    pub fn note_set(&self, set: c_int, number: Option<c_int>) {
        self.0
            .locked()
            .retain(|&(known, at), _| known != set || number.is_some_and(|number| number != c_int::from(at)));
    }

    /// In the child of a `fork`, which inherits nothing to take back.
    pub fn forget_all(&self) {
        self.0.locked().clear();
    }

    pub fn sweep(&self) {
        for ((set, sem_num), added) in std::mem::take(&mut *self.0.locked()) {
            // The flag also cancels what the kernel would do at the process's end.
            let sem_flg = SEM_UNDO | libc::IPC_NOWAIT as c_short;
            // SAFETY: each call is given the one operation that there is.
            let add =
                |sem_op, sem_flg| unsafe { libc::semop(set, &mut libc::sembuf { sem_num, sem_op, sem_flg }, 1) } == 0;
            // As the kernel does, it takes back no more than is left.
            if !add(added.saturating_neg(), sem_flg) {
                for _ in 0..added {
                    if !add(-1, sem_flg) {
                        break;
                    }
                }
            }
        }
    }
}
