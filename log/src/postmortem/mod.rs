//! Reading a ring file or a recording from outside its `Logger`. No byte of either is trusted.
//!
//! In the order that data flows:
//! - `gzip`: a compressed file's contents.
//! - `source`: a ring's bytes, copied and never mapped. `liveness`: whether its process lives.
//! - `runs`: where the tags say that records are. `ring`: copies of the other parts. `replay`: those as events.
//! - `survey`: the first pass over a ring. `summary`: what that pass over either file found, and `verdict`: how that reads.
//! - `whereabouts`: each warp's last message. `follow`: the events of a live ring, as they come.
//! - `ranks`: several processes side by side, with their `hosts`' stacks. `pulse`: whether a live ring's streams move.
//! - `blame`: what a core dump adds to a ring. `threads`: asking a live process for its threads' stacks.
//!
//! Its free functions are for the `gpulog` command.

pub mod blame;
pub mod follow;
pub mod gzip;
pub mod hosts;
mod liveness;
pub mod pulse;
pub mod ranks;
mod replay;
mod ring;
mod runs;
mod source;
mod summary;
mod survey;
pub mod threads;
pub mod verdict;
pub mod whereabouts;

use crate::input::cut_in_header;
use crate::model::batch::{Batch, BatchExt};
use crate::model::error::{Error, ErrorExt, ErrorKind};
use crate::model::event::{Event, Lost};
use crate::model::origin::Origin;
use crate::model::skipped::Skipped;
use crate::model::state::State;
use crate::model::threads::Snapshot;
use crate::model::trail::Trail;
use crate::recording::{self, encoder::Encoder, layout, reader::Reader, writer::Writer};
use crate::render::wording::escaped;
use crate::ring::region::Region;
use gpulog_process::files;
use gpulog_protocol::file;
use replay::Replay;
use ring::Ring;
use source::Source;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use summary::Summary;

/// Reads a ring file or a recording, for example after a fault, a hang or a kill.
///
/// `Display` writes the *verdict*: the summary at the start of `gpulog dump`, which says how the process ended.
///
/// A `Postmortem` needs neither the original program nor a GPU. It never writes to the file, so the file may still be
/// in use.
///
/// ```no_run
/// # use gpulog_log::Postmortem;
/// let log = Postmortem::open("/dev/shm/gpulog-4711-0.ring")?;
/// println!("{log}\n{}", log.whereabouts()?);
/// for event in log.events() {
///     println!("{:?}", event?);
/// }
/// # Ok::<(), gpulog_log::Error>(())
/// ```
#[derive(Debug)]
pub struct Postmortem {
    path: PathBuf,
    body: Body,
    summary: Summary,
}

#[derive(Debug)]
enum Body {
    Ring(Arc<Ring>),
    /// With its length when it was opened.
    Recording(Arc<File>, u64),
}

/// Says why the file at `path` can't be read or written.
pub fn unusable(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Io, escaped(&format!("{}: {why}", path.display())))
}

/// Opens a log, which may be compressed, and returns whether it is a ring file.
fn identify(path: &Path) -> io::Result<(File, bool)> {
    // First, since opening a named pipe would wait for its writer.
    let kind = fs::metadata(path)?.file_type();
    if !kind.is_file() {
        let what = if kind.is_dir() { "a folder" } else { "a pipe, a socket or a device" };
        return Err(io::Error::other(format!("this is {what}, not a ring file or a recording")));
    }
    let opened = files::open_with(|| File::open(path))?;
    let magic = gzip::start_of(&opened, 8)?;
    let is_ring = file::MAGIC.to_le_bytes().starts_with(&magic);
    match magic.len() {
        0 if opened.metadata()?.len() == 0 => Err(io::Error::other("the file is empty")),
        _ if !is_ring && !layout::MAGIC.starts_with(&magic) => {
            Err(io::Error::other("this is not a gpulog ring file or recording"))
        }
        8 => Ok((opened, is_ring)),
        _ => Err(cut_in_header()),
    }
}

/// The same, with the log's contents.
fn open_log(path: &Path) -> io::Result<(Arc<File>, bool)> {
    let (opened, is_ring) = identify(path)?;
    Ok((Arc::new(gzip::contents_of(opened)?.file), is_ring))
}

impl Postmortem {
    /// Opens a ring file or a recording, and reads through it once. The file may be compressed with gzip.
    ///
    /// A damaged or truncated file is not an error: the missing messages are reported as losses. Parts that a newer
    /// gpulog added to the format are not an error either. They are skipped, and both the verdict and a final notice
    /// among the events say so.
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if the file cannot be read, is not a gpulog log, has a newer format version, or has no usable
    /// header.
    pub fn open(path: impl AsRef<Path>) -> Result<Postmortem, Error> {
        open_with_progress(path.as_ref(), &mut |_| {})
    }

