//! gpulog's binding of the CUDA driver. The driver is loaded at run time, so nothing of CUDA is needed to build this.
//!
//! A handle such as `Stream<'a>` is the promise that the driver may be given that handle during `'a`. The promise is
//! made once, by an `unsafe` `from_raw` or by the signature of a function that C calls, and the handle's methods are
//! safe.
//!
//! From the bottom up:
//! - [`library`] finds the driver's file and its functions.
//! - `error`, `handles`, [`nodes`] and [`params`] are the types of `cuda.h`, and `api` is its functions.
//! - `device`, `context`, `stream`, `memory`, `module` and `graph` give the handles their methods. `messages` puts an
//!   error into words.
//! - [`arguments`] reads what a launch gives its kernel.
//! - [`compiler`] compiles and links PTX.
//!
//! Nothing here takes a lock of its own, so a forked child and a library's constructor may call any of it.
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
