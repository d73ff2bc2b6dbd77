//! Readers that are slow or gone, and the descriptors that gpulog uses.
