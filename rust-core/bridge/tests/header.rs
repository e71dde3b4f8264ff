//! Keeps the checked-in C header in step with the code.

use std::fs;
use std::path::Path;

#[test]
fn the_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let bindings = cbindgen::Builder::new().with_config(config).with_src(root.join("src/c_api.rs")).generate().unwrap();
    let mut current = Vec::new();
    bindings.write(&mut current);

    let header = root.join("include/flume_clickhouse.h");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        fs::write(&header, &current).unwrap();
    }
    assert!(fs::read(&header).unwrap() == current, "{} is stale: run `make header`", header.display());
}
