//! The types that braces take: suites/types.cu against the real libraries, and what must be refused. `suites` builds
//! the same cases with nvcc and NVRTC.

use anyhow::{Context, Result};
use gpulog_cpp_tests::on_path;

use crate::compiling::errors;
use crate::folder;
use crate::suites::{harness, run_all};

#[test]
fn types_have_the_text_of_std_format_or_fmt() -> Result<()> {
    const TEST: &str = "types_have_the_text_of_std_format_or_fmt";
    let Some(folder) = folder(TEST, &["clang++-19", "nvcc"])? else { return Ok(()) };
    let nvcc = on_path("nvcc").context("nvcc is gone")?;
    let toolkit = nvcc.ancestors().nth(2).context("nvcc is in no toolkit")?;
    let fmt = toolkit.join("include");
    if !fmt.join("fmt").exists() || !folder.sh.path_exists("/usr/lib/llvm-19/include/c++/v1/format") {
        println!("SKIPPED {TEST}: it needs Debian's libc++-19-dev, and the fmt of `cargo xtask setup cuda`");
        return Ok(());
    }
    let cuda = folder.sh.read_dir(toolkit.join("targets"))?.first().context("no CUDA headers")?.join("include");
    let suite = folder.path("tests/types")?;
    (folder.compiler("clang++-19"))
        .args(["-std=c++23", "-stdlib=libc++", "-DWITH_ORACLES", "-DWITH_TOOLKIT"])
        // With it, CUDA's library and libc++ each declare the same function.
        .arg("-fno-aligned-allocation")
        .args([&fmt, &cuda, &cuda.join("cccl")].map(|headers| format!("-isystem{}", headers.display())))
        // The harness that the other suites share is built with another standard library.
        .args(["suites/main.cpp", "-xc++", "suites/types.cu", "-o"])
        .arg(&suite)
        .args(folder.linking())
        .run()?;
    run_all(&folder, &suite)
}

#[test]
fn types_link_under_hipcc() -> Result<()> {
    let Some(folder) = folder("types_link_under_hipcc", &["hipcc"])? else { return Ok(()) };
    let object = folder.objects.join("types.o");
    let hipcc = || folder.compiler("hipcc").arg("--offload-arch=gfx90a");
    hipcc().args(["-O1", "-fPIC", "-xhip", "-c", "suites/types.cu", "-o"]).arg(&object).run()?;
    let link = hipcc().args([&object, harness(&folder), "-o".as_ref(), &folder.path("tests/types")?]);
    // hipcc hands its arguments to a shell, which would expand the `$ORIGIN` among the last two.
    Ok(link.args(&folder.linking()[..2]).run()?)
}

#[test]
fn a_kernel_cannot_print_through_a_function_of_the_host() -> Result<()> {
    let Some(folder) = folder("a_kernel_cannot_print_through_a_function_of_the_host", &["nvcc"])? else {
        return Ok(());
    };
    let compile = |flags: &[&str]| {
        let ptx = folder.objects.join("host_calls.ptx");
        folder.nvcc_for("c++20").args(["-ptx", "compile/host_calls.cu", "-o"]).arg(ptx).args(flags)
    };
    for (flags, lines, wanted) in
        [(&["-DCONSTEXPR"][..], 23..=26, "--expt-relaxed-constexpr"), (&[], 28..=29, "gpulog_format_as")]
    {
        let errors = errors(compile(flags))?;
        for line in lines {
            let place = format!("host_calls.cu({line}): error: calling a");
            assert!(errors.lines().any(|error| error.contains(&place) && error.contains(wanted)), "{errors}");
        }
    }
    Ok(compile(&["-DCONSTEXPR", "--expt-relaxed-constexpr"]).run()?)
}

#[test]
fn a_type_with_a_bare_comma_is_told_to_take_parentheses() -> Result<()> {
    let Some(folder) = folder("a_type_with_a_bare_comma_is_told_to_take_parentheses", &["clang++", "nvcc"])? else {
        return Ok(());
    };
    let source = folder.objects.join("comma.cu");
    let text = "#include <gpulog/kernels.hpp>\n\
                template <class T, int N> struct Tile { T cells[N]; };\n\
                template <class T, int N> GPULOG_FIELDS(Tile<T, N>, cells)\n";
    folder.sh.write_file(&source, text)?;
    let host = |name| folder.compiler(name).args(["-fsyntax-only", "-xc++"]);
    for compile in [host("g++"), host("clang++"), folder.nvcc().args(["-ptx", "-o"]).arg(source.with_extension("ptx"))]
    {
        let errors = errors(compile.arg(&source))?;
        assert!(errors.contains("put a type that has a comma in parentheses"), "{errors}");
    }
    Ok(())
}
