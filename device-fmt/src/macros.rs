//! The macros that kernels call. Each hands its tokens, and the path of this crate, to a procedural macro.

/// Prints a line from a kernel, at level `info`. Accepts the same syntax as `format!`. The host formats the text.
///
/// The arguments are borrowed, and their types must implement [`Format`](crate::Format). They are evaluated once and in
/// order. If the filter excludes the level or the block, they are not evaluated. Outside a kernel launch, the macro
/// prints the line directly.
///
/// With `once,` or `first = COUNT,` before the format, this macro call prints only its first message or its first
/// `COUNT` messages, and counts the rest.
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

/// Prints a line as [`dprint!`] does, at level `trace`. The default filter excludes this level.
#[macro_export]
macro_rules! dtrace {
    ($($message:tt)*) => { $crate::__private::message!($crate Trace $($message)*) };
}

/// Prints a line as [`dprint!`] does, at level `debug`. The default filter excludes this level.
#[macro_export]
macro_rules! ddebug {
    ($($message:tt)*) => { $crate::__private::message!($crate Debug $($message)*) };
}

/// Prints a line as [`dprint!`] does, at level `warn`.
#[macro_export]
macro_rules! dwarn {
    ($($message:tt)*) => { $crate::__private::message!($crate Warn $($message)*) };
}

/// Prints a line as [`dprint!`] does, at level `error`. The kernel keeps running.
#[macro_export]
macro_rules! derror {
    ($($message:tt)*) => { $crate::__private::message!($crate Error $($message)*) };
}

/// Prints `expression = value` at level `info` and returns the value, as `dbg!` does.
///
/// The expression is evaluated even if the filter excludes the message. With several expressions, the macro returns a
/// tuple. With no expression, it prints the source file and line.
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

/// Fails the kernel launch with a message. The macro does not return.
///
/// The host receives the failure as an error, regardless of the filter. Outside a kernel launch, the macro panics.
///
/// Write `code = VALUE,` before the format to give the error an `i32` code that the host can match on.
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

/// Fails the kernel launch as [`dthrow!`] does if the condition is false. The check also runs in release builds.
///
/// The condition is evaluated once. The error code and the message are evaluated only if the condition is false. The
/// error's text is `condition` or `condition: message`.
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

/// Asserts that `left == right`, as [`dassert!`] does.
///
/// The error's text shows both values. They are also the error's last two arguments, named `left` and `right`.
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

/// Asserts that `left != right`. In all other respects, this macro works as [`dassert_eq!`] does.
#[macro_export]
macro_rules! dassert_ne {
    ($left:expr, $right:expr $(, $($message:tt)*)?) => {
        $crate::__private::comparison!($crate $left != $right $($($message)*)?)
    };
}

/// Works as [`dassert!`] does when debug assertions are on. Otherwise the arguments are type-checked but not evaluated.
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
