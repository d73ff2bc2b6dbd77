//! The run-time filter: its text, as in `debug,block=3,thread=0..4,file=solver.rs:40,limit=100`, and its bytes.

use crate::capture::MAX_TEXT;
use crate::control as ctl;
use crate::site::{LEVELS, Level};
use core::ops::Range;
use std::string::String;
use std::vec::Vec;
use std::{format, vec};

const BLOCKS_ARE_LINEAR: &str =
    "block= takes a linear index, not coordinates: write x + gridDim.x * (y + gridDim.y * z) as one number";

/// Which messages leave the device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Filter {
    /// The most verbose level; `None` is off.
    pub level: Option<Level>,
    /// Linear block indices.
    pub blocks: Option<Range<u64>>,
    /// Linear thread indices in a block.
    pub threads: Option<Range<u64>>,
    /// The end of a path, and a line in it.
    pub place: Option<Place>,
    /// A part of the format, in ASCII lower case.
    pub text: Option<String>,
    /// The most messages of one site.
    pub cap: Option<u64>,
}

/// A file, or one line of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// Whole components that end the path, in ASCII lower case.
    pub file: String,
    /// The line, if only one.
    pub line: Option<u32>,
}

impl Default for Filter {
    fn default() -> Filter {
        Filter { level: Some(Level::Info), blocks: None, threads: None, place: None, text: None, cap: None }
    }
}

impl Filter {
    /// Reads terms between commas. Case and spaces don't matter.
    ///
    /// # Errors
    /// A sentence that names the bad term and what would do.
    pub fn parse(text: &str) -> Result<Filter, String> {
        let mut filter = Filter::default();
        let mut seen: Vec<&str> = Vec::new();
        let text = text.to_ascii_lowercase();
        for term in terms(&text).map(str::trim).filter(|term| !term.is_empty()) {
            let (key, value) = term.split_once('=').map_or(("level", term), |(key, value)| (key.trim(), value.trim()));
            match key {
                "level" if seen.last() == Some(&"block") && parse_range(value.trim_end_matches(')')).is_ok() => {
                    return Err(BLOCKS_ARE_LINEAR.into());
                }
                "block" if value.starts_with('(') => return Err(BLOCKS_ARE_LINEAR.into()),
                "level" => filter.level = parse_level(value)?,
                "block" => filter.blocks = Some(parse_range(value)?),
                "thread" => filter.threads = Some(parse_range(value)?),
                "file" => filter.place = Some(Place::parse(value)?),
                "text" => filter.text = Some(parse_text(value)?),
                "limit" => filter.cap = Some(parse_number(value)?),
                _ => {
                    return Err(format!(
                        "{key:?} is not a filter term: use a level, block=, thread=, file=, text= or limit="
                    ));
                }
            }
            if seen.contains(&key) {
                return Err(format!("the filter sets {key} twice: give it once"));
            }
            seen.push(key);
        }
        Ok(filter)
    }

    /// Its terms that name blocks, threads, a place or a text, if any: those that a slip can make match nothing.
    pub fn narrowing_terms(&self) -> Option<String> {
        let range = |name: &str, range: &Range<u64>| match range.end {
            u64::MAX => format!("{name}={}..", range.start),
            end if end == range.start + 1 => format!("{name}={}", range.start),
            end => format!("{name}={}..{end}", range.start),
        };
        let place = |Place { file, line }: &Place| match line {
            Some(line) => format!("file={file}:{line}"),
            None => format!("file={file}"),
        };
        let terms = [
            self.blocks.as_ref().map(|blocks| range("block", blocks)),
            self.threads.as_ref().map(|threads| range("thread", threads)),
            self.place.as_ref().map(place),
            self.text.as_ref().map(|text| format!("text={text}")),
        ];
        terms.into_iter().flatten().reduce(|all, term| all + "," + &term)
    }

    /// The words of a module's gate.
    pub fn gate(&self) -> [u32; 2] {
        [self.level.map_or(0, |level| level as u32), self.blocks.is_some().into()]
    }

    /// Whether writers have more to test than the gate and the block.
    pub fn tests_each_message(&self) -> bool {
        self.threads.is_some() || self.place.is_some() || self.cap.is_some()
    }

    /// The control block's bytes from [`FILTER`](ctl::FILTER) on.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = vec![0; (ctl::FILTER_FILE - ctl::FILTER) as usize + ctl::MAX_FILTER_FILE as usize];
        let mut put =
            |at: u64, value: &[u8]| bytes[(at - ctl::FILTER) as usize..][..value.len()].copy_from_slice(value);
        let narrow = |index: u64| u32::try_from(index).unwrap_or(u32::MAX).to_le_bytes();
        let [blocks, threads] = [&self.blocks, &self.threads].map(|range| range.clone().unwrap_or(0..u64::MAX));
        put(ctl::FILTER_BLOCK_START, &blocks.start.to_le_bytes());
        put(ctl::FILTER_BLOCK_END, &blocks.end.to_le_bytes());
        put(ctl::FILTER_THREAD_START, &narrow(threads.start));
        put(ctl::FILTER_THREAD_END, &narrow(threads.end));
        put(ctl::FILTER_CAP, &self.cap.unwrap_or(u64::MAX).to_le_bytes());
        if let Some(place) = &self.place {
            put(ctl::FILTER_LINE, &place.line.unwrap_or(0).to_le_bytes());
            put(ctl::FILTER_FILE_LENGTH, &narrow(place.file.len() as u64));
            put(ctl::FILTER_FILE, place.file.as_bytes());
        }
        bytes
    }
}

