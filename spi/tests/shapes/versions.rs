//! Two sides that have different versions of an interface, neither having compared it with the other's.

use std::pin::Pin;

use futures_lite::future::block_on;
use unmoor_spi::{CallError, Handle, Interface, Value, interface};

type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

#[allow(unsafe_code)]
fn as_other<A: Interface + ?Sized, B: Interface + ?Sized>(handle: Handle<A>) -> Handle<B> {
    // SAFETY: that this is sound, though the descriptions differ, is what is being tested.
    unsafe { Handle::lift(handle.lower(), std::panic::Location::caller()) }
}

macro_rules! version {
    ($module:ident { $($base:tt)* } $lifetime:lifetime) => {
        mod $module {
            use super::*;

            #[interface]
            pub trait Base {
                fn first(&self) -> u8 {
                    1
                }
                $($base)*
            }

            #[interface]
            pub trait Derived: Base {
                fn own(&self) -> u8 {
                    2
                }
            }

            #[interface]
            pub trait Later {
                fn length(&self, text: &str) -> BoxFuture<$lifetime, usize> {
                    Box::pin(std::future::ready(text.len()))
                }
            }

            impl Base for () {}
            impl Derived for () {}
            impl Later for () {}
        }
    };
}

version!(old {} '_);
version!(new { fn second(&self) -> u8 { 3 } } 'static);
version!(exclusive { fn second(&mut self) -> u8 { 3 } } 'static);

#[test]
fn a_supertrait_may_gain_a_method_without_moving_those_of_the_trait_that_extends_it() {
    let older: Handle<dyn new::Derived> = as_other(Handle::<dyn old::Derived>::new(()));
    assert_eq!((older.first(), older.own()), (Ok(1), Ok(2)));
    assert!(matches!(
        older.second(),
        Err(CallError::Missing { method: "second", .. })
    ));
    let newer: Handle<dyn old::Derived> = as_other(Handle::<dyn new::Derived>::new(()));
    assert_eq!((newer.first(), newer.own()), (Ok(1), Ok(2)));
}

#[test]
fn an_object_that_one_side_could_clone_is_never_had_exclusively_by_another() {
    let cloned: Handle<dyn old::Derived> = as_other(Handle::<dyn exclusive::Derived>::new(()));
    let mut back: Handle<dyn exclusive::Derived> = as_other(cloned.clone());
    assert!(matches!(back.second(), Err(CallError::Missing { .. })));
}

#[test]
fn a_future_that_borrows_is_never_taken_for_a_static_one() {
    let older: Handle<dyn new::Later> = as_other(Handle::<dyn old::Later>::new(()));
    assert!(matches!(block_on(older.length("four")), Err(CallError::Missing { .. })));
}
