//! Builds the C++ programs of the tests, the GPU bundle and the benchmark.
//!
//! - [`Folder`]: where they go, beside the library, and the compilers that make them.
//! - `suites/`: programs that list and run their own tests. `compile/`: sources that are only compiled.
//! - `tests/`: builds both with every compiler, and runs what this machine can.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result};
use gpulog_headers::SONAME;
use xshell::{Cmd, Shell, cmd};

/// What g++, clang and hipcc get.
pub const STRICT: [&str; 4] = ["-std=c++17", "-Wall", "-Wextra", "-Werror"];

/// Where a tool really is. It may be named by a path already.
pub fn on_path(tool: impl AsRef<Path>) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).find_map(|folder| folder.join(&tool).canonicalize().ok())
}

/// A folder with `bin`, `tests` and `lib`, whose programs find the library wherever it is moved.
pub struct Folder {
    /// It stands in this package's folder.
    pub sh: Shell,
    root: PathBuf,
    /// For what is not kept.
    pub objects: PathBuf,
    nvcc: PathBuf,
}

impl Folder {
    /// `library` is the shared library of `gpulog-capi`, as cargo built it.
    pub fn new(root: &Path, objects: &Path, library: &Path, nvcc: &Path) -> Result<Folder> {
        let sh = Shell::new()?;
        sh.change_dir(env!("CARGO_MANIFEST_DIR"));
        let installed = sh.create_dir(root.join("lib"))?.join(SONAME);
        cmd!(sh, "strip {library} -o {installed}").quiet().run()?;
        Ok(Folder {
            objects: sh.create_dir(objects)?,
            root: root.to_owned(),
            nvcc: on_path(nvcc).unwrap_or_default(),
            sh,
        })
    }

