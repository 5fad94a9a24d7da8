//! Results that borrow from their call, such as a `Box<dyn Transaction + '_>` or an `impl Iterator`.
//!
//! Such a call is a task that gives one item and then waits for ever, so it keeps the receiver and the arguments. Each
//! object in that item is *tied* to the task, which is freed after the last of them. The caller's types borrow all that the
//! task does. An image that leaks one has a call pending, which is a root, so no sweep ever drops such an object.

use std::marker::PhantomData;

use crate::Value;
use crate::interface::catalog::Catalog;
use crate::interface::described::{Described, as_itself};
use crate::interface::handle::Tied;
use crate::interface::polling::OpenCall;
use crate::interface::value::Record;

/// What a borrowing `T` crosses as. Its `'static` stands for the length of the call.
pub struct Borrowed<T: Described<D>, D>(T::Form, PhantomData<fn(&D)>);

impl<T: Described<D, Form: Tied>, D> Borrowed<T, D> {
    /// # Safety
    ///
    /// `Short` is `T` with another lifetime, and borrows only what the task keeps that returns the result.
    pub unsafe fn new<Short>(value: Short) -> Self {
        // SAFETY: the caller's promise.
        let value: T = unsafe { std::mem::transmute_copy(&std::mem::ManuallyDrop::new(value)) };
        Self(value.into_form(), PhantomData)
    }

    /// The caller's object.
    ///
    /// # Safety
    ///
    /// It is from the result of `call`. The caller gives it the lifetime of that call.
    pub unsafe fn open(self, call: &OpenCall<'_>) -> T {
        // SAFETY: the caller's promise.
        T::from_form(self.0.tied(unsafe { call.tie() }))
    }
}

impl<T: Described<D>, D: 'static> Record for Borrowed<T, D> {
    type Parts = T::Form;

    const BORROWS: bool = true;

    fn name(catalog: &mut Catalog) -> String {
        format!("Borrowed<{}>", T::Form::describe(catalog))
    }

    fn into_parts(self) -> T::Form {
        self.0
    }

    fn from_parts(form: T::Form) -> Self {
        Self(form, PhantomData)
    }
}

as_itself!([T: Described<D>, D: 'static] Borrowed<T, D>);
