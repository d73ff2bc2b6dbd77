//! Standing between a program and whoever started it, so that neither notices.

use crate::signals::{self, Received, Sender, set_of};
use crate::witness::Witness;
use gpulog_process::sync::Mutex;
use libc::{c_int, pid_t, sigset_t};
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt, parent_id};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::ptr::{null, null_mut};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Those whose handling this process changes, and whether it was started with each ignored.
static IGNORED: [(c_int, AtomicBool); 2] =
    [(libc::SIGPIPE, AtomicBool::new(false)), (libc::SIGCHLD, AtomicBool::new(false))];

/// Whether this process was started with each of the descriptors 0 to 2 closed.
static CLOSED: [AtomicBool; 3] = [const { AtomicBool::new(false) }; 3];

/// Before Rust's own start, which ignores `SIGPIPE` and opens `/dev/null` for a closed standard descriptor.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_START: extern "C" fn() = note_inherited_state;

extern "C" fn note_inherited_state() {
    for (descriptor, is_closed) in (0..).zip(&CLOSED) {
        // SAFETY: `F_GETFD` changes nothing, and takes any number.
        is_closed.store(unsafe { libc::fcntl(descriptor, libc::F_GETFD) } == -1, Relaxed);
    }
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

/// Gives the program the ignored signals and closed descriptors that it would have had without gpulog.
pub fn restore_inherited_state(program: &mut Command) -> &mut Command {
    // SAFETY: `signal` and `close` are safe between a fork and an exec.
    unsafe {
        program.pre_exec(|| {
            for (signal, _) in IGNORED.iter().filter(|(_, is_ignored)| is_ignored.load(Relaxed)) {
                libc::signal(*signal, libc::SIG_IGN);
            }
            for (descriptor, _) in (0..).zip(&CLOSED).filter(|(_, is_closed)| is_closed.load(Relaxed)) {
                libc::close(descriptor);
            }
            Ok(())
        })
    }
}

/// A terminal sends these two to stop the whole job at once, this process with it.
const LEFT_ALONE: [c_int; 2] = [libc::SIGTTIN, libc::SIGTTOU];

/// A program that was started. Threads must be made after it, so that they block the signals that it is to get.
pub struct Program {
    /// It is reaped only under this lock, so its number is never signalled once it may be another's.
    child: Mutex<Child>,
    passed: sigset_t,
    /// Without one, a signal for the whole group is passed on too.
    witness: Mutex<Option<Witness>>,
}

impl Program {
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Waits for its end, and passes signals on meanwhile.
    pub fn wait(&self) -> io::Result<ExitStatus> {
        loop {
            let status = self.child.lock().try_wait()?;
            if let Some(status) = status {
                // Its last act may have been to signal its parent.
                while let Some(received) = signals::take_pending(&self.passed) {
                    self.pass_on(received);
                }
                drop(self.witness.lock().take());
                return Ok(status);
            }
            if let Some(received) = signals::wait_for(&self.passed) {
                self.pass_on(received);
            }
        }
    }

    /// Sends a signal to the process that would have had it without gpulog.
    fn pass_on(&self, Received { signal, sender }: Received) {
        let (this, program) = (std::process::id() as pid_t, self.id() as pid_t);
        // A child's end, or a write of gpulog's own that has failed.
        if (signal == libc::SIGCHLD && sender == Sender::Kernel) || sender == Sender::Process(this) {
            return;
        }
        let is_for_the_group = self.witness_has_had(signal);
        if sender == Sender::Process(program) && !is_for_the_group {
            return signal_parent(signal);
        }
        // SAFETY: these only ask for IDs.
        let (is_in_the_group, leads_session) =
            unsafe { (libc::getpgid(program) == libc::getpgrp(), libc::getsid(0) == this) };
        let has_it_too = match sender {
            // A terminal sends to the whole job, but its hangup only to the leader of a session.
            Sender::Kernel => !(signal == libc::SIGHUP && leads_session) && signal != libc::SIGALRM,
            Sender::Process(sender) => is_for_the_group && (is_in_the_group || sender == program),
        };
        if !has_it_too {
            self.signal(signal);
        }
        if signal == libc::SIGTSTP {
            signals::raise_unblocked(signal);
        }
    }

    fn witness_has_had(&self, signal: c_int) -> bool {
        let mut witness = self.witness.lock();
        let answer = witness.as_mut().map_or(Ok(false), |witness| witness.has_had(signal));
        if answer.is_err() {
            *witness = None;
        }
        answer.unwrap_or(false)
    }

    /// Unless it has ended.
    pub fn signal(&self, signal: c_int) {
        let mut child = self.child.lock();
        if matches!(child.try_wait(), Ok(None)) {
            signals::send(child.id() as pid_t, signal);
        }
    }
}

fn signal_parent(signal: c_int) {
    // The first process of a container has no parent there, and zero would stand for the whole group.
    if let parent @ 1.. = parent_id() {
        signals::send(parent as pid_t, signal);
    }
}

pub fn start(program: &mut Command) -> io::Result<Program> {
    let passed = set_of((1..=libc::SIGRTMAX()).filter(|signal| !LEFT_ALONE.contains(signal)));
    let (mut before, parent) = (set_of([]), std::process::id() as pid_t);
    signals::restore_default_action(libc::SIGCHLD);
    // Before the signals are blocked, or it would vouch for one that came when there was no program to get it.
    let witness = Mutex::new(Witness::start().ok());
    // SAFETY: the sets are locals, and the hook makes only system calls.
    unsafe {
        libc::sigprocmask(libc::SIG_BLOCK, &raw const passed, &raw mut before);
        restore_inherited_state(program).pre_exec(move || {
            // The one signal that this process can't pass on itself.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL);
            if libc::getppid() != parent {
                libc::raise(libc::SIGKILL);
            }
            libc::sigprocmask(libc::SIG_SETMASK, &raw const before, null_mut());
            Ok(())
        });
    }
    Ok(Program { child: Mutex::new(program.spawn()?), passed, witness })
}

/// Ends by the program's signal, so that a shell's loop stops at Ctrl-C. Otherwise returns its status.
pub fn end_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // A core dump of this process would replace the program's.
    // SAFETY: this option takes only a number.
    unsafe { libc::prctl(libc::PR_SET_DUMPABLE, 0) };
    signals::restore_default_action(signal);
    signals::raise_unblocked(signal);
    // The first process of a container is spared its own signals.
    ExitCode::from(128 + signal as u8)
}
