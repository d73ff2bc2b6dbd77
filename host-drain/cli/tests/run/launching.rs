//! How a program is started behind the shim: its driver, its children and its cache.

use crate::machine;
use crate::machine::{Machine, Ran, assert_says, said};
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

const GPULOG: &str = env!("CARGO_BIN_EXE_gpulog");
const NOBODY: u32 = 65_534;
const RPATH: &str = "-Wl,--disable-new-dtags,-rpath,$ORIGIN/compat";
const RUNPATH: &str = "-Wl,--enable-new-dtags,-rpath,$ORIGIN/compat";

/// Puts a second driver in the folder `compat`, and returns its file.
fn add_driver(machine: &Machine) -> PathBuf {
    let folder = machine.own.path().join("compat");
    fs::create_dir(&folder).unwrap();
    fs::copy(machine.shared.join("libcuda.so.1"), folder.join("libcuda.so.1")).unwrap();
    std::os::unix::fs::symlink("libcuda.so.1", folder.join("libnvidia-ptxjitcompiler.so.1")).unwrap();
    folder.join("libcuda.so.1")
}

/// Builds `tests/capture/programs/chooser.c` in the machine's folder.
fn build_chooser(machine: &Machine, name: &str, flags: &[&str]) {
    let mut cc = Command::new("cc");
    cc.args(["-std=gnu11", "-fPIC", "../../tests/capture/programs/chooser.c", "-ldl"]).args(flags);
    if flags.contains(&"-DLINKED") {
        cc.arg(machine.shared.join("libcuda.so.1"));
    }
    assert!(cc.arg("-o").arg(machine.own.path().join(name)).status().unwrap().success());
}

/// Runs a script in which `$1` is the cubin. It must use `driver` with and without gpulog, and be captured with it.
#[track_caller]
fn expect_driver(machine: &Machine, script: &str, driver: &Path) {
    for (mut command, word) in [(machine.command("env"), "vendor"), (machine.gpulog(&["run"]), "hello")] {
        let ran = Ran::of(command.args(["sh", "-c", script, "sh"]).arg(machine.shared.join("kernels.cubin")));
        let lines = ran.lines();
        assert!(ran.status.success() && ran.stderr.is_empty() && lines[1..] == said(word, [1]), "{script}: {ran:?}");
        assert_eq!(Path::new(lines[0]), driver, "{script}");
    }
}

fn is_root(test: &str) -> bool {
    // SAFETY: `geteuid` has no precondition.
    let is_root = unsafe { libc::geteuid() } == 0;
    if !is_root {
        println!("SKIPPED {test}: only root can act as another user");
    }
    is_root
}

fn preloaded(machine: &Machine) -> PathBuf {
    machine.run_shell("printf %s \"$LD_PRELOAD\"").stdout.into()
}

#[test]
fn a_program_gets_the_driver_of_its_own_choice() {
    let machine = machine!().with_own_cache();
    let (usual, compat) = (machine.shared.join("libcuda.so.1"), add_driver(&machine));
    build_chooser(&machine, "host", &[]);
    for how in ["-DOPENS", "-DLINKED"] {
        build_chooser(&machine, "plain", &[how, "-Wl,-z,now"]);
        build_chooser(&machine, "rpath", &[how, RPATH]);
        build_chooser(&machine, "runpath", &[how, RUNPATH]);
        build_chooser(&machine, "rpath.so", &[how, "-shared", "-Wl,-Bsymbolic", RPATH]);
        build_chooser(&machine, "runpath.so", &[how, "-shared", "-Wl,-Bsymbolic", RUNPATH]);
        for (script, driver) in [
            ("./plain $1", &usual),
            ("LD_LIBRARY_PATH=$PWD/compat:$LD_LIBRARY_PATH ./plain $1", &compat),
            ("./rpath $1", &compat),
            ("./runpath $1", &usual),
            ("LD_LIBRARY_PATH= ./runpath $1", &compat),
            ("./host $1 $PWD/rpath.so", &compat),
            ("./host $1 $PWD/runpath.so", &usual),
            ("LD_LIBRARY_PATH= ./host $1 $PWD/runpath.so", &compat),
        ] {
            expect_driver(&machine, script, driver);
        }
    }
    expect_driver(&machine, "DRIVER=$PWD/compat/libcuda.so.1 ./host $1", &compat);
    assert_eq!(machine.self_tests(), 2);
}

