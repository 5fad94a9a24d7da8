//! Finds each listed function in this process's C library.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use super::{
    blocks, children, descriptors, endings, formats, handlers, identity, kept, linker, locals, locks, mappings, opaque,
    pins, results, semaphores, signals, statics, streams, syscalls, threads, waits,
};
use crate::host::sys::linux::arch::FIRST_GLIBC;
use crate::host::sys::linux::diagnostics::allocations::traced;
use crate::host::sys::linux::intercept::imports::{Import, Treatment, pointer};
use crate::host::sys::linux::linker::libraries::{glibc, glibc_minor_version, look_up};
use crate::panic::note;

/// Every listed function that this process's C library has, by name.
pub(crate) fn imports() -> &'static [Import] {
    static IMPORTS: LazyLock<Vec<Import>> = LazyLock::new(|| {
        let (imports, missing) = resolve_all(listed(), glibc_minor_version());
        if !missing.is_empty() {
            note!(
                WARN,
                "host",
                "the C library should have these functions, and calls of them are not seen: {missing:?}"
            );
        }
        imports
    });
    &IMPORTS
}

fn listed() -> impl Iterator<Item = (&'static str, Treatment)> {
    let modules = [
        blocks::functions,
        children::functions,
        descriptors::functions,
        endings::functions,
        formats::functions,
        handlers::functions,
        identity::functions,
        kept::functions,
        linker::functions,
        locals::functions,
        locks::functions,
        mappings::functions,
        opaque::functions,
        pins::functions,
        results::functions,
        semaphores::functions,
        signals::functions,
        statics::functions,
        streams::functions,
        syscalls::functions,
        threads::functions,
        waits::functions,
    ];
    let groups = modules.into_iter().flat_map(|functions| functions());
    groups.flat_map(|(names, treatment)| names.split_ascii_whitespace().map(move |name| (name, treatment)))
}

/// Also returns the names that were not found, though glibc 2.`minor` has them.
fn resolve_all(
    listed: impl Iterator<Item = (&'static str, Treatment)>,
    minor: u32,
) -> (Vec<Import>, Vec<&'static str>) {
    let mut imports = Vec::new();
    let mut missing = Vec::new();
    let replaceable = [opaque::functions(), results::functions(), statics::functions()].concat();
    let replaceable: Vec<_> = replaceable
        .iter()
        .flat_map(|(names, _)| names.split_ascii_whitespace())
        .collect();
    for (entry, treatment) in listed {
        let (name, since) = entry.split_once('@').unwrap_or((entry, "0"));
        let (name, real) = name.split_once('=').unwrap_or((name, name));
        // What glibc has retired lives on in libraries such as libtirpc, which keep their state to themselves.
        let is_replaceable = matches!(treatment, Treatment::LastingCall(_)) || replaceable.contains(&entry);
        let import = || {
            let real = resolve(&CString::new(real).ok()?)?;
            Some(Import {
                name: CString::new(name).ok()?,
                real,
                treatment,
                is_replaceable,
            })
        };
        match import() {
            Some(import) => imports.push(import),
            None if since.parse().is_ok_and(|since: u32| since > minor) => {}
            None => missing.push(name),
        }
    }
    imports.sort_by(|a, b| a.name.cmp(&b.name));
    (imports, missing)
}

/// An interposer's function comes first. Last comes one that is only there for old programs.
fn resolve(name: &CStr) -> Option<usize> {
    let scopes = || [0].iter().chain(glibc()).copied();
    let retired = |scope| {
        // SAFETY: the scopes stay open, and both names are C strings.
        let (address, _) = unsafe {
            (
                libc::dlvsym(pointer(scope), name.as_ptr(), FIRST_GLIBC.as_ptr()),
                libc::dlerror(),
            )
        };
        (!address.is_null()).then(|| address.expose_provenance())
    };
    scopes()
        .find_map(|scope| look_up(scope, name))
        .or_else(|| scopes().find_map(retired))
        .map(traced)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host::sys::linux::intercept::side_effects::SideEffect;

    #[test]
    fn no_function_is_listed_twice() {
        let twice: Vec<_> = imports()
            .array_windows()
            .filter(|[a, b]| a.name == b.name)
            .map(|[a, _]| &a.name)
            .collect();
        assert!(twice.is_empty(), "{twice:?}");
    }

    #[test]
    fn each_name_resolves_unless_it_is_newer_than_this_glibc() {
        let made_up =
            ["mallok", "mallok@2", "mallok@999"].map(|name| (name, Treatment::LastingCall(SideEffect::Unseen)));
        assert_eq!(
            resolve_all(listed().chain(made_up), glibc_minor_version()).1,
            ["mallok", "mallok"]
        );
    }
}
