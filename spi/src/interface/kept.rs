//! Copies that stand in for references.

use std::any::Any;
use std::borrow::Borrow;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::marker::PhantomData;
use std::sync::{Arc, OnceLock};

use super::digest::digest;
use crate::fork::Mutex;

/// By [`digest`].
type Results = BTreeMap<u64, Vec<Arc<dyn Any + Send + Sync>>>;

/// What the references point to that a proxy has returned. Equal results share one copy.
#[derive(Default)]
pub struct Kept(OnceLock<Box<Mutex<Results>>>);

/// For references that outlive their object, such as a `&'static str`.
pub static FOR_GOOD: Kept = Kept(OnceLock::new());

/// What a proxy can return a reference to.
#[diagnostic::on_unimplemented(
    message = "a handle cannot return a reference to `{Self}`",
    note = "it keeps one copy of each distinct result, so the type has to be `Clone + Debug + PartialEq + Send + Sync`: or return the value itself"
)]
pub trait Keepable: ToOwned<Owned: Debug + PartialEq + Send + Sync + 'static> {}

#[diagnostic::do_not_recommend]
impl<T: ToOwned<Owned: Debug + PartialEq + Send + Sync + 'static> + ?Sized> Keepable for T {}

impl Kept {
    /// A reference to `copy`, or to one that is the same.
    pub fn keep<T: Keepable + ?Sized>(&self, copy: T::Owned) -> &T {
        let hash = digest(&copy);
        let results = self.0.get_or_init(Box::default);
        // Comparing runs the user's code, so it is done without the lock.
        let alike = results.locked().get(&hash).cloned().unwrap_or_default();
        let mut alike = alike.into_iter().filter_map(|kept| kept.downcast::<T::Owned>().ok());
        let kept = alike.find(|kept| **kept == copy).unwrap_or_else(|| {
            let kept = Arc::new(copy);
            results.locked().entry(hash).or_default().push(kept.clone());
            kept
        });
        // SAFETY: the map has a count of it, and loses that only with `self`. A repair after a fork leaks it.
        unsafe { &*Arc::as_ptr(&kept) }.borrow()
    }
}

/// Stands for a task's arguments in its type, so that it borrows what they do. Each keeps its own lifetime in this.
pub struct Lending<A>(PhantomData<fn() -> A>);

impl<A> Lending<A> {
    #[allow(missing_docs)]
    #[inline(always)]
    pub fn of(_arguments: &A) -> Self {
        Self(PhantomData)
    }
}

/// What the references point to that a task was given, if the caller's own do not last as long as it does.
#[derive(Default)]
pub struct Copies(Vec<Box<dyn Send>>);

// SAFETY: nothing is done with it through a shared reference.
unsafe impl Sync for Copies {}

impl Copies {
    /// A reference to a copy of `original`.
    ///
    /// # Safety
    ///
    /// It is not used after `self` is dropped.
    pub unsafe fn copy<'a, T: ToOwned<Owned: Send + 'static> + ?Sized>(&mut self, original: &T) -> &'a T {
        // Moving a `Box` would claim to be the only way to its content. Moving a `Vec` does not.
        let copy = vec![original.to_owned()];
        let address = copy.as_ptr();
        self.0.push(Box::new(copy));
        // SAFETY: the caller's promise.
        unsafe { &*address }.borrow()
    }
}
