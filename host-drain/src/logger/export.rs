//! A `Logger`'s output to an OpenTelemetry collector.

use super::core::Core;
use gpulog_log::model::error::Error;

impl Core {
    /// Gives the collector of the standard variables every event from now on.
    #[cfg(feature = "otlp")]
    pub(super) fn start_exporter(&self) -> Result<(), Error> {
        use crate::delivery::exporter::Exporter;
        use crate::delivery::outlet::Consumer;
        use gpulog_export::otlp::settings::Settings;
        use gpulog_log::model::error::{ErrorExt, ErrorKind};

        let settings = Settings::from_env().map_err(|why| Error::new(ErrorKind::Setting, why))?;
        settings.warnings.iter().for_each(|warning| self.notice(warning));
        let outlet = self.new_outlet(Consumer::Sink("the exporter"));
        let (exporter, output) = Exporter::start(settings, &outlet).map_err(Error::no_thread)?;
        self.start_output(&outlet, output)?;
        *self.straggler.lock() = Some(exporter);
        Ok(())
    }

    /// No error, since the variable may be set for a whole job, and meant for its other programs.
    #[cfg(not(feature = "otlp"))]
    pub(super) fn start_exporter(&self) -> Result<(), Error> {
        self.notice("GPULOG_OTLP is on, and nothing is sent: this program was built without gpulog's feature `otlp`");
        Ok(())
    }
}