#[test]
fn each_driver_has_its_own_self_test_and_compiled_ptx() {
    let machine = machine!().with_own_cache();
    let compat = add_driver(&machine);
    build_chooser(&machine, "plain", &[]);
    build_chooser(&machine, "rpath", &[RPATH]);
    for program in ["plain", "rpath", "plain", "rpath"] {
        let ran = machine.run_shell(&format!("./{program} '{}/kernels.ptx'", machine.shared.display()));
        assert!(ran.lines()[1..] == said("hello", [1]) && ran.stderr.is_empty(), "{ran:?}");
    }
    // Each driver compiles the writer, the self-test's kernels in two ways, and the program's.
    assert_eq!([machine.compilations("ptxas"), machine.compilations(&format!("{}: ptxas", compat.display()))], [8, 4]);
}

#[test]
fn a_library_that_binds_to_its_own_dependencies_first_is_captured() {
    let machine = machine!();
    build_chooser(&machine, "host", &[]);
    for how in ["-DOPENS", "-DLINKED"] {
        build_chooser(&machine, "plugin.so", &[how, "-shared"]);
        expect_driver(&machine, "./host $1 $PWD/plugin.so deep", &machine.shared.join("libcuda.so.1"));
    }
}

#[test]
fn no_kernel_is_blamed_beside_a_library_that_may_call_the_driver_directly() {
    let mut machine = machine!();
    assert_says(&machine.run_failing(&[], "fault").stderr, &["kernel `stray` faulted"]);
    let (source, library) = (machine.own.path().join("deep.c"), machine.own.path().join("deep.so"));
    let opens = r#"__attribute__((constructor)) void start(void) { dlopen("libm.so.6", RTLD_NOW | RTLD_DEEPBIND); }"#;
    fs::write(&source, format!("#include <dlfcn.h>\n{opens}\n")).unwrap();
    let mut cc = Command::new("cc");
    assert!(cc.args(["-shared", "-fPIC"]).arg(source).args(["-ldl", "-o"]).arg(&library).status().unwrap().success());
    let report = machine.set("LD_PRELOAD", library).run_failing(&[], "fault").stderr;
    assert_says(&report, &["which kernel is unknown", "`stray`", "some launches were not followed"]);
}

#[test]
fn dlopen_still_searches_its_callers_runpath() {
    let machine = machine!();
    fs::create_dir(machine.own.path().join("compat")).unwrap();
    build_chooser(&machine, "host", &[RUNPATH]);
    build_chooser(&machine, "compat/plugin.so", &["-shared", "-Wl,-Bsymbolic"]);
    expect_driver(&machine, "./host $1 plugin.so", &machine.shared.join("libcuda.so.1"));
}

