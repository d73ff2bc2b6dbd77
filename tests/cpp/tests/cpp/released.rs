//! Programs that were compiled with the first release's headers run with today's library.

use anyhow::Result;
use gpulog_cpp_tests::Folder;
use xshell::cmd;

use crate::folder;
use crate::suites::run_all;

/// `wave.cpp` holds that release's writer, and so its wire, and registers a unit as its kernels do.
#[test]
fn the_first_releases_suites_pass() -> Result<()> {
    let Some(today) = folder("the_first_releases_suites_pass", &[])? else { return Ok(()) };
    let released = today.of_first_release()?;
    let harness = released.harness()?;
    run_all(&released, &released.host_suite("scenarios", "g++", &["-xc++", "suites/scenarios.cu"], &harness)?)?;
    run_all(&released, &released.host_suite("wave", "g++", &["suites/wave.cpp"], &harness)?)
}

#[test]
fn the_first_releases_example_builds_with_either_header() -> Result<()> {
    let Some(today) = folder("the_first_releases_example_builds_with_either_header", &[])? else { return Ok(()) };
    let released = today.of_first_release()?;
    let (source, program) =
        (released.sh.current_dir().join("../../examples/cpp/density.cu"), today.path("bin/density")?);
    for headers in [&released, &today] {
        headers.compiler("g++").arg("-xc++").args([&source, &"-o".into(), &program]).args(today.linking()).run()?;
        let output = cmd!(today.sh, "{program}").env("GPULOG_DIR", &today.objects).read()?;
        assert!(output.contains("cell 1 has density 10.80") && output.contains("kernel: pressure -0.5"), "{output}");
    }
    Ok(())
}

#[test]
fn what_users_objects_hold_keeps_its_layout() -> Result<()> {
    let Some(today) = folder("what_users_objects_hold_keeps_its_layout", &[])? else { return Ok(()) };
    let (source, program) = (today.sh.current_dir().join("compile/layout.cpp"), today.path("bin/layout")?);
    let layout = |headers: &Folder| {
        headers.compiler("g++").args([&source, &"-o".into(), &program]).run()?;
        anyhow::Ok(cmd!(today.sh, "{program}").read()?)
    };
    let released = layout(&today.of_first_release()?)?;
    assert!(released.contains("sizeof(gpulog_unit) 104\n"), "{released}");
    assert_eq!(layout(&today)?, released);
    Ok(())
}
