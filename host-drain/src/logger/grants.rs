//! Whether writers may take their space from a grant. A module of the first release knows none, and would claim the
//! same cells again.

use super::core::Core;
use super::life::KERNEL_TIMEOUT;
use crate::driver::DriverError;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_protocol::FIRST_WIRE_VERSION;
use gpulog_protocol::control::STALL;
use std::time::Duration;

/// Each of two waits during which writers are held. Together they are half of what a writer waits.
const HELD_TIMEOUT: Duration = Duration::from_nanos(STALL / 4);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Grants {
    /// No writer can reach the ring yet.
    Undecided,
    Allowed,
    /// For good.
    Forbidden,
}

impl Core {
    /// Before a writer of this wire version can reach the ring.
    pub(super) fn prepare_for_writers(&self, version: u32) -> Result<(), Error> {
        let refused = |error| self.refusal("attach the module", error);
        let mut grants = self.grants.lock();
        *grants = match (*grants, version) {
            (Grants::Undecided, FIRST_WIRE_VERSION) => Grants::Forbidden,
            (Grants::Undecided, _) => self.memory.control.start_grants().map(|()| Grants::Allowed).map_err(refused)?,
            (Grants::Allowed, FIRST_WIRE_VERSION) => match self.end_grants() {
                Some(ended) => ended.map(|()| Grants::Forbidden).map_err(refused)?,
                None => {
                    let text = "a module of gpulog's first release can join newer ones only while no kernel runs: \
                                attach it first or between launches, or build it again";
                    return Err(Error::new(ErrorKind::Module, text).of(&self.file.origin));
                }
            },
            (unchanged, _) => unchanged,
        };
        Ok(())
    }

    /// `None` if kernels run. The host has no atomics on the device, so it needs a moment in which no writer claims.
    fn end_grants(&self) -> Option<Result<(), DriverError>> {
        // First, so that no kernel is held but one that another thread launches meanwhile.
        if let Err(error) = self.wait_idle_within(KERNEL_TIMEOUT)? {
            return Some(Err(error));
        }
        let (control, attached) = (&self.memory.control, self.attached.lock());
        let while_held = || {
            // A kernel from before the hold can start a grant, which one from after it has not seen when it looked.
            for _ in 0..2 {
                if let Err(error) = self.wait_idle_within(HELD_TIMEOUT)? {
                    return Some(Err(error));
                }
            }
            Some(control.end_grant())
        };
        let ended = control.hold_grant().map_or_else(|error| Some(Err(error)), |()| while_held());
        let resumed = if ended == Some(Ok(())) { Ok(()) } else { control.allow_grants() };
        let resumed = resumed.and(control.set_usual(attached.modules.filter()));
        ended.map(|ended| ended.and(resumed))
    }
}
