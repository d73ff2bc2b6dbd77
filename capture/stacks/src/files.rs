//! The files that frames run: what a reader needs to find each again, and to know that it is the same.

use crate::loader::{Identity, Mapping};
use crate::startup::startup;
use foldhash::HashMap;
use gpulog_log::ring::trail::stacks::Stamp;
use gpulog_process::fork::PerProcess;
use gpulog_process::sync::Mutex;
use std::ffi::OsStr;
use std::hash::Hash;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Arc;

/// Past this many libraries or scripts, all are forgotten and looked up again.
const MAX_KNOWN: usize = 4096;

/// A program or library.
#[derive(Debug)]
pub struct Library {
    pub path: Vec<u8>,
    pub build_id: Vec<u8>,
    pub stamp: Option<Stamp>,
    /// Whether it is Python's interpreter.
    pub is_python: bool,
    /// Whether it is gpulog's shim, whose frames are in every stack.
    pub is_shim: bool,
    /// Whether another library with calls at the same addresses may take its place.
    pub can_be_replaced: bool,
}

#[derive(Default)]
struct Known {
    libraries: Mutex<HashMap<Identity, Arc<Library>>>,
    scripts: Mutex<HashMap<String, Option<Stamp>>>,
}

static KNOWN: PerProcess<Known> = PerProcess::new();

/// `find` runs with no lock held, since a file system can be slow.
fn remembered<K: Eq + Hash, V: Clone>(known: &Mutex<HashMap<K, V>>, key: K, find: impl FnOnce() -> V) -> V {
    if let Some(value) = known.lock().get(&key) {
        return value.clone();
    }
    let value = find();
    let mut known = known.lock();
    if known.len() >= MAX_KNOWN {
        known.clear();
    }
    known.entry(key).or_insert(value).clone()
}

/// The path that a list like `/proc/self/maps` has for an address.
fn path_in_maps(maps: &[u8], address: usize) -> Option<&[u8]> {
    maps.split(|&byte| byte == b'\n').find_map(|line| {
        let range = str::from_utf8(line.split(|&byte| byte == b' ').next()?).ok()?;
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|digits| usize::from_str_radix(digits, 16).ok());
        if !(start?..end?).contains(&address) {
            return None;
        }
        Some(&line[line.iter().position(|&byte| byte == b'/')?..])
    })
}

fn file_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// Whether it is one of the libraries that nearly every launch of a model passes through. No program rebuilds and
/// reloads them, as it may a plugin.
fn is_framework(path: &[u8]) -> bool {
    const NAMES: [&str; 7] =
        ["libtorch_cpu", "libtorch_cuda", "libtorch_python", "libc10_cuda", "libcudart", "libcublas", "libcublasLt"];
    NAMES.iter().any(|name| file_name(path).strip_prefix(name.as_bytes()).is_some_and(|rest| rest.starts_with(b".so")))
}

/// Such as `python3.12` or `libpython3.12.so.1.0`.
pub fn is_python(path: &[u8]) -> bool {
    let name = file_name(path);
    let rest = name.strip_prefix(b"lib").unwrap_or(name).strip_prefix(b"python");
    rest.is_some_and(|rest| rest.first().is_none_or(u8::is_ascii_digit))
}

impl Library {
    /// The one that is mapped so, and has code at this address.
    pub fn of(mapping: &Mapping<'_>, address: usize) -> Arc<Library> {
        remembered(&KNOWN.get_quickly().libraries, mapping.identity(), || Arc::new(Library::find(mapping, address)))
    }

    fn find(mapping: &Mapping<'_>, address: usize) -> Library {
        // The loader's name may be relative to an earlier working directory, and the program itself has none.
        let maps = gpulog_process::files::read("/proc/self/maps").unwrap_or_default();
        let (path, stamp) = match path_in_maps(&maps, address) {
            Some(path) => match path.strip_suffix(b" (deleted)") {
                Some(replaced) => (replaced, None),
                None => (path, Stamp::of_path(Path::new(OsStr::from_bytes(path)))),
            },
            None => (mapping.name.to_bytes(), None),
        };
        let is_program = mapping.name.is_empty();
        let is_own = mapping.contains(is_python as *const () as usize);
        let is_libc = mapping.contains(libc::pthread_getattr_np as *const () as usize);
        Library {
            path: path.to_owned(),
            build_id: mapping.build_id().to_owned(),
            stamp,
            is_python: is_python(path),
            is_shim: is_own && !is_program,
            can_be_replaced: !(is_program || is_own || is_libc || is_framework(path)),
        }
    }
}

/// `None` for a script that was written since the process started: Python may have read it before that.
pub fn stamp_of_script(path: &str) -> Option<Stamp> {
    let find = || Stamp::of_path(Path::new(path)).filter(|stamp| stamp.modified <= startup().time);
    remembered(&KNOWN.get_quickly().scripts, path.to_owned(), find)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_found_by_its_address() {
        let maps = b"1000-2000 r-xp 00000000 08:01 7   /opt/my app/a (deleted)\n2000-3000 rw-p 00000000 00:00 0 \n";
        assert_eq!(path_in_maps(maps, 0x1fff), Some(&b"/opt/my app/a (deleted)"[..]));
        assert_eq!([0xfff, 0x2000, 0x3000].map(|address| path_in_maps(maps, address)), [None; 3]);
    }

    #[test]
    fn a_plugin_is_no_framework() {
        assert!(is_framework(b"/env/libtorch_cuda.so") && is_framework(b"/cuda/libcublasLt.so.13"));
        assert!(!is_framework(b"/build/libtorch_cuda_ops.so") && !is_framework(b"/libcudart.so/plugin.so"));
    }

    #[test]
    fn the_interpreter_is_told_by_its_name() {
        for path in ["/usr/bin/python3.12", "/env/bin/python", "/usr/lib/libpython3.13t.so.1.0"] {
            assert!(is_python(path.as_bytes()), "{path}");
        }
        for path in ["/python3/libtorch_python.so", "/build/python_bindings.so", ""] {
            assert!(!is_python(path.as_bytes()), "{path}");
        }
    }
}
