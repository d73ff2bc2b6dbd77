//! The options of a build.

use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::arch::Arch;
use crate::compile::{self, Settings};
use crate::package::Package;
use crate::switches::Switches;
use crate::{Error, MaxLevel, Panics, toolchain, undefined};

/// A builder that compiles a kernel crate to PTX. Set the options, and then call [`build`](Self::build).
#[derive(Clone, Debug)]
#[must_use = "nothing is built until `build` is called"]
pub struct Kernels {
    path: PathBuf,
    name: Option<String>,
    out_dir: Option<PathBuf>,
    arch: String,
    features: Vec<String>,
    default_features: bool,
    debug_assertions: bool,
    line_info: bool,
    allowed_undefined: Vec<String>,
    switches: Switches,
}

impl Kernels {
    /// Creates a builder for the kernel crate in the folder `path`. In a build script, a relative path starts at the
    /// folder of the script's package.
    pub fn new(path: impl AsRef<Path>) -> Self {
        Self {
            path: path.as_ref().to_owned(),
            name: None,
            out_dir: None,
            arch: "sm_70".to_owned(),
            features: Vec::new(),
            default_features: true,
            debug_assertions: env::var_os("CARGO_CFG_DEBUG_ASSERTIONS").is_some(),
            line_info: true,
            allowed_undefined: Vec::new(),
            switches: Switches {
                max_level: MaxLevel::default(),
                panics: Panics::default(),
                marks: true,
                quiet_copy: true,
            },
        }
    }

    /// Names the output file `<name>.ptx`, so that one script can build several variants. The default is the name of
    /// the kernel crate's library.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Writes the PTX into `folder` instead of `OUT_DIR`. This option is required outside a build script.
    pub fn out_dir(mut self, folder: impl AsRef<Path>) -> Self {
        self.out_dir = Some(folder.as_ref().to_owned());
        self
    }

    /// Sets the oldest GPU architecture that the PTX runs on, written as `sm_80` or `8.0`. The default is `sm_70`, the
    /// oldest architecture that gpulog supports.
    pub fn arch(mut self, arch: impl Into<String>) -> Self {
        self.arch = arch.into();
        self
    }

    /// Enables these features of the kernel crate, in addition to the features from earlier calls.
    pub fn features(mut self, features: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.features.extend(features.into_iter().map(|feature| feature.as_ref().to_owned()));
        self
    }

    /// Sets whether the kernel crate's default features are enabled. The default is `true`.
    pub fn default_features(mut self, on: bool) -> Self {
        self.default_features = on;
        self
    }

    /// Sets whether the kernels have debug assertions and overflow checks. By default they do if the host program has
    /// debug assertions. The kernels are optimized in either case.
    pub fn debug_assertions(mut self, on: bool) -> Self {
        self.debug_assertions = on;
        self
    }

    /// Sets whether the PTX records the Rust source line of each instruction. The default is `true`.
    ///
    /// Line information does not change the machine code. It includes the full path of each source file.
    pub fn line_info(mut self, on: bool) -> Self {
        self.line_info = on;
        self
    }

    /// Allows the PTX to use these symbols without defining them, for a program that links the PTX with other code.
    ///
    /// Any other undefined symbol fails the build, except the symbols that the driver supplies, such as `vprintf`.
    pub fn allow_undefined(mut self, symbols: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.allowed_undefined.extend(symbols.into_iter().map(|symbol| symbol.as_ref().to_owned()));
        self
    }

    /// Sets the most verbose level of message that is compiled in. By default all levels are compiled in.
    pub fn max_level(mut self, level: MaxLevel) -> Self {
        self.switches.max_level = level;
        self
    }

    /// Sets what a panic in a kernel reports. The default is [`Panics::Location`]. A crate with its own panic handler
    /// needs [`Panics::Off`].
    pub fn panics(mut self, panics: Panics) -> Self {
        self.switches.panics = panics;
        self
    }

    /// Sets whether `#[kernel]` records the kernel's name at each launch, so that errors can name their kernel. The
    /// default is `true`.
    pub fn marks(mut self, on: bool) -> Self {
        self.switches.marks = on;
        self
    }

    /// Builds the kernel crate, and returns the path of the PTX file.
    ///
    /// In a build script, this method also tells cargo which files to watch, and forwards the kernel crate's warnings.
    ///
    /// # Errors
    /// Fails if the architecture is unknown, the crate or `rust-src` is missing, or the crate does not compile. Also
    /// fails if the PTX uses an undefined symbol that is not allowed, or cannot be written.
    pub fn build(&self) -> Result<PathBuf, Error> {
        let mut settings = Settings {
            arch: Arch::parse(&self.arch)?,
            features: &self.features,
            default_features: self.default_features,
            debug_assertions: self.debug_assertions,
            line_info: self.line_info,
            switches: self.switches,
        };
        let package = Package::find(&self.path)?;
        let folder = self.folder()?;
        let path = folder.join(format!("{}.ptx", self.name.as_ref().unwrap_or(&package.library)));

        let script_target = env::var("CARGO_CFG_TARGET_ARCH").ok();
        if script_target.as_deref() == Some("nvptx64") {
            // The script belongs to the kernel crate itself, and runs inside the build that it started.
            return fs::write(&path, "").map_err(Error::io("write", &path)).map(|()| path);
        }

        toolchain::require_rust_src()?;
        let mut built = compile::compile(&package, &settings, &folder)?;
        if crate::switches::doubles_shared_memory(&built.ptx) {
            settings.switches.quiet_copy = false;
            built = compile::compile(&package, &settings, &folder)?;
        }
        undefined::check(&built.ptx, &self.allowed_undefined, &package.manifest)?;
        fs::write(&path, built.ptx).map_err(Error::io("write", &path))?;
        if script_target.is_some() {
            built.inputs.iter().for_each(|input| println!("cargo::rerun-if-changed={}", input.display()));
            built.warnings.trim_end().lines().for_each(|line| println!("cargo::warning={line}"));
        }
        Ok(path)
    }

    fn folder(&self) -> Result<PathBuf, Error> {
        let folder = self.out_dir.clone().or_else(|| env::var_os("OUT_DIR").map(PathBuf::from));
        let folder = folder.ok_or_else(|| Error::new("OUT_DIR is not set. Outside a build script, call `out_dir`."))?;
        fs::create_dir_all(&folder).and_then(|()| folder.canonicalize()).map_err(Error::io("create", &folder))
    }
}
