//! A trail as a frame, and back.

use super::frame::{self, LaunchDetails, Launches, PROGRESS, index_in};
use crate::model::trail::{Basis, Kernels, Launch, Operation, Trail, Traits};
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
        let &Launch { number, time, stream, grid, block, .. } = launch;
        let (is_graph, can_fail) = (launch.is_graph(), launch.traits.can_fail);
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
    let basis = match trail.basis {
        Basis::Exact => frame::Basis::Exact,
        Basis::SeenAt(time) => frame::Basis::SeenAt(time),
        Basis::Unseen => frame::Basis::Unseen,
        Basis::CoreDump => frame::Basis::CoreDump,
    };
    let traits = trail.launches.iter().map(|launch| launch.traits.pack()).collect();
    Launches { texts, launches, has_gaps: trail.has_gaps, details: LaunchDetails { basis, traits } }
}

/// `None` for a frame that no recorder writes.
pub(super) fn decode(saved: &Launches<'_>) -> Option<Trail> {
    let texts = saved.texts.split_terminator('\0').take(2 * MAX_LAUNCHES as usize);
    // What was not UTF-8 in a damaged ring has grown threefold.
    let texts = texts.map(|text| &text[..text.floor_char_boundary(3 * MAX_TEXT as usize)]);
    let texts: Vec<(Arc<Kernels>, Arc<str>)> = texts.map(|text| (Kernels::new(text), text.into())).collect();
    let launch = |(index, launch): (usize, &frame::Launch)| {
        let &frame::Launch { number, time, stream, is_graph, can_fail, grid, block, .. } = launch;
        let kernels = Arc::clone(&texts.get(launch.kernels as usize)?.0);
        let caller = Arc::clone(&texts.get(launch.caller as usize)?.1);
        let progress = *PROGRESS.get(usize::from(launch.progress))?;
        let traits = match saved.details.traits.get(index) {
            Some(&bits) => Traits::unpack(bits),
            None if is_graph => Traits { operation: Operation::Graph, can_fail, ..Traits::default() },
            None => Traits { can_fail, ..Traits::default() },
        };
        Some(Launch { number, time, stream, kernels, caller, traits, grid, block, progress })
    };
    if saved.launches.len() > MAX_LAUNCHES as usize {
        return None;
    }
    let basis = match saved.details.basis {
        frame::Basis::Exact => Basis::Exact,
        frame::Basis::SeenAt(time) => Basis::SeenAt(time),
        frame::Basis::Unseen => Basis::Unseen,
        frame::Basis::CoreDump => Basis::CoreDump,
    };
    let launches = saved.launches.iter().enumerate().map(launch).collect::<Option<_>>()?;
    Some(Trail { launches, has_gaps: saved.has_gaps, basis })
}
