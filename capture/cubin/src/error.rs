//! Why an image is left as it is.

use std::fmt;

/// What is odd about an image, as a clause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

impl Error {
    pub(crate) fn new(why: impl Into<String>) -> Error {
        Error(why.into())
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Error {
        Error(format!("a cubin is damaged: {error}"))
    }
}

pub(crate) fn refuse<T>(why: impl Into<String>) -> Result<T, Error> {
    Err(Error::new(why))
}

/// Refuses a size past [`MAX_IMAGE`](crate::MAX_IMAGE).
pub(crate) fn within_limit(what: &str, bytes: u64) -> Result<usize, Error> {
    if bytes > crate::MAX_IMAGE {
        return refuse(format!("{what} has {bytes} bytes, and the limit is {} MiB", crate::MAX_IMAGE >> 20));
    }
    Ok(bytes as usize)
}
