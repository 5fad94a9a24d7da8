//! Asks whether a type has a trait, where generated code names that type.
//!
//! An inherent item comes before a trait's. So `Probe::<T>::ITEM` is the inherent one if `T` meets its bounds, and
//! otherwise that of [`Lacking`]. In generic code only the declared bounds count.

#![allow(missing_docs)]

use std::marker::PhantomData;

use super::CallError;

pub struct Probe<T: ?Sized>(PhantomData<T>);

pub trait Lacking<T: ?Sized> {
    const IS_SEND: bool = false;
    const IS_SYNC: bool = false;

    fn carry(error: CallError) -> Result<T, CallError>
    where
        T: Sized,
    {
        Err(error)
    }
}

impl<T: ?Sized> Lacking<T> for Probe<T> {}

impl<T: Send + ?Sized> Probe<T> {
    pub const IS_SEND: bool = true;
}

impl<T: Sync + ?Sized> Probe<T> {
    pub const IS_SYNC: bool = true;
}

impl<T: From<CallError>> Probe<T> {
    pub fn carry(error: CallError) -> Result<T, CallError> {
        Ok(error.into())
    }
}
