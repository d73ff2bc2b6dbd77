//! Builds a kernel crate into PTX.
