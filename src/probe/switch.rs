//! The build switch. With the probe off a handle holds nothing, and the compiler drops its methods.

#[cfg(not(heaptop_off))]
#[derive(Clone)]
pub(super) struct Switch<T>(T);

#[cfg(not(heaptop_off))]
impl<T> Switch<T> {
    #[inline]
    pub(super) fn new(make: impl FnOnce() -> T) -> Self {
        Self(make())
    }

    #[inline]
    pub(super) fn map<'a, U>(&'a self, make: impl FnOnce(&'a T) -> U) -> Switch<U> {
        Switch(make(&self.0))
    }

    #[inline(always)]
    pub(super) fn on(&self) -> Option<&T> {
        Some(&self.0)
    }

    #[inline(always)]
    pub(super) fn on_mut(&mut self) -> Option<&mut T> {
        Some(&mut self.0)
    }
}

#[cfg(heaptop_off)]
#[derive(Clone)]
pub(super) struct Switch<T>(std::marker::PhantomData<T>);

#[cfg(heaptop_off)]
impl<T> Switch<T> {
    #[inline]
    pub(super) fn new(_: impl FnOnce() -> T) -> Self {
        Self(std::marker::PhantomData)
    }

    #[inline]
    pub(super) fn map<'a, U>(&'a self, _: impl FnOnce(&'a T) -> U) -> Switch<U> {
        Switch(std::marker::PhantomData)
    }

    #[inline(always)]
    pub(super) fn on(&self) -> Option<&T> {
        None
    }

    #[inline(always)]
    pub(super) fn on_mut(&mut self) -> Option<&mut T> {
        None
    }
}
