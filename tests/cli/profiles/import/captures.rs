//! NVIDIA's own TuneD profiles, which are not part of this repository.
//!
//! Run them with `DGX_TUNE_CAPTURES=FOLDER cargo test --test cli captures -- --ignored`.

use std::path::PathBuf;
use std::{env, fs};

use super::Import;
use crate::harness::workstation;

#[test]
#[ignore = "needs DGX_TUNE_CAPTURES"]
fn nvidias_profiles_import_whole_apart_from_scripts_dead_keys_and_computed_values() {
    let captures = env::var_os("DGX_TUNE_CAPTURES").expect("DGX_TUNE_CAPTURES names the captures");
    let captures = fs::canonicalize(PathBuf::from(captures)).unwrap();
    let machine = workstation("");
    machine.outside.link("tuned", captures.join("tuned"));
    for (name, count, left_out) in [
        ("base", 7, vec![]),
        ("acs-disable", 8, vec![]),
        ("h100-performance", 10, vec![]),
        ("h100-multiNodeTraining", 20, vec![]),
        (
            "h100-inference",
            13,
            vec!["7 computed", "15 dead_key", "16 dead_key"],
        ),
        ("gb200-performance", 19, vec!["29 script"]),
    ] {
        let import = Import::of(&machine, &format!("tuned/nvidia-{name}"));
        let found = import.left_out();
        let kinds: Vec<&str> = found.iter().filter_map(|it| it.split(':').next()).collect();
        // Each has the base profile, which gives ib_umad an option that it does not have.
        let left_out = [vec!["11 dead_key"], left_out].concat();
        assert_eq!(kinds, left_out, "{}", import.toml());
        assert_eq!(import.settings.len(), count, "{}", import.toml());
    }
}
