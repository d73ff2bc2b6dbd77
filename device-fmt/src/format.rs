//! The types that a kernel can send: how each describes itself, and its words.
//!
//! Everything here is inlined, so that scalar arguments stay in registers. Only a user's conversion can panic.

use gpulog_protocol::site::{MAX_SLICE, MAX_STRING};
use gpulog_protocol::types::{Leaf, NULL_STRING, Type};
use half::{bf16, f16};

use crate::encode::Words;

/// A type that a kernel can print.
///
/// These types implement `Format`:
/// - Integers, floats, `bool`, `char`, `str` and thin pointers.
/// - `NonZero`, `Ordering` and `PhantomData`.
/// - References, arrays, slices, tuples of up to 12 elements, `Option`, `Result`, `Range`, `Wrapping` and `Saturating`,
///   if the types inside them implement `Format`.
/// - `num_complex::Complex`, with the feature `num-complex`.
///
/// For your own structs and enums, use `#[derive(Format)]`. `{:?}` then shows them as a derived `Debug` would.
///
/// To implement the trait by hand, convert the value to a type that a kernel can print:
///
/// ```
/// # use gpulog_device as gpulog;
/// struct Fixed(i32);
///
/// impl gpulog::Format for Fixed {
///     fn format_as(&self) -> impl gpulog::Format {
///         self.0 as f32 / 256.0
///     }
/// }
///
/// gpulog::dprint!("{:.2}", Fixed(384)); // prints `1.50`
/// ```
///
/// In generic code, `T: Format` is the only bound that you need. A placeholder that does not suit `T` causes a build
/// error.
#[diagnostic::on_unimplemented(
    message = "a kernel can't print `{Self}`",
    label = "not `gpulog::Format`",
    note = "for a type of your own, add `#[derive(gpulog::Format)]`; for a type parameter, the bound `gpulog::Format`",
    note = "for another crate's type, print its parts, or mark a field of that type `#[gpulog(with = function)]` or `#[gpulog(skip)]`",
    note = "`num_complex::Complex` needs gpulog's feature `num-complex`"
)]
pub trait Format {
    /// Returns the value that is printed in place of `self`. The format's placeholder applies to the returned value.
    ///
    /// This method can run twice for one message, so it must have no side effects.
    fn format_as(&self) -> impl Format;

    #[doc(hidden)]
    const __TYPE: Type<'static> = type_of_result(Self::format_as);

    /// The words of every value, saturating, if they are the same for all.
    ///
    /// A converted value never has this, so that `__words` runs each conversion. One that fails then does so before the
    /// writer claims space in the ring, and leaves no hole.
    #[doc(hidden)]
    const __WORDS: Option<u32> = None;

    /// How many words `__encode` gives, saturating.
    #[doc(hidden)]
    #[inline(always)]
    fn __words(&self) -> u32 {
        self.format_as().__words()
    }

    #[doc(hidden)]
    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        self.format_as().__encode(out);
    }
}

/// The `format_as` of a type that gives its own words.
macro_rules! sent_as_it_is {
    () => {
        #[inline(always)]
        fn format_as(&self) -> impl Format {
            self
        }
    };
}
pub(crate) use sent_as_it_is;

