//! Cubins with the writer in them, as `cuobjdump` reads them.

use crate::{Tools, WRITER};
use anyhow::Result;
use gpulog_cubin::{Arch, Linked, Silenced, SyscallStack, Uses, Wanted, Writer, image, link, silence};

/// Those that are tested.
pub const ARCHITECTURES: [u32; 8] = [75, 80, 86, 89, 90, 100, 103, 120];

/// What driver 580 reserves on an sm_90.
pub const RESERVED: SyscallStack = SyscallStack { printf: 240, assert: 352 };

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
    let mut names: Vec<_> = callers.iter().map(|caller| String::from_utf8_lossy(&caller.kernel)).collect();
    names.sort();
    assert_eq!(names, ["check_index", "goodbye", "hello", "triton_like"]);
    assert_eq!(grown.len(), if writer.callers_stack() == 0 { 0 } else { names.len() });
    assert!(Uses::of_cubin(cubin)?.vendor_calls && !Uses::of_cubin(&linked)?.vendor_calls);
    assert_eq!(image::least_length(&linked)?, linked.len());
    assert!(link(&linked, writer).unwrap_err().to_string().contains("already"));

    let [before, after] = [tools.cuobjdump(cubin, &["-elf"])?, tools.cuobjdump(&linked, &["-elf"])?];
    for (vendors, ours) in [("vprintf", "gpulog_vprintf"), ("__assertfail", "gpulog_assertfail")] {
        assert!(!relocations(&before, vendors).is_empty() && relocations(&after, vendors).is_empty());
        assert_eq!(relocations(&after, ours), relocations(&before, vendors));
        assert_eq!(attribute(&after, ours, "register count"), 24);
        let own = after.split(&format!("\n.nv.info.{ours}_exit\n")).nth(1).unwrap().split("\n.").next().unwrap();
        assert!(own.contains(&format!("externs:\t{vendors}(")), "{own}");
    }
    for (kernel, growth) in [("hello", writer.callers_stack()), ("check_index", writer.callers_stack()), ("quiet", 0)] {
        let both = |name| [&before, &after].map(|listing| attribute(listing, kernel, name));
        assert_eq!(both("register count")[1], both("register count")[0]);
        assert_eq!(both("min stack size")[1], both("min stack size")[0] + growth);
    }
    let code = |image, functions| tools.cuobjdump(image, &["-sass", "-fun", functions]);
    assert_eq!(code(&linked, "hello,check_index,quiet")?, code(cubin, "hello,check_index,quiet")?);
    Ok(())
}

/// A function's instructions up to its padding, from a listing of `cuobjdump -sass`.
fn instructions(listing: &str, function: &str) -> Vec<String> {
    let own = listing.split("Function : ").find(|part| part.lines().next() == Some(function));
    let texts = own
        .unwrap_or_else(|| panic!("{function} is not listed"))
        .lines()
        .filter_map(|line| line.split_once("*/")?.1.split_once(';'))
        .map(|(text, _)| text);
    let words = texts.map(|text| text.split_whitespace().collect::<Vec<_>>().join(" "));
    words.take_while(|text| text != "NOP").collect()
}

fn check_trampolines(tools: &Tools, cubin: &[u8], writer: &Writer) -> Result<()> {
    let [before, after] = [cubin, &link(cubin, writer)?.cubin].map(|image| tools.cuobjdump(image, &["-sass"]));
    let (before, after, yields) = (before?, after?, |listing: &str| listing.matches("YIELD").count());
    assert_eq!(yields(&after), yields(&before), "the writer must not let other lanes go ahead");
    for (function, reserved) in [("gpulog_vprintf", RESERVED.printf), ("gpulog_assertfail", RESERVED.assert)] {
        let entry = instructions(&after, function);
        let [save, load, add, jump] = &entry[..] else { panic!("{entry:?}") };
        assert!(save == "MOV R14, R1" && load.contains(" R1, ") && load.contains("c[0x0]["), "{entry:?}");
        let bytes = add.strip_prefix("IADD3 R1, ").and_then(|rest| rest.split_once("R1, 0x")?.1.strip_suffix(", RZ"));
        assert!((64..=reserved).contains(&u32::from_str_radix(bytes.unwrap(), 16)?), "{entry:?}");
        assert_eq!(jump, "CALL.ABS.NOINC 0x0");
        let mut exit = vec!["MOV R1, R14", "ISETP.NE.AND P0, PT, R15, RZ, PT", "@P0 CALL.ABS.NOINC 0x0"];
        exit.extend((function == "gpulog_assertfail").then_some("BPT.TRAP 0x1"));
        exit.push("RET.ABS.NODEC R20 0x0");
        assert_eq!(instructions(&after, &format!("{function}_exit")), exit);
    }
    Ok(())
}