#[test]
fn a_child_that_cannot_see_the_driver_runs() {
    let mut machine = machine!();
    let compat = add_driver(&machine);
    build_chooser(&machine, "host", &[]);
    machine.set("LD_LIBRARY_PATH", compat.parent().unwrap());
    let script = "rm -r compat && /bin/true && ! grep libcuda /proc/self/maps && DRIVER=libcuda.so.9 ./host none";
    let ran = machine.run_shell(script);
    assert!(ran.status.success() && ran.stdout == "no driver\n" && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn a_child_of_another_user_runs() {
    let mut machine = machine!();
    if !is_root("a_child_of_another_user_runs") {
        return;
    }
    let home = machine.own.path().join("home");
    fs::create_dir(&home).unwrap();
    fs::set_permissions(&home, Permissions::from_mode(0o700)).unwrap();
    fs::set_permissions(machine.own.path(), Permissions::from_mode(0o755)).unwrap();
    let script = format!(
        "umask 77; '{GPULOG}' run setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups /bin/sh -c /bin/true"
    );
    let ran = Ran::of(machine.set("XDG_CACHE_HOME", home).command("sh").args(["-c", &script]));
    assert!(ran.status.success() && ran.stderr.is_empty(), "{ran:?}");
}

#[test]
fn answers_stay_in_the_users_cache_wherever_the_shim_is() {
    let mut machine = machine!();
    let cache = machine.own.path().join("my cache");
    machine.set("XDG_CACHE_HOME", cache).run(&[], "hello");
    fs::remove_dir_all(&machine.files("TMPDIR")[0]).unwrap();
    assert!(machine.run(&[], "hello").lines() == said("hello", [1]) && machine.self_tests() == 1);
}

#[test]
fn a_cache_that_another_user_could_swap_is_not_used() {
    let mut machine = machine!();
    let (cache, temporary) = (machine.own.path().join("above/cache"), machine.own.path().join("TMPDIR"));
    fs::create_dir_all(cache.join("gpulog")).unwrap();
    machine.set("XDG_CACHE_HOME", &cache);
    assert!(preloaded(&machine).starts_with(&cache));
    for folder in [cache.join("gpulog"), machine.own.path().join("above")] {
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).unwrap();
        assert!(preloaded(&machine).starts_with(&temporary));
        fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
        if is_root("a_cache_that_another_user_could_swap_is_not_used") {
            chown(&folder, Some(NOBODY), None).unwrap();
            assert!(preloaded(&machine).starts_with(&temporary));
            chown(&folder, Some(0), None).unwrap();
        }
    }
}

#[test]
fn a_driver_whose_lookup_gives_other_addresses_is_captured() {
    let mut machine = machine!();
    assert_eq!(machine.set("MOCK_CUDA_FORWARDS", "1").run_cleanly(&[], "by_address").lines(), said("hello", [1, 1]));
    assert_eq!(
        machine.run_cleanly(&[], "lookup_versions").stdout,
        "11030: cuGetProcAddress\n12000: cuGetProcAddress_v2\n"
    );
}

#[test]
fn the_doctor_tries_the_lookup_and_only_the_doctor_traps() {
    let mut machine = machine!().with_own_cache();
    let xids = machine.own.path().join("xids");
    machine.set("MOCK_CUDA_FORWARDS", "1").set("MOCK_CUDA_XID_LOG", &xids);
    machine.run_cleanly(&[], "hello");
    assert!(machine.self_tests() == 1 && !xids.exists());
    let doctor = Ran::of(&mut machine.gpulog(&["doctor"]));
    assert_says(
        &doctor.stdout,
        &["ok  lookup  cuGetProcAddress returns gpulog's functions", "printf and assert are captured"],
    );
    assert!(xids.exists());

    let doctor = Ran::of(&mut machine.set("MOCK_CUDA_FAIL", "cuGetProcAddress=500").gpulog(&["doctor"]));
    assert!(doctor.status.code() == Some(1) && doctor.stdout.contains("NO  lookup"), "{doctor:?}");
}

#[test]
fn the_self_test_is_no_child_of_the_program() {
    let machine = machine!().with_own_cache();
    assert_eq!(machine.run_cleanly(&[], "childless").lines(), said("hello", [1]));
    assert_eq!(machine.self_tests(), 1);
}

#[test]
fn the_compilers_log_has_its_register_report() {
    let machine = machine!().with_own_cache();
    // The second run takes it from the cache.
    for _ in 0..2 {
        let ran = machine.run_cleanly(&[], "info_log");
        assert_says(
            &ran.stdout,
            &["Compiling entry function 'hello'", " registers", "cut to 8 bytes: ptxas i\n", "hello 1:1"],
        );
    }
    assert_eq!(machine.compilations("--verbose"), 1);
}

#[test]
fn a_file_size_limit_gives_a_notice() {
    let machine = machine!().with_own_cache();
    let script = format!("ulimit -f 1024; exec '{GPULOG}' run {}", machine.scenario("hello"));
    let ran = Ran::of(machine.command("sh").args(["-c", &script]));
    assert!(ran.status.success() && ran.lines() == said("vendor", [1]), "{ran:?}");
    assert_says(&ran.stderr, &["the program runs unchanged", "File too large"]);

    // Now the shim is there, but the self-test's answer is not, and there is no room for that.
    let ran = machine.run_shell(&format!("ulimit -f 1; exec {}", machine.scenario("hello")));
    assert!(ran.status.success() && ran.lines() == said("vendor", [1]), "{ran:?}");
    assert_says(&ran.stderr, &["some kernels run unchanged"]);
}

#[test]
fn closed_standard_descriptors_stay_closed() {
    let machine = machine!().with_own_cache();
    let script = format!("exec '{GPULOG}' run {} <&- 2>&-", machine.scenario("descriptors"));
    let ran = Ran::of(machine.command("sh").args(["-c", &script]));
    assert_eq!(ran.lines(), ["closed: 0 2", "closed: 0 2", "hello 1:0", "hello 1:1"], "{ran:?}");
}

#[test]
fn core_dumps_are_private_and_small_on_any_driver() {
    let mut machine = machine!();
    let script =
        "echo > \"$CUDA_COREDUMP_FILE\"; echo $CUDA_ENABLE_LIGHTWEIGHT_COREDUMP/$CUDA_COREDUMP_GENERATION_FLAGS";
    for (version, settings) in [("12050", "1/\n"), ("12060", "/skip_")] {
        let ran =
            Ran::of(&mut machine.set("MOCK_CUDA_VERSION", version).gpulog(&["run", "--cores", "sh", "-c", script]));
        assert!(ran.stdout.starts_with(settings), "{ran:?}");
    }
    let mode = |path: &Path| path.metadata().unwrap().mode() & 0o777;
    let modes: Vec<_> =
        machine.files("TMPDIR").iter().map(|folder| [mode(folder), mode(&folder.join("%p.core"))]).collect();
    assert_eq!(modes, [[0o700, 0o600]; 2]);
}
