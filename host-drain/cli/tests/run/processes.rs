//! Statuses, signals, settings and verdicts.

use crate::machine;
use crate::machine::{Ran, said};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::Stdio;
use std::time::{Duration, Instant};

#[test]
fn a_failed_run_ends_with_the_verdict_and_the_file() {
    for (scenario, status, how, state) in [
        ("status", 3 << 8, "exited with status 3", "exited"),
        ("killed", 9, "signal 9 (SIGKILL)", "ended without closing its log"),
    ] {
        let machine = machine!();
        let (ran, ring) = (machine.run(&[], scenario), machine.files("GPULOG_DIR").remove(0));
        let verdict: Vec<&str> = ran.stderr.lines().collect();
        assert!(ran.status.into_raw() == status && verdict.len() == 3 && verdict[0].ends_with(how), "{ran:?}");
        assert!(verdict[1].ends_with(&format!("(driver), GPU 0: {state}; 2 messages in its ring")), "{ran:?}");
        assert_eq!(verdict[2], format!("gpulog: the log is kept: gpulog dump {}", ring.display()));
        assert!(Ran::of(machine.gpulog(&["dump"]).arg(ring)).stdout.contains("] hello 1:1\n"));
    }
}

#[test]
fn a_program_whose_reader_has_left_gets_no_verdict() {
    let machine = machine!();
    let ran = machine.run_shell(&format!("{}; kill -PIPE $$", machine.scenario("hello")));
    assert!(ran.status.signal() == Some(libc::SIGPIPE) && ran.stderr.is_empty(), "{ran:?}");
    assert!(machine.files("GPULOG_DIR").is_empty());
}

#[test]
fn leaving_a_kernel_that_cannot_print_is_a_clean_end() {
    assert_eq!(machine!().run_cleanly(&[], "leave_a_silent_kernel").lines(), said("hello", [1]));
}

#[test]
fn a_failed_run_with_no_log_says_why() {
    let machine = machine!();
    assert!(machine.run(&[], "no_kernel").stderr.contains("launched no kernel"));
    let bypassed = machine.run_shell(&format!("LD_PRELOAD= {}", machine.scenario("status")));
    assert!(bypassed.lines() == said("vendor", [1]) && bypassed.stderr.contains("passed gpulog by"), "{bypassed:?}");
}

#[test]
fn what_cannot_start_has_the_status_that_env_gives() {
    let machine = machine!();
    for (arguments, status, words) in [
        (&["no such\x1b"][..], 127, "can't run no such\\u{1b}"),
        (&["/"], 126, "can't run /"),
        (&["--format", "xml", "true"], 125, "--format \"xml\": use one of text, plain, json, full, raw"),
        (&["--filter=text=", "true"], 125, "a part of a format"),
        (&["--dir", "/nowhere", "true"], 125, "no such folder"),
    ] {
        let ran = Ran::of(machine.gpulog(&["run"]).args(arguments));
        assert!(ran.status.code() == Some(status) && ran.stderr.contains(words), "{ran:?}");
    }
    assert!(
        Ran::of(machine.gpulog(&["run", "true"]).env("GPULOG_CAPACITY", "lots"))
            .stderr
            .contains("GPULOG_CAPACITY=\"lots\"")
    );
}

#[test]
fn signals_reach_the_program() {
    let machine = machine!();
    for (signal, last_words) in
        [(libc::SIGTERM, "handled\n"), (libc::SIGUSR1, "handled\n"), (libc::SIGINT, ""), (libc::SIGKILL, "")]
    {
        let script = "trap 'echo handled; exit 7' TERM USR1; echo ready; read line; echo unharmed";
        let mut command = machine.gpulog(&["run", "sh", "-c", script]);
        // A shell that runs the tests in the background has them ignore SIGINT, and children inherit that.
        // SAFETY: `signal` may be called between a fork and an exec.
        unsafe {
            command.pre_exec(|| {
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(())
            })
        };
        let mut run = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let (_stdin, mut stdout, mut text) =
            (run.stdin.take(), BufReader::new(run.stdout.take().unwrap()), String::new());
        stdout.read_line(&mut String::new()).unwrap();
        // SAFETY: the process is this test's own child.
        unsafe { libc::kill(run.id() as i32, signal) };
        stdout.read_to_string(&mut text).unwrap();
        let expected = if last_words.is_empty() { signal } else { 7 << 8 };
        assert_eq!((run.wait().unwrap().into_raw(), &*text), (expected, last_words), "signal {signal}");
    }
}

#[test]
fn a_signal_for_the_whole_group_reaches_the_program_once() {
    let machine = machine!();
    // Real-time signals are queued, so none merges with another. `gpulog run` passes the lower number on first.
    let script = "
import signal
awaited = {signal.SIGRTMIN, signal.SIGRTMIN + 1}
signal.pthread_sigmask(signal.SIG_BLOCK, awaited)
print('ready', flush=True)
count = 0
while signal.sigwait(awaited) == signal.SIGRTMIN:
    count += 1
print(count)";
    let mut run =
        machine.gpulog(&["run", "python3", "-c", script]).process_group(0).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    let (pid, counted) = (run.id() as i32, libc::SIGRTMIN());
    for (target, signal) in [(-pid, counted), (pid, counted), (-pid, counted), (pid, counted + 1)] {
        // SAFETY: the process and its group are this test's own.
        unsafe { libc::kill(target, signal) };
    }
    assert!(lines.next().unwrap() == "3" && run.wait().unwrap().success());
}

