//! Holds each argument to what its placeholders ask of it. Trait bounds do it, since `cargo check` evaluates no
//! generic constants. Nothing here leaves any code.

use core::fmt;

use gpulog_protocol::types::Type;

use crate::format::Format;

/// Set by `#[derive(Format)]`.
pub trait Derived {}

impl<T: Derived + ?Sized> Derived for &T {}
impl<T: Derived + ?Sized> Derived for &mut T {}

/// A derived type may have a `Display` of its own, which the host can't run. Such a type has both impls of this
/// trait, so the compiler can't infer `Which`, and quotes the trait's name.
pub trait DerivedTypesPrintOnlyAsDebug<Which> {}

impl<T: ?Sized> DerivedTypesPrintOnlyAsDebug<()> for T {}
impl<T: Derived + ?Sized> DerivedTypesPrintOnlyAsDebug<((),)> for T {}

macro_rules! styles {
    ($($function:ident $style:ident)*) => {$(
        #[doc = concat!("The argument is shown by `", stringify!($style), "`.")]
        #[inline(always)]
        pub fn $function<T: Format + fmt::$style + DerivedTypesPrintOnlyAsDebug<Which> + ?Sized, Which>(_: &T) {
            // For a type parameter, which the bounds let through.
            const { assert!(matches!(T::__TYPE, Type::Leaf(_)), "gpulog: a derived type prints only with `{{:?}}`") }
        }
    )*};
}

styles!(display Display lower_hex LowerHex upper_hex UpperHex octal Octal binary Binary);
styles!(lower_exp LowerExp upper_exp UpperExp);

/// The argument is shown by `{:?}`.
#[inline(always)]
pub fn debug<T: Format + ?Sized>(_: &T) {}

/// What can be a width or a precision.
#[diagnostic::on_unimplemented(message = "a width or a precision must be a `usize`, not `{Self}`")]
pub trait Count {}

impl Count for usize {}
impl<T: Count> Count for &T {}
impl<T: Count> Count for &mut T {}

/// The argument is a width or a precision.
#[inline(always)]
pub fn count<T: Count>(_: &T) {}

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
pub fn raw_pointer<T: RawPointer>(_: &T) {}
