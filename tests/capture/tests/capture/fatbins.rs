//! Fatbins as nvcc writes them.

use crate::Tools;
use anyhow::Result;
use gpulog_cubin::fatbin::{self, Code};
use gpulog_cubin::{Arch, Reach, Uses, image};

#[test]
fn every_packing_gives_the_same_cubin() -> Result<()> {
    let Some(tools) = Tools::for_test("every_packing_gives_the_same_cubin")? else { return Ok(()) };
    let cubin = tools.kernels(&["-cubin", "-arch=sm_90"])?;
    for mode in ["none", "speed", "size"] {
        let all =
            tools.kernels(&["-fatbin", "-arch=sm_90", "-Xfatbin=-compress-all", &format!("-compress-mode={mode}")])?;
        assert!((all.len() < cubin.len()) == (mode != "none") && image::least_length(&all[..16])? == all.len());
        let entry = fatbin::best_for(fatbin::entries(&all)?, Arch(90)).unwrap();
        assert!(entry.unpack()?[..cubin.len()] == cubin[..], "{mode}");
    }
    Ok(())
}

#[test]
fn each_gpu_gets_the_entry_that_fits_it_best() -> Result<()> {
    let Some(tools) = Tools::for_test("each_gpu_gets_the_entry_that_fits_it_best")? else { return Ok(()) };
    let codes =
        ["80,code=[sm_80,compute_80]", "86,code=sm_86", "90,code=sm_90", "90a,code=sm_90a", "100f,code=sm_100f"];
    let flags = codes.map(|code| format!("-gencode=arch=compute_{code}"));
    let all = tools.kernels(&[&["-fatbin", "-maxrregcount=40"], &flags.each_ref().map(String::as_str)[..]].concat())?;
    let best = |gpu| fatbin::best_for(fatbin::entries(&all).unwrap(), Arch(gpu));
    let chosen = [75, 80, 89, 90, 103, 120].map(|gpu| best(gpu).map(|entry| (entry.code, entry.arch.0, entry.reach)));
    let cubin = |arch, reach| Some((Code::Cubin, arch, reach));
    let family = |arch| cubin(arch, Reach::Family);
    assert_eq!(
        chosen,
        [None, family(80), family(86), cubin(90, Reach::Exact), family(100), Some((Code::Ptx, 80, Reach::Later))]
    );

    let ptx = best(120).unwrap();
    assert_eq!(ptx.options()?, ["-maxrregcount=40"]);
    assert!(
        Arch::of_ptx(&ptx.unpack()?) == Some((Arch(80), Reach::Later)) && Uses::of_ptx(&ptx.unpack()?).vendor_calls
    );
    assert_eq!(Arch::of_ptx(b"// .target sm_1\r\n\t.target sm_90a, debug\r\n"), Some((Arch(90), Reach::Exact)));

    let cubins = [(Arch(80), best(80).unwrap().unpack()?), (Arch(90), best(90).unwrap().unpack()?)];
    let listing =
        tools.cuobjdump(&fatbin::of_cubins(cubins.iter().map(|(arch, cubin)| (*arch, &cubin[..]))), &["-sass"])?;
    assert!(listing.contains("code for sm_80") && listing.contains("code for sm_90a"), "{listing}");
    Ok(())
}

/// `programs/kernels.cu` for sm_80, sm_90a, compute_80 and compute_90, packed by CUDA 13.4's
/// `fatbinary --concat --ident=kernels.cu --cmdline=-maxrregcount=40`.
const CONCATENATED: &[u8] = include_bytes!("../../fixtures/concatenated.fatbin");

#[test]
fn concatenated_entries_are_chosen_and_unpacked_like_any_others() -> Result<()> {
    let best = |gpu| fatbin::best_for(fatbin::entries(CONCATENATED).unwrap(), Arch(gpu)).unwrap();
    for (gpu, arch, reach) in [(86, 80, Reach::Family), (90, 90, Reach::Exact)] {
        let (entry, cubin) = (best(gpu), best(gpu).unpack()?);
        assert!(entry.is_concatenated() && (entry.code, entry.reach) == (Code::Cubin, reach));
        assert!(image::arch_of(&cubin)? == Arch(arch) && Uses::of_cubin(&cubin)?.vendor_calls);
    }
    assert_eq!(Arch::of_ptx(&best(120).unpack()?), Some((Arch(90), Reach::Later)));
    assert_eq!(best(120).options()?, ["-maxrregcount=40"]);
    Ok(())
}

#[test]
fn no_damage_to_a_concatenated_header_panics() {
    // The first entry's header, with its table, is within these bytes.
    for (at, byte) in (16..300).flat_map(|at| [0, 1, 0xff].map(|byte| (at, byte))) {
        let mut damaged = CONCATENATED.to_vec();
        damaged[at] = byte;
        let entries = fatbin::entries(&damaged).unwrap_or_default();
        assert!(entries.len() <= 4, "byte {at}");
        entries.iter().take(2).for_each(|entry| drop((entry.options(), entry.unpack())));
    }
}

#[test]
fn one_entry_of_an_unknown_kind_refuses_the_whole_fatbin() {
    let mut all = fatbin::of_cubins([(Arch(90), &[0; 64][..]), (Arch(80), &[0; 64][..])]);
    all[16..18].copy_from_slice(&0x200u16.to_le_bytes());
    assert!(fatbin::entries(&all).unwrap_err().to_string().contains("kind 0x200"));
}

#[test]
fn limits_are_checked_before_anything_is_unpacked() {
    let edited = |edits: &[(usize, u64)]| {
        let mut all = fatbin::of_cubins([(Arch(90), &[0; 64][..])]);
        edits.iter().for_each(|&(at, value)| all[at..at + 8].copy_from_slice(&value.to_le_bytes()));
        all
    };
    let refusal =
        |all: &[u8]| fatbin::entries(all).and_then(|entries| entries[0].unpack().map(drop)).unwrap_err().to_string();
    // The size of all entries; then the first one's flags, for zstd, and its size once unpacked.
    assert!(image::least_length(&edited(&[(8, 1 << 40)])).unwrap_err().to_string().contains("the limit is 1024 MiB"));
    assert!(refusal(&edited(&[(56, 0x8011), (72, (1 << 30) + 1)])).contains("the limit is 1024 MiB"));
    assert!(refusal(&fatbin::of_cubins(vec![(Arch(90), &[][..]); fatbin::MAX_ENTRIES + 1])).contains("4096 entries"));
}
