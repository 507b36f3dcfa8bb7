//! Reads an Arrow file of heavy rows, such as pictures, a few rows at a time.
//!
//! The library reads a batch whole, and most writers put all the rows in one. Here each buffer of a
//! batch has its own place in the file, and its own decompressor.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::iter::from_fn;
use std::rc::Rc;
use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, make_array};
use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer};
use arrow_data::ArrayData;
use arrow_ipc::{CompressionType, FieldNode};
use arrow_schema::{ArrowError, DataType, FieldRef, Schema};

type Result<T> = std::result::Result<T, ArrowError>;
type Bytes = Box<dyn Read>;

/// A row is heavy if one array has this many bytes or values for it.
const HEAVY_ROW: u64 = 1 << 10;
/// A piece holds about this many bytes or values of its largest array, or one row.
const PIECE: u64 = 1 << 20;
/// This word comes before a message's length, in files from Arrow 0.15 on.
const CONTINUATION: i32 = -1;
/// In place of a compressed buffer's size, this says that it is stored as it is.
const UNCOMPRESSED: i64 = -1;

/// The batches of a file, from some message on.
pub(super) struct Pieces {
    file: Rc<RefCell<File>>,
    position: u64,
    fields: Vec<FieldRef>,
}

/// What a batch's message lists, in the order of its fields, depth first.
struct Body {
    rows: u64,
    /// The most bytes or values that one of its arrays has.
    size: u64,
    nodes: std::vec::IntoIter<FieldNode>,
    buffers: std::vec::IntoIter<Span>,
    codec: Option<CompressionType>,
}

/// The unread bytes of one buffer.
struct Span {
    file: Rc<RefCell<File>>,
    start: u64,
    length: u64,
}

/// A decompressor, which must give as many bytes as its buffer states.
struct Inflated {
    decoder: Bytes,
    left: u64,
}

/// The unread rows of one array.
struct Rows {
    data_type: DataType,
    length: usize,
    /// A bit for each row takes little room, so these and `flags` are read whole.
    nulls: Option<BooleanBuffer>,
    flags: Option<BooleanBuffer>,
    offsets: Option<Offsets>,
    values: Option<Bytes>,
    children: Vec<Self>,
    taken: usize,
}

struct Offsets {
    bytes: Bytes,
    width: usize,
    /// The offset at which the items of the rows so far end.
    end: Option<i64>,
}

impl Pieces {
    /// `file` must stand just after its schema. Returns `None` if its rows are light, or if a column
    /// is of a type that only the library reads.
    pub(super) fn if_heavy(mut file: File, schema: &Schema) -> Result<Option<Self>> {
        if !schema.fields().iter().all(|field| children(field.data_type()).is_some()) {
            return Ok(None);
        }
        let position = file.stream_position()?;
        let file = Rc::new(RefCell::new(file));
        let mut pieces = Self { file, position, fields: schema.fields().to_vec() };
        let is_heavy = pieces.next_body()?.is_some_and(|body| body.row_size() >= HEAVY_ROW);
        Ok(is_heavy.then_some(Self { position, ..pieces }))
    }

    /// Reads the column at `root`, or all of them.
    pub(super) fn read(mut self, root: Option<usize>) -> impl Iterator<Item = Result<RecordBatch>> {
        let is_wanted = move |index: usize| root.is_none_or(|root| root == index);
        let fields = self.fields.iter().enumerate().filter(|(index, _)| is_wanted(*index));
        let schema = Arc::new(Schema::new(Vec::from_iter(fields.map(|(_, field)| field.clone()))));
        let mut columns: Vec<Rows> = Vec::new();
        let [mut rows_left, mut rows_at_once] = [0; 2];
        let mut next_piece = move || {
            while rows_left == 0 {
                columns.drain(..).try_for_each(Rows::finish)?;
                let Some(mut body) = self.next_body()? else { return Ok(None) };
                [rows_left, rows_at_once] = [body.rows, PIECE.div_ceil(body.row_size().max(1))];
                for (index, field) in self.fields.iter().enumerate() {
                    match is_wanted(index) {
                        true => columns.push(body.open(field.data_type())?),
                        false => body.skip(field.data_type()),
                    }
                }
                if columns.iter().any(|column| column.length as u64 != body.rows) {
                    return Err(damaged("a column and its batch differ in length"));
                }
            }
            let count = rows_left.min(rows_at_once);
            rows_left -= count;
            let arrays = columns.iter_mut().map(|rows| rows.take(count as usize).map(make_array));
            let arrays = arrays.collect::<Result<Vec<ArrayRef>>>()?;
            RecordBatch::try_new(schema.clone(), arrays).map(Some)
        };
        from_fn(move || next_piece().transpose())
    }

