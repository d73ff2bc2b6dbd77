//! What a front end needs to hold the threads that have failed a captured assertion. None of it calls the driver.

use super::core::Core;
pub use crate::drain::failures::Exit;
use gpulog_log::model::error::Error;
use gpulog_protocol::control::{TALLIES, TALLY_BYTES};

impl Core {
    /// From now on a captured assertion is no error until the front end has decided on it.
    pub fn start_holding(&self, may_exit: bool) {
        self.drain.lock().start_holding(may_exit);
    }

    /// The oldest assertion that is not decided: its slot's sequence number, and its error with no trail.
    pub fn next_held(&self) -> Option<(u64, Error)> {
        self.drain.lock().next_held()
    }

    /// Decides that a slot's threads exit, or updates what is known of them. False once the holding has stopped.
    pub fn note_exit(&self, sequence: u64, exit: &Exit) -> bool {
        self.drain.lock().note_exit(sequence, exit)
    }

    /// Reports these slots, whose threads have exited, and frees them.
    pub fn report_exits(&self, sequences: &[u64]) -> Vec<Error> {
        // For what the threads have printed.
        self.drain_without_waiting();
        self.drain.lock().report_exits(sequences)
    }

    /// Every assertion that is not decided ends in a trap. So do the exits from the slot `stuck` on, whose context the
    /// front end is about to end: whatever fault comes next counts as their trap.
    pub fn stop_holding(&self, stuck: Option<u64>) {
        self.drain.lock().stop_holding(stuck);
    }

    /// Whether threads have failed with no slot, and no report has counted them.
    pub fn has_unlisted_failures(&self) -> bool {
        self.drain.lock().has_unlisted_failures()
    }

    /// The device address of a slot's tally.
    pub fn tally_address(&self, sequence: u64) -> u64 {
        self.control_address() + TALLIES + sequence % self.file.geometry.slots * TALLY_BYTES
    }

    /// Whether writers have been told to pass this slot by. Slots are freed in their order.
    pub fn is_slot_freed(&self, sequence: u64) -> bool {
        sequence < self.drain.lock().slots_freed()
    }
}
