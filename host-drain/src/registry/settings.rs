//! What a program asks of a `Logger` that it may have to share.

use crate::logger::builder::Builder;
use crate::logger::core::Core;
use crate::logger::frontend::Frontend;
use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_log::model::settings::{LineFormat, OnThrow, WhenFull};
use std::path::PathBuf;
use std::sync::Arc;

/// What a program chose, as [`Builder`]'s methods of these names take it. The rest is left to the environment and the
/// defaults.
#[derive(Clone, Debug, Default)]
#[expect(missing_docs, reason = "the builder describes each")]
pub struct Settings {
    pub filter: Option<String>,
    pub format: Option<LineFormat>,
    pub capacity: Option<u64>,
    pub when_full: Option<WhenFull>,
    pub on_throw: Option<OnThrow>,
    pub dir: Option<PathBuf>,
    pub record: Option<PathBuf>,
    pub save: Option<PathBuf>,
    pub otlp: Option<bool>,
    pub no_console: bool,
    /// For a `Logger` that the program has not asked for.
    pub frontend: Option<Arc<dyn Frontend>>,
}

impl Settings {
    pub(super) fn builder(&self) -> Builder {
        let mut builder = Builder::default().console(!self.no_console);
        builder = self.filter.iter().fold(builder, |builder, filter| builder.filter(filter));
        builder = self.format.into_iter().fold(builder, |builder, format| builder.format(format));
        builder = self.capacity.into_iter().fold(builder, |builder, bytes| builder.capacity(bytes));
        builder = self.when_full.into_iter().fold(builder, |builder, policy| builder.when_full(policy));
        builder = self.on_throw.into_iter().fold(builder, |builder, action| builder.on_throw(action));
        builder = self.record.iter().fold(builder, |builder, path| builder.record(path));
        builder = self.save.iter().fold(builder, |builder, folder| builder.save(folder));
        builder.otlp = self.otlp;
        builder.frontend = self.frontend.clone();
        self.dir.iter().fold(builder, |builder, folder| builder.dir(folder))
    }

    /// Says which of a later program's choices it can't have, since `core` was made with these.
    pub(super) fn compare(&self, later: &Settings, core: &Core) -> Result<(), Error> {
        fn differs<T: PartialEq>(first: Option<T>, later: Option<T>) -> bool {
            later.is_some() && later != first
        }
        let shared = "this device has a Logger already, whose ring and settings are shared";
        if differs(Some(core.file.on_throw), later.on_throw) {
            return Err(Error::new(ErrorKind::Setting, format!("{shared}, and its on_throw is another")));
        }
        let ignored = [
            ("filter", differs(self.filter.as_ref(), later.filter.as_ref())),
            ("format", differs(self.format, later.format)),
            ("capacity", differs(self.capacity, later.capacity)),
            ("when_full", differs(Some(core.file.when_full), later.when_full)),
            ("dir", differs(self.dir.as_ref(), later.dir.as_ref())),
            ("record", differs(self.record.as_ref(), later.record.as_ref())),
            ("save", differs(self.save.as_ref(), later.save.as_ref())),
            ("otlp", differs(self.otlp, later.otlp)),
            ("console", later.no_console && !self.no_console),
        ];
        let ignored: Vec<&str> = ignored.into_iter().filter_map(|(name, differs)| differs.then_some(name)).collect();
        if !ignored.is_empty() {
            core.notice(format!("{shared}, so these of a later one are ignored: {}", ignored.join(", ")));
        }
        Ok(())
    }
}
