//! What a `Logger` has under `gpulog run` that a program's own does not.

use crate::tap::{self, Tapped};
use gpulog_host::delivery::console::Console;
use gpulog_host::delivery::output::Output;
use gpulog_host::delivery::text::{Channel, Destination, TextOutput};
use gpulog_host::launch_tracker::LaunchTracker;
use gpulog_host::logger::core::Core;
use gpulog_host::logger::frontend::Frontend;
use gpulog_host::logger::options::Options;
use gpulog_log::ring::directory::Section;
use gpulog_log::ring::trail::sections::TrailSections;
use gpulog_log::{Batch, BatchExt, Event, LineFormat, Origin};
use gpulog_process::files::without_sigxfsz;
use gpulog_settings::Settings;
use gpulog_trail::{Markers, TrailWriter};
use std::any::Any;
use std::sync::Arc;

#[derive(Debug)]
struct Capture {
    markers: Markers,
    notes_operators: bool,
    looks_for_nans: bool,
}

impl Frontend for Capture {
    fn console(&self, format: LineFormat) -> Box<dyn Output> {
        Box::new(Tapped::new(TextOutput::new(Console::following_stdout(), format)))
    }

    fn wants(&self, section: Section) -> bool {
        match section {
            Section::OPERATORS => self.notes_operators,
            Section::NANS => self.looks_for_nans,
            _ => true,
        }
    }

    fn track_launches(&self, trail: TrailSections) -> Arc<dyn LaunchTracker> {
        Arc::new(TrailWriter::new(trail, self.markers))
    }
}

/// The options of a context's `Logger`, for a run with these settings.
pub fn logger_options(mut settings: Settings) -> Options {
    settings.format.get_or_insert(LineFormat::Raw);
    let markers = if settings.markers == Some(false) { Markers::Off } else { Markers::On };
    let (notes_operators, looks_for_nans) = (settings.operators == Some(true), settings.nans == Some(true));
    Options {
        settings,
        no_console: false,
        frontend: Some(Arc::new(Capture { markers, notes_operators, looks_for_nans })),
    }
}

/// Gives an event to the listeners and the console of a process that has no `Logger`, such as a data loader's worker.
/// The console gets it only if `is_new`.
pub fn show_without_logger(event: Event, origin: &Arc<Origin>, format: Option<LineFormat>, is_new: bool) {
    let (batch, format, mut lines) = (Batch::starting_with(event), format.unwrap_or(LineFormat::Raw), Vec::new());
    if !tap::offer_alone(&batch, origin) && is_new {
        batch.write_lines(format, &mut lines);
        let channel = if format == LineFormat::Json { Channel::Out } else { Channel::Err };
        // As for any line of the console, there is nobody to tell if it can't be written.
        let _ = without_sigxfsz(|| Console::following_stdout().write(channel, &lines, &mut |_| {}));
    }
}

/// The trail of a `Logger` that was made with a run's settings.
pub fn trail_of(core: &Core) -> Option<Arc<TrailWriter>> {
    let tracker: Arc<dyn Any + Send + Sync> = core.tracker()?.clone();
    tracker.downcast().ok()
}
