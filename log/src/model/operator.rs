//! The PyTorch operator that made a launch, as `--operators` notes it.
//!
//! Ring files and recordings hold these types as they are: the numbers in `#[n(..)]` are part of both formats.

use minicbor::{Decode, Encode};
use std::fmt;

/// One call of an operator. A kernel that Python launches itself, as Triton's are, has only a module.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Operator {
    /// Such as `aten::embedding`. `None` outside any operator.
    #[n(0)]
    pub name: Option<String>,
    /// The module's path, such as `transformer.wpe`, or the outermost module's class. In a backward pass it is the
    /// module whose forward pass made the node.
    #[n(1)]
    pub module: Option<String>,
    /// The tensors among its arguments, in their order.
    #[n(2)]
    pub inputs: Vec<Input>,
    /// How many more tensors it was given, for which `inputs` has no room.
    #[n(3)]
    pub unlisted: u32,
    /// In a backward pass: the autograd node that is running, such as `EmbeddingBackward0`.
    #[n(4)]
    pub backward: Option<String>,
    /// The element that has failed the kernel's assertion, if one was found.
    #[n(5)]
    pub bad_value: Option<BadValue>,
    /// Why none was found, if one was looked for.
    #[n(6)]
    pub no_bad_value: Option<String>,
    /// Whether `module` runs its forward pass within that backward pass, as a checkpoint does.
    #[n(7)]
    pub is_recomputed: bool,
    /// Whether compiled code has made the launch. The operators and modules that were compiled are then unknown.
    #[n(8)]
    pub is_compiled: bool,
}

/// A tensor that an [`Operator`] was given.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Input {
    /// Its name in the operator's schema, such as `weight`, or `indices[1]` within a list.
    #[n(0)]
    pub name: String,
    /// As PyTorch names it, without `torch.`: `int64`, `bfloat16`. `None` if it is unknown.
    #[n(1)]
    pub dtype: Option<String>,
    /// `None` if it is unknown, as for a sparse tensor or a subclass.
    #[n(2)]
    pub shape: Option<Vec<i64>>,
}

/// The element of an [`Input`] that has failed an assertion.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct BadValue {
    /// What follows "`aten::embedding` in `transformer.wpe` got", such as `an index out of range`.
    #[n(0)]
    pub problem: String,
    /// The input's name.
    #[n(1)]
    pub input: String,
    /// The element's index in that tensor.
    #[n(2)]
    pub position: Vec<u64>,
    /// The element, as Python would print it.
    #[n(3)]
    pub value: String,
    /// What follows "indices\[0, 1024\] is 1024, but", such as `weight has 1024 rows`.
    #[n(4)]
    pub rule: String,
}

/// As in `indices[0, 1024] is 1024, but weight has 1024 rows`.
impl fmt::Display for BadValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.input)?;
        if !self.position.is_empty() {
            write!(f, "{:?}", self.position)?;
        }
        write!(f, " is {}, but {}", self.value, self.rule)
    }
}
