//! How an image's pages are protected, by the kernel's word. It is asked only where the ledger may have missed a change.

use std::ops::Range;

use crate::host::sys::linux::ledger::Ledger;

/// The parts of the files that the image links, each with its permissions as `/proc` spells them.
#[derive(PartialEq)]
pub(super) struct Protections(Vec<(Range<usize>, String)>);

impl Protections {
    /// `None` if the kernel does not say.
    pub fn of(ledger: &Ledger) -> Option<Self> {
        let maps = std::fs::read("/proc/self/maps").ok()?;
        let files: Vec<_> = ledger.members.linked().collect();
        let mut parts = Vec::new();
        for line in String::from_utf8_lossy(&maps).lines() {
            let mut fields = line.split(['-', ' ']);
            let start = usize::from_str_radix(fields.next()?, 16).ok()?;
            let end = usize::from_str_radix(fields.next()?, 16).ok()?;
            let permissions = line.split(' ').nth(1)?;
            // The kernel joins a file's zeroed data to a neighbour that is mapped alike.
            let within = files.iter().map(|file| start.max(file.start)..end.min(file.end));
            let within = within.filter(|part| !part.is_empty());
            parts.extend(within.map(|part| (part, permissions.to_owned())));
        }
        Some(Self(parts))
    }
}
