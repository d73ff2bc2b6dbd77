//! Keeping the evidence of a fault or a hang: the report of a time limit, and the ring saved to disk.

use super::{Core, Logger};
use crate::drain::Ending;
use crate::error::{Error, ErrorKind};
use crate::postmortem::{Postmortem, unusable};
use gpulog_protocol::file;
use parking_lot::Mutex;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

#[derive(Debug)]
pub(super) struct Evidence {
    /// The folder to save the ring in.
    folder: Option<PathBuf>,
    /// How the ring stood when it was last saved, and where that went. A GPU's fault is returned again and again.
    saved: Mutex<Option<([u64; 4], Option<PathBuf>)>>,
    /// Whether the last synchronize ran out of time. Its error names the ring file, which must then stay.
    pub(super) timed_out: AtomicBool,
}

impl Evidence {
    /// Makes the folder now: the moment of a fault is too late to learn that it can't be had.
    pub(super) fn new(folder: Option<PathBuf>) -> Result<Evidence, Error> {
        let make = |folder: PathBuf| {
            fs::create_dir_all(&folder).and_then(|()| std::path::absolute(&folder)).map_err(|why| {
                Error::new(ErrorKind::Setting, format!("gpulog can't save the log in {folder:?} (GPULOG_SAVE): {why}"))
            })
        };
        Ok(Evidence { folder: folder.map(make).transpose()?, saved: Mutex::new(None), timed_out: false.into() })
    }
}

impl Core {
    fn ring_path(&self) -> Option<&Path> {
        self.memory.file.as_ref().map(|file| file.path())
    }

    /// Saves the ring if that was asked for, and returns the file. A `Logger` has one, which each save brings up to date.
    pub(super) fn save(&self) -> Option<PathBuf> {
        let (folder, origin, region) = (self.evidence.folder.as_ref()?, &self.file.origin, &self.memory.region);
        let mut saved = self.evidence.saved.lock();
        let [position, state, fault, freed] =
            [file::POSITION, file::STATE, file::FAULT, file::SLOTS_FREED].map(|word| region.get(word));
        let stand = [position, state, fault, freed];
        if let Some((_, path)) = saved.as_ref().filter(|(then, _)| *then == stand && state == file::STATE_FAULTED) {
            return path.clone();
        }
        let name = format!("gpulog-{}-{}-{}", origin.host.replace('/', "_"), origin.pid, self.file.created);
        let (path, partial) = (folder.join(format!("{name}.rec")), folder.join(format!("{name}.partial")));
        let result = Postmortem::of_region(region, self.ring_path())
            .and_then(|ring| ring.save(&partial))
            .and_then(|()| fs::rename(&partial, &path).map_err(|why| unusable(&path, why)));
        if let Err(error) = &result {
            self.drain.lock().notice(format!("the log was not saved: {error}"));
        }
        saved.insert((stand, result.ok().map(|()| path))).1.clone()
    }

    /// After a trap or a fault, saves the ring and has `error` name that file.
    pub(super) fn save_for(&self, mut error: Error) -> Error {
        let stopped = self.drain.lock().has_stopped();
        if let Some(path) = stopped.then(|| self.save()).flatten() {
            error.details_mut().kept_file = Some(path);
        }
        error
    }
}

impl Logger {
    /// The error of a wait for kernels that ran out after `limit`. It makes no driver call: one could block.
    #[doc(hidden)]
    pub fn timed_out(&self, limit: Duration) -> Error {
        let core = &self.core;
        if let Err(error) = core.usable() {
            return error;
        }
        core.evidence.timed_out.store(true, Relaxed);
        core.read_what_is_there(0);
        let failure = core.drain.lock().collect_errors(&Ending { keep: true, ..Ending::default() });
        let report = Postmortem::of_region(&core.memory.region, core.ring_path()).and_then(|ring| ring.whereabouts());
        let report = report.map_or_else(|error| error.to_string(), |report| report.to_string());
        let mut error = Error::new(ErrorKind::Timeout, format!("the kernels did not end within {limit:?}\n{report}"));
        let details = error.details_mut();
        details.others = failure.iter().flat_map(|first| [first].into_iter().chain(first.others())).cloned().collect();
        details.kept_file = core.save().or_else(|| core.ring_path().map(Path::to_owned));
        core.flush_outputs();
        error
    }
}
