//! Turns LLVM's line information into what a user wants from a tool, and keeps it from changing the machine code.
//!
//! LLVM gives each instruction the line of the innermost function that was inlined there, which for `pointer.write(x)`
//! is a line of `core`. The callers stand only in a comment, innermost first:
//!
//! ```text
//! .loc 5 1917 41    // src/ptr/mod.rs:1917:41 @[ src/ptr/mut_ptr.rs:1418:18 @[ <workspace>/src/lib.rs:8:81 ] ]
//! ```
//!
//! Each `.loc` is rewritten to the innermost of those places that is in the user's code.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};

/// Starts the name of each file in the kernels' workspace. Without it, a comment would call the user's `src/lib.rs`
/// and that of any dependency the same.
const WORKSPACE: &str = "<workspace>";

/// The flags for rustc that mark the workspace's files. They leave `file!()` and the compiler's messages alone.
pub(crate) fn marking_flags() -> [String; 2] {
    [format!("--remap-path-prefix=={WORKSPACE}"), "--remap-path-scope=debuginfo".to_owned()]
}

/// Where the code of a build came from.
pub(crate) struct Sources<'a> {
    pub workspace: &'a Path,
    /// The files of the kernel crate and of its path dependencies, without gpulog's own.
    pub own_files: BTreeSet<&'a Path>,
}

impl Sources<'_> {
    /// The path of a file that rustc has marked as the workspace's.
    fn in_workspace(&self, name: &str) -> Option<PathBuf> {
        Some(self.workspace.join(name.strip_prefix(WORKSPACE)?.strip_prefix('/')?))
    }
}

/// A place in the source. The file is spelled as in a `.file` directive.
#[derive(Clone, PartialEq)]
struct Place {
    file: String,
    line: u32,
    column: u32,
}

/// The PTX with each instruction at the user's line.
pub(crate) fn at_users_lines(ptx: &str, sources: &Sources) -> String {
    let llvm_files = files(ptx, sources);
    let own_files: HashSet<String> = sources.own_files.iter().map(|file| spelled(file)).collect();
    let is_own = |place: &Place| place.line != 0 && own_files.contains(&place.file);

    let (mut rewritten, mut files, mut last_place) = (String::new(), Vec::new(), None);
    for line in without_debug_labels(ptx) {
        let Some(operands) = directive(line, ".loc") else {
            if line == "}" {
                // Each function must state a line: ptxas would give it the last one of the function before.
                last_place = None;
            }
            if directive(line, ".file").is_none() {
                rewritten.extend([line, "\n"]);
            }
            continue;
        };
        let (numbers, comment) = operands.split_once("//").unwrap_or((operands, ""));
        let Some(innermost) = numbered_place(numbers, &llvm_files) else { continue };
        let mut callers = comment.split(" @[ ").skip(1).filter_map(|caller| commented_place(caller, sources));
        let place = if is_own(&innermost) { innermost } else { callers.find(is_own).unwrap_or(innermost) };
        // Line 0 is for code that several lines share. ptxas ignores it.
        if place.line == 0 || last_place.as_ref() == Some(&place) {
            continue;
        }
        let index = files.iter().position(|file| *file == place.file).unwrap_or_else(|| {
            files.push(place.file.clone());
            files.len() - 1
        });
        let _ = writeln!(rewritten, "\t.loc\t{} {} {}", index + 1, place.line, place.column);
        last_place = Some(place);
    }
    for (file, number) in files.iter().zip(1..) {
        let _ = writeln!(rewritten, "\t.file\t{number} \"{file}\"");
    }
    rewritten
}

/// The PTX with no line information. `core` always has some, so that all builds can share it.
pub(crate) fn without_lines(ptx: &str) -> String {
    let is_code = |line: &&str| directive(line, ".loc").is_none() && directive(line, ".file").is_none();
    without_debug_labels(ptx).filter(is_code).flat_map(|line| [line, "\n"]).collect()
}

/// `file:line` for the operands of a `.loc` in PTX that [`at_users_lines`] wrote.
pub(crate) fn describe(ptx: &str, operands: &str) -> Option<String> {
    let files = ptx.lines().filter_map(file_directive).map(|(number, name)| (number, name.to_owned()));
    numbered_place(operands, &files.collect()).map(|place| format!("{}:{}", place.file, place.line))
}

/// The operands of `line`, if it is the directive `name`.
pub(crate) fn directive<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.trim_start().strip_prefix(name)?.strip_prefix([' ', '\t'])
}

/// The lines of `ptx` without the labels that LLVM puts around inlined code, and its empty section of macros.
///
/// Nothing refers to those labels, but ptxas starts a basic block at each, and then generates longer code.
fn without_debug_labels(ptx: &str) -> impl Iterator<Item = &str> {
    let is_debug_label = |line: &str| {
        let number = ["$L__tmp", "$L__func_begin", "$L__func_end"].iter().find_map(|start| line.strip_prefix(start));
        number.and_then(|number| number.strip_suffix(':')).is_some_and(|number| number.parse::<u64>().is_ok())
    };
    let is_empty_section = |line: &str| line.split_whitespace().eq([".section", ".debug_macinfo", "{", "}"]);
    ptx.lines().filter(move |line| !is_debug_label(line) && !is_empty_section(line))
}

