//! Writing the section `operators`, and keeping what the search for a bad value needs of each launch.

use foldhash::HashMap;
use gpulog_log::model::operator::Operator;
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::region::Region;
use gpulog_log::ring::trail::calls::Cursor;
use gpulog_log::ring::trail::operators::{self, Finding, MAX_FINDINGS};
use gpulog_log::ring::trail::sections::TrailSections;
use gpulog_process::sync::Mutex;
use std::any::Any;
use std::sync::Arc;

/// What the shim knows of an operator's call beside what a file holds, such as where its tensors lie.
pub type Source = Arc<dyn Any + Send + Sync>;

/// The sources of a launch's kernels that can fail an assertion, by their nodes' numbers if it is a graph's.
pub(super) type Sources = Arc<[(Option<u32>, Source)]>;

/// The operator of a graph's node.
#[derive(Debug)]
pub struct NotedOperator {
    /// As a file holds it.
    pub bytes: Vec<u8>,
    /// Its call, if it is in one.
    pub source: Option<Source>,
}

#[derive(Debug, Default)]
struct State {
    next_record: Cursor,
    /// By the trail's entry, with its launch's number.
    sources: HashMap<u64, (u64, Sources)>,
    findings: Vec<Finding>,
}

/// The writer of one context's section `operators`.
#[derive(Debug)]
pub struct OperatorWriter {
    section: Region,
    state: Mutex<State>,
}

impl OperatorWriter {
    /// `None` if the file lacks the section, which must otherwise hold zeros.
    pub(super) fn new(sections: &TrailSections) -> Option<OperatorWriter> {
        Some(OperatorWriter { section: sections.get(Section::OPERATORS)?, state: Mutex::default() })
    }

    /// Notes the encoded operator of the launch that has this entry and this number in the trail. Only a launch that
    /// can fail an assertion needs a `source`.
    pub fn note(&self, launch: (u64, u64), operator: &[u8], source: Option<Source>) {
        operators::write(&self.section, &mut self.state.lock().next_record, launch, operator);
        if let Some(source) = source {
            self.keep_sources(launch, [(None, source)].into());
        }
    }

    /// They are kept until another such launch takes the entry.
    pub(super) fn keep_sources(&self, (entry, number): (u64, u64), sources: Sources) {
        self.state.lock().sources.insert(entry, (number, sources));
    }

    /// The source of a launch or a node that can fail an assertion.
    pub fn source_of(&self, launch: u64, node: Option<u32>) -> Option<Source> {
        let state = self.state.lock();
        let (_, sources) = state.sources.values().find(|(number, _)| *number == launch)?;
        sources.iter().find(|(number, _)| *number == node).map(|(_, source)| Arc::clone(source))
    }

    /// Stores the bad value of a launch or a node, or why none was found. With a bad value, the name and the inputs of
    /// `operator` take the place of those that were noted.
    pub fn note_finding(&self, launch: u64, node: Option<u32>, operator: &Operator) {
        let findings = &mut self.state.lock().findings;
        if findings.len() == MAX_FINDINGS {
            findings.remove(0);
        }
        findings.push(Finding { launch, node, operator: operator.clone() });
        operators::write_findings(&self.section, findings);
    }
}
