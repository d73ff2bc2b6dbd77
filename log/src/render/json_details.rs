//! A trail and its details as JSON. `docs/reference/json.md` lists the fields.
//!
//! Addresses and arguments' values are strings, since many readers keep only 53 bits of a number.

use super::blame::caller;
use super::launches::BEFORE;
use super::wording::timestamp;
use super::{arguments, memory};
use crate::model::arguments::{Argument, Pointer, ValueKind};
use crate::model::graph::{GraphProgress, Node, NodeKind};
use crate::model::kernel_log::{Access, Xid};
use crate::model::memory::{Allocation, Pointee};
use crate::model::operator::{BadValue, Input, Operator};
use crate::model::stack::{Frame, Language, Stack};
use crate::model::trail::{Launch, Operation, Trail};
use serde_json::{Value, json};
use std::collections::BTreeSet;

fn address(address: u64) -> String {
    format!("{address:#x}")
}

fn frame(frame: &Frame) -> Value {
    let language = match frame.language {
        Language::Native => "native",
        Language::Python => "python",
    };
    json!({ "language": language, "function": frame.function, "file": frame.file, "line": frame.line,
            "source": frame.source, "library": frame.library, "address": frame.address.map(address) })
}

pub(super) fn stack(stack: &Stack) -> Value {
    json!({ "frames": stack.frames.iter().map(frame).collect::<Value>(), "missing": stack.missing })
}

fn allocation(allocation: &Allocation) -> Value {
    let is_reused = (allocation.is_reused || !allocation.may_be_reused).then_some(allocation.is_reused);
    json!({ "address": address(allocation.address), "bytes": allocation.bytes, "kind": allocation.kind.as_str(),
            "freed": allocation.is_freed, "reused": is_reused,
            "allocated_at": allocation.allocated_at.as_ref().map(stack),
            "freed_at": allocation.freed_at.as_ref().map(stack) })
}

fn pointee(address: u64, pointee: &Pointee) -> Value {
    json!({ "kind": pointee.as_str(), "text": memory::place(address, pointee),
            "allocation": pointee.allocation().map(allocation) })
}

fn pointer(pointer: &Pointer) -> Value {
    json!({ "offset": pointer.offset, "address": address(pointer.address),
            "pointee": pointee(pointer.address, &pointer.pointee) })
}

fn argument(argument: &Argument) -> Value {
    let bytes: String = argument.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    json!({ "name": argument.name, "type": argument.type_name, "value": arguments::value(argument), "bytes": bytes,
            "is_pointer": argument.kind == ValueKind::Pointer,
            "pointers": argument.pointers.iter().map(pointer).collect::<Value>() })
}

pub(super) fn arguments(all: &[Argument]) -> Value {
    all.iter().map(argument).collect()
}

/// `None` if nothing is known of it.
pub(super) fn operator(operator: &Operator) -> Option<Value> {
    let input = |input: &Input| json!({ "name": input.name, "dtype": input.dtype, "shape": input.shape });
    let bad_value = |bad: &BadValue| {
        json!({ "problem": bad.problem, "input": bad.input, "position": bad.position, "value": bad.value,
                "text": bad.to_string() })
    };
    (*operator != Operator::default()).then(|| {
        json!({ "name": operator.name, "module": operator.module, "backward": operator.backward,
                "recomputed": operator.is_recomputed, "compiled": operator.is_compiled,
                "inputs": operator.inputs.iter().map(input).collect::<Value>(), "unlisted": operator.unlisted,
                "bad_value": operator.bad_value.as_ref().map(bad_value), "no_bad_value": operator.no_bad_value })
    })
}

pub(super) fn node(node: &Node) -> Value {
    let kind = match node.kind {
        NodeKind::Kernel => "kernel",
        NodeKind::Copy => "copy",
        NodeKind::Memset => "memset",
        NodeKind::Other => "other",
    };
    json!({ "number": node.number, "kind": kind, "kernel": node.kernel(), "grid": node.grid, "block": node.block,
            "shared_bytes": node.call.shared_bytes, "caller": caller(&node.call),
            "operator": node.call.operator.as_ref().and_then(operator),
            "stack": node.call.stack.as_ref().map(stack), "arguments": node.call.arguments.as_deref().map(arguments) })
}

fn nodes(graph: &GraphProgress) -> Value {
    json!({ "count": graph.nodes, "unlisted": graph.unlisted,
            "candidates": graph.candidates.iter().map(node).collect::<Value>() })
}

fn access(access: &Access) -> Value {
    json!({ "page": address(access.page), "kind": access.is_write.map(|is_write| if is_write { "write" } else { "read" }),
            "pointee": pointee(access.page, &access.pointee) })
}

pub(crate) fn xid(xid: &Xid) -> Value {
    json!({ "number": xid.number, "text": xid.text, "hardware_error": xid.hardware_error,
            "access": xid.access.as_ref().map(access) })
}

fn launch(launch: &Launch, trail: &Trail) -> Value {
    let kind = match launch.traits.operation {
        Operation::Kernel => "kernel",
        Operation::Graph => "graph",
        Operation::Copy => "copy",
        Operation::Memset => "memset",
    };
    let call = trail.call_of(launch);
    json!({ "number": launch.number, "state": launch.progress.as_str(), "kind": kind, "graph": launch.is_graph(),
            "kernels": launch.kernels.names(), "grid": launch.grid, "block": launch.block,
            "stream": launch.stream, "time": timestamp(launch.time),
            "launches_others": launch.traits.launches_others, "other_context": launch.traits.is_foreign,
            "caller": trail.caller_of(launch), "shared_bytes": call.map(|call| call.shared_bytes),
            "stack": call.and_then(|call| call.stack.as_ref()).map(stack),
            "arguments": call.and_then(|call| call.arguments.as_deref()).map(arguments),
            "operator": call.and_then(|call| operator(call.operator.as_ref()?)),
            "nodes": trail.nodes_of(launch).map(nodes) })
}

/// The candidates and the launches before them, or with no candidate the last launches.
pub(crate) fn launches(trail: &Trail) -> Value {
    let mut shown: Vec<&Launch> = trail.candidates().collect();
    let streams: BTreeSet<u32> = shown.iter().map(|launch| launch.stream).collect();
    match shown.len() {
        0 => shown.extend(trail.last_launches()),
        count => {
            let before = if count == 1 { BEFORE } else { 1 };
            shown.extend(streams.into_iter().flat_map(|stream| trail.last_finished(stream, before)));
        }
    }
    shown.sort_by_key(|launch| launch.number);
    let list: Value = shown.into_iter().map(|one| launch(one, trail)).collect();
    json!({ "complete": !trail.has_gaps, "seen": trail.seen_at().map(timestamp), "list": list })
}
