//! Making logs, and reading them back.

use gpulog::{Builder, Event, Logger, Postmortem, dprint, kernel, thread};
use gpulog_host::logger::builder::{Tables, with_tables};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use tempfile::TempDir;

pub struct Bench(TempDir);

#[kernel]
pub fn count(from: u32, to: u32) {
    (from..to).for_each(|n| dprint!("n = {n}"));
}

#[kernel]
pub fn greet() {
    dprint!("hello from {}", thread::global_index());
}

pub fn counted(range: std::ops::Range<u32>) -> Vec<String> {
    range.map(|n| format!("n = {n}")).collect()
}

pub fn texts(log: &Postmortem) -> Vec<String> {
    let text =
        |event: Result<_, _>| if let Event::Message(message) = event.unwrap() { Some(message.text()) } else { None };
    log.events().filter_map(text).collect()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

pub fn json(text: &str) -> Vec<serde_json::Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

impl Bench {
    pub fn new() -> Bench {
        Bench(tempfile::tempdir_in("/dev/shm").unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn builder(&self) -> Builder {
        let builder = Logger::builder().filter("trace").dir(self.0.path()).console(false).capacity(64 << 10);
        with_tables(builder, Tables { site_bytes: 4_096, marks: 16, slots: 4 })
    }

    /// A recording of whatever `run` launches.
    pub fn record(&self, name: &str, run: impl FnOnce(&Logger)) -> PathBuf {
        run(&self.builder().record(self.path(name)).cpu().unwrap());
        self.path(name)
    }

    pub fn open_bytes(&self, bytes: &[u8]) -> Result<Postmortem, gpulog::Error> {
        std::fs::write(self.path("bytes"), bytes).unwrap();
        Postmortem::open(self.path("bytes"))
    }

    /// A program that runs in this folder, and has its rings there.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(program.as_ref());
        command.env_clear().env("GPULOG_DIR", self.0.path()).current_dir(self.0.path());
        command
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_gpulog"));
        command.args(arguments);
        command
    }

    pub fn gpulog(&self, arguments: &[&str]) -> String {
        stdout(self.command(arguments).output().unwrap())
    }

    /// The lines behind the verdicts.
    pub fn lines(&self, arguments: &[&str]) -> Vec<String> {
        self.gpulog(arguments).rsplit("\n\n").next().unwrap().lines().map(str::to_owned).collect()
    }

    /// What the command says when it fails.
    pub fn refusal(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert!(!output.status.success() && output.stdout.is_empty(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    }
}
