//! A client's side of one conversation with a service.

use std::io;
use std::ptr::{null, null_mut};

use crate::api::{Api, Input, Oid, Opaque, Output, Owned};
use crate::login::Login;

/// Proves each side to the other, and then protects their messages.
pub struct Context {
    api: &'static Api,
    raw: Opaque,
    credential: Owned,
    service: Owned,
    is_established: bool,
}

// SAFETY: the library ties none of these to a thread, and `&mut self` keeps calls from overlapping.
unsafe impl Send for Context {}

impl Context {
    /// Also returns the first token for the `service` principal. This may ask the KDC for tickets.
    pub fn start(login: &Login, service: &str) -> io::Result<(Self, Vec<u8>)> {
        let api = Api::get()?;
        let credential = login.credential(api)?;
        let service = api.name(service)?;
        let mut context = Self {
            api,
            raw: null_mut(),
            credential,
            service,
            is_established: false,
        };
        context.answer(&[]).map(|token| (context, token))
    }

    /// Whether the service has proved itself. Until then, its tokens go to [`answer`](Self::answer).
    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// The token that follows one of the service's.
    pub fn answer(&mut self, token: &[u8]) -> io::Result<Vec<u8>> {
        const MUTUAL: u32 = 2;
        const IN_SEQUENCE: u32 = 4 | 8;
        const PRIVATE_AND_SIGNED: u32 = 16 | 32;
        const CONTINUE_NEEDED: u32 = 1;
        let token = Input::new(token);
        let mut answer = Output::new();
        let mut granted = 0;
        // SAFETY: the credential and the name are live, and the context is null or the library's, which
        // it updates in place. Null stands for no channel bindings, and for results that are not wanted.
        let status = self.api.call(|minor| unsafe {
            (self.api.gss_init_sec_context)(
                minor,
                self.credential.0,
                &mut self.raw,
                self.service.0,
                Oid::KERBEROS,
                MUTUAL | IN_SEQUENCE | PRIVATE_AND_SIGNED,
                0,
                null(),
                &token,
                null_mut(),
                &mut answer,
                &mut granted,
                null_mut(),
            )
        })?;
        self.is_established = status & CONTINUE_NEEDED == 0 && granted & MUTUAL != 0;
        Ok(answer.bytes().to_vec())
    }

    /// Signs a message, and if it `is_private` also encrypts it.
    pub fn wrap(&mut self, message: &[u8], is_private: bool) -> io::Result<Vec<u8>> {
        let message = Input::new(message);
        let mut wrapped = Output::new();
        let mut was_encrypted = 0;
        // SAFETY: the context is the library's, or null and then refused.
        self.api.call(|minor| unsafe {
            (self.api.gss_wrap)(
                minor,
                self.raw,
                is_private.into(),
                0,
                &message,
                &mut was_encrypted,
                &mut wrapped,
            )
        })?;
        if is_private && was_encrypted == 0 {
            Err(io::Error::other("the ticket allows no encryption"))
        } else {
            Ok(wrapped.bytes().to_vec())
        }
    }

    /// The service's next message, which must have been encrypted if it `is_private`.
    pub fn unwrap(&mut self, mut wrapped: Vec<u8>, is_private: bool) -> io::Result<Vec<u8>> {
        let wrapped = Input::writable(&mut wrapped);
        let mut message = Output::new();
        let mut was_encrypted = 0;
        // SAFETY: the context is the library's, or null and then refused. The input may be written to,
        // and the last result is optional.
        let disorder = self.api.call(|minor| unsafe {
            (self.api.gss_unwrap)(minor, self.raw, &wrapped, &mut message, &mut was_encrypted, null_mut())
        })?;
        match (disorder, is_private && was_encrypted == 0) {
            (0, false) => Ok(message.bytes().to_vec()),
            (0, true) => Err(io::Error::other("a message came unencrypted")),
            _ => Err(io::Error::other("a message came twice, or out of order")),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.raw.is_null() {
            // SAFETY: the context is the library's, and is not used again. Null asks for no last token.
            unsafe { (self.api.gss_delete_sec_context)(&mut 0, &mut self.raw, null_mut()) };
        }
    }
}
