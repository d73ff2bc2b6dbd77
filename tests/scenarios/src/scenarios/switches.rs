//! Panics, and the options of the build helper.

use gpulog::{ErrorKind, OnThrow};
use kernels::switches::PANIC_LINE;

use crate::gpu::ptx;
use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::sorted;

scenarios! {
    both: panics, formatted_panics;
    gpu: debug_assertions_off, max_level_and_no_marks, own_panic_handler, warp_functions_beside_the_macros;
}

/// The texts of the three kinds of panic, each of which must have its own line.
fn panic_texts(rig: &Rig) -> [String; 3] {
    [(4, OnThrow::Exit), (5, OnThrow::Exit), (6, OnThrow::Trap)].map(|(n, on_throw)| {
        let error = rig.failure(rig.builder().on_throw(on_throw), launch!(switches::panics, 1, 3, n));
        assert_eq!((error.kind(), error.kernel(), error.count()), (ErrorKind::Panic, Some("panics"), 3), "{error}");
        assert_eq!((error.file(), error.line()), (Some("tests/kernels/src/switches.rs"), Some(PANIC_LINE + n - 4)));
        error.text().to_owned()
    })
}

const LITERAL_TEXTS: [&str; 2] = ["called `Option::unwrap()` on a `None` value", "no such case"];

fn panics(rig: &Rig) {
    assert_eq!(panic_texts(rig)[1..], LITERAL_TEXTS);
}

/// A build for debugging, as the CPU's is under `cargo test`.
fn formatted_panics(rig: &Rig) {
    if rig.on_gpu {
        rig.load(ptx!("debug"));
    }
    let (result, _) = rig.observe(rig.exiting(), launch!(switches::debug_assertion, 1, 1, 1));
    let expected = (rig.on_gpu || cfg!(debug_assertions)).then_some("n == 0");
    assert_eq!(result.as_ref().err().map(|error| error.text()), expected);

    let texts = panic_texts(rig);
    assert_eq!(texts[0], "index out of bounds: the len is 4 but the index is 4");
    assert_eq!(texts[1..], LITERAL_TEXTS);
}

fn warp_functions_beside_the_macros(rig: &Rig) {
    assert_eq!(
        sorted(rig.printed(launch!(warps::sum_of_a_block, 1, 64, 59)).texts()),
        ["block: sum 2016", "warp 0: sum 496, over the limit 0x0", "warp 1: sum 1520, over the limit 0xf0000000"]
    );
}

fn debug_assertions_off(rig: &Rig) {
    assert_eq!(rig.printed(launch!(switches::debug_assertion, 1, 1, 1)).texts(), [""; 0]);
}

fn max_level_and_no_marks(rig: &Rig) {
    rig.load(ptx!("quiet"));
    let (result, seen) = rig.observe(rig.builder().filter("trace"), launch!(switches::print_and_throw, 1, 1, 3));
    assert_eq!((seen.texts(), rig.board().get(0)), (vec!["error".to_owned(), "warn".to_owned()], 4));
    let error = result.unwrap_err();
    assert_eq!((error.text(), error.kernel(), seen.messages[0].kernel()), ("thrown", None, None));
    assert!(error.to_string().starts_with("an unknown kernel threw"), "{error}");
}

fn own_panic_handler(rig: &Rig) {
    rig.load(ptx!("own_handler"));
    let (log, mut events) = rig.start(rig.exiting());
    // A marked launch first, whose name the unmarked one must not get.
    rig.run(&log, launch!(switches::debug_assertion, 1, 1, 0)).unwrap();
    let error = rig.run(&log, launch!("bare", 1, 2, 1)).unwrap_err();
    assert_eq!((error.text(), error.code(), error.kernel()), ("my own handler", Some(99), None));
    assert_eq!(crate::seen::Seen::queued(&mut events).texts(), ["bare 0", "bare 1"]);
}
