//! The limits on the copies of a final print that are held for a report which never comes.

use crate::machine;
use crate::machine::{Machine, Ran};
use gpulog_cpp_tests::on_path;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Once, mpsc};
use std::time::Duration;

const UNSUPPORTED: &str = "final: 5 bits are unsupported in thread";

/// A scenario of `tests/capture/programs/causes.cpp`.
fn command(machine: &Machine, scenario: &str) -> Command {
    static BUILT: Once = Once::new();
    let folder = machine.shared.join("held_prints");
    BUILT.call_once(|| {
        std::fs::create_dir_all(&folder).unwrap();
        gpulog_capture_tests::add_with_image(&on_path("nvcc").unwrap(), "causes", &folder).unwrap();
    });
    let mut command = machine.gpulog(&["run", "--"]);
    command.arg(folder.join("causes")).arg(scenario).arg(folder);
    command
}

#[test]
fn held_copies_go_out_while_the_program_runs_on() {
    let machine = machine!();
    let mut command = command(&machine, "final_format_and_a_wait");
    let mut program = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (output, (send, lines)) = (BufReader::new(program.stdout.take().unwrap()), mpsc::channel());
    std::thread::spawn(move || output.lines().try_for_each(|line| send.send(line.unwrap())));
    let early = std::iter::from_fn(|| lines.recv_timeout(Duration::from_secs(120)).ok()).take(64);
    let count = early.filter(|line| line.starts_with(UNSUPPORTED)).count();
    // This closes the input, for which the program waits.
    assert!(program.wait().unwrap().success());
    assert_eq!((count, lines.iter().count()), (64, 0));
}

#[test]
fn copies_that_find_no_room_are_counted() {
    let machine = machine!();
    let ran = Ran::of(&mut command(&machine, "final_format_in_a_flood"));
    let printed = ran.stdout.matches(UNSUPPORTED).count();
    let lost = ran.stderr.replace(',', "").split(' ').find_map(|word| word.parse::<usize>().ok());
    assert!(ran.status.success() && printed > 10_000, "{printed}: {}", ran.stderr);
    assert_eq!(lost.map(|lost| printed + lost), Some(4_096 * 64), "{printed}: {}", ran.stderr);
}
