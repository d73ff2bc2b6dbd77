//! Observing PyTorch's operators, if a setting asks for that.

use crate::settings;
use gpulog_capture::journal::Journal;
use gpulog_capture::plan::Plan;
use gpulog_settings::{NANS, OPERATORS};
use gpulog_torch::Observer;

pub struct Torch {
    journal: &'static Journal,
    is_wanted: bool,
    observer: Option<&'static dyn Observer>,
}

impl Torch {
    /// `nans` is told of operators under `--nans`.
    pub fn new(plan: &'static Plan, nans: &'static dyn Observer) -> Torch {
        let flags = settings::flags(plan);
        let observer = flags.is_on(NANS).then_some(nans);
        Torch { journal: &plan.journal, is_wanted: flags.is_on(OPERATORS) || observer.is_some(), observer }
    }

    /// For when CUDA starts, which PyTorch has it do before its first operator on a GPU. If it is imported only after
    /// that, the next chance is when it allocates its first tensor.
    pub fn look(&self) {
        if self.is_wanted {
            let (observer, journal) = (self.observer, self.journal);
            gpulog_torch::observe(observer, move |why| {
                journal.say(&format!("--operators and --nans have no effect: {why}"))
            });
        }
    }
}
