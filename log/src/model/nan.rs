//! The first NaN of a process, as `--nans` finds it.
//!
//! Recordings hold these types as they are: the numbers in `#[n(..)]` are part of that format.

use super::operator::{Input, Operator};
use super::origin::Origin;
use super::stack::Stack;
use minicbor::{Decode, Encode};
use std::sync::Arc;

/// The inputs with infinities that a report lists.
pub const MAX_INFINITE_INPUTS: usize = 4;

/// The first NaN that `gpulog run --nans` found in a PyTorch program. `Display` writes the report about the NaN.
#[derive(Clone, Debug)]
pub struct FirstNan {
    pub(crate) details: Arc<NanDetails>,
    pub(crate) origin: Arc<Origin>,
}

impl FirstNan {
    /// Returns the process in which the NaN appeared, and the device whose log contains this event.
    pub fn origin(&self) -> &Origin {
        &self.origin
    }
}

/// What gpulog's other crates need of a [`FirstNan`]. `gpulog` does not re-export it.
pub trait FirstNanExt {
    /// The event for a stream of `origin`.
    fn of(details: NanDetails, origin: &Arc<Origin>) -> FirstNan;

    /// All that is known of it.
    fn details(&self) -> &NanDetails;
}

impl FirstNanExt for FirstNan {
    fn of(details: NanDetails, origin: &Arc<Origin>) -> FirstNan {
        FirstNan { details: Arc::new(details), origin: Arc::clone(origin) }
    }

    fn details(&self) -> &NanDetails {
        &self.details
    }
}

/// See [`FirstNan`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct NanDetails {
    /// The call that made the NaN, or that was given it.
    #[n(0)]
    pub operator: Operator,
    /// Of that call.
    #[n(1)]
    pub stack: Option<Stack>,
    /// In the call's result, or in its input.
    #[n(2)]
    pub nans: Numbers,
    /// Whether the call was given the NaN, which no operator has made.
    #[n(3)]
    pub is_in_input: bool,
    /// Whether the tensor is on the CPU.
    #[n(4)]
    pub is_on_cpu: bool,
    /// Whether the call was captured, and the NaN came in a replay of its graph.
    #[n(5)]
    pub is_in_graph: bool,
    /// For a call that made the NaN.
    #[n(6)]
    pub infinite_inputs: Vec<InfiniteInput>,
    /// For a NaN in an input: the last call of `empty` or its kin that gave the tensor's address.
    #[n(7)]
    pub allocated_by: Option<Source>,
}

/// The NaNs or the infinities of one tensor.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Numbers {
    /// A result is named `result`, or `result[1]` among several.
    #[n(0)]
    pub tensor: Input,
    /// Each part of a complex number counts.
    #[n(1)]
    pub count: u64,
    /// The index of the one that comes first in memory.
    #[n(2)]
    pub position: Vec<u64>,
}

/// An input that had infinities.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct InfiniteInput {
    /// Where they are.
    #[n(0)]
    pub infinities: Numbers,
    /// The first call whose result had them, unless they were made out of sight.
    #[n(1)]
    pub source: Option<Source>,
}

/// An earlier call.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Source {
    /// What was called.
    #[n(0)]
    pub operator: Operator,
    /// The user's line that called it, as in ``train.py:12 in `step` ``.
    #[n(1)]
    pub place: Option<String>,
}
