//! Reading settings from the environment.

use gpulog_log::model::error::{Error, ErrorExt, ErrorKind};
use gpulog_protocol::file;
use gpulog_protocol::record::CELL_BYTES;
use std::env;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

/// The variable's value as a path, or `None` if it is unset or blank.
pub fn path_from_env(name: &str) -> Option<PathBuf> {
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

/// Reads `65536`, `64K`, `16 MiB` or `1.5GB`. Every unit is a power of 1,024.
pub fn parse_capacity(text: &str) -> Result<u64, String> {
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
}
