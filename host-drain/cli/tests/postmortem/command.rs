//! The command's options and manners.

use crate::bench::{Bench, assert_says, count, counted, greet, json, stdout};
use gpulog::{ddebug, dprint, dwarn};
use std::io::{BufRead, BufReader};
use std::process::Stdio;

#[test]
fn filters_select_in_any_case_and_with_spaces() {
    let bench = Bench::new();
    bench.record("run", |log| {
        log.run((2, 2, 1), (2, 2, 1), greet).unwrap();
        log.run(1, 1, || count(0, 3)).unwrap();
        log.run(1, 1, || (dwarn!("careful"), ddebug!("detail")).0).unwrap();
    });
    let lines = |options: &[&str]| bench.lines(&[&["dump", "run", "--format", " Plain"], options].concat());
    assert_eq!(lines(&["--level", "WARN "]), ["careful"]);
    assert_eq!(lines(&["--file", "Command.rs"]), ["careful", "detail"]);
    // The last two messages are of a kernel with no name, which may be that one.
    let with_unnamed = |numbers| [counted(numbers), vec!["careful".into(), "detail".into()]].concat();
    assert_eq!(lines(&["--kernel", " count"]), with_unnamed(0..3));
    assert_eq!(lines(&["--kernel", "count", "--last", "4"]), with_unnamed(1..3));
    assert_eq!(lines(&["--block", "(1, 1, 0)", "--thread", "3"]), ["hello from 15"]);
    assert_eq!(lines(&["--block", "1..2,..", "--thread", "0..3"]).len(), 6);
    // The run-time filter's `block=1` is a linear index, which only a grid of one dimension shows.
    for more in [None, Some("--where"), Some("--timeline=trace")] {
        let arguments: Vec<_> = ["dump", "run", "--block", "1"].into_iter().chain(more).collect();
        assert_says(bench.refusal(&arguments), &["needs coordinates", "3,1,0"]);
    }
    assert_eq!(lines(&["--block", "0", "--kernel", "count"]), with_unnamed(0..3));
    assert_eq!((lines(&["--last", "0"]).len(), lines(&["--last", "99"]).len()), (0, 21));
    assert_says(bench.refusal(&["dump", "run", "--level", "loud"]), &["error, warn, info"]);
    assert_says(bench.refusal(&["dump", "run", "--block", "1,2,3,4"]), &["three coordinates"]);
    let report = json(&bench.gpulog(&["dump", "run", "--where", "--format=json", "--kernel=greet"]));
    let groups = report[1]["groups"].as_array().unwrap();
    let groups: Vec<_> = groups.iter().map(|group| (group["kernel"].as_str(), group["warps"].as_u64())).collect();
    assert_eq!((&report[1]["event"], groups), (&"where".into(), vec![(None, Some(1)), (Some("greet"), Some(4))]));
}

#[test]
fn text_is_exact_in_json_and_can_forge_no_line() {
    let (bench, text, name) = (Bench::new(), "a\n[block 9] \u{1b}[2J", "x\n\u{1b}y");
    bench.record(name, |log| log.run(1, 1, || dprint!("{text}")).unwrap());
    let shown = bench.gpulog(&["dump", name]);
    assert!(shown.starts_with("x\\n\\u{1b}y\n") && shown.ends_with("] a\\n[block 9] \\u{1b}[2J\n"), "{shown}");
    let events = json(&bench.gpulog(&["dump", name, "--format", "json"]));
    assert_eq!(
        [&events[0]["event"], &events[0]["state"], &events[0]["path"], &events[1]["text"]],
        ["summary", "exited", name, text]
    );
}

#[test]
fn a_folder_is_merged_by_time_with_origins() {
    let bench = Bench::new();
    std::fs::create_dir(bench.path("job")).unwrap();
    std::fs::write(bench.path("job/slurm.out"), "no log").unwrap();
    let logs = ["job/a", "job/b"].map(|name| bench.builder().record(bench.path(name)).cpu().unwrap());
    (0..6).for_each(|n| logs[n as usize % 2].run(1, 1, || count(n, n + 1)).unwrap());
    let lines = bench.lines(&["dump", "job", "job/a", "--format=plain"]);
    assert_eq!(lines.len(), 6);
    for (n, line) in lines.iter().enumerate() {
        assert!(line.ends_with(&format!("job/{}] n = {n}", ["a", "b"][n % 2])), "{lines:?}");
    }
    let events = json(&bench.gpulog(&["dump", "job", "--format=json", "--last=1"]));
    assert_eq!(events.iter().map(|event| &event["event"]).collect::<Vec<_>>(), ["summary", "summary", "message"]);
}