    fn next_body(&mut self) -> Result<Option<Body>> {
        let mut rest = self.span(self.position, u64::MAX);
        let mut length = CONTINUATION;
        while length == CONTINUATION {
            let mut word = Vec::new();
            rest.by_ref().take(4).read_to_end(&mut word)?;
            // A stream may end without its marker.
            length = if word.is_empty() { 0 } else { integer(&exactly(&mut &word[..], 4)?) as i32 };
        }
        if length == 0 {
            return Ok(None);
        }
        let header = exactly(&mut rest, count(length.into())?)?;
        let message = arrow_ipc::root_as_message(&header).map_err(damaged)?;
        let batch =
            message.header_as_record_batch().ok_or_else(|| damaged("a batch is missing"))?;
        let bytes = count(message.bodyLength())? as u64;
        self.position = rest.start.saturating_add(bytes);
        let nodes = Vec::from_iter(batch.nodes().into_iter().flatten().copied());
        let spans = batch.buffers().into_iter().flatten().map(|buffer| {
            let offset = count(buffer.offset())? as u64;
            let length = count(buffer.length())? as u64;
            if offset + length > bytes {
                return Err(damaged("a buffer lies outside its batch"));
            }
            Ok(self.span(rest.start.saturating_add(offset), length))
        });
        let spans = spans.collect::<Result<Vec<_>>>()?;
        let values = nodes.iter().map(|node| node.length().unsigned_abs());
        Ok(Some(Body {
            rows: count(batch.length())? as u64,
            size: values.chain(spans.iter().map(|span| span.length)).max().unwrap_or(0),
            buffers: spans.into_iter(),
            nodes: nodes.into_iter(),
            codec: batch.compression().map(|compression| compression.codec()),
        }))
    }

    fn span(&self, start: u64, length: u64) -> Span {
        Span { file: self.file.clone(), start, length }
    }
}

impl Body {
    fn row_size(&self) -> u64 {
        self.size / self.rows.max(1)
    }

    /// Takes the nodes and buffers of the next array.
    fn open(&mut self, data_type: &DataType) -> Result<Rows> {
        let node = self.nodes.next().ok_or_else(|| damaged("an array is missing"))?;
        let length = count(node.length())?;
        let bits = |mut bytes: Bytes| -> Result<_> {
            let bits = exactly(&mut bytes, length.div_ceil(8))?;
            drain(bytes)?;
            Ok(BooleanBuffer::new(bits.into(), 0, length))
        };
        let validity = self.next_buffer()?;
        let offsets = offset_width(data_type)
            .map(|width| self.next_buffer().map(|bytes| Offsets { bytes, width, end: None }))
            .transpose()?;
        let mut values = (!data_type.is_nested()).then(|| self.next_buffer()).transpose()?;
        let children = children(data_type).unwrap_or_default();
        Ok(Rows {
            data_type: data_type.clone(),
            length,
            nulls: (node.null_count() > 0).then(|| bits(validity)).transpose()?,
            flags: values.take_if(|_| *data_type == DataType::Boolean).map(bits).transpose()?,
            offsets,
            values,
            children: children.into_iter().map(|child| self.open(child)).collect::<Result<_>>()?,
            taken: 0,
        })
    }

    /// Passes over the nodes and buffers that [`Self::open`] would take.
    fn skip(&mut self, data_type: &DataType) {
        let has_offsets = offset_width(data_type).is_some();
        self.nodes.next();
        self.buffers.nth(usize::from(has_offsets) + usize::from(!data_type.is_nested()));
        children(data_type).into_iter().flatten().for_each(|child| self.skip(child));
    }

    fn next_buffer(&mut self) -> Result<Bytes> {
        let mut span = self.buffers.next().ok_or_else(|| damaged("a buffer is missing"))?;
        let Some(codec) = self.codec.filter(|_| span.length > 0) else { return Ok(Box::new(span)) };
        let size = integer(&exactly(&mut span, 8)?);
        let decoder: Bytes = match codec {
            _ if size == UNCOMPRESSED => return Ok(Box::new(span)),
            CompressionType::ZSTD => Box::new(zstd::Decoder::new(span)?),
            _ => Box::new(lz4_flex::frame::FrameDecoder::new(span)),
        };
        Ok(Box::new(Inflated { decoder, left: count(size)? as u64 }))
    }
}