/// The `__TYPE` of what a conversion returns, which often has no name.
pub const fn type_of_result<'a, T: ?Sized + 'a, R: Format>(_: fn(&'a T) -> R) -> Type<'static> {
    R::__TYPE
}

/// Applies the conversion of a derived type's field. A closure learns its parameter's type from this signature.
#[inline(always)]
pub fn convert<'a, T: ?Sized, R>(field: &'a T, conversion: impl FnOnce(&'a T) -> R) -> R {
    conversion(field)
}

/// The `__WORDS` of a struct or a tuple, from those of its fields.
pub const fn total_words(mut fields: &[Option<u32>]) -> Option<u32> {
    let mut total = 0u32;
    while let [Some(words), rest @ ..] = fields {
        (total, fields) = (total.saturating_add(*words), rest);
    }
    if fields.is_empty() { Some(total) } else { None }
}

/// Without this, LLVM hands a call the low half of a 64-bit register as it is. Where that register holds an `f64`,
/// ptxas 13.0 converts the number to an integer instead of taking its bits.
#[inline(always)]
fn in_word_register(word: u32) -> u32 {
    cfg_select! {
        target_arch = "nvptx64" => {
            let copy;
            // SAFETY: a move between registers.
            unsafe { core::arch::asm!("mov.b32 {}, {};", out(reg32) copy, in(reg32) word, options(pure, nomem, nostack)) };
            copy
        }
        _ => { word }
    }
}

/// Each row: the types, their leaf, and a value's words.
macro_rules! scalars {
    ($($(impl<$generic:ident>)? for $type:ty => $leaf:ident, |$value:ident| [$($word:expr),+];)*) => {$(
        #[diagnostic::do_not_recommend]
        impl$(<$generic>)? Format for $type {
            const __TYPE: Type<'static> = Type::Leaf(Leaf::$leaf);
            const __WORDS: Option<u32> = Leaf::$leaf.words();

            sent_as_it_is!();

            #[inline(always)]
            fn __words(&self) -> u32 {
                const { Self::__WORDS.unwrap() }
            }

            #[inline(always)]
            fn __encode<W: Words>(&self, out: &mut W) {
                let $value = *self;
                $(out.put(in_word_register($word as u32));)+
            }
        }
    )*};
}

scalars! {
    for bool => Bool, |value| [value];
    for char => Char, |value| [value];
    for u8 => U8, |value| [value];
    for u16 => U16, |value| [value];
    for u32 => U32, |value| [value];
    for u64 => U64, |value| [value, value >> 32];
    for u128 => U128, |value| [value, value >> 32, value >> 64, value >> 96];
    for usize => Usize, |value| [value, value as u64 >> 32];
    for i8 => I8, |value| [value];
    for i16 => I16, |value| [value];
    for i32 => I32, |value| [value];
    for i64 => I64, |value| [value, value >> 32];
    for i128 => I128, |value| [value, value >> 32, value >> 64, value >> 96];
    for isize => Isize, |value| [value, value as i64 >> 32];
    for f16 => F16, |value| [value.to_bits()];
    for bf16 => Bf16, |value| [value.to_bits()];
    for f32 => F32, |value| [value.to_bits()];
    for f64 => F64, |value| [value.to_bits(), value.to_bits() >> 32];
    impl<T> for *const T => Pointer, |value| [value.addr(), value.addr() as u64 >> 32];
    impl<T> for *mut T => Pointer, |value| [value.addr(), value.addr() as u64 >> 32];
}

macro_rules! references {
    ($($type:ty),*) => {$(
        impl<T: Format + ?Sized> Format for $type {
            const __TYPE: Type<'static> = T::__TYPE;
            const __WORDS: Option<u32> = T::__WORDS;

            sent_as_it_is!();

            #[inline(always)]
            fn __words(&self) -> u32 {
                T::__words(self)
            }

            #[inline(always)]
            fn __encode<W: Words>(&self, out: &mut W) {
                T::__encode(self, out);
            }
        }
    )*};
}

references!(&T, &mut T);

/// The word that gives the true length of a string or a slice.
#[inline(always)]
fn length_word<T>(items: &[T]) -> u32 {
    items.len().min(NULL_STRING as usize - 1) as u32
}

/// As many of `items` as travel.
#[inline(always)]
fn cut<T>(items: &[T], most: u32) -> &[T] {
    items.get(..most as usize).unwrap_or(items)
}

impl Format for str {
    const __TYPE: Type<'static> = Type::Leaf(Leaf::Str);

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        1 + (cut(self.as_bytes(), MAX_STRING).len() as u32).div_ceil(4)
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        out.put(length_word(self.as_bytes()));
        let bytes = cut(self.as_bytes(), MAX_STRING);
        let (mut word, mut at) = (0, 0u32);
        // A byte at a time, and one `put`: the smallest code, and a string may have any alignment.
        for &byte in bytes {
            word |= u32::from(byte) << (at % 4 * 8);
            at += 1;
            if at.is_multiple_of(4) || at == bytes.len() as u32 {
                out.put(word);
                word = 0;
            }
        }
    }
}

#[inline(always)]
fn element_words<T: Format>(elements: &[T]) -> u32 {
    match T::__WORDS {
        Some(each) => each.saturating_mul(length_word(elements)),
        None => elements.iter().fold(0, |total, element| total.saturating_add(element.__words())),
    }
}

impl<T: Format> Format for [T] {
    const __TYPE: Type<'static> = Type::Slice(&T::__TYPE);

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        element_words(cut(self, MAX_SLICE)).saturating_add(1)
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        out.put(length_word(self));
        for element in cut(self, MAX_SLICE) {
            element.__encode(out);
        }
    }
}

impl<T: Format, const N: usize> Format for [T; N] {
    const __TYPE: Type<'static> = {
        assert!(N <= u32::MAX as usize, "gpulog: an array has at most u32::MAX elements");
        Type::Array(N as u32, &T::__TYPE)
    };
    const __WORDS: Option<u32> = match T::__WORDS {
        Some(each) => Some(each.saturating_mul(N as u32)),
        None => None,
    };

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        element_words(self)
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        for element in self {
            element.__encode(out);
        }
    }
}

impl<T: Format> Format for Option<T> {
    const __TYPE: Type<'static> = Type::Option(&T::__TYPE);

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        match self {
            None => 1,
            Some(value) => value.__words().saturating_add(1),
        }
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        out.put(self.is_some().into());
        if let Some(value) = self {
            value.__encode(out);
        }
    }
}

impl<T: Format, E: Format> Format for Result<T, E> {
    const __TYPE: Type<'static> = Type::Result(&T::__TYPE, &E::__TYPE);

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        match self {
            Ok(value) => value.__words().saturating_add(1),
            Err(error) => error.__words().saturating_add(1),
        }
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        out.put(self.is_err().into());
        match self {
            Ok(value) => value.__encode(out),
            Err(error) => error.__encode(out),
        }
    }
}

/// Implements `Format` for the tuple of these fields, and for each shorter one.
macro_rules! tuples {
    ($($name:ident $type:ident)*) => {
        impl<$($type: Format),*> Format for ($($type,)*) {
            const __TYPE: Type<'static> = Type::Tuple(&[$($type::__TYPE),*]);
            const __WORDS: Option<u32> = total_words(&[$($type::__WORDS),*]);

            sent_as_it_is!();

            #[inline(always)]
            fn __words(&self) -> u32 {
                let ($($name,)*) = self;
                0u32$(.saturating_add($name.__words()))*
            }

            #[inline(always)]
            fn __encode<W: Words>(&self, _out: &mut W) {
                let ($($name,)*) = self;
                $($name.__encode(_out);)*
            }
        }
        tuples!(@shorter $($name $type)*);
    };
    (@shorter) => {};
    (@shorter $first_name:ident $first_type:ident $($rest:tt)*) => { tuples!($($rest)*); };
}

tuples!(a A b B c C d D e E f F g G h H i I j J k K l L);
