//! CSV with a header, as programs and spreadsheets save it.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufReader, Read};
use std::path::Path;

use csv::{ByteRecord, Reader, ReaderBuilder};

use super::columns::{Columns, Record};
use super::number::Numbers;
use super::quoted;
use crate::array::Values;
use crate::error::ReadProblem;
use crate::limits;
use crate::load::Loader;
use crate::names::{self, Mapping};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How far down a title and the like may push the header.
const HEADER_ROWS: usize = 100;
/// NumPy and PyTorch print these before their numbers.
const PYTHON_NAMES: [&str; 4] = ["np.", "array(", "Array(", "tensor("];

pub(super) fn read(path: &Path, loader: &Loader) -> Result<Columns, ReadProblem> {
    let header = find_header(path, loader.mapping)?;
    let names: Vec<_> = header.cells.iter().map(column_name).collect();
    let width = names.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1);
    let mut columns = Columns::new(names, |_| true, loader.mapping)?;

    let mut rows = Rows::open(path, header.separator)?;
    let mut line = Line { cells: ByteRecord::new(), numbers: Numbers::default() };
    for _ in 0..=header.row {
        rows.next(&mut line.cells)?;
    }
    let mut ambiguous_at = None;
    while rows.next(&mut line.cells)? {
        let is_filled = |&field: &usize| !line.cell(field).is_empty();
        let Some(last) = (0..line.cells.len()).rev().find(is_filled) else {
            continue;
        };
        // Files that were joined repeat their header.
        if line.cells == header.cells {
            continue;
        }
        let found = if last < width { line.cells.len().min(width) } else { last + 1 };
        let pushed = if found == width {
            columns.push(&mut line)
        } else {
            let start = quoted(&line.cell(0));
            Err(format!(
                "the header has {width} fields, but this line, which starts with {start}, has \
                 {found}. Every line below it must be a step, and a number with a comma needs quotes"
            ))
        };
        if let Err(problem) = pushed {
            return Err(at_line(path, rows.end(), problem));
        }
        if ambiguous_at.is_none() && line.numbers.ambiguity().is_some() {
            ambiguous_at = Some(rows.end());
        }
        columns.check_limits(loader.usage)?;
    }
    match ambiguous_at.zip(line.numbers.ambiguity()) {
        Some((end, problem)) => Err(at_line(path, end, problem)),
        None => Ok(columns),
    }
}

/// The header row, and the separator that it implies.
struct Header {
    separator: u8,
    row: usize,
    cells: ByteRecord,
}

/// Finds the row and separator that give the most names with a role.
fn find_header(path: &Path, mapping: &Mapping) -> Result<Header, ReadProblem> {
    let mut best = None;
    let mut most = 0;
    for separator in SEPARATORS {
        let mut rows = Rows::open(path, separator)?;
        let mut cells = ByteRecord::new();
        for row in 0..HEADER_ROWS {
            // With the wrong separator a quote may never close. The real pass reports faults.
            if !rows.next(&mut cells).unwrap_or(false) {
                break;
            }
            let may_be_name = |cell: &&[u8]| cell.iter().any(u8::is_ascii_alphabetic);
            let names = cells.iter().filter(may_be_name).map(column_name);
            let known = names.map(|name| names::familiarity(&name, mapping)).sum();
            if known > most {
                best = Some(Header { separator, row, cells: cells.clone() });
                most = known;
            }
        }
    }
    best.ok_or(ReadProblem::NoHeader(HEADER_ROWS))
}

/// `numpy.savetxt` writes the header as a comment.
fn column_name(cell: &[u8]) -> String {
    text(cell).trim_start_matches('#').trim().to_owned()
}

/// Reads records, each within the limit of a line.
struct Rows(Reader<io::Take<File>>);