impl Rows {
    fn take(&mut self, rows: usize) -> Result<ArrayData> {
        let start = self.taken;
        self.taken = start.saturating_add(rows);
        if self.taken > self.length {
            return Err(damaged("an array is too short"));
        }
        let nulls = self.nulls.as_ref().map(|bits| NullBuffer::new(bits.slice(start, rows)));
        let mut buffers =
            Vec::from_iter(self.flags.as_ref().map(|flags| flags.slice(start, rows).sliced()));
        let each = match self.data_type {
            DataType::FixedSizeList(_, length) => count(length.into())?,
            ref other => other.primitive_width().unwrap_or(1),
        };
        let [mut skipped, mut items] = [0, rows.saturating_mul(each)];
        if let Some(offsets) = &mut self.offsets {
            let buffer;
            (buffer, [skipped, items]) = offsets.take(rows)?;
            buffers.push(buffer);
        }
        if let Some(values) = &mut self.values {
            exactly(values, skipped)?;
            buffers.push(exactly(values, items)?.into());
        }
        let children = self.children.iter_mut().map(|child| {
            child.take(skipped)?;
            child.take(items)
        });
        let array = ArrayData::builder(self.data_type.clone()).len(rows).nulls(nulls);
        let array = array.buffers(buffers).child_data(children.collect::<Result<_>>()?);
        array.align_buffers(true).build()
    }

    fn finish(self) -> Result<()> {
        let offsets = self.offsets.map(|offsets| offsets.bytes);
        offsets.into_iter().chain(self.values).try_for_each(drain)?;
        self.children.into_iter().try_for_each(Self::finish)
    }
}

impl Offsets {
    /// Returns the offsets of the next rows, counted from their first item. Also returns the number
    /// of items that come before those and belong to no row, and the number of their own.
    fn take(&mut self, rows: usize) -> Result<(Buffer, [usize; 2])> {
        let width = self.width;
        if rows == 0 {
            return Ok((vec![0u8; width].into(), [0, 0]));
        }
        let (first, skipped) = match self.end {
            Some(end) => (end, 0),
            None => {
                let first = integer(&exactly(&mut self.bytes, width)?);
                (first, count(first)?)
            }
        };
        let stored = exactly(&mut self.bytes, rows.saturating_mul(width))?;
        let mut offsets = vec![0; width];
        let mut items = 0;
        for end in stored.chunks_exact(width).map(integer) {
            items = end.saturating_sub(first);
            offsets.extend_from_slice(&items.to_le_bytes()[..width]);
            self.end = Some(end);
        }
        Ok((offsets.into(), [skipped, count(items)?]))
    }
}

impl Read for Span {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.borrow_mut();
        file.seek(SeekFrom::Start(self.start))?;
        let read = Read::by_ref(&mut *file).take(self.length).read(buffer)?;
        self.start += read as u64;
        self.length -= read as u64;
        Ok(read)
    }
}

impl Read for Inflated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.decoder.read(buffer)?;
        let ends_early = read == 0 && !buffer.is_empty() && self.left > 0;
        let left = self.left.checked_sub(read as u64).filter(|_| !ends_early);
        self.left =
            left.ok_or_else(|| io::Error::other("a buffer differs from its stated size"))?;
        Ok(read)
    }
}

/// Reads past a buffer's padding, because a decompressor checks its size and its sum at the end.
fn drain(bytes: Bytes) -> Result<()> {
    io::copy(&mut bytes.take(PIECE), &mut io::sink())?;
    Ok(())
}

fn offset_width(data_type: &DataType) -> Option<usize> {
    use DataType::{Binary, LargeBinary, LargeList, LargeUtf8, List, Utf8};
    match data_type {
        List(_) | Binary | Utf8 => Some(4),
        LargeList(_) | LargeBinary | LargeUtf8 => Some(8),
        _ => None,
    }
}

/// Lists the types of the arrays within one, or returns `None` if any is not read here.
fn children(data_type: &DataType) -> Option<Vec<&DataType>> {
    use DataType::{
        Binary, Boolean, FixedSizeList, LargeBinary, LargeList, LargeUtf8, List, Struct, Utf8,
    };
    let within = match data_type {
        List(item) | LargeList(item) | FixedSizeList(item, _) => vec![item.data_type()],
        Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        Boolean | Binary | LargeBinary | Utf8 | LargeUtf8 => Vec::new(),
        other => other.is_primitive().then(Vec::new)?,
    };
    within.iter().all(|child| children(child).is_some()).then_some(within)
}

/// The result grows as bytes arrive, so a false length in a file takes no memory.
fn exactly(source: &mut impl Read, length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(length as u64).read_to_end(&mut bytes)?;
    if bytes.len() == length { Ok(bytes) } else { Err(damaged("it ends too soon")) }
}

/// Reads a signed, little-endian number of four or eight bytes.
fn integer(bytes: &[u8]) -> i64 {
    match *bytes {
        [a, b, c, d] => i32::from_le_bytes([a, b, c, d]).into(),
        _ => i64::from_le_bytes(bytes.try_into().unwrap_or_default()),
    }
}

fn count(stored: i64) -> Result<usize> {
    usize::try_from(stored).map_err(|_| damaged("a length is negative"))
}

fn damaged(cause: impl ToString) -> ArrowError {
    ArrowError::IpcError(cause.to_string())
}

#[cfg(test)]
mod tests;
