//! What the rules have to know of PyTorch's operators, beyond their schemas.

use gpulog_torch::{Aliasing, Kind, Parameter, Schema};

/// What an operator does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// It computes its results.
    Computes,
    /// Its results are views, or else copies.
    Views,
    /// Its result holds whatever its memory held before.
    Allocates,
    /// Its argument is a new tensor that `torch.tensor` has just filled, without an operator.
    Adopts,
    /// It gives bytes another type.
    Reinterprets,
    /// It changes no element.
    None,
}

/// What an operator does for a gradient scaler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scaling {
    /// `GradScaler` makes its state with it, before the first backward pass. So does much other code.
    MayStart,
    /// It looks for overflows in the gradients.
    Checks,
    /// It ends a step.
    Updates,
}

#[derive(Clone, Copy, Debug)]
pub struct Traits {
    pub effect: Effect,
    pub scaling: Option<Scaling>,
    /// It works in place, and does not read what it overwrites.
    pub overwrites: bool,
    /// It is one operation for each index of its lists.
    pub is_listwise: bool,
    /// Backward formulas use it to replace NaNs that they expect.
    pub masks: bool,
    /// Its result has the elements of its first argument, perhaps in another type or on another device.
    pub copies: bool,
    /// It may copy a GPU's tensor to the host.
    pub may_read_back: bool,
    /// It adds numbers up, so an overflow inside it can give a NaN with no infinite input.
    pub accumulates: bool,
    /// The parameter in which a zero makes the result infinite.
    pub divisor: Option<&'static str>,
    /// Results from this index on may have elements that it does not write.
    pub first_padded_result: usize,
}

const ALLOCATING: &str = "empty empty_like empty_strided empty_permuted new_empty new_empty_strided resize resize_as \
    _resize_output";
/// In-place operators that change only a tensor's shape or its place in the autograd graph.
const RESHAPING: &str = "as_strided detach record_stream rename requires_grad retain_grad squeeze swapaxes swapdims t \
    transpose unsqueeze";
const OVERWRITING: &str = "bernoulli cauchy copy exponential fill geometric log_normal normal random uniform zero";
const ACCUMULATING: &str = "addbmm addmm addmv baddbmm bmm cumsum dot einsum index_add index_put linear matmul mean mm \
    mv scatter_add sum _grouped_mm _index_put_impl _scaled_mm";
const SINGULAR_AT_ZERO: &str = "log log10 log2 pow reciprocal rsqrt";
const LISTWISE_PREFIXES: [&str; 5] = ["_foreach_", "_amp_foreach_", "_fused_adam", "_fused_adagrad", "_fused_sgd"];
/// Their first result is what the program wants, and the others are for their backward pass.
const WITH_WORKSPACES: &str = "_batch_norm_impl_index _ctc_loss _cudnn_rnn _embedding_bag _embedding_bag_forward_only \
    _native_batch_norm_legit_no_training _thnn_fused_gru_cell cudnn_batch_norm native_batch_norm";

impl Traits {
    /// `None` unless it is one of ATen's operators. Others may do anything, so the rules look only inside them.
    pub fn of(schema: &Schema) -> Option<Traits> {
        let name = schema.name.strip_prefix("aten::").filter(|_| schema.kind == Kind::Operator)?;
        let stem = name.strip_prefix("_foreach_").unwrap_or(name).trim_end_matches('_');
        let is_in = |names: &str| names.split(' ').any(|listed| listed == stem);
        let effect = match (stem, schema.overload.as_str()) {
            ("view", "dtype") | ("set" | "set_data", _) => Effect::Reinterprets,
            ("lift_fresh", _) => Effect::Adopts,
            _ if is_in(ALLOCATING) => Effect::Allocates,
            _ if is_in(RESHAPING) => Effect::None,
            _ if matches!(name, "clone" | "item" | "_to_copy") || schema.results.contains(&Aliasing::View) => {
                Effect::Views
            }
            _ => Effect::Computes,
        };
        let is_backward = stem.contains("backward");
        Some(Traits {
            effect,
            scaling: match stem {
                "full" => Some(Scaling::MayStart),
                "_amp_foreach_non_finite_check_and_unscale" => Some(Scaling::Checks),
                "_amp_update_scale" => Some(Scaling::Updates),
                _ => None,
            },
            overwrites: is_in(OVERWRITING),
            is_listwise: LISTWISE_PREFIXES.iter().any(|prefix| name.starts_with(prefix)),
            masks: is_in("masked_fill nan_to_num where"),
            copies: is_in("clone contiguous flatten reshape to _to_copy"),
            may_read_back: is_in("copy item to _to_copy"),
            accumulates: is_backward || is_in(ACCUMULATING),
            divisor: match stem {
                "div" | "divide" | "true_divide" => Some("other"),
                "addcdiv" => Some("tensor2"),
                _ => is_in(SINGULAR_AT_ZERO).then_some("self"),
            },
            first_padded_result: match stem {
                // It leaves the rows behind the last group as they were.
                "_grouped_mm" | "_scaled_grouped_mm" => 0,
                _ if is_in(WITH_WORKSPACES) || (stem.contains("attention") && !is_backward) => 1,
                _ => usize::MAX,
            },
        })
    }

    /// Whether the elements of an argument can reach a result. The padding of attention's `logsumexp` does not, and
    /// a NaN in its other elements comes with one in `out`.
    pub fn reads(&self, parameter: &Parameter) -> bool {
        let is_only_written = parameter.aliasing == Aliasing::Written && (self.overwrites || parameter.is_keyword_only);
        self.effect != Effect::Allocates && !is_only_written && parameter.name != "logsumexp"
    }
}
