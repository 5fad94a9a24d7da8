//! A library that brings its own hook to any connector that names it.

use unmoor_spi::{HookError, ReleaseContext, ReleaseHook};

struct SayGoodbye;

impl ReleaseHook for SayGoodbye {
    fn release(&self, _: &ReleaseContext) -> Result<(), HookError> {
        println!("Goodbye");
        Ok(())
    }
}

unmoor_spi::release_hook!(SayGoodbye);
