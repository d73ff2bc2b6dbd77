//! What must compile, link or be refused.

use std::os::unix::process::ExitStatusExt;

use anyhow::Result;
use xshell::{Cmd, cmd};

use crate::folder;

const SIGABRT: i32 = 6;

/// The errors of a compiler that must fail.
pub fn errors(compile: Cmd) -> Result<String> {
    let output = compile.ignore_status().output()?;
    assert!(!output.status.success(), "it compiled");
    Ok(String::from_utf8([output.stdout, output.stderr].concat())?)
}

#[test]
fn host_code_needs_no_linking() -> Result<()> {
    let Some(folder) = folder("host_code_needs_no_linking", &["nvcc"])? else { return Ok(()) };
    let program = folder.path("bin/host_only")?;
    let failures = "3 is odd\n\
                    host code threw Plain\n  no string\n  at compile/host_only.cpp:13\n\
                    host code failed an assertion\n  1 % 2 == 0\n  at compile/host_only.cpp:23\n";
    let gcc = folder.compiler("g++").args(["-DGPULOG_MAX_LEVEL=debug", "-Wshadow", "-Wconversion", "-fno-rtti"]);
    for (compile, most) in [(gcc, "debug\n"), (folder.nvcc().args(["-x", "cu"]), "trace\ndebug\n")] {
        compile.args(["compile/host_only.cpp", "-o"]).arg(&program).run()?;
        for (filter, verbose) in [("", ""), ("block=3, Trace", most)] {
            let output = cmd!(folder.sh, "{program}").env("GPULOG", filter).output()?;
            assert_eq!(String::from_utf8(output.stdout)?, format!("{verbose}info 1\n{failures}"));
            assert_eq!(output.stderr, b"warn\n");
        }
    }
    Ok(())
}

#[test]
fn a_bad_format_is_a_compile_error_at_its_line() -> Result<()> {
    let Some(folder) = folder("a_bad_format_is_a_compile_error_at_its_line", &["clang++", "nvcc"])? else {
        return Ok(());
    };
    let host = |name| folder.compiler(name).args(["-fsyntax-only", "-xc++"]);
    let device = folder.nvcc().args(["-c", "-o"]).arg(folder.objects.join("refused.o"));
    let source = folder.sh.read_file("compile/refused.cu")?;
    // The line's number, and the text that its comment asks for.
    let refusal = |(number, line)| Some((number, str::split_once(line, ");")?.1.split_once("// ")?.1));
    let refusals: Vec<(u32, &str)> = (1..).zip(source.lines()).filter_map(refusal).collect();
    assert!(!refusals.is_empty() && refusals.len() == source.matches("    GPULOG_").count());
    for compile in [host("g++"), host("clang++").arg("-ferror-limit=0"), device] {
        let errors = errors(compile.arg("compile/refused.cu"))?;
        for (number, wanted) in &refusals {
            let places = [format!("refused.cu:{number}:"), format!("line {number} of compile/refused.cu")];
            assert!(errors.contains(wanted), "no error says {wanted:?}:\n{errors}");
            assert!(places.iter().any(|place| errors.contains(place)), "no error names line {number}:\n{errors}");
        }
    }
    Ok(())
}

#[test]
fn a_format_that_is_no_literal_is_named_as_such() -> Result<()> {
    let Some(folder) = folder("a_format_that_is_no_literal_is_named_as_such", &["nvcc"])? else { return Ok(()) };
    let source = folder.objects.join("variable.cu");
    for format in ["format", r#"format ? "yes\n" : "no\n""#] {
        let function = format!("__host__ __device__ void f(const char* format) {{ GPULOG_PRINTF({format}); }}");
        folder.sh.write_file(&source, format!("#include <gpulog/gpulog.hpp>\n{function}"))?;
        let device = folder.nvcc().args(["-c", "-o"]).arg(source.with_extension("o"));
        for compile in [folder.compiler("g++").args(["-fsyntax-only", "-xc++"]), device] {
            let errors = errors(compile.arg(&source))?;
            assert!(errors.contains("the format must be a literal"), "{errors}");
            assert!(errors.contains("variable.cu:2:") || errors.contains("variable.cu(2)"), "{errors}");
        }
    }
    Ok(())
}

#[test]
fn a_wrong_way_to_make_an_exception_says_what_to_write() -> Result<()> {
    let Some(folder) = folder("a_wrong_way_to_make_an_exception_says_what_to_write", &["nvcc"])? else { return Ok(()) };
    let device = folder.nvcc().args(["-c", "-o"]).arg(folder.objects.join("makers.o"));
    for compile in [folder.compiler("g++").args(["-fsyntax-only", "-xc++"]), device] {
        let errors = errors(compile.arg("compile/makers.cu"))?;
        let advice = "MakeException<T> needs a public member: static T from(const gpulog::Error&)";
        assert_eq!(
            errors.lines().filter(|line| line.contains(" error: ") && line.contains(advice)).count(),
            3,
            "{errors}"
        );
        for name in ["Misnamed", "NotStatic", "Sliced"] {
            assert!(errors.contains(&format!("T = {name}")) || errors.contains(&format!("T={name}")), "{errors}");
        }
    }
    Ok(())
}

