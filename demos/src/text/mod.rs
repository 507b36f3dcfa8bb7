//! Text with a line per step. CSV and JSON Lines differ only in how a line gives its fields.

mod columns;
mod csv;
mod json_lines;
mod number;

use std::fs;
use std::path::Path;

use crate::error::ReadProblem;
use crate::limits::{self, Usage};
use crate::table::Format;
use columns::Columns;

/// Reads a text file. `start` is the file's first bytes, and `usage` what earlier files took.
pub(crate) fn read(
    path: &Path,
    start: &[u8],
    usage: Usage,
) -> Result<(Columns, Format), ReadProblem> {
    limits::FILE_BYTES.check(fs::metadata(path)?.len())?;
    let extension = path.extension().unwrap_or_default();
    let is_json =
        ["jsonl", "ndjson", "json"].iter().any(|json| extension.eq_ignore_ascii_case(json))
            || content(&String::from_utf8_lossy(start)).starts_with('{');
    if is_json {
        Ok((json_lines::read(path, usage)?, Format::JsonLines))
    } else {
        Ok((csv::read(path, usage)?, Format::Csv))
    }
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
