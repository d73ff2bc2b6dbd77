//! The work of `log_tensor` and `assert_finite`, on tensors that are given by their addresses.
//!
//! Each part uses only those that are listed below it:
//! - `gpu` loads and launches the kernels of `device/tensors.cu`. `cpu` does the same work on the host.
//! - `message`: a logged tensor as a message, and back.
//! - `tensor`: a tensor's name, type and shape. `dtype`: the types.

pub mod cpu;
mod dtype;
pub mod gpu;
pub mod message;
pub mod tensor;
