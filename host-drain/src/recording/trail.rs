//! A trail as a frame, and back.

use super::frame::{self, Launches, PROGRESS, index_in};
use crate::model::trail::{Kernels, Launch, Trail};
use gpulog_protocol::trail::{MAX_LAUNCHES, MAX_TEXT};
use std::collections::HashMap;
use std::sync::Arc;

/// The frame borrows `texts`, which this fills.
pub(super) fn encode<'a>(trail: &Trail, texts: &'a mut String) -> Launches<'a> {
    let (mut indices, mut launches) = (HashMap::new(), Vec::new());
    for launch in &trail.launches {
        let [kernels, caller] = [&*launch.kernels.symbols, &*launch.caller].map(|text| {
            let next = indices.len() as u32;
            *indices.entry(text).or_insert_with(|| {
                texts.extend(text.split('\0').chain(["\0"]));
                next
            })
        });
        let &Launch { number, time, stream, is_graph, can_fail, grid, block, .. } = launch;
        let progress = index_in(&PROGRESS, launch.progress);
        launches.push(frame::Launch {
            number,
            time,
            stream,
            kernels,
            caller,
            is_graph,
            can_fail,
            grid,
            block,
            progress,
        });
    }
    Launches { texts, launches, has_gaps: trail.has_gaps }
}

/// `None` for a frame that no recorder writes.
pub(super) fn decode(saved: &Launches<'_>) -> Option<Trail> {
    let texts = saved.texts.split_terminator('\0').take(2 * MAX_LAUNCHES as usize);
    // What was not UTF-8 in a damaged ring has grown threefold.
    let texts = texts.map(|text| &text[..text.floor_char_boundary(3 * MAX_TEXT as usize)]);
    let texts: Vec<(Arc<Kernels>, Arc<str>)> = texts.map(|text| (Kernels::new(text), text.into())).collect();
    let launch = |launch: &frame::Launch| {
        let &frame::Launch { number, time, stream, is_graph, can_fail, grid, block, .. } = launch;
        let kernels = Arc::clone(&texts.get(launch.kernels as usize)?.0);
        let caller = Arc::clone(&texts.get(launch.caller as usize)?.1);
        let progress = *PROGRESS.get(usize::from(launch.progress))?;
        Some(Launch { number, time, stream, kernels, caller, is_graph, can_fail, grid, block, progress })
    };
    (saved.launches.len() <= MAX_LAUNCHES as usize).then_some(())?;
    Some(Trail { launches: saved.launches.iter().map(launch).collect::<Option<_>>()?, has_gaps: saved.has_gaps })
}