/// A cubin that a filter has taken prints out of still takes the writer.
fn check_silenced(tools: &Tools, cubin: &[u8], writer: &Writer) -> Result<()> {
    let Silenced::InCode(silenced) = silence(cubin, Wanted::Kernels(&|name| name == b"hello"))? else { panic!() };
    let linked = link(&silenced, writer)?.cubin;
    assert_eq!(image::least_length(&linked)?, linked.len());
    let code = instructions(&tools.cuobjdump(&linked, &["-sass", "-fun", "goodbye"])?, "goodbye");
    assert!(code.contains(&"MOV R4, RZ".to_owned()) && !code.concat().contains("CALL"), "{code:?}");
    Ok(())
}

#[test]
fn every_architecture_links() -> Result<()> {
    let Some(tools) = Tools::for_test("every_architecture_links")? else { return Ok(()) };
    let ptx = tools.kernels(&["-ptx", "-rdc=true", "-arch=compute_75"])?;
    for arch in ARCHITECTURES {
        println!("sm_{arch}");
        let (compiled, flag) = (tools.writer(arch)?, format!("-arch=sm_{arch}"));
        let (writer, cubin) = (Writer::parse(&compiled, RESERVED)?, tools.kernels(&["-cubin", &flag])?);
        assert_eq!((writer.arch(), writer.callers_stack()), (Arch(arch), 0));
        check(&tools, &cubin, &writer)?;
        check_trampolines(&tools, &cubin, &writer)?;
        check_silenced(&tools, &cubin, &writer)?;
        if arch == 90 {
            let on_the_callers_stack = Writer::parse(&compiled, SyscallStack::default())?;
            assert!((64..=RESERVED.assert).contains(&on_the_callers_stack.callers_stack()));
            check(&tools, &cubin, &on_the_callers_stack)?;
        }
        let relocatable = tools.relocatable(&ptx, arch, &[])?;
        check(&tools, &relocatable, &writer)?;
        if arch == 90 {
            check_silenced(&tools, &relocatable, &writer)?;
        }
        if [80, 90].contains(&arch) {
            check(&tools, &tools.kernels(&["-cubin", "-G", &flag])?, &writer)?;
        }
    }
    Ok(())
}

#[test]
fn what_could_not_run_is_refused() -> Result<()> {
    let Some(tools) = Tools::for_test("what_could_not_run_is_refused")? else { return Ok(()) };
    let refusal = |cubin: Vec<u8>| Writer::parse(&cubin, RESERVED).unwrap_err().to_string();
    assert!(refusal(tools.relocatable(WRITER, 90, &[])?).contains("24 registers"));
    assert!(refusal(tools.kernels(&["-cubin", "-arch=sm_90"])?).contains("constant bank"));
    let object = tools.kernels(&["-cubin", "-rdc=true", "-arch=sm_90"])?;
    assert!(
        link(&object, &Writer::parse(&tools.writer(90)?, RESERVED)?)
            .unwrap_err()
            .to_string()
            .contains("not been linked yet")
    );
    Ok(())
}

#[test]
fn the_links_of_gpulogs_macros_are_found_under_any_name() -> Result<()> {
    let Some(tools) = Tools::for_test("the_links_of_gpulogs_macros_are_found_under_any_name")? else { return Ok(()) };
    for rdc in ["-rdc=false", "-rdc=true"] {
        let flags = ["-std=c++17", "-I../../cpp/include", "-include", "../cpp/compile/footprint.cu", rdc, "-ptx"];
        let ptx = tools.kernels(&flags)?;
        let links = Uses::of_cubin(&tools.relocatable(&ptx, 90, &[])?)?.links;
        assert!(links.len() == 1 && links == Uses::of_ptx(&ptx).links, "{links:?}");
    }
    Ok(())
}
