//! Units: code with kernels that announces itself as it is loaded, such as a translation unit of CUDA C++. Each has a
//! link and a gate of its own on every device, and leaves with its shared object.

use super::devices::{self, Attachment, Device, Vendor};
use super::loader;
use crate::driver::Driver;
use crate::driver::modules::{Owner, Symbols};
use gpulog_log::model::error::Error;
use gpulog_process::fork::Inherited;
use std::any::Any;
use std::sync::{Arc, Weak};

/// A unit's own calls. They are made only while it is registered.
pub trait Unit: Any + Send + Sync {
    /// The GPUs that its kernels are for.
    fn vendor(&self) -> Vendor;

    /// The addresses of its link and its gate on this device; `None` if its runtime does not know them yet.
    fn locate(&self, driver: &dyn Driver) -> Result<Option<[u64; 2]>, Error>;
}

/// While anyone else holds this, the unit does not leave.
type Presence = Arc<dyn Any + Send + Sync>;

struct Entry {
    serial: u64,
    /// Where it was registered, which is within its shared object.
    address: usize,
    /// Its source, if it has said.
    file: Option<Arc<str>>,
    unit: Arc<dyn Unit>,
    /// With the process that made it: in a forked child, those who held the parent's are gone.
    presence: (u32, Presence),
}

struct Table {
    entries: Vec<Entry>,
    serials: u64,
}

static UNITS: Inherited<Table> = Inherited::new(Table { entries: Vec::new(), serials: 0 });

/// A unit whose code stays loaded while this lives.
pub struct Pinned {
    serial: u64,
    /// Where it was registered.
    pub address: usize,
    file: Option<Arc<str>>,
    /// Its calls.
    pub unit: Arc<dyn Unit>,
    presence: Presence,
}

impl Entry {
    fn pin(&mut self, pid: u32) -> Pinned {
        if self.presence.0 != pid {
            self.presence = (pid, Arc::new(()));
        }
        let (unit, presence) = (Arc::clone(&self.unit), Arc::clone(&self.presence.1));
        Pinned { serial: self.serial, address: self.address, file: self.file.clone(), unit, presence }
    }
}

/// Every unit, oldest first. Each is pinned only as it is reached, since one that leaves waits for its pins under the
/// loader's lock.
pub fn each() -> impl Iterator<Item = Pinned> {
    let (pid, mut last) = (std::process::id(), 0);
    std::iter::from_fn(move || {
        let pinned = UNITS.with(|table| {
            let next = table.entries.partition_point(|entry| entry.serial <= last);
            table.entries.get_mut(next).map(|entry| entry.pin(pid))
        });
        pinned.inspect(|pinned| last = pinned.serial)
    })
}

/// Registers a unit, and attaches it to the `Logger`s that are alive.
///
/// # Safety
/// Its code and its symbols must stay loaded until it is removed.
pub unsafe fn add(address: usize, file: Option<Arc<str>>, unit: Arc<dyn Unit>) {
    let pid = std::process::id();
    let pinned = UNITS.with(|table| {
        table.serials += 1;
        let mut entry = Entry { serial: table.serials, address, file, unit, presence: (pid, Arc::new(())) };
        let pinned = entry.pin(pid);
        table.entries.push(entry);
        pinned
    });
    for device in devices::open() {
        device.units.lock().retain(|_, attachment| *attachment != Attachment::Departed(address));
        attach(&pinned, &device);
    }
}

/// Undoes [`add`]. The unit's symbols may be gone already, so they are left as they are, and a kernel of its that
/// still runs goes on printing.
pub fn remove(address: usize) {
    let removed = UNITS.with(|table| table.entries.extract_if(.., |entry| entry.address == address).next());
    let Some(Entry { serial, presence: (pid, presence), .. }) = removed else { return };
    let pins: Weak<_> = Arc::downgrade(&presence);
    drop(presence);
    while pid == std::process::id() && pins.strong_count() != 0 {
        std::thread::yield_now();
    }
    for device in devices::all() {
        let mut units = device.units.lock();
        if units.remove(&serial) == Some(Attachment::Settled) {
            units.insert(serial, Attachment::Departed(address));
        }
    }
}

/// Returns whether that happened only now. Two threads may both do it, which does no harm.
fn attach(pinned: &Pinned, device: &Device) -> bool {
    let is_for_it = pinned.unit.vendor() == device.id.vendor && device.id.context.is_none();
    if !is_for_it || device.units.lock().get(&pinned.serial) == Some(&Attachment::Settled) {
        return false;
    }
    let attached: Result<(), Error> = match pinned.unit.locate(device.core.driver()) {
        // HIP, and CUDA with -rdc, register device code after the unit's own constructors have run.
        Ok(None) => {
            device.units.lock().entry(pinned.serial).or_insert(Attachment::Deferred);
            return false;
        }
        Ok(Some([link, gate])) => {
            let owner = Owner::Watched(Arc::downgrade(&pinned.presence));
            // SAFETY: the symbols are loaded until `remove` has seen the last of that presence.
            unsafe { device.core.attach_symbols(Symbols { link, gate, owner }) }
        }
        Err(error) => Err(error),
    };
    device.units.lock().insert(pinned.serial, Attachment::Settled);
    if let Some(error) = attached.as_ref().err().filter(|_| device.core.usable().is_ok()) {
        let words = error.driver_error().map_or(String::new(), |words| format!(": {words}"));
        let unit = pinned.file.as_ref().map_or("a translation unit".into(), |file| format!("the kernels of {file}"));
        device.core.notice(format!("{unit} will print nothing: {}{words}", error.text()));
    }
    attached.is_ok()
}

pub(super) fn attach_all(device: &Device) {
    each().for_each(|pinned| _ = attach(&pinned, device));
}

/// Tries again those whose runtime did not know them, and returns whether any is attached now.
pub(super) fn attach_deferred(device: &Device) -> bool {
    let is_deferred = |pinned: &Pinned| device.units.lock().get(&pinned.serial) == Some(&Attachment::Deferred);
    let has_any = device.units.lock().values().any(|&attachment| attachment == Attachment::Deferred);
    has_any && each().filter(is_deferred).filter(|pinned| attach(pinned, device)).count() != 0
}

/// Whether a unit has left while it was attached, and its code is still there. It saw the process begin to exit.
pub(super) fn left_loaded(device: &Device) -> bool {
    let attachments: Vec<Attachment> = device.units.lock().values().copied().collect();
    attachments.into_iter().any(|known| matches!(known, Attachment::Departed(address) if loader::is_loaded(address)))
}
