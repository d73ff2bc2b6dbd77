//! What gpulog's tools say for themselves.

use crate::render::wording::escaped;
use gpulog_process::files::without_sigxfsz;
use std::fmt::Display;
use std::io::{self, Write};

/// Writes one line to stderr, behind `gpulog: ` and with its control characters escaped. An error shows its causes too.
pub fn say(text: impl Display) {
    let line = format!("gpulog: {}\n", escaped(&format!("{text:#}")));
    let _ = without_sigxfsz(|| io::stderr().write_all(line.as_bytes()));
}
