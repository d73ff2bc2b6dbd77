//! Events and errors as text and JSON.
//!
//! - `lines`: any event as whole lines, with `json` for that format. `fragments` joins `printf`'s pieces first.
//! - `report`: how an error reads. `wording`: numbers and users' text within gpulog's own sentences.
//! - `blame`: which launch or node can be the cause, with `symbols` for their kernels' names.
//! - `summary`, `launches`, `calls`, `xid` and `last_messages`: the parts of a report. `layout` fits them to a screen.
//! - `json_details`: a trail as JSON. `fields`: the same as flat values, for the exports.
//! - `arguments`: what a launch was given, with `memory` for what each pointer points into.
//! - `operator`: the PyTorch operator that made a launch.
//! - `stack`: where a call was made, without the frames that `folding` takes for plumbing.
//! - `nan`: the report of `--nans`.
//! - `threads`: where the threads of a process stand.

pub mod arguments;
pub mod blame;
mod calls;
pub mod fields;
mod folding;
pub mod fragments;
pub mod json;
pub(crate) mod json_details;
mod last_messages;
mod launches;
pub mod layout;
pub mod lines;
pub mod memory;
pub mod nan;
pub mod operator;
#[cfg(test)]
mod operator_tests;
pub mod report;
#[cfg(test)]
mod report_tests;
pub mod stack;
pub mod summary;
pub mod symbols;
pub mod threads;
pub mod wording;
pub mod xid;
