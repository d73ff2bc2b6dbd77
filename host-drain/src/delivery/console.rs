//! Standard output and standard error, by their descriptors: a thread that holds `stdout`'s lock can't stop this.

use super::stdio::{self, HostLines, await_room};
use super::text::{Channel, Destination, Outcome};
use gpulog_process::sigpipe;
use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt};

/// The process's console.
#[derive(Debug, Default)]
pub struct Console {
    host_lines: HostLines,
    /// Whether it stands in for the vendor's `printf`, which writes to whatever stream C's `stdout` is.
    follows_stdout: bool,
    out_failed: bool,
    /// Whether the last text that it wrote to stdout has no newline at its end.
    is_mid_line: bool,
}

fn file_of(channel: Channel) -> ManuallyDrop<File> {
    let descriptor = if channel == Channel::Out { libc::STDOUT_FILENO } else { libc::STDERR_FILENO };
    // SAFETY: the standard descriptors belong to the whole process, and this never closes one.
    ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) })
}

/// Whether stdout and stderr are one terminal, pipe or file.
fn are_streams_merged() -> bool {
    let [out, err] = [Channel::Out, Channel::Err].map(|channel| file_of(channel).metadata().ok());
    out.zip(err).is_some_and(|(out, err)| (out.dev(), out.ino()) == (err.dev(), err.ino()))
}

impl Console {
    /// A console that stands in for the vendor's `printf`.
    pub fn following_stdout() -> Console {
        Console { follows_stdout: true, ..Console::default() }
    }

    /// Writes whole lines to one of the two streams.
    fn write_lines(&mut self, channel: Channel, mut lines: &[u8], on_part: &mut dyn FnMut(&[u8])) -> io::Result<()> {
        let ends_mid_line = channel == Channel::Out && lines.last().is_some_and(|&last| last != b'\n');
        let was_mid_line = std::mem::replace(&mut self.is_mid_line, ends_mid_line);
        // CuTe DSL's assertions print no newline, and the report would start in the middle of their line.
        if was_mid_line && channel == Channel::Err && are_streams_merged() {
            self.write_lines(Channel::Err, b"\n", &mut |_| {})?;
        }
        let file = file_of(channel);
        let descriptor = file.as_raw_fd();
        // A longer write to a pipe can be split, and another process's lines land inside one of ours. One to a slow
        // terminal would show no progress for seconds.
        let splits = lines.len() > libc::PIPE_BUF && {
            let kind = file.metadata()?.file_type();
            kind.is_fifo() || kind.is_socket() || file.is_terminal()
        };
        while !lines.is_empty() {
            let end = if splits { whole_lines(lines, libc::PIPE_BUF) } else { lines.len() };
            match self.host_lines.behind(descriptor, || Write::write(&mut &*file, &lines[..end])) {
                Ok(0) => return Err(io::ErrorKind::WriteZero.into()),
                Ok(written) if written == lines.len() => break,
                Ok(written) => {
                    on_part(&lines[..written]);
                    lines = &lines[written..];
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => await_room(descriptor),
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}

/// The length of as many lines as fit `room`, or of the first if that alone does not.
fn whole_lines(lines: &[u8], room: usize) -> usize {
    let is_end = |byte: &u8| *byte == b'\n';
    let last = lines[..room.min(lines.len())].iter().rposition(is_end).or_else(|| lines.iter().position(is_end));
    last.map_or(lines.len(), |last| last + 1)
}

impl Destination for Console {
    /// One stream goes on when the other is closed.
    fn write(&mut self, channel: Channel, lines: &[u8], on_part: &mut dyn FnMut(&[u8])) -> io::Result<Outcome> {
        let result = self.write_lines(channel, lines, on_part);
        // A closed stderr must not end a program that would never have written to it.
        if channel == Channel::Out && result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            sigpipe::owe();
            // The signal is about to end the program, which then says nothing, as in any `| head`.
            if sigpipe::has_default_action() {
                return Ok(Outcome::Refused);
            }
        }
        self.conclude(channel, result)
    }

    /// Only the program knows when it may close a stream of its own, so only its threads can use that safely.
    fn delegates(&self, channel: Channel) -> bool {
        self.follows_stdout && channel == Channel::Out && stdio::is_redirected()
    }

    fn conclude(&mut self, channel: Channel, result: io::Result<()>) -> io::Result<Outcome> {
        let Err(error) = result else { return Ok(Outcome::Written) };
        if channel == Channel::Out && !std::mem::replace(&mut self.out_failed, true) {
            self.notice(format!("gpulog: lines are being lost, since stdout can't be written: {error}\n").as_bytes());
        }
        Ok(Outcome::Refused)
    }

    fn notice(&mut self, line: &[u8]) {
        // If stderr fails too, there is nowhere left to say so.
        let _ = self.write_lines(Channel::Err, line, &mut |_| {});
    }
}
