//! Finds each listed function in this process's C library.

use std::ffi::{CStr, CString};
use std::sync::LazyLock;

use super::{blocks, children, descriptors, kept, linker, locals, mappings, pins, signals, streams, syscalls, threads};
use crate::host::sys::linux::imports::Import;

/// Every listed function that this process's C library has, by name.
pub(crate) fn imports() -> &'static [Import] {
    static IMPORTS: LazyLock<Vec<Import>> = LazyLock::new(|| {
        let modules = [
            blocks::functions,
            children::functions,
            descriptors::functions,
            kept::functions,
            linker::functions,
            locals::functions,
            mappings::functions,
            pins::functions,
            signals::functions,
            streams::functions,
            syscalls::functions,
            threads::functions,
        ];
        let mut imports = Vec::new();
        for (names, treatment) in modules.into_iter().flat_map(|functions| functions()) {
            for name in names.split_ascii_whitespace().filter_map(|name| CString::new(name).ok()) {
                imports.extend(resolve(&name).map(|real| Import { name, real, treatment }));
            }
        }
        imports.sort_by(|a, b| a.name.cmp(&b.name));
        imports
    });
    &IMPORTS
}

fn resolve(name: &CStr) -> Option<usize> {
    // SAFETY: the name is a C string.
    Some(unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) }.expose_provenance()).filter(|&address| address != 0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_function_is_listed_twice() {
        let twice: Vec<_> =
            super::imports().array_windows().filter(|[a, b]| a.name == b.name).map(|[a, _]| &a.name).collect();
        assert!(twice.is_empty(), "{twice:?}");
    }
}
