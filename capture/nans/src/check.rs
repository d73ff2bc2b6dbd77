//! What one scan is for.

use crate::elements::{Counts, Elements, Tally};
use crate::marks::{Name, Spot, Storage};
use crate::site::Site;
use gpulog_process::sync::Mutex;
use gpulog_torch::Tensor;
use smallvec::SmallVec;
use std::sync::Arc;

/// An argument or a result that has floating-point numbers.
#[derive(Clone, Debug)]
pub struct Operand {
    pub name: Name,
    pub tensor: Tensor,
    pub elements: Elements,
    pub storage: Arc<Storage>,
    /// Its index in the lists of an operator that works through lists. `None` if it takes part at every index.
    pub item: Option<usize>,
    /// For an input: whether a zero in it makes the result infinite.
    pub is_divisor: bool,
    /// For a result: whether the operator may leave some of it unwritten.
    pub is_padded: bool,
}

impl Operand {
    /// Whether this input can reach that result.
    pub fn feeds(&self, result: &Operand) -> bool {
        self.item.is_none() || self.item == result.item
    }

    pub fn spot(&self, tally: Tally) -> Spot {
        Spot { name: self.name, tensor: self.tensor.clone(), tally }
    }
}

/// Most calls have few.
pub type Operands = SmallVec<[Arc<Operand>; 4]>;

/// The inputs of a call in which a scan before the call has found anything.
pub type EarlyFindings = Mutex<Vec<(Arc<Operand>, Counts)>>;

#[derive(Debug)]
pub enum Purpose {
    /// To learn what inputs hold before the call overwrites them.
    Before,
    /// The first `results` operands are results, and the others are inputs.
    After {
        results: usize,
        /// Inputs that this scan can't reach, such as the source of a copy from another device.
        unread: Operands,
    },
    /// The call has handed its inputs to the host, and has no result on their GPU.
    ReadBack,
}

/// See the module.
#[derive(Debug)]
pub struct Check {
    pub site: Arc<Site>,
    pub purpose: Purpose,
    /// All on one device, and at least one.
    pub operands: Operands,
    /// Shared by the call's checks.
    pub early: Arc<EarlyFindings>,
}

impl Check {
    /// How many of the operands are read in any case.
    pub fn always_read(&self) -> usize {
        if let Purpose::After { results, .. } = self.purpose { results } else { self.operands.len() }
    }
}
