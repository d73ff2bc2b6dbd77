//! Writing a recording's file.

use super::encoder::Encoder;
use super::frame::Ending;
use super::layout::{MAGIC, STAGE_AT, Stage};
use crate::model::batch::Batch;
use crate::model::state::State;
use gpulog_process::files::KeptFile;
use std::fs::File;
use std::io;

/// A recording that is being written.
#[derive(Debug)]
pub struct Writer {
    file: KeptFile,
    /// The bytes that are written so far.
    length: u64,
    /// Its frames are written with the next batch, or at the end.
    pub encoder: Encoder,
}

impl Writer {
    /// Starts an empty file.
    pub fn start(file: KeptFile, mut encoder: Encoder) -> io::Result<Writer> {
        let opening = encoder.take_frames(|start| [&MAGIC, &Stage::Open.to_word().to_le_bytes(), start].concat());
        file.write_all_at(&opening, 0)?;
        Ok(Writer { file, length: opening.len() as u64, encoder })
    }

    /// Hands all that is pending to the system, where a kill can't lose it.
    fn flush(&mut self) -> io::Result<()> {
        self.encoder.take_frames(|frames| {
            self.file.write_all_at(frames, self.length)?;
            self.length += frames.len() as u64;
            Ok(())
        })
    }

    /// `batch` starts with a record's first message.
    pub fn write(&mut self, batch: &Batch) -> io::Result<()> {
        self.encoder.write(batch);
        self.flush()
    }

    /// Says in the header that the recording has ended in this state.
    pub fn set_state(&self, state: State) -> io::Result<()> {
        self.set_stage(Stage::Ended(state))
    }

    /// Says in the header that a kernel has faulted, though the recording stays open.
    pub fn note_fault(&self) -> io::Result<()> {
        self.set_stage(Stage::OpenAfterFault)
    }

    fn set_stage(&self, stage: Stage) -> io::Result<()> {
        self.file.write_all_at(&stage.to_word().to_le_bytes(), STAGE_AT)
    }

    /// Writes the last frame, and then the state.
    pub fn end(&mut self, state: State, ending: Ending) -> io::Result<()> {
        self.encoder.end(ending);
        self.flush()?;
        self.set_state(state)
    }

    pub(crate) fn sync(&self) -> io::Result<()> {
        self.file.with(File::sync_all)
    }
}
