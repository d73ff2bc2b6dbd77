//! What to launch, on either back end.

use kernels::Kernel;

#[derive(Clone, Copy)]
pub struct Launch {
    pub name: &'static str,
    /// `None` for a kernel that exists only on the GPU.
    pub on_cpu: Option<Kernel>,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub n: u32,
}

/// `launch!(module::kernel, blocks, threads, n)`, or with a string for a kernel that exists only on the GPU.
macro_rules! launch {
    ($module:ident::$kernel:ident, $($rest:tt)*) => {
        $crate::launch::Launch { on_cpu: Some(kernels::$module::$kernel), ..launch!(stringify!($kernel), $($rest)*) }
    };
    ($name:expr, $blocks:expr, $threads:expr, $n:expr) => {
        $crate::launch::Launch { name: $name, on_cpu: None, grid: [$blocks, 1, 1], block: [$threads, 1, 1], n: $n }
    };
}
pub(crate) use launch;
