//! What the host knows of a tensor without reading it.

use super::dtype::{DTYPES, Dtype};
use gpulog_log::render::wording::escaped;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

/// The most bytes of a name, and the most dimensions. Both travel in a kernel's parameters.
pub const MAX_NAME: usize = 256;
pub const MAX_RANK: usize = 64;
/// The most words of values in a message. A record holds 24,567 words.
pub const VALUE_WORDS: usize = 16 << 10;

#[derive(Clone, Debug)]
#[pyclass(frozen, module = "gpulog._native")]
pub struct NamedTensor {
    pub name: String,
    pub dtype: Dtype,
    pub shape: Vec<u64>,
}

impl NamedTensor {
    pub fn elements(&self) -> u64 {
        self.shape.iter().fold(1, |count, &size| count.saturating_mul(size))
    }

    /// How many of its values a message takes, if the ring has room.
    pub fn kept(&self) -> usize {
        self.elements().min((VALUE_WORDS / self.dtype.words()) as u64) as usize
    }

    /// The text of a failed `assert_finite`, up to the count. The vendor's `assert` prints it too, and escapes nothing.
    pub fn start_of_failure(&self) -> String {
        let mut name = escaped(&self.name);
        name.truncate(name.floor_char_boundary(MAX_NAME));
        format!("{name}: {} {:?} is not finite in ", self.dtype.name, self.shape)
    }
}

#[pymethods]
impl NamedTensor {
    #[new]
    fn new(name: String, dtype: &str, shape: Vec<u64>) -> PyResult<NamedTensor> {
        let Some(dtype) = Dtype::named(dtype) else {
            let known = DTYPES.map(|known| known.name).join(", ");
            return Err(PyTypeError::new_err(format!("gpulog can't read a tensor of {dtype}: it supports {known}")));
        };
        if name.len() > MAX_NAME {
            return Err(PyValueError::new_err(format!("a tensor's name has at most {MAX_NAME} bytes of UTF-8")));
        }
        if shape.len() > MAX_RANK {
            return Err(PyValueError::new_err(format!("gpulog can't read a tensor of over {MAX_RANK} dimensions")));
        }
        Ok(NamedTensor { name, dtype, shape })
    }

    #[getter]
    fn widened_dtype(&self) -> &'static str {
        self.dtype.widened_name()
    }
}