#[test]
fn the_newest_ring_is_the_default_and_can_be_saved_once() {
    let bench = Bench::new();
    let logs = [(); 2].map(|()| bench.builder().cpu().unwrap());
    logs[1].run(1, 1, || count(0, 2)).unwrap();
    assert_says(bench.gpulog(&["dump", "--save", "kept"]), &["running"]);
    assert_eq!(bench.lines(&["dump", "kept", "--format=plain"]), counted(0..2));
    assert_says(bench.refusal(&["dump", "--save", "kept"]), &["it exists"]);
    assert_says(bench.refusal(&["tail", "kept"]), &["this is a recording"]);
}

#[test]
fn tail_follows_until_the_log_ends() {
    let bench = Bench::new();
    let log = bench.builder().cpu().unwrap();
    log.run(1, 1, || count(0, 5)).unwrap();
    let mut tail = bench.command(&["tail", "-n", "1", "--format=plain"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(tail.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.find(|line| line.starts_with("n = ")).unwrap(), "n = 4");
    log.run(1, 1, || count(5, 6)).unwrap();
    assert_eq!(lines.next().unwrap(), "n = 5");
    drop(log);
    assert_eq!(lines.collect::<Vec<_>>(), ["gpulog: the log has ended: exited"]);
    assert!(tail.wait().unwrap().success());
}

#[test]
fn it_has_manners() {
    let bench = Bench::new();
    bench.record("run", |log| log.run(1, 1, || count(0, 20_000)).unwrap());
    let mut dump = bench.command(&["dump", "run"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(dump.stdout.take());
    let output = dump.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    let coloured = |set: &[&str]| {
        stdout(bench.command(&["dump", "run"]).envs(set.iter().map(|name| (name, "1"))).output().unwrap())
            .contains('\x1b')
    };
    assert_eq!([&[][..], &["CLICOLOR_FORCE"], &["CLICOLOR_FORCE", "NO_COLOR"]].map(coloured), [false, true, false]);
    assert_says(bench.gpulog(&["dump", "--help"]), &["Examples:", "gpulog dump --where"]);
}

#[test]
fn completions_have_the_public_verbs_and_their_flags() {
    let bench = Bench::new();
    for shell in ["bash", "Zsh", "FISH", "elvish", "powershell"] {
        let script = bench.gpulog(&["completions", shell]);
        assert_says(&script, &["doctor", "hang-after", "timeline"]);
        assert!(!script.contains("self-test") && !script.contains("write-man-pages"), "{script}");
    }
    std::fs::write(bench.path("script"), bench.gpulog(&["completions", "bash"])).unwrap();
    let complete =
        r#". ./script; COMP_WORDS=(gpulog run --hang); COMP_CWORD=2; _gpulog gpulog --hang run; echo $COMPREPLY"#;
    assert_eq!(stdout(bench.program("bash").args(["-c", complete]).output().unwrap()), "--hang-after\n");
    assert_says(bench.refusal(&["completions", "tcsh"]), &["bash", "zsh", "fish"]);
}

#[test]
fn a_usage_error_escapes_what_it_quotes() {
    let bench = Bench::new();
    for arguments in [
        &["du\u{1b}[2Jmp"][..],
        &["dump", "--\u{1b}[2J\n"],
        &["dump", "--level", "\u{1b}[2J"],
        &["list", ".", "\u{1b}[2J"],
    ] {
        let output = bench.command(arguments).env("CLICOLOR_FORCE", "1").output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert!(
            output.status.code() == Some(2) && said.contains("\\u{1b}[2J") && !said.contains("\u{1b}[2J"),
            "{said:?}"
        );
    }
}

#[test]
fn filters_that_match_nothing_say_so() {
    let bench = Bench::new();
    bench.record("run", |log| log.run(1, 3, crate::bench::greet).unwrap());
    let output = bench.command(&["dump", "run", "--file", "*.rs"]).output().unwrap();
    assert_eq!(output.stderr, b"gpulog: the filters matched none of 3 messages\n");
    let full = bench.lines(&["dump", "run", "--file", "\"bench.rs\"", "--thread", "2", "--format", "full"]);
    assert_says(full.join("\n"), &[" CPU 20", "Z] [block 0,0,0 thread 2,0,0] hello from 2"]);
}
