use arrow_array::types::UInt8Type;
use arrow_array::{
    Array, BooleanArray, FixedSizeListArray, Float32Array, LargeBinaryArray, ListArray,
    StringArray, StructArray,
};
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

/// Makes rows of every kind that is read here, with nulls.
fn table(rows: usize, picture: usize) -> RecordBatch {
    let some = |row: usize| Some(row).filter(|row| row % 5 != 3);
    let bytes = |row: usize, count: usize| (0..count).map(move |at| Some((row + at / 99) as u8));
    let pictures = (0..rows).map(|row| Some(bytes(row, picture)));
    let pictures =
        FixedSizeListArray::from_iter_primitive::<UInt8Type, _, _>(pictures, picture as i32);
    let lists = (0..rows).map(|row| some(row).map(|row| bytes(row, row % 4)));
    let flags = BooleanArray::from_iter((0..rows).map(|row| some(row).map(|row| row % 3 == 0)));
    let parts: Vec<(_, ArrayRef)> = vec![
        ("lists", Arc::new(ListArray::from_iter_primitive::<UInt8Type, _, _>(lists))),
        ("flags", Arc::new(flags)),
    ];
    let each = || (0..rows).map(some);
    let text = || each().map(|row| row.map(|row| row.to_string()));
    let columns: [(_, ArrayRef); 5] = [
        ("text", Arc::new(StringArray::from_iter(text()))),
        ("pictures", Arc::new(pictures)),
        ("parts", Arc::new(StructArray::try_from(parts).unwrap())),
        ("bytes", Arc::new(LargeBinaryArray::from_iter(text()))),
        ("numbers", Arc::new(Float32Array::from_iter(each().map(|row| Some(row? as f32))))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

fn saved(batches: &[&RecordBatch], codec: Option<CompressionType>) -> Vec<u8> {
    let options = IpcWriteOptions::default().try_with_compression(codec).unwrap();
    let schema = batches[0].schema();
    let mut writer = StreamWriter::try_new_with_options(Vec::new(), &schema, options).unwrap();
    batches.iter().for_each(|batch| writer.write(batch).unwrap());
    writer.into_inner().unwrap()
}

fn read(bytes: &[u8], root: Option<usize>) -> Result<Option<Vec<RecordBatch>>> {
    let mut file = tempfile::tempfile()?;
    io::Write::write_all(&mut file, bytes)?;
    file.rewind()?;
    let schema = StreamReader::try_new(&mut file, None)?.schema();
    Pieces::if_heavy(file, &schema)?.map(|pieces| pieces.read(root).collect()).transpose()
}

#[test]
fn pieces_are_small_and_hold_the_rows_that_were_written() {
    let whole = table(37, 100_000);
    let batches = [&whole.slice(0, 30), &whole.slice(30, 0), &whole.slice(30, 7)];
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        for (root, columns) in [(None, &[0, 1, 2, 3, 4][..]), (Some(2), &[2])] {
            let mut row = 0;
            for piece in read(&saved(&batches, codec), root).unwrap().unwrap() {
                let expected = whole.slice(row, piece.num_rows()).project(columns).unwrap();
                assert!(piece.num_rows() <= 11 && piece == expected, "{codec:?}, row {row}");
                assert_eq!(piece.column(0).null_count(), expected.column(0).null_count());
                row += piece.num_rows();
            }
            assert_eq!(row, 37);
        }
    }
    assert!(read(&saved(&[&table(37, 100)], None), None).unwrap().is_none());
}

#[test]
fn damage_to_a_batch_is_refused_or_loses_no_row() {
    let random = &mut StdRng::seed_from_u64(0);
    for codec in [None, Some(CompressionType::LZ4_FRAME), Some(CompressionType::ZSTD)] {
        let bytes = saved(&[&table(9, 1_024)], codec);
        let body = 8 + integer(&bytes[4..8]) as usize;
        assert!(read(&bytes[..bytes.len() - 200], None).is_err());
        for _ in 0..300 {
            let mut damaged = bytes.clone();
            damaged[body + random.random_range(0..1_000)] = random.random();
            if let Ok(Some(pieces)) = read(&damaged, None) {
                assert_eq!(pieces.iter().map(RecordBatch::num_rows).sum::<usize>(), 9);
            }
        }
    }
}

#[test]
fn a_false_count_of_rows_or_size_of_a_buffer_is_refused() {
    let cases = [
        (None, 37i64, 32i64, "differ in length"),
        (None, 37 * 1_024, 1 << 30, "outside its batch"),
        (Some(CompressionType::ZSTD), 37 * 1_024, 38 * 1_024, "stated size"),
    ];
    for (codec, stored, damaged, cause) in cases {
        let bytes = saved(&[&table(37, 1_024)], codec);
        let places = (0..bytes.len() - 8).filter(|&at| integer(&bytes[at..at + 8]) == stored);
        let mut errors = places.filter_map(|at| {
            let mut bytes = bytes.clone();
            bytes[at..at + 8].copy_from_slice(&damaged.to_le_bytes());
            read(&bytes, None).err()
        });
        assert!(errors.any(|error| error.to_string().contains(cause)), "{cause}");
    }
}
