//! The section `operators`: the PyTorch operator of each launch in the trail, and the bad values that were found.
//! The trail's writer and its reader share this layout. A graph's nodes have their operators in the section `graphs`.
//!
//! A table has a word for each entry of the trail, which leads into a ring of records like that of [`calls`](super::calls).

use super::calls::{Cursor, Record};
use super::packed;
use super::sections::TrailSections;
use crate::model::operator::{Input, Operator};
use crate::model::stack::Stack;
use crate::render::operator::is_compiled;
use crate::ring::directory::Section;
use crate::ring::last_words;
use crate::ring::region::{Memory, Region};
use gpulog_protocol::trail::MAX_LAUNCHES;
use minicbor::{Decode, Encode};
use std::borrow::Cow;
use std::convert::Infallible;

/// An operator that takes more is not stored.
pub const MAX_BYTES: usize = 8 << 10;
/// The latest so many findings are kept.
pub const MAX_FINDINGS: usize = 7;
const FINDINGS: u64 = MAX_LAUNCHES * 8;
const FINDINGS_BYTES: u64 = 128 << 10;

/// What the search for a failed assertion's bad value has found.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Finding {
    /// The launch's number.
    #[n(0)]
    pub launch: u64,
    /// For a graph's launch, the node's.
    #[n(1)]
    pub node: Option<u32>,
    /// The call whose inputs were searched, which may run within the launch's own operator.
    #[n(2)]
    pub operator: Operator,
}

/// An [`Operator`] that borrows its texts and shapes, so that a launch allocates nothing. Both have one encoding.
#[derive(Debug, Default, Encode)]
pub struct BorrowedOperator<'a> {
    /// See [`Operator::name`].
    #[n(0)]
    pub name: Option<&'a str>,
    /// See [`Operator::module`].
    #[n(1)]
    pub module: Option<&'a str>,
    /// See [`Operator::inputs`].
    #[n(2)]
    pub inputs: &'a [BorrowedInput<'a>],
    /// See [`Operator::unlisted`].
    #[n(3)]
    pub unlisted: u32,
    /// See [`Operator::backward`].
    #[n(4)]
    pub backward: Option<&'a str>,
    /// See [`Operator::is_recomputed`].
    #[n(7)]
    pub is_recomputed: bool,
    /// See [`Operator::is_compiled`]. The reader finds that out from the launch's stack.
    #[n(8)]
    pub is_compiled: bool,
}

/// The same for an [`Input`].
#[derive(Debug, Encode)]
pub struct BorrowedInput<'a> {
    /// See [`Input::name`].
    #[n(0)]
    pub name: Cow<'a, str>,
    /// See [`Input::dtype`].
    #[n(1)]
    pub dtype: Option<&'a str>,
    /// See [`Input::shape`].
    #[n(2)]
    pub shape: Option<&'a [i64]>,
}

/// minicbor's own writer for a `Vec` is a call for each byte or two, which every launch would pay for.
struct InlineWriter<'a>(&'a mut Vec<u8>);

impl minicbor::encode::Write for InlineWriter<'_> {
    type Error = Infallible;

    #[inline(always)]
    fn write_all(&mut self, bytes: &[u8]) -> Result<(), Infallible> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }
}

impl BorrowedOperator<'_> {
    /// Puts it in `buffer` as a file holds it. `None` if there is nothing to note, or too much.
    pub fn encode_in<'b>(&self, buffer: &'b mut Vec<u8>) -> Option<&'b [u8]> {
        self.name.or(self.module).or(self.backward)?;
        buffer.clear();
        minicbor::encode(self, InlineWriter(buffer)).ok()?;
        Some(&buffer[..]).filter(|bytes| bytes.len() <= MAX_BYTES)
    }

    /// What a reader of those bytes gets.
    pub fn to_operator(&self) -> Operator {
        let [name, module, backward] = [self.name, self.module, self.backward].map(|text| text.map(str::to_owned));
        let input = |BorrowedInput { name, dtype, shape }: &BorrowedInput| Input {
            name: name.to_string(),
            dtype: dtype.map(str::to_owned),
            shape: shape.map(<[i64]>::to_vec),
        };
        let inputs = self.inputs.iter().map(input).collect();
        let BorrowedOperator { unlisted, is_recomputed, is_compiled, .. } = *self;
        Operator { name, module, inputs, unlisted, backward, is_recomputed, is_compiled, ..Operator::default() }
    }
}

/// Stores the encoded operator of the launch that has this entry and this number in the trail.
pub fn write(section: &Region, cursor: &mut Cursor, (entry, number): (u64, u64), operator: &[u8]) {
    let record = cursor.reserve(section, packed::words_for([operator.len()]));
    record.write(section, number, [operator].into_iter());
    section.set(entry * 8, record.pack());
    section.expect((entry + 8) * 8, 1);
}

fn findings_part(section: &Region) -> Region {
    section.part(FINDINGS, FINDINGS_BYTES)
}

/// Replaces the findings, unless these take more room than there is.
pub fn write_findings(section: &Region, findings: &[Finding]) {
    let part = findings_part(section);
    if let Some(bytes) = minicbor::to_vec(findings).ok().filter(|bytes| bytes.len() <= last_words::room_in(&part)) {
        last_words::write(&part, &bytes);
    }
}

/// A number that changes with the findings.
pub(super) fn stamp(sections: &TrailSections) -> Option<u64> {
    Some(crc32fast::hash(&last_words::read(&findings_part(&sections.get(Section::OPERATORS)?))).into())
}

/// Serves one reading of a trail, whose bytes are not trusted.
pub(super) struct OperatorReader {
    section: Region,
    findings: Vec<Finding>,
}

impl OperatorReader {
    /// `None` if the file lacks the section.
    pub(super) fn new(sections: &TrailSections) -> Option<OperatorReader> {
        let section = sections.get(Section::OPERATORS)?;
        let findings = minicbor::decode(&last_words::read(&findings_part(&section))).unwrap_or_default();
        Some(OperatorReader { section, findings })
    }

    /// The packed operator of the launch that has this entry and this number, unless it has none or it is overwritten.
    pub(super) fn packed(&self, entry: u64, number: u64) -> Option<Vec<u8>> {
        Record::unpack(self.section.get(entry * 8)).read(&self.section, number)
    }

    /// The operator of a launch or a node, with what was found in its inputs. It is empty if none is known.
    pub(super) fn resolve(
        &self,
        (launch, node): (u64, Option<u32>),
        packed: Option<&[u8]>,
        symbol: &str,
        stack: Option<&Stack>,
    ) -> Operator {
        let bytes = packed.and_then(packed::unpack).and_then(|values| values.first().copied());
        let noted = bytes.filter(|bytes| bytes.len() <= MAX_BYTES).and_then(|bytes| minicbor::decode(bytes).ok());
        let noted = Operator { is_compiled: is_compiled(symbol, stack), ..noted.unwrap_or_default() };
        let Some(found) = self.findings.iter().rfind(|found| (found.launch, found.node) == (launch, node)) else {
            return noted;
        };
        let Operator { name, inputs, unlisted, bad_value, no_bad_value, .. } = found.operator.clone();
        match bad_value {
            Some(_) => Operator { name, inputs, unlisted, bad_value, ..noted },
            None => Operator { no_bad_value, ..noted },
        }
    }
}
