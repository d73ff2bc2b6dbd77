//! Telling the shim which line of the user's each thread is at. These are the interpreter's callbacks, for
//! `sys.monitoring` and before Python 3.12 for `sys.settrace`. They are compiled so that `torch.compile` passes them by.

use crate::shim::Shim;
use gpulog_capture::interface::Interface;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;
use std::ptr::{null, with_exposed_provenance};

#[pyclass(frozen, module = "gpulog._native")]
pub struct LineNoter {
    shim: &'static Interface,
    /// Given a file's name, whether it is the user's.
    is_users: Py<PyAny>,
    /// For each name, the address of a copy that is never freed; zero if it is not the user's.
    files: Py<PyDict>,
    /// What a callback returns so that it is not called for that place again.
    disable: Py<PyAny>,
}

/// The frame that runs, for which a callback was called.
fn current_frame(py: Python<'_>) -> Option<Bound<'_, PyAny>> {
    // SAFETY: it returns a borrowed reference, or null.
    unsafe { Bound::from_borrowed_ptr_or_opt(py, pyo3::ffi::PyEval_GetFrame().cast()) }
}

fn caller_of<'py>(frame: &Bound<'py, PyAny>) -> PyResult<Option<Bound<'py, PyAny>>> {
    Ok(Some(frame.getattr(intern!(frame.py(), "f_back"))?).filter(|caller| !caller.is_none()))
}

impl LineNoter {
    /// The address of a code's file name, if that is the user's.
    fn file_of(&self, code: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        let (files, name) = (self.files.bind(code.py()), code.getattr(intern!(code.py(), "co_filename"))?);
        let address = match files.get_item(&name)? {
            Some(known) => known.extract()?,
            None => {
                let is_users = self.is_users.bind(code.py()).call1((&name,))?.is_truthy()?;
                let copy = name
                    .extract::<OsString>()
                    .ok()
                    .filter(|_| is_users)
                    .and_then(|name| CString::new(name.into_vec()).ok());
                let address = copy.map_or(0, |copy| copy.into_raw().expose_provenance());
                files.set_item(name, address)?;
                address
            }
        };
        Ok((address != 0).then_some(address))
    }

    fn note(&self, file: Option<usize>, line: u32) {
        // SAFETY: the name is never freed.
        unsafe { (self.shim.note_line)(file.map_or(null(), with_exposed_provenance), line) };
    }

    /// Notes the innermost line of the user's from this frame outwards.
    fn note_from(&self, mut frame: Option<Bound<'_, PyAny>>) -> PyResult<()> {
        while let Some(current) = frame {
            let py = current.py();
            if let Some(file) = self.file_of(&current.getattr(intern!(py, "f_code"))?)? {
                self.note(Some(file), current.getattr(intern!(py, "f_lineno"))?.extract().unwrap_or(0));
                return Ok(());
            }
            frame = caller_of(&current)?;
        }
        self.note(None, 0);
        Ok(())
    }

    /// For an event that can be turned off: calls `note` if the code is the user's, and returns the answer.
    fn if_users(&self, code: &Bound<'_, PyAny>, note: impl FnOnce(usize) -> PyResult<()>) -> PyResult<Py<PyAny>> {
        match self.file_of(code)? {
            Some(file) => note(file).map(|()| code.py().None()),
            None => Ok(self.disable.clone_ref(code.py())),
        }
    }
}

#[pymethods]
impl LineNoter {
    /// It notes this thread's line at once.
    #[new]
    fn new(py: Python<'_>, shim: &Shim, is_users: Py<PyAny>, disable: Py<PyAny>) -> PyResult<LineNoter> {
        let noter = LineNoter { shim: shim.0, is_users, files: PyDict::new(py).unbind(), disable };
        noter.note_from(current_frame(py)).map(|()| noter)
    }

    fn on_line(&self, code: &Bound<'_, PyAny>, line: u32) -> PyResult<Py<PyAny>> {
        self.if_users(code, |file| {
            self.note(Some(file), line);
            Ok(())
        })
    }

    /// A generator goes on in the middle of a line.
    fn on_resume(&self, code: &Bound<'_, PyAny>, _offset: i64) -> PyResult<Py<PyAny>> {
        self.if_users(code, |_| self.note_from(current_frame(code.py())))
    }

    /// A function returns or yields, and its caller goes on in the middle of a line.
    fn on_leave(&self, code: &Bound<'_, PyAny>, _offset: i64, _value: &Bound<'_, PyAny>) -> PyResult<Py<PyAny>> {
        self.if_users(code, |_| self.note_from(current_frame(code.py()).map_or(Ok(None), |frame| caller_of(&frame))?))
    }

    /// The same for an exception, whose event can't be turned off.
    fn on_unwind(&self, code: &Bound<'_, PyAny>, offset: i64, exception: &Bound<'_, PyAny>) -> PyResult<()> {
        self.on_leave(code, offset, exception).map(drop)
    }

    /// For `sys.settrace`. It traces only the user's frames.
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        frame: Bound<'py, PyAny>,
        event: &str,
        _argument: &Bound<'py, PyAny>,
    ) -> PyResult<Option<Bound<'py, Self>>> {
        let noter = this.get();
        if noter.file_of(&frame.getattr(intern!(this.py(), "f_code"))?)?.is_none() {
            return Ok(None);
        }
        noter.note_from(if event == "return" { caller_of(&frame)? } else { Some(frame) })?;
        Ok(Some(this.clone()))
    }
}
