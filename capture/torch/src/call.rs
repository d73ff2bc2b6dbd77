//! One call of an operator, or one run of an autograd node.

use crate::schema::{Kind, Parameter, Schema};
use crate::value::{Tensor, Value};
use std::sync::Arc;

/// A call as it was at its start. It points to nothing of PyTorch's, so it may be kept for any time.
#[derive(Debug)]
pub struct Call {
    /// What was called.
    pub schema: &'static Schema,
    /// One for each of the schema's parameters, or none if PyTorch has not given them.
    pub arguments: Vec<Value>,
    /// The call that this one runs inside, on the same thread.
    pub parent: Option<Arc<Call>>,
    /// A backward node has its own. Other calls have the one that the thread's next node will get, so of several
    /// calls with the same sequence, the last has made the node. `None` where autograd is off.
    pub sequence: Option<Sequence>,
}

/// What ties an autograd node to the operator that made it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sequence {
    /// PyTorch's number for the thread of the forward pass.
    pub thread: u64,
    /// That thread's count of nodes.
    pub number: u64,
}

impl Call {
    /// This call, and those around it from the inside outwards.
    pub fn chain(&self) -> impl Iterator<Item = &Call> {
        std::iter::successors(Some(self), |call| call.parent.as_deref())
    }

    /// The operators of the chain, up to the nearest backward node.
    pub fn operators(&self) -> impl Iterator<Item = &Call> {
        let within_node = self.chain().take_while(|call| call.schema.kind != Kind::Backward);
        within_node.filter(|call| call.schema.kind == Kind::Operator)
    }

    /// The operator that the program or the backward node has called.
    pub fn outermost_operator(&self) -> Option<&Call> {
        self.operators().last()
    }

    /// The autograd node that is running.
    pub fn backward_node(&self) -> Option<&Call> {
        self.chain().find(|call| call.schema.kind == Kind::Backward)
    }

    /// Each argument with its parameter.
    pub fn named(&self) -> impl Iterator<Item = (&'static Parameter, &Value)> {
        self.schema.parameters.iter().zip(&self.arguments)
    }

    /// The argument for the parameter of this name.
    pub fn argument(&self, name: &str) -> Option<&Value> {
        self.named().find(|(parameter, _)| parameter.name == name).map(|(_, value)| value)
    }

    /// The same, if it is an ordinary tensor.
    pub fn tensor(&self, name: &str) -> Option<&Tensor> {
        self.argument(name)?.as_tensor()
    }
}
