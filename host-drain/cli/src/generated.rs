//! Shell completions and man pages, which clap generates from the definition of the arguments.

use crate::arguments::Verb;
use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::Shell;
use std::io::{self, Write};
use std::path::Path;

pub fn print_completions(shell: Shell) -> Result<bool> {
    // Into a buffer, since `generate` panics if a write fails, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Verb::command(), "gpulog", &mut script);
    io::stdout().write_all(&script)?;
    Ok(true)
}

/// Writes `gpulog.1`, and a page for each verb, such as `gpulog-run.1`.
pub fn write_man_pages(folder: &Path) -> Result<bool> {
    clap_mangen::generate_to(Verb::command(), folder)
        .with_context(|| format!("cannot write the man pages to {}", folder.display()))?;
    Ok(true)
}
