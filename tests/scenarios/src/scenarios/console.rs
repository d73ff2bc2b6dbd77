//! A whole process, from outside: its standard streams, and the settings in its environment.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::programs::Ended;
use crate::rig::Rig;
use crate::seen::{assert_says, sorted};

scenarios! {
    both: console_text, console_json, console_error, console_error_at_once, console_shows_loss, stdout_locked,
        return_from_main, stdout_closed, program_overrides_environment, bad_settings, outside_a_launch, no_gpu;
    gpu: ;
}

#[track_caller]
fn assert_wrote(ended: &Ended, stdout: &str, stderr: &str) {
    assert_eq!((ended.code, &*ended.stdout, &*ended.stderr), (Some(0), stdout, stderr));
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
}

#[track_caller]
fn assert_fields(event: &Value, fields: Value) {
    for (name, value) in fields.as_object().unwrap() {
        assert_eq!(event.get(name), Some(value), "{name} of {event}");
    }
}

fn console_text(rig: &Rig) {
    let ended = rig.run_program("levels", &[("GPULOG", ""), ("GPULOG_FORMAT", " ")]);
    assert_wrote(
        &ended,
        "[block 0,0,0 thread 0,0,0] info\n",
        "[block 0,0,0 thread 0,0,0] error: error 3 -0.5\n[block 0,0,0 thread 0,0,0] warn: warn\n",
    );
    let ended = rig.run_program("levels", &[("GPULOG", " Debug "), ("GPULOG_FORMAT", "PLAIN")]);
    assert_wrote(&ended, "info\ndebug\n", "error 3 -0.5\nwarn\n");
    assert_eq!(rig.folder.read_dir().unwrap().count(), 0, "a clean exit removes the ring file");
}

fn console_json(rig: &Rig) {
    let ended = rig.run_program("levels", &[("GPULOG_FORMAT", "json"), ("RANK", "5")]);
    let events = json_lines(&ended.stdout);
    assert_eq!((events.len(), &*ended.stderr), (3, ""));
    let args = json!([{"name": null, "type": "f32", "value": -0.5}, {"name": "n", "type": "u32", "value": 3}]);
    let fields = json!({
        "event": "message", "text": "error 3 -0.5", "level": "error", "file": "tests/kernels/src/values.rs",
        "module": "gpulog_scenario_kernels::values", "block": [0, 0, 0], "thread": [0, 0, 0], "args": args,
        "kernel": "levels", "device": rig.on_gpu.then_some(0), "rank": 5,
    });
    assert_fields(&events[0], fields);
    assert!(["line", "launch", "pid"].iter().all(|name| events[0][name].is_u64()) && events[0]["host"].is_string());
    assert_eq!(events[0]["time"].as_str().unwrap().replace(char::is_numeric, "0"), "0000-00-00T00:00:00.000000000Z");
}

fn console_error(rig: &Rig) {
    let ended = rig.run_program("bounds", &[("GPULOG_FORMAT", "json"), ("GPULOG_ON_THROW", "Exit")]);
    let events = json_lines(&ended.stdout);
    assert_eq!((ended.code, events.len()), (Some(1), 1), "{ended:?}");
    let line = kernels::errors::BOUNDS_LINE;
    assert_fields(&events[0], json!({"event": "error", "kernel": "bounds", "line": line, "block": [1, 0, 0]}));
    assert!((1..=4).contains(&events[0]["count"].as_u64().unwrap()));
    assert_eq!(rig.folder.read_dir().unwrap().count(), 0, "nothing trapped, so no ring file is kept");
}

fn console_error_at_once(rig: &Rig) {
    let mut child = rig.program("error_on_console").spawn().unwrap();
    let mut stderr = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    assert_says(stderr.next().unwrap(), &["kernel `fail_and_wait` failed an assertion"]);
    // This is what lets the kernel end.
    drop(child.stdin.take());
    assert_eq!(stderr.last().unwrap(), "returned Assertion: thread::index() != 0: gone");
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

fn console_shows_loss(rig: &Rig) {
    let ended = rig.run_program("flood", &[("GPULOG_CAPACITY", "64K"), ("GPULOG_WHEN_FULL", "drop")]);
    let count = |notice: &str| {
        let count = notice.strip_prefix("gpulog: lost ").and_then(|rest| rest.split(' ').next()).expect(notice);
        count.replace(',', "").parse::<usize>().unwrap()
    };
    assert_says(&ended.stderr, &["the ring was full"]);
    assert_eq!(ended.stdout.lines().count() + ended.stderr.lines().map(count).sum::<usize>(), 1_000_000);
}

fn stdout_locked(rig: &Rig) {
    let ended = rig.run_program("locked_stdout", &[("GPULOG_CAPACITY", "64 KiB")]);
    assert_eq!((ended.code, ended.stdout.lines().count(), &*ended.stderr), (Some(0), 64_000, ""));
}

fn return_from_main(rig: &Rig) {
    let ended = rig.run_program("no_synchronize", &[("GPULOG_FORMAT", "plain")]);
    assert_eq!((ended.code, &*ended.stderr), (Some(0), ""));
    assert_eq!(sorted(ended.stdout.lines()), sorted((0..6400).map(|i| format!("{i} 0"))));
}

fn stdout_closed(rig: &Rig) {
    let (_, closed) = std::io::pipe().unwrap();
    let ended = Ended::from(rig.program("no_synchronize").stdout(closed).output().unwrap());
    assert!(ended.code == Some(0) && !ended.stderr.contains("panic"), "{ended:?}");
    assert_says(&ended.stderr, &["lost 6,400 messages"]);
}

fn program_overrides_environment(rig: &Rig) {
    let ended = rig.run_program("own_settings", &[("GPULOG", "trace"), ("GPULOG_FORMAT", "json")]);
    assert_wrote(&ended, "", "error 3 -0.5\n");
}

fn bad_settings(rig: &Rig) {
    for (name, value, advice) in [
        ("GPULOG", "loud", "error, warn, info, debug or trace"),
        ("GPULOG_FORMAT", "xml", "text, plain, json, full"),
        ("GPULOG_CAPACITY", "lots", "64K"),
        ("GPULOG_WHEN_FULL", "block", "wait, drop, overwrite"),
        ("GPULOG_ON_THROW", "ignore", "trap, exit"),
        ("GPULOG_DIR", "/no/such/folder", "no such folder"),
    ] {
        let ended = rig.run_program("levels", &[(name, value)]);
        assert_eq!(ended.code, Some(1), "{ended:?}");
        assert_says(ended.stderr, &["returned Setting: ", name, value, advice]);
    }
}

fn outside_a_launch(rig: &Rig) {
    let expected = format!("{{4}} 5% \"é\"\n{}7\n", "0123456789".repeat(1000));
    assert_wrote(&rig.run_program("outside_a_launch", &[]), &expected, "");
}

/// Where there is no driver, that is the error. Where there is one, it is told to show no GPU.
fn no_gpu(rig: &Rig) {
    let ended = rig.run_program("open_gpu", &[("CUDA_VISIBLE_DEVICES", "")]);
    assert!(ended.code == Some(1) && ended.stderr.starts_with("returned Driver: "), "{ended:?}");
}
