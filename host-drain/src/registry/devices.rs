//! One `Logger` for each device. A module's link can lead to only one ring, so all who ask for a device share it.

use crate::driver::Driver;
use crate::logger::Logger;
use crate::logger::builder::Builder;
use crate::logger::core::Core;
use crate::logger::options::Options;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::model::settings::OnThrow;
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use std::collections::HashMap;
use std::sync::Arc;

/// Who made a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// It runs CUDA.
    Nvidia,
    /// It runs HIP.
    Amd,
}

/// What a `Logger` is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeviceId {
    /// Whose ordinal it is.
    pub vendor: Vendor,
    /// The GPU.
    pub ordinal: u32,
    /// The address of a context that the program created; `None` for the primary one, which a runtime uses.
    pub context: Option<usize>,
}

/// How a unit stands with a device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Attachment {
    /// Its runtime did not know its kernels yet.
    Deferred,
    /// It is attached, or a notice has said why not.
    Settled,
    /// It left while it was attached. Its code was at this address.
    Departed(usize),
}

/// A device's `Logger`, as others than its owner see it. Dropping this ends nothing.
pub(super) struct Device {
    pub(super) id: DeviceId,
    pub(super) core: Arc<Core>,
    /// By the unit's serial number.
    pub(super) units: Mutex<HashMap<u64, Attachment>>,
    options: Options,
}

impl Device {
    /// Says which of a later program's choices it can't have, since the `Logger` has been made with others.
    fn share_with(&self, later: &Options) -> Result<(), Error> {
        let shared = "this device has a Logger already, whose ring and settings are shared";
        let mut in_force = self.options.settings.clone();
        in_force.on_throw = Some(self.core.file.on_throw);
        in_force.when_full = Some(self.core.file.when_full);
        let mut ignored = in_force.conflicts_with(&later.settings);
        if ignored.contains(&gpulog_settings::ON_THROW.name) {
            return Err(Error::new(ErrorKind::Setting, format!("{shared}, and it has a different on_throw")));
        }
        if later.no_console && !self.options.no_console {
            ignored.push("console");
        }
        if !ignored.is_empty() {
            self.core
                .notice(format!("{shared}, so these settings of a later Logger are ignored: {}", ignored.join(", ")));
        }
        Ok(())
    }
}

struct Entry {
    device: Arc<Device>,
    logger: Logger,
    leases: usize,
}

static ENTRIES: PerProcess<Mutex<Vec<Entry>>> = PerProcess::new();
/// Held while a `Logger` is made, so that two threads don't both make one.
static MAKING: PerProcess<Mutex<()>> = PerProcess::new();

/// Those that have a `Logger`.
pub(super) fn all() -> Vec<Arc<Device>> {
    ENTRIES.get().lock().iter().map(|entry| Arc::clone(&entry.device)).collect()
}

/// Those of them that were not reset since.
pub(super) fn open() -> Vec<Arc<Device>> {
    let mut devices = all();
    devices.retain(|device| !device.core.driver.was_reset());
    devices
}

/// Takes a lease on a device. If it has no `Logger`, one is made, over the driver that `connect` returns.
pub(super) fn acquire(
    id: DeviceId,
    options: &Options,
    connect: impl FnOnce() -> Result<Arc<dyn Driver>, Error>,
) -> Result<Arc<Device>, Error> {
    let _making = MAKING.get().lock();
    if let Some(device) = open().into_iter().find(|device| device.id == id) {
        device.share_with(options)?;
        // Its last lease may have ended since it was listed.
        if let Some(entry) = ENTRIES.get().lock().iter_mut().find(|entry| Arc::ptr_eq(&entry.device, &device)) {
            entry.leases += 1;
            return Ok(device);
        }
    }
    let logger = Builder::with_options(options.clone()).with_driver(connect()?)?;
    if id.vendor == Vendor::Amd && logger.core.file.on_throw == OnThrow::Exit {
        let text = "on_throw is `exit`, and an AMD GPU can't end one thread of a wave: use `trap`";
        return Err(Error::new(ErrorKind::Setting, text));
    }
    let (core, options) = (Arc::clone(&logger.core), options.clone());
    let device = Arc::new(Device { id, core, units: Mutex::default(), options });
    ENTRIES.get().lock().push(Entry { device: Arc::clone(&device), logger, leases: 1 });
    Ok(device)
}

/// Gives a lease back. The last gets the `Logger`, to end it with no lock held.
pub(super) fn release(device: &Arc<Device>) -> Option<Logger> {
    let mut entries = ENTRIES.get().lock();
    let index = entries.iter().position(|entry| Arc::ptr_eq(&entry.device, device))?;
    entries[index].leases -= 1;
    (entries[index].leases == 0).then(|| entries.remove(index).logger)
}
