//! The launches that can print, and whose messages may not all have been read.
//!
//! Nothing maps the number in a record to a launch on the host. But a record comes from a launch that was made before it
//! was read, and had not finished when the ring was last found empty. If all those run one kernel, that is it.

use gpulog_host::launch_tracker::PrintingKernel;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::layout::passed;
use gpulog_protocol::trail::{Marker, has_passed};
use std::collections::VecDeque;

/// With this many, each stream's are merged into one that has no name.
const MAX_PRINTERS: usize = 4_096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Printer {
    /// These three are its entry's.
    pub(super) number: u64,
    pub(super) row: u8,
    pub(super) marker: Marker,
    /// `None` if its messages can't be told to be one kernel's.
    pub(super) kernel: Option<u32>,
    pub(super) is_graph: bool,
}

impl Printer {
    fn has_finished(&self, region: &Region) -> bool {
        matches!(self.marker, Marker::Issued(marker) if has_passed(passed(region, self.row), marker))
    }
}

/// Oldest first.
#[derive(Debug, Default)]
pub(super) struct Printers(VecDeque<Printer>);

impl Printers {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn add(&mut self, printer: Printer) {
        if self.0.len() >= MAX_PRINTERS {
            self.merge();
        }
        self.0.push_back(printer);
    }

    fn merge(&mut self) {
        let mut merged: VecDeque<Printer> = VecDeque::new();
        for printer in self.0.drain(..) {
            let joins = |first: &&mut Printer| first.row == printer.row && first.marker != Marker::ToCome;
            let Some(first) = merged.iter_mut().find(joins).filter(|_| printer.marker != Marker::ToCome) else {
                merged.push_back(printer);
                continue;
            };
            first.kernel = first.kernel.filter(|_| first.kernel == printer.kernel);
            first.is_graph |= printer.is_graph;
            first.marker = match (first.marker, printer.marker) {
                (Marker::Issued(one), Marker::Issued(other)) => {
                    Marker::Issued(if has_passed(one, other) { one } else { other })
                }
                _ => Marker::Missing,
            };
        }
        self.0 = merged;
    }

    /// A launch call has returned: with no marker at all, it was refused.
    pub(super) fn settle(&mut self, number: u64, marker: Option<Marker>) {
        match (self.0.iter().rposition(|printer| printer.number == number), marker) {
            (Some(index), Some(marker)) => self.0[index].marker = marker,
            (Some(index), None) => drop(self.0.remove(index)),
            (None, _) => {}
        }
    }

    /// The numbers and markers of those that have finished.
    pub(super) fn finished(&self, region: &Region) -> Vec<(u64, Marker)> {
        let finished = self.0.iter().filter(|printer| printer.has_finished(region));
        finished.map(|printer| (printer.number, printer.marker)).collect()
    }

    /// Whether any is not known to have finished.
    pub(super) fn any_may_run(&self, region: &Region) -> bool {
        self.0.iter().any(|printer| !printer.has_finished(region))
    }

    /// Whether any has finished, or has no marker and so may have.
    pub(super) fn any_may_have_finished(&self, region: &Region) -> bool {
        self.0.iter().any(|printer| printer.marker == Marker::Missing || printer.has_finished(region))
    }

    /// One that others were merged into meanwhile has another marker, and stays.
    pub(super) fn forget(&mut self, finished: &[(u64, Marker)]) {
        self.0.retain(|printer| {
            let found = finished.binary_search_by_key(&printer.number, |&(number, _)| number);
            !found.is_ok_and(|index| finished[index].1 == printer.marker)
        });
    }

    /// The kernel that all of them run, if there is just one.
    pub(super) fn only_kernel(&self) -> Option<PrintingKernel> {
        let symbol = self.0.front()?.kernel?;
        if self.0.iter().any(|printer| printer.kernel != Some(symbol)) {
            return None;
        }
        Some(PrintingKernel { symbol, is_in_graph: self.0.iter().any(|printer| printer.is_graph) })
    }
}
