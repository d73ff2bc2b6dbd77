//! Values arrive as `format!` shows them, with all that is known of their site and thread.

use std::time::{Duration, SystemTime};

use gpulog::{Level, Message, Value};
use kernels::values::{LETTERS, formats_by_std};

use crate::launch::launch;
use crate::rig::Rig;
use crate::seen::Seen;

scenarios! {
    both: integers, floats, formats, many_arguments, strings, literals, side_effects, lookalike_sites, event_fields;
    gpu: ;
}

fn integers(rig: &Rig) {
    let expected = [
        "-7 -2147483648 4294967295",
        "-9223372036854775808 1 18446744073709551615",
        "1 18446744073709551615 -9223372036854775808",
        "18446744073709551615 -9223372036854775808 1",
        "true",
    ];
    assert_eq!(rig.printed(launch!(values::integers, 1, 1, 3)).texts(), expected);
}

fn floats(rig: &Rig) {
    let expected = ["0.1 0.30000000000000004 2.5e-9", "NaN -0 inf", "1.5 -2.5", "3", "0"];
    assert_eq!(rig.printed(launch!(values::floats, 1, 1, 3)).texts(), expected);
}

/// Every thread of a warp and a half must print `expected`.
fn assert_all_print(seen: &Seen, expected: &[String]) {
    (0..48).for_each(|i| assert_eq!(seen.texts_of([0; 3], [i, 0, 0]), expected, "thread {i}"));
    assert_eq!(seen.messages.len(), 48 * expected.len());
}

fn formats(rig: &Rig) {
    assert_all_print(&rig.printed(launch!(values::formats, 1, 48, 3)), &formats_by_std(3));
}

fn many_arguments(rig: &Rig) {
    let numbers = |count: u32| (3..3 + count).map(|number| number.to_string()).collect::<Vec<_>>().join(" ");
    assert_all_print(&rig.printed(launch!(values::many_arguments, 1, 48, 3)), &[numbers(33), numbers(64)]);
}

fn strings(rig: &Rig) {
    let seen = rig.printed(launch!(values::strings, 1, 64, 3));
    for i in 0..64 {
        assert_eq!(seen.texts_of([0; 3], [i as u32, 0, 0]), [format!("{}|{i}", &LETTERS[i..i + i % 41])]);
    }
    assert!(seen.texts().iter().any(|text| text.contains('\0')));
}

fn literals(rig: &Rig) {
    let expected = ["{4} 5% \"é\"".to_owned(), "0123456789".repeat(1000) + "7"];
    assert_all_print(&rig.printed(launch!(values::literals, 1, 48, 3)), &expected);
}

fn side_effects(rig: &Rig) {
    let seen = rig.printed(launch!(values::side_effects, 1, 1, 3));
    assert_eq!(seen.texts(), ["1 1 2", "inner 3", "outer 4", "next() + 10 = 13"]);
    assert_eq!([rig.board().get(0), rig.board().get(1)], [3, 13]);
}

fn lookalike_sites(rig: &Rig) {
    let seen = rig.printed(launch!(values::lookalikes, 1, 1, 3));
    assert_eq!(seen.texts(), ["value 1.5", "value -3", "generic 3", "generic 3.0"]);
    let own = ("kernels/src/values.rs", "gpulog_scenario_kernels::values");
    let library = ("kernels/library/src/lib.rs", "gpulog_library_kernels");
    let sites = [(own, "f32"), (library, "i16"), (own, "u8"), (own, "f64")];
    for ((message, ((file, module), type_name)), cell) in seen.messages.iter().zip(sites).zip(0..) {
        assert!(message.file().ends_with(file), "{message:?}");
        assert_eq!((message.module(), message.line()), (module, rig.board().get(cell)));
        assert_eq!(message.args().map(|arg| arg.type_name()).collect::<Vec<_>>(), [type_name]);
    }
}

fn event_fields(rig: &Rig) {
    let (log, mut events) = rig.start(rig.builder().filter("trace"));
    let [first, second] = [(); 2].map(|()| {
        rig.run(&log, launch!(values::levels, 1, 1, 3)).unwrap();
        Seen::queued(&mut events).messages
    });
    let levels: Vec<_> = first.iter().map(Message::level).collect();
    assert_eq!(levels, [Level::Error, Level::Warn, Level::Info, Level::Debug, Level::Trace]);

    let message = &first[0];
    let args: Vec<_> = message.args().map(|arg| (arg.name(), arg.type_name(), arg.value())).collect();
    assert_eq!(args, [(None, "f32", Value::F32(-0.5)), (Some("n"), "u32", Value::U32(3))]);
    assert_eq!((message.text().as_str(), message.line()), ("error 3 -0.5", rig.board().get(0)));
    assert_eq!((message.kernel(), message.device()), (Some("levels"), rig.on_gpu.then_some(0)));
    assert!(first.iter().all(|other| other.launch() == message.launch()));
    assert_ne!(second[0].launch(), message.launch());

    assert!(first.iter().chain(&second).is_sorted_by_key(Message::time));
    let age = SystemTime::now().duration_since(message.time()).unwrap_or_else(|ahead| ahead.duration());
    assert!(age < Duration::from_secs(600), "the device's clock is {age:?} from the host's");
}