impl Place {
    /// Reads `FILE`, `FILE:LINE` or, as compilers write it, `FILE:LINE:COLUMN`. Quotes and the column are ignored.
    ///
    /// # Errors
    /// A sentence that says what is wrong.
    pub fn parse(text: &str) -> Result<Place, String> {
        let unquoted = |text: &str| String::from(text.trim().trim_matches(['"', '\'']).trim());
        let is_number = |text: &str| text.trim().parse::<u32>().is_ok();
        let text = unquoted(text);
        let text = match text.rsplit_once(':') {
            Some((rest, column))
                if is_number(column) && rest.rsplit_once(':').is_some_and(|(_, line)| is_number(line)) =>
            {
                rest
            }
            _ => &text,
        };
        let (file, line) = match text.rsplit_once(':') {
            Some((file, line)) => match line.trim().parse::<u32>() {
                Ok(line @ 1..) => (file, Some(line)),
                _ => return Err(format!("{line:?} is not a line number: write a place as solver.rs or solver.rs:40")),
            },
            None => (text, None),
        };
        let file = unquoted(file).trim_start_matches("./").to_ascii_lowercase();
        if file.is_empty() || file.len() > ctl::MAX_FILTER_FILE as usize {
            return Err(format!("a file name takes 1 to {} bytes, not {}", ctl::MAX_FILTER_FILE, file.len()));
        }
        Ok(Place { file, line })
    }

    /// Whether a site at `path` and `line` is here. The writers make the same test.
    pub fn contains(&self, path: &str, line: u32) -> bool {
        let Some(start) = path.len().checked_sub(self.file.len()) else { return false };
        let (folder, name) = path.as_bytes().split_at(start);
        self.line.is_none_or(|wanted| wanted == line)
            && name.eq_ignore_ascii_case(self.file.as_bytes())
            && folder.last().is_none_or(|&last| last == b'/')
    }
}

/// Reads a level's name; `off` is `None`.
///
/// # Errors
/// A sentence that lists the levels.
pub fn parse_level(text: &str) -> Result<Option<Level>, String> {
    let text = text.trim();
    match LEVELS.into_iter().find(|level| level.as_str().eq_ignore_ascii_case(text)) {
        None if !text.eq_ignore_ascii_case("off") => {
            Err(format!("{text:?} is not a level: use off, error, warn, info, debug or trace"))
        }
        level => Ok(level),
    }
}

/// Reads `3`, `0..4`, `0..=3`, `4..` or `..4`.
///
/// # Errors
/// A sentence that says what is wrong.
pub fn parse_range(text: &str) -> Result<Range<u64>, String> {
    let bound = |text: &str, open: u64| if text.trim().is_empty() { Ok(open) } else { parse_number(text) };
    let range = match text.split_once("..") {
        Some((start, end)) => match end.trim().strip_prefix('=') {
            Some(last) => bound(start, 0)?..parse_number(last)?.saturating_add(1),
            None => bound(start, 0)?..bound(end, u64::MAX)?,
        },
        None => parse_number(text).map(|index| index..index.saturating_add(1))?,
    };
    if range.is_empty() {
        return Err(format!("the range {text:?} is empty: its end is left out, so 0..4 is 0, 1, 2 and 3"));
    }
    Ok(range)
}

/// Splits at the commas, but for those in a quoted value.
fn terms(mut text: &str) -> impl Iterator<Item = &str> {
    core::iter::from_fn(move || {
        let value = text.find(['=', ',']).and_then(|at| text[at..].strip_prefix('=')).map_or("", str::trim_start);
        let behind_quote = ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.split_once(quote));
        let from = behind_quote.map_or(0, |(_, rest)| text.len() - rest.len());
        let (term, rest) = text.split_at(text[from..].find(',').map_or(text.len(), |comma| from + comma));
        text = rest.strip_prefix(',').unwrap_or(rest);
        (term.len() + rest.len() != 0).then_some(term)
    })
}

/// Quotes keep the spaces at its ends.
fn parse_text(text: &str) -> Result<String, String> {
    let unquoted = ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote));
    match unquoted.unwrap_or(text) {
        text if (1..=MAX_TEXT as usize).contains(&text.len()) => Ok(text.into()),
        text => Err(format!("text= takes a part of a format, of 1 to {MAX_TEXT} bytes, not {}", text.len())),
    }
}

fn parse_number(text: &str) -> Result<u64, String> {
    let text = text.trim();
    text.parse().map_err(|_| format!("{text:?} is not a whole number: write one as 3, and a range as 0..4"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_blocks_coordinates_are_refused_with_the_way_to_its_index() {
        for text in ["block=3,1,0", "debug, block = (3, 1)", "block=3,..", "block=0..4,1"] {
            assert_eq!(Filter::parse(text).unwrap_err(), BLOCKS_ARE_LINEAR, "{text:?}");
        }
        assert_eq!(Filter::parse("block=3,debug").unwrap().blocks, Some(3..4));
    }
}
