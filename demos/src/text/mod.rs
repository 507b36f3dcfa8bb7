//! Text files. CSV and JSON differ mostly in how a step gives its fields.

mod columns;
mod csv;
mod json;
mod number;

use std::fs;
use std::path::Path;

use crate::error::ReadProblem;
use crate::limits;
use crate::load::Loader;
use crate::table::Format;

/// Reads a text file whose first bytes are `start`.
pub(crate) fn read(
    path: &Path,
    start: &[u8],
    origin: &str,
    loader: &mut Loader,
) -> Result<(), ReadProblem> {
    limits::FILE_BYTES.check(fs::metadata(path)?.len())?;
    let extension = path.extension().unwrap_or_default();
    let start = String::from_utf8_lossy(start);
    // The title of a CSV file may be in brackets too.
    let first_item = content(content(&start).trim_start_matches('['));
    let is_json =
        ["jsonl", "ndjson", "json"].iter().any(|json| extension.eq_ignore_ascii_case(json))
            || first_item.starts_with(['{', '['])
            || content(&start).starts_with("[[");
    if is_json {
        return json::read(path, origin, loader);
    }
    let mut columns = csv::read(path, loader)?;
    loader.add(&mut columns, Format::Csv, origin)
}

fn content(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim()
}

/// Makes text from a file safe and short for a message.
fn quoted(text: &str) -> String {
    const MOST: usize = 40;
    let shown: String = text.chars().take(MOST).collect();
    let cut = if shown.len() < text.len() { "..." } else { "" };
    format!("`{}{cut}`", shown.escape_debug().to_string().replace("\\\"", "\""))
}
