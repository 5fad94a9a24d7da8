//! Decides whether two sides mean the same by an interface, and says where they differ.

use std::collections::BTreeSet;

use abi_stable::abi_stability::abi_checking::{CheckingGlobals, check_layout_compatibility_with_globals};

use crate::abi::Definition;

/// Compares the first definitions, and all that their common members mention. An interface may have more methods on one side.
///
/// Types that share a name are told apart by primes, in the order in which each side met them.
/// A method that only one side has changes that order, so types are paired by where they are mentioned.
pub(crate) fn compare(expected: &[Definition], found: &[Definition]) -> Result<(), String> {
    let mut pairs = vec![(0, 0)];
    let mut seen = BTreeSet::new();
    let mut layouts = Vec::new();
    while let Some(pair) = pairs.pop() {
        let (Some(ours), Some(theirs), true) = (expected.get(pair.0), found.get(pair.1), seen.insert(pair)) else {
            continue;
        };
        let name = plain(&ours.name);
        if ours.is_interface != theirs.is_interface {
            return Err(format!("`{name}` is an interface on one side and a value on the other"));
        }
        for (index, (wanted, got)) in ours.members.iter().zip(&theirs.members).enumerate() {
            let what = if ours.is_interface {
                format!("method {} of `{name}`", index + 1)
            } else {
                format!("`{name}`")
            };
            let wanted_text = plain(&wanted.text);
            let got_text = plain(&got.text);
            if wanted_text != got_text && ours.is_interface {
                return Err(format!(
                    "{what} is `{got_text}` in the connector, and the caller expects `{wanted_text}`"
                ));
            } else if wanted_text != got_text {
                let (wanted, got) = first_difference(&wanted_text, &got_text);
                return Err(format!(
                    "{what} has {got} in the connector, where the caller expects {wanted}"
                ));
            }
            layouts.push((what, wanted.layout, got.layout));

            let theirs = mentions(&got.text, found);
            for (place, ours) in mentions(&wanted.text, expected) {
                pairs.extend(
                    theirs
                        .iter()
                        .filter(|(other, _)| *other == place)
                        .map(|&(_, theirs)| (ours, theirs)),
                );
            }
        }
    }

    // Last, and innermost first, since a type that differs changes the layout of all that mention it.
    // The process-wide table would keep pointers into the image.
    let globals = CheckingGlobals::new();
    for (what, wanted, got) in layouts.into_iter().rev() {
        if check_layout_compatibility_with_globals(wanted, got, &globals).is_err() {
            let wanted = wanted.size();
            let got = got.size();
            return Err(format!(
                "{what} has another memory layout in the connector ({got} bytes, and the caller expects {wanted})"
            ));
        }
    }
    Ok(())
}

/// The first field or variant in which two definitions of a type differ.
fn first_difference(ours: &str, theirs: &str) -> (String, String) {
    let our_members = members(ours);
    let their_members = members(theirs);
    let common = our_members
        .iter()
        .zip(&their_members)
        .take_while(|(ours, theirs)| ours == theirs)
        .count();
    let spell = |member: Option<&&str>| member.map_or("nothing more".to_owned(), |member| format!("`{member}`"));
    match (our_members.get(common), their_members.get(common)) {
        (None, None) => (spell(Some(&ours)), spell(Some(&theirs))),
        (ours, theirs) => (spell(ours), spell(theirs)),
    }
}

/// The fields of `{ a: A, b: B }` or `(A, B)`, or the variants of `A | B(C)`.
fn members(definition: &str) -> Vec<&str> {
    let fields = definition
        .strip_prefix(['{', '('])
        .and_then(|rest| rest.strip_suffix(['}', ')']));
    let mut depth = 0;
    let is_separator = |letter| {
        depth += i32::from("<([{".contains(letter)) - i32::from(">)]}".contains(letter));
        depth == 0 && ",|".contains(letter)
    };
    fields
        .unwrap_or(definition)
        .split(is_separator)
        .map(str::trim)
        .filter(|member| !member.is_empty())
        .collect()
}

fn plain(text: &str) -> String {
    text.replace('\'', "")
}

/// The definitions that `text` names, each with where in its plain form that name starts and ends.
fn mentions(text: &str, definitions: &[Definition]) -> Vec<((usize, usize), usize)> {
    let is_in_name = |letter: char| letter.is_alphanumeric() || "_'".contains(letter);
    let mut found = Vec::new();
    for (index, definition) in definitions.iter().enumerate() {
        for (start, name) in text.match_indices(definition.name.as_str()) {
            let before = &text[..start];
            let after = &text[start + name.len()..];
            // The names of variants, fields and methods stand in these places. A whole text is a type that another crosses as.
            let is_label = (before.is_empty() && !after.is_empty())
                || before.ends_with("| ")
                || before == "fn "
                || after.starts_with(':');
            if !is_label && !before.ends_with(is_in_name) && !after.starts_with(is_in_name) {
                found.push(((plain(before).len(), plain(name).len()), index));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use abi_stable::StableAbi;

    use super::*;
    use crate::abi::Member;

    fn value<T: StableAbi>(name: &str, text: &str) -> Definition {
        Definition {
            name: name.into(),
            is_interface: false,
            members: vec![Member {
                text: text.into(),
                layout: T::LAYOUT,
            }]
            .into(),
        }
    }

    #[test]
    fn the_same_text_with_another_layout_is_refused() {
        assert_eq!(
            compare(
                &[value::<u32>("Point", "{ x: Id }")],
                &[value::<u32>("Point", "{ x: Id }")]
            ),
            Ok(())
        );
        let difference = compare(
            &[value::<u32>("Point", "{ x: Id }")],
            &[value::<u64>("Point", "{ x: Id }")],
        )
        .unwrap_err();
        assert_eq!(
            difference,
            "`Point` has another memory layout in the connector (8 bytes, and the caller expects 4)"
        );
    }

    #[test]
    fn only_the_member_that_differs_is_named() {
        for (ours, theirs, expected) in [
            (
                "{ a: Map<u8, u8>, b: u8, c: u8 }",
                "{ a: Map<u8, u8>, b: (u8, u8), c: u8 }",
                ("`b: u8`", "`b: (u8, u8)`"),
            ),
            (
                "A | B { x: u8, y: u8 }",
                "A | B { x: u8, y: u8 } | C",
                ("nothing more", "`C`"),
            ),
            ("{ a: u8, .. }", "{ a: u8, b: u8, .. }", ("`..`", "`b: u8`")),
            ("(u8)", "u8", ("`(u8)`", "`u8`")),
        ] {
            assert_eq!(
                first_difference(ours, theirs),
                (expected.0.to_owned(), expected.1.to_owned())
            );
        }
    }

    #[test]
    fn types_of_one_name_are_paired_by_where_they_are_mentioned() {
        let ours = [
            value::<()>("Top", "Error(Box<Error>)"),
            value::<()>("Box<Error>", "Vec<Error>"),
            value::<u32>("Error", "(u32)"),
        ];
        let theirs = |text| {
            let boxed = value::<()>("Box<Error'>", "Vec<Error'>");
            [
                value::<()>("Top", "Error(Box<Error'>)"),
                value::<u8>("Error", "(u8)"),
                boxed,
                value::<u32>("Error'", text),
            ]
        };
        assert_eq!(compare(&ours, &theirs("(u32)")), Ok(()));
        assert_eq!(
            compare(&ours, &theirs("(i32)")),
            Err("`Error` has `i32` in the connector, where the caller expects `u32`".to_owned())
        );
    }
}
