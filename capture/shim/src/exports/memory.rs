//! Calls that allocate and free memory which kernels can reach.

use super::waits::{catch_up_after, may_wait};
use crate::state;
use gpulog_cuda::params::{AllocationNodeParams, ExternalBuffer, IpcHandle};
use gpulog_cuda::{Context, DevicePtr, Opaque, Status, Stream};
use gpulog_log::model::memory::MemoryKind::{self, *};
use gpulog_trail::{Freed, NewAllocation, Owner};
use std::ffi::{c_char, c_uint};

exports! {
    [cuMemAlloc_v2] (address: *mut u64, bytes: u64) => real {
        may_wait(|| real().map(|()| allocated(*address, bytes, Device)))
    }
    [cuMemAllocPitch_v2] (address: *mut u64, pitch: *mut u64, width: u64, height: u64, element: c_uint) => real {
        real().map(|()| allocated(*address, (*pitch).saturating_mul(height), Device))
    }
    [cuMemAllocManaged] (address: *mut u64, bytes: u64, flags: c_uint) => real {
        real().map(|()| allocated(*address, bytes, Managed))
    }
    [cuMemAllocHost_v2] (address: *mut u64, bytes: u64) => real {
        real().map(|()| allocated(*address, bytes, Pinned))
    }
    [cuMemHostAlloc] (address: *mut u64, bytes: u64, flags: c_uint) => real {
        real().map(|()| allocated(*address, bytes, Pinned))
    }
    [cuMemHostRegister_v2] (address: u64, bytes: u64, flags: c_uint) => real {
        real().map(|()| allocated(address, bytes, Registered))
    }
    [cuMemFree_v2 cuMemFreeHost cuMemHostUnregister] (address: u64) => real {
        catch_up_after(|| free(Freed::At(address), real))
    }

    [cuMemAllocAsync cuMemAllocAsync_ptsz] (address: *mut u64, bytes: u64, stream: Stream) => (real, default) {
        may_wait(|| real().map(|()| allocated_in(default.resolve(stream), *address, bytes)))
    }
    [cuMemAllocFromPoolAsync cuMemAllocFromPoolAsync_ptsz] (
        address: *mut u64, bytes: u64, pool: Opaque, stream: Stream
    ) => (real, default) {
        may_wait(|| real().map(|()| allocated_in(default.resolve(stream), *address, bytes)))
    }
    // A capture can free only a graph's allocation, and that never counts as freed.
    [cuMemFreeAsync cuMemFreeAsync_ptsz] (address: u64, stream: Stream) => real {
        free(Freed::At(address), real)
    }
    [cuGraphAddMemAllocNode] (
        node: Opaque, graph: Opaque, before: Opaque, count: usize, params: *mut AllocationNodeParams
    ) => real {
        real().map(|()| allocated((*params).address, (*params).bytes, Graph))
    }

    [cuMemAddressReserve] (address: *mut u64, bytes: u64, alignment: u64, wanted: u64, flags: u64) => real {
        real().map(|()| allocated(*address, bytes, Reserved))
    }
    [cuMemAddressFree] (address: u64, bytes: u64) => real {
        free(Freed::Reservation(address), real)
    }
    [cuMemMap] (address: u64, bytes: u64, offset: u64, handle: u64, flags: u64) => real {
        real().map(|()| allocated(address, bytes, Mapped))
    }
    [cuMemUnmap] (address: u64, bytes: u64) => real {
        free(Freed::Mappings(address..address.saturating_add(bytes)), real)
    }

    [cuIpcOpenMemHandle cuIpcOpenMemHandle_v2] (address: *mut u64, handle: IpcHandle, flags: c_uint) => real {
        real().map(|()| imported(*address, Owner::Context(Context::current_addr())))
    }
    [cuIpcCloseMemHandle] (address: u64) => real {
        free(Freed::At(address), real)
    }
    [cuMemPoolImportPointer] (address: *mut u64, pool: Opaque, data: Opaque) => real {
        real().map(|()| imported(*address, Owner::Process))
    }
    [cuExternalMemoryGetMappedBuffer] (address: *mut u64, memory: Opaque, buffer: *const ExternalBuffer) => real {
        real().map(|()| allocated(*address, (*buffer).bytes, Imported))
    }
    [cuGraphicsResourceGetMappedPointer_v2] (address: *mut u64, bytes: *mut u64, resource: Opaque) => real {
        real().map(|()| looked_up(address, bytes, Imported, Owner::Graphics))
    }
    [cuGraphicsUnmapResources cuGraphicsUnmapResources_ptsz] (
        count: c_uint, resources: Opaque, stream: Stream
    ) => real {
        lose_track_of(Owner::Graphics);
        real()
    }

    // The driver may load the module now, and put its variables at addresses that the program has freed.
    [cuModuleGetGlobal_v2 cuLibraryGetGlobal cuLibraryGetManaged] (
        address: *mut u64, bytes: *mut u64, code: Opaque, name: *const c_char
    ) => (_real, _default, real_with) {
        let mut size = 0;
        // The program need not ask for the size, but has to ask for something.
        let bytes = if bytes.is_null() && !address.is_null() { &raw mut size } else { bytes };
        real_with(address, bytes, code, name)?;
        state::note_load();
        looked_up(address, bytes, Variable, Owner::Modules);
        Ok(())
    }
}

fn note(new: NewAllocation) {
    state::with(|state| {
        state.follower.allocations.note_allocated(new, gpulog_stacks::capture());
        state.torch.look();
    });
}

/// The driver has given the program this memory.
pub(super) fn allocated(address: u64, bytes: u64, kind: MemoryKind) {
    let owner = match kind {
        StreamOrdered | Graph | Mapped | Reserved => Owner::Process,
        _ => state::with(|_| Owner::Context(Context::current_addr())).unwrap_or(Owner::Process),
    };
    note(NewAllocation { address, bytes, kind, owner });
}

fn allocated_in(stream: Stream<'_>, address: u64, bytes: u64) {
    let is_captured = state::with(|_| stream.is_capturing() == Ok(true));
    allocated(address, bytes, if is_captured == Some(true) { Graph } else { StreamOrdered });
}

/// For a call that does not tell the size.
fn imported(address: u64, owner: Owner) {
    if let Some(Ok(bytes)) = state::with(|_| DevicePtr(address).bytes_to_end()) {
        note(NewAllocation { address, bytes, kind: Imported, owner });
    }
}

/// For a call whose outputs are optional.
///
/// # Safety
/// Each pointer must be null, or one that the driver has just written through.
unsafe fn looked_up(address: *const u64, bytes: *const u64, kind: MemoryKind, owner: Owner) {
    // SAFETY: the driver has written through each of the two that is not null.
    if let Some((&address, &bytes)) = unsafe { address.as_ref().zip(bytes.as_ref()) } {
        note(NewAllocation { address, bytes, kind, owner });
    }
}

/// Makes a call that frees memory, and notes that if it succeeds.
fn free(freed: Freed, real: impl FnOnce() -> Status) -> Status {
    let began = state::with(|state| state.follower.allocations.now());
    real()?;
    if let Some(began) = began {
        state::with(|state| state.follower.allocations.note_freed(freed, began, gpulog_stacks::capture()));
    }
    Ok(())
}

pub(super) fn lose_track_of(owner: Owner) {
    state::with(|state| state.follower.allocations.lose_track_of(owner));
}
