//! The memory that kernels write to: getting it, and knowing when it may be given back.

use crate::driver::Driver;
use crate::driver::control::Control;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::render::wording::Grouped;
use gpulog_log::ring::directory::{Directory, Section};
use gpulog_log::ring::file::{RingFile, Room};
use gpulog_log::ring::header::FileHeader;
use gpulog_log::ring::region::Region;
use gpulog_protocol::file::Geometry;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// The fewest cells that a default ring shrinks to: 64 KiB.
const MIN_DEFAULT_CELLS: u64 = 4 << 10;
/// The fewest that it shrinks to while its file keeps the details of launches: 1 MiB.
const MIN_CELLS_BESIDE_DETAILS: u64 = 64 << 10;

/// Where a ring's size comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Size {
    Chosen,
    /// It shrinks to leave half of its folder's free room, which libraries such as NCCL need too.
    Default,
}

/// Creates the file, and returns the header that suits its size.
fn create_file(folder: &Path, wanted: &FileHeader, size: Size) -> Result<(FileHeader, RingFile, Region), String> {
    // A folder that can't be read may still take the file.
    let room = Room::of(folder).ok().filter(|_| size == Size::Default);
    let mut header = wanted.clone();
    if let Some(free) = room.as_ref().and_then(Room::free_bytes) {
        (header.geometry, header.sections) = shrunk(wanted.geometry, &wanted.sections, free / 2).ok_or_else(|| {
            format!("it would take more than half of the {} bytes that are free there", Grouped(free))
        })?;
    }
    let (file, region) = RingFile::create(folder, header.bytes()).map_err(|error| error.to_string())?;
    Ok((header, file, region))
}

/// The ring and the sections of a file of at most `bytes`. The ring shrinks first, and then the launches' details go.
fn shrunk(wanted: Geometry, sections: &Directory, bytes: u64) -> Option<(Geometry, Directory)> {
    let beside = |sections: Directory| Some((within(wanted, bytes.saturating_sub(sections.bytes()))?, sections));
    beside(sections.clone())
        .filter(|(geometry, _)| geometry.ring_cells >= wanted.ring_cells.min(MIN_CELLS_BESIDE_DETAILS))
        .or_else(|| beside(sections.without(&Section::DETAILS)))
}

/// The largest ring up to the one `wanted` whose file takes no more than `bytes`.
fn within(wanted: Geometry, bytes: u64) -> Option<Geometry> {
    let halved = |larger: &Geometry| Some(Geometry { ring_cells: larger.ring_cells / 2, ..*larger });
    let sizes = std::iter::successors(Some(wanted), halved);
    sizes
        .take_while(|geometry| geometry.ring_cells >= MIN_DEFAULT_CELLS)
        .find(|geometry| geometry.file_bytes() <= bytes)
}

pub(super) struct Memory {
    driver: Arc<dyn Driver>,
    pub(super) file: Option<RingFile>,
    pub(super) region: Region,
    pub(super) control: Control,
    /// Set once no kernel can reach any of it. Until then, dropping it leaks it.
    unreachable: AtomicBool,
    /// A module that could not be detached leads here, so it is leaked in any case.
    pinned: AtomicBool,
}

impl Memory {
    /// Puts the ring in a file in `folder` or, with a notice that says why not, in memory of the process's own. It
    /// sets the sizes in `header` to what the ring got.
    pub(super) fn new(
        driver: &Arc<dyn Driver>,
        header: &mut FileHeader,
        folder: &Path,
        size: Size,
    ) -> Result<(Memory, Option<String>), Error> {
        // SAFETY: `drop` unregisters the region before it is unmapped, or leaks it.
        let register = |region: &Region| unsafe { driver.register(region.as_ptr(), region.bytes() as usize) };
        let bytes = header.bytes();
        let in_file = create_file(folder, header, size).and_then(|(in_file, file, region)| {
            let base = register(&region).map_err(|error| {
                file.remove();
                format!("the driver can only map files that are in a tmpfs: {}", error.words)
            })?;
            *header = in_file;
            Ok((Some(file), region, base))
        });
        let notice = in_file.as_ref().err().map(|why| {
            format!("no ring file in {} ({why}), so a kill will lose the log: set GPULOG_DIR", folder.display())
        });
        let (file, region, base) = in_file.or_else(|_| {
            let region = Region::anonymous(bytes).map_err(|error| {
                Error::new(ErrorKind::Io, format!("no memory for a ring of {bytes} bytes: {error}"))
            })?;
            let base = register(&region).map_err(|error| error.while_trying_to("map its ring for the device"))?;
            Ok::<_, Error>((None, region, base))
        })?;
        header.write(&region);
        let control = Control::new(Arc::clone(driver), header, base).map_err(|error| {
            // SAFETY: no kernel knows of it.
            unsafe { driver.unregister(region.as_ptr()) };
            file.iter().for_each(RingFile::remove);
            error.while_trying_to("allocate its counters on the device")
        })?;
        let memory = Memory {
            driver: Arc::clone(driver),
            file,
            region,
            control,
            unreachable: AtomicBool::new(false),
            pinned: AtomicBool::new(false),
        };
        Ok((memory, notice))
    }

    pub(super) fn pin(&self) {
        self.pinned.store(true, Relaxed);
    }

    /// # Safety
    /// No kernel may run that can reach it, now or later.
    pub(super) unsafe fn release(&self) {
        self.unreachable.store(true, Relaxed);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if *self.unreachable.get_mut() && !*self.pinned.get_mut() {
            // SAFETY: the promise of `release`.
            unsafe {
                self.control.free();
                self.driver.unregister(self.region.as_ptr());
            }
        } else {
            std::mem::forget((self.region.clone(), Arc::clone(&self.driver)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn eight_default_rings_each_leave_half_of_dockers_64_mib() {
        let mut free = 64 << 20;
        let take = |_| {
            let geometry = within(Geometry::with_ring(1 << 20), free / 2)?;
            free -= geometry.file_bytes();
            Some(geometry.ring_cells * 16 / 1_024)
        };
        let kib: Vec<_> = (0..8).map(take).collect();
        assert_eq!(kib, [Some(16_384), Some(16_384), Some(8_192), Some(4_096), Some(512), None, None, None]);
    }

    #[test]
    fn the_details_of_launches_give_way_to_a_ring_of_1_mib() {
        let (wanted, all) = (Geometry::with_ring(1 << 20), Directory::of(Section::DETAILS));
        let sizes_in = |bytes| shrunk(wanted, &all, bytes).map(|(ring, sections)| (ring.ring_cells, sections.bytes()));
        let least = Geometry::with_ring(MIN_CELLS_BESIDE_DETAILS).file_bytes() + all.bytes();
        assert_eq!(sizes_in(1 << 30), Some((1 << 20, all.bytes())));
        assert_eq!(sizes_in(least), Some((MIN_CELLS_BESIDE_DETAILS, all.bytes())));
        assert_eq!(sizes_in(least - 1), Some((512 << 10, 0)));
        assert_eq!(sizes_in(1 << 10), None);
    }
}
