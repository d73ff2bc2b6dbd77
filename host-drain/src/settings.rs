//! The choices that a program or its environment makes, and their text.

use crate::error::{Error, ErrorKind};
use crate::output::lines::LineFormat;
use gpulog_protocol::record::CELL_BYTES;
use gpulog_protocol::{control, file};
use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// What a thread does when the ring has no room for its message.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum WhenFull {
    /// Waits. It gives up, and counts the message lost, if no room is freed for 2 s, or after 10 s in all.
    #[default]
    Wait = control::WHEN_FULL_WAIT,
    /// Counts the message lost.
    Drop = control::WHEN_FULL_DROP,
    /// Writes over the oldest messages, which are counted lost if they were not read yet. It never waits.
    Overwrite = control::WHEN_FULL_OVERWRITE,
}

/// What a throw, a failed assertion or a panic does once it is reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[repr(u32)]
pub enum OnThrow {
    /// Stops the kernel. On a GPU that ends the context.
    #[default]
    Trap = control::ON_THROW_TRAP,
    /// Ends only its own thread.
    Exit = control::ON_THROW_EXIT,
}

pub(crate) const WHEN_FULL: &[(&str, WhenFull)] =
    &[("wait", WhenFull::Wait), ("drop", WhenFull::Drop), ("overwrite", WhenFull::Overwrite)];
pub(crate) const ON_THROW: &[(&str, OnThrow)] = &[("trap", OnThrow::Trap), ("exit", OnThrow::Exit)];
pub(crate) const FORMATS: &[(&str, LineFormat)] =
    &[("text", LineFormat::Text), ("plain", LineFormat::Plain), ("json", LineFormat::Json)];

/// The variable's value as a path, or `None` if it is unset or blank.
pub(crate) fn path_from_env(name: &str) -> Option<PathBuf> {
    let value = env::var_os(name)?;
    let value = value.as_bytes().trim_ascii();
    (!value.is_empty()).then(|| std::ffi::OsStr::from_bytes(value).into())
}

/// The variable's value as `parse` reads it, or `None` if it is unset or blank.
pub(crate) fn from_env<T>(name: &str, parse: impl Fn(&str) -> Result<T, String>) -> Result<Option<T>, Error> {
    let Some(value) = path_from_env(name) else { return Ok(None) };
    let value = value.to_string_lossy();
    parse(&value).map(Some).map_err(|why| Error::new(ErrorKind::Setting, format!("{name}={value:?}: {why}")))
}

/// The choice that `text` names, in any case.
pub(crate) fn choose<T: Copy>(choices: &[(&str, T)], text: &str) -> Result<T, String> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text.trim()));
    found.map(|&(_, choice)| choice).ok_or_else(|| {
        let names: Vec<&str> = choices.iter().map(|&(name, _)| name).collect();
        format!("use one of {}", names.join(", "))
    })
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
pub(crate) fn ring_cells(bytes: u64) -> Result<u64, String> {
    if !(file::MIN_RING_CELLS * CELL_BYTES..=file::MAX_RING_CELLS * CELL_BYTES).contains(&bytes) {
        return Err(format!("a ring takes from 4 KiB to 16 GiB, not {bytes} bytes"));
    }
    Ok(bytes.next_power_of_two() / CELL_BYTES)
}

#[cfg(test)]
mod tests {
    use super::*;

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

    #[test]
    fn a_bad_choice_lists_the_good_ones() {
        assert_eq!(choose(WHEN_FULL, " Drop "), Ok(WhenFull::Drop));
        assert_eq!(choose(WHEN_FULL, "block"), Err("use one of wait, drop, overwrite".to_owned()));
    }
}
