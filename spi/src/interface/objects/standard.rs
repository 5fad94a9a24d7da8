//! The standard library's traits, as interfaces. So each can be a supertrait, and its trait objects cross.

use std::fmt::{self, Display};
use std::io::{self, Read, Seek, SeekFrom, Write};

use crate::interface::conversions::convert;
use crate::interface::described::{Described, with_form};
use crate::interface::handle::typed;
use crate::interface::traits::View;
use crate::{Handle, interface};

#[interface(standard)]
pub trait Iterator {
    type Item;
    fn next(&mut self) -> Option<Self::Item>;
}

#[interface(standard)]
pub trait Read {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize>;
}

#[interface(standard)]
pub trait Write {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize>;
    fn flush(&mut self) -> io::Result<()>;
}

#[interface(standard)]
pub trait Seek {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64>;
}

convert!([] SeekFrom as Result<u64, Result<i64, i64>>: |_| "SeekFrom",
    |position| match position { Self::Start(at) => Ok(at), Self::End(by) => Err(Ok(by)), Self::Current(by) => Err(Err(by)) },
    |position| match position { Ok(at) => Self::Start(at), Err(Ok(by)) => Self::End(by), Err(Err(by)) => Self::Current(by) });

macro_rules! iterators {
    ($([$($auto:tt)*])*) => {$(
        with_form!([T: Described<D>] Box<dyn Iterator<Item = T> $($auto)*> as Box<dyn Iterator<Item = T::Form> $($auto)*>:
            |items| Box::new(items.map(T::into_form)),
            |forms| Box::new(forms.map(T::from_form)));
    )*};
}

iterators!([] [+ Send] [+ Sync] [+ Send + Sync]);

/// What the supertrait `Display` crosses as, since a `Formatter` cannot.
#[interface(name = "Display")]
pub trait Shown {
    /// What `{}` writes with these flags.
    fn to_displayed(&self, is_alternate: bool, precision: Option<usize>) -> String;
}

impl<T: Display + ?Sized> Shown for T {
    fn to_displayed(&self, is_alternate: bool, precision: Option<usize>) -> String {
        match precision {
            Some(precision) if is_alternate => format!("{self:#.precision$}"),
            Some(precision) => format!("{self:.precision$}"),
            None if is_alternate => format!("{self:#}"),
            None => self.to_string(),
        }
    }
}

impl<V: View<Declared: Display> + ?Sized> Display for Handle<V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: the calls of any interface are a transparent wrapper of this.
        let calls = unsafe { &*std::ptr::from_ref(typed(self)).cast::<ShownCalls<V>>() };
        // An error here would mean that the destination has failed, and `to_string` would panic.
        let text = calls
            .to_displayed(f.alternate(), f.precision())
            .unwrap_or_else(|error| error.to_string());
        // `pad` would take the precision for a length to cut the text to.
        if f.precision().is_some() {
            f.pad_integral(true, "", &text)
        } else {
            f.pad(&text)
        }
    }
}

/// Gives a proxy that a macro has declared those of these traits that its handle has.
#[doc(hidden)]
#[macro_export]
macro_rules! __forward_standard {
    ($proxy:ident) => {
        $crate::__forward_standard! { $proxy:
            [::core::fmt::Display] {
                fn fmt(&self, f: &mut ::core::fmt::Formatter<'_>) -> ::core::fmt::Result {
                    ::core::fmt::Display::fmt(&self.0, f)
                }
            }
            [::core::iter::Iterator] {
                type Item = <$crate::Handle<V> as ::core::iter::Iterator>::Item;
                fn next(&mut self) -> ::core::option::Option<Self::Item> {
                    ::core::iter::Iterator::next(&mut self.0)
                }
            }
            [::std::io::Read] {
                fn read(&mut self, buffer: &mut [u8]) -> ::std::io::Result<usize> {
                    ::std::io::Read::read(&mut self.0, buffer)
                }
            }
            [::std::io::Write] {
                fn write(&mut self, bytes: &[u8]) -> ::std::io::Result<usize> {
                    ::std::io::Write::write(&mut self.0, bytes)
                }
                fn flush(&mut self) -> ::std::io::Result<()> {
                    ::std::io::Write::flush(&mut self.0)
                }
            }
            [::std::io::Seek] {
                fn seek(&mut self, position: ::std::io::SeekFrom) -> ::std::io::Result<u64> {
                    ::std::io::Seek::seek(&mut self.0, position)
                }
            }
        }
    };
    ($proxy:ident: $([$standard:path] { $($items:tt)* })*) => {$(
        impl<V: ?Sized> $standard for $proxy<V> where $crate::Handle<V>: $standard {
            $($items)*
        }
    )*};
}
