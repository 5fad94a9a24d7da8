//! The services of a connector's parents.

use std::panic::Location;

use super::link::link;
use crate::interface::catalog::describe;
use crate::{Handle, Interface, LookupError, Value};

/// A service that one of this connector's parents exports, or `None` if none does.
///
/// The handle may be kept in a static: the host drops it when this image is gone.
#[track_caller]
pub fn shared<I: Interface + ?Sized>() -> Result<Option<Handle<I>>, LookupError> {
    let Some(link) = link() else { return Ok(None) };
    let caller = Location::caller();
    // SAFETY: the instance is the one that the host gave this image.
    let found = unsafe { (link.services.shared)(link.instance, I::NAME.into(), describe::<I>) };
    let found = found.into_result().map_err(|refusal| refusal.into_error(I::NAME))?;
    // SAFETY: the host compared the export with this very description of `I`.
    Ok(found
        .into_option()
        .map(|object| unsafe { Handle::lift(object, caller) }))
}