#[test]
fn a_signal_for_the_programs_parent_reaches_it() {
    let machine = machine!();
    let script = format!("trap 'echo signalled' USR1; '{}' run sh -c 'kill -USR1 $PPID'", env!("CARGO_BIN_EXE_gpulog"));
    let ran = Ran::of(machine.command("sh").args(["-c", &format!("{script}; echo status $?")]));
    assert_eq!(ran.stdout, "signalled\nstatus 0\n", "{ran:?}");
}

#[test]
fn the_rings_of_finished_children_do_not_wait_for_the_runs_end() {
    let machine = machine!();
    let (clean, terminated) = (machine.scenario("hello"), machine.scenario("terminated"));
    let script = format!("{clean}; read line; for child in 1 2 3; do {terminated}; done; read line");
    let mut run = machine.gpulog(&["run", "sh", "-c", &script]);
    let run = run.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let is_small = |ring: &PathBuf| ring.metadata().is_ok_and(|found| (1..256 << 10).contains(&(found.blocks() * 512)));
    let await_small_rings = |count, gone: &[PathBuf]| {
        let deadline = Instant::now() + Duration::from_secs(120);
        loop {
            let rings = machine.files("GPULOG_DIR");
            if rings.len() == count && rings.iter().all(|ring| is_small(ring) && !gone.contains(ring)) {
                run.stdin.as_ref().unwrap().write_all(b"\n").unwrap();
                return rings;
            }
            assert!(Instant::now() < deadline, "{rings:?}");
            std::thread::sleep(Duration::from_millis(20));
        }
    };
    let clean = await_small_rings(1, &[]);
    let later = await_small_rings(3, &clean);
    let verdict = String::from_utf8(run.wait_with_output().unwrap().stderr).unwrap();
    for ring in later.iter().map(|ring| ring.to_str().unwrap()) {
        let dump = machine.dump(&[ring]);
        assert!(verdict.contains(ring) && dump.contains("] hello 1:1\n") && !dump.contains("incomplete"), "{dump}");
    }
}

#[test]
fn the_program_keeps_its_signal_mask_and_what_it_ignores() {
    let machine = machine!();
    let show = |gpulog: &str| format!("trap '' PIPE HUP; exec {gpulog} grep -E '^Sig(Blk|Ign)' /proc/self/status");
    let [with, without] = [&format!("'{}' run", env!("CARGO_BIN_EXE_gpulog")), ""]
        .map(|gpulog| Ran::of(machine.command("sh").args(["-c", &show(gpulog)])));
    assert_eq!(without.stdout.lines().count(), 2, "{without:?}");
    assert_eq!((with.stdout, with.stderr), (without.stdout, without.stderr));
}

#[test]
fn flags_win_over_variables_and_are_private() {
    let mut machine = machine!();
    machine.set("GPULOG_FORMAT", " Text ").set("GPULOG", "thread=1");
    assert_eq!(machine.run_cleanly(&[], "hello").stdout, "[block 0,0,0 thread 1,0,0] hello 1:1\n");
    assert_eq!(
        machine.run_cleanly(&["--format=RAW", "--filter", "thread=0,text=hello"], "hello").stdout,
        "hello 1:0\n"
    );
    let seen = Ran::of(&mut machine.gpulog(&[
        "run",
        "--format=raw",
        "--filter=text=x",
        "sh",
        "-c",
        "echo $GPULOG $GPULOG_FORMAT",
    ]));
    assert_eq!(seen.stdout, "thread=1 Text\n");
    assert!(
        machine.run(&["--filter=text=absent"], "hello").stderr.contains("no message matched the filter text=absent")
    );
}

#[test]
fn a_recording_that_cannot_be_made_costs_no_line() {
    let machine = machine!();
    machine.run_cleanly(&["--record", "run.rec"], "hello");
    assert!(Ran::of(&mut machine.gpulog(&["dump", "--format=raw", "run.rec"])).stdout.contains("\nhello 1:1\n"));
    let again = machine.run(&["--record", "run.rec"], "hello");
    assert!(again.lines() == said("hello", [1]) && again.stderr.contains("put %p in the name"), "{again:?}");
}

#[test]
fn runs_nest() {
    let machine = machine!();
    let ran = machine.run_shell(&format!(
        "'{}' run --format=text {}",
        env!("CARGO_BIN_EXE_gpulog"),
        machine.scenario("hello")
    ));
    assert!(ran.stdout.matches("] hello").count() == 2 && ran.stderr.is_empty(), "{ran:?}");
}
