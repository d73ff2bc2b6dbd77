//! The driver's linker and its compiler, over the toolkit's `ptxas` and `nvlink`.

use crate::boundary::{functions, text};
use crate::identity::own_file;
use crate::state::*;
use std::ffi::c_char;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::process::Command;

#[derive(Default)]
struct Job {
    ptx: Vec<u8>,
    cubin: Vec<u8>,
    log: Vec<u8>,
}

/// Runs each command in a folder that has the job's `a.ptx`, and takes `a.cubin` from there.
fn run_tools(job: &mut Job, commands: &[Vec<String>]) -> Result<(), Code> {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.ptx"), job.ptx.strip_suffix(&[0]).unwrap_or(&job.ptx)).unwrap();
    for command in commands {
        if let Some(log) = std::env::var_os("MOCK_CUDA_LOG") {
            let line = format!("{}: {}\n", own_file().display(), command.join(" "));
            OpenOptions::new().create(true).append(true).open(log).unwrap().write_all(line.as_bytes()).unwrap();
        }
        let output = Command::new(&command[0])
            .args(&command[1..])
            .env_remove("LD_PRELOAD")
            .current_dir(&folder)
            .output()
            .unwrap();
        if !output.status.success() {
            return Err(INVALID_IMAGE);
        }
        job.log.extend(output.stderr);
    }
    job.cubin = fs::read(folder.path().join("a.cubin")).unwrap();
    Ok(())
}

fn split(command: &str) -> Vec<String> {
    command.split_whitespace().map(str::to_owned).collect()
}

fn bytes(start: *const u8, length: usize) -> Vec<u8> {
    // SAFETY: each caller passes on a buffer and its length, as the real driver is given them.
    unsafe { std::slice::from_raw_parts(start, length) }.to_vec()
}

functions! {
    fn cuLinkCreate_v2(_: u32, _: usize, _: usize, job: &mut &'static mut Job) { *job = Box::leak(Box::default()) }
    fn cuLinkAddData_v2(
        job: &mut Job, _: u32, ptx: *const u8, length: usize, _: usize, options: u32, _: usize, registers: Option<&usize>
    ) {
        let (arch, bound) = (arch(in_context(|context| context.device)?), if options == 0 { None } else { registers });
        let bound = bound.map_or(String::new(), |registers| format!("-maxrregcount={registers}"));
        job.ptx = bytes(ptx, length);
        let commands = [format!("ptxas -c -arch=sm_{arch} {bound} a.ptx -o a.o"), format!("nvlink -arch=sm_{arch} a.o -o a.cubin")];
        run_tools(job, &commands.map(|command| split(&command)))?
    }
    fn cuLinkComplete(job: &Job, cubin: &mut *const u8, length: &mut usize) {
        (*cubin, *length) = (job.cubin.as_ptr(), job.cubin.len())
    }
    fn cuLinkDestroy(_: &Job) {}

    fn nvPTXCompilerCreate(job: &mut &'static mut Job, length: usize, ptx: *const u8) {
        *job = Box::leak(Box::new(Job { ptx: bytes(ptx, length), ..Job::default() }))
    }
    fn nvPTXCompilerCompile(job: &mut Job, count: i32, options: *const *const c_char) {
        // SAFETY: the real compiler requires that many options too.
        let options = unsafe { std::slice::from_raw_parts(options, count as usize) };
        let options = options.iter().map(|&option| text(option).to_string_lossy().into_owned());
        run_tools(job, &[split("ptxas a.ptx -o a.cubin").into_iter().chain(options).collect()])?
    }
    fn nvPTXCompilerGetCompiledProgramSize(job: &Job, length: &mut usize) { *length = job.cubin.len() }
    fn nvPTXCompilerGetCompiledProgram(job: &Job, cubin: *mut u8) {
        // SAFETY: the caller has made room for the size that it was told.
        unsafe { cubin.copy_from(job.cubin.as_ptr(), job.cubin.len()) }
    }
    fn nvPTXCompilerGetInfoLogSize(job: &Job, length: &mut usize) { *length = job.log.len() }
    fn nvPTXCompilerGetInfoLog(job: &Job, log: *mut u8) {
        // SAFETY: the caller has made room for the size that it was told, and for a zero behind the log.
        unsafe { log.copy_from([&job.log[..], &[0]].concat().as_ptr(), job.log.len() + 1) }
    }
    fn nvPTXCompilerDestroy(_: usize) {}
}