    fn of_ring(path: &Path, source: Source, progress: &mut dyn FnMut(u64)) -> io::Result<Postmortem> {
        let (ring, summary) = survey::survey(source, progress)?;
        Ok(Postmortem { path: path.to_owned(), body: Body::Ring(ring), summary })
    }

    /// Returns the path of the file.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Returns the program, the process and the device that the log comes from.
    pub fn origin(&self) -> &Origin {
        &self.summary.origin
    }

    /// Returns the time at which the `Logger` started.
    pub fn started(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_nanos(self.summary.created)
    }

    /// Returns the state of the process. For a ring that was saved as a recording, this is the state at the time of
    /// saving.
    pub fn state(&self) -> State {
        self.summary.state
    }

    /// Returns the kernel errors, oldest first. If there are more than 256, returns only the last 256.
    ///
    /// The errors' counts of failed threads may be lower bounds.
    pub fn errors(&self) -> &[Error] {
        &self.summary.errors
    }

    /// Returns the names of the kernels that started most recently, newest first and without duplicates.
    ///
    /// The list has only kernels that use `#[kernel]` or `GPULOG_KERNEL()`.
    pub fn last_kernels(&self) -> &[String] {
        &self.summary.last_kernels
    }

    /// Returns the number of messages in the file.
    pub fn messages(&self) -> u64 {
        self.summary.messages
    }

    /// Returns the number of older messages that the ring no longer holds, whether or not they were delivered.
    ///
    /// The number is a lower bound, but it is zero only if no message was overwritten.
    pub fn overwritten(&self) -> u64 {
        self.summary.overwritten
    }

    /// Returns the counts of lost messages, with one total for each cause.
    pub fn losses(&self) -> &[Lost] {
        &self.summary.losses
    }

    /// Returns the file's events in order, including the messages that the program already delivered.
    ///
    /// If reading fails, the iterator yields the error and then ends.
    pub fn events(&self) -> impl Iterator<Item = Result<Event, Error>> + Send + use<> {
        let mut batches = self.batches();
        let mut rest_of_batch: Option<Batch> = None;
        std::iter::from_fn(move || {
            let batch = match rest_of_batch.take().map(Ok).or_else(|| batches.next())? {
                Ok(batch) => batch,
                Err(error) => return Some(Err(error)),
            };
            let (event, rest) = batch.split_first();
            rest_of_batch = rest;
            Some(Ok(event))
        })
    }

    /// Returns the same events as [`events`](Self::events), in batches.
    ///
    /// Batches are the fastest way to read a file. Memory use does not grow with the size of the file.
    pub fn batches(&self) -> impl Iterator<Item = Result<Batch, Error>> + Send + use<> {
        self.batches_ending_with(self.summary.notices_of_unknown_parts())
    }

    fn batches_ending_with(&self, notices: Vec<String>) -> impl Iterator<Item = Result<Batch, Error>> + Send + use<> {
        let mut next: Box<dyn FnMut() -> io::Result<Option<Event>> + Send> = match &self.body {
            Body::Ring(ring) => {
                let mut replay = Replay::new(Arc::clone(ring));
                Box::new(move || replay.as_mut().map_err(|error| io::Error::from(error.kind()))?.next())
            }
            Body::Recording(file, length) => {
                let mut reader = Reader::new(Arc::clone(file), *length);
                Box::new(move || reader.next())
            }
        };
        let mut closing = self.summary.closing.clone().into_iter().chain(notices.into_iter().map(Event::Notice));
        let (path, mut has_failed) = (self.path.clone(), false);
        std::iter::from_fn(move || {
            if has_failed {
                return None;
            }
            match next() {
                Ok(event) => event.or_else(|| closing.next()).map(|first| Ok(Batch { first })),
                Err(why) => {
                    has_failed = true;
                    Some(Err(unusable(&path, why)))
                }
            }
        })
    }

    /// Writes the whole log to a new recording at `path`. A recording can be stored on any disk, and is smaller than a
    /// ring file.
    ///
    /// The copy omits any parts that this version of gpulog skipped. The copy lists the omitted parts, and readers of
    /// the copy report them.
    ///
    /// # Errors
    /// [`ErrorKind::Io`] if the file cannot be written or already exists. An existing file is not changed.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let path = path.as_ref();
        let file = recording::path::create(path).map_err(|why| unusable(path, why))?;
        let write = || {
            let Summary { origin, created, trail, has_replays, last_words_frames, .. } = &self.summary;
            let mut writer = Writer::start(file, Encoder::new(origin, *created))?;
            // The ending names the unknown parts, from which each reader makes its own notice.
            for batch in self.batches_ending_with(Vec::new()) {
                writer.write(&batch.map_err(io::Error::other)?)?;
            }
            writer.encoder.set_trail(trail.as_ref());
            if *has_replays {
                writer.encoder.set_starts(&self.summary.starts);
            }
            if !last_words_frames.is_empty() {
                writer.encoder.set_last_words(last_words_frames);
            }
            writer.encoder.set_threads(&self.summary.threads);
            writer.end(self.summary.state, self.summary.ending())?;
            writer.sync()
        };
        write().map_err(|why| {
            let _ = fs::remove_file(path);
            unusable(path, why)
        })
    }
}

