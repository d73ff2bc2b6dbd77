//! Names the shared library as it is installed, and keeps it loaded: its threads may outlive a `dlclose`.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{},-z,nodelete", gpulog_headers::SONAME);
}
