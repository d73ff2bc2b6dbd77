//! The first pass over a ring file: what it holds, how its process stands, and what its counts say is missing.

use super::liveness;
use super::replay::{Counts, Replay};
use super::ring::{Ring, copy_tables, copy_trail, read_failures, read_words};
use super::runs::Runs;
use super::source::{Activity, Source, Window};
use super::summary::Summary;
use crate::model::error::{Error, ErrorExt};
use crate::model::event::{Event, LossCause, Lost, LostExt};
use crate::model::settings::{OnThrow, WhenFull};
use crate::model::state::{self, State};
use crate::render::wording::Grouped;
use crate::ring::directory::Section;
use crate::ring::errors::{self, Fault};
use crate::ring::header::{COUNTED, FileHeader, MAX_POSITION, mirrored_losses};
use crate::ring::last_words;
use crate::ring::lock::Lock;
use crate::ring::nans;
use crate::ring::reader::Reader;
use crate::ring::region::Region;
use crate::ring::site_table::SiteTable;
use crate::ring::threads;
use gpulog_protocol::file;
use gpulog_protocol::record::CELL_BYTES;
use std::io;
use std::sync::Arc;

/// A live ring of up to this many bytes is copied at once, so that a slow reader still sees one moment.
const FROZEN_BYTES: u64 = 64 << 20;

/// The frames with the last words of silent warps, if the file has any.
fn read_last_words(source: &Source, file: &FileHeader) -> io::Result<Vec<u8>> {
    let Some(at) = file.section_at(Section::LAST_WORDS) else { return Ok(Vec::new()) };
    let copy = Region::anonymous(Section::LAST_WORDS.bytes)?;
    source.copy_part(&copy, at)?;
    Ok(last_words::read(&copy))
}

/// Where the messages start that a `Logger` which has ended had not written out. `read_to` is its drain's position, and
/// the ring holds nothing below `floor`.
fn unwritten_from(words: &Region, file: &FileHeader, read_to: u64, floor: u64) -> Option<u64> {
    let freed = words.get(file::LIMIT).checked_sub(file.geometry.ring_cells)?;
    let pending_from = (words.get(file::PENDING) != 0).then(|| words.get(file::PENDING_FROM));
    let from = pending_from.filter(|&from| from >= floor).map_or(freed, |from| from.min(freed));
    (file.start..=read_to).contains(&from).then_some(from)
}

/// Whether no kernel has begun to write: the drain has not moved, no site is announced, and the first cells are empty.
/// Most of a large job's rings are so, and reading them through is most of what a comparison would take.
fn is_unused(source: &Source, words: &Region, file: &FileHeader) -> io::Result<bool> {
    let mut firsts = [[0; 256]; 2];
    source.read(file.geometry.sites_at(), &mut firsts[0])?;
    source.read(file.geometry.ring_at(), &mut firsts[1])?;
    Ok(file.start == 0 && words.get(file::POSITION) == 0 && firsts == [[0; 256]; 2])
}