/// [`Postmortem::open`], telling `progress` how many bytes it has read.
pub fn open_with_progress(path: &Path, progress: &mut dyn FnMut(u64)) -> Result<Postmortem, Error> {
    let mut open = || -> io::Result<Postmortem> {
        let (opened, is_ring) = identify(path)?;
        let contents = gzip::contents_of(opened)?;
        let file = Arc::new(contents.file);
        let mut log = if is_ring {
            Postmortem::of_ring(path, Source::File(Arc::clone(&file)), progress)?
        } else {
            let (summary, length) = Summary::of_recording(&file, progress)?;
            Postmortem { path: path.to_owned(), body: Body::Recording(Arc::clone(&file), length), summary }
        };
        log.summary.incomplete |= contents.is_cut;
        log.summary.may_be_copy = may_be_copy(&file, &log);
        Ok(log)
    };
    open().map_err(|why| unusable(path, why))
}

/// [`Postmortem::open`] for the ring of a `Logger` of this process, which may have no file.
pub fn of_region(region: &Region, path: Option<&Path>) -> Result<Postmortem, Error> {
    let path = path.unwrap_or(Path::new("the ring"));
    Postmortem::of_ring(path, Source::Memory(region.clone()), &mut |_| {}).map_err(|why| unusable(path, why))
}

/// Saves it in `folder`, in place of any earlier copy of the same ring, and returns that file.
pub fn save_in(log: &Postmortem, folder: &Path) -> Result<PathBuf, Error> {
    let Summary { origin, created, .. } = &log.summary;
    let name = format!("gpulog-{}-{}-{created}", origin.host.replace('/', "_"), origin.pid);
    // The ring's own process and its watcher may both be saving it.
    let partial = folder.join(format!("{name}.{}.partial", std::process::id()));
    let path = folder.join(format!("{name}.rec"));
    log.save(&partial)?;
    fs::rename(&partial, &path).map_err(|why| unusable(&path, why))?;
    Ok(path)
}

/// Whether the file is younger than its `Logger`'s own would be, or is on another machine.
fn may_be_copy(file: &File, log: &Postmortem) -> bool {
    /// A `Logger` makes its files just after it has noted its start.
    const STARTING: Duration = Duration::from_secs(1);
    let Ok(metadata) = file.metadata() else { return true };
    let is_unpacked = metadata.nlink() == 0;
    let is_younger = metadata.created().is_ok_and(|made| made > log.started() + STARTING);
    is_unpacked || is_younger || gethostname::gethostname() != *log.origin().host
}

/// Whether a file opens as a ring file or a recording does.
pub fn is_log(path: &Path) -> bool {
    identify(path).is_ok()
}

/// When a ring file was made, from its header alone.
pub fn ring_started(path: &Path) -> Option<u64> {
    let (log, true) = open_log(path).ok()? else { return None };
    Some(ring::read_words(&Source::File(log)).ok()?.get(file::CREATED))
}

/// Whether it is a ring file, and not a recording.
pub fn is_ring(log: &Postmortem) -> bool {
    matches!(log.body, Body::Ring(_))
}

/// Whether a `Logger` still had this very file open.
pub fn is_in_use(log: &Postmortem) -> bool {
    log.summary.in_use
}

/// The errors that its `Logger` did not live to report.
pub fn unseen_errors(log: &Postmortem) -> impl Iterator<Item = &Error> {
    log.errors().iter().filter(|error| log.summary.unseen_failure && !error.has_exited())
}

/// The error that has stopped its kernels, if any has. An assertion whose threads have exited has not.
pub fn stopping_error(log: &Postmortem) -> Option<&Error> {
    log.errors().iter().find(|error| !error.has_exited())
}

/// How many of its messages the program may not have written out.
pub fn unwritten(log: &Postmortem) -> u64 {
    log.summary.unwritten
}

/// The parts of it that this gpulog does not know, and that a saved copy therefore lacks; `None` if there are none.
pub fn skipped(log: &Postmortem) -> Option<&Skipped> {
    Some(&log.summary.skipped).filter(|skipped| !skipped.is_empty())
}

/// Where its process's threads stood when they were last asked for. Each call unpacks them, and opens no other file.
pub fn snapshot(log: &Postmortem) -> Option<Snapshot> {
    recording::snapshot::unpack(&log.summary.threads)
}

/// Whether `--nans` has found a NaN in its process.
pub fn has_nan(log: &Postmortem) -> bool {
    log.summary.nan.is_some()
}

/// Its latest launches, if it is of `gpulog run`.
pub fn trail(log: &Postmortem) -> Option<&Trail> {
    log.summary.trail.as_deref()
}
