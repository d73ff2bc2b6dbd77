//! Crates written for one test.

use std::fs;
use std::path::{Path, PathBuf};

use gpulog_build::Kernels;

pub const PANIC_HANDLER: &str = "#[panic_handler] fn stop(_: &core::panic::PanicInfo) -> ! { loop {} }";

pub struct Project(pub PathBuf);

impl Project {
    /// An empty folder, whose path holds a space. It lies in the target folder, so that all tests share one `core`.
    pub fn new(name: &str) -> Self {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("build helper").join(name);
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        Self(folder)
    }

    /// One kernel crate, a workspace of its own.
    pub fn kernel_crate(name: &str, manifest: &str, source: &str) -> Self {
        let project = Self::new(name);
        project.package(".", name, &format!("[workspace]\n{manifest}"));
        project.write("src/lib.rs", source);
        project
    }

    pub fn package(&self, folder: &str, name: &str, rest: &str) {
        self.write(&format!("{folder}/Cargo.toml"), &format!("[package]\nname = '{name}'\nedition = '2024'\n{rest}"));
    }

    pub fn write(&self, file: &str, text: &str) {
        let path = self.0.join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Starts from the workspace's versions of all dependencies, which are downloaded and built already.
    pub fn lock_as_the_workspace(self) -> Self {
        fs::copy(checkout().join("Cargo.lock"), self.0.join("Cargo.lock")).unwrap();
        self
    }

    pub fn kernels(&self) -> Kernels {
        Kernels::new(&self.0).out_dir(self.0.join("out"))
    }
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}
