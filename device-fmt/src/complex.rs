//! The complex numbers of the crate `num-complex`.

use gpulog_protocol::types::{Field, Named, Type};
use num_complex::Complex;

use crate::encode::Words;
use crate::format::{Format, sent_as_it_is, total_words};

#[diagnostic::do_not_recommend]
impl<T: Format> Format for Complex<T> {
    // Parts that are no scalars, such as dual numbers, make a plain struct with the same text.
    const __TYPE: Type<'static> = match T::__TYPE {
        Type::Leaf(_) => Type::Complex(&T::__TYPE),
        _ => Type::Struct(Named("Complex", &[Field("re", T::__TYPE), Field("im", T::__TYPE)])),
    };
    const __WORDS: Option<u32> = total_words(&[T::__WORDS, T::__WORDS]);

    sent_as_it_is!();

    #[inline(always)]
    fn __words(&self) -> u32 {
        (&self.re, &self.im).__words()
    }

    #[inline(always)]
    fn __encode<W: Words>(&self, out: &mut W) {
        (&self.re, &self.im).__encode(out);
    }
}
