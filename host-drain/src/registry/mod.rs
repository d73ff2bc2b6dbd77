//! The process's devices and the code that is loaded for them, for front ends whose programs make a `Logger` wherever
//! they like: C, C++ and those built on them.
//!
//! - `devices`: one `Logger` for each device, of which a program holds a `lease`.
//! - `units`: kernels that come and go with a shared object, and attach themselves. `loader` keeps their code there.
//!
//! A library's constructors call in here under the dynamic loader's lock. So nothing that they reach waits for a
//! thread, or ends a `Logger`.

mod devices;
mod lease;
pub mod loader;
pub mod units;

pub use devices::{DeviceId, Vendor};
pub use lease::Lease;
