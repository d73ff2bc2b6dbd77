//! Telling gpulog's functions from the program's.

/// Where a captured assertion traps. The program's registers are restored by then.
pub(crate) const ASSERTION_EXIT: &[u8] = b"gpulog_assertfail_exit";

/// The functions that `gpulog run` links into a module in place of the vendor's `vprintf` and `__assertfail`.
pub(crate) fn is_writer(symbol: &[u8]) -> bool {
    matches!(symbol, b"gpulog_vprintf" | b"gpulog_vprintf_exit" | b"gpulog_assertfail" | ASSERTION_EXIT)
        || symbol.starts_with(b"gpulog_writer_")
}

/// Those, and the functions behind gpulog's C++ macros.
pub(crate) fn is_gpulogs(symbol: &str) -> bool {
    // A type of gpulog's may also stand among the parameters of a function of the program's.
    let is_in_namespace = ["_ZN", "_ZNK"].iter().filter_map(|start| symbol.strip_prefix(start)).any(|path| {
        let path = without_internal_namespace(path).unwrap_or(path);
        path.starts_with("6gpulog6detail")
    });
    is_in_namespace || is_writer(symbol.as_bytes())
}

/// nvcc puts a function with internal linkage in a namespace such as `_INTERNAL_1a2b_4_a_cu_3c4d`.
fn without_internal_namespace(path: &str) -> Option<&str> {
    let (length, _) = path.split_once("_INTERNAL_")?;
    path[length.len()..].get(length.parse::<usize>().ok()?..)
}
