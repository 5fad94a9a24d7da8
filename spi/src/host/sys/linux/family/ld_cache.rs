//! The list of the system's libraries that `ldconfig` keeps.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER: usize = 48;
const ENTRY: usize = 24;

/// Before glibc 2.32, a list in an older format came first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0\0";
const OLD_HEADER: usize = 16;
const OLD_ENTRY: usize = 12;

/// The files that `cache` has for `name`, best first. Builds for particular processors are left out.
pub(super) fn files<'a>(cache: &'a [u8], name: &'a Path) -> impl Iterator<Item = &'a Path> {
    let start = match number(cache, OLD_MAGIC.len()) {
        Some(count) if cache.starts_with(OLD_MAGIC) => (OLD_HEADER + count * OLD_ENTRY).next_multiple_of(8),
        _ => 0,
    };
    let list = cache
        .get(start..)
        .filter(|list| list.starts_with(MAGIC))
        .unwrap_or_default();
    let text = |entry: &[u8], field| {
        let text = CStr::from_bytes_until_nul(list.get(number(entry, field)?..)?).ok()?;
        Some(Path::new(OsStr::from_bytes(text.to_bytes())))
    };
    // An entry is its flags, its name, its file, an unused number, and the processor's features that it needs.
    let entries = list.get(HEADER..).unwrap_or_default().chunks_exact(ENTRY);
    entries
        .take(number(list, MAGIC.len()).unwrap_or(0))
        .filter(move |entry| entry[16..] == [0; 8] && text(entry, 4) == Some(name))
        .filter_map(move |entry| text(entry, 8))
}

fn number(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn it_reads_both_formats_that_ldconfig_writes_and_survives_any_cut() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("cache");
        let name = Path::new("libgcc_s.so.1");
        for format in ["new", "compat"] {
            let ldconfig = || Command::new("/sbin/ldconfig");
            assert!(
                ldconfig()
                    .args(["-X", "-i", "-c", format, "-C"])
                    .arg(&path)
                    .status()
                    .unwrap()
                    .success()
            );
            let listed = String::from_utf8(ldconfig().args(["-p", "-C"]).arg(&path).output().unwrap().stdout).unwrap();
            let lines = listed.lines().filter(|line| line.starts_with("\tlibgcc_s.so.1 "));
            let expected: Vec<_> = lines.map(|line| Path::new(line.split_once("=> ").unwrap().1)).collect();

            let cache = std::fs::read(&path).unwrap();
            assert!(!expected.is_empty());
            assert_eq!(files(&cache, name).collect::<Vec<_>>(), expected, "{format}");
            for length in (0..cache.len()).step_by(97) {
                assert!(files(&cache[..length], name).all(|file| expected.contains(&file)));
            }
        }
    }
}