#[test]
fn thread_sanitizer_reports_only_real_races() -> Result<()> {
    let Some(folder) = folder("thread_sanitizer_reports_only_real_races", &[])? else { return Ok(()) };
    let program = folder.path("bin/sanitized")?;
    let compile = folder.compiler("g++").args(["-fsanitize=thread", "compile/sanitized.cpp", "-o"]);
    compile.arg(&program).args(folder.linking()).run()?;
    folder.sh.set_var("GPULOG_DIR", &folder.objects);
    for (race, reports) in [(None, 0), (Some("late"), 1), (Some("blocks"), 1)] {
        let output = cmd!(folder.sh, "{program} {race...}").ignore_status().output()?;
        let said = String::from_utf8(output.stderr)?;
        if said.contains("unexpected memory mapping") {
            println!("SKIPPED thread_sanitizer_reports_only_real_races: this sanitizer can't run under this kernel");
            return Ok(());
        }
        assert_eq!(said.matches("WARNING: ThreadSanitizer").count(), reports, "{said}");
        assert_eq!(said.matches("global 'contested'").count(), reports, "{said}");
        assert_eq!(output.status.success(), race.is_none(), "{said}");
    }
    Ok(())
}

#[test]
fn a_failure_can_be_read_with_no_exceptions() -> Result<()> {
    let Some(folder) = folder("a_failure_can_be_read_with_no_exceptions", &["clang++", "nvcc"])? else {
        return Ok(());
    };
    let (program, catching) = (folder.path("bin/no_exceptions")?, folder.objects.join("catching.o"));
    folder.compiler("g++").args(["-c", "compile/catching.cpp", "-o"]).arg(&catching).run()?;
    folder.sh.set_var("GPULOG_DIR", &folder.objects);
    for compile in [folder.compiler("g++").arg("-fno-exceptions"), folder.compiler("clang++").arg("-fno-exceptions")] {
        // It comes first, so a linker would prefer its copy of any function that the two units share.
        compile.args(["compile/no_exceptions.cpp", "-o"]).arg(&program).arg(&catching).args(folder.linking()).run()?;
        let output = cmd!(folder.sh, "{program}").ignore_status().output()?;
        assert_eq!(String::from_utf8(output.stdout)?, "read: std::domain_error: 3 is odd\ncaught: 5 is odd\n");
        assert_eq!(output.status.signal(), Some(SIGABRT));
        let last_words = String::from_utf8(output.stderr)?;
        assert!(last_words.contains("built with no exceptions") && last_words.contains("7 is odd"), "{last_words}");
    }
    let device = folder.nvcc().args(["-Xcompiler=-fno-exceptions", "-c", "compile/footprint.cu", "-o"]);
    Ok(device.arg(folder.objects.join("device.o")).run()?)
}

/// A kernel may read only what it asks the runtime for, and code objects of version 5 pass no queue.
#[test]
fn a_newer_clang_builds_for_newer_amd_gpus() -> Result<()> {
    let Some(folder) = folder("a_newer_clang_builds_for_newer_amd_gpus", &["clang++-19", "hipcc"])? else {
        return Ok(());
    };
    for (gpu, version) in [("gfx942", 4), ("gfx942", 5), ("gfx1100", 5), ("gfx1201", 5)] {
        let compile = || {
            (folder.compiler("clang++-19"))
                .args(["-xhip", "--cuda-device-only", "-nogpulib", "-O2", "-S", "-o-"])
                .args([format!("--offload-arch={gpu}"), format!("-mcode-object-version={version}")])
                .args(["-include", "gpulog/gpulog.hpp", "suites/kernels.cuh"])
        };
        assert!(!compile().arg("-emit-llvm").read()?.contains("llvm.amdgcn.queue.ptr"), "it reads the queue");
        let assembly = compile().read()?;
        for kernel in ["print_then_throw", "flood", "check_index"] {
            let (_, rest) = assembly.split_once(&format!(".amdhsa_kernel {kernel}\n")).unwrap();
            let (asked, _) = rest.split_once(".end_amdhsa_kernel").unwrap();
            for setting in ["_sgpr_dispatch_ptr 1", "_sgpr_dispatch_id 1"] {
                assert!(asked.contains(setting), "{kernel} lacks {setting}, on {gpu} with version {version}");
            }
        }
    }
    Ok(())
}

