//! The macros that kernels call. Each hands its tokens, and the path of this crate, to a procedural macro.

/// Prints a line at level `info`. It takes what `format!` takes, and the host does the formatting.
///
/// Arguments are borrowed, and evaluated once and in order, unless the level or the block is filtered out. Their
/// types must be [`Format`](crate::Format). Outside a launch, the line is printed directly.
///
/// With `once,` or `first = COUNT,` before the format, the site prints only so many messages, and counts the rest.
///
/// ```
/// # use gpulog_device::dprint;
/// let (i, x) = (3, 0.5f32);
/// dprint!("x[{i}] = {:.3}", x);
/// dprint!(first = 10, "x[{i}] is {x}");
/// ```
#[macro_export]
macro_rules! dprint {
    ($($message:tt)*) => { $crate::__private::message!($crate Info $($message)*) };
}

/// As [`dprint!`], at level `trace`, which is filtered out by default.
#[macro_export]
macro_rules! dtrace {
    ($($message:tt)*) => { $crate::__private::message!($crate Trace $($message)*) };
}

/// As [`dprint!`], at level `debug`, which is filtered out by default.
#[macro_export]
macro_rules! ddebug {
    ($($message:tt)*) => { $crate::__private::message!($crate Debug $($message)*) };
}

/// As [`dprint!`], at level `warn`.
#[macro_export]
macro_rules! dwarn {
    ($($message:tt)*) => { $crate::__private::message!($crate Warn $($message)*) };
}

/// As [`dprint!`], at level `error`. The kernel goes on.
#[macro_export]
macro_rules! derror {
    ($($message:tt)*) => { $crate::__private::message!($crate Error $($message)*) };
}

/// Prints `expression = value` at level `info`, and gives the value back, as `dbg!` does.
///
/// The expression is evaluated whatever the filter. Several give a tuple, and none prints the file and the line.
///
/// ```
/// # use gpulog_device::ddbg;
/// let x = 3;
/// assert_eq!(ddbg!(x + 1) * 2, 8); // prints `x + 1 = 4`
/// ```
#[macro_export]
macro_rules! ddbg {
    () => { $crate::dprint!("{}:{}", ::core::file!(), ::core::line!()) };
    ($value:expr $(,)?) => { $crate::__private::inspect!($crate $value) };
    ($($value:expr),+ $(,)?) => { ($($crate::ddbg!($value)),+,) };
}

/// Fails the launch with a message, and does not return. Filters don't apply. Outside a launch it panics.
///
/// `code = ` before the format gives the error an `i32` for the host to match on.
///
/// ```
/// # use gpulog_device::dthrow;
/// fn density(pressure: f32) -> f32 {
///     if pressure <= 0.0 {
///         dthrow!(code = 7, "pressure {pressure}");
///     }
///     1.2 * pressure
/// }
/// ```
#[macro_export]
macro_rules! dthrow {
    ($($message:tt)*) => { $crate::__private::throw!($crate $($message)*) };
}

/// Fails the launch as [`dthrow!`] does, unless the condition holds. It stays in release builds.
///
/// The condition is evaluated once, and the code and the message only if it fails. The error's text is
/// `condition` or `condition: message`.
///
/// ```
/// # use gpulog_device::dassert;
/// let (i, len) = (3, 60);
/// dassert!(i < len);
/// dassert!(i < len, "index {i} of {len}");
/// dassert!(i < len, code = 7, "index {i} of {len}");
/// ```
#[macro_export]
macro_rules! dassert {
    ($condition:expr $(, $($message:tt)*)?) => { $crate::__private::assertion!($crate $condition $($($message)*)?) };
}

/// As [`dassert!`] of `left == right`. Both are shown, and are the error's last arguments, `left` and `right`.
///
/// ```
/// # use gpulog_device::dassert_eq;
/// let (rows, step) = (4, 9);
/// dassert_eq!(rows, 4, "at step {step}"); // would fail as `rows == 4: at step 9 (left 5, right 4)`
/// ```
#[macro_export]
macro_rules! dassert_eq {
    ($left:expr, $right:expr $(, $($message:tt)*)?) => {
        $crate::__private::comparison!($crate $left == $right $($($message)*)?)
    };
}

/// As [`dassert_eq!`], of `left != right`.
#[macro_export]
macro_rules! dassert_ne {
    ($left:expr, $right:expr $(, $($message:tt)*)?) => {
        $crate::__private::comparison!($crate $left != $right $($($message)*)?)
    };
}

/// As [`dassert!`] where debug assertions are on. Elsewhere it is type-checked, and nothing is evaluated.
#[macro_export]
macro_rules! debug_dassert {
    ($($assertion:tt)*) => {
        if ::core::cfg!(debug_assertions) {
            $crate::dassert!($($assertion)*);
        }
    };
}

/// The last step of `#[kernel]`. Only a macro of this crate can use the unstable ABI on a user's behalf.
#[cfg(target_arch = "nvptx64")]
#[doc(hidden)]
#[macro_export]
#[allow_internal_unstable(abi_ptx)]
macro_rules! __entry_point {
    ([$($qualifiers:tt)*] $($function:tt)*) => {
        #[unsafe(no_mangle)]
        $($qualifiers)* extern "ptx-kernel" $($function)*
    };
}

/// The last step of `#[kernel]`. On the CPU a kernel keeps Rust's ABI, since a failure unwinds through it.
#[cfg(not(target_arch = "nvptx64"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __entry_point {
    ([$($qualifiers:tt)*] $($function:tt)*) => { $($qualifiers)* $($function)* };
}
