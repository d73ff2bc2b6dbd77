//! A program's share in a device's `Logger`.

use super::devices::{self, Device, DeviceId};
use super::units;
use crate::delivery::outlet::{Consumer, Outlet};
use crate::delivery::sink::{Sink, SinkOutput};
use crate::driver::Driver;
use crate::logger::builder::Builder;
use crate::logger::core::Core;
use crate::logger::options::Options;
use crate::logger::{Logger, Waited};
use gpulog_log::model::error::Error;
use std::sync::Arc;

enum Share {
    /// The CPU has no modules, so each program gets a `Logger` of its own.
    Cpu(Logger),
    Gpu(Arc<Device>),
}

/// Dropping a device's last lease ends its `Logger`. Dropping any other flushes, and ends only its own sinks.
pub struct Lease {
    share: Share,
    sinks: Vec<Arc<Outlet>>,
}

impl Lease {
    /// A new `Logger` for the CPU.
    pub fn on_cpu(options: &Options) -> Result<Lease, Error> {
        Ok(Lease { share: Share::Cpu(Builder::with_options(options.clone()).cpu()?), sinks: Vec::new() })
    }

    /// The `Logger` of a device. If it has none, one is made over the driver that `connect` returns.
    pub fn on_gpu(
        id: DeviceId,
        options: &Options,
        connect: impl FnOnce() -> Result<Arc<dyn Driver>, Error>,
    ) -> Result<Lease, Error> {
        Ok(Lease { share: Share::Gpu(devices::acquire(id, options, connect)?), sinks: Vec::new() })
    }

    /// The `Logger`.
    pub fn core(&self) -> &Core {
        match &self.share {
            Share::Cpu(logger) => &logger.core,
            Share::Gpu(device) => &device.core,
        }
    }

    /// Gives `sink` every event until this lease ends, behind the notices given so far.
    pub fn add_sink(&mut self, sink: impl Sink) -> Result<(), Error> {
        self.core().usable()?;
        let outlet = self.core().add_output(Consumer::Sink("a sink"), Box::new(SinkOutput(sink)))?;
        self.sinks.push(outlet);
        Ok(())
    }

    /// Attaches the units that were loaded before the `Logger` was made, or could not attach themselves.
    pub fn attach_units(&self) {
        if let Share::Gpu(device) = &self.share {
            units::attach_all(device);
        }
    }

    /// As [`Core::conclude`]. It also attaches those units, and says that their kernels may have run unheard.
    pub fn conclude(&self, waited: Waited) -> Result<(), Error> {
        if let Share::Gpu(device) = &self.share
            && waited.error().is_none()
            && units::attach_deferred(device)
        {
            device.core.notice(
                "kernels that were loaded after the Logger was made have printed nothing so far: \
                 call its attach() once they are loaded",
            );
        }
        self.core().conclude(waited)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Share::Gpu(device) = &self.share else { return };
        if device.core.is_forked() {
            return;
        }
        match devices::release(device) {
            Some(logger) => {
                if units::left_loaded(device) {
                    // Their links still lead here, and a later destructor may launch their kernels.
                    device.core.pin_memory();
                }
                drop(logger);
            }
            None => {
                let _ = device.core.flush();
                self.sinks.iter().for_each(|sink| device.core.remove_sink(sink));
            }
        }
    }
}
