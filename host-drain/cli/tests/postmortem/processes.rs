//! Whole processes: killed, exiting, forking and sharing a pipe.

use crate::bench::{Bench, assert_says, count, counted, json, stdout, texts};
use gpulog::{Event, Logger, Postmortem, State};
use std::io::{self, BufRead, BufReader, Read};
use std::process::{Command, Stdio};

/// Starts this binary again, to run `program` below.
fn start(bench: &Bench, part: &str) -> Command {
    let mut command = bench.program(std::env::current_exe().unwrap());
    command.args(["--exact", "processes::exit_delivers_and_is_no_kill", "--nocapture", "-q"]).env("PART", part);
    command.env("GPULOG_FORMAT", "plain").env("GPULOG_CAPACITY", "1M");
    command
}

fn program(part: &str) -> ! {
    let builder = Logger::builder().console(part != "silent").sink(|_: &Event| {});
    let log = builder.cpu().unwrap();
    let wait = || drop(io::stdin().read(&mut [0]));
    match part {
        "exit" => drop(log.run(1, 1, || {
            count(0, 10_000);
            std::process::exit(0)
        })),
        "fork" => {
            log.run(1, 1, || count(0, 2)).unwrap();
            for lingers in [false, true] {
                // SAFETY: the children use only what a forked child may, which is what this tests.
                let child = unsafe { libc::fork() };
                if child == 0 {
                    assert!(log.run(1, 1, || count(100, 101)).is_err());
                    lingers.then(wait);
                    drop(log);
                    std::process::exit(0);
                }
                // SAFETY: no status is asked for.
                (!lingers).then(|| unsafe { libc::waitpid(child, std::ptr::null_mut(), 0) });
            }
            log.run(1, 1, || count(2, 4)).unwrap();
            println!("ready");
            wait();
        }
        "full" => {
            let limit = libc::rlimit { rlim_cur: 50_000, rlim_max: 50_000 };
            // SAFETY: a pointer to a local.
            unsafe { libc::setrlimit(libc::RLIMIT_FSIZE, &raw const limit) };
            (0..100).for_each(|n| log.run(1, 1, || count(n * 100, n * 100 + 100)).unwrap());
        }
        "silent" => drop(log.run(1, 1, || {
            count(0, 5);
            gpulog::dwarn!("careful");
            gpulog::thread::trap()
        })),
        _ => log.run(1, 1, || count(0, 10_000)).unwrap(),
    }
    drop(log);
    std::process::exit(0)
}

fn messages(output: &str) -> Vec<&str> {
    output.lines().filter(|line| !matches!(*line, "" | "running 1 test")).collect()
}

#[test]
fn exit_delivers_and_is_no_kill() {
    if let Ok(part) = std::env::var("PART") {
        program(&part);
    }
    let bench = Bench::new();
    assert_eq!(
        messages(&stdout(start(&bench, "exit").env("GPULOG_RECORD", "run").output().unwrap())),
        counted(0..10_000)
    );
    for arguments in [&["dump"][..], &["dump", "run"]] {
        assert_says(bench.gpulog(arguments), &["state        exited", "messages     10,000\n"]);
    }
}

#[test]
fn a_forked_child_neither_harms_the_ring_nor_hides_a_kill() {
    let bench = Bench::new();
    let mut command = start(&bench, "fork");
    command.env("GPULOG_RECORD", " run-%r ").env("SLURM_PROCID", "7").stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut parent = command.spawn().unwrap();
    let (_keeps_the_child, output) = (parent.stdin.take(), parent.stdout.take().unwrap());
    assert!(BufReader::new(output).lines().any(|line| line.unwrap() == "ready"));
    let summary = || json(&bench.gpulog(&["dump", "--format=json"])).remove(0);
    let ring = summary()["path"].as_str().unwrap().to_owned();
    std::fs::copy(&ring, bench.path("copy")).unwrap();
    assert_eq!([&*ring, "copy"].map(|name| Postmortem::open(bench.path(name)).unwrap().state()), [State::Running; 2]);
    assert_says(bench.gpulog(&["clean"]), &["removed 0 ring files, and kept 1"]);

    parent.kill().unwrap();
    parent.wait().unwrap();
    for name in [&ring, "run-7"] {
        let log = Postmortem::open(bench.path(name)).unwrap();
        assert_eq!((log.state(), log.origin().rank, texts(&log)), (State::Killed, Some(7), counted(0..4)));
    }
    assert_says(bench.gpulog(&["list"]), &["killed", &ring]);
    assert_says(bench.gpulog(&["clean", "--dry-run"]), &["would remove 1 ring file"]);
    assert_says(bench.gpulog(&["clean"]), &["removed 1 ring file, and kept 0"]);
    assert_eq!([&*ring, "copy", "run-7"].map(|name| bench.path(name).exists()), [false, true, true]);
}

#[test]
fn a_full_disk_is_reported_once_and_the_program_goes_on() {
    let bench = Bench::new();
    let output = start(&bench, "full").env("GPULOG_RECORD", "run").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr).matches("the recording").count(), 1, "{output:?}");
    assert_eq!(messages(&stdout(output)), counted(0..10_000));
    let log = Postmortem::open(bench.path("run")).unwrap();
    assert_eq!((log.state(), texts(&log)), (State::Unknown, counted(0..log.messages() as u32)));
    assert_says(&log, &["the file is incomplete"]);
}

#[test]
fn two_processes_on_one_pipe_split_no_line() {
    let (bench, (reader, writer)) = (Bench::new(), io::pipe().unwrap());
    let spawn = |rank| {
        start(&bench, "count").env("RANK", rank).env("GPULOG_RECORD", "%p").stdout(writer.try_clone().unwrap()).spawn()
    };
    let children = ["0", "1"].map(spawn);
    drop(writer);
    let output = io::read_to_string(reader).unwrap();
    assert!(children.into_iter().all(|child| child.unwrap().wait().unwrap().success()));
    let (mut lines, mut expected) = (messages(&output), [counted(0..10_000), counted(0..10_000)].concat());
    lines.sort_unstable();
    expected.sort_unstable();
    assert_eq!(lines, expected);
    let merged = bench.lines(&["dump", ".", "--format=plain"]);
    for rank in ["[rank 0] ", "[rank 1] "] {
        assert!(merged.iter().filter_map(|line| line.strip_prefix(rank)).eq(counted(0..10_000)));
    }
}

#[test]
fn without_the_console_nothing_is_written_and_a_trap_is_saved() {
    let bench = Bench::new();
    let output = start(&bench, "silent").env("GPULOG_SAVE", "saved").output().unwrap();
    assert_eq!(output.stderr, b"");
    assert_eq!(messages(&stdout(output)), [""; 0]);
    assert_says(bench.gpulog(&["dump", "saved"]), &["state        faulted", "a thread trapped", "warn: careful"]);
}
