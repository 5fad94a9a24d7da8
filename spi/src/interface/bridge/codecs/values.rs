//! The values that are copied.

use std::any::TypeId;
use std::os::fd::OwnedFd;

use abi_stable::std_types::{RErr, RNone, ROk, ROption, RResult, RSome, RString, RVec, Tuple2};
use bytes::Bytes;

use super::lists;
use crate::Value;
use crate::abi::Addition;
use crate::interface::bridge::codec::Codec;
use crate::interface::bridge::fault::{Result, ensure};
use crate::interface::bridge::peer::{Incoming, Outgoing};
use crate::interface::descriptors::Descriptor;
use crate::interface::growth::{Added, SlotVisitor, Slots};
use crate::interface::value::{Record, Sealed};

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Codec<Self> for $number {
            const ARE_VALID: Option<fn(&[u8]) -> bool> = Some(|_| true);

            unsafe fn write(number: Self, message: &mut Outgoing<'_>) -> Result<()> {
                message.raw(&number.to_ne_bytes());
                Ok(())
            }

            fn read(message: &mut Incoming<'_>) -> Result<Self> {
                let bytes = message.raw(size_of::<Self>())?;
                Ok(Self::from_ne_bytes(bytes.try_into().expect("that many were read")))
            }
        }
    )*};
}

numbers!(u8 u16 u32 u64 usize i8 i16 i32 i64 isize f32 f64);

impl Codec<()> for () {
    const ARE_VALID: Option<fn(&[u8]) -> bool> = Some(|_| true);

    unsafe fn write((): (), _: &mut Outgoing<'_>) -> Result<()> {
        Ok(())
    }

    fn read(_: &mut Incoming<'_>) -> Result<()> {
        Ok(())
    }
}

impl Codec<Self> for bool {
    const ARE_VALID: Option<fn(&[u8]) -> bool> = Some(|bytes| bytes.iter().all(|&byte| byte <= 1));

    unsafe fn write(flag: Self, message: &mut Outgoing<'_>) -> Result<()> {
        message.flag(flag);
        Ok(())
    }

    fn read(message: &mut Incoming<'_>) -> Result<Self> {
        message.flag()
    }
}

impl Codec<RString> for String {
    unsafe fn write(text: RString, message: &mut Outgoing<'_>) -> Result<()> {
        message.bytes(text.as_bytes())
    }

    fn read(message: &mut Incoming<'_>) -> Result<RString> {
        message.text().map(RString::from)
    }
}

impl<C: Codec<W>, W: 'static> Codec<RVec<W>> for Vec<C> {
    unsafe fn write(items: RVec<W>, message: &mut Outgoing<'_>) -> Result<()> {
        // SAFETY: the caller's promise covers each item.
        unsafe { lists::write::<C, W>(items, message) }
    }

    fn read(message: &mut Incoming<'_>) -> Result<RVec<W>> {
        lists::read::<C, W>(message).map(RVec::from)
    }
}

impl<C: Codec<W>, W> Codec<ROption<W>> for Option<C> {
    unsafe fn write(wire: ROption<W>, message: &mut Outgoing<'_>) -> Result<()> {
        message.flag(wire.is_some());
        match wire {
            // SAFETY: the caller's promise covers the content.
            RSome(content) => unsafe { C::write(content, message) },
            RNone => Ok(()),
        }
    }

    fn read(message: &mut Incoming<'_>) -> Result<ROption<W>> {
        if message.flag()? {
            C::read(message).map(RSome)
        } else {
            Ok(RNone)
        }
    }
}

impl<A: Codec<V>, B: Codec<W>, V, W> Codec<RResult<V, W>> for std::result::Result<A, B> {
    unsafe fn write(wire: RResult<V, W>, message: &mut Outgoing<'_>) -> Result<()> {
        message.flag(wire.is_ok());
        // SAFETY: the caller's promise covers the content.
        unsafe {
            match wire {
                ROk(content) => A::write(content, message),
                RErr(content) => B::write(content, message),
            }
        }
    }

    fn read(message: &mut Incoming<'_>) -> Result<RResult<V, W>> {
        if message.flag()? {
            A::read(message).map(ROk)
        } else {
            B::read(message).map(RErr)
        }
    }
}

impl<A: Codec<V>, B: Codec<W>, V, W> Codec<Tuple2<V, W>> for (A, B) {
    unsafe fn write(Tuple2(first, second): Tuple2<V, W>, message: &mut Outgoing<'_>) -> Result<()> {
        // SAFETY: the caller's promise covers both halves.
        unsafe {
            A::write(first, message)?;
            B::write(second, message)
        }
    }

