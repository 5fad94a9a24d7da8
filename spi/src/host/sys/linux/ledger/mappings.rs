//! Memory mappings.

use std::sync::Mutex;

use crate::host::base::sync::Lock;
use crate::host::sys::linux::ranges::Ranges;

#[derive(Default)]
pub(crate) struct Mappings(pub Mutex<Ranges>);

impl Mappings {
    pub fn bytes(&self) -> u64 {
        self.0.locked().bytes()
    }

    /// # Safety
    ///
    /// The image is gone.
    pub unsafe fn sweep(&self) -> u64 {
        let mut ranges = self.0.locked();
        let bytes = ranges.bytes();
        // SAFETY: they are the image's, and it will not use them.
        unsafe { ranges.unmap_all() };
        bytes
    }
}
