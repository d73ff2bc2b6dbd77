//! The panic handler that the build helper turns on.

use crate::describe::{PANIC_SITE, PanicArguments};
use core::panic::{Location, PanicInfo};

#[panic_handler]
fn on_panic(info: &PanicInfo<'_>) -> ! {
    #[cfg(gpulog_panic = "location")]
    report(info.location(), info.message().as_str().unwrap_or(""));
    #[cfg(gpulog_panic = "formatted")]
    report(info.location(), formatted::Text::of(info.message()).as_str());
}

#[inline(always)]
fn report(location: Option<&Location<'_>>, text: &str) -> ! {
    let (file, line) = location.map_or(("", 0), |location| (location.file(), location.line()));
    // Each place that can panic has a `Location` of its own, so panics fold by place.
    let place = location.map_or(0, |location| core::ptr::from_ref(location).addr() as u64);
    super::fail(PANIC_SITE, place, &PanicArguments { file, line, text })
}

#[cfg(gpulog_panic = "formatted")]
mod formatted {
    use core::fmt::{self, Write};

    const ROOM: usize = 256;
    const CUT: &str = "…";

    /// A panic's text, on the thread's stack. One that is too long ends in an ellipsis.
    pub(super) struct Text {
        bytes: [u8; ROOM + CUT.len()],
        length: usize,
    }

    impl Text {
        pub(super) fn of(message: impl fmt::Display) -> Text {
            let mut text = Text { bytes: [0; _], length: 0 };
            if write!(text, "{message}").is_err() {
                text.push(CUT.as_bytes());
            }
            text
        }

        fn push(&mut self, bytes: &[u8]) {
            for (place, &byte) in self.bytes.iter_mut().skip(self.length).zip(bytes) {
                *place = byte;
                self.length += 1;
            }
        }

        pub(super) fn as_str(&self) -> &str {
            self.bytes.get(..self.length).and_then(|bytes| core::str::from_utf8(bytes).ok()).unwrap_or("")
        }
    }

    impl Write for Text {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let fits = text.floor_char_boundary(ROOM.saturating_sub(self.length));
            self.push(text.as_bytes().get(..fits).unwrap_or(&[]));
            if fits == text.len() { Ok(()) } else { Err(fmt::Error) }
        }
    }
}
