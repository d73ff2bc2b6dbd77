//! Registering the callbacks, once the program has loaded libtorch.

use crate::callbacks::{self, Observer};
use crate::libtorch::{self, Libtorch};
use crate::reader::Reader;
use crate::self_test;
use gpulog_process::fork::PerProcess;
use gpulog_process::libraries;
use gpulog_process::sync::Mutex;
use gpulog_process::threads::Background;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

/// The oldest and the newest release that were tested. Later ones work if they pass the self-test.
const SUPPORTED: &str = "2.7 to 2.14";

/// The test takes a few milliseconds. But it waits for the loader's lock, which the caller holds if it is a library's
/// constructor. Then the caller goes on after this long, and the callbacks come later.
const PATIENCE: Duration = Duration::from_secs(2);

/// Whether the callbacks are registered, or this PyTorch is refused. A forked child inherits both.
static IS_SETTLED: AtomicBool = AtomicBool::new(false);

#[derive(Default)]
struct Search {
    /// What [`libraries::loads`] was at the last look.
    loads: u64,
    has_begun_test: bool,
}

static SEARCH: PerProcess<Mutex<Search>> = PerProcess::new();

/// Starts to observe operators, if the program has loaded PyTorch by now. Until then each call looks again, which takes
/// about 20 µs. `refused` is told once why this PyTorch can't be observed.
pub fn observe(observer: Option<&'static dyn Observer>, refused: impl Fn(&str) + Copy + Send + 'static) {
    if IS_SETTLED.load(Relaxed) {
        return;
    }
    // Other threads wait here, so that they too have their first operator seen.
    let mut search = SEARCH.get().lock();
    let loads = libraries::loads();
    if search.has_begun_test || std::mem::replace(&mut search.loads, loads) == loads {
        return;
    }
    if libraries::paths(libtorch::FILE_NAME).is_empty() {
        return;
    }
    search.has_begun_test = true;
    let test = Background::start(move || {
        match tested_reader() {
            Ok(reader) => callbacks::register(reader, observer),
            Err(why) => {
                let version = libtorch::version().unwrap_or_else(|| "of an unknown version".to_owned());
                refused(&format!("PyTorch {version} is not supported: {why}. gpulog supports {SUPPORTED}"));
            }
        }
        IS_SETTLED.store(true, Relaxed);
    });
    if test.wait(PATIENCE).is_err_and(|error| error.is_disconnected()) {
        refused("the self-test for PyTorch could not run");
    }
}

fn tested_reader() -> Result<Reader, String> {
    let torch = Box::leak(Box::new(Libtorch::bind()?));
    Ok(Reader { layout: self_test::run(torch)?, torch })
}
