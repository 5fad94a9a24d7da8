//! Futures and streams between the processes. Each poll is a request, so nothing runs ahead of its caller.

use std::any::TypeId;
use std::cell::RefCell;
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::task::Waker;

use super::exports::{Borrow, Export, Receiver, Sources, Threads};
use super::fault::{Fault, Result};
use super::peer::{Frame, Incoming, Loans, Outgoing, POLL, Peer, RELEASE};
use super::table::Bridge;
use crate::Value;
use crate::abi::{Object, Poller, RawTask, Step};
use crate::image::additions::weak_holds;
use crate::interface::error::REVOKED;
use crate::interface::polling::{CalleesEnd, CallersEnd};
use crate::panic::contain;

const PENDING: u8 = 0;
const ITEM: u8 = 1;
const END: u8 = 2;

/// The target of an export. Fields drop in order, so the task goes before what it borrows.
pub(super) struct ExportedTask {
    owner: Owner,
    end: CallersEnd,
    waker: Waker,
    poll: unsafe fn(&Self, &Borrow, &mut Outgoing<'_>) -> Result<()>,
    has_one_item: bool,
    frame: RefCell<Frame>,
}

// SAFETY: a task may be polled on any thread, so what its frame has is `Send`. Only its owner or a poll touches that.
unsafe impl Send for ExportedTask {}
// SAFETY: as for `Send`, and a poll has the export exclusively.
unsafe impl Sync for ExportedTask {}

/// Frees a task, or has the object that does.
struct Owner {
    task: RawTask,
    freed_by: Option<Object>,
}

/// What stands for a task of the other side's. Fields drop in order, so the caller's borrows end last.
#[repr(C)]
struct TaskProxy {
    /// That of this type, since a stream's proxy is the data of an object too.
    own_type: TypeId,
    peer: Arc<Peer>,
    id: u64,
    end: CalleesEnd,
    has_one_item: bool,
    /// Whether its caller has had an error from it.
    has_failed: bool,
    lent: Loans,
}

// SAFETY: a task may be polled on any thread, so what was lent to it is `Send`.
unsafe impl Send for TaskProxy {}

impl Drop for Owner {
    fn drop(&mut self) {
        if self.freed_by.is_none() {
            // SAFETY: the task is not used again, and its frame has the object that holds its code.
            unsafe { (self.task.free)(self.task.data) }
        }
    }
}

impl Outgoing<'_> {
    /// Writes the task of the call that this answers.
    ///
    /// # Safety
    ///
    /// Its items are `T`s, and it borrows only what the call's frame has.
    pub(super) unsafe fn task_of_call<T: Value>(&mut self, task: RawTask, has_one_item: bool) -> Result<()> {
        let frame = self.frame.take().expect("only a method's whole result is such a task");
        let sources = Sources::of(frame.borrows.iter().map(Borrow::export));
        let owner = Owner { task, freed_by: None };
        self.new_task::<T>(owner, has_one_item, frame, sources)
    }

    /// # Safety
    ///
    /// `owner` frees the task, whose items are `T`s.
    pub(super) unsafe fn owned_task<T: Value>(&mut self, task: RawTask, owner: Object) -> Result<()> {
        let made_at = self.peer.hand_over(&owner, 0);
        self.bytes(made_at.as_bytes())?;
        let owner = Owner {
            task,
            freed_by: Some(owner),
        };
        self.new_task::<T>(owner, false, Frame::default(), self.sources())
    }

    fn new_task<T: Value>(
        &mut self,
        owner: Owner,
        has_one_item: bool,
        mut frame: Frame,
        sources: Sources,
    ) -> Result<()> {
        let is_send = !frame.is_blocking;
        if is_send {
            frame.park();
        }
        let id = self.peer.exports.new_id();
        let task = ExportedTask {
            owner,
            end: CallersEnd::default(),
            waker: self.peer.outbox.waker(id),
            poll: poll_export::<T>,
            has_one_item,
            frame: frame.into(),
        };
        self.number(id);
        self.export(id, Export::new(task, Threads::new(is_send, false), sources))
    }
}

impl Incoming<'_> {
    /// Reads the task of the call that this answers, which keeps what that has lent.
    pub(super) fn task_of_call<T: Value>(&mut self, has_one_item: bool) -> Result<RawTask> {
        unsafe extern "C" fn free(data: *mut c_void) {
            // SAFETY: called once, with the box made below.
            _ = contain(|| drop(unsafe { Box::from_raw(data.cast::<TaskProxy>()) }));
        }
        let mut proxy = self.task_proxy()?;
        proxy.has_one_item = has_one_item;
        proxy.lent = self.lent.take().expect("only a method's whole result is such a task");
        Ok(RawTask {
            data: Box::into_raw(Box::new(proxy)).cast(),
            poll: poll_proxy::<T>,
            free,
        })
    }

    /// Reads a task, and the object of the interface `owner` that frees it.
    pub(super) fn owned_task<T: Value>(&mut self, owner: &Bridge) -> Result<(Object, RawTask)> {
        extern "C" fn leave_to_its_owner(_: *mut c_void) {}
        let made_at = self.text()?;
        let proxy = self.task_proxy()?;
        // SAFETY: it has no methods, and starts with its type.
        let owner = unsafe { self.peer.adopt(proxy, owner, 0, &made_at) };
        let task = RawTask {
            data: owner.data,
            poll: poll_proxy::<T>,
            free: leave_to_its_owner,
        };
        Ok((owner, task))
    }

    fn task_proxy(&mut self) -> Result<TaskProxy> {
        Ok(TaskProxy {
            own_type: TypeId::of::<TaskProxy>(),
            id: self.number()?,
            peer: self.peer.clone(),
            end: CalleesEnd::default(),
            has_one_item: false,
            has_failed: false,
            lent: Loans::default(),
        })
    }
}

