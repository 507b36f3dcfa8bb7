//! Recognises what is not read, and says how to convert it.

use std::path::Path;

use crate::conversion_scripts as scripts;
use crate::error::ReadProblem;

const ZARR_MARKERS: [&str; 4] = [".zgroup", ".zarray", "zarr.json", ".zattrs"];
const EXPORT: &str = "Export the observations and actions, a row for each step, to NPZ or CSV";

pub(crate) fn folder(path: &Path) -> Option<ReadProblem> {
    if ZARR_MARKERS.iter().any(|marker| path.join(marker).exists()) {
        return Some(converted_by("a Zarr store", scripts::zarr(path)));
    }
    let is_tfds =
        ["dataset_info.json", "features.json"].iter().all(|name| path.join(name).exists());
    is_tfds.then(|| converted_by("a TensorFlow dataset", scripts::rlds(path)))
}

/// Recognises a file by its name or its first bytes.
pub(crate) fn file(path: &Path, start: &[u8]) -> Option<ReadProblem> {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let has_extension = |known: &[&str]| known.iter().any(|known| name.ends_with(known));
    let (what, remedy) = match start {
        [0x1f, 0x8b, ..] => ("a gzip file", "Unpack it with `gunzip` or `tar -xf`"),
        _ if start.starts_with(b"MATLAB") => ("a MATLAB file", EXPORT),
        _ if start.starts_with(b"#ROSBAG") || start.starts_with(b"\x89MCAP") => {
            ("a ROS bag", EXPORT)
        }
        _ if start.starts_with(b"SQLite format") => ("an SQLite database or a ROS 2 bag", EXPORT),
        _ if has_extension(&[".mp4", ".avi", ".mkv", ".mov", ".webm"]) => (
            "a video",
            "Decode its frames, as `imageio.v3.imread` does, and save them as `observations` with \
             `numpy.savez`, beside any `actions`",
        ),
        _ if name.contains(".tfrecord") => {
            let folder = path.parent().unwrap_or(path);
            return Some(converted_by("part of a TensorFlow dataset", scripts::rlds(folder)));
        }
        _ => return None,
    };
    Some(ReadProblem::Foreign { what, remedy: remedy.to_owned() })
}

/// Describes a zip archive with these entries, none of which is a NumPy array.
pub(crate) fn zip(path: &Path, entries: &[&str]) -> ReadProblem {
    let has = |ending: &str| entries.iter().any(|entry| entry.ends_with(ending));
    let (what, remedy) = if ZARR_MARKERS.into_iter().any(has) {
        let script = scripts::zarr(&path.with_extension(""));
        ("a zipped Zarr store", format!("Unzip it. {}", in_python(&script)))
    } else if has("data.pkl") {
        ("a PyTorch file", "If you trust it, load it and save its arrays with `numpy.savez`".into())
    } else if has("workbook.xml") || has("content.xml") {
        ("a spreadsheet", "Save the sheet as CSV".into())
    } else {
        ("a zip archive without NumPy arrays", "Unzip it, and name the folder".into())
    };
    ReadProblem::Foreign { what, remedy }
}

pub(crate) fn converted_by(what: &'static str, script: String) -> ReadProblem {
    ReadProblem::Foreign { what, remedy: in_python(&script) }
}

pub(crate) fn in_python(script: &str) -> String {
    format!("Convert it in Python and use converted.npz:\n\n{script}")
}
