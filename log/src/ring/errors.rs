//! The one assembly of a ring's errors, so that a live report and a post-mortem of the same fault agree.

use super::header::{FileHeader, read_text, write_text};
use super::recent::Recent;
use super::region::{Memory, Region};
use super::site_table::SiteTable;
use crate::model::error::{Error, ErrorExt, ErrorKind};
use crate::model::message::{Message, MessageExt};
use crate::model::settings::OnThrow;
use crate::model::trail::Trail;
use crate::render::wording::Count;
use gpulog_protocol::file;
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

/// What stopped a kernel, by the driver's account.
#[derive(Clone, Debug)]
pub struct Fault {
    /// The driver's description of it.
    pub words: String,
    /// Whether a failure in a slot could be its cause.
    pub is_trap: bool,
}

impl Fault {
    /// The one that a file's header tells of.
    pub(crate) fn read(header: &Region) -> Option<Fault> {
        let words = read_text(header, file::FAULT);
        let is_trap = header.get(file::FAULT_KIND) == file::FAULT_TRAP;
        (header.get(file::STATE) == file::STATE_FAULTED && !words.is_empty()).then_some(Fault { words, is_trap })
    }

    /// Stores it in a file's header, and marks the file as faulted.
    pub fn write(&self, header: &Region) {
        write_text(header, file::FAULT, &self.words);
        header.set(file::FAULT_KIND, if self.is_trap { file::FAULT_TRAP } else { file::FAULT_UNEXPLAINED });
        mark_faulted(header);
    }
}

/// Sets a file's state to say that a kernel has trapped or faulted.
pub fn mark_faulted(header: &Region) {
    // Behind the words, for a reader in another process.
    header.store(file::STATE, file::STATE_FAULTED, Release);
}

/// All that went wrong, in this order.
#[derive(Debug)]
pub struct Errors {
    /// Those of the slots, oldest first.
    pub failures: Vec<Error>,
    /// For the threads that found no slot.
    pub unlisted: Option<Error>,
    /// A fault that no slot explains. It may be a trap that has followed a print.
    pub fault: Option<Error>,
}

/// Joins what the slots, the count of `unlisted` threads and the driver each say.
pub fn assemble(
    file: &FileHeader,
    sites: &mut SiteTable,
    mut failures: Vec<Error>,
    unlisted: u64,
    fault: Option<Fault>,
) -> Errors {
    let mut unlisted = (unlisted != 0).then(|| {
        let text = format!("{} failed with no error slot free to record the details", Count(unlisted, "thread"));
        let mut error = Error::new(ErrorKind::Throw, text).of(&file.origin);
        error.details_mut().count = unlisted;
        error
    });
    // With no word from the driver yet, the machine code has shown that a trap comes.
    if failures.iter().all(Error::has_exited)
        && unlisted.is_none()
        && fault.as_ref().is_none_or(|fault| fault.is_trap)
        && let Some(mut error) = printed_trap(sites, &failures)
    {
        error.details_mut().driver_error = fault.map(|fault| fault.words);
        error.details_mut().is_sticky = true;
        error.set_trail(sites.read_trail_at_failure());
        return Errors { failures, unlisted, fault: Some(error) };
    }
    // Threads with no slot are of a launch that has one.
    let unlisted_cause = unlisted.as_mut().filter(|_| failures.is_empty());
    let cause = failures.iter_mut().find(|error| !error.has_exited()).or(unlisted_cause);
    let fault = fault.and_then(|Fault { words, is_trap }| match cause {
        Some(first) if is_trap && file.on_throw == OnThrow::Trap => {
            // The CPU has no driver, and its words add nothing.
            first.details_mut().driver_error = file.origin.device.map(|_| words);
            first.details_mut().is_sticky = file.origin.device.is_some();
            None
        }
        _ => {
            let mut error = Error::new(ErrorKind::Fault, words.clone()).of(&file.origin);
            error.details_mut().driver_error = Some(words);
            error.details_mut().is_sticky = file.origin.device.is_some();
            error.details_mut().last_kernels = sites.last_kernels();
            error.set_trail(sites.read_trail_at_failure());
            Some(error)
        }
    });
    Errors { failures, unlisted, fault }
}

fn printed_trap(sites: &SiteTable, failures: &[Error]) -> Option<Error> {
    Some(sites.final_prints()).filter(|prints| prints.lead_to_a_trap(failures))?.to_error()
}

/// Gives a failure the launches as they stood while its threads waited.
pub fn add_trail(error: &mut Error, trail: Arc<Trail>) {
    error.set_trail(Some(trail));
}

/// Gives an assertion whose threads have exited what its first thread printed on the way.
pub fn add_printed(error: &mut Error, printed: Vec<Message>) {
    error.set_printed(printed);
}

/// Gives a failure the messages just before it, and a fault the very last.
pub fn add_last_messages(error: &mut Error, recent: &Recent) {
    let details = error.details_mut();
    details.last_messages = recent.before(details.message.as_ref());
    // The error's text has these already.
    let print_of = |message: &Message| (message.launch(), message.head().header.site);
    details.last_messages.retain(|last| details.printed.iter().all(|printed| print_of(printed) != print_of(last)));
}