    /// The place of a file in the folder, with its parents made.
    pub fn path(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().context("a file needs a folder")?)?;
        Ok(path)
    }

    /// g++, clang++ or hipcc, with every warning an error.
    pub fn compiler(&self, name: &str) -> Cmd<'_> {
        cmd!(self.sh, "{name} -I../../cpp/include").args(STRICT).quiet()
    }

    /// nvcc likewise: machine code for sm_90, and PTX for every GPU that CUDA 13 knows.
    pub fn nvcc(&self) -> Cmd<'_> {
        self.nvcc_for("c++17")
    }

    /// The same for another standard. nvcc warns if it is told two.
    pub fn nvcc_for(&self, standard: &str) -> Cmd<'_> {
        let nvcc = &self.nvcc;
        cmd!(self.sh, "{nvcc} -I../../cpp/include -std={standard} -Werror=all-warnings")
            .args(["-Xcompiler=-Wall,-Wextra,-Werror,-fPIC", "-gencode=arch=compute_75,code=[compute_75,sm_90]"])
            .quiet()
    }

    /// The folder of nvcc's toolkit.
    pub fn toolkit(&self) -> Result<&Path> {
        self.nvcc.parent().and_then(Path::parent).context("nvcc is in no toolkit")
    }

    /// The last arguments of any compiler that links a program or a shared object with the library.
    pub fn linking(&self) -> Vec<String> {
        let folder = format!("-L{}", self.root.join("lib").display());
        [&folder, &format!("-l:{SONAME}"), "-Xlinker", "-rpath=$ORIGIN/../lib"].map(str::to_owned).into()
    }

    /// The `main` of every suite.
    pub fn harness(&self) -> Result<PathBuf> {
        let object = self.objects.join("main.o");
        self.compiler("g++").args(["-fPIC", "-c", "suites/main.cpp", "-o"]).arg(&object).run()?;
        Ok(object)
    }

    /// Builds the benchmark's programs in this subfolder.
    pub fn bench(&self, subfolder: &str) -> Result<()> {
        let program = self.path(&format!("{subfolder}/cpp-bench"))?;
        self.nvcc().args(["../../benches/cpp/unchanged.cu", "-o"]).arg(program.with_file_name("unchanged")).run()?;
        for (name, rdc) in [("euler", "-rdc=false"), ("euler-rdc", "-rdc=true")] {
            let euler = self.nvcc().args([rdc, "../../benches/cpp/euler.cu", "-o"]);
            euler.arg(program.with_file_name(name)).args(self.linking()).run()?;
        }
        Ok(self.nvcc().args(["../../benches/cpp/bench.cu", "-o"]).arg(program).args(self.linking()).run()?)
    }

    /// Compiles each source to its PTX, with NVRTC and the library's own text of the device header.
    fn nvrtc(&self, modules: &[(&str, PathBuf)]) -> Result<()> {
        let (tool, libraries) = (self.objects.join("nvrtc"), self.root.join("lib"));
        self.nvcc().args(["compile/nvrtc.cpp", "-lnvrtc", "-o"]).arg(&tool).args(self.linking()).run()?;
        // A toolkit keeps NVRTC in one of these, and need not have told the loader.
        let toolkit = self.toolkit()?;
        let search = env::join_paths([libraries, toolkit.join("lib64"), toolkit.join("lib")])?;
        for (source, ptx) in modules {
            cmd!(self.sh, "{tool} {source} {ptx}").env("LD_LIBRARY_PATH", &search).quiet().run()?;
        }
        Ok(())
    }

    /// Builds the suites that need an NVIDIA GPU, and returns them.
    pub fn gpu_suites(&self, harness: &Path) -> Result<Vec<PathBuf>> {
        self.nvrtc(&[
            ("suites/kernels.cuh", self.path("lib/cpp-nvrtc.ptx")?),
            ("suites/own_types.cuh", self.path("lib/cpp-types.ptx")?),
        ])?;
        let (suite, sources) = (self.path("tests/cpp")?, ["suites/scenarios.cu", "suites/gpu.cu", "suites/life.cu"]);
        self.nvcc().args(sources).arg(harness).arg("-o").arg(&suite).args(self.linking()).run()?;
        let driver = self.host_suite("cpp-driver", "g++", &["suites/driver.cpp"], harness)?;

        let thrust = self.path("tests/cpp-thrust")?;
        self.nvcc().arg("suites/thrust.cu").arg(harness).arg("-o").arg(&thrust).args(self.linking()).run()?;

        let units = self.objects.join("units.o");
        self.nvcc().args(["-c", "suites/units.cpp", "-o"]).arg(&units).run()?;
        let mains = [harness, &units];
        Ok(vec![
            suite,
            driver,
            thrust,
            self.units("cpp-units", "-rdc=false", mains)?,
            self.units("cpp-rdc", "-rdc=true", mains)?,
            self.debug_suite(harness)?,
            self.types_suite(harness)?,
        ])
    }

    /// It takes C++20 for `std::span`.
    fn types_suite(&self, harness: &Path) -> Result<PathBuf> {
        let suite = self.path("tests/cpp-types")?;
        self.nvcc_for("c++20").arg("suites/types.cu").arg(harness).arg("-o").arg(&suite).args(self.linking()).run()?;
        Ok(suite)
    }

    fn debug_suite(&self, harness: &Path) -> Result<PathBuf> {
        let suite = self.path("tests/cpp-debug")?;
        self.nvcc().args(["-G", "suites/debug.cu"]).arg(harness).arg("-o").arg(&suite).args(self.linking()).run()?;
        Ok(suite)
    }

    /// Builds a suite with g++ or clang++, from these sources and flags.
    pub fn host_suite(&self, name: &str, compiler: &str, arguments: &[&str], harness: &Path) -> Result<PathBuf> {
        let suite = self.path(&format!("tests/{name}"))?;
        let build = self.compiler(compiler).args([harness, "-o".as_ref(), &suite]).args(arguments);
        build.args(["-pthread", "-ldl"]).args(self.linking()).run()?;
        Ok(suite)
    }

    fn units(&self, suite: &str, rdc: &str, mains: [&Path; 2]) -> Result<PathBuf> {
        let unit = |name: &str| {
            self.nvcc().args([rdc, "suites/unit.cu", &format!("-DNAME=\"{name}\""), &format!("-DLAUNCH=launch_{name}")])
        };
        let [plain, unchecked] = ["plain.o", "unchecked.o"].map(|name| self.objects.join(name));
        unit("plain").args(["-c", "-o"]).arg(&plain).run()?;
        unit("unchecked").args(["-DGPULOG_NO_CHECKS", "-c", "-o"]).arg(&unchecked).run()?;
        // A library's author does not link gpulog: the program that loads it may or may not.
        let plugin = self.path(&format!("lib/{suite}-plugin.so"))?;
        unit("plugin").args(["-DGPULOG_FALLBACK_PRINTF", "-shared", "-o"]).arg(plugin).run()?;
        let program = self.path(&format!("tests/{suite}"))?;
        self.nvcc().arg(rdc).args(mains).args([plain, unchecked]).arg("-o").arg(&program).args(self.linking()).run()?;
        Ok(program)
    }
}
