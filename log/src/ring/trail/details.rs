//! Adding what the other sections say to a trail's candidates.

use super::allocations;
use super::explainer::Calls;
use super::graphs::GraphReader;
use super::operators;
use super::sections::TrailSections;
use super::xid;
use crate::model::trail::{LaunchDetails, MAX_DETAILS, Trail};
use crate::ring::directory::Section;
use gpulog_protocol::trail::View;
use std::collections::{BTreeMap, HashMap};

/// Words that change whenever the details do while the streams stand still.
pub(super) fn stamp(sections: &TrailSections) -> Vec<u64> {
    let mut words = Vec::new();
    words.extend(sections.get(Section::ALLOCATIONS).as_ref().map(allocations::space_seal));
    words.extend(operators::stamp(sections));
    words.push(xid::number(sections));
    words.extend(GraphReader::new(sections).map(|graphs| graphs.stamp()));
    words
}

/// `entries` has each candidate's entry in the trail, by its number.
pub(super) fn fill(sections: &TrailSections, trail: &mut Trail, entries: &HashMap<u64, u64>, view: View) {
    let mut graphs = GraphReader::new(sections);
    let calls = Calls::new(sections);
    let (mut details, mut ticks) = (BTreeMap::new(), Vec::new());
    for launch in trail.candidates().take(MAX_DETAILS) {
        let Some((call, tick)) = entries.get(&launch.number).and_then(|&entry| calls.of_launch(launch, entry)) else {
            continue;
        };
        ticks.push(tick);
        let graphs = graphs.as_mut().filter(|_| launch.is_graph() && !launch.traits.is_foreign);
        let graph =
            graphs.and_then(|graphs| graphs.progress(entries[&launch.number], launch.number, view, &calls, tick));
        details.insert(launch.number, LaunchDetails { call, graph });
    }
    trail.details = details;
    trail.xid = xid::read(sections);
    if let Some(access) = trail.xid.as_mut().and_then(|xid| xid.access.as_mut()) {
        access.pointee = calls.locate_page(access.page, &ticks);
    }
}
