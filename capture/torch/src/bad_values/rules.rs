//! What the CUDA kernels of PyTorch's operators assert of their arguments.

use super::elements::Number;
use crate::call::Call;
use crate::schema::Schema;
use crate::value::{Dtype, Tensor, Value};

/// What the elements of one tensor must be.
#[derive(Clone, Debug, PartialEq)]
pub enum Rule {
    /// Below `count`. `bound` says so in words.
    Index { count: i64, bound: String, negatives: Negatives },
    /// From 0 to `count`, with both.
    Offset { count: i64 },
    /// With no `count`, there are as many classes as it takes.
    Class { count: Option<i64>, ignored: Option<i64> },
    /// From 0 to 1.
    Probability,
    /// Finite and not negative, and in each row not all zero.
    Weight,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Negatives {
    Refused,
    CountFromEnd,
}

fn counted(count: i64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

impl Rule {
    /// Completes "`aten::embedding` got".
    pub fn problem(&self) -> &'static str {
        match self {
            Rule::Index { .. } => "an index out of range",
            Rule::Offset { .. } => "an offset out of range",
            Rule::Class { .. } => "a class out of range",
            Rule::Probability | Rule::Weight => "an invalid probability",
        }
    }

    /// `None` if the element keeps the rule. Otherwise what completes "indices\[3\] is 1024, but".
    pub fn broken_by(&self, element: Number) -> Option<String> {
        match (self, element) {
            (Rule::Index { negatives: Negatives::Refused, bound, .. }, Number::Int(..0)) => {
                Some(format!("this operator does not accept a negative index, and {bound}"))
            }
            (Rule::Index { count, bound, .. }, Number::Int(index)) => {
                (!(-count..*count).contains(&index)).then(|| bound.clone())
            }
            (&Rule::Offset { count }, Number::Int(offset)) => (!(0..=count).contains(&offset))
                .then(|| format!("indices has {}", counted(count, "element", "elements"))),
            (&Rule::Class { ignored, .. }, Number::Int(class)) if ignored == Some(class) => None,
            (Rule::Class { ignored: Some(ignored), .. }, Number::Int(..0)) => {
                Some(format!("a class can't be negative, and ignore_index is {ignored}"))
            }
            (Rule::Class { .. }, Number::Int(..0)) => Some("a class can't be negative".to_owned()),
            (&Rule::Class { count: Some(count), .. }, Number::Int(class)) if class >= count => Some(match count {
                1 => "there is only class 0".to_owned(),
                _ => format!("there are {count} classes, numbered from 0"),
            }),
            (Rule::Probability, Number::Float(probability)) if !(0.0..=1.0).contains(&probability) => {
                Some("it must be from 0 to 1".to_owned())
            }
            (Rule::Weight, Number::Float(weight)) if !(0.0..f64::INFINITY).contains(&weight) => {
                Some("it must be finite, and not negative".to_owned())
            }
            _ => None,
        }
    }
}

/// One argument, with its rule.
#[derive(Debug)]
pub struct Check<'a> {
    /// As in `target` or `indices[1]`.
    pub name: String,
    pub tensor: &'a Tensor,
    pub rule: Rule,
}

/// Operators whose arguments have the same names and rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    Embedding,
    EmbeddingRenorm,
    /// `x[a, b]`.
    Subscript,
    /// `index` runs along `dim`.
    AlongDimension(Negatives),
    /// `index` runs along the flattened tensor.
    Flat,
    OneHot,
    ClassLoss,
    BinaryCrossEntropy,
    Bernoulli,
    Multinomial,
}

impl Family {
    pub fn of(schema: &Schema) -> Option<Family> {
        // An operator's variant in place has the same rules.
        Some(match schema.name.strip_prefix("aten::")?.trim_end_matches('_') {
            "embedding" | "embedding_bag" | "_embedding_bag" | "_embedding_bag_forward_only" => Family::Embedding,
            "embedding_renorm" => Family::EmbeddingRenorm,
            "index" | "index_put" | "_index_put_impl" | "_unsafe_index" | "_unsafe_index_put" => Family::Subscript,
            "index_select" | "index_add" | "index_copy" | "index_reduce" | "gather" | "scatter" | "scatter_add"
            | "scatter_reduce" => Family::AlongDimension(Negatives::Refused),
            "index_fill" => Family::AlongDimension(Negatives::CountFromEnd),
            "take" | "put" => Family::Flat,
            "one_hot" => Family::OneHot,
            "cross_entropy_loss" | "nll_loss_nd" | "nll_loss" | "nll_loss_forward" | "nll_loss2d"
            | "nll_loss2d_forward" | "multi_margin_loss" => Family::ClassLoss,
            "binary_cross_entropy" => Family::BinaryCrossEntropy,
            "bernoulli" => Family::Bernoulli,
            "multinomial" => Family::Multinomial,
            _ => return None,
        })
    }

