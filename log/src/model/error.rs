//! The one error type: a kernel's failure, or gpulog's own.

use super::message::{Message, MessageExt};
use super::origin::Origin;
use super::trail::Trail;
use gpulog_decode::Arg;
use gpulog_protocol::site::{Kind, Syntax};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The most last messages and last kernels of an error. Readers of recordings refuse longer lists.
pub(crate) const MAX_LAST_MESSAGES: usize = 8;
pub(crate) const MAX_LAST_KERNELS: usize = 4;
/// The same for what its thread has printed on the way.
pub const MAX_PRINTED: usize = 128;

/// The category of an [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A kernel called `dthrow!`.
    Throw,
    /// A kernel failed `dassert!` or a similar macro. Under `gpulog run`, this kind also covers a failed CUDA `assert`,
    /// and a `printf` that is followed by a trap.
    Assertion,
    /// A kernel panicked.
    Panic,
    /// The hardware stopped a kernel, for example at an illegal address or at a trap with no message.
    Fault,
    /// A launch was rejected, or a check found that it would be rejected.
    Launch,
    /// A time limit expired.
    Timeout,
    /// A setting or an argument is not valid.
    Setting,
    /// A module cannot be attached to the `Logger`.
    Module,
    /// No driver is installed, or a driver call failed.
    Driver,
    /// A file or a system resource is not available, or cannot be read.
    Io,
}

impl ErrorKind {
    /// Returns the name of this kind in JSON output, such as `assertion`.
    pub const fn as_str(self) -> &'static str {
        match self {
            ErrorKind::Throw => "throw",
            ErrorKind::Assertion => "assertion",
            ErrorKind::Panic => "panic",
            ErrorKind::Fault => "fault",
            ErrorKind::Launch => "launch",
            ErrorKind::Timeout => "timeout",
            ErrorKind::Setting => "setting",
            ErrorKind::Module => "module",
            ErrorKind::Driver => "driver",
            ErrorKind::Io => "io",
        }
    }
}

/// The position of a thread in a kernel launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Thread {
    /// The block's coordinates in the grid: CUDA's `blockIdx`.
    pub block: [u32; 3],
    /// The thread's coordinates in its block: CUDA's `threadIdx`.
    pub thread: [u32; 3],
}

/// A failure in a kernel, or an error in a gpulog operation. `Display` and `Debug` both write the full report.
#[derive(Clone)]
pub struct Error(Box<Details>);

/// The parts of an [`Error`], which its methods of the same names describe.
#[derive(Clone)]
pub struct Details {
    /// What went wrong.
    pub kind: ErrorKind,
    /// The message alone.
    pub text: String,
    /// What other threads said at the same captured assertion, which builds its text at run time.
    pub other_texts: Vec<String>,
    /// The first failing thread's site and arguments.
    pub message: Option<Message>,
    /// What that thread printed on its way to the failure. `text` has it too.
    pub printed: Vec<Message>,
    /// The source file and line of the failure.
    pub location: Option<(String, u32)>,
    /// The threads that failed, as far as they are listed.
    pub threads: Vec<Thread>,
    /// How many threads failed in this place.
    pub count: u64,
    /// Whether `count` is final, and not a lower bound.
    pub exact: bool,
    /// Whether those threads may be of several replays of a graph.
    pub may_span_replays: bool,
    /// Whether it has ended a GPU's context, so that the process can't use that GPU again.
    pub is_sticky: bool,
    /// The driver's own words.
    pub driver_error: Option<String>,
    /// The messages just before, oldest first.
    pub last_messages: Vec<Message>,
    /// The marked kernels that had last started, newest first.
    pub last_kernels: Vec<String>,
    /// The launches as they stood when it ended its context.
    pub trail: Option<Arc<Trail>>,
    /// The kernel that those leave as its only cause.
    pub kernel: Option<String>,
    /// The later errors that are returned with this one.
    pub others: Vec<Error>,
    /// Failed threads of which nothing else is known.
    pub unlisted: u64,
    /// Messages lost before a fault; a lower bound.
    pub lost: u64,
    /// The file that is kept for `gpulog dump`.
    pub kept_file: Option<PathBuf>,
    /// The process and device, if there is no `message` to give them.
    pub origin: Option<Arc<Origin>>,
}

