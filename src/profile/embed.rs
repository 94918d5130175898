//! The build script: lists profiles/*.toml, so that a new platform is only a new file.

use std::fmt::Write;
use std::path::Path;
use std::{env, error, fs};

fn main() -> Result<(), Box<dyn error::Error>> {
    println!("cargo::rerun-if-changed=profiles");
    let mut paths = vec![];
    for entry in fs::read_dir("profiles")? {
        paths.push(entry?.path());
    }
    paths.sort();
    let mut list = String::new();
    for name in paths.iter().filter_map(|path| profile_name(path)) {
        let path = format!(r#"concat!(env!("CARGO_MANIFEST_DIR"), "/profiles/{name}.toml")"#);
        writeln!(list, r#"("{name}", include_str!({path})),"#)?;
    }
    let output = Path::new(&env::var("OUT_DIR")?).join("profiles.rs");
    fs::write(output, format!("&[{list}]"))?;
    Ok(())
}

fn profile_name(path: &Path) -> Option<&str> {
    path.file_name()?.to_str()?.strip_suffix(".toml")
}
