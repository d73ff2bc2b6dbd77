//! How the program asked for a launch.
//!
//! Recordings hold these types as they are: the numbers in `#[n(..)]` are part of that format.

use super::arguments::Argument;
use super::operator::Operator;
use super::stack::Stack;
use minicbor::{Decode, Encode};

/// The driver call that made a launch, or that put a node in a graph.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Call {
    /// The calling thread's stack.
    #[n(0)]
    pub stack: Option<Stack>,
    /// The kernel's arguments, if they are known.
    #[n(1)]
    pub arguments: Option<Vec<Argument>>,
    /// The dynamic shared memory of each block, in bytes.
    #[n(2)]
    pub shared_bytes: u32,
    /// Under `--operators`: what PyTorch was running. It is empty for a call outside any operator and module.
    #[n(3)]
    pub operator: Option<Operator>,
}
