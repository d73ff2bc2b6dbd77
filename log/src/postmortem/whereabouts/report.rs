//! How whereabouts read, as text and as JSON.

use super::tracker::SilentBlocks;
use super::{Seen, WarpGroup, Whereabouts};
use crate::model::message::{Message, MessageExt};
use crate::model::settings::LineFormat;
use crate::render::json::Object;
use crate::render::lines::LineWriter;
use crate::render::wording::{Coords, Count, Grouped, escaped};
use serde_json::json;
use std::collections::BTreeSet;
use std::fmt;

impl WarpGroup {
    fn place(&self) -> String {
        let first = &self.messages[0];
        match first.site().filter(|site| !site.has_place()) {
            Some(site) => format!("printf({:?})", site.format()),
            None => format!("{}:{}", escaped(first.file()), first.line()),
        }
    }
}

impl Whereabouts {
    /// The places of the newest launch's warps, unless a later kernel has started.
    pub(crate) fn summary(&self) -> Option<String> {
        let newest = self.groups.first().filter(|_| self.silent.is_none())?.messages[0].launch();
        let groups = self.groups.iter().filter(|group| group.messages[0].launch() == newest);
        let places: BTreeSet<String> = groups.map(WarpGroup::place).collect();
        Some(format!("last heard from at {}", Vec::from_iter(places).join(" and ")))
    }
}

impl fmt::Display for SilentBlocks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let least = if self.is_grid_known { "" } else { " or more" };
        let first: Vec<String> = self.first.iter().map(|&block| Coords(block).to_string()).collect();
        write!(f, "{}{least} with no message: {}", Count(self.count, "block"), first.join(", "))?;
        match self.count - first.len() as u64 {
            0 => Ok(()),
            more => write!(f, " and {} more", Grouped(more)),
        }
    }
}

/// Appends the `where` event.
pub fn write_json(report: &Whereabouts, out: &mut Vec<u8>) {
    let example = |message: &Message| {
        json!({ "block": message.block(), "warp": message.head().header.warp.index,
                    "thread": message.thread(), "text": message.text() })
    };
    let groups = report.groups.iter().map(|WarpGroup { warps, messages, is_behind }| {
        let (first, examples) = (&messages[0], messages.iter().map(example).collect::<Vec<_>>());
        json!({ "warps": warps, "file": first.file(), "line": first.line(), "launch": first.launch(),
                    "kernel": first.kernel(), "earlier_replay": is_behind, "examples": examples })
    });
    let silent = report.launches.iter().filter_map(|seen| {
        let SilentBlocks { count, first, is_grid_known } = seen.silent_blocks.as_ref()?;
        Some(json!({ "launch": seen.number, "count": count, "exact": is_grid_known, "examples": first }))
    });
    Object::event("where", out)
        .field("warps", report.warps())
        .field("complete", report.is_complete())
        .field("silent_kernel", &report.silent)
        .field("groups", groups.collect::<Vec<_>>())
        .field("silent_blocks", silent.collect::<Vec<_>>())
        .origin(Some(&report.origin))
        .end();
}

/// Writes the report of `gpulog dump --where`, with no trailing newline.
impl fmt::Display for Whereabouts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        if let Some(kernel) = &self.silent {
            lines.push(format!("the last kernel to start, `{}`, has no message here", escaped(kernel)));
        }
        for &Seen { number: launch, warps, ref silent_blocks } in &self.launches {
            let groups: Vec<_> = self.groups.iter().filter(|group| group.messages[0].launch() == launch).collect();
            let kernel = groups.first().and_then(|group| group.messages[0].kernel());
            let kernel = kernel.map_or("an unknown kernel".to_owned(), |name| format!("kernel `{}`", escaped(name)));
            lines.push(format!("last messages of the {} seen in {kernel}, launch {launch}:", Count(warps, "warp")));
            for group in &groups {
                let behind = if group.is_behind { ", in an earlier replay, and silent in the latest" } else { "" };
                lines.push(format!("  {} at {}{behind}", Count(group.warps, "warp"), group.place()));
                for message in &group.messages {
                    let mut text = Vec::new();
                    LineWriter::new(LineFormat::Plain).message(message, &mut text);
                    let text = String::from_utf8_lossy(&text).trim_end().replace('\n', "\n      ");
                    let (block, warp) = (Coords(message.block()), message.head().header.warp.index);
                    lines.push(format!("    block {block}, warp {warp}: {text}"));
                }
            }
            let rest = warps.saturating_sub(groups.iter().map(|group| group.warps).sum());
            lines.extend((rest != 0).then(|| format!("  {} in larger groups", Count(rest, "warp"))));
            lines.extend(silent_blocks.as_ref().map(|blocks| format!("  {blocks}")));
        }
        lines.extend(self.launches.is_empty().then(|| "0 warps seen: there is no message".to_owned()));
        lines.extend(
            (!self.is_complete()).then(|| format!("{}, so the culprit may be missing", self.doubts.join("; "))),
        );
        f.write_str(&lines.join("\n"))
    }
}
