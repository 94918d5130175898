//! What docs/architecture.md says of `src/`: the order of its modules, and its example.

use std::fs;
use std::path::Path;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// From the top down.
fn modules() -> Vec<String> {
    let main = read("src/main.rs");
    let names = main
        .lines()
        .filter_map(|line| line.strip_prefix("mod ")?.strip_suffix(';'));
    names.map(String::from).collect()
}

fn sources(path: &Path) -> Vec<(String, String)> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) => {
            let file = path.with_extension("rs");
            let text = fs::read_to_string(&file).ok();
            text.map(|text| (file.display().to_string(), text))
                .into_iter()
                .collect()
        }
    }
}

#[test]
fn each_module_imports_only_from_those_below_it() {
    let modules = modules();
    for (row, module) in modules.iter().enumerate() {
        let files = sources(
            &Path::new(env!("CARGO_MANIFEST_DIR"))
                .join("src")
                .join(module),
        );
        assert!(!files.is_empty(), "{module} has no source");
        for (file, text) in files {
            assert!(
                !text.contains("crate::{"),
                "{file}: give each module a `use` of its own"
            );
            for above in &modules[..row] {
                let names_it = |rest: &str| rest.split([':', ';', ' ']).next() == Some(above);
                assert!(
                    !text.split("crate::").skip(1).any(names_it),
                    "{file} imports {above}"
                );
            }
        }
    }
}

#[test]
fn the_documented_order_is_that_of_main() {
    let page = read("docs/architecture.md");
    let table = page
        .lines()
        .skip_while(|line| !line.starts_with("| `src/`"))
        .skip(2);
    let cells = table.map_while(|row| row.split('|').nth(1));
    let names = cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    let documented: Vec<_> = names
        .filter_map(|name| name.split(['/', '.']).next())
        .collect();
    assert_eq!(documented, modules());
}

#[test]
fn the_documented_example_is_the_real_code() {
    let source = read("src/knob/kinds/read_ahead.rs") + &read("src/tuners/devices.rs");
    let source: String = source.split_whitespace().collect();
    let page = read("docs/architecture.md");
    let blocks: Vec<&str> = page.split("```rust").skip(1).collect();
    assert!(!blocks.is_empty(), "the page has no example");
    for block in blocks {
        let (code, _) = block.split_once("```").unwrap();
        let words: String = code.split_whitespace().collect();
        assert!(source.contains(&words), "the source has changed:{code}");
    }
}
