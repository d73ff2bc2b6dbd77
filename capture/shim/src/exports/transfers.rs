//! Calls that copy or set memory. They can fault as kernels do, so they are followed too.
//!
//! They are grouped by their number of arguments. Each of those is passed as one word. The trail gets the addresses
//! and the size of a transfer that has them among its arguments.

use super::launches::follow;
use super::waits::{may_wait, wait};
use crate::follower::Launched;
use crate::streams::DefaultStream;
use gpulog_cuda::params::LaunchConfig;
use gpulog_cuda::{Status, Stream};
use gpulog_trail::Operation::{self, Copy, Memset};

/// In place of the size of a transfer that a struct describes.
const ANY_SIZE: usize = usize::MAX;

exports! {
    [
        cuMemcpy2D_v2 cuMemcpy2D_v2_ptds cuMemcpy2DUnaligned_v2 cuMemcpy2DUnaligned_v2_ptds
        cuMemcpy3D_v2 cuMemcpy3D_v2_ptds cuMemcpy3DPeer cuMemcpy3DPeer_ptds
    ] (description: usize) => (real, default) {
        wait(|| blocking(Transfer::of(Copy, ANY_SIZE), default, real))
    }
    [
        cuMemcpy cuMemcpy_ptds cuMemcpyHtoD_v2 cuMemcpyHtoD_v2_ptds cuMemcpyDtoH_v2 cuMemcpyDtoH_v2_ptds
        cuMemcpyDtoD_v2 cuMemcpyDtoD_v2_ptds
    ] (to: usize, from: usize, bytes: usize) => (real, default) {
        wait(|| blocking(Transfer::copy(to, from, bytes), default, real))
    }
    [
        cuMemcpyAtoH_v2 cuMemcpyAtoH_v2_ptds cuMemcpyHtoA_v2 cuMemcpyHtoA_v2_ptds
        cuMemcpyAtoD_v2 cuMemcpyAtoD_v2_ptds cuMemcpyDtoA_v2 cuMemcpyDtoA_v2_ptds
    ] (first: usize, second: usize, third: usize, bytes: usize) => (real, default) {
        wait(|| blocking(Transfer::of(Copy, bytes), default, real))
    }
    [cuMemcpyPeer cuMemcpyPeer_ptds] (
        to: usize, to_context: usize, from: usize, from_context: usize, bytes: usize
    ) => (real, default) {
        wait(|| blocking(Transfer::copy(to, from, bytes), default, real))
    }
    [cuMemcpyAtoA_v2 cuMemcpyAtoA_v2_ptds] (
        first: usize, second: usize, third: usize, fourth: usize, bytes: usize
    ) => (real, default) {
        wait(|| blocking(Transfer::of(Copy, bytes), default, real))
    }

    [cuMemsetD8_v2 cuMemsetD8_v2_ptds] (to: usize, value: u8, count: usize) => (real, default) {
        may_wait(|| blocking(Transfer::memset(to, value, count), default, real))
    }
    [cuMemsetD16_v2 cuMemsetD16_v2_ptds] (to: usize, value: u16, count: usize) => (real, default) {
        may_wait(|| blocking(Transfer::memset(to, value, count), default, real))
    }
    [cuMemsetD32_v2 cuMemsetD32_v2_ptds] (to: usize, value: u32, count: usize) => (real, default) {
        may_wait(|| blocking(Transfer::memset(to, value, count), default, real))
    }
    [cuMemsetD2D8_v2 cuMemsetD2D8_v2_ptds] (
        to: usize, pitch: usize, value: u8, width: usize, height: usize
    ) => (real, default) {
        may_wait(|| blocking(Transfer::memset(to, value, width).in_rows(height, pitch), default, real))
    }
    [cuMemsetD2D16_v2 cuMemsetD2D16_v2_ptds] (
        to: usize, pitch: usize, value: u16, width: usize, height: usize
    ) => (real, default) {
        may_wait(|| blocking(Transfer::memset(to, value, width).in_rows(height, pitch), default, real))
    }
    [cuMemsetD2D32_v2 cuMemsetD2D32_v2_ptds] (
        to: usize, pitch: usize, value: u32, width: usize, height: usize
    ) => (real, default) {
        may_wait(|| blocking(Transfer::memset(to, value, width).in_rows(height, pitch), default, real))
    }

    [
        cuMemcpy2DAsync_v2 cuMemcpy2DAsync_v2_ptsz cuMemcpy3DAsync_v2 cuMemcpy3DAsync_v2_ptsz
        cuMemcpy3DPeerAsync cuMemcpy3DPeerAsync_ptsz
    ] (description: usize, stream: Stream) => (real, default) {
        queued(Transfer::of(Copy, ANY_SIZE), default.resolve(stream), real)
    }
    [; cuMemcpy3DWithAttributesAsync cuMemcpy3DWithAttributesAsync_ptsz] (
        description: usize, flags: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::of(Copy, ANY_SIZE), default.resolve(stream), real)
    }
    [
        cuMemcpyAsync cuMemcpyAsync_ptsz cuMemcpyHtoDAsync_v2 cuMemcpyHtoDAsync_v2_ptsz
        cuMemcpyDtoHAsync_v2 cuMemcpyDtoHAsync_v2_ptsz cuMemcpyDtoDAsync_v2 cuMemcpyDtoDAsync_v2_ptsz
    ] (to: usize, from: usize, bytes: usize, stream: Stream) => (real, default) {
        queued(Transfer::copy(to, from, bytes), default.resolve(stream), real)
    }
    [cuMemcpyHtoAAsync_v2 cuMemcpyHtoAAsync_v2_ptsz cuMemcpyAtoHAsync_v2 cuMemcpyAtoHAsync_v2_ptsz] (
        first: usize, second: usize, third: usize, bytes: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::of(Copy, bytes), default.resolve(stream), real)
    }
    [; cuMemcpyWithAttributesAsync cuMemcpyWithAttributesAsync_ptsz] (
        to: usize, from: usize, bytes: usize, attributes: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::copy(to, from, bytes), default.resolve(stream), real)
    }
    [cuMemcpyPeerAsync cuMemcpyPeerAsync_ptsz] (
        to: usize, to_context: usize, from: usize, from_context: usize, bytes: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::copy(to, from, bytes), default.resolve(stream), real)
    }

    [; cuMemcpy3DBatchAsync_v2 cuMemcpy3DBatchAsync_v2_ptsz cuFabricCpyBatchAsync cuFabricCpyBatchAsync_ptsz] (
        count: usize, copies: usize, flags: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::of(Copy, count), default.resolve(stream), real)
    }
    [; cuMemcpy3DBatchAsync cuMemcpy3DBatchAsync_ptsz cuMemBatchDecompressAsync cuMemBatchDecompressAsync_ptsz] (
        first: usize, second: usize, third: usize, fourth: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::of(Copy, ANY_SIZE), default.resolve(stream), real)
    }
    [; cuMemcpyBatchAsync_v2 cuMemcpyBatchAsync_v2_ptsz] (
        to: usize, from: usize, sizes: usize, count: usize, attributes: usize, indices: usize, attribute_count: usize,
        stream: Stream
    ) => (real, default) {
        queued(Transfer::of(Copy, count), default.resolve(stream), real)
    }
    [; cuMemcpyBatchAsync cuMemcpyBatchAsync_ptsz] (
        to: usize, from: usize, sizes: usize, count: usize, attributes: usize, indices: usize, attribute_count: usize,
        failed_index: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::of(Copy, count), default.resolve(stream), real)
    }

    [cuMemsetD8Async cuMemsetD8Async_ptsz] (to: usize, value: u8, count: usize, stream: Stream) => (real, default) {
        queued(Transfer::memset(to, value, count), default.resolve(stream), real)
    }
    [cuMemsetD16Async cuMemsetD16Async_ptsz] (to: usize, value: u16, count: usize, stream: Stream) => (real, default) {
        queued(Transfer::memset(to, value, count), default.resolve(stream), real)
    }
    [cuMemsetD32Async cuMemsetD32Async_ptsz] (to: usize, value: u32, count: usize, stream: Stream) => (real, default) {
        queued(Transfer::memset(to, value, count), default.resolve(stream), real)
    }
    [cuMemsetD2D8Async cuMemsetD2D8Async_ptsz] (
        to: usize, pitch: usize, value: u8, width: usize, height: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::memset(to, value, width).in_rows(height, pitch), default.resolve(stream), real)
    }
    [cuMemsetD2D16Async cuMemsetD2D16Async_ptsz] (
        to: usize, pitch: usize, value: u16, width: usize, height: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::memset(to, value, width).in_rows(height, pitch), default.resolve(stream), real)
    }
    [cuMemsetD2D32Async cuMemsetD2D32Async_ptsz] (
        to: usize, pitch: usize, value: u32, width: usize, height: usize, stream: Stream
    ) => (real, default) {
        queued(Transfer::memset(to, value, width).in_rows(height, pitch), default.resolve(stream), real)
    }
    [cuStreamWriteValue32_v2 cuStreamWriteValue32_v2_ptsz] (
        stream: Stream, to: usize, value: u32, flags: usize
    ) => (real, default) {
        queued(Transfer::memset(to, value, 1), default.resolve(stream), real)
    }
    [cuStreamWriteValue64_v2 cuStreamWriteValue64_v2_ptsz] (
        stream: Stream, to: usize, value: u64, flags: usize
    ) => (real, default) {
        queued(Transfer::memset(to, value, 1), default.resolve(stream), real)
    }
}

