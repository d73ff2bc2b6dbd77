//! `gpulog dump`.

use crate::arguments::Dump;
use crate::cores::{self, Warps};
use crate::printer::Printer;
use crate::selection::Selection;
use crate::{compare, excerpt, export, files, merge, timeline};
use anyhow::{Result, anyhow, ensure};
use gpulog_coredump::Core;
use gpulog_export::otlp::settings::Settings;
use gpulog_log::postmortem::whereabouts;
use gpulog_log::render::wording::{Count, escaped};
use gpulog_log::{Event, LineFormat, Postmortem};
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

/// Fewer messages than this are written before a bar could be seen.
const MANY: u64 = 4 << 20;

pub fn run(dump: &Dump) -> Result<bool> {
    let paths = files::expand(&dump.files)?;
    ensure!(dump.save.is_none() || paths.len() == 1, "--save takes one file, and these are {}", paths.len());
    let (cores, paths): (Vec<_>, Vec<_>) = paths.into_iter().partition(|path| cores::is_core(path));
    ensure!(
        dump.save.is_none() || cores.is_empty(),
        "--save takes a ring or a recording, and this is a core dump: copy it"
    );
    if dump.otlp || dump.timeline.is_some() {
        let why = "a core dump has no messages, and is left out";
        cores.iter().for_each(|path| crate::complain(format!("{}: {why}", path.display())));
        return convert(&paths, dump);
    }
    let mut all_were_read = true;
    for path in &cores {
        match cores::open(path) {
            Ok(core) => show_core(path, &core, dump)?,
            Err(error) => {
                crate::complain(error);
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
    dump.timeline.as_deref().map(timeline::check_path).transpose()?;
    let logs = files::open(paths);
    if logs.is_empty() {
        return Ok(false);
    }
    let excerpts = excerpt::of_each(&logs, &dump.selection, dump.last)?;
    let drawn = dump.timeline.as_ref().map(|path| timeline::write(&excerpts, path)).transpose()?;
    let sent = collector.map(|collector| export::send(&excerpts, collector)).transpose()?;
    if dump.last != Some(0) {
        say_if_none_matched(drawn.or(sent).unwrap_or(0), logs.iter().map(Postmortem::messages).sum());
    }
    Ok(logs.len() == paths.len())
}

fn show_core(path: &Path, core: &Core, dump: &Dump) -> io::Result<()> {
    let mut out = Vec::new();
    if dump.look.format == LineFormat::Json {
        cores::write_json(path, core, &mut out);
    } else {
        let report = cores::report(core, if dump.whereabouts { Warps::All } else { Warps::AtFault });
        writeln!(out, "{}\n{}\n", escaped(&path.to_string_lossy()), report.join("\n"))?;
    }
    io::stdout().write_all(&out)
}

/// Returns whether every file was read.
fn show_logs(paths: &[PathBuf], dump: &Dump) -> Result<bool> {
    let logs = files::open(paths);
    let mut printer = Printer::new(dump.look, &logs);
    for log in &logs {
        // Before anything is shown, so that a closed pipe can't prevent it.
        dump.save.iter().try_for_each(|path| log.save(path))?;
        let report = dump.whereabouts.then(|| whereabouts::among(log, &|message| dump.selection.has(message)));
        printer.verdict(log, report.transpose()?.as_ref())?;
    }
    if dump.save.is_none() && !dump.whereabouts {
        let selected = messages(&logs, &dump.selection, dump.last, &mut printer)?;
        (0..logs.len()).for_each(|file| printer.finish_lines(file));
        printer.flush()?;
        say_if_none_matched(selected, logs.iter().map(Postmortem::messages).sum());
    }
    Ok(logs.len() == paths.len())
}

/// Silence could otherwise be taken for code that never ran.
pub fn say_if_none_matched(selected: u64, total: u64) {
    if selected == 0 && total != 0 {
        crate::complain(format!("the filters matched none of {}", Count(total, "message")));
    }
}

/// Prints the selected messages, or the `last` of them, with the other events in their places. Returns how many were
/// selected.
pub fn messages(logs: &[Postmortem], selection: &Selection, last: Option<u64>, printer: &mut Printer) -> Result<u64> {
    let selected = if last.is_some() { excerpt::count(logs, selection)? } else { 0 };
    let (mut to_skip, mut seen, mut matched) = (selected.saturating_sub(last.unwrap_or(0)), 0, 0);
    let total = logs.iter().map(Postmortem::messages).sum();
    let bar = files::progress("writing", total, total >= MANY && !io::stdout().is_terminal());
    merge::for_each(logs, |file, event| {
        let shown = match event {
            Event::Message(message) => {
                seen += 1;
                if seen % (1 << 16) == 0 {
                    bar.set_position(seen);
                }
                let is_selected = selection.has(message);
                matched += u64::from(is_selected);
                is_selected && to_skip.checked_sub(1).map(|fewer| to_skip = fewer).is_none()
            }
            // In text the verdict has said it.
            _ => to_skip == 0 || (printer.is_json() && matches!(event, Event::Error(_))),
        };
        Ok(if shown { printer.event(file, event) } else { Ok(()) }?)
    })?;
    Ok(matched)
}
