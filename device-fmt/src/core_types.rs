//! Types of `core` that are made of those in `format`.

use core::any::type_name;
use core::cmp::Ordering;
use core::marker::PhantomData;
use core::num::{NonZero, Saturating, Wrapping};
use core::ops::Range;

use gpulog_protocol::types::{Field, Named, PHANTOM, RANGE, Type};

use crate::encode::Words;
use crate::format::{Format, sent_as_it_is, total_words};

/// Each row: a type, that of the value which `Debug` shows for it, and that value.
macro_rules! wrappers {
    ($($(impl<$generic:ident>)? for $type:ty => $inner:ty, |$value:ident| $unwrapped:expr;)*) => {$(
        #[diagnostic::do_not_recommend]
        impl$(<$generic: Format>)? Format for $type {
            const __TYPE: Type<'static> = <$inner>::__TYPE;
            const __WORDS: Option<u32> = <$inner>::__WORDS;

            sent_as_it_is!();

            #[inline(always)]
            fn __words(&self) -> u32 {
                let $value = self;
                $unwrapped.__words()
            }

            #[inline(always)]
            fn __encode<W: Words>(&self, out: &mut W) {
                let $value = self;
                $unwrapped.__encode(out);
            }
        }
    )*};
}

wrappers! {
    impl<T> for Wrapping<T> => T, |value| value.0;
    impl<T> for Saturating<T> => T, |value| value.0;
}

macro_rules! non_zero {
    ($($integer:ty)*) => { wrappers!($(for NonZero<$integer> => $integer, |value| value.get();)*); };
}

non_zero!(u8 u16 u32 u64 u128 usize i8 i16 i32 i64 i128 isize);

#[diagnostic::do_not_recommend]
impl<T: ?Sized> Format for PhantomData<T> {
    const __TYPE: Type<'static> = Type::Struct(Named(PHANTOM, &[Field("", str::__TYPE)]));
    const __WORDS: Option<u32> = None;

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        type_name::<T>().__words()
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        type_name::<T>().__encode(out);
    }
}

#[diagnostic::do_not_recommend]
impl Format for Ordering {
    const __TYPE: Type<'static> =
        Type::Enum("Ordering", &[Named("Less", &[]), Named("Equal", &[]), Named("Greater", &[])]);
    const __WORDS: Option<u32> = Some(1);

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        1
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        (*self as i32 - Ordering::Less as i32).__encode(out);
    }
}

#[diagnostic::do_not_recommend]
impl<T: Format> Format for Range<T> {
    const __TYPE: Type<'static> = Type::Struct(Named(RANGE, &[Field("start", T::__TYPE), Field("end", T::__TYPE)]));
    const __WORDS: Option<u32> = total_words(&[T::__WORDS, T::__WORDS]);

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        (&self.start, &self.end).__words()
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        (&self.start, &self.end).__encode(out);
    }
}