impl Error {
    /// The failure whose first thread said `message`.
    pub(crate) fn failure(message: Message, threads: Vec<Thread>, count: u64) -> Error {
        let kind = match message.site().map(|site| site.kind()) {
            Some(Kind::Assertion | Kind::Message) => ErrorKind::Assertion,
            Some(Kind::Panic) => ErrorKind::Panic,
            _ => ErrorKind::Throw,
        };
        let (text, file, line) = if kind == ErrorKind::Panic {
            let value = |index: usize| message.args().nth(index).map(|arg| arg.value());
            let text = |index: usize| value(index).and_then(|value| value.as_str().map(str::to_owned));
            let line = value(1).and_then(|value| value.as_u64()).unwrap_or(0) as u32;
            (text(2).unwrap_or_default(), text(0).unwrap_or_default(), line)
        } else {
            (message.text(), message.file().to_owned(), message.line())
        };
        let mut error = Error::new(kind, text);
        let location = (line != 0).then_some((file, line));
        *error.0 = Details { message: Some(message), location, threads, count, ..*error.0.clone() };
        error
    }

    /// Adds what the first failing thread printed on its way to a trap, or to the assertion whose text this has so far.
    pub(crate) fn set_printed(&mut self, printed: Vec<Message>) {
        if printed.is_empty() {
            return;
        }
        let text: String = printed.iter().map(Message::text).collect();
        let text = text.trim_matches('\n');
        self.0.text = if self.is_printed_trap() { text.to_owned() } else { format!("{}\n{text}", self.0.text) };
        self.0.printed = printed;
    }

    /// The message whose arguments are the error's. A captured assertion has none of its own.
    pub(crate) fn message_with_args(&self) -> Option<&Message> {
        let own = self.0.message.iter().filter(|_| self.kind() != ErrorKind::Panic);
        own.chain(&self.0.printed).find(|message| message.args().next().is_some())
    }

    /// Returns the category of the error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Returns the error's message, without the rest of the report.
    ///
    /// - For an assertion, the text starts with the condition.
    /// - For a fault, the text is the driver's message.
    /// - For a panic whose message is not a literal, the text may be empty.
    /// - Under `gpulog run`, the text ends with what the thread printed just before its trap or failed assertion.
    pub fn text(&self) -> &str {
        &self.0.text
    }

    /// Returns the arguments of a throw or an assertion, with the values from the first thread that failed.
    pub fn args(&self) -> impl Iterator<Item = Arg<'_>> {
        self.message_with_args().into_iter().flat_map(Message::args)
    }

    /// Returns the error code that the kernel passed, as in `dthrow!(code = 7, "...")`, or `None` if it passed no code.
    pub fn code(&self) -> Option<i32> {
        let message = self.0.message.as_ref()?;
        message.site()?.code(message.words())
    }

    /// Returns the source file of the failure, if it is known.
    pub fn file(&self) -> Option<&str> {
        self.0.location.as_ref().map(|(file, _)| file.as_str())
    }

    /// Returns the source line of the failure, if it is known.
    pub fn line(&self) -> Option<u32> {
        self.0.location.as_ref().map(|&(_, line)| line)
    }

    /// Returns the name of the kernel that failed, or `None` if the kernel is not known for certain.
    ///
    /// For a fault, only `gpulog run` can identify the kernel.
    pub fn kernel(&self) -> Option<&str> {
        self.0.message.as_ref().and_then(Message::kernel).or(self.0.kernel.as_deref())
    }

    /// Returns the number of the launch that failed, if it is known. See [`Message::launch`].
    pub fn launch(&self) -> Option<u64> {
        self.0.message.as_ref().map(Message::launch)
    }

    /// Returns the process and the device that the error comes from, or `None` if the error concerns no `Logger` or
    /// file.
    pub fn origin(&self) -> Option<&Origin> {
        self.0.message.as_ref().map(Message::origin).or(self.0.origin.as_deref())
    }

    /// Returns the GPU's ordinal, or `None` on the CPU or if the error concerns no device.
    pub fn device(&self) -> Option<u32> {
        self.origin()?.device
    }

    /// Returns the threads that failed, in grid order.
    ///
    /// If many threads failed, the list covers only the first 32 warps that failed. On the CPU, it covers the first 32
    /// threads.
    pub fn threads(&self) -> &[Thread] {
        &self.0.threads
    }

    /// Returns the number of threads in the launch that failed at this source location.
    pub fn count(&self) -> u64 {
        self.0.count
    }

    /// Returns `false` if [`count`](Self::count) is only a lower bound.
    ///
    /// The count is a lower bound until the launch is known to have finished. It is also a lower bound after a trap,
    /// because the trap stops threads that might have failed too.
    pub fn count_is_exact(&self) -> bool {
        self.0.exact
    }

    /// Returns the driver's own error message, if the driver reported an error.
    pub fn driver_error(&self) -> Option<&str> {
        self.0.driver_error.as_deref()
    }

    /// Returns the messages that were printed just before the error, oldest first.
    pub fn last_messages(&self) -> &[Message] {
        &self.0.last_messages
    }

    /// For a fault, returns the names of the kernels that started most recently, newest first.
    ///
    /// The list has only kernels that use `#[kernel]` or `GPULOG_KERNEL()`, so the kernel that faulted may be missing.
    pub fn last_kernels(&self) -> &[String] {
        &self.0.last_kernels
    }

    /// Returns the later errors that are returned together with this error.
    pub fn others(&self) -> &[Error] {
        &self.0.others
    }

    /// Returns the path of the log file that was kept for `gpulog dump`, if there is one.
    pub fn kept_file(&self) -> Option<&Path> {
        self.0.kept_file.as_deref()
    }
}

