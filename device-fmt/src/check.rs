//! Holds each argument to `{:?}`, to `{:p}`, or to its use as a width or a precision. `styles` does the same for the
//! other placeholders. Nothing here leaves any code.

use crate::format::Format;

/// The argument is shown by `{:?}`.
#[inline(always)]
pub const fn debug<T: Format + ?Sized>(_: &T) {}

/// What can be a width or a precision.
#[diagnostic::on_unimplemented(message = "a width or a precision must be a `usize`, not `{Self}`")]
pub trait Count {}

impl Count for usize {}
impl<T: Count> Count for &T {}
impl<T: Count> Count for &mut T {}

/// The argument is a width or a precision.
#[inline(always)]
pub const fn count<T: Count>(_: &T) {}

/// What `{:p}` can show.
#[diagnostic::on_unimplemented(
    message = "`{{:p}}` can't show `{Self}`",
    note = "it takes a pointer or a reference to a sized type; for a slice or a string, pass `.as_ptr()`"
)]
pub trait Address {
    /// Where it points.
    fn address(&self) -> *const ();
}

macro_rules! addresses {
    ($($type:ty, |$pointer:ident| $raw:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<T> Address for $type {
            #[inline(always)]
            fn address(&self) -> *const () {
                let $pointer = self;
                $raw.cast()
            }
        }
    )*};
}

addresses! {
    *const T, |pointer| pointer;
    *mut T, |pointer| pointer.cast_const();
    &T, |pointer| core::ptr::from_ref::<T>(pointer);
    &mut T, |pointer| core::ptr::from_ref::<T>(pointer);
}

/// The argument is shown by `{:p}` alone, so its address travels in place of its value.
#[inline(always)]
pub fn address<T: Address>(pointer: &T) -> *const () {
    pointer.address()
}

/// A type whose value is its address.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't be shown both by `{{:p}}` and in another way",
    note = "an argument sends its address or its value: pass it twice"
)]
pub trait RawPointer {}

impl<T> RawPointer for *const T {}
impl<T> RawPointer for *mut T {}

/// The argument is shown by `{:p}` and in another way too.
#[inline(always)]
pub const fn raw_pointer<T: RawPointer>(_: &T) {}