unsafe extern "C" fn poll_proxy<T: Value>(data: *mut c_void, poller: &Poller, step: *mut c_void) {
    // SAFETY: the caller has the task exclusively.
    let TaskProxy {
        peer,
        id,
        end,
        has_one_item,
        has_failed,
        lent,
        ..
    } = unsafe { &mut *data.cast() };
    let polled = peer.attempt(|| {
        // The wake may come before the reply.
        peer.waiting
            .set(*id, end.with_context(poller, |context| context.waker().clone()));
        let request = Outgoing::request(peer, POLL, *id);
        let mut reply = peer.ask(request)?;
        let step = match reply.byte()? {
            PENDING if !lent.is_blocking => return Ok(Step::Pending),
            ITEM if !*has_one_item => return T::read(&mut reply).map(Step::Item),
            ITEM => Step::Item(T::read(&mut reply)?),
            END if !*has_one_item => Step::End,
            _ => return Err(Fault::Broken("it sent no step of this task")),
        };
        // They come with the last step, so that a call which loses them fails.
        reply.read_back_to(lent)?;
        Ok(step)
    });
    *has_failed = polled.is_err();
    let polled = polled.unwrap_or_else(|message| Step::Panicked(message.into()));
    // SAFETY: the caller made room for exactly this type.
    unsafe { step.cast::<Step<T::Wire>>().write(polled) }
}

/// Cancels the task, there and then.
impl Drop for TaskProxy {
    fn drop(&mut self) {
        self.peer.waiting.remove(self.id);
        let mut request = Outgoing::request(&self.peer, RELEASE, self.id);
        request.number(0);
        request.lent = std::mem::take(&mut self.lent);
        let has_more_to_come = !request.lent.read_backs.is_empty() && !self.has_failed;
        let freed = self.peer.attempt(|| {
            let mut reply = self.peer.ask(request)?;
            if reply.flag()? { reply.read_back() } else { Ok(()) }
        });
        // There is no call left to fail, and the job must not go on as if its arguments had come back.
        if freed.is_err() && has_more_to_come && !self.peer.is_inherited() {
            self.peer
                .other
                .end_for("a cancelled call could not give its arguments back");
        }
    }
}

/// Answers a `POLL`.
pub(super) fn answer(request: &mut Incoming<'_>, reply: &mut Outgoing<'_>) -> Result<()> {
    let export = request.peer.exports.get(request.number()?)?;
    let borrow = export.clone().borrow(Receiver::Exclusive)?;
    let task = borrow.target::<ExportedTask>()?;
    let is_revoked = |owner: &Object| owner.header().is_revoked.load(Ordering::Relaxed);
    if task.owner.freed_by.as_ref().is_some_and(is_revoked) {
        return Err(Fault::Failed(REVOKED.to_owned()));
    }
    reply.task = Some(export);
    // SAFETY: the borrow is exclusive, the task has not had its last step, and its code is mapped.
    unsafe { (task.poll)(task, &borrow, reply) }
}

/// # Safety
///
/// The task may be polled, and its items are `T`s.
unsafe fn poll_export<T: Value>(task: &ExportedTask, borrow: &Borrow, reply: &mut Outgoing<'_>) -> Result<()> {
    let RawTask { data, poll, .. } = task.owner.task;
    let hold = weak_holds().expect("a host needs no service for that");
    let mut step = MaybeUninit::<Step<T::Wire>>::uninit();
    // SAFETY: the caller's promise, and a poll always writes its step.
    let step = unsafe {
        task.end
            .lend(&task.waker, hold, |poller| poll(data, poller, step.as_mut_ptr().cast()));
        step.assume_init()
    };
    let is_last = match &step {
        Step::Pending => false,
        Step::Item(_) => task.has_one_item,
        Step::End | Step::Panicked(_) => true,
    };
    if is_last {
        borrow.spend();
    }
    match step {
        Step::Pending => reply.byte(PENDING),
        Step::Item(item) => {
            reply.byte(ITEM);
            // SAFETY: its maker is mapped while the task is there.
            unsafe { T::write(item, reply) }?;
            if reply.is_send {
                task.frame.borrow_mut().park();
            }
        }
        Step::End => reply.byte(END),
        Step::Panicked(message) => return Err(Fault::Failed(message.into())),
    }
    // A task that has finished has dropped its arguments.
    if is_last {
        reply.write_back(&mut task.frame.borrow_mut())
    } else {
        Ok(())
    }
}

impl ExportedTask {
    /// Frees the task, and gives the frame that its `&mut` arguments have gone back to.
    pub fn free(self) -> Frame {
        drop(self.owner);
        self.frame.into_inner()
    }
}
