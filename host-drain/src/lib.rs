//! The host side of gpulog.
