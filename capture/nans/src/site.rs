//! Where and when an operator was called.

use crate::operators::Traits;
use gpulog_stacks::StackId;
use gpulog_torch::Call;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

/// One run of an autograd node.
#[derive(Debug, Default)]
pub struct Node {
    /// The number of its last call of an operator that masks.
    last_mask: AtomicU64,
    has_ended: AtomicBool,
}

impl Node {
    pub fn note_mask(&self, number: u64) {
        self.last_mask.store(number, Release);
    }

    pub fn note_end(&self) {
        self.has_ended.store(true, Release);
    }

    /// Whether a mask follows the call of this number. `None` while that is open.
    pub fn masks_after(&self, number: u64) -> Option<bool> {
        let has_ended = self.has_ended.load(Acquire);
        if self.last_mask.load(Acquire) > number { Some(true) } else { has_ended.then_some(false) }
    }
}

/// The part of a training step that a call belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// A forward pass, or anything else that is none of the others.
    Forward,
    Backward,
    /// Outside any module, behind a backward pass whose gradients no scaler has finished with.
    Update,
}

/// One call of an operator whose results are scanned.
#[derive(Debug)]
pub struct Site {
    pub call: Arc<Call>,
    pub traits: Traits,
    /// Counts the process's calls from 1.
    pub number: u64,
    pub module: Option<Arc<str>>,
    pub stack: StackId,
    pub phase: Phase,
    /// The innermost that is running.
    pub node: Option<Arc<Node>>,
}