#[test]
fn a_module_needs_only_the_device_header() -> Result<()> {
    let Some(folder) = folder("a_module_needs_only_the_device_header", &["nvcc"])? else { return Ok(()) };
    let (source, ptx) = (folder.objects.join("module.cu"), folder.objects.join("module.ptx"));
    let compile = |detail: &str| {
        let kernel = format!("extern \"C\" __global__ void k(int n) {{ GPULOG_WARN(\"%d\", n); {detail} }}");
        folder.sh.write_file(&source, [gpulog_headers::DEVICE_HEADER, &kernel].concat())?;
        cmd!(folder.sh, "nvcc -ptx -std=c++17 -DGPULOG_MAX_LEVEL=warn {source} -o {ptx}").quiet().run()?;
        anyhow::Ok(folder.sh.read_file(&ptx)?)
    };
    let without = compile("")?;
    assert!(without.contains(" gpulog_link[") && without.contains(" gpulog_gate["));
    assert!(without == compile("GPULOG_PRINTF(\"%d\", 100 / n);")?, "a site above the maximum level left a trace");
    assert!(errors(folder.compiler("g++").args(["-fsyntax-only", "-xc++"]).arg(source))?.contains("gpulog.hpp>"));
    Ok(())
}

#[test]
fn the_light_header_says_when_the_whole_one_is_needed() -> Result<()> {
    let Some(folder) = folder("the_light_header_says_when_the_whole_one_is_needed", &[])? else { return Ok(()) };
    let (source, program) = (folder.objects.join("light.cpp"), folder.path("bin/light")?);
    let compile = |statements: &str| {
        let main = format!("int main(int count, char**) {{ {statements} }}");
        folder.sh.write_file(&source, format!("#include <gpulog/kernels.hpp>\n#include <stdexcept>\n{main}"))?;
        anyhow::Ok(folder.compiler("g++").arg(&source).arg("-o").arg(&program))
    };
    assert!(errors(compile("GPULOG_ASSERT(count == 1);")?)?.contains("so include <gpulog/gpulog.hpp>"));
    let throw =
        r#"try { GPULOG_THROW(std::domain_error, "%d", count); } catch (std::exception& e) { puts(e.what()); }"#;
    compile(&format!(r#"{throw} GPULOG_PRINT("n = {{}}", count);"#))?.run()?;
    assert_eq!(
        cmd!(folder.sh, "{program}").read()?,
        "1\nn = {} <link libgpulog with -DGPULOG_LINKED to see the values>"
    );
    // Every other reference to the library is weak.
    let linked = compile(r#"GPULOG_PRINT("n = {}", count);"#)?;
    linked.args(["-DGPULOG_LINKED", "-O2", "-Wl,--as-needed,--gc-sections"]).args(folder.linking()).run()?;
    assert_eq!(cmd!(folder.sh, "{program}").read()?, "n = 1");
    Ok(())
}

#[test]
fn checks_in_their_places_serialize_no_wgmma() -> Result<()> {
    let Some(folder) = folder("checks_in_their_places_serialize_no_wgmma", &["nvcc"])? else { return Ok(()) };
    let compile = cmd!(folder.sh, "nvcc -std=c++17 -I../../cpp/include -arch=sm_90a -cubin -Xptxas=-v");
    let report = compile.args(["compile/wgmma.cu", "-o"]).arg(folder.objects.join("wgmma.cubin")).read_stderr()?;
    assert_eq!(report.matches("Compiling entry function").count(), 4, "{report}");
    // Only the last kernel is serialized, which shows that ptxas says so in these words.
    let serialized: Vec<&str> = report.lines().filter(|line| line.contains("(C75")).collect();
    assert!(matches!(serialized[..], [line] if line.contains("5Check3E")), "{report}");
    Ok(())
}

#[test]
fn the_interface_works_from_c() -> Result<()> {
    let Some(folder) = folder("the_interface_works_from_c", &["gcc"])? else { return Ok(()) };
    let (program, linking) = (folder.path("bin/from_c")?, folder.linking());
    cmd!(folder.sh, "gcc -std=c99 -pedantic -Wall -Wextra -Werror -I../../cpp/include compile/from_c.c")
        .args(["-o".as_ref(), program.as_os_str()])
        .args(linking)
        .run()?;
    let output = cmd!(folder.sh, "{program}").env("GPULOG_DIR", &folder.objects).read()?;
    let expected = [
        "when_full is 9: use 0 to 3",
        "the argument `logger` is null",
        "the argument `logger` is null",
        "fine",
        "the argument `filter` is null",
        "this Logger is for the CPU, and can't attach a module: for a GPU, set the option `on_device`",
        "only a Logger for an NVIDIA GPU takes a library",
        "a thread trapped",
    ];
    assert_eq!(output.lines().collect::<Vec<_>>(), expected);
    folder.sh.remove_path(&folder.objects)?;
    Ok(())
}
