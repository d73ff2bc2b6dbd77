//! The calls of a macro's expansion that are not `const`, under names that give advice.
//!
//! A macro can't tell that it stands in a `const fn`, and the compiler's error for that can't be given a text. But the
//! error quotes the function's path and the line of its signature, so those say what to write instead.

/// For `dassert!`, its kin and `dthrow!`.
pub mod in_a_const_fn_write_assert_or_panic {
    use crate::encode::{Encode, Site};

    /// As [`crate::call::fail`].
    #[inline(always)]
    #[track_caller]
    #[rustfmt::skip]
    pub fn fail<A: Encode>(site: Site, args: &A) -> ! { // Write `assert!` or `panic!`: gpulog reports those too.
        crate::call::fail(site, args)
    }
}

/// For the macros that print.
pub mod a_const_fn_cannot_print {
    use gpulog_protocol::site::Level;

    use crate::encode::{Encode, Site};

    /// As [`crate::call::enabled`].
    #[inline(always)]
    #[rustfmt::skip]
    pub fn enabled(level: Level) -> bool { // Print in the caller, or remove `const`.
        crate::call::enabled(level)
    }

    /// As [`crate::call::write`].
    #[inline(always)]
    #[rustfmt::skip]
    pub fn write<A: Encode>(site: Site, args: &A) { // Print in the caller, or remove `const`.
        crate::call::write(site, args);
    }
}
