//! Reading each kind of value, as people type it. An error is a sentence that says what would do.

use gpulog_log::{LineFormat, OnThrow, WhenFull};
use gpulog_protocol::file;
use gpulog_protocol::record::CELL_BYTES;
use std::ffi::OsStr;
use std::path::PathBuf;
use std::time::Duration;

const WHEN_FULL: &[(&str, WhenFull)] =
    &[("wait", WhenFull::Wait), ("drop", WhenFull::Drop), ("overwrite", WhenFull::Overwrite)];
const ON_THROW: &[(&str, OnThrow)] = &[("trap", OnThrow::Trap), ("exit", OnThrow::Exit)];
const ON_ASSERT: &[(&str, OnAssert)] = &[("trap", OnAssert::Trap), ("exit", OnAssert::Exit)];
const FORMATS: &[(&str, LineFormat)] = &[
    ("text", LineFormat::Text),
    ("plain", LineFormat::Plain),
    ("json", LineFormat::Json),
    ("full", LineFormat::Full),
    ("raw", LineFormat::Raw),
];
const SWITCH: &[(&str, bool)] = &[
    ("on", true),
    ("off", false),
    ("1", true),
    ("0", false),
    ("true", true),
    ("false", false),
    ("yes", true),
    ("no", false),
];

/// What the threads do that fail the vendor's `assert`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnAssert {
    /// They end their context, as without gpulog.
    Trap,
    /// They exit, and the next wait returns the error once.
    Exit,
}

/// The choice that `text` names, in any case.
fn choose<T: Copy>(choices: &[(&str, T)], text: &str) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("use one of {}", names.join(", "))
    })
}

/// Reads the name of a format.
pub fn parse_format(text: &str) -> Result<LineFormat, String> {
    choose(FORMATS, text)
}

/// Reads `on`, `off`, or one of their synonyms.
pub fn parse_switch(text: &str) -> Result<bool, String> {
    choose(SWITCH, text)
}

pub(crate) fn parse_when_full(text: &str) -> Result<WhenFull, String> {
    choose(WHEN_FULL, text)
}

pub(crate) fn parse_on_throw(text: &str) -> Result<OnThrow, String> {
    choose(ON_THROW, text)
}

pub(crate) fn parse_on_assert(text: &str) -> Result<OnAssert, String> {
    choose(ON_ASSERT, text)
}

/// Lets a parser of text take what the system gives, which need not be UTF-8.
pub(crate) fn text<T>(parse: fn(&str) -> Result<T, String>) -> impl Fn(&OsStr) -> Result<T, String> {
    move |value| parse(&value.to_string_lossy())
}

pub(crate) fn path(value: &OsStr) -> Result<PathBuf, String> {
    Ok(value.into())
}

pub(crate) fn existing_folder(value: &OsStr) -> Result<PathBuf, String> {
    let folder = PathBuf::from(value);
    if folder.is_dir() { Ok(folder) } else { Err("there is no such folder".to_owned()) }
}

/// Reads `30s`, `2 min` or `1.5h`. A bare number is seconds, as it is for `timeout`.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim().to_ascii_lowercase();
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let time = seconds.or_else(|| humantime::parse_duration(&text).ok());
    time.filter(|time| !time.is_zero()).ok_or_else(|| "write a time above zero, such as 30s, 5min or 1h".to_owned())
}

/// Reads `65536`, `64K`, `16 MiB` or `1.5GB`. Every unit is a power of 1,024.
pub(crate) fn parse_capacity(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let shift = match unit {
        "" | "b" => Some(0),
        "k" | "kb" | "kib" => Some(10),
        "m" | "mb" | "mib" => Some(20),
        "g" | "gb" | "gib" => Some(30),
        _ => None,
    };
    match (number.trim().parse::<f64>(), shift) {
        (Ok(number), Some(shift)) => {
            let bytes = (number * f64::from(1 << shift)) as u64;
            ring_cells(bytes).map(|_| bytes)
        }
        _ => Err("write a size in bytes, or with K, M or G, such as 64K or 16MiB".to_owned()),
    }
}

/// The cells of a ring of at least `bytes`.
pub fn ring_cells(bytes: u64) -> Result<u64, String> {
    if !(file::MIN_RING_CELLS * CELL_BYTES..=file::MAX_RING_CELLS * CELL_BYTES).contains(&bytes) {
        return Err(format!("a ring takes from 4 KiB to 16 GiB, not {bytes} bytes"));
    }
    Ok(bytes.next_power_of_two() / CELL_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_choice_lists_the_good_ones() {
        assert_eq!(choose(WHEN_FULL, " Drop "), Ok(WhenFull::Drop));
        assert_eq!(choose(WHEN_FULL, "block"), Err("use one of wait, drop, overwrite".to_owned()));
    }

    #[test]
    fn sizes_read_as_people_type_them() {
        for text in ["65536", "64K", "64k", " 64 KiB\r\n", "64kb", "0.0625M", "65536 B"] {
            assert_eq!(parse_capacity(text), Ok(65_536), "{text:?}");
        }
        assert_eq!(parse_capacity("16GiB"), Ok(16 << 30));
        assert_eq!(ring_cells(100 << 20), Ok((128 << 20) / 16));
    }

    #[test]
    fn bad_sizes_say_what_would_do() {
        for text in ["lots", "64X", "1e9", "K", "nan", "1,5M"] {
            assert!(parse_capacity(text).unwrap_err().contains("such as 64K"), "{text:?}");
        }
        for text in ["0", "-1M", "4095", "17G", "99999999999999999999999G"] {
            assert!(parse_capacity(text).unwrap_err().contains("4 KiB to 16 GiB"), "{text:?}");
        }
    }
}
