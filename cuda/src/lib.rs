//! gpulog's bindings for the CUDA driver API. The driver is loaded at run time, so building this crate does not need
//! CUDA.
//!
//! A handle such as `Stream<'a>` guarantees that the raw handle is valid to pass to the driver during `'a`. The
//! guarantee is given once, by an `unsafe` call of `from_raw` or by the signature of a function that C calls. The
//! handle's methods are therefore safe.
//!
//! The modules, from the lowest layer up:
//! - [`library`] finds the driver's file and its functions.
//! - `error`, `handles`, [`nodes`] and [`params`] define the types of `cuda.h`, and `api` declares its functions.
//! - `device`, `context`, `stream`, `memory`, `module` and `graph` define the methods of the handles. `messages`
//!   converts an error to text.
//! - [`arguments`] reads the kernel arguments of a launch.
//! - [`compiler`] compiles and links PTX.
//!
//! This crate has no locks of its own, so a forked child or a library's constructor may call any of its functions.
//!
//! This crate is internal to gpulog: depend on `gpulog`.

mod api;
pub mod arguments;
pub mod compiler;
mod context;
mod device;
mod error;
mod graph;
mod handles;
pub mod library;
mod memory;
mod messages;
mod module;
pub mod nodes;
pub mod params;
mod stream;

pub use api::{LoadError, get_proc_address, has_libraries, init, load, load_for_own_kernels, load_past_shim, version};
pub use api::{cuLibraryLoadData, cuModuleLoadData, cuModuleLoadDataEx};
pub use context::{Current, PrimaryContext, RelaxedCapture};
pub use device::DeviceLimit;
pub use error::{Error, Status};
pub use graph::{Capture, OwnedGraph};
pub use handles::{
    Context, Device, DevicePtr, Event, Function, Graph, GraphNode, Kernel, Library, Module, Opaque, Stream,
};
pub use memory::{device_address_of, register_host_memory, register_read_only_host_memory, unregister_host_memory};
pub use messages::{OrRefused, Refused};
pub use module::FunctionAttribute;
pub use stream::EventWait;
