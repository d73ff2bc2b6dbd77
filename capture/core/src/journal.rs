//! A file through which the processes of a run tell `gpulog run`, and each other, what they did.
//!
//! Each entry is a letter, some bytes and a zero. A process that outlives the run finds no file, and does without.

use gpulog_log::render::wording::escaped;
use gpulog_log::stderr;
use gpulog_process::files;
use gpulog_process::turn::Turn;
use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::OpenOptions;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// What a process has to say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Topic {
    /// It has reached the driver through the shim.
    UsedCuda = b'c',
    /// It has made this ring file.
    Ring = b'r',
    /// It has given this notice.
    Notice = b'n',
    /// The self-test found this GPU busy.
    Busy = b'b',
    /// The process with this ID has begun the run, by Python's `enable`.
    Program = b'p',
    /// The run has a watcher for hangs. Whoever adds this entry is the watcher, or starts it.
    Watcher = b'w',
    /// It wants the watcher to have this setting.
    Setting = b's',
    /// It has made this folder for core dumps. The first is the run's.
    Cores = b'd',
}

/// See the module.
#[derive(Clone, Debug)]
pub struct Journal(PathBuf);

/// A process may be stopped while it has the lock. After this long, a notice is rather given twice.
const LOCK_TIMEOUT: Duration = Duration::from_secs(1);

fn about(topic: Topic, journal: &[u8]) -> impl Iterator<Item = &OsStr> {
    journal.split(|&byte| byte == 0).filter_map(move |entry| entry.strip_prefix(&[topic as u8])).map(OsStr::from_bytes)
}

impl Journal {
    /// The one in this file, which exists while the run lasts.
    pub fn at(path: PathBuf) -> Journal {
        Journal(path)
    }

    /// Its file.
    pub fn path(&self) -> &Path {
        &self.0
    }

    pub(crate) fn is_writable(&self) -> bool {
        files::open(&self.0, OpenOptions::new().append(true)).is_ok()
    }

    /// Adds an entry. Returns `false` if it was there already.
    pub fn add(&self, topic: Topic, text: impl AsRef<OsStr>) -> bool {
        let add = || -> io::Result<bool> {
            let (mut file, mut journal) =
                (files::open(&self.0, OpenOptions::new().read(true).append(true))?, Vec::new());
            let _lock = files::sparing_stdio(|| Turn::within(&file, LOCK_TIMEOUT));
            file.read_to_end(&mut journal)?;
            let is_new = about(topic, &journal).all(|entry| entry != text.as_ref());
            if is_new {
                file.write_all(&[&[topic as u8], text.as_ref().as_bytes(), &[0]].concat())?;
            }
            Ok(is_new)
        };
        files::without_sigxfsz(add).unwrap_or(true)
    }

    /// Says on stderr, once for all processes of the run, why some kernels keep the vendor's functions.
    pub fn say_unchanged(&self, why: impl Display) {
        self.say(&format!("some kernels run unchanged, with the vendor's printf and assert: {why}"));
    }

    /// The same for any notice.
    pub fn say(&self, notice: &str) {
        if self.add(Topic::Notice, escaped(notice)) {
            stderr::say(notice);
        }
    }

    /// The entries on a topic, oldest first.
    pub fn read(&self, topic: Topic) -> Vec<PathBuf> {
        about(topic, &files::read(&self.0).unwrap_or_default()).map(PathBuf::from).collect()
    }
}
