//! What a program asks of a `Logger`, in any language.

use super::frontend::Frontend;
use gpulog_settings::Settings;
use std::sync::Arc;

/// What is not chosen here is left to the environment and the defaults.
#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Those that have a variable too.
    pub settings: Settings,
    /// Whether it writes nothing to stdout or stderr.
    pub no_console: bool,
    /// For a `Logger` that the program has not asked for.
    pub frontend: Option<Arc<dyn Frontend>>,
}
