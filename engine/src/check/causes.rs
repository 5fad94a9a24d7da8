//! Says whose a leak is, from a short second run that looks closely.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use procfs_core::process::{MMapPath, MemoryMaps};
use unmoor_spi::host::AllocationTracer;

use crate::footprint::read_proc;

/// The cycles that are compared. As many come before, to fill caches.
pub(super) const CYCLES: u64 = 6;

/// What `/proc` lists, by kind: how many there are, and the latest.
type Census = BTreeMap<(&'static str, String), (u64, String)>;

/// Runs `cycle` a few times, and describes what each time left.
pub(super) fn find(mut cycle: impl FnMut() -> io::Result<()>) -> io::Result<Vec<String>> {
    let tracer = AllocationTracer::start().ok();
    for _ in 0..CYCLES {
        cycle()?;
    }
    let before = census()?;
    if let Some(tracer) = &tracer {
        tracer.record()?;
    }
    for _ in 0..CYCLES {
        cycle()?;
    }
    let places = tracer.map(|tracer| tracer.finish(CYCLES as usize)).unwrap_or_default();

    let mut causes = Vec::new();
    for (kind, (count, example)) in census()? {
        if count >= before.get(&kind).map_or(0, |(count, _)| *count) + CYCLES / 2 {
            causes.push(format!("what stays is {} {example}", kind.0));
        }
    }
    for (bytes, place) in places {
        causes.push(format!(
            "{} bytes a cycle were allocated {place}",
            bytes as u64 / CYCLES
        ));
    }
    Ok(causes)
}

fn census() -> io::Result<Census> {
    let mut census = Census::new();
    let mut count = |what, name: String| {
        // Sockets and temporary files each have a name of their own.
        let kind = match Path::new(&name).parent() {
            Some(folder) if folder.is_absolute() && folder.starts_with(std::env::temp_dir()) => {
                folder.display().to_string()
            }
            _ => name.replace(|letter: char| letter.is_ascii_digit(), ""),
        };
        let entry = census.entry((what, kind)).or_default();
        *entry = (entry.0 + 1, name);
    };
    for entry in fs::read_dir("/proc/self/fd")?.flatten() {
        if let Ok(target) = fs::read_link(entry.path()) {
            count("a descriptor of", target.display().to_string());
        }
    }
    for entry in fs::read_dir("/proc/self/task")?.flatten() {
        if let Ok(name) = fs::read_to_string(entry.path().join("comm")) {
            count("a thread named", name.trim().into());
        }
    }
    for map in read_proc::<MemoryMaps>(Path::new("/proc/self/maps"))? {
        match map.pathname {
            MMapPath::Path(path) => count("a mapping of", path.display().to_string()),
            MMapPath::Vsys(key) => count("a mapping of", format!("/SYSV{key:08x}")),
            _ => {}
        }
    }
    Ok(census)
}