/// A copy or a memset.
#[derive(Clone, Copy)]
struct Transfer {
    operation: Operation,
    is_empty: bool,
    /// As many as are known, in the order that the reader names them.
    operands: [usize; 5],
    known: usize,
}

impl Transfer {
    /// One of which only the size is known, in any unit.
    fn of(operation: Operation, size: usize) -> Transfer {
        Transfer { operation, is_empty: size == 0, operands: [0; 5], known: 0 }
    }

    fn copy(to: usize, from: usize, bytes: usize) -> Transfer {
        Transfer { operands: [to, from, bytes, 0, 0], known: 3, ..Transfer::of(Copy, bytes) }
    }

    fn memset<T: Into<u64>>(to: usize, value: T, count: usize) -> Transfer {
        let operands = [to, value.into() as usize, count.saturating_mul(size_of::<T>()), 0, 0];
        Transfer { operands, known: 3, ..Transfer::of(Memset, count) }
    }

    /// The same memset for each of several rows.
    fn in_rows(self, rows: usize, pitch: usize) -> Transfer {
        let [to, value, bytes, ..] = self.operands;
        Transfer { is_empty: self.is_empty || rows == 0, operands: [to, value, bytes, rows, pitch], known: 5, ..self }
    }

    /// A transfer of no size puts nothing in its stream. An event there could make streams wait for each other.
    #[inline(never)]
    fn follow(self, blocks: bool, stream: Stream<'_>, real: &dyn Fn() -> Status) -> Status {
        if self.is_empty {
            return real();
        }
        let operands = &self.operands.map(|word| (word as u64).to_le_bytes())[..self.known];
        follow(Launched::Transfer { operation: self.operation, blocks, operands }, LaunchConfig::on(stream), real)
            .status
    }
}

/// A transfer in the default stream, which may wait.
fn blocking(transfer: Transfer, default: DefaultStream, real: impl Fn() -> Status) -> Status {
    transfer.follow(true, default.0, &real)
}

/// An asynchronous transfer, which waits only for pageable memory.
fn queued(transfer: Transfer, stream: Stream<'_>, real: impl Fn() -> Status) -> Status {
    may_wait(|| transfer.follow(transfer.operation == Copy, stream, &real))
}
