//! The driver's core dumps, as far as their settings go. What it writes is a copy of the file `MOCK_CUDA_CORE`.

use std::ffi::CString;
use std::io::Read;
use std::{env, fs, process, thread};

fn path(variable: &str) -> String {
    env::var(variable).unwrap().replace("%p", &process::id().to_string())
}

/// With no such file, a fault leaves no dump and the program gets its error, as has been seen on a shared GPU.
pub fn follows_a_fault() -> bool {
    ["CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "MOCK_CUDA_CORE"].iter().all(|name| env::var_os(name).is_some())
}

pub fn dump() {
    fs::copy(env::var("MOCK_CUDA_CORE").unwrap(), path("CUDA_COREDUMP_FILE")).unwrap();
    if !env::var("CUDA_COREDUMP_GENERATION_FLAGS").unwrap_or_default().contains("skip_abort") {
        process::abort();
    }
}

pub fn log_an_xid() {
    if let Some(log) = env::var_os("MOCK_CUDA_XID_LOG") {
        fs::write(log, "Xid\n").unwrap();
    }
}

pub fn listen() {
    if env::var_os("CUDA_ENABLE_USER_TRIGGERED_COREDUMP").is_some() {
        let pipe = path("CUDA_COREDUMP_PIPE");
        // SAFETY: the path ends with a zero, and lives until the call has returned.
        unsafe { libc::mkfifo(CString::new(&*pipe).unwrap().as_ptr(), 0o600) };
        let mut pipe = fs::OpenOptions::new().read(true).write(true).open(pipe).unwrap();
        thread::spawn(move || pipe.read_exact(&mut [0]).map(|()| dump()));
    }
}
