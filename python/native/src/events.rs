//! Batches of events, and messages.

use gpulog_log::render::json::{self, Object};
use gpulog_log::{Arg, Args, Event, MessageExt, Value};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyComplex, PyDict, PyList, PyTuple};

/// Several messages, or one other event.
#[pyclass(frozen, module = "gpulog._native")]
pub struct Batch(pub gpulog_log::Batch);

impl Batch {
    pub fn for_each_message(&self, mut visit: impl FnMut(&gpulog_log::Message)) {
        self.0.for_each(|event| {
            if let Event::Message(message) = event {
                visit(message);
            }
        });
    }
}

#[pymethods]
impl Batch {
    /// The number of its messages.
    fn __len__(&self) -> usize {
        self.0.messages()
    }

    fn messages(&self) -> Vec<Message> {
        let mut messages = Vec::with_capacity(self.0.messages());
        self.for_each_message(|message| messages.push(Message(message.clone())));
        messages
    }

    /// Its event as JSON, unless it has messages.
    fn other(&self) -> Option<Vec<u8>> {
        let mut out = Vec::new();
        let _ = self.0.try_for_each(|event| {
            match event {
                Event::Error(error) => json::error_with_report(error, &mut out),
                Event::Lost(lost) => json::lost_with_text(lost, &mut out),
                Event::Notice(notice) => Object::event("notice", &mut out).field("text", notice).end(),
                Event::Nan(nan) => gpulog_log::render::nan::write_json(nan, &mut out),
                _ => {}
            }
            Err(())
        });
        (!out.is_empty()).then_some(out)
    }
}

/// One message that one GPU thread printed. `str(message)` is `text`.
#[pyclass(frozen, module = "gpulog")]
pub struct Message(pub gpulog_log::Message);

fn values<'py, 'a>(py: Python<'py>, args: impl Iterator<Item = Arg<'a>>) -> PyResult<Vec<Bound<'py, PyAny>>> {
    args.map(|arg| to_python(py, arg)).collect()
}

/// A dict if they have names, and otherwise a tuple.
fn fields<'py>(py: Python<'py>, args: Args<'_>) -> PyResult<Bound<'py, PyAny>> {
    if args.clone().next().is_none_or(|first| first.name().is_none()) {
        return PyTuple::new(py, values(py, args)?).map(Bound::into_any);
    }
    let dict = PyDict::new(py);
    for arg in args {
        dict.set_item(arg.name(), to_python(py, arg)?)?;
    }
    Ok(dict.into_any())
}

/// Python's `complex` if its parts are floats, and otherwise a dict of `re` and `im`.
fn complex<'py>(py: Python<'py>, parts: Args<'_>) -> PyResult<Bound<'py, PyAny>> {
    let mut floats = parts.clone().map(|part| part.value().as_f64());
    match (floats.next().flatten(), floats.next().flatten()) {
        (Some(re), Some(im)) => Ok(PyComplex::from_doubles(py, re, im).into_any()),
        _ => fields(py, parts),
    }
}

fn to_python<'py>(py: Python<'py>, arg: Arg<'_>) -> PyResult<Bound<'py, PyAny>> {
    match arg.value() {
        Value::Bool(value) => value.into_bound_py_any(py),
        Value::Char(value) => value.into_bound_py_any(py),
        Value::U128(value) => value.into_bound_py_any(py),
        Value::I128(value) => value.into_bound_py_any(py),
        Value::Pointer(address) => address.into_bound_py_any(py),
        Value::Str(text) => text.into_bound_py_any(py),
        Value::Bytes(bytes) => Ok(PyBytes::new(py, bytes).into_any()),
        Value::List(elements) => PyList::new(py, values(py, elements)?).map(Bound::into_any),
        Value::Struct(parts) if arg.type_name().starts_with("Complex<") => complex(py, parts),
        Value::Tuple(parts) | Value::Struct(parts) => fields(py, parts),
        Value::Enum(variant, parts) => (variant, fields(py, parts)?).into_bound_py_any(py),
        number => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into_bound_py_any(py),
            (None, Some(unsigned)) => unsigned.into_bound_py_any(py),
            (None, None) => number.as_f64().into_bound_py_any(py),
        },
    }
}

#[pymethods]
impl Message {
    /// The formatted text, as `printf` would print it, including any newline.
    #[getter]
    fn text(&self) -> String {
        self.0.text()
    }

    /// The exact values of the arguments, before formatting.
    #[getter]
    fn args<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, values(py, self.0.args())?)
    }

    /// The block's (x, y, z) coordinates in the grid.
    #[getter]
    fn block(&self) -> (u32, u32, u32) {
        self.0.block().into()
    }

    /// The thread's (x, y, z) coordinates in its block.
    #[getter]
    fn thread(&self) -> (u32, u32, u32) {
        self.0.thread().into()
    }

    /// The kernel's name, or None if it is uncertain.
    #[getter]
    fn kernel(&self) -> Option<&str> {
        self.0.kernel()
    }

    /// The message's level. A `printf` has the level "info".
    #[getter]
    fn level(&self) -> &'static str {
        self.0.level().as_str()
    }

    /// The source file of a message from one of gpulog's macros, or None if it is unknown.
    #[getter]
    fn file(&self) -> Option<&str> {
        Some(self.0.file()).filter(|file| !file.is_empty())
    }

    /// The line number in `file`, or None if it is unknown.
    #[getter]
    fn line(&self) -> Option<u32> {
        Some(self.0.line()).filter(|&line| line != 0)
    }

    /// A number that identifies the kernel launch on its GPU. All replays of a graph node share one number.
    #[getter]
    fn launch(&self) -> u64 {
        self.0.launch()
    }

    /// When the message was printed, in nanoseconds since the epoch, like `time.time_ns()`.
    #[getter]
    fn time_ns(&self) -> u64 {
        self.0.nanoseconds()
    }

    /// The GPU's ordinal, or None if it is unknown.
    #[getter]
    fn device(&self) -> Option<u32> {
        self.0.device()
    }

    fn __str__(&self) -> String {
        self.text()
    }

    fn __repr__(&self, py: Python<'_>) -> PyResult<String> {
        let text = self.text().into_bound_py_any(py)?.repr()?;
        Ok(format!("Message({text}, block={:?}, thread={:?})", self.block(), self.thread()))
    }
}