impl Rows {
    fn open(path: &Path, separator: u8) -> io::Result<Self> {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true);
        Ok(Self(builder.from_reader(File::open(path)?.take(0))))
    }

    fn next(&mut self, cells: &mut ByteRecord) -> Result<bool, ReadProblem> {
        let allowed = limits::LINE_BYTES.most + 1;
        self.0.get_mut().set_limit(allowed);
        let more = self.0.read_byte_record(cells).map_err(io::Error::from)?;
        limits::LINE_BYTES.check(allowed - self.0.get_ref().limit())?;
        Ok(more)
    }

    /// Returns the offset after the last record read.
    fn end(&self) -> u64 {
        self.0.position().byte()
    }
}

/// Counts the lines before `end`, as the parser's own count is off with some line ends.
fn at_line(path: &Path, end: u64, problem: String) -> ReadProblem {
    let count = || {
        let mut line = 1;
        let mut previous = 0;
        for byte in BufReader::new(File::open(path)?.take(end.saturating_sub(1))).bytes() {
            let byte = byte?;
            line += u64::from(byte == b'\r' || (byte == b'\n' && previous != b'\r'));
            previous = byte;
        }
        Ok(line)
    };
    count().map_or_else(ReadProblem::Unopenable, |line| ReadProblem::Line { line, problem })
}

/// The parser keeps the quotes of a cell that starts with a space.
fn text(cell: &[u8]) -> Cow<'_, str> {
    let cell = cell.trim_ascii();
    let unquoted = cell.strip_prefix(b"\"").and_then(|cell| cell.strip_suffix(b"\""));
    String::from_utf8_lossy(unquoted.unwrap_or(cell))
}

/// One row of cells, read as a [`Record`].
struct Line {
    cells: ByteRecord,
    numbers: Numbers,
}

impl Line {
    fn cell(&self, field: usize) -> Cow<'_, str> {
        text(&self.cells[field])
    }
}

impl Record for Line {
    fn numbers(&mut self, field: usize, values: &mut Values) -> Result<Vec<usize>, String> {
        let cell = text(&self.cells[field]);
        let is_list = cell.contains('[') || (cell.starts_with('(') && cell.contains(", "));
        if !is_list && !PYTHON_NAMES.iter().any(|name| cell.starts_with(name)) {
            values.push(self.numbers.parse(&cell)?);
            return Ok(Vec::new());
        }
        let before = values.len();
        for item in printed_numbers(&cell) {
            values.push(self.numbers.parse(item)?);
        }
        let count = values.len() - before;
        Ok(if is_list || count != 1 { vec![count] } else { Vec::new() })
    }

    fn is_blank(&self, field: usize) -> bool {
        let cell = self.cell(field);
        cell.is_empty() || cell.eq_ignore_ascii_case("nan") || cell == "None"
    }

    fn is_prose(&self, field: usize) -> bool {
        let cell = self.cell(field);
        let is_number =
            |item: &str| item.parse::<f64>().is_ok() || Numbers::default().parse(item).is_ok();
        cell.starts_with(char::is_alphabetic) && !printed_numbers(&cell).all(is_number)
    }

    fn text(&self, field: usize) -> Result<Cow<'_, str>, String> {
        Some(self.cell(field)).filter(|cell| !cell.is_empty()).ok_or_else(|| "is empty".to_owned())
    }
}

/// Returns the numbers in a list, a tuple, an array or a tensor, which pandas writes as Python
/// prints it.
fn printed_numbers(cell: &str) -> impl Iterator<Item = &str> {
    let is_mark = |letter: char| letter.is_whitespace() || "[](),".contains(letter);
    let is_call =
        |word: &str| word.ends_with('(') && PYTHON_NAMES.iter().any(|name| word.starts_with(name));
    let words =
        cell.split_inclusive(is_mark).filter(move |word| !is_call(word) && !word.contains('='));
    let bare = words.map(move |word| word.trim_end_matches(is_mark).trim_start_matches("np."));
    bare.map(|word| word.trim_end_matches('_')).filter(|word| !word.is_empty())
}
