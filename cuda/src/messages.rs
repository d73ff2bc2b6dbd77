//! Errors in words.

use crate::api::{self, output};
use crate::error::Error;
use std::ffi::CStr;
use std::fmt;

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [text, name] = [api::cuGetErrorString, api::cuGetErrorName].map(|look_up| {
            let text = output(|text| look_up(*self, text)).ok()?;
            // SAFETY: on success the driver gives a static text.
            Some(unsafe { CStr::from_ptr(text) }.to_string_lossy())
        });
        match text.zip(name) {
            Some((text, name)) => write!(f, "{text} ({name})"),
            None => write!(f, "CUDA error {}", self.code()),
        }
    }
}

/// An error, with what could not be done.
#[derive(Clone, Copy, Debug)]
pub struct Refused {
    /// It follows "the driver would not".
    pub what: &'static str,
    /// What the call gave.
    pub error: Error,
}

impl fmt::Display for Refused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the driver would not {}: {}", self.what, self.error)
    }
}

impl std::error::Error for Refused {}

/// Adds to an error what could not be done.
pub trait OrRefused<T> {
    /// `what` follows "the driver would not".
    fn or_refused(self, what: &'static str) -> Result<T, Refused>;
}

impl<T> OrRefused<T> for Result<T, Error> {
    fn or_refused(self, what: &'static str) -> Result<T, Refused> {
        self.map_err(|error| Refused { what, error })
    }
}
