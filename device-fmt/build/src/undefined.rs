//! Finds the symbols that the PTX uses and nothing defines. No linker runs, so only the driver would notice them.

use std::path::Path;

use crate::Error;
use crate::lines::{self, directive};

/// The functions that the driver supplies when it loads a module.
const FROM_THE_DRIVER: [&str; 8] = [
    "vprintf",
    "vfprintf",
    "malloc",
    "free",
    "__assertfail",
    "__profile",
    "cudaGraphLaunch",
    "cudaGraphSetConditional",
];

/// Fails if `ptx` uses an undefined symbol that is not in `allowed`.
pub(crate) fn check(ptx: &str, allowed: &[String], manifest: &Path) -> Result<(), Error> {
    let is_supplied = |name: &str| {
        FROM_THE_DRIVER.contains(&name) || name.starts_with("__cuda_syscall") || allowed.iter().any(|one| one == name)
    };
    let (mut list, mut advice) = (String::new(), Vec::new());
    for name in ptx.lines().filter_map(declared).filter(|name| !is_supplied(name)) {
        let Some(Use { loc }) = first_use(ptx, name) else { continue };
        let place = loc.and_then(|operands| lines::describe(ptx, operands));
        list += &format!("  `{name}`{}\n", place.map(|place| format!(", used at {place}")).unwrap_or_default());
        if !advice.contains(&help(name)) {
            advice.push(help(name));
        }
    }
    if list.is_empty() {
        return Ok(());
    }
    Err(Error::new(format!(
        "the kernel crate {} uses symbols that nothing defines on the GPU:\n\n{list}\nhelp: {}\n\
         help: if you link the PTX with code that defines them, name them in `.allow_undefined([...])` in build.rs.\n",
        manifest.display(),
        advice.join("\nhelp: ")
    )))
}

fn help(name: &str) -> &'static str {
    if name.starts_with("__nv_") {
        "CUDA's libdevice is not linked. The crate `libm` has the same maths, such as `libm::expf` for `__nv_expf`."
    } else if matches!(name, "memcmp" | "bcmp") {
        "comparing strings, slices or long arrays calls `memcmp`. Compare their elements, as `a.iter().eq(b)` does."
    } else {
        "no C library is linked. Define the symbol in Rust, in the kernel crate or in one of its dependencies."
    }
}

/// The name that `line` declares as `.extern`. Shared memory that is declared so gets its size from the launch.
fn declared(line: &str) -> Option<&str> {
    let declaration = directive(line, ".extern")?.trim_start();
    if declaration.starts_with(".shared") {
        return None;
    }
    // A function's result stands in brackets before its name.
    let declaration = match declaration.strip_prefix(".func").map(str::trim_start) {
        Some(function) if function.starts_with('(') => function.split_once(')')?.1,
        _ => declaration,
    };
    words(declaration).find(|word| !word.starts_with(|first: char| first == '.' || first.is_ascii_digit()))
}

struct Use<'a> {
    /// The operands of the `.loc` that holds there.
    loc: Option<&'a str>,
}

fn first_use<'a>(ptx: &'a str, name: &str) -> Option<Use<'a>> {
    let mut loc = None;
    for line in ptx.lines() {
        if let Some(operands) = directive(line, ".loc") {
            loc = Some(operands);
        } else if line == "}" {
            loc = None;
        } else if declared(line).is_none() && directive(line, ".file").is_none() && words(line).any(|word| word == name)
        {
            return Some(Use { loc });
        }
    }
    None
}

/// The names, numbers and dotted keywords of a line, up to its comment.
fn words(line: &str) -> impl Iterator<Item = &str> {
    let code = line.split_once("//").map_or(line, |(code, _)| code);
    code.split(|c: char| !c.is_ascii_alphanumeric() && !"_$%.".contains(c)).filter(|word| !word.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_used_and_not_supplied_is_named() {
        let ptx = ".extern .func  (.param .b32 func_retval0) vprintf\n\
                   .extern .func (.param .align 16 .b8 func_retval0[16]) wide\n\
                   .extern .func plain(.param .b32 x);\n\
                   .extern .func unused\n\
                   .extern .func mine\n\
                   .extern .global .align 4 .b8 TABLE[16];\n\
                   .extern .shared .align 16 .b8 tile[];\n\
                   .entry k()\n{\n\
                   call (r), vprintf, (); call (r), wide, (); call mine, (); // unused\n\
                   .loc 1 7 2\n\
                   call plain, (); ld.global.b32 %r1, [TABLE+4]; mov.u64 %rd1, tile;\n}\n\
                   .file 1 \"/unused/lib.rs\"\n";
        let text = check(ptx, &["mine".to_owned()], Path::new("Cargo.toml")).unwrap_err().to_string();
        let list = "\n\n  `wide`\n  `plain`, used at /unused/lib.rs:7\n  `TABLE`, used at /unused/lib.rs:7\n\n";
        assert!(text.contains(list), "{text}");
    }
}
