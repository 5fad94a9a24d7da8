//! Decides whether two sides mean the same by an interface, and says where they differ.

use abi_stable::abi_stability::abi_checking::{CheckingGlobals, check_layout_compatibility_with_globals};

use crate::abi::Definition;

/// Compares every definition that both sides have. An interface may have more methods on one.
///
/// A name that only one side has is reached only through such a method, since it would otherwise
/// appear in a signature or definition that is compared here.
pub(crate) fn compare(expected: &[Definition], found: &[Definition]) -> Result<(), String> {
    // The process-wide table would keep pointers into the image.
    let globals = CheckingGlobals::new();
    for ours in expected {
        let Some(theirs) = found.iter().find(|theirs| theirs.name == ours.name) else { continue };
        let name = &ours.name;
        if ours.is_interface != theirs.is_interface {
            return Err(format!("`{name}` is an interface on one side and a value on the other"));
        }
        for (index, (wanted, got)) in ours.members.iter().zip(&theirs.members).enumerate() {
            let what =
                || if ours.is_interface { format!("method {} of `{name}`", index + 1) } else { format!("`{name}`") };
            if wanted.text != got.text {
                return Err(format!(
                    "{} is `{}` in the connector, and the caller expects `{}`",
                    what(),
                    got.text,
                    wanted.text
                ));
            }
            check_layout_compatibility_with_globals(wanted.layout, got.layout, &globals)
                .map_err(|errors| format!("{} has another memory layout: {errors}", what()))?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use abi_stable::StableAbi;

    use super::*;
    use crate::abi::Member;

    fn point<T: StableAbi>() -> [Definition; 1] {
        let members = vec![Member { text: "{ x: Id }".into(), layout: T::LAYOUT }].into();
        [Definition { name: "Point".into(), is_interface: false, members }]
    }

    #[test]
    fn the_same_text_with_another_layout_is_refused() {
        assert_eq!(compare(&point::<u32>(), &point::<u32>()), Ok(()));
        let difference = compare(&point::<u32>(), &point::<u64>()).unwrap_err();
        assert!(difference.starts_with("`Point` has another memory layout"), "{difference}");
    }
}
