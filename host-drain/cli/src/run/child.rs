//! Standing between a program and whoever started it, so that neither notices.

use gpulog_host::process::sync::Mutex;
use libc::{c_int, sigset_t};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Those whose handling this process changes, and whether it was started with each ignored.
static IGNORED: [(c_int, AtomicBool); 2] =
    [(libc::SIGPIPE, AtomicBool::new(false)), (libc::SIGCHLD, AtomicBool::new(false))];

/// Before Rust's own start, which ignores `SIGPIPE`.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = note_ignored_signals;

extern "C" fn note_ignored_signals() {
    for (signal, is_ignored) in &IGNORED {
        // SAFETY: it only reads the action, into a local that may be all zeros.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, null(), &raw mut action);
            action
        };
        is_ignored.store(action.sa_sigaction == libc::SIG_IGN, Relaxed);
    }
}

/// Has the program ignore what it would have ignored without gpulog.
pub fn keep_ignored_signals(program: &mut Command) -> &mut Command {
    // SAFETY: `signal` is safe between a fork and an exec.
    unsafe {
        program.pre_exec(|| {
            for (signal, _) in IGNORED.iter().filter(|(_, is_ignored)| is_ignored.load(Relaxed)) {
                libc::signal(*signal, libc::SIG_IGN);
            }
            Ok(())
        })
    }
}

/// A terminal sends these two to stop the whole job at once, this process with it.
const LEFT_ALONE: [c_int; 2] = [libc::SIGTTIN, libc::SIGTTOU];

fn set_of(signals: impl IntoIterator<Item = c_int>) -> sigset_t {
    // SAFETY: the set is emptied before it is used. The C library refuses the signals that it keeps for itself.
    unsafe {
        let mut set = std::mem::zeroed();
        libc::sigemptyset(&raw mut set);
        signals.into_iter().for_each(|signal| _ = libc::sigaddset(&raw mut set, signal));
        set
    }
}

/// A program that was started. Threads must be made after it, so that they block the signals that it is to get.
pub struct Program {
    /// It is reaped only under this lock, so its number is never signalled once it may be another's.
    child: Mutex<Child>,
    passed: sigset_t,
}

impl Program {
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Waits for its end, and passes every signal on to it.
    pub fn wait(&self) -> io::Result<ExitStatus> {
        loop {
            if let Some(status) = self.child.lock().try_wait()? {
                return Ok(status);
            }
            self.pass_next_signal();
        }
    }

    fn pass_next_signal(&self) {
        // SAFETY: it writes to a local that may be all zeros.
        unsafe {
            let mut about: libc::siginfo_t = std::mem::zeroed();
            let signal = libc::sigwaitinfo(&raw const self.passed, &raw mut about);
            // A terminal sends to the whole job, but its hangup only to the leader of a session.
            let leads = libc::getsid(0) == libc::getpid();
            let has_it_too =
                about.si_code == libc::SI_KERNEL && !(signal == libc::SIGHUP && leads) && signal != libc::SIGALRM;
            if signal > 0 && signal != libc::SIGCHLD && !has_it_too && about.si_pid() as u32 != self.id() {
                self.signal(signal);
            }
            if signal == libc::SIGTSTP {
                take(signal);
            }
        }
    }

    /// Unless it has ended.
    pub fn signal(&self, signal: c_int) {
        let mut child = self.child.lock();
        if matches!(child.try_wait(), Ok(None)) {
            // SAFETY: a plain system call.
            unsafe { libc::kill(child.id() as libc::pid_t, signal) };
        }
    }
}

pub fn start(program: &mut Command) -> io::Result<Program> {
    let passed = set_of((1..=libc::SIGRTMAX()).filter(|signal| !LEFT_ALONE.contains(signal)));
    let (mut before, parent) = (set_of([]), std::process::id() as libc::pid_t);
    // SAFETY: the sets are locals, and the hook makes only system calls.
    unsafe {
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        libc::sigprocmask(libc::SIG_BLOCK, &raw const passed, &raw mut before);
        keep_ignored_signals(program).pre_exec(move || {
            // The one signal that this process can't pass on itself.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if libc::getppid() != parent {
                libc::raise(libc::SIGKILL);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &raw const before, null_mut());
            Ok(())
        });
    }
    Ok(Program { child: Mutex::new(program.spawn()?), passed })
}

/// Lets a blocked signal do to this process what it does.
fn take(signal: c_int) {
    let alone = set_of([signal]);
    // SAFETY: the set is a local.
    unsafe {
        libc::raise(signal);
        libc::sigprocmask(libc::SIG_UNBLOCK, &raw const alone, null_mut());
        libc::sigprocmask(libc::SIG_BLOCK, &raw const alone, null_mut());
    }
}

/// Ends by the program's signal, so that a shell's loop stops at Ctrl-C. Otherwise returns its status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // SAFETY: plain system calls. A core dump of this process would replace the program's.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0);
        libc::signal(signal, libc::SIG_DFL);
    }
    take(signal);
    // The first process of a container is spared its own signals.
    ExitCode::from(128 + signal as u8)
}
