//! Telling gpulog's functions from the program's.

/// Where a captured assertion traps. The program's registers are restored by then.
pub(crate) const ASSERTION_EXIT: &[u8] = b"gpulog_assertfail_exit";

/// The functions that `gpulog run` links into a module in place of the vendor's `vprintf` and `__assertfail`.
pub(crate) fn is_writer(symbol: &[u8]) -> bool {
    matches!(symbol, b"gpulog_vprintf" | b"gpulog_vprintf_exit" | b"gpulog_assertfail" | ASSERTION_EXIT)
        || symbol.starts_with(b"gpulog_writer_")
}

/// Those, and the functions behind gpulog's macros for C++ and for Rust.
pub(crate) fn is_gpulogs(symbol: &str) -> bool {
    // A type of gpulog's may also stand among the parameters of a function of the program's.
    let is_in_namespace = ["_ZN", "_ZNK"].iter().filter_map(|start| symbol.strip_prefix(start)).any(|path| {
        let path = without_internal_namespace(path).unwrap_or(path);
        path.starts_with("6gpulog6detail")
    });
    is_in_namespace || is_from_rust_crate(symbol) || is_writer(symbol.as_bytes())
}

/// Whether `gpulog_device` defines it. A Rust symbol names its own crate first, as `Cs`, a hash, `_` and the name.
fn is_from_rust_crate(symbol: &str) -> bool {
    const NAME: &str = "13gpulog_device";
    match symbol.strip_prefix("_R").and_then(|path| path.split_once("Cs")?.1.split_once('_')) {
        Some((_hash, rest)) => rest.starts_with(NAME),
        // Rust's older symbols look like those of C++.
        None => symbol.strip_prefix("_ZN").is_some_and(|path| path.starts_with(NAME)),
    }
}

/// nvcc puts a function with internal linkage in a namespace such as `_INTERNAL_1a2b_4_a_cu_3c4d`.
fn without_internal_namespace(path: &str) -> Option<&str> {
    let (length, _) = path.split_once("_INTERNAL_")?;
    path[length.len()..].get(length.parse::<usize>().ok()?..)
}

#[cfg(test)]
mod tests {
    use super::is_gpulogs;

    #[test]
    fn a_rust_function_belongs_to_the_crate_that_defines_it() {
        assert!(is_gpulogs(
            "_RINvNtNtCs9QanBhFsZc7_13gpulog_device6writer7failure5beginNtNtNtB6_5nvptx7machine3GpuEB6_"
        ));
        assert!(is_gpulogs("_ZN13gpulog_device5nvptx4stop17h0123456789abcdefE"));
        assert!(!is_gpulogs("_RINvCs3Md5TvKWJZt_7kernels4showNtCs9QanBhFsZc7_13gpulog_device5LevelEB2_"));
    }
}
