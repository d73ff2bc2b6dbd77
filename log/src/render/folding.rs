//! Whose code each frame of a stack is, judged by its path and its name.

use crate::model::stack::{Frame, Language};

/// The more a frame tells the user, the earlier its role stands here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Role {
    /// The user's own code.
    User,
    /// An installed package, such as a model in `transformers`.
    Library,
    /// The node that PyTorch's backward pass is running.
    AutogradNode,
    /// The entry to a library of kernels, such as `cublasSgemm`, `thrust::sort` or an installed extension of Python's.
    KernelLibrary,
    /// PyTorch's own layers and optimizers.
    Framework,
    /// Dispatch, wrappers and start-up.
    Plumbing,
    /// CUDA's runtime and driver, and the stubs that nvcc generates. Every stack ends in these.
    Runtime,
}

const RUNTIME_LIBRARIES: &[&str] = &["libcudart", "libcuda.so", "libgpulog"];
const STUB_FUNCTIONS: &[&str] = &["__device_stub__", "__wrapper__device_stub_", "__cudaLaunchKernel"];
const STUB_FILES: &[&str] = &["/cuda_runtime.h", "/crt/device_functions.h", "/crt/host_runtime.h", ".stub.c"];
/// How the functions of a runtime that is linked statically begin.
const RUNTIME_FUNCTIONS: &[&str] = &[
    "__cudart",
    "libcudart_static_",
    "cudart::",
    "cudaLaunchKernel",
    "cudaLaunchCooperativeKernel",
    "cudaMalloc",
    "cudaFree",
    "cudaMemcpy",
    "cudaMemset",
    "cudaMemPool",
    "cudaHost",
    "cudaGraph",
    "cudaIpc",
    "cudaExternalMemory",
    "cudaDeviceReset",
    "cudaThreadExit",
    "cudaStreamEndCapture",
];

const PLUMBING_LIBRARIES: &[&str] = &[
    "libc.so",
    "libc-2.",
    "libpthread",
    "ld-linux",
    "ld-2.",
    "libstdc++",
    "libgomp",
    "libffi",
    "libasan",
    "libtsan",
    "libpython",
    "python3",
    "_ctypes.",
    "libtorch",
    "libc10",
    "__triton_launcher",
    "cuda_utils.",
];
const PLUMBING_FUNCTIONS: &[&str] = &[
    "__libc_",
    "std::",
    "__gnu_cxx::",
    "at::",
    "c10::",
    "torch::",
    "pybind11::",
    "nanobind::",
    "gpulog::",
    "_PyEval_",
    "_PyObject_",
    "PyObject_",
    "__pyx_",
    "__Pyx_",
    "core::ops::function::",
    "__rust_",
];
const PLUMBING_HEADERS: &[&str] = &["/include/c++/", "/torch/include/", "/include/pybind11/", "/rustc/"];

const KERNEL_LIBRARIES: &[&str] =
    &["libcublas", "libcudnn", "libcufft", "libcurand", "libcusolver", "libcusparse", "libcutensor", "libnccl"];
const KERNEL_NAMESPACES: &[&str] = &["thrust::", "cub::", "cutlass::", "Kokkos::", "cudarc::"];
const KERNEL_HEADERS: &[&str] = &["/thrust/", "/cub/", "/include/cutlass/", "/Kokkos_"];

/// From the folder of installed packages on.
const PLUMBING_PACKAGES: &[&str] = &[
    "torch/_",
    "torch/amp/",
    "torch/autograd/",
    "torch/cuda/",
    "torch/fx/",
    "torch/library.py",
    "torch/overrides.py",
    "torch/nn/modules/container.py",
    "torch/nn/modules/module.py",
    "torch/nn/parallel/",
    "torch/utils/_",
    "triton/",
    "numba/",
    "numba_cuda/",
    "cuda/",
    "jax/_src/",
    "gpulog/",
    "_pytest/",
    "pytest/",
    "pluggy/",
    "IPython/",
    "ipykernel",
    "tornado/",
    "traitlets/",
    "click/",
];
/// These show a framework wherever it lies, as when it runs from its sources.
const FRAMEWORK_FOLDERS: &[&str] = &[
    "/torch/_",
    "/torch/autograd/",
    "/torch/nn/",
    "/torch/optim/",
    "/torch/utils/_",
    "/triton/runtime/",
    "/triton/backends/",
];
/// The folders of the code that `torch.compile` generates.
const GENERATED_FOLDERS: &[&str] = &["/torchinductor_", "/torch_compile_cache/"];
/// The folders of the code that runs it, and what Python calls the code of a traced graph.
const COMPILER_FILES: &[&str] = &["/torch/_inductor/", "/torch/_functorch/_aot_autograd/", "<eval_with_key>"];
/// What Python calls code that was typed in.
const TYPED_FILES: &[&str] = &["<stdin>", "<python-input-", "<ipython-input-"];

fn starts_with_any(text: &str, starts: &[&str]) -> bool {
    starts.iter().any(|start| text.starts_with(start))
}

