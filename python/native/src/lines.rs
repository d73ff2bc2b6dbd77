//! Messages as the console would write them.

use crate::events::{Batch, Message};
use crate::triton::Print;
use gpulog_log::model::settings::joins_fragments;
use gpulog_log::render::fragments::Fragments;
use gpulog_log::render::lines::LineWriter;
use gpulog_log::{LineFormat, MessageExt};
use gpulog_settings::parse_format;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::collections::HashMap;

/// Some text, with the message that it starts with.
type Piece = (Message, Vec<u8>);

#[pyclass(module = "gpulog._native")]
pub struct Lines {
    format: LineFormat,
    writer: LineWriter,
    /// For each GPU.
    fragments: HashMap<Option<u32>, Fragments>,
    /// Whether Triton's elements are left out, to be shown as arrays.
    skips_tensors: bool,
}

fn piece(first: &gpulog_log::Message, write: impl FnOnce(&mut Vec<u8>)) -> Piece {
    let mut text = Vec::new();
    write(&mut text);
    (Message(first.clone()), text)
}

#[pymethods]
impl Lines {
    #[new]
    fn new(format: &str, skips_tensors: bool) -> PyResult<Lines> {
        let format = parse_format(format).map_err(PyValueError::new_err)?;
        Ok(Lines { format, writer: LineWriter::new(format), fragments: HashMap::new(), skips_tensors })
    }

    fn add(&mut self, batch: &Batch) -> Vec<Piece> {
        let (Lines { format, writer, fragments, skips_tensors }, mut pieces) = (self, Vec::new());
        batch.for_each_message(|message| {
            if *skips_tensors && Print::element(message).is_some() {
                return;
            }
            if joins_fragments(*format) && message.is_fragment() {
                let emit = |first: &_, text: &_| pieces.push(piece(first, |out| writer.lines(first, text, out)));
                fragments.entry(message.device()).or_default().add(message, emit);
            } else {
                pieces.push(piece(message, |out| writer.message(message, out)));
            }
        });
        pieces
    }

    /// Ends the lines that `printf` left open.
    fn finish(&mut self) -> Vec<Piece> {
        let (Lines { writer, fragments, .. }, mut pieces) = (self, Vec::new());
        for open in fragments.values_mut() {
            open.finish(|first, text| pieces.push(piece(first, |out| writer.lines(first, text, out))));
        }
        pieces
    }
}
