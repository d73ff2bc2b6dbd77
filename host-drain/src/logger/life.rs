//! The stages of a `Logger`'s life. It only ever moves down this list.

use gpulog_log::model::error::Error;
use std::time::Duration;

/// How long an end waits for kernels,
pub(super) const KERNEL_TIMEOUT: Duration = Duration::from_secs(5);
/// and for those that have outlasted a wait already, or belong to a program that knows nothing of gpulog.
pub(super) const HUNG_KERNEL_TIMEOUT: Duration = Duration::from_millis(100);

/// What becomes of a message in each stage is said beside it.
#[derive(Debug)]
pub(super) enum Life {
    /// It is delivered or counted.
    Open,
    /// The same. The process has called `exit`, and all that was printed until then is out, but a static destructor
    /// may launch more.
    Exiting {
        /// Whether a kernel outlasted the wait, which has then been said.
        kernel_runs: bool,
    },
    /// The same, for kernels that were launched already. No call is taken any more.
    Closing {
        /// The thread that does it.
        by: libc::pthread_t,
    },
    /// No kernel can reach the ring; or a notice has said that one may, and the file is kept for what that prints.
    Closed {
        /// What a wait that was under way gets.
        outcome: Result<(), Error>,
    },
}

pub(super) fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no precondition, and unlike the standard library's it works in any destructor.
    unsafe { libc::pthread_self() }
}

impl Life {
    pub(super) fn takes_work(&self) -> bool {
        matches!(self, Life::Open | Life::Exiting { .. })
    }

    /// Returns whether it was open.
    pub(super) fn begin_exiting(&mut self) -> bool {
        let was_open = matches!(self, Life::Open);
        if was_open {
            *self = Life::Exiting { kernel_runs: false };
        }
        was_open
    }

    pub(super) fn note_running_kernel(&mut self) {
        if let Life::Exiting { kernel_runs } = self {
            *kernel_runs = true;
        }
    }

    /// Returns the stage that it leaves, or `None` if another call has begun that.
    pub(super) fn begin_closing(&mut self) -> Option<Life> {
        self.takes_work().then(|| std::mem::replace(self, Life::Closing { by: this_thread() }))
    }

    pub(super) fn is_closing_on_another_thread(&self) -> bool {
        matches!(self, Life::Closing { by } if *by != this_thread())
    }
}
