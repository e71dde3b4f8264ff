fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").as_deref() == Ok("linux") {
        // On old glibc, a thread that exits after the library was unloaded crashes in our thread-local destructors.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