    /// The names of PyTorch's source files that have its kernels' assertions.
    pub fn files(self) -> &'static [&'static str] {
        match self {
            Family::Embedding | Family::Subscript | Family::AlongDimension(_) | Family::Flat | Family::OneHot => {
                &["Indexing.cu", "IndexKernel.cu", "IndexKernelUtils.cu", "ScatterGatherKernel.cu", "EmbeddingBag.cu"]
            }
            Family::EmbeddingRenorm => &["Embedding.cu"],
            Family::ClassLoss => &["Loss.cu", "NLLLoss2d.cu", "MultiMarginLoss.cu"],
            Family::BinaryCrossEntropy => &["Loss.cu"],
            Family::Bernoulli => &["DistributionTemplates.h"],
            Family::Multinomial => &["MultinomialKernel.cu", "TensorCompare.cu"],
        }
    }

    /// `None` if an argument that the rules need is no ordinary tensor or number.
    pub fn checks(self, call: &Call) -> Option<Vec<Check<'_>>> {
        let check = |name: &str, rule| Some(Check { name: name.to_owned(), tensor: call.tensor(name)?, rule });
        let rows = |table: &str, negatives| {
            let count = *call.tensor(table)?.sizes().first()?;
            let bound = format!("{table} has {}", counted(count, "row", "rows"));
            check("indices", Rule::Index { count, bound, negatives })
        };
        Some(match self {
            Family::Embedding => {
                let indices = rows("weight", Negatives::Refused)?;
                let offsets = check("offsets", Rule::Offset { count: indices.tensor.numel() as i64 });
                [indices].into_iter().chain(offsets).collect()
            }
            Family::EmbeddingRenorm => vec![rows("self", Negatives::CountFromEnd)?],
            Family::Subscript => subscripts(call)?,
            Family::AlongDimension(negatives) => {
                vec![check("index", along(call.tensor("self")?, call.argument("dim")?.as_int()?, negatives)?)?]
            }
            Family::Flat => {
                let count = call.tensor("self")?.numel() as i64;
                let bound = format!("self has {}", counted(count, "element", "elements"));
                vec![check("index", Rule::Index { count, bound, negatives: Negatives::CountFromEnd })?]
            }
            Family::OneHot => {
                let count = Some(call.argument("num_classes")?.as_int()?).filter(|&count| count != -1);
                vec![check("self", Rule::Class { count, ignored: None })?]
            }
            Family::ClassLoss => {
                let count = match *call.tensor("self")?.sizes() {
                    [] => 1,
                    [classes] | [_, classes, ..] => classes,
                };
                let ignored = call.argument("ignore_index").map_or(Some(None), |ignored| ignored.as_int().map(Some))?;
                vec![check("target", Rule::Class { count: Some(count), ignored })?]
            }
            Family::BinaryCrossEntropy => vec![check("self", Rule::Probability)?, check("target", Rule::Probability)?],
            Family::Bernoulli => {
                vec![check(if call.argument("p").is_some() { "p" } else { "self" }, Rule::Probability)?]
            }
            Family::Multinomial => vec![check("self", Rule::Weight)?],
        })
    }
}

/// For an index along a dimension, which may be counted from the end.
fn along(indexed: &Tensor, dimension: i64, negatives: Negatives) -> Option<Rule> {
    // A scalar is indexed like a vector of one element.
    let sizes = if indexed.sizes().is_empty() { &[1] } else { indexed.sizes() };
    let dimension = if dimension < 0 { dimension + sizes.len() as i64 } else { dimension };
    let count = *sizes.get(usize::try_from(dimension).ok()?)?;
    Some(Rule::Index { count, bound: format!("dimension {dimension} of self has size {count}"), negatives })
}

fn subscripts(call: &Call) -> Option<Vec<Check<'_>>> {
    let Value::List(indices) = call.argument("indices")? else { return None };
    let (indexed, mut checks, mut dimension) = (call.tensor("self")?, Vec::new(), 0);
    for (place, index) in indices.iter().enumerate() {
        dimension += match index {
            Value::None => 1,
            Value::Tensor(mask) if matches!(mask.dtype, Dtype::Bool | Dtype::Uint8) => mask.sizes().len() as i64,
            Value::Tensor(tensor) => {
                let rule = along(indexed, dimension, Negatives::CountFromEnd)?;
                checks.push(Check { name: format!("indices[{place}]"), tensor, rule });
                1
            }
            _ => return None,
        };
    }
    Some(checks)
}
