//! The procedural macros behind gpulog.
