//! A ring file or a recording.

use crate::events::Batch;
use gpulog_log::postmortem::whereabouts;
use gpulog_log::{Error, Postmortem};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::path::PathBuf;

#[pyclass(frozen, module = "gpulog._native")]
pub struct File(Postmortem);

fn unreadable(error: Error) -> PyErr {
    PyValueError::new_err(error.text().to_owned())
}

#[pymethods]
impl File {
    #[new]
    fn new(py: Python<'_>, path: PathBuf) -> PyResult<File> {
        py.detach(|| Postmortem::open(path)).map(File).map_err(unreadable)
    }

    fn state(&self) -> &'static str {
        self.0.state().as_str()
    }

    fn overwritten(&self) -> u64 {
        self.0.overwritten()
    }

    fn verdict(&self) -> String {
        self.0.to_string()
    }

    fn batches(&self, py: Python<'_>) -> PyResult<Vec<Batch>> {
        self.0.batches().map(|batch| py.check_signals().and(batch.map(Batch).map_err(unreadable))).collect()
    }

    /// As text, and as JSON.
    fn whereabouts(&self, py: Python<'_>) -> PyResult<(String, Vec<u8>)> {
        let (report, mut json) = (py.detach(|| self.0.whereabouts()).map_err(unreadable)?, Vec::new());
        whereabouts::write_json(&report, &mut json);
        Ok((report.to_string(), json))
    }
}
