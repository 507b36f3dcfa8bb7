//! The promises made to users of release 5cfe955: their scripts and clusters keep working, and the
//! files that it stored open whole. `released_names.rs` holds the libraries to the same promise.

mod clusters;
mod commands;
mod files;

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::harness::Sandbox;

/// The release wrote everything in this folder, so none of it may be edited or made again.
const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/5cfe955");

/// Reads the record of the release's flags, JSON fields and answers.
fn known() -> Value {
    serde_json::from_slice(&fs::read(format!("{FIXTURES}/known.json")).unwrap()).unwrap()
}

/// Makes a sandbox that holds a copy of the release's files.
fn with_released_files() -> Sandbox {
    let sandbox = Sandbox::new();
    copy_folder(Path::new(FIXTURES), &sandbox.path(""));
    sandbox
}

fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let copy = to.join(entry.file_name());
        if entry.path().is_dir() {
            copy_folder(&entry.path(), &copy);
        } else {
            fs::write(copy, fs::read(entry.path()).unwrap()).unwrap();
        }
    }
}
