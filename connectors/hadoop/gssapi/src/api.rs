//! The functions of RFC 2744 that a client needs, and owners for what they allocate.

use std::error::Error;
use std::ffi::{c_char, c_int, c_void};
use std::io;
use std::marker::PhantomData;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

const FILE: &str = "libgssapi_krb5.so.2";

/// A name, a credential or a context.
pub type Opaque = *mut c_void;

/// `gss_buffer_desc`, over bytes of ours.
#[repr(C)]
pub struct Input<'a>(usize, *const u8, PhantomData<&'a [u8]>);

impl<'a> Input<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes.len(), bytes.as_ptr(), PhantomData)
    }

    /// For `gss_unwrap`, which works in place.
    pub fn writable(bytes: &'a mut [u8]) -> Self {
        Self(bytes.len(), bytes.as_mut_ptr(), PhantomData)
    }
}

/// `gss_buffer_desc`, for the library to fill.
#[repr(C)]
pub struct Output(usize, *mut u8);

impl Output {
    pub fn new() -> Self {
        Self(0, null_mut())
    }

    pub fn bytes(&self) -> &[u8] {
        if self.1.is_null() {
            return &[];
        }
        // SAFETY: only the library sets the fields, to a block of that length, which is ours until the drop.
        unsafe { std::slice::from_raw_parts(self.1, self.0) }
    }
}

impl Drop for Output {
    fn drop(&mut self) {
        if let Ok(api) = &*API {
            // SAFETY: it is empty, or the library's own and not yet released.
            unsafe { (api.gss_release_buffer)(&mut 0, self) };
        }
    }
}

/// `gss_OID_desc`.
#[repr(C)]
pub struct Oid(u32, *const u8);

impl Oid {
    /// 1.2.840.113554.1.2.2
    pub const KERBEROS: &Self = &Self::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");
    /// 1.2.840.113554.1.2.2.1: `name/instance@REALM`, which no name server has a say in.
    pub const PRINCIPAL: &Self = &Self::new(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");

    const fn new(encoded: &'static [u8]) -> Self {
        Self(encoded.len() as u32, encoded.as_ptr())
    }
}

/// `gss_OID_set_desc`.
#[repr(C)]
pub struct Mechanisms(usize, &'static Oid);

impl Mechanisms {
    /// With others, one of those could succeed, and Kerberos would then log in as the default user.
    pub const ONLY_KERBEROS: &Self = &Self(1, Oid::KERBEROS);
}

/// `gss_key_value_set_desc`: a count, and that many keys with their values.
#[repr(C)]
pub struct Store(pub u32, pub *const [*const c_char; 2]);

/// Something of the library's, or null, and the function that releases it.
pub struct Owned(pub Opaque, unsafe extern "C" fn(&mut u32, &mut Opaque) -> u32);

impl Drop for Owned {
    fn drop(&mut self) {
        if !self.0.is_null() {
            // SAFETY: the library put it there, as the kind of thing that this function releases.
            unsafe { (self.1)(&mut 0, &mut self.0) };
        }
    }
}

macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        /// Each function first takes a place for its minor status, and returns its major one.
        pub struct Api {
            $(pub $name: unsafe extern "C" fn(&mut u32, $($argument),*) -> u32,)*
            _library: Library,
        }

        fn open() -> Result<Api, libloading::Error> {
            // SAFETY: its initialisers ask nothing of their caller. The types are those of `gssapi.h`
            // and `gssapi_ext.h`, and the functions are kept with the library, which is never closed.
            unsafe {
                let library = Library::new(FILE)?;
                Ok(Api { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_acquire_cred_from(Opaque, u32, &Mechanisms, c_int, *const Store, &mut Opaque, *mut Opaque, *mut u32);
    gss_delete_sec_context(&mut Opaque, *mut Output);
    gss_display_name(Opaque, &mut Output, *mut *const Oid);
    gss_display_status(u32, c_int, *const Oid, &mut u32, &mut Output);
    gss_import_name(&Input, &Oid, &mut Opaque);
    gss_init_sec_context(
        Opaque, &mut Opaque, Opaque, &Oid, u32, u32, *const c_void, &Input, *mut *const Oid, &mut Output, &mut u32, *mut u32
    );
    gss_inquire_cred(Opaque, &mut Opaque, *mut u32, *mut c_int, *mut Opaque);
    gss_release_buffer(&mut Output);
    gss_release_cred(&mut Opaque);
    gss_release_name(&mut Opaque);
    gss_unwrap(Opaque, &Input, &mut Output, &mut c_int, *mut u32);
    gss_wrap(Opaque, c_int, u32, &Input, &mut c_int, &mut Output);
}

static API: LazyLock<Result<Api, libloading::Error>> = LazyLock::new(open);

impl Api {
    pub fn get() -> io::Result<&'static Self> {
        API.as_ref().map_err(|error| {
            let cause = error.source().unwrap_or(error);
            io::Error::other(format!(
                "cannot use {FILE} ({cause}): install libgssapi-krb5-2 or krb5-libs"
            ))
        })
    }

    pub fn no_name(&self) -> Owned {
        Owned(null_mut(), self.gss_release_name)
    }

    pub fn no_credential(&self) -> Owned {
        Owned(null_mut(), self.gss_release_cred)
    }

    pub fn name(&self, principal: &str) -> io::Result<Owned> {
        let text = Input::new(principal.as_bytes());
        let mut name = self.no_name();
        // SAFETY: it copies the text and the OID, and gives a name.
        self.call(|minor| unsafe { (self.gss_import_name)(minor, &text, Oid::PRINCIPAL, &mut name.0) })?;
        Ok(name)
    }

    /// The supplementary bits of a function's status, or else its error.
    pub fn call(&self, function: impl FnOnce(&mut u32) -> u32) -> io::Result<u32> {
        const MAJOR: c_int = 1;
        const MINOR: c_int = 2;
        // A bad signature, no context, a defective token, an expired context. Their minor status may read "Success".
        const PLAIN_ENOUGH: [u32; 4] = [6, 8, 9, 12];
        let mut minor = 0;
        let major = function(&mut minor);
        if major >> 16 == 0 {
            return Ok(major);
        }
        let has_details = minor != 0 && !PLAIN_ENOUGH.contains(&(major >> 16));
        // At once, since the library keeps the details for each thread.
        let (status, kind) = if has_details { (minor, MINOR) } else { (major, MAJOR) };
        let mut text = Output::new();
        // SAFETY: any status may be asked about, and a null mechanism is the default one.
        unsafe { (self.gss_display_status)(&mut 0, status, kind, null(), &mut 0, &mut text) };
        Err(io::Error::other(String::from_utf8_lossy(text.bytes())))
    }
}
