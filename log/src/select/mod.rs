//! Choosing among the messages of files that have been opened.
//!
//! [`selection`] is the filters, and [`merge`] makes one stream of several files. An [`excerpt`] is one file under both.

pub mod excerpt;
pub mod merge;
pub mod selection;
