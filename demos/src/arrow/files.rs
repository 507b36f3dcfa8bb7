//! Reads Parquet and Arrow files in batches of rows.

use std::fs::File;
use std::io::{BufReader, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Compression;

use super::pieces::Pieces;
use crate::error::{ReadProblem, damaged_file};
use crate::limits;

/// Batches of rows, each of which is read only when it is asked for.
pub(super) type Batches<'a> = Box<dyn Iterator<Item = Result<RecordBatch, ReadProblem>> + 'a>;

/// A table that can be read again for each of its columns.
pub(super) trait Stored {
    fn rows(&self) -> usize;

    /// Reads the column at `root`, or all of them. An Arrow file has batches of its own size.
    fn batches(
        &self,
        root: Option<usize>,
        rows_at_once: usize,
    ) -> Result<Batches<'static>, ReadProblem>;
}

/// A Parquet file whose footer has been read.
pub(super) struct Parquet {
    file: File,
    metadata: ArrowReaderMetadata,
}

impl Parquet {
    pub(super) fn open(path: &Path) -> Result<Self, ReadProblem> {
        let file = File::open(path)?;
        // Without Arrow's own schema, categories are plain text and all lists are of one kind.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let metadata = ArrowReaderMetadata::load(&file, options).map_err(damaged_file)?;
        let groups = metadata.metadata().row_groups();
        let chunks = groups.iter().flat_map(|group| group.columns());
        let is_unread = |codec| matches!(codec, Compression::BROTLI(_) | Compression::LZO);
        if chunks.clone().any(|chunk| is_unread(chunk.compression())) {
            return Err(ReadProblem::Foreign {
                what: "Parquet that is compressed by Brotli or LZO",
                remedy: "Save it again with `compression=\"zstd\"`".to_owned(),
            });
        }
        // One stored run can stand for any number of values.
        let values = chunks.map(|chunk| chunk.num_values().unsigned_abs());
        limits::VALUES.check(values.fold(0, u64::saturating_add))?;
        Ok(Self { file, metadata })
    }
}

impl Stored for Parquet {
    fn rows(&self) -> usize {
        self.metadata.metadata().file_metadata().num_rows().unsigned_abs() as usize
    }

    fn batches(
        &self,
        root: Option<usize>,
        rows_at_once: usize,
    ) -> Result<Batches<'static>, ReadProblem> {
        let file = self.file.try_clone()?;
        let builder =
            ParquetRecordBatchReaderBuilder::new_with_metadata(file, self.metadata.clone());
        let only = |root| ProjectionMask::roots(builder.parquet_schema(), [root]);
        let mask = root.map_or_else(ProjectionMask::all, only);
        let builder = builder.with_projection(mask).with_batch_size(rows_at_once);
        Ok(Box::new(
            builder.build().map_err(damaged_file)?.map(|batch| batch.map_err(damaged_file)),
        ))
    }
}

/// Arrow files whose rows have been counted.
pub(super) struct Ipc {
    paths: Vec<PathBuf>,
    rows: usize,
}

impl Ipc {
    pub(super) fn count(paths: &[PathBuf], first: &RecordBatch) -> Result<Self, ReadProblem> {
        let mut rows = 0;
        for batch in ipc_batches(paths, None) {
            let batch = batch?;
            if batch.schema().fields() != first.schema().fields() {
                return Err(damaged_file("its files have different columns"));
            }
            rows += batch.num_rows();
            limits::STEPS.check(rows as u64)?;
        }
        Ok(Self { paths: paths.to_vec(), rows })
    }
}

impl Stored for Ipc {
    fn rows(&self) -> usize {
        self.rows
    }

    fn batches(&self, root: Option<usize>, _: usize) -> Result<Batches<'static>, ReadProblem> {
        Ok(ipc_batches(&self.paths, root))
    }
}

/// Reads Arrow files in turn: the column at `root`, or all of them.
pub(super) fn ipc_batches(paths: &[PathBuf], root: Option<usize>) -> Batches<'static> {
    let paths = Vec::from(paths);
    Box::new(paths.into_iter().flat_map(move |path| {
        file_batches(&path, root).unwrap_or_else(|error| Box::new([Err(error)].into_iter()))
    }))
}

/// Whether one column of the file can be read without the cost of the others.
pub(super) fn has_heavy_rows(path: &Path) -> Result<bool, ReadProblem> {
    Ok(heavy_rows(path)?.is_some())
}

fn heavy_rows(path: &Path) -> Result<Option<Pieces>, ReadProblem> {
    let mut file = open_stream(path)?;
    let schema = StreamReader::try_new(&mut file, None).map_err(damaged_file)?.schema();
    Pieces::if_heavy(file, &schema).map_err(damaged_file)
}

fn file_batches(path: &Path, root: Option<usize>) -> Result<Batches<'static>, ReadProblem> {
    if let Some(pieces) = heavy_rows(path)? {
        return Ok(Box::new(pieces.read(root).map(|piece| piece.map_err(damaged_file))));
    }
    let only = root.map(|root| vec![root]);
    let file = BufReader::new(open_stream(path)?);
    let reader = StreamReader::try_new(file, only).map_err(damaged_file)?;
    let batches = reader.map(|batch| batch.map_err(damaged_file));
    Ok(Box::new(batches.filter(|batch| !batch.as_ref().is_ok_and(|rows| rows.num_rows() == 0))))
}

/// A file is read as the stream that follows its signature, because the library's reader of files
/// trusts the lengths in the footer.
fn open_stream(path: &Path) -> Result<File, ReadProblem> {
    let mut file = File::open(path)?;
    limits::FILE_BYTES.check(file.metadata()?.len())?;
    let mut signature = [0; 8];
    file.read_exact(&mut signature).map_err(damaged_file)?;
    let mut word = signature;
    // Some writers pad the signature with zeros to 64 bytes.
    while signature.starts_with(b"ARROW1") && (word == signature || word == [0; 8]) {
        file.read_exact(&mut word).map_err(damaged_file)?;
    }
    file.seek(SeekFrom::Current(-8))?;
    Ok(file)
}