/// Reads the file through once.
pub(super) fn survey(source: Source, progress: &mut dyn FnMut(u64)) -> io::Result<(Arc<Ring>, Summary)> {
    // Before the header: a `Logger` sets its last state, and only then lets go of the lock.
    let in_use = if let Source::File(log) = &source { Lock::is_held(log) } else { Some(true) };
    let (length, words) = (source.length()?, read_words(&source)?);
    let file = FileHeader::read(&words, length)?;
    let geometry = file.geometry;
    let alive = match &source {
        Source::File(log) if in_use != Some(true) => liveness::is_alive(log, file.origin.pid, file.created),
        _ => in_use,
    };
    let is_unused = is_unused(&source, &words, &file)?;
    // Before the cells, so that none of them is later than what the ring has of its warp.
    let last_words = if is_unused { Vec::new() } else { read_last_words(&source, &file)? };
    let (cells, activity) = if is_unused || in_use == Some(false) {
        (source.clone(), Activity::AtRest)
    } else if geometry.ring_cells * CELL_BYTES > FROZEN_BYTES {
        (source.clone(), Activity::Changing)
    } else {
        let copy = Region::anonymous(geometry.file_bytes())?;
        source.copy_to(&copy, geometry.ring_at()..geometry.file_bytes(), Activity::Changing)?;
        (Source::Memory(copy), Activity::AtRest)
    };
    let plausible = |position: &u64| (file.start..MAX_POSITION).contains(position);
    let read_to = Some(words.get(file::POSITION)).filter(plausible).unwrap_or(file.start);
    let window = Window::new(cells.clone(), activity)?;
    let present = (length.saturating_sub(geometry.ring_at()) / CELL_BYTES).min(geometry.ring_cells);
    let runs = Runs::find(&Reader::new(&window, geometry), if is_unused { 0 } else { present }, read_to, progress);
    window.check()?;
    // After the cells, so that they explain every record.
    let tables = Region::anonymous(geometry.ring_at())?;
    copy_tables(&source, geometry, &tables)?;
    let trail = copy_trail(&source, &file)?;
    let mut sites = SiteTable::new(tables.clone(), geometry).with_trail(trail.clone());
    let (sequences, failures): (Vec<_>, Vec<_>) = read_failures(&tables, &file, &mut sites).into_iter().unzip();

    let mut summary = Summary::new(Arc::clone(&file.origin), file.created);
    summary.starts = sites.starts(file.clock());
    let has_trapped_failure = file.on_throw == OnThrow::Trap && !failures.iter().all(Error::has_exited);
    let trapped = has_trapped_failure || sites.final_prints().lead_to_a_trap(&failures);
    summary.state = if trapped { State::Faulted } else { state::of_ring(words.get(file::STATE), alive) };
    summary.in_use = in_use == Some(true);
    summary.unseen_failure = trapped && words.get(file::STATE) != file::STATE_FAULTED;
    // A fault ends a GPU's context, but the CPU runs on.
    let has_stopped = summary.state == State::Faulted && file.origin.device.is_some();
    let live = alive == Some(true) && !has_stopped;
    let is_draining = alive == Some(true) && summary.state != State::Abandoned;
    let unwritten_from = unwritten_from(&words, &file, read_to, runs.floor).filter(|_| !is_draining);
    let errors::Errors { failures, unlisted, mut fault } =
        errors::assemble(&file, &mut sites, failures, words.get(file::UNLISTED), Fault::read(&words));
    let ring = Arc::new(Ring { file, cells, activity, live, tables, trail, runs, unwritten_from, failures, sequences });

    let mut replay = Replay::new(Arc::clone(&ring))?.counting_below(read_to);
    while let Some(event) = replay.next()? {
        summary.note(&event);
    }
    (summary.last_kernels, summary.last_launch) = (sites.last_kernels(), sites.last_launch());
    summary.trail = sites.read_trail();
    summary.threads = threads::packed_in(ring.trail.as_ref());
    (summary.unwritten, summary.moved) = (replay.counts.unwritten, replay.moved);
    let mut closing = count_losses(&ring, &mut summary, &words, &read_words(&source)?, replay.counts);
    summary.skipped = ring.file.sections.unknown();
    if sites.has_met_unknown || replay.sites.has_met_unknown {
        summary.skipped.add_site();
    }
    if summary.overwritten != 0 {
        summary.set_last_words(last_words);
    }
    if length < ring.file.bytes() {
        summary.incomplete = true;
        let (has, of) = (Grouped(length), Grouped(ring.file.bytes()));
        closing.push(Event::Notice(format!("the file is incomplete: it has {has} of its {of} bytes")));
    }
    fault.iter_mut().for_each(|fault| errors::add_last_messages(fault, &replay.recent));
    closing.extend(nans::read(ring.trail.as_ref()).map(Event::Nan));
    closing.extend(unlisted.into_iter().chain(fault).map(Event::Error));
    closing.iter().for_each(|event| summary.note(event));
    summary.closing = closing;
    Ok((ring, summary))
}

/// The losses that have no place among the records. `words` is the header from before the cells were read, and
/// `later` from after.
fn count_losses(ring: &Ring, summary: &mut Summary, words: &Region, later: &Region, held: Counts) -> Vec<Event> {
    let overwrites = ring.file.when_full == WhenFull::Overwrite;
    let holes: u64 = summary.losses.iter().map(|lost| lost.count).sum();
    let sent = if overwrites { words.get(file::SENT).saturating_sub(holes) } else { 0 };
    if ring.runs.floor > ring.file.start {
        let read_and_gone = words.get(file::DELIVERED).saturating_sub(held.read);
        summary.overwritten = read_and_gone.max(sent.saturating_sub(summary.messages)).max(1);
    }
    let never_read = sent.saturating_sub(later.get(file::DELIVERED)).saturating_sub(summary.messages - held.read);
    let mirrors = COUNTED.into_iter().zip(mirrored_losses(words));
    let mut counts: Vec<(LossCause, u64)> = mirrors.filter(|&(_, count)| count != 0).collect();
    if overwrites {
        // Of a live ring, the copy may lack records that the drain has yet to read. The drain will count.
        counts.insert(0, (LossCause::Overwritten, if ring.live { 0 } else { never_read }));
    }
    counts.push((LossCause::Incomplete, 0));
    // Mirrors lag, and the drain may have had the device's exact counts.
    let known = counts.iter().fold(holes, |sum, &(_, count)| sum.saturating_add(count));
    counts[0].1 = counts[0].1.saturating_add(words.get(file::REPORTED_LOST).saturating_sub(known));
    // What an output had yet to write when the process ended, and the ring no longer holds.
    let is_gone = ring.unwritten_from.is_some() && words.get(file::PENDING_FROM) < ring.runs.floor;
    let never_written = if is_gone { words.get(file::PENDING).saturating_sub(held.read_and_unwritten) } else { 0 };
    counts.push((LossCause::Slow, words.get(file::UNWRITTEN).saturating_add(never_written)));
    let lost = |(cause, count)| Event::Lost(Lost::at_least(count, cause, &ring.file.origin));
    counts.into_iter().filter(|&(_, count)| count != 0).map(lost).collect()
}
