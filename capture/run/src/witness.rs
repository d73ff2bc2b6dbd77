//! Telling a signal for the whole process group from a signal for `gpulog run` alone.
//!
//! The program has already had the first kind, so only the second is passed on. Linux does not say which kind a signal
//! is. So a *witness* process stands in the same group, with its signals blocked, and is asked whether it has the signal
//! too. Linux signals a group's newest member first, so the witness has it by the time `gpulog run` does.

use crate::signals::{self, set_of};
use libc::c_int;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

/// The command's hidden verb.
pub const VERB: &str = "signal-witness";
/// A witness that takes longer has been stopped, and is not asked again.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(5);
/// A signal that nobody asks about within twice this time was sent to the witness alone, and is forgotten.
const FORGET_AFTER: Duration = Duration::from_secs(1);

pub(crate) struct Witness {
    process: Child,
    socket: UnixStream,
}

impl Witness {
    pub fn start() -> io::Result<Witness> {
        let (socket, theirs) = UnixStream::pair()?;
        socket.set_read_timeout(Some(ANSWER_TIMEOUT))?;
        // Neither its name nor its arguments mention gpulog, or `pkill gpulog` would look like a signal for the group.
        let mut command = Command::new("/proc/self/exe");
        command.arg0("signals").arg(VERB).env_remove("LD_PRELOAD");
        command.stdin(OwnedFd::from(theirs)).stdout(Stdio::null()).stderr(Stdio::null());
        let all = set_of(1..=libc::SIGRTMAX());
        // SAFETY: `sigprocmask` is safe between a fork and an exec.
        unsafe {
            command.pre_exec(move || {
                libc::sigprocmask(libc::SIG_BLOCK, &raw const all, std::ptr::null_mut());
                Ok(())
            })
        };
        Ok(Witness { process: command.spawn()?, socket })
    }

    /// Whether it has had `signal` since it was last asked.
    pub fn has_had(&mut self, signal: c_int) -> io::Result<bool> {
        let mut answer = [0];
        self.socket.write_all(&[signal as u8])?;
        self.socket.read_exact(&mut answer)?;
        Ok(answer[0] != 0)
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The witness's own side. It ends when `gpulog run` does.
pub fn serve() -> anyhow::Result<bool> {
    let mut socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_read_timeout(Some(FORGET_AFTER))?;
    let (mut question, mut unclaimed) = ([0], Vec::new());
    loop {
        match socket.read(&mut question) {
            Ok(0) => return Ok(true),
            Ok(_) => {
                let signal = c_int::from(question[0]);
                unclaimed.retain(|&other| other != signal);
                socket.write_all(&[signals::take_pending(&set_of([signal])).is_some().into()])?;
            }
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                while signals::take_pending(&set_of(unclaimed.iter().copied())).is_some() {}
                unclaimed = signals::pending();
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error.into()),
        }
    }
}
