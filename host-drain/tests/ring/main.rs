//! The real writer and the real drain, on what a kernel on the CPU can't do: warps of many lanes, writers that die,
//! stray writes, and every interleaving.

mod exact;
mod garbage;
mod grants;
mod holes;
mod lanes;
mod model;
mod rig;
mod versions;
mod warp;
mod wrapping;
