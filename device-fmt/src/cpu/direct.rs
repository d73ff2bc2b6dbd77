//! The macros outside any launch, where there is no ring.

use crate::encode::{Encode, Site, Words};
use crate::writer::Entry;
use gpulog_decode::Escaping;
use gpulog_protocol::filter::Filter;
use gpulog_protocol::site::{ENTRY_DESCRIPTOR, ENTRY_LENGTH, Level};
use std::collections::BTreeMap;
use std::io::Write;
use std::string::{String, ToString};
use std::sync::{LazyLock, Mutex, PoisonError};
use std::vec::Vec;

/// Of `GPULOG`, only the level applies here. A bad value is left for the `Logger` to refuse.
pub(super) fn enabled(level: Level) -> bool {
    static MOST: LazyLock<Option<Level>> =
        LazyLock::new(|| Filter::parse(&std::env::var("GPULOG").unwrap_or_default()).unwrap_or_default().level);
    Some(level) <= *MOST
}

impl Words for Vec<u32> {
    fn put(&mut self, word: u32) {
        self.push(word);
    }
}

fn render<A: Encode>(site: Site, args: &A, escaping: Escaping) -> (Level, Vec<u8>) {
    let entry: Vec<u8> = site.entry.iter().flat_map(|word| word.to_le_bytes()).collect();
    let descriptor = &entry[ENTRY_DESCRIPTOR as usize..][..site.entry[ENTRY_LENGTH as usize / 4] as usize];
    let (mut words, mut text) = (Vec::new(), Vec::new());
    args.encode(&mut words);
    match gpulog_decode::Site::parse(descriptor) {
        Ok(site) => {
            site.write_text(&words, escaping, &mut text);
            (site.level(), text)
        }
        Err(error) => (Level::Error, error.to_string().into_bytes()),
    }
}

pub(super) fn text<A: Encode>(site: Site, args: &A) -> String {
    String::from_utf8_lossy(&render(site, args, Escaping::None).1).into_owned()
}

fn is_over_its_cap(site: Site) -> bool {
    static SEEN: Mutex<BTreeMap<u64, u64>> = Mutex::new(BTreeMap::new());
    let cap = Entry::of(site).own_cap();
    cap != u64::MAX && {
        let mut all = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
        let seen = all.entry(site.id).or_default();
        *seen += 1;
        *seen > cap
    }
}

/// Like `println!`, or `eprintln!` for warnings and errors, but a closed pipe is no panic.
pub(super) fn print<A: Encode>(site: Site, args: &A) {
    if is_over_its_cap(site) {
        return;
    }
    let (level, mut line) = render(site, args, Escaping::Whole);
    line.push(b'\n');
    let _ = if level <= Level::Warn { std::io::stderr().write_all(&line) } else { std::io::stdout().write_all(&line) };
}
