//! What a `Logger` remembers of the evidence that it has kept.

use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_process::sync::Mutex;
use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

#[derive(Debug)]
pub(super) struct Evidence {
    /// The folder to save the ring in.
    pub(super) folder: Option<PathBuf>,
    /// The last save. A GPU's fault is returned again and again.
    pub(super) saved: Mutex<Option<Saved>>,
    /// Whether the last synchronize ran out of time.
    pub(super) timed_out: AtomicBool,
    /// Whether someone else decides if the ring file is worth keeping.
    pub(super) is_left_to_others: AtomicBool,
}

#[derive(Debug)]
pub(super) struct Saved {
    /// The header's words that change when there is more to save.
    pub(super) header: [u64; 4],
    /// `None` if it failed.
    pub(super) path: Option<PathBuf>,
}

impl Evidence {
    /// Makes the folder now: the moment of a fault is too late to learn that it can't be had.
    pub(super) fn new(folder: Option<PathBuf>) -> Result<Evidence, Error> {
        let make = |folder: PathBuf| {
            fs::create_dir_all(&folder).and_then(|()| std::path::absolute(&folder)).map_err(|why| {
                Error::new(ErrorKind::Setting, format!("gpulog can't save the log in {folder:?} (GPULOG_SAVE): {why}"))
            })
        };
        Ok(Evidence {
            folder: folder.map(make).transpose()?,
            saved: Mutex::default(),
            timed_out: AtomicBool::new(false),
            is_left_to_others: AtomicBool::new(false),
        })
    }

    pub(super) fn note_wait_ended(&self) {
        self.timed_out.store(false, Relaxed);
    }

    /// Whether the last synchronize ran out of time. Its error names the ring file, which must then stay.
    pub(super) fn names_the_ring(&self) -> bool {
        self.timed_out.load(Relaxed)
    }
}
