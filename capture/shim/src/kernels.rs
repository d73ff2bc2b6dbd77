//! What a launch runs.

use crate::handles::{Link, Loaded, WriterUse};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Kernel {
    /// Empty if it is unknown.
    pub symbol: String,
    /// Whether it has an assertion that gpulog would report.
    pub can_fail: bool,
    pub prints: bool,
    /// Whether it may launch kernels or graphs from the device.
    pub launches_others: bool,
}

impl Kernel {
    pub const UNKNOWN: Kernel = Kernel { symbol: String::new(), can_fail: true, prints: true, launches_others: false };

    /// `links` are those of its module.
    pub fn of(Loaded { image, symbol, .. }: &Loaded, links: &[Link]) -> Kernel {
        if symbol.is_empty() {
            return Kernel::UNKNOWN;
        }
        // Either may do anything.
        let is_opaque = image.launches_others || links.iter().any(|link| matches!(link, Link::Macros { .. }));
        let writer_use = image.writer_use(symbol);
        Kernel {
            symbol: String::from_utf8_lossy(symbol).into_owned(),
            can_fail: is_opaque || writer_use != WriterUse::Nothing,
            prints: is_opaque || writer_use == WriterUse::Prints,
            launches_others: image.launches_others,
        }
    }
}