    fn read(message: &mut Incoming<'_>) -> Result<Tuple2<V, W>> {
        Ok(Tuple2(A::read(message)?, B::read(message)?))
    }
}

impl<T: Record> Codec<Sealed<T>> for T {
    unsafe fn write(wire: Sealed<T>, message: &mut Outgoing<'_>) -> Result<()> {
        #[cfg(feature = "arrow")]
        if super::arrow::has_addresses::<T>() {
            // SAFETY: the caller's promise.
            return unsafe { super::arrow::write(wire, message) };
        }
        let was_borrowing = message.is_borrowing;
        message.is_borrowing |= T::BORROWS;
        // SAFETY: the caller's promise covers the parts.
        unsafe { T::Parts::write(wire.0, message) }?;
        message.is_borrowing = was_borrowing;
        Ok(())
    }

    fn read(message: &mut Incoming<'_>) -> Result<Sealed<T>> {
        #[cfg(feature = "arrow")]
        if super::arrow::has_addresses::<T>() {
            return super::arrow::read(message);
        }
        T::Parts::read(message).map(Sealed)
    }
}

/// Both processes know the same additions. Any other is left unread, as a host would leave it.
impl<T: Slots, const OTHER: usize> Codec<RVec<Addition>> for Added<T, OTHER> {
    unsafe fn write(additions: RVec<Addition>, message: &mut Outgoing<'_>) -> Result<()> {
        struct Write<'a, 'b> {
            addition: &'a Addition,
            message: &'a mut Outgoing<'b>,
        }

        impl SlotVisitor for Write<'_, '_> {
            type Output = Result<()>;

            fn visit<V: Value>(self) -> Result<()> {
                // SAFETY: the promise of `write`, which alone makes this visitor.
                unsafe { Option::<V>::write(self.addition.take::<V>(), self.message) }
            }
        }

        for addition in additions.iter().filter(|addition| addition.index < T::COUNT) {
            message.flag(true);
            message.size(addition.index);
            T::visit(addition.index, Write { addition, message })?;
        }
        message.flag(false);
        Ok(())
    }

    fn read(message: &mut Incoming<'_>) -> Result<RVec<Addition>> {
        struct Read<'a, 'b> {
            slot: (TypeId, usize),
            message: &'a mut Incoming<'b>,
        }

        impl SlotVisitor for Read<'_, '_> {
            type Output = Result<Addition>;

            fn visit<V: Value>(self) -> Result<Addition> {
                Ok(Addition::new::<V>(Option::<V>::read(self.message)?, self.slot))
            }
        }

        let mut additions = RVec::<Addition>::new();
        while message.flag()? {
            let index = message.size()?;
            let is_next = additions.last().is_none_or(|last| last.index < index);
            ensure(
                is_next && index < T::COUNT,
                "it sent a field or variant that there is not",
            )?;
            let slot = (TypeId::of::<Self>(), index);
            additions.push(T::visit(index, Read { slot, message })?);
        }
        Ok(additions)
    }
}

/// What arrives is the receiver's own, and holds nothing of its sender.
impl Codec<<Self as Value>::Wire> for Bytes {
    unsafe fn write(wire: <Self as Value>::Wire, message: &mut Outgoing<'_>) -> Result<()> {
        match wire {
            ROk(Tuple2(memory, _keeper)) => message.buffer(&memory),
            RErr(copy) => message.bytes(&copy),
        }
    }

    fn read(message: &mut Incoming<'_>) -> Result<<Self as Value>::Wire> {
        message.buffer().map(Self::lower)
    }
}

impl Codec<Descriptor> for OwnedFd {
    unsafe fn write(descriptor: Descriptor, message: &mut Outgoing<'_>) -> Result<()> {
        message.descriptor(descriptor.into_owned())
    }

    fn read(message: &mut Incoming<'_>) -> Result<Descriptor> {
        message.descriptor().map(Self::lower)
    }
}

/// Gives a value the codec of another that has the same wire form.
macro_rules! carried_as {
    ([$($generics:tt)*] $value:ty as $other:ty) => {
        impl<$($generics)*> Codec<<$other as Value>::Wire> for $value {
            unsafe fn write(wire: <$other as Value>::Wire, message: &mut Outgoing<'_>) -> Result<()> {
                // SAFETY: the caller's promise.
                unsafe { <$other>::write(wire, message) }
            }

            fn read(message: &mut Incoming<'_>) -> Result<<$other as Value>::Wire> {
                <$other>::read(message)
            }
        }
    };
}

carried_as!([T] crate::Serde<T> as Vec<u8>);
carried_as!([T, E: Value] crate::interface::encoded::SerdeOk<std::result::Result<T, E>> as std::result::Result<Vec<u8>, E>);
