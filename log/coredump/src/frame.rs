//! A place in the source code of a kernel.

use std::sync::Arc;

/// A place in a function, which may have been inlined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Frame {
    /// The function's symbol.
    pub function: Option<Arc<str>>,
    /// The source file and line.
    pub line: Option<(Arc<str>, u64)>,
    /// Without those, the bytes from the function's start, or with no function the address.
    pub offset: Option<u64>,
    /// Whether it was inlined in the next frame.
    pub is_inlined: bool,
}
