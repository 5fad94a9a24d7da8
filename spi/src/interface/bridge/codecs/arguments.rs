//! The arguments that are lent in place, or come back. The callee's frame has a copy of each.

use std::panic::Location;

use abi_stable::std_types::{RErr, ROk, RResult, RSlice, RSliceMut, RStr, RVec, Tuple2};

use super::lists;
use crate::Value;
use crate::abi::WriteBack;
use crate::interface::bridge::codec::Codec;
use crate::interface::bridge::fault::{Result, ensure};
use crate::interface::bridge::peer::{Incoming, Outgoing};
use crate::interface::param::{Mutable, Param, Shared};
use crate::interface::value::Plain;

impl Codec<RStr<'static>> for Shared<str> {
    unsafe fn write(text: RStr<'static>, message: &mut Outgoing<'_>) -> Result<()> {
        message.bytes(text.as_bytes())
    }

    fn read(message: &mut Incoming<'_>) -> Result<RStr<'static>> {
        let text = message.text()?;
        // SAFETY: the frame has it until the call ends, which is all that this `'static` stands for.
        Ok(unsafe { (*message.frame.keep(text)).as_str() }.into())
    }
}

type SliceWire<W> = RResult<RSlice<'static, W>, RVec<W>>;

impl<P: Param> Codec<SliceWire<P::Wire>> for Shared<[P]> {
    unsafe fn write(wire: SliceWire<P::Wire>, message: &mut Outgoing<'_>) -> Result<()> {
        // SAFETY: only plain items are lent in place, and the caller's promise covers the others.
        unsafe {
            match wire {
                ROk(lent) => lists::write_plain(&lent, message),
                RErr(copied) => lists::write::<P::Codec, _>(copied, message),
            }
        }
    }

    fn read(message: &mut Incoming<'_>) -> Result<SliceWire<P::Wire>> {
        let items = lists::read::<P::Codec, _>(message)?;
        if !P::IS_PLAIN {
            return Ok(RErr(items.into()));
        }
        // SAFETY: as for text.
        Ok(ROk(unsafe { (*message.frame.keep(items)).as_slice() }.into()))
    }
}

impl<T: Plain> Codec<RSliceMut<'static, T>> for Mutable<[T]> {
    unsafe fn write(lent: RSliceMut<'static, T>, message: &mut Outgoing<'_>) -> Result<()> {
        let lent = lent.into_mut_slice();
        // SAFETY: they are plain.
        unsafe { lists::write_plain(lent, message) }?;
        message.lent.read_backs.push(Box::new(|reply| {
            let mut changed = lists::read_plain::<T, T>(reply)?;
            ensure(changed.len() == lent.len(), "it changed the length of a slice")?;
            lent.swap_with_slice(&mut changed);
            Ok(())
        }));
        Ok(())
    }

    fn read(message: &mut Incoming<'_>) -> Result<RSliceMut<'static, T>> {
        let items = lists::read_plain::<T, T>(message)?;
        let items = message.frame.keep(items);
        // SAFETY: they are plain, and the frame still has them when the callee is done with them.
        let write_back = move |reply: &mut Outgoing<'_>| unsafe { lists::write_plain(&*items, reply) };
        message.frame.write_backs.push(Box::new(write_back));
        // SAFETY: as for text.
        Ok(unsafe { (*items).as_mut_slice() }.into())
    }
}

/// Each process takes the value as a callee does, and lends it on as a caller does. So what the real callee does not know of
/// it is kept, and a caller whose call fails on the way gets back what it gave.
impl<T: Value + Clone> Codec<Tuple2<T::Wire, WriteBack>> for Mutable<T> {
    unsafe fn write(wire: Tuple2<T::Wire, WriteBack>, message: &mut Outgoing<'_>) -> Result<()> {
        // SAFETY: the caller's promise, and the copy is this side's own.
        let mut held = unsafe {
            let mut held = Self::receive(wire, Location::caller());
            T::write(Self::view(&mut held).clone().lower(), message)?;
            held
        };
        message.lent.read_backs.push(Box::new(move |reply| {
            *Self::view(&mut held) = read_value(reply)?;
            Ok(())
        }));
        Ok(())
    }

    fn read(message: &mut Incoming<'_>) -> Result<Tuple2<T::Wire, WriteBack>> {
        let value = read_value::<T>(message)?;
        let value = message.frame.keep(value);
        // SAFETY: the frame still has the value when the callee is done with it.
        let write_back = move |reply: &mut Outgoing<'_>| unsafe { T::write((*value).clone().lower(), reply) };
        message.frame.write_backs.push(Box::new(write_back));
        // SAFETY: as for text.
        Ok(Self::send(unsafe { &mut *value }))
    }
}

fn read_value<T: Value>(message: &mut Incoming<'_>) -> Result<T> {
    let wire = T::read(message)?;
    // SAFETY: this side has just made it.
    Ok(unsafe { T::lift(wire, Location::caller()) })
}
