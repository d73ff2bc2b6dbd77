//! The parts of a file that a reader has skipped, because a newer gpulog added them to the format.

use std::fmt;

/// The most parts that are named, and the most bytes of one name.
const MAX_NAMED: usize = 8;
const MAX_NAME_BYTES: usize = 100;
/// Stands for all parts beyond those.
const OTHERS: &str = "other parts";

/// Names of parts, such as "frames of kind 12". Each is listed once, however often it was met.
#[derive(Clone, Debug, Default)]
pub struct Skipped(Vec<String>);

impl Skipped {
    /// The most names that [`names`](Self::names) returns.
    pub(crate) const MAX: usize = MAX_NAMED + 1;

    pub(crate) fn add(&mut self, name: &str) {
        let name = &name[..name.floor_char_boundary(MAX_NAME_BYTES)];
        if self.0.len() == Skipped::MAX || self.0.iter().any(|listed| listed == name) {
            return;
        }
        self.0.push(if self.0.len() < MAX_NAMED { name } else { OTHERS }.to_owned());
    }

    pub(crate) fn add_all(&mut self, names: &[String]) {
        names.iter().for_each(|name| self.add(name));
    }

    /// A site whose descriptor is intact, but has a kind, a type or a format that this gpulog does not know.
    pub(crate) fn add_site(&mut self) {
        self.add("site descriptors");
    }

    pub(crate) fn names(&self) -> &[String] {
        &self.0
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The notice that a reader gives, if it has skipped anything.
    pub fn notice(&self) -> Option<String> {
        (!self.is_empty()).then(|| format!("skipped parts that only a newer gpulog can read: {self}"))
    }
}

/// The names, with commas between them. They are not escaped.
impl fmt::Display for Skipped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(", "))
    }
}
