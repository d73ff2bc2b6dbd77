//! The host's side of `capture/writer/hold.hpp`: memory through which the threads that have failed an assertion ask
//! whether they may go on, and copy what the host wants. Only [`Mailbox::new`] calls the driver.

use gpulog_cuda::{self as cuda, DevicePtr};
use gpulog_host::driver::DriverError;
use gpulog_host::driver::cuda::CudaDriver;
use gpulog_log::ring::region::{Memory, Region};
use gpulog_log::{Error, ErrorExt, ErrorKind};
use gpulog_process::stopwatch::Stopwatch;
use gpulog_protocol::capture::*;
use gpulog_protocol::record::CELL_BYTES;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::thread;
use std::time::Duration;

/// One lane fills the buffer in some milliseconds, but another process may have the GPU for seconds. After this long the
/// warp has given up itself.
const LONGEST_COPY: Duration = Duration::from_nanos(LONGEST_HOLD);
const PAUSE: Duration = Duration::from_micros(20);

/// See the module. It serves one context, and one thread of the host.
pub struct Mailbox {
    region: Region,
    /// Where kernels find it.
    address: u64,
    /// A copy was given up on, and may still be made. So no other can be asked for.
    is_broken: AtomicBool,
    /// Whether the context has ended, so that no copy will be made.
    is_over: Box<dyn Fn() -> bool + Send + Sync>,
}

impl fmt::Debug for Mailbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Mailbox").field("address", &self.address).finish_non_exhaustive()
    }
}

/// Threads wait for an answer. Their launches can't end before it.
#[derive(Clone, Copy, Debug)]
pub struct Question {
    tickets: u64,
    /// On the device's clock. All that those threads have printed is older.
    pub asked_at: u64,
}

/// What the threads that wait are to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    /// Fill in their error slot or, once they have, exit.
    GoOn,
    /// End the launch as they would without a mailbox. This holds for all later threads too.
    Trap,
}

/// The warp has not made a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unanswered;

impl Mailbox {
    /// Makes one that the driver's context can reach. `is_over` says whether that context has ended.
    ///
    /// # Safety
    /// Once a kernel knows its address, it must not be dropped before that context has ended.
    pub unsafe fn new(
        driver: &CudaDriver,
        is_over: impl Fn() -> bool + Send + Sync + 'static,
    ) -> Result<Mailbox, Error> {
        let region = Region::anonymous(MAIL_BUFFER + MAIL_BUFFER_BYTES)
            .map_err(|error| Error::new(ErrorKind::Io, format!("no memory for a mailbox: {error}")))?;
        let register = || {
            // SAFETY: the caller keeps the memory mapped for as long as a kernel can use it.
            unsafe { cuda::register_host_memory(region.as_ptr(), region.bytes() as usize) }?;
            cuda::device_address_of(region.as_ptr())
        };
        let registered = driver.enter(register).and_then(|address| address.map_err(DriverError::from));
        let DevicePtr(address) = registered.map_err(|error| error.while_trying_to("map a mailbox for the device"))?;
        Ok(Mailbox { region, address, is_broken: AtomicBool::new(false), is_over: Box::new(is_over) })
    }

    /// Where kernels find it.
    pub fn address(&self) -> u64 {
        self.address
    }

    /// The question that is open, if any is.
    pub fn question(&self) -> Option<Question> {
        // Acquires the time, and the error slots of the threads that wait.
        let tickets = self.region.load(MAIL_ASKED, Acquire);
        let is_open = tickets > self.region.get(MAIL_ANSWERED);
        is_open.then(|| Question { tickets, asked_at: self.region.get(MAIL_ASKED_AT) })
    }

    /// Releases the threads.
    pub fn answer(&self, question: Question, answer: Answer) {
        match answer {
            Answer::GoOn => self.region.store(MAIL_ANSWERED, question.tickets, Release),
            Answer::Trap => self.close(),
        }
    }

    /// Gives [`Answer::Trap`], whether or not a question is open.
    pub fn close(&self) {
        self.region.store(MAIL_ANSWERED, ANSWER_TRAP, Release);
    }

    fn copy(&self, from: u64, to: u64, bytes: u64) -> Result<(), Unanswered> {
        if self.is_broken.load(Relaxed) {
            return Err(Unanswered);
        }
        self.region.set(MAIL_COPY_FROM, from);
        self.region.set(MAIL_COPY_TO, to);
        self.region.store(MAIL_COPY_BYTES, bytes, Release);
        let mut waited = Stopwatch::start();
        // Acquires the bytes.
        while self.region.load(MAIL_COPY_BYTES, Acquire) != 0 {
            if waited.elapsed() >= LONGEST_COPY || (self.is_over)() {
                self.is_broken.store(true, Relaxed);
                return Err(Unanswered);
            }
            thread::sleep(PAUSE);
        }
        Ok(())
    }

