//! The kernels that `cargo xtask footprint` measures. A message is a varying `u32` and `f32`.
#![no_std]

use gpulog::{dassert, dprint, dwarn, kernel, thread};

/// Defines a kernel that prints, and one that asserts, with a site for each format.
macro_rules! kernels {
    ($prints:ident, $asserts:ident: $($format:literal)*) => {
        /// Prints at each site.
        #[kernel]
        pub fn $prints(x: f32) {
            $(dprint!($format, thread::coords()[0], x);)*
        }

        /// Asserts at each site, of a value that the compiler must load anew.
        ///
        /// # Safety
        /// `limit` must be readable.
        #[kernel]
        pub unsafe fn $asserts(limit: *const u32, x: f32) {
            let i = thread::coords()[0];
            // SAFETY: the caller's promise.
            let limit = || unsafe { limit.read_volatile() };
            $(dassert!(i < limit(), $format, i, x);)*
        }
    };
}

kernels! { one_site, one_assertion: "{} {}" }

kernels! { fifty_sites, fifty_assertions:
    "1: {} {}" "2: {} {}" "3: {} {}" "4: {} {}" "5: {} {}" "6: {} {}" "7: {} {}" "8: {} {}" "9: {} {}" "10: {} {}"
    "11: {} {}" "12: {} {}" "13: {} {}" "14: {} {}" "15: {} {}" "16: {} {}" "17: {} {}" "18: {} {}" "19: {} {}" "20: {} {}"
    "21: {} {}" "22: {} {}" "23: {} {}" "24: {} {}" "25: {} {}" "26: {} {}" "27: {} {}" "28: {} {}" "29: {} {}" "30: {} {}"
    "31: {} {}" "32: {} {}" "33: {} {}" "34: {} {}" "35: {} {}" "36: {} {}" "37: {} {}" "38: {} {}" "39: {} {}" "40: {} {}"
    "41: {} {}" "42: {} {}" "43: {} {}" "44: {} {}" "45: {} {}" "46: {} {}" "47: {} {}" "48: {} {}" "49: {} {}" "50: {} {}"
}

/// Built with a maximum level of `warn`, this must be the same with the feature `detail` as without.
#[kernel]
pub fn above_the_maximum(n: u32) {
    for k in 0..n {
        #[cfg(feature = "detail")]
        dprint!("left out {} {}", thread::global_index() / u64::from(k), "entirely");
        dwarn!("kept {k}");
    }
}
