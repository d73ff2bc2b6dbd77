//! Turning a panic in a kernel into the error that a GPU would give.

use crate::describe::PanicArguments;
use core::any::Any;
use core::cell::Cell;
use gpulog_protocol::site;
use std::boxed::Box;
use std::string::String;
use std::sync::Once;

std::thread_local! {
    /// The file, line and column of this thread's last panic in a kernel.
    static PLACE: Cell<Option<(String, u32, u32)>> = const { Cell::new(None) };
}

/// Only a hook learns where a panic happened. Panics outside kernels go on to the hook that was there before.
pub(super) fn install_hook(is_in_kernel: fn() -> bool) {
    static INSTALLED: Once = Once::new();
    if std::thread::panicking() {
        return;
    }
    INSTALLED.call_once(|| {
        let outer = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |info| {
            // Where panics abort, no error will be returned, and the usual report is the only one.
            if cfg!(panic = "abort") || !is_in_kernel() {
                return outer(info);
            }
            PLACE.set(info.location().map(|place| (place.file().into(), place.line(), place.column())));
        }));
    });
}

/// Calls `fail` with a hash of the place of this thread's last panic, and with the arguments of the panic site.
pub(super) fn report(payload: &(dyn Any + Send), fail: impl FnOnce(u64, &PanicArguments<'_>)) {
    let (file, line, column) = PLACE.take().unwrap_or_default();
    let text = payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    let place = site::id(file.as_bytes()) ^ (u64::from(line) << 32 | u64::from(column));
    fail(place, &PanicArguments { file: &file, line, text: text.unwrap_or("") });
}
