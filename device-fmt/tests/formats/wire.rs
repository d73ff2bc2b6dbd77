//! Takes the writer's place: it keeps what the macros hand over, and decodes it.

use std::cell::{Cell, RefCell};
use std::panic::{self, AssertUnwindSafe};

use gpulog_device::Level;
use gpulog_device::encode::{Encode, Site, Words};
use gpulog_protocol::site;

macro_rules! dprint {
    ($($message:tt)*) => { ::gpulog_device::__private::message!(crate Info $($message)*) };
}
macro_rules! ddbg {
    ($value:expr) => { ::gpulog_device::__private::inspect!(crate $value) };
}
macro_rules! dthrow {
    ($($message:tt)*) => { ::gpulog_device::__private::throw!(crate $($message)*) };
}
macro_rules! dassert {
    ($condition:expr $(, $($message:tt)*)?) => {
        ::gpulog_device::__private::assertion!(crate $condition $($($message)*)?)
    };
}
macro_rules! dassert_cmp {
    ($left:expr, $operator:tt, $right:expr $(, $($message:tt)*)?) => {
        ::gpulog_device::__private::comparison!(crate $left $operator $right $($($message)*)?)
    };
}

/// The one message that a `dprint!` of these tokens sends.
macro_rules! message {
    ($($message:tt)*) => { crate::wire::only(|| dprint!($($message)*)) };
}

/// Asserts that each format gives what `format!` gives, for these arguments.
macro_rules! same {
    ($($format:literal)+; $arguments:tt) => { $(same!(@one $format $arguments);)+ };
    (@one $format:literal ($($arguments:tt)*)) => {
        assert_eq!(message!($format, $($arguments)*).text(), format!($format, $($arguments)*), "{}", $format)
    };
}

pub struct Sent {
    pub id: u64,
    pub site: gpulog_decode::Site,
    pub words: Vec<u32>,
}

impl Sent {
    pub fn text(&self) -> String {
        let mut text = Vec::new();
        self.site.write_text(&self.words, gpulog_decode::Escaping::None, &mut text);
        String::from_utf8(text).unwrap()
    }

    pub fn json(&self) -> String {
        let mut json = Vec::new();
        self.site.write_json_args(&self.words, &mut json);
        String::from_utf8(json).unwrap()
    }

    pub fn names(&self) -> Vec<Option<&str>> {
        self.site.args(&self.words).map(|arg| arg.name()).collect()
    }
}

impl Words for Sent {
    fn put(&mut self, word: u32) {
        self.words.push(word);
    }
}

thread_local! {
    static SENT: RefCell<Vec<Sent>> = const { RefCell::new(Vec::new()) };
    pub static ENABLED: Cell<bool> = const { Cell::new(true) };
}

/// What `work` sends before it returns or fails.
pub fn all(work: impl FnOnce()) -> Vec<Sent> {
    if let Err(panic) = panic::catch_unwind(AssertUnwindSafe(work))
        && !panic.is::<Failed>()
    {
        panic::resume_unwind(panic);
    }
    SENT.take()
}

pub fn only(work: impl FnOnce()) -> Sent {
    let mut sent = all(work);
    assert_eq!(sent.len(), 1);
    sent.remove(0)
}

pub fn texts(work: impl FnOnce()) -> Vec<String> {
    all(work).iter().map(Sent::text).collect()
}

struct Failed;

pub fn enabled(_: Level) -> bool {
    ENABLED.get()
}

pub fn write<A: Encode>(site: Site, args: &A) {
    let mut sent = receive(site);
    args.encode(&mut sent);
    assert_eq!(sent.words.len(), args.words() as usize);
    SENT.with_borrow_mut(|all| all.push(sent));
}

pub fn fail<A: Encode>(site: Site, args: &A) -> ! {
    write(site, args);
    panic::resume_unwind(Box::new(Failed))
}

pub fn mark(site: Site) {
    SENT.with_borrow_mut(|all| all.push(receive(site)));
}

fn receive(Site { id, entry }: Site) -> Sent {
    let bytes: Vec<u8> = entry.iter().flat_map(|word| word.to_le_bytes()).collect();
    let (descriptor, spare) = bytes[site::ENTRY_DESCRIPTOR as usize..].split_at(entry[2] as usize);
    assert_eq!(id, site::id(descriptor));
    assert_eq!(bytes[..8], id.to_le_bytes());
    assert!(spare.iter().all(|&byte| byte == 0));
    assert!(spare.len() <= bytes.len() / 4, "{} of {} bytes are spare", spare.len(), bytes.len());
    Sent { id, site: gpulog_decode::Site::parse(descriptor).unwrap(), words: Vec::new() }
}
