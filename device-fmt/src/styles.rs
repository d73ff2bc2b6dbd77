//! Holds an argument to a placeholder other than `{:?}`, such as `{}` or `{:x}`. Nothing here leaves any code.
//!
//! A constant makes the exact test, from the type that travels. But `cargo check` evaluates no generic constants, so
//! trait bounds test the types that are [`Known`] as well. A type parameter and a type that implements `Format` by hand
//! are not `Known`, and must pass those bounds.
//!
//! Rust has no bound for "if `T` is `Known`". So each call passes the literal `0`, whose type chooses an impl of
//! [`Classify`]. For a type that is not `Known` only the impl for `u8` fits. For a `Known` type both fit, and the
//! literal falls back to `i32`. Unlike a choice among methods, this waits until the argument's type has been inferred.

use core::num::{NonZero, Saturating, Wrapping};
use core::{fmt, marker::PhantomData};

use gpulog_protocol::types::{Leaf, Type};
use half::{bf16, f16};

use crate::format::Format;

/// A type whose placeholders are known without evaluating a constant.
#[diagnostic::on_unimplemented(message = "the type of this argument is inferred too late: state that it is `{Self}`")]
pub trait Known {
    /// It takes the placeholders that `format!` takes for this type.
    type Like: ?Sized;
}

/// The [`Known::Like`] of composites, among them all derived types, whose own `Display` the host can't run.
pub struct DebugOnly;

/// Stands for a type that only the constant tests.
pub struct TestedAtBuild;

/// Each row: types, and their [`Known::Like`].
macro_rules! known {
    ($([$($generics:tt)*] $type:ty => $like:ty;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl<$($generics)*> Known for $type {
            type Like = $like;
        }
    )*};
    (like themselves: $($type:ty)*) => { known!($([] $type => Self;)*); };
    (integers: $($type:ty)*) => { known!($([] $type => Self; [] NonZero<$type> => Self;)*); };
    (tuples: $first:ident $($rest:ident)*) => {
        known!([$first, $($rest),*] ($first, $($rest),*) => DebugOnly;);
        known!(tuples: $($rest)*);
    };
    (tuples:) => { known!([] () => DebugOnly;); };
}

known!(integers: u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);
known!(like themselves: bool char str f16 bf16 f32 f64);
known!(tuples: A B C D E F G H I J K L);
known! {
    [T: Known + ?Sized] &T => T::Like;
    [T: Known + ?Sized] &mut T => T::Like;
    [T: Known] Wrapping<T> => T::Like;
    [T: Known] Saturating<T> => T::Like;
    [T] *const T => DebugOnly;
    [T] *mut T => DebugOnly;
    [T] [T] => DebugOnly;
    [T, const N: usize] [T; N] => DebugOnly;
    [T] Option<T> => DebugOnly;
    [T, E] Result<T, E> => DebugOnly;
    [T] core::ops::Range<T> => DebugOnly;
    [T: ?Sized] PhantomData<T> => DebugOnly;
    [] core::cmp::Ordering => DebugOnly;
}
#[cfg(feature = "num-complex")]
known!([T: Known] num_complex::Complex<T> => T::Like;);

/// Finds the type that the bounds test in place of an argument's. `Literal` is the type of the call's `0`.
pub trait Classify<Literal> {
    /// That type.
    type Tested: ?Sized;
}

impl<T: ?Sized> Classify<u8> for T {
    type Tested = TestedAtBuild;
}

impl<T: Known + ?Sized> Classify<i32> for T {
    type Tested = T::Like;
}

/// The placeholders besides `{:?}` and `{:p}`, by the types that take them.
#[derive(Clone, Copy)]
enum Placeholder {
    Plain,
    Exponent,
    Radix,
}

/// Whether the host can show a value of this type so.
const fn suits(placeholder: Placeholder, of: &Type<'_>) -> bool {
    use Leaf::{Bool, Char, F32, F64, Pointer, Str};
    match of {
        Type::Leaf(Pointer) | Type::Complex(Type::Leaf(Bool | Char | Str)) => false,
        Type::Leaf(Bool | Char | Str) => matches!(placeholder, Placeholder::Plain),
        Type::Leaf(F32 | F64) => !matches!(placeholder, Placeholder::Radix),
        Type::Leaf(_) => true,
        Type::Complex(part) => suits(placeholder, part),
        _ => false,
    }
}

/// Each row: the function that a macro calls, its bound, `core::fmt`'s trait, and what the two tests say.
macro_rules! styles {
    ($($function:ident $bound:ident $style:ident $placeholder:ident $message:literal $at_build:literal)*) => {$(
        #[doc = concat!("Holds if an argument of type `T` can be shown by `", stringify!($style), "`.")]
        #[diagnostic::on_unimplemented(
            message = $message,
            label = "write `{{:?}}` for this argument",
            note = "composite types print only with `{{:?}}`: the host formats them, and can't run an impl of yours",
            note = "for another text, pass the fields, or implement `gpulog::Format` by hand with a conversion"
        )]
        pub trait $bound<T: ?Sized> {}

        #[diagnostic::do_not_recommend]
        impl<T: ?Sized, Like: fmt::$style + ?Sized> $bound<T> for Like {}
        #[diagnostic::do_not_recommend]
        impl<T: ?Sized> $bound<T> for TestedAtBuild {}

        #[doc = concat!("The argument is shown by `", stringify!($style), "`.")]
        ///
        /// A site names it in a branch that is never taken. Were it inlined, its error would not name the site's line.
        #[inline(never)]
        pub const fn $function<T, Literal: Copy>(_: &T, _: Literal)
        where
            T: Format + Classify<Literal, Tested: $bound<T>> + ?Sized,
        {
            const { assert!(suits(Placeholder::$placeholder, &T::__TYPE), $at_build) }
        }
    )*};
}

styles! {
    display TakesDisplay Display Plain
        "a kernel can't print `{T}` with `{{}}`"
        "gpulog: a kernel can't print this type with `{{}}`: write `{{:?}}`"
    lower_hex TakesLowerHex LowerHex Radix
        "a kernel can't print `{T}` with `{{:x}}`"
        "gpulog: a kernel can't print this type with `{{:x}}`: write `{{:x?}}`"
    upper_hex TakesUpperHex UpperHex Radix
        "a kernel can't print `{T}` with `{{:X}}`"
        "gpulog: a kernel can't print this type with `{{:X}}`: write `{{:X?}}`"
    octal TakesOctal Octal Radix
        "a kernel can't print `{T}` with `{{:o}}`"
        "gpulog: a kernel can't print this type with `{{:o}}`: write `{{:?}}`"
    binary TakesBinary Binary Radix
        "a kernel can't print `{T}` with `{{:b}}`"
        "gpulog: a kernel can't print this type with `{{:b}}`: write `{{:?}}`"
    lower_exp TakesLowerExp LowerExp Exponent
        "a kernel can't print `{T}` with `{{:e}}`"
        "gpulog: a kernel can't print this type with `{{:e}}`: write `{{:?}}`"
    upper_exp TakesUpperExp UpperExp Exponent
        "a kernel can't print `{T}` with `{{:E}}`"
        "gpulog: a kernel can't print this type with `{{:E}}`: write `{{:?}}`"
}