/// What gpulog's other crates need of an [`Error`]. `gpulog` does not re-export it.
pub trait ErrorExt {
    /// An error with a kind and a text, and nothing else.
    fn new(kind: ErrorKind, text: impl Into<String>) -> Self;

    /// The error of a program that has no thread to spare.
    fn no_thread(cause: std::io::Error) -> Error;

    /// The same, of this process and device.
    fn of(self, origin: &Arc<Origin>) -> Error;

    /// The site and arguments of the first thread to fail.
    fn message(&self) -> Option<&Message>;

    /// Its parts.
    fn details(&self) -> &Details;

    /// Its parts, to fill them in.
    fn details_mut(&mut self) -> &mut Details;

    /// Whether it is an `assert` of the vendor's.
    fn is_captured(&self) -> bool;

    /// Whether it is a `printf` with a trap behind it. Its message is then that `printf`'s.
    fn is_printed_trap(&self) -> bool;

    /// Whether it is an `assert` of the vendor's whose threads have exited, so that its context has lived on.
    fn has_exited(&self) -> bool;

    /// The function of a captured assertion.
    fn function(&self) -> Option<&str>;
}

impl ErrorExt for Error {
    fn new(kind: ErrorKind, text: impl Into<String>) -> Self {
        Error(Box::new(Details {
            kind,
            text: text.into(),
            other_texts: Vec::new(),
            message: None,
            printed: Vec::new(),
            location: None,
            threads: Vec::new(),
            count: 0,
            exact: false,
            may_span_replays: false,
            is_sticky: false,
            driver_error: None,
            last_messages: Vec::new(),
            last_kernels: Vec::new(),
            trail: None,
            kernel: None,
            others: Vec::new(),
            unlisted: 0,
            lost: 0,
            kept_file: None,
            origin: None,
        }))
    }

    fn no_thread(cause: std::io::Error) -> Error {
        Error::new(ErrorKind::Io, format!("gpulog could not start a thread: {cause}"))
    }

    fn of(mut self, origin: &Arc<Origin>) -> Error {
        self.0.origin = Some(Arc::clone(origin));
        self
    }

    fn message(&self) -> Option<&Message> {
        self.0.message.as_ref()
    }

    fn details(&self) -> &Details {
        &self.0
    }

    fn details_mut(&mut self) -> &mut Details {
        &mut self.0
    }

    fn is_captured(&self) -> bool {
        self.0.message.as_ref().and_then(Message::site).is_some_and(|site| site.syntax() == Syntax::Vendor)
    }

    fn is_printed_trap(&self) -> bool {
        self.0.message.as_ref().and_then(Message::site).is_some_and(|site| site.kind() == Kind::Message)
    }

    fn has_exited(&self) -> bool {
        self.is_captured() && !self.is_printed_trap() && !self.0.is_sticky && self.device().is_some()
    }

    fn function(&self) -> Option<&str> {
        self.0.message.as_ref()?.site()?.function()
    }
}
