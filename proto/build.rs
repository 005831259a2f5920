//! Compiles every `.proto` file under `ysearch/<package>/`, with no need for protoc.

use std::{error::Error, fs};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=ysearch");
    let mut files = Vec::new();
    for package in fs::read_dir("ysearch")? {
        for file in fs::read_dir(package?.path())? {
            files.push(file?.path());
        }
    }
    files.sort();
    tonic_prost_build::configure().bytes(".").compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