    /// Fills a first part of `into` from device memory, and returns its length. A question must be open, and the GPU
    /// must be able to read the range, or else the context ends with an illegal address.
    pub fn read_some(&self, address: u64, into: &mut [u8]) -> Result<usize, Unanswered> {
        let bytes = first_piece(address, into.len() as u64);
        self.copy(address, self.address + MAIL_BUFFER, bytes)?;
        into[..bytes as usize].copy_from_slice(&self.region.copy(MAIL_BUFFER, bytes));
        Ok(bytes as usize)
    }

    /// Reads an aligned word of gpulog's own device memory, which other warps may be changing.
    pub fn read_word(&self, address: u64) -> Result<u64, Unanswered> {
        // A whole cell, since single bytes could be of different values.
        self.copy(address - address % CELL_BYTES, self.address + MAIL_BUFFER, CELL_BYTES)?;
        Ok(self.region.get(MAIL_BUFFER + address % CELL_BYTES))
    }

    /// Writes a word of gpulog's own device memory.
    pub fn write_word(&self, address: u64, word: u64) -> Result<(), Unanswered> {
        self.region.set(MAIL_BUFFER, word);
        self.copy(self.address + MAIL_BUFFER, address, 8)
    }
}

/// The size of the next copy. The warp copies whole cells if it can, and otherwise single bytes, which is slow.
fn first_piece(address: u64, bytes: u64) -> u64 {
    match address % CELL_BYTES {
        0 if bytes >= CELL_BYTES => (bytes - bytes % CELL_BYTES).min(MAIL_BUFFER_BYTES),
        past_a_cell => bytes.min(CELL_BYTES - past_a_cell),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mailbox(is_over: bool) -> (Mailbox, Region) {
        let region = Region::anonymous(MAIL_BUFFER + MAIL_BUFFER_BYTES).unwrap();
        let (is_broken, is_over) = (AtomicBool::new(false), Box::new(move || is_over));
        (Mailbox { region: region.clone(), address: 0, is_broken, is_over }, region)
    }

    #[test]
    fn a_copy_is_waited_for_while_another_process_has_the_gpu() {
        let (mailbox, region) = mailbox(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while region.load(MAIL_COPY_BYTES, Acquire) == 0 {
                    thread::yield_now();
                }
                thread::sleep(Duration::from_secs(3));
                region.set(MAIL_BUFFER, 7);
                region.store(MAIL_COPY_BYTES, 0, Release);
            });
            assert_eq!(mailbox.read_word(0), Ok(7));
        });
    }

    #[test]
    fn no_copy_is_asked_for_after_one_that_the_contexts_end_has_cut_off() {
        let (mailbox, region) = mailbox(true);
        assert_eq!(mailbox.read_word(0), Err(Unanswered));
        assert_eq!((mailbox.read_word(16), region.get(MAIL_COPY_FROM)), (Err(Unanswered), 0));
    }

    #[test]
    fn a_read_has_the_bytes_that_the_warp_has_copied() {
        let (mailbox, region) = mailbox(false);
        let memory = |range: std::ops::Range<u64>| range.map(|address| (address % 251) as u8).collect::<Vec<_>>();
        let range = 1_003..1_003 + MAIL_BUFFER_BYTES + 100;
        let (mut read, mut done) = (vec![0; (range.end - range.start) as usize], 0);
        while done < read.len() {
            thread::scope(|scope| {
                scope.spawn(|| {
                    while region.load(MAIL_COPY_BYTES, Acquire) == 0 {
                        thread::yield_now();
                    }
                    let [from, to, bytes] = [MAIL_COPY_FROM, MAIL_COPY_TO, MAIL_COPY_BYTES].map(|at| region.get(at));
                    region.set_bytes(to, &memory(from..from + bytes));
                    region.store(MAIL_COPY_BYTES, 0, Release);
                });
                done += mailbox.read_some(range.start + done as u64, &mut read[done..]).unwrap();
            });
        }
        assert!(read == memory(range));
    }

    #[test]
    fn only_the_ends_of_a_range_are_copied_in_single_bytes() {
        let pieces = |mut address: u64, mut bytes: u64| {
            let next = move || {
                let piece = first_piece(address, bytes);
                (address, bytes) = (address + piece, bytes - piece);
                (piece != 0).then_some(piece)
            };
            std::iter::from_fn(next).collect::<Vec<_>>()
        };
        assert_eq!(pieces(3, 5), [5]);
        assert_eq!(pieces(15, 2), [1, 1]);
        assert_eq!(pieces(32, 32), [32]);
        assert_eq!(pieces(9, MAIL_BUFFER_BYTES + 60), [7, MAIL_BUFFER_BYTES, 48, 5]);
    }
}