/// LLVM's files by their numbers, with whole paths.
fn files(ptx: &str, sources: &Sources) -> HashMap<u32, String> {
    let workspace = spelled(sources.workspace);
    let whole = |name: &str| {
        // LLVM writes a quote as `\"`, at which ptxas ends the name.
        let name = name.replace("\\\"", "\\042");
        name.strip_prefix(WORKSPACE).map_or(name.clone(), |rest| format!("{workspace}{rest}"))
    };
    ptx.lines().filter_map(file_directive).map(|(number, name)| (number, whole(name))).collect()
}

/// Reads `.file 1 "name"`.
fn file_directive(line: &str) -> Option<(u32, &str)> {
    let (number, name) = directive(line, ".file")?.split_once('"')?;
    Some((number.trim().parse().ok()?, name.rsplit_once('"')?.0))
}

/// Reads `file line column`, where the file is a number.
fn numbered_place(operands: &str, files: &HashMap<u32, String>) -> Option<Place> {
    let mut numbers = operands.split([' ', '\t', ',']).filter(|word| !word.is_empty()).map(|word| word.parse().ok());
    Some(Place { file: files.get(&numbers.next()??)?.clone(), line: numbers.next()??, column: numbers.next()?? })
}

/// Reads `file:line:column` or `file:line` from a comment, if the file is in the workspace.
fn commented_place(text: &str, sources: &Sources) -> Option<Place> {
    fn split_number(text: &str) -> Option<(&str, u32)> {
        let (rest, number) = text.rsplit_once(':')?;
        Some((rest, number.parse().ok()?))
    }
    let (rest, last) = split_number(text.trim_end_matches([' ', ']']))?;
    let (name, line, column) = split_number(rest).map_or((rest, last, 0), |(name, line)| (name, line, last));
    Some(Place { file: spelled(&sources.in_workspace(name)?), line, column })
}

/// A path as a `.file` directive spells it. ptxas takes only ASCII, and no quote.
fn spelled(path: &Path) -> String {
    let mut text = String::new();
    for &byte in path.as_os_str().as_encoded_bytes() {
        match byte {
            b'\\' => text.push_str("\\\\"),
            b' '..=b'~' if byte != b'"' => text.push(byte.into()),
            _ => text.push_str(&format!("\\{byte:03o}")),
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    const FROM_LLVM: &str = r#".entry k()
{
$L__func_begin0:
	.loc	1 7 0 // <workspace>/src/lib.rs:7:0
	a;
$L__tmp1:
	.loc	2 19 4 // src/ptr.rs:19:4 @[ src/lib.rs:3:1 @[ <workspace>/src/x.rs:2 @[ <workspace>/src/lib.rs:8:5 ] ] ]
	b;
	.loc	2 20 4 // src/ptr.rs:20:4 @[ <workspace>/src/x.rs:2 @[ <workspace>/src/lib.rs:8:5 ] ]
	c;
	.loc	2 0 4 // src/ptr.rs:0:4
$L__BB0_1:
	.loc	3 5 1 // src/lib.rs:5:1 @[ <workspace>/src/lib.rs:9:5 ]
	d;
	.loc	2 21 4 // src/ptr.rs:21:4 @[ <workspace>/gpulog/call.rs:1:1 @[ <workspace>/src/lib.rs:10:5 ] ]
	e;
}
.func f()
{
	.loc	2 30 1 // src/ptr.rs:30:1
	f;
}
	.file	1 "<workspace>/src/lib.rs"
	.file	2 "/a \"b\"/core/src/ptr.rs"
	.file	3 "/shared/src/lib.rs"
	.section	.debug_macinfo	{	}
"#;

    #[test]
    fn each_instruction_gets_the_innermost_line_that_is_the_users() {
        let own_files = ["/é/src/lib.rs", "/é/src/x.rs", "/shared/src/lib.rs"].map(Path::new).into();
        let rewritten = at_users_lines(FROM_LLVM, &Sources { workspace: Path::new("/é"), own_files });
        let expected = concat!(
            ".entry k() { .loc 1 7 0 a; .loc 2 2 0 b; c; $L__BB0_1: .loc 3 5 1 d; .loc 1 10 5 e; } ",
            ".func f() { .loc 4 30 1 f; } ",
            r#".file 1 "/\303\251/src/lib.rs" .file 2 "/\303\251/src/x.rs" .file 3 "/shared/src/lib.rs" "#,
            r#".file 4 "/a \042b\042/core/src/ptr.rs""#
        );
        assert_eq!(rewritten.split_whitespace().collect::<Vec<_>>().join(" "), expected);
    }

    #[test]
    fn without_lines_only_the_code_is_left() {
        let code = without_lines(FROM_LLVM).split_whitespace().collect::<Vec<_>>().join(" ");
        assert_eq!(code, ".entry k() { a; b; c; $L__BB0_1: d; e; } .func f() { f; }");
    }
}
