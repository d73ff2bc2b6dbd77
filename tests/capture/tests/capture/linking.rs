//! Cubins with the writer in them, as `cuobjdump` reads them.

use crate::{Tools, WRITER};
use anyhow::Result;
use gpulog_cubin::{Arch, Linked, Uses, Writer, image, link};

/// The lines of `cuobjdump -elf` in each section of the cubin's own relocations that names `symbol`.
fn relocations(listing: &str, symbol: &str) -> Vec<String> {
    let tables = listing.split("\n.section").filter(|section| section.trim_start().starts_with(".rel"));
    let theirs = tables.filter(|table| !table.lines().next().unwrap().contains("gpulog_"));
    let rows = theirs.flat_map(str::lines).filter(|row| row.split_whitespace().any(|word| word == symbol));
    rows.map(|row| row.replace(symbol, "").split_whitespace().collect()).collect()
}

/// A number that `cuobjdump -elf` gives of a function.
fn attribute(listing: &str, function: &str, name: &str) -> u32 {
    let line = listing.lines().find(|line| line.contains(&format!("function: {function}(")) && line.contains(name));
    let number = line.unwrap_or_else(|| panic!("{function} has no {name}")).rsplit(' ').next().unwrap();
    number.strip_prefix("0x").map_or_else(|| number.parse(), |digits| u32::from_str_radix(digits, 16)).unwrap()
}

fn check(tools: &Tools, cubin: &[u8], writer: &Writer) -> Result<()> {
    let Linked { cubin: linked, grown, callers } = link(cubin, writer)?;
    assert!(grown.iter().all(|grown| callers.iter().any(|caller| caller.kernel == grown.kernel)));
    let mut names: Vec<_> = grown.iter().map(|growth| String::from_utf8_lossy(&growth.kernel)).collect();
    names.sort();
    assert_eq!(names, ["check_index", "goodbye", "hello", "triton_like"]);
    assert!(Uses::of_cubin(cubin)?.vendor_calls && !Uses::of_cubin(&linked)?.vendor_calls);
    assert_eq!(image::least_length(&linked)?, linked.len());
    assert!(link(&linked, writer).unwrap_err().to_string().contains("already"));

    let [before, after] = [tools.cuobjdump(cubin, &["-elf"])?, tools.cuobjdump(&linked, &["-elf"])?];
    for (vendors, ours) in [("vprintf", "gpulog_vprintf"), ("__assertfail", "gpulog_assertfail")] {
        assert!(!relocations(&before, vendors).is_empty() && relocations(&after, vendors).is_empty());
        assert_eq!(relocations(&after, ours), relocations(&before, vendors));
        assert_eq!(attribute(&after, ours, "register count"), 24);
        let own = after.split(&format!("\n.nv.info.{ours}\n")).nth(1).unwrap().split("\n.").next().unwrap();
        assert!(own.contains(&format!("externs:\t{vendors}(")), "{own}");
    }
    for (kernel, growth) in [("hello", writer.stack()), ("check_index", writer.stack()), ("quiet", 0)] {
        let both = |name| [&before, &after].map(|listing| attribute(listing, kernel, name));
        assert_eq!(both("register count")[1], both("register count")[0]);
        assert_eq!(both("min stack size")[1], both("min stack size")[0] + growth);
    }
    let code = |image, functions| tools.cuobjdump(image, &["-sass", "-fun", functions]);
    assert_eq!(code(&linked, "hello,check_index,quiet")?, code(cubin, "hello,check_index,quiet")?);
    assert!(code(&linked, "gpulog_vprintf")?.contains("RET."));
    Ok(())
}

#[test]
fn every_architecture_links() -> Result<()> {
    let Some(tools) = Tools::for_test("every_architecture_links")? else { return Ok(()) };
    let ptx = tools.kernels(&["-ptx", "-rdc=true", "-arch=compute_75"])?;
    for arch in [75, 80, 86, 89, 90, 100, 103, 120] {
        println!("sm_{arch}");
        let (writer, flag) = (Writer::parse(&tools.writer(arch)?)?, format!("-arch=sm_{arch}"));
        // Half of the default, which a kernel that recurses has to share with it.
        assert!(writer.arch() == Arch(arch) && (64..=512).contains(&writer.stack()), "{}", writer.stack());
        check(&tools, &tools.kernels(&["-cubin", &flag])?, &writer)?;
        check(&tools, &tools.relocatable(&ptx, arch, &[])?, &writer)?;
        if [80, 90].contains(&arch) {
            check(&tools, &tools.kernels(&["-cubin", "-G", &flag])?, &writer)?;
        }
    }
    Ok(())
}

#[test]
fn what_could_not_run_is_refused() -> Result<()> {
    let Some(tools) = Tools::for_test("what_could_not_run_is_refused")? else { return Ok(()) };
    let refusal = |cubin: Vec<u8>| Writer::parse(&cubin).unwrap_err().to_string();
    assert!(refusal(tools.relocatable(WRITER, 90, &[])?).contains("24 registers"));
    assert!(refusal(tools.kernels(&["-cubin", "-arch=sm_90"])?).contains("constant bank"));
    let object = tools.kernels(&["-cubin", "-rdc=true", "-arch=sm_90"])?;
    assert!(link(&object, &Writer::parse(&tools.writer(90)?)?).unwrap_err().to_string().contains("yet to be linked"));
    Ok(())
}

#[test]
fn the_links_of_gpulogs_macros_are_found_under_any_name() -> Result<()> {
    let Some(tools) = Tools::for_test("the_links_of_gpulogs_macros_are_found_under_any_name")? else { return Ok(()) };
    for rdc in ["-rdc=false", "-rdc=true"] {
        let flags =
            ["-std=c++17", "-I../../device-fmt/include", "-include", "../cpp/compile/footprint.cu", rdc, "-ptx"];
        let ptx = tools.kernels(&flags)?;
        let links = Uses::of_cubin(&tools.relocatable(&ptx, 90, &[])?)?.links;
        assert!(links.len() == 1 && links == Uses::of_ptx(&ptx).links, "{links:?}");
    }
    Ok(())
}
