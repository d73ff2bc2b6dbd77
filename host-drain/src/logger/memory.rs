//! The memory that kernels write to: getting it, and knowing when it may be given back.

use crate::driver::Driver;
use crate::driver::control::Control;
use crate::error::{Error, ErrorKind};
use crate::ring::file::RingFile;
use crate::ring::header::FileHeader;
use crate::ring::region::Region;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub(super) struct Memory {
    driver: Arc<dyn Driver>,
    pub(super) file: Option<RingFile>,
    pub(super) region: Region,
    pub(super) control: Control,
    /// Set once no kernel can reach any of it. Until then, dropping it leaks it.
    unreachable: AtomicBool,
}

impl Memory {
    /// Puts the ring in a file in `folder` or, with a notice that says why not, in memory of the process's own.
    pub(super) fn new(
        driver: &Arc<dyn Driver>,
        header: &FileHeader,
        folder: &Path,
    ) -> Result<(Memory, Option<String>), Error> {
        let bytes = header.geometry.file_bytes();
        // SAFETY: `drop` unregisters the region before it is unmapped, or leaks it.
        let register = |region: &Region| unsafe { driver.register(region.as_ptr(), bytes as usize) };
        let in_file = RingFile::create(folder, bytes).map_err(|error| error.to_string()).and_then(|(file, region)| {
            let base = register(&region).map_err(|error| {
                file.remove();
                format!("the driver takes only files in a tmpfs: {}", error.words)
            })?;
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
        Ok((Memory { driver: Arc::clone(driver), file, region, control, unreachable: AtomicBool::new(false) }, notice))
    }

    /// # Safety
    /// No kernel may run that can reach it, now or later.
    pub(super) unsafe fn release(&self) {
        self.unreachable.store(true, Relaxed);
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        if *self.unreachable.get_mut() {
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
