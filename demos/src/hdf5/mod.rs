//! HDF5 files: D4RL's, with a row per step, and Minari's, with a group per episode.

mod heap;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;

use hdf5_pure::{Dataset, Datatype, DatatypeByteOrder, Group};

use crate::array::{Layout, Source, Values};
use crate::error::{ReadProblem, damaged, damaged_file};
use crate::item::{Item, Kind};
use crate::table::Format;
use crate::{jpeg, limits};
use heap::{Heap, REFERENCE_BYTES};

/// Opens a file, and returns its format and the name and group of each of its tables.
pub(crate) fn open(path: &Path) -> Result<(Format, Vec<(String, Group)>), ReadProblem> {
    let root = hdf5_pure::File::open_streaming(path).map_err(damaged_file)?.root();
    let number = |name: &str| name.strip_prefix("episode_")?.parse::<u64>().ok();
    let groups = root.iter_groups().map_err(damaged_file)?;
    let mut episodes: Vec<_> = groups.filter(|(name, _)| number(name).is_some()).collect();
    if episodes.is_empty() {
        return Ok((Format::D4rl, vec![(String::new(), root)]));
    }
    episodes.sort_by_key(|(name, _)| number(name));
    Ok((Format::MinariHdf5, episodes))
}

/// The datasets below one group, by their paths from it.
pub(crate) struct Datasets<'a> {
    path: &'a Path,
    datasets: BTreeMap<String, Dataset>,
}

/// The filters that can be decoded are deflate, shuffle, Fletcher-32, scale-offset and LZF.
const KNOWN_FILTERS: [u16; 5] = [1, 2, 3, 6, 32000];

impl<'a> Datasets<'a> {
    pub(crate) fn below(path: &'a Path, group: Group) -> Result<Self, ReadProblem> {
        let mut datasets = BTreeMap::new();
        let mut waiting = vec![(String::new(), group, 0)];
        // Links can make a cycle, so the walk is bounded.
        let mut groups = 0;
        while let Some((prefix, group, depth)) = waiting.pop() {
            groups += 1;
            limits::NESTING.check(depth)?;
            limits::GROUP_MEMBERS.check((groups + waiting.len() + datasets.len()) as u64)?;
            // Minari names the parts of a tuple `_index_0` and so on.
            let path = |name: &str| format!("{prefix}{}", name.trim_start_matches("_index_"));
            let members = group.iter_datasets().map_err(damaged_file)?;
            datasets.extend(members.map(|(name, dataset)| (path(&name), dataset)));
            let members = group.iter_groups().map_err(damaged_file)?;
            waiting.extend(members.map(|(name, group)| (path(&name) + "/", group, depth + 1)));
        }
        Ok(Self { path, datasets })
    }

    fn inspect(&self, name: &str) -> Result<(Storage, Layout), ReadProblem> {
        let dataset = &self.datasets[name];
        if let Some(filter) = dataset.filters().into_iter().find(|id| !KNOWN_FILTERS.contains(id)) {
            return Err(ReadProblem::UnknownFilter { name: name.to_owned(), filter });
        }
        let lengths = |axes: Vec<u64>| axes.into_iter().map(|axis| axis as usize).collect();
        let bytes = |shape| Layout { shape, value_bytes: 1 }.bytes();
        let shape: Vec<usize> = lengths(dataset.shape().map_err(damaged(name))?);
        // The library allocates a whole row or chunk at a time.
        let chunk = dataset.chunk_shape().map_err(damaged(name))?.unwrap_or_default();
        limits::BYTES.check(bytes(lengths(chunk)))?;
        limits::BYTES.check(bytes(shape.iter().skip(1).copied().collect()))?;

        let first_row = || dataset.read_raw_rows(0, 1).map_err(damaged(name));
        let datatype = dataset.datatype().map_err(damaged(name))?;
        match (item_of(&datatype), &shape[..]) {
            (Some(item), &[rows, width]) if item.bytes == 1 && jpeg::is_frame(&first_row()?) => {
                Ok((Storage::FramesInRows(width), jpeg::layout(name, &first_row()?, rows)?))
            }
            (Some(item), _) => Ok((Storage::Numbers(item), item.layout(shape))),
            (None, &[rows]) if is_byte_sequence(&datatype) => {
                let mut heap = Heap::new(File::open(self.path)?);
                let first = heap.sequence(&first_row()?).map_err(damaged(name))?;
                Ok((Storage::FramesInHeap(heap), jpeg::layout(name, &first, rows)?))
            }
            (None, _) => {
                let found = format!("type {}", dataset.dtype().map_err(damaged(name))?);
                Err(ReadProblem::NotNumbers { name: name.to_owned(), found })
            }
        }
    }
}

/// How a dataset's values are stored.
enum Storage {
    Numbers(Item),
    /// JPEG images that all happen to have this many bytes.
    FramesInRows(usize),
    FramesInHeap(Heap),
}

impl Source for Datasets<'_> {
    fn names(&self) -> Vec<String> {
        self.datasets.keys().cloned().collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        Ok(self.inspect(name)?.1)
    }

    fn load(&mut self, name: &str) -> Result<Values, ReadProblem> {
        let (storage, layout) = self.inspect(name)?;
        let stored = self.datasets[name].read_raw().map_err(damaged(name))?;
        match storage {
            Storage::Numbers(_) if layout.value_bytes == 1 => Ok(Values::Bytes(stored)),
            Storage::Numbers(item) => {
                let mut values = item.allocate(name, layout.len())?;
                item.append(&stored, &mut values);
                Ok(values)
            }
            Storage::FramesInRows(width) => {
                jpeg::decode(name, &layout, stored.chunks(width).map(Ok))
            }
            Storage::FramesInHeap(mut heap) => {
                let frame = |reference| heap.sequence(reference).map_err(damaged(name));
                jpeg::decode(name, &layout, stored.chunks(REFERENCE_BYTES).map(frame))
            }
        }
    }
}

fn item_of(datatype: &Datatype) -> Option<Item> {
    let (kind, size, order) = match datatype {
        Datatype::FixedPoint { size, byte_order, layout } => {
            (if layout.signed { Kind::Signed } else { Kind::Unsigned }, size, byte_order)
        }
        Datatype::FloatingPoint { size, byte_order, .. } => (Kind::Float, size, byte_order),
        // h5py and PyTables store booleans in these types.
        Datatype::Enumeration { size: 1, .. } | Datatype::BitField { size: 1, .. } => {
            return Item::little_endian(Kind::Unsigned, 1);
        }
        _ => return None,
    };
    match order {
        DatatypeByteOrder::LittleEndian => Item::little_endian(kind, *size as usize),
        DatatypeByteOrder::BigEndian => Item::big_endian(kind, *size as usize),
        _ => None,
    }
}

fn is_byte_sequence(datatype: &Datatype) -> bool {
    matches!(datatype, Datatype::VariableLength { is_string: false, base_type, .. }
        if item_of(base_type).is_some_and(|item| item.bytes == 1))
}
