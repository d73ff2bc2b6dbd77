//! Which messages of a file are shown.

use crate::model::error::{Error, ErrorExt, ErrorKind};
use crate::model::event::Event;
use crate::model::message::{Message, MessageExt};
use crate::postmortem::Postmortem;
use crate::postmortem::whereabouts::{self, Whereabouts};
use crate::render::wording::Coords;
use gpulog_protocol::filter::{Place, parse_range};
use gpulog_protocol::record::LANES;
use gpulog_protocol::site::Level;
use std::cell::OnceCell;
use std::ops::Range;

/// A message is selected if it passes every filter that is given.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The most verbose level; `None` is off.
    pub level: Option<Level>,
    /// A kernel's name, in any case.
    pub kernel: Option<String>,
    /// A source file, or one line of it.
    pub place: Option<Place>,
    /// Blocks of the grid.
    pub blocks: Option<Blocks>,
    /// Linear thread indices in a block.
    pub threads: Option<Range<u64>>,
}

/// Blocks, as the user has written them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blocks {
    /// One number or range. The run-time filter takes it for a linear index, which a reader can't work out, since a file
    /// does not hold the grid's size. So it only stands for blocks whose `y` and `z` are zero, where that index is `x`.
    Linear(Range<u64>),
    /// A range for each of `x`, `y` and `z`.
    Coordinates([Range<u64>; 3]),
}

impl Blocks {
    /// Reads `3`, `0..4`, `3,1,0` or `(3, ..)`. After a comma, a coordinate that is left out is any.
    ///
    /// # Errors
    /// A sentence that says what is wrong.
    pub fn parse(text: &str) -> Result<Blocks, String> {
        const ANY: Range<u64> = 0..u64::MAX;
        let parts = text.trim().trim_start_matches('(').trim_end_matches(')').split(',');
        match parts.map(parse_range).collect::<Result<Vec<_>, _>>()?.as_slice() {
            [index] => Ok(Blocks::Linear(index.clone())),
            [x, y] => Ok(Blocks::Coordinates([x.clone(), y.clone(), ANY])),
            [x, y, z] => Ok(Blocks::Coordinates([x.clone(), y.clone(), z.clone()])),
            _ => Err("a block has three coordinates, as in 3,1,0".to_owned()),
        }
    }

    #[inline]
    fn contains(&self, block: [u32; 3]) -> bool {
        match self {
            Blocks::Linear(indices) => indices.contains(&block[0].into()),
            Blocks::Coordinates(ranges) => ranges.iter().zip(block).all(|(range, at)| range.contains(&at.into())),
        }
    }
}

impl Selection {
    /// Whether the messages of a kernel of this name may be shown.
    pub fn has_kernel(&self, name: Option<&str>) -> bool {
        self.kernel.as_ref().is_none_or(|wanted| name.is_some_and(|name| name.eq_ignore_ascii_case(wanted.trim())))
    }

    /// Whether it is selected. The answer holds only for a message that [`check`](Self::check) accepts.
    #[inline]
    pub fn has(&self, message: &Message) -> bool {
        self.blocks.as_ref().is_none_or(|blocks| blocks.contains(message.block())) && self.has_in_any_block(message)
    }

    #[inline]
    fn has_in_any_block(&self, message: &Message) -> bool {
        let thread = || u64::from(message.head().header.warp.index * LANES + message.lane());
        Some(message.level()) <= self.level
            && self.threads.as_ref().is_none_or(|threads| threads.contains(&thread()))
            && (self.kernel.is_none() || self.has_kernel(message.kernel()))
            && self.place.as_ref().is_none_or(|place| place.contains(message.file(), message.line()))
    }

    fn has_linear_blocks(&self) -> bool {
        matches!(self.blocks, Some(Blocks::Linear(_)))
    }

    /// # Errors
    /// It would take the linear index of the message's block to tell whether the message is selected.
    pub fn check(&self, message: &Message) -> Result<(), Error> {
        if !self.has_linear_blocks() || matches!(message.block(), [_, 0, 0]) || !self.has_in_any_block(message) {
            return Ok(());
        }
        let text = format!(
            "--block needs coordinates here, since block {} is in a grid of more than one dimension: \
             write one block as 3,1,0, and every block whose x is 3 as 3,..",
            Coords(message.block())
        );
        Err(Error::new(ErrorKind::Setting, text))
    }

    /// [`check`](Self::check) for every message of some files.
    ///
    /// # Errors
    /// The first message that it refuses, or a file can't be read.
    pub fn check_all(&self, logs: &[Postmortem]) -> Result<(), Error> {
        if !self.has_linear_blocks() {
            return Ok(());
        }
        logs.iter().flat_map(Postmortem::batches).try_for_each(|batch| {
            batch?.try_for_each(|event| if let Event::Message(message) = event { self.check(message) } else { Ok(()) })
        })
    }

    /// Each warp's last selected message.
    ///
    /// # Errors
    /// As for [`check_all`](Self::check_all).
    pub fn whereabouts(&self, log: &Postmortem) -> Result<Whereabouts, Error> {
        let refusal = OnceCell::new();
        let report = whereabouts::among(log, &|message| {
            if refusal.get().is_none()
                && let Err(error) = self.check(message)
            {
                let _ = refusal.set(error);
            }
            self.has(message)
        })?;
        refusal.into_inner().map_or(Ok(report), Err)
    }
}
