//! `gpulog dump`.

use crate::arguments::Dump;
use crate::printer::Printer;
use crate::{compare, files, upload};
use anyhow::{Result, anyhow, ensure};
use gpulog_coredump::Core;
use gpulog_coredump::report::{self, Warps};
use gpulog_export::otlp::settings::Settings;
use gpulog_log::postmortem::{self, threads, verdict};
use gpulog_log::render::layout::UNLIMITED;
use gpulog_log::render::wording::{Count, Grouped, escaped};
use gpulog_log::select::excerpt::{self, Excerpt};
use gpulog_log::select::merge;
use gpulog_log::select::selection::Selection;
use gpulog_log::stderr::say;
use gpulog_log::{Event, LineFormat, Postmortem};
use gpulog_timeline::Tally;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

/// Fewer messages than this are written before a bar could be seen.
const MANY: u64 = 4 << 20;

pub fn run(dump: &Dump) -> Result<bool> {
    ensure!(
        !dump.whereabouts || dump.filters.selection().ranks.is_none(),
        "--where compares ranks, so it can't filter by rank: pass only the files of the ranks that you want"
    );
    let paths = files::expand(&dump.files)?;
    ensure!(dump.save.is_none() || paths.len() == 1, "--save takes one file, but {} were given", paths.len());
    let (cores, paths): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| gpulog_coredump::is_core(path));
    ensure!(
        dump.save.is_none() || cores.is_empty(),
        "--save takes a ring or a recording, and this is a core dump: copy it"
    );
    if dump.otlp || dump.timeline.is_some() {
        let why = "a core dump has no messages, and is left out";
        cores.iter().for_each(|path| say(format!("{}: {why}", path.display())));
        return convert(&paths, dump);
    }
    let mut all_were_read = true;
    for path in &cores {
        match gpulog_coredump::open(path) {
            Ok(core) => show_core(path, &core, dump)?,
            Err(error) => {
                say(error);
                all_were_read = false;
            }
        }
    }
    let logs_were_read =
        if dump.whereabouts && paths.len() > 1 { compare::run(&paths, dump) } else { show_logs(&paths, dump) };
    Ok(logs_were_read? && all_were_read)
}

/// `--timeline` and `--otlp`. Returns whether every file was read.
fn convert(paths: &[PathBuf], dump: &Dump) -> Result<bool> {
    let collector = dump.otlp.then(Settings::from_env).transpose().map_err(|why| anyhow!(why))?;
    dump.timeline.as_deref().map(gpulog_timeline::check_path).transpose()?;
    let logs = files::open(paths);
    if logs.is_empty() {
        return Ok(false);
    }
    let selection = dump.filters.selection();
    let excerpts = excerpt::of_each(&logs, &selection, dump.last)?;
    let drawn = dump.timeline.as_ref().map(|path| draw(&excerpts, path)).transpose()?;
    let sent = collector.map(|collector| upload::send(&excerpts, collector)).transpose()?;
    if dump.last != Some(0) {
        say_if_none_matched(drawn.or(sent).unwrap_or(0), logs.iter().map(Postmortem::messages).sum());
    }
    Ok(logs.len() == paths.len())
}

/// Returns how many messages were selected.
fn draw(excerpts: &[Excerpt], path: &Path) -> Result<u64> {
    let bar = files::conversion_progress("drawing", excerpts, 2);
    let Tally { shown, left_out } = gpulog_timeline::write(excerpts, path, &|read| bar.inc(read))?;
    drop(bar);
    say(format!("{} has {}: open it at ui.perfetto.dev", path.display(), Count(shown, "message")));
    if left_out != 0 {
        say(format!(
            "left out {}: a file has room for {} warps, taken from those that failed or stand apart and from the \
             first of each kernel; choose others with --kernel and --block",
            Count(left_out, "message"),
            Grouped(gpulog_timeline::warps_for_each(excerpts.len()) as u64)
        ));
    }
    Ok(shown + left_out)
}

fn show_core(path: &Path, core: &Core, dump: &Dump) -> io::Result<()> {
    let mut out = Vec::new();
    if dump.look.format == LineFormat::Json {
        report::write_json(path, core, &mut out);
    } else {
        let lines = report::lines(core, if dump.whereabouts { Warps::All } else { Warps::AtFault }, UNLIMITED);
        writeln!(out, "{}\n{}\n", escaped(&path.to_string_lossy()), lines.join("\n"))?;
    }
    io::stdout().write_all(&out)
}

/// Returns whether every file was read.
fn show_logs(paths: &[PathBuf], dump: &Dump) -> Result<bool> {
    if dump.whereabouts {
        threads::refresh(paths).values().for_each(say);
    }
    let (logs, selection) = (files::open(paths), dump.filters.selection());
    if !dump.whereabouts {
        selection.check_all(&logs)?;
    }
    let mut printer = Printer::new(dump.look, &logs);
    for log in &logs {
        // Before anything is shown, so that a closed pipe can't prevent it.
        dump.save.iter().try_for_each(|path| save(log, path))?;
        let report = dump.whereabouts.then(|| selection.whereabouts(log));
        printer.verdict(log, report.transpose()?.as_ref())?;
    }
    if dump.save.is_none() && !dump.whereabouts {
        let selected = messages(&logs, &selection, dump.last, &mut printer)?;
        (0..logs.len()).for_each(|file| printer.finish_lines(file));
        printer.flush()?;
        say_if_none_matched(selected, logs.iter().map(Postmortem::messages).sum());
    }
    Ok(logs.len() == paths.len())
}

fn save(log: &Postmortem, path: &Path) -> Result<()> {
    log.save(path)?;
    if let Some(parts) = postmortem::skipped(log) {
        say(format!(
            "{} omits the parts that this version of gpulog can't read ({parts}): keep the original too",
            path.display()
        ));
    }
    Ok(())
}

/// Silence could otherwise be taken for code that never ran.
pub fn say_if_none_matched(selected: u64, total: u64) {
    if selected == 0 && total != 0 {
        say(format!("the filters matched none of {}", Count(total, "message")));
    }
}

/// Prints the selected messages, or the `last` of them, with the other events in their places. Returns how many were
/// selected.
pub fn messages(logs: &[Postmortem], selection: &Selection, last: Option<u64>, printer: &mut Printer) -> Result<u64> {
    let selected = if last.is_some() { excerpt::count(logs, selection)? } else { 0 };
    let to_skip = selected.saturating_sub(last.unwrap_or(0));
    let (mut seen, mut matched) = (0, 0);
    let total = logs.iter().map(Postmortem::messages).sum();
    let bar = files::progress("writing", total, total >= MANY && !io::stdout().is_terminal());
    merge::for_each(logs, |file, event| -> Result<()> {
        let shown = match event {
            Event::Message(message) => {
                seen += 1;
                if seen % (1 << 16) == 0 {
                    bar.set_position(seen);
                }
                let is_selected = selection.has(message);
                matched += u64::from(is_selected);
                is_selected && matched > to_skip
            }
            Event::Notice(_) if verdict::has_said(&logs[file], event) => false,
            Event::Nan(_) => true,
            // In text the verdict has said it.
            _ => matched >= to_skip || (printer.is_json() && matches!(event, Event::Error(_))),
        };
        if shown {
            printer.event(file, event)?;
        }
        Ok(())
    })?;
    Ok(matched)
}
