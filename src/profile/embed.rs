//! The build script: lists profiles/*.toml, so that a new platform is only a new file.

use std::fmt::Write;
use std::path::Path;
use std::{env, error, fs};

fn main() -> Result<(), Box<dyn error::Error>> {
    println!("cargo::rerun-if-changed=profiles");
    let mut paths: Vec<_> = fs::read_dir("profiles")?
        .map(|entry| Ok(entry?.path()))
        .collect::<std::io::Result<_>>()?;
    paths.sort();
    let mut list = String::new();
    for name in paths
        .iter()
        .filter_map(|path| path.file_name()?.to_str()?.strip_suffix(".toml"))
    {
        writeln!(
            list,
            r#"("{name}", include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/profiles/{name}.toml"))),"#
        )?;
    }
    Ok(fs::write(
        Path::new(&env::var("OUT_DIR")?).join("profiles.rs"),
        format!("&[{list}]"),
    )?)
}
