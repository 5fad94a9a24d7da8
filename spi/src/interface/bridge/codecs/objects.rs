//! The values and arguments that stay with their makers: objects, futures and streams.

use std::any::TypeId;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;

use abi_stable::std_types::{RNone, ROption, RSome, Tuple2, Tuple3};

use crate::abi::{Object, RawTask};
use crate::interface::bridge::codec::Codec;
use crate::interface::bridge::exports::Receiver;
use crate::interface::bridge::fault::Result;
use crate::interface::bridge::objects::Kind;
use crate::interface::bridge::peer::{Incoming, Outgoing};
use crate::interface::objects::{Boxed, Dyn, Lent, Made};
use crate::interface::param::{Mutable, Shared};
use crate::interface::polling::{OwnsTask, Started};
use crate::{Handle, Interface, Items, Unique, Value};

/// A type whose wire form is an object that the receiver owns.
trait Owned {
    fn kind() -> Kind;
}

impl<I: Interface + ?Sized> Owned for Handle<I> {
    fn kind() -> Kind {
        Kind::handle(I::BRIDGE)
    }
}

impl<I: Interface + ?Sized> Owned for Handle<Unique<I>> {
    fn kind() -> Kind {
        Kind {
            id: TypeId::of::<Self>(),
            may_be_cloned: false,
            ..Kind::handle(I::BRIDGE)
        }
    }
}

impl<O: Dyn<D> + ?Sized, D: 'static, const IS_COUNTED: bool> Owned for Boxed<O, D, IS_COUNTED> {
    fn kind() -> Kind {
        Kind {
            id: TypeId::of::<Self>(),
            bridge: O::Interface::BRIDGE,
            is_send: O::IS_SEND,
            is_sync: O::IS_SYNC,
            may_be_cloned: IS_COUNTED && O::IS_SYNC && O::Interface::IS_SHAREABLE,
        }
    }
}

macro_rules! owned {
    ($([$($generics:tt)*] $owned:ty;)*) => {$(
        impl<$($generics)*> Codec<Object> for $owned {
            unsafe fn write(object: Object, message: &mut Outgoing<'_>) -> Result<()> {
                // SAFETY: the caller's promise, and it is of this type.
                unsafe { message.object(object, Self::kind()) }
            }

            fn read(message: &mut Incoming<'_>) -> Result<Object> {
                message.object(Self::kind())
            }
        }
    )*};
}

owned! {
    [I: Interface + ?Sized] Handle<I>;
    [I: Interface + ?Sized] Handle<Unique<I>>;
    [O: Dyn<D> + ?Sized, D: 'static, const IS_COUNTED: bool] Boxed<O, D, IS_COUNTED>;
}

fn lent_kind<O: Dyn<D> + ?Sized, D: 'static, const IS_MUTABLE: bool>() -> Kind {
    Kind {
        id: TypeId::of::<Lent<O, D, IS_MUTABLE>>(),
        bridge: O::Interface::BRIDGE,
        is_send: IS_MUTABLE && O::IS_SEND,
        is_sync: O::IS_SYNC,
        may_be_cloned: false,
    }
}

impl<O: Dyn<D> + ?Sized, D: 'static, const IS_MUTABLE: bool> Codec<Object> for Lent<O, D, IS_MUTABLE> {
    unsafe fn write(object: Object, message: &mut Outgoing<'_>) -> Result<()> {
        let sources = message.until_the_call_ends();
        // SAFETY: the caller's promise, and it borrows for no longer than the call.
        unsafe { message.new_object(object, lent_kind::<O, D, IS_MUTABLE>(), sources) }
    }

    fn read(message: &mut Incoming<'_>) -> Result<Object> {
        message.new_object(lent_kind::<O, D, IS_MUTABLE>())
    }
}

macro_rules! lent_to_its_maker {
    ($($marker:ident: $receiver:ident;)*) => {$(
        impl<I: Interface + ?Sized> Codec<ManuallyDrop<Object>> for $marker<Made<I>> {
            unsafe fn write(object: ManuallyDrop<Object>, message: &mut Outgoing<'_>) -> Result<()> {
                message.own_object(&object, Handle::<Unique<I>>::kind())
            }

            fn read(message: &mut Incoming<'_>) -> Result<ManuallyDrop<Object>> {
                let object = message.own_object(Handle::<Unique<I>>::kind(), Receiver::$receiver)?;
                // SAFETY: the callee never drops its copy, and the frame has borrowed the original.
                Ok(ManuallyDrop::new(unsafe { object.read() }))
            }
        }
    )*};
}

lent_to_its_maker! {
    Shared: Shared;
    Mutable: Exclusive;
}

type StartedWire<W> = Tuple2<RawTask, PhantomData<W>>;

impl<T: Value, const IS_STREAM: bool> Codec<StartedWire<T::Wire>> for Started<T, IS_STREAM> {
    unsafe fn write(Tuple2(task, _): StartedWire<T::Wire>, message: &mut Outgoing<'_>) -> Result<()> {
        // SAFETY: a method has returned it, and so it borrows only its receiver and its arguments.
        unsafe { message.task_of_call::<T>(task, !IS_STREAM) }
    }

    fn read(message: &mut Incoming<'_>) -> Result<StartedWire<T::Wire>> {
        Ok(Tuple2(message.task_of_call::<T>(!IS_STREAM)?, PhantomData))
    }
}

type ItemsWire<W> = ROption<Tuple3<Object, RawTask, PhantomData<W>>>;

impl<T: Value> Codec<ItemsWire<T::Wire>> for Items<T> {
    unsafe fn write(wire: ItemsWire<T::Wire>, message: &mut Outgoing<'_>) -> Result<()> {
        message.flag(wire.is_some());
        match wire {
            // SAFETY: that is what such a wire form has.
            RSome(Tuple3(owner, task, _)) => unsafe { message.owned_task::<T>(task, owner) },
            RNone => Ok(()),
        }
    }

    fn read(message: &mut Incoming<'_>) -> Result<ItemsWire<T::Wire>> {
        if !message.flag()? {
            return Ok(RNone);
        }
        let (owner, task) = message.owned_task::<T>(<dyn OwnsTask>::BRIDGE)?;
        Ok(RSome(Tuple3(owner, task, PhantomData)))
    }
}
