//! Ways into an image that do not keep it mapped. Another side has one for each call that the image awaits.

use std::ffi::c_void;
use std::sync::Arc;

use crate::abi::{Visit, WeakHold};
use crate::host::base::gate::Gate;

/// The outer count is of this image's holds alone, and the gate is its loader's.
#[expect(clippy::redundant_allocation)]
pub(super) struct WeakHolds(Arc<Arc<Gate>>);

impl WeakHolds {
    pub fn new(gate: Arc<Gate>) -> Self {
        Self(Arc::new(gate))
    }

    pub fn issue(&self) -> WeakHold {
        WeakHold {
            side: Arc::into_raw(self.0.clone()).cast(),
            pass,
            release,
        }
    }

    pub fn count(&self) -> u64 {
        Arc::strong_count(&self.0) as u64 - 1
    }
}

unsafe extern "C" fn pass(side: *const c_void, visit: Visit, argument: *const c_void) {
    // SAFETY: the caller owns the hold. The image stays mapped while anyone is inside its gate.
    unsafe { (*side.cast::<Arc<Gate>>()).pass(|| visit(argument)) };
}

unsafe extern "C" fn release(side: *const c_void) {
    // SAFETY: the caller gives up its count of what `issue` made.
    unsafe { Arc::decrement_strong_count(side.cast::<Arc<Gate>>()) }
}
