//! How an object's table reaches the implementation.

/// What has an object's value: the value itself, or a pointer to a trait object.
#[allow(missing_docs)]
pub trait Holder: 'static {
    type Target: ?Sized;
    fn shared(&self) -> &Self::Target;
    fn exclusive(&mut self) -> &mut Self::Target;
    fn into_box(self) -> Box<Self::Target>;
}

/// The value itself.
pub struct Own<T>(pub(super) T);

impl<T: 'static> Holder for Own<T> {
    type Target = T;

    #[inline(always)]
    fn shared(&self) -> &T {
        &self.0
    }

    #[inline(always)]
    fn exclusive(&mut self) -> &mut T {
        &mut self.0
    }

    fn into_box(self) -> Box<T> {
        Box::new(self.0)
    }
}
