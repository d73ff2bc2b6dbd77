//! Writes a call whose format, which must be a literal, is too long to keep in the source.

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let call = format!("gpulog::dprint!(\"{}{{}}\", 7)", "0123456789".repeat(1000));
    std::fs::write(std::env::var("OUT_DIR").expect("cargo sets it") + "/long_format.rs", call)
}
