//! Why a core dump is refused.

use std::io;

pub(crate) fn damaged(why: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("this core dump is damaged: {why}"))
}

pub(crate) fn past_limit(what: &str, limit: impl std::fmt::Display) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("this core dump has more than {limit} {what}, which is gpulog's limit"),
    )
}