fn contains_any(text: &str, parts: &[&str]) -> bool {
    parts.iter().any(|part| text.contains(part))
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// An installed Python package's file, from the package's name on.
pub(super) fn within_packages(path: &str) -> Option<&str> {
    let installed = ["/site-packages/", "/dist-packages/"].iter().find_map(|folder| Some(path.rsplit_once(folder)?.1));
    installed.or_else(|| FRAMEWORK_FOLDERS.iter().find_map(|folder| Some(&path[path.rfind(folder)? + 1..])))
}

/// Whether it runs code that PyTorch has compiled.
pub(super) fn is_compiled_code(frame: &Frame) -> bool {
    frame.file.as_ref().is_some_and(|file| contains_any(file, GENERATED_FOLDERS) || contains_any(file, COMPILER_FILES))
}

/// The name of the autograd node whose `apply` this is, as PyTorch shows it in a tensor's `grad_fn`.
pub(super) fn autograd_node(frame: &Frame) -> Option<&str> {
    let node = frame.function.as_ref()?.strip_prefix("torch::autograd::")?.strip_suffix("::apply")?;
    // The first runs a Python function, whose own frames say more. The second runs a forward pass.
    (node != "PyNode" && !node.starts_with("Function<")).then(|| node.strip_prefix("generated::").unwrap_or(node))
}

fn native_role(frame: &Frame, is_under_python: bool) -> Role {
    let [function, file, path] =
        [&frame.function, &frame.file, &frame.library].map(|text| text.as_deref().unwrap_or(""));
    let library = file_name(path);
    if starts_with_any(library, RUNTIME_LIBRARIES)
        || starts_with_any(function, STUB_FUNCTIONS)
        || STUB_FILES.iter().any(|end| file.ends_with(end))
        // The runtime has no debug information, so a function of such a name that has some is the user's.
        || (file.is_empty() && starts_with_any(function, RUNTIME_FUNCTIONS))
    {
        Role::Runtime
    } else if autograd_node(frame).is_some() {
        Role::AutogradNode
    } else if function.starts_with("torch::nn::") && function.ends_with("::forward") {
        Role::Framework
    } else if starts_with_any(library, PLUMBING_LIBRARIES)
        || starts_with_any(function, PLUMBING_FUNCTIONS)
        || contains_any(file, PLUMBING_HEADERS)
        || contains_any(path, GENERATED_FOLDERS)
        // The modules of Python's standard library, which have debug information in some builds.
        || path.contains("/lib-dynload/")
        || within_packages(path).is_some_and(|within| starts_with_any(within, PLUMBING_PACKAGES))
        || function == "_start"
    {
        Role::Plumbing
    } else if starts_with_any(library, KERNEL_LIBRARIES)
        || starts_with_any(function, KERNEL_NAMESPACES)
        || contains_any(file, KERNEL_HEADERS)
    {
        Role::KernelLibrary
    } else if within_packages(path).is_some() || starts_with_any(path, &["/usr/lib/", "/usr/lib64/", "/lib/"]) {
        if function.is_empty() {
            Role::Plumbing
        } else if is_under_python {
            Role::KernelLibrary
        } else {
            Role::Library
        }
    } else {
        Role::User
    }
}

fn is_decorator(function: &str) -> bool {
    let name = function.rsplit('.').next().unwrap_or(function).trim_start_matches('_');
    starts_with_any(name, &["wrapper", "wrapped", "decorate"]) || ["inner", "new_forward"].contains(&name)
}

/// The script that pip installs for a package's command.
fn is_entry_point(frame: &Frame, file: &str) -> bool {
    let is_command = file.strip_suffix(file_name(file)).is_some_and(|folder| folder.ends_with("/bin/"));
    is_command && frame.source.as_ref().is_some_and(|source| source.starts_with("sys.exit("))
}

/// Whether a frame of `<string>` is the program of `python -c`, and not code that a library has generated.
fn is_command_line(frames: &[Frame], index: usize) -> bool {
    let is_in_file = |frame: &Frame| frame.file.as_ref().is_some_and(|file| !file.starts_with('<'));
    let callee = frames[..index].last().and_then(|callee| callee.file.as_ref());
    !frames[index + 1..].iter().any(is_in_file) && !callee.is_some_and(|file| file.contains("/multiprocessing/"))
}

fn python_role(frames: &[Frame], index: usize) -> Role {
    let frame = &frames[index];
    let [function, file] = [&frame.function, &frame.file].map(|text| text.as_deref().unwrap_or(""));
    if file.starts_with('<') {
        let is_users = starts_with_any(file, TYPED_FILES) || (file == "<string>" && is_command_line(frames, index));
        return if is_users { Role::User } else { Role::Plumbing };
    }
    match within_packages(file) {
        Some(within) if starts_with_any(within, PLUMBING_PACKAGES) || is_decorator(function) => Role::Plumbing,
        Some(within) if within.starts_with("torch/") => Role::Framework,
        Some(_) => Role::Library,
        None if contains_any(file, &["/lib/python3.", "/lib64/python3."]) => Role::Plumbing,
        None if contains_any(file, GENERATED_FOLDERS) || is_entry_point(frame, file) => Role::Plumbing,
        None => Role::User,
    }
}

/// The role of each frame.
pub(super) fn roles(frames: &[Frame]) -> Vec<Role> {
    let is_under_python = frames.iter().any(|frame| frame.language == Language::Python);
    let role = |(index, frame): (usize, &Frame)| match frame.language {
        Language::Native => native_role(frame, is_under_python),
        Language::Python => python_role(frames, index),
    };
    let mut roles: Vec<Role> = frames.iter().enumerate().map(role).collect();

    // A runtime that is linked statically has functions with no symbol, which lie inside the one that was called.
    let may_be_runtime = |&index: &usize| roles[index] == Role::Runtime || frames[index].function.is_none();
    let entry = (0..frames.len()).take_while(may_be_runtime).filter(|&index| roles[index] == Role::Runtime).last();
    roles[..entry.unwrap_or(0)].fill(Role::Runtime);

    // Of a library of kernels, only the function that the program called tells anything.
    let mut is_inside = false;
    for role in roles.iter_mut().rev().filter(|role| **role < Role::Plumbing) {
        let is_library = *role == Role::KernelLibrary;
        if is_library && is_inside {
            *role = Role::Plumbing;
        }
        is_inside = is_library;
    }
    roles
}
