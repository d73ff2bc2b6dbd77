//! How a GPU's core dump reads, as text and as JSON.

use crate::dump::Core;
use crate::exceptions::Exception;
use crate::frame::Frame;
use crate::groups::{Group, Groups};
use gpulog_log::render::json::Object;
use gpulog_log::render::symbols::readable;
use gpulog_log::render::wording::{Coords, Count, escaped};
use serde_json::{Value, json};
use std::path::Path;

fn quoted(symbol: &str) -> String {
    format!("`{}`", escaped(&readable(symbol)))
}

fn kernel(group: &Group) -> String {
    group.kernel.as_deref().map_or("an unknown kernel".to_owned(), |symbol| format!("kernel {}", quoted(symbol)))
}

fn place(frame: &Frame) -> String {
    let function = frame.function.as_deref().map_or("an unknown function".to_owned(), quoted);
    match (&frame.line, frame.offset) {
        (Some((file, line)), _) => format!("{function} at {}:{line}", escaped(file)),
        (None, Some(offset)) if frame.function.is_some() => format!("{function}, {offset:#x} bytes into its code"),
        (None, Some(address)) => format!("{function} at address {address:#x}"),
        (None, None) => function,
    }
}

/// Where a group's warps are. `None` if the dump does not say.
fn first_place(group: &Group) -> Option<String> {
    match (group.frames.first(), group.is_in_gpulog) {
        (Some(frame), false) => Some(place(frame)),
        (Some(frame), true) => Some(format!("{}, within a call that prints or asserts", place(frame))),
        (None, true) => Some("a call that prints or asserts; the dump does not show which".to_owned()),
        (None, false) => None,
    }
}

/// The lines under a group's headline, from its first frame's callers on.
fn add_details(group: &Group, indent: &str, lines: &mut Vec<String>) {
    let call =
        |pair: &[Frame]| format!("{} {}", if pair[0].is_inlined { "inlined in" } else { "called by" }, place(&pair[1]));
    // A recursion makes the same call again and again.
    for same in group.frames.windows(2).map(call).collect::<Vec<_>>().chunk_by(String::eq) {
        let times = if same.len() == 1 { String::new() } else { format!(", {} times or more", same.len()) };
        lines.push(format!("{indent}{}{times}", same[0]));
    }
    for warp in &group.examples {
        let index = warp
            .index
            .map_or_else(|| format!("the warp of thread {}", Coords(warp.thread)), |index| format!("warp {index}"));
        lines.push(format!("{indent}block {}, {index}", Coords(warp.block)));
    }
}

fn add_faults(faults: &Groups, lines: &mut Vec<String>) {
    for group in &faults.first {
        let what = group.exception.map_or(String::new(), |exception| exception.to_string());
        lines.push(format!("{} faulted on GPU {}: {what}", kernel(group), group.device));
        lines.push(match first_place(group) {
            Some(place) if group.is_exact => format!("  in {place}"),
            Some(place) => format!("  somewhere before {place}, where its warps have stopped"),
            None => "  at an unknown place".to_owned(),
        });
        add_details(group, "  ", lines);
        lines.extend(match group.warps - group.examples.len() as u64 {
            0 if group.warps == 0 => Some("  its warp had left before the dump".to_owned()),
            0 => None,
            more => Some(format!("  and {}", Count(more, "more warp"))),
        });
    }
    lines.extend((faults.more != 0).then(|| format!("and faults in {}", Count(faults.more, "more place"))));
}

fn add_places(core: &Core, lines: &mut Vec<String>) {
    lines.push(format!("{} on the GPU, grouped by where their threads are:", Count(core.warps, "warp")));
    for group in &core.places.first {
        let place = first_place(group).unwrap_or_default();
        lines.push(format!(
            "  {} of {} on GPU {}, in {place}",
            Count(group.warps, "warp"),
            kernel(group),
            group.device
        ));
        add_details(group, "    ", lines);
    }
    lines.extend((core.places.more != 0).then(|| format!("  and {}", Count(core.places.more, "larger group"))));
}

/// Which warps a report has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Warps {
    /// Those that have faulted, or all if none has.
    AtFault,
    /// Every warp on the GPU.
    All,
}

/// The report's lines. Those on the warps are cut to `room`, and the advice follows.
pub fn lines(core: &Core, warps: Warps, room: usize) -> Vec<String> {
    let (mut lines, shows_all) = (Vec::new(), warps == Warps::All || core.faults.first.is_empty());
    add_faults(&core.faults, &mut lines);
    if shows_all {
        add_places(core, &mut lines);
    }
    if lines.len() > room {
        let cut = lines.split_off(room.saturating_sub(1));
        lines.push(format!("and {}, which `gpulog dump` shows", Count(cut.len() as u64, "more line")));
    }
    if core.faults.first.iter().any(|group| group.exception.is_some_and(Exception::is_stack_overflow)) {
        let how = "raise its limit with cudaDeviceSetLimit(cudaLimitStackSize, BYTES), or recurse less deeply";
        lines.push(format!("a thread's stack has overflowed: {how}"));
    }
    let shown = core.faults.first.iter().chain(core.places.first.iter().filter(|_| shows_all));
    if shown.filter_map(|group| group.frames.first()).any(|frame| frame.function.is_some() && frame.line.is_none()) {
        lines.push("for source lines, build the kernel with -lineinfo".to_owned());
    }
    lines
}

fn groups_as_json(groups: &Groups) -> Vec<Value> {
    let frame = |frame: &Frame| {
        let (file, line) = frame.line.as_ref().map(|(file, line)| (&**file, line)).unzip();
        json!({ "function": frame.function.as_deref().map(readable), "file": file, "line": line, "offset": frame.offset,
                "inlined": frame.is_inlined })
    };
    let group = |group: &Group| {
        let examples =
            group.examples.iter().map(|warp| json!({ "block": warp.block, "warp": warp.index, "thread": warp.thread }));
        json!({ "device": group.device, "kernel": group.kernel.as_deref().map(readable),
                "exception": group.exception.map(|exception| exception.to_string()), "exact": group.is_exact,
                "in_gpulog": group.is_in_gpulog,
                "frames": group.frames.iter().map(frame).collect::<Vec<_>>(), "warps": group.warps,
                "examples": examples.collect::<Vec<_>>() })
    };
    groups.first.iter().map(group).collect()
}

/// Appends the `core` event.
pub fn write_json(path: &Path, core: &Core, out: &mut Vec<u8>) {
    Object::event("core", out)
        .field("path", path.to_string_lossy())
        .field("warps", core.warps)
        .field("faults", groups_as_json(&core.faults))
        .field("groups", groups_as_json(&core.places))
        .field("complete", core.faults.more == 0 && core.places.more == 0)
        .end();
}
