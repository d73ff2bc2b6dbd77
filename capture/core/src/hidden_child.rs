//! Running a command from inside someone else's process, which gets no `SIGCHLD` and finds no child in `wait`.
//!
//! Linux hides a child that was cloned with no exit signal, but `exec` gives that signal back. So the hidden child is
//! a *supervisor* that never calls `exec`: it starts the command as its own child, and waits for it.
//!
//! The supervisor shares the caller's memory, since a fork of a large process is slow and can fail. It also shares the
//! calling thread's thread-local storage, so it must not allocate, lock or panic.

use libc::{c_char, c_int, c_void, pid_t};
use std::ffi::{CString, OsString};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicI32, Ordering::SeqCst};

const STACK_BYTES: usize = 256 << 10;
const POLL_EVERY: libc::timespec = libc::timespec { tv_sec: 0, tv_nsec: 5_000_000 };
const POLLS_PER_SECOND: u32 = 200;
/// In place of a wait status, while there is none.
const NO_STATUS: c_int = -1;

unsafe extern "C" {
    /// glibc's `clone`, by a name that sanitizers don't intercept: they would take the call for a fork.
    fn __clone(body: extern "C" fn(*mut c_void) -> c_int, stack: *mut u8, flags: c_int, job: *mut c_void, ...)
    -> pid_t;
}

/// How a command has ended.
#[derive(Debug)]
pub(crate) enum Ending {
    Status(ExitStatus),
    TimedOut,
}

/// What the caller and the supervisor share.
struct Job {
    arguments: *const *mut c_char,
    environment: *const *mut c_char,
    actions: libc::posix_spawn_file_actions_t,
    attributes: libc::posix_spawnattr_t,
    time_limit_seconds: u32,
    spawn_error: AtomicI32,
    status: AtomicI32,
}

/// Texts as `execve` takes them.
struct CTexts {
    pointers: Vec<*mut c_char>,
    _texts: Vec<CString>,
}

impl CTexts {
    fn new(texts: Vec<OsString>) -> io::Result<CTexts> {
        let texts = texts.into_iter().map(|text| CString::new(text.into_vec())).collect::<Result<Vec<_>, _>>()?;
        let pointers = texts.iter().map(|text| text.as_ptr().cast_mut()).chain([null_mut()]).collect();
        Ok(CTexts { pointers, _texts: texts })
    }
}

/// Runs the program `arguments[0]` with `/dev/null` for its standard streams. `environment` has `NAME=value` entries.
pub(crate) fn run(arguments: Vec<OsString>, environment: Vec<OsString>, time_limit_seconds: u32) -> io::Result<Ending> {
    let (arguments, environment) = (CTexts::new(arguments)?, CTexts::new(environment)?);
    // SAFETY: both structs are plain data, which their `init` functions set up before any other use. The supervisor
    // has ended before they are destroyed.
    let (supervisor, job) = unsafe {
        let mut job = Job {
            arguments: arguments.pointers.as_ptr(),
            environment: environment.pointers.as_ptr(),
            actions: std::mem::zeroed(),
            attributes: std::mem::zeroed(),
            time_limit_seconds,
            spawn_error: AtomicI32::new(0),
            status: AtomicI32::new(NO_STATUS),
        };
        libc::posix_spawn_file_actions_init(&raw mut job.actions);
        for descriptor in 0..=libc::STDERR_FILENO {
            libc::posix_spawn_file_actions_addopen(
                &raw mut job.actions,
                descriptor,
                c"/dev/null".as_ptr(),
                libc::O_RDWR,
                0,
            );
        }
        libc::posix_spawnattr_init(&raw mut job.attributes);
        // The mask is empty. Before glibc 2.24 the default is a fork, which would run the program's fork handlers.
        let flags = libc::POSIX_SPAWN_SETSIGMASK as libc::c_short | libc::POSIX_SPAWN_USEVFORK;
        libc::posix_spawnattr_setflags(&raw mut job.attributes, flags);
        let supervisor = run_supervisor(&job);
        libc::posix_spawnattr_destroy(&raw mut job.attributes);
        libc::posix_spawn_file_actions_destroy(&raw mut job.actions);
        (supervisor?, job)
    };
    match (job.spawn_error.into_inner(), job.status.into_inner()) {
        (0, NO_STATUS) if supervisor.success() => Ok(Ending::TimedOut),
        (0, NO_STATUS) => Ok(Ending::Status(supervisor)),
        (0, status) => Ok(Ending::Status(ExitStatus::from_raw(status))),
        (error, _) => Err(io::Error::from_raw_os_error(error)),
    }
}

/// Returns once the supervisor has ended.
fn run_supervisor(job: &Job) -> io::Result<ExitStatus> {
    let mut stack = vec![0u128; STACK_BYTES / size_of::<u128>()];
    // SAFETY: the stack and the job outlive the supervisor, since this waits for its end. It starts with every signal
    // blocked, so none of the program's handlers runs in it.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&raw mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const all, &raw mut before);
        // With a copy of the descriptors, it would hold pipes open that the program closes meanwhile.
        let flags = libc::CLONE_VM | libc::CLONE_FILES;
        let pid = __clone(supervise, stack.as_mut_ptr_range().end.cast(), flags, (&raw const *job).cast_mut().cast());
        let error = io::Error::last_os_error();
        libc::pthread_sigmask(libc::SIG_SETMASK, &raw const before, null_mut());
        if pid < 0 {
            return Err(error);
        }
        // `errno` is shared with the supervisor, so it can't tell an interrupted wait from a child that is gone.
        let mut status = 0;
        while libc::syscall(libc::SYS_wait4, pid, &raw mut status, libc::__WCLONE, null::<c_void>()) < 0 {
            if libc::kill(pid, 0) != 0 {
                break;
            }
        }
        Ok(ExitStatus::from_raw(status))
    }
}

extern "C" fn supervise(job: *mut c_void) -> c_int {
    // SAFETY: `run_supervisor` passes a job that outlives this process. The rest are system calls on locals.
    unsafe {
        let job = &*job.cast::<Job>();
        libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
        // In a group of its own, so that Ctrl-C does not look like a crash of the command.
        libc::setpgid(0, 0);
        // If the program ignores SIGCHLD, the command would leave no status. Zeros are the default action.
        // ThreadSanitizer's `signal` would also change the program's handler, which it keeps in the shared memory.
        libc::syscall(libc::SYS_rt_sigaction, libc::SIGCHLD, &[0u64; 4], null::<c_void>(), size_of::<u64>());
        let (mut pid, mut status) = (0, 0);
        let error = libc::posix_spawn(
            &raw mut pid,
            *job.arguments,
            &job.actions,
            &job.attributes,
            job.arguments,
            job.environment,
        );
        if error != 0 {
            job.spawn_error.store(error, SeqCst);
            return 0;
        }
        for _ in 0..job.time_limit_seconds.saturating_mul(POLLS_PER_SECOND) {
            if libc::syscall(libc::SYS_wait4, pid, &raw mut status, libc::WNOHANG, null::<c_void>()) > 0 {
                job.status.store(status, SeqCst);
                return 0;
            }
            libc::syscall(libc::SYS_nanosleep, &POLL_EVERY, null::<c_void>());
        }
        libc::kill(pid, libc::SIGKILL);
    }
    0
}
