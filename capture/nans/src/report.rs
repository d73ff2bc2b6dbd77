//! Describing a NaN for its report.

use crate::elements::position;
use crate::marks::{Birth, Maker, Spot};
use crate::site::Site;
use gpulog_log::model::nan::{InfiniteInput, MAX_INFINITE_INPUTS, NanDetails, Numbers, Source};
use gpulog_log::model::operator::{Input, Operator};
use gpulog_log::model::stack::Stack;
use gpulog_log::render;
use gpulog_torch::Device;

fn operator(site: &Site) -> Operator {
    Operator { module: site.module.as_deref().map(str::to_owned), ..gpulog_torch::describe(&site.call) }
}

fn source(site: &Site) -> Source {
    // Only the user's line, since the operator names the autograd node.
    let caller = gpulog_stacks::resolve(site.stack).as_ref().and_then(render::stack::caller).cloned();
    let place = caller.and_then(|frame| render::stack::place(&Stack { frames: vec![frame], missing: None }));
    Source { operator: operator(site), place }
}

fn numbers(Spot { name, tensor, tally }: &Spot) -> Numbers {
    let indices: String = name.indices.iter().flatten().map(|index| format!("[{index}]")).collect();
    let (dtype, shape) = (Some(tensor.dtype.name().to_owned()), Some(tensor.sizes().to_vec()));
    Numbers {
        tensor: Input { name: format!("{}{indices}", name.stem), dtype, shape },
        count: tally.count,
        position: position(tensor, tally.first),
    }
}

pub fn details(birth: &Birth) -> NanDetails {
    let mut details = NanDetails {
        operator: operator(&birth.site),
        stack: gpulog_stacks::resolve(birth.site.stack),
        nans: numbers(&birth.spot),
        is_on_cpu: birth.spot.tensor.device == Device::Cpu,
        is_in_graph: birth.is_in_graph,
        ..NanDetails::default()
    };
    match &birth.maker {
        Maker::Operator(infinite) => {
            details.infinite_inputs = (infinite.iter().take(MAX_INFINITE_INPUTS))
                .map(|(spot, infinity)| InfiniteInput {
                    infinities: numbers(spot),
                    source: infinity.source.as_deref().map(source),
                })
                .collect();
        }
        Maker::Unseen(allocated_by) => {
            details.is_in_input = true;
            details.allocated_by = allocated_by.as_deref().map(source);
        }
    }
    details
}
