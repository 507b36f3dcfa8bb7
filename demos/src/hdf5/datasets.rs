//! The datasets of one table in an HDF5 file.

use std::collections::BTreeMap;
use std::path::Path;

use bytemuck::Pod;
use rust_hdf5::{DatatypeMessage, H5Dataset, H5File, H5Type, LinkClass, StorageLayout};

use crate::array::{Layout, Sink, Source, Values};
use crate::error::{ReadProblem, damaged, damaged_file};
use crate::item::{Item, Kind};
use crate::load::joined;
use crate::{image, limits};

/// The filters that can be decoded are deflate, shuffle, Fletcher-32, N-bit, scale-offset and LZF.
const KNOWN_FILTERS: [u16; 6] = [1, 2, 3, 5, 6, 32000];
/// About this many values are read at a time, unless a chunk spans more rows.
const WINDOW_VALUES: usize = 1 << 20;

/// An open file, and where it lies.
#[derive(Clone, Copy)]
pub(super) struct Opened<'a> {
    pub(super) path: &'a Path,
    pub(super) file: &'a H5File,
}

pub(super) struct Datasets<'a> {
    pub(super) opened: Opened<'a>,
    /// The path in the file of each dataset, by the name that it is offered under.
    pub(super) links: BTreeMap<String, String>,
}

/// How a dataset's values are stored.
enum Storage {
    Numbers(Item),
    /// The rows are encoded images, which are padded or happen to have one length.
    FramesInRows,
    FramesInHeap(Vec<Vec<u8>>),
}

impl<'a> Datasets<'a> {
    pub(super) fn below(opened: Opened<'a>, group: &str) -> Result<Self, ReadProblem> {
        let mut links = BTreeMap::new();
        opened.check_link(group, group)?;
        let top = opened.file.root_group().group(&format!("/{group}")).map_err(damaged_file)?;
        let mut waiting = vec![(String::new(), group.to_owned(), top, 0)];
        // Links can make a cycle, so the walk is bounded.
        let mut groups = 0;
        while let Some((prefix, path, group, depth)) = waiting.pop() {
            groups += 1;
            limits::NESTING.check(depth)?;
            limits::GROUPS.check((groups + waiting.len()) as u64)?;
            limits::GROUP_MEMBERS.check(links.len() as u64)?;
            for link in group.link_names().map_err(damaged_file)? {
                // Minari names the parts of a tuple `_index_0` and so on.
                let name = joined(&prefix, link.trim_start_matches("_index_"));
                let path = joined(&path, &link);
                match opened.check_link(&path, &name).map(|_| group.group(&link)) {
                    Ok(Ok(inner)) => waiting.push((name, path, inner, depth + 1)),
                    _ => drop(links.insert(name, path)),
                }
            }
        }
        Ok(Self { opened, links })
    }

    fn open(&self, name: &str) -> Result<H5Dataset, ReadProblem> {
        let link = &self.links[name];
        let target = self.opened.check_link(link, name)?;
        let dataset = self.opened.file.dataset(link).map_err(|cause| match target {
            Some(target) => ReadProblem::BrokenLink { name: name.to_owned(), target },
            None => ReadProblem::damaged(name, cause),
        })?;
        // HDF5 fills in zeros where the files behind such a dataset are missing.
        if matches!(dataset.storage_layout().map_err(damaged(name))?, StorageLayout::Virtual)
            || !dataset.external_files().map_err(damaged(name))?.is_empty()
        {
            let found = "its values in other files".to_owned();
            return Err(ReadProblem::NotNumbers { name: name.to_owned(), found });
        }
        let filters = dataset.filters().map_err(damaged(name))?;
        match filters.iter().find(|filter| !KNOWN_FILTERS.contains(&filter.id)) {
            Some(unknown) => {
                Err(ReadProblem::UnknownFilter { name: name.into(), filter: unknown.id })
            }
            None => Ok(dataset),
        }
    }
}

impl Opened<'_> {
    /// Returns the target of a soft or external link. An external one must stay in the file's folder,
    /// so that a downloaded file cannot bring in others.
    fn check_link(self, link: &str, name: &str) -> Result<Option<String>, ReadProblem> {
        if link.is_empty() {
            return Ok(None);
        }
        match self.file.root_group().link_class(link).map_err(damaged(name))? {
            LinkClass::Soft { path } => Ok(Some(format!("{path:?}"))),
            LinkClass::External { file: other, path } => {
                let target = format!("{path:?} in {other:?}");
                let folder = self.path.with_file_name(".").canonicalize()?;
                let linked = folder.join(other).canonicalize();
                if linked.is_ok_and(|linked| linked.starts_with(&folder) && linked.is_file()) {
                    return Ok(Some(target));
                }
                Err(ReadProblem::BrokenLink { name: name.to_owned(), target })
            }
            _ => Ok(None),
        }
    }
}

fn inspect(name: &str, dataset: &H5Dataset) -> Result<(Storage, Layout), ReadProblem> {
    let shape = lengths(dataset.shape().map_err(damaged(name))?);
    // The library allocates a whole row or chunk at a time.
    let chunk = lengths(dataset.chunk_dims().unwrap_or_default());
    for piece in [chunk, shape.iter().skip(1).copied().collect()] {
        limits::BYTES.check(Layout::new(piece, dataset.element_size()).bytes())?;
    }
    let datatype = dataset.datatype().map_err(damaged(name))?;
    match (item_of(&datatype), &shape[..]) {
        (Some(item), &[rows @ (1..), _]) if item.bytes == 1 => {
            let first = read_rows(name, dataset, 0, 1)?;
            if image::is_frame(&first) {
                return Ok((Storage::FramesInRows, image::layout(name, &first, rows)?));
            }
            Ok((Storage::Numbers(item), item.layout(shape)))
        }
        (Some(item), _) => Ok((Storage::Numbers(item), item.layout(shape))),
        (None, &[rows @ (1..)]) if is_byte_sequence(&datatype) => {
            limits::STEPS.check(rows as u64)?;
            let frames = dataset.read_vlen_bytes().map_err(damaged(name))?;
            let layout = image::layout(name, frames.first().map_or(&[], Vec::as_slice), rows)?;
            Ok((Storage::FramesInHeap(frames), layout))
        }
        (None, _) => {
            let found = match datatype {
                DatatypeMessage::FixedString { .. } | DatatypeMessage::VarLenString { .. } => {
                    "text"
                }
                DatatypeMessage::Compound { .. } => "named fields",
                _ => "another type",
            };
            Err(ReadProblem::NotNumbers { name: name.to_owned(), found: found.to_owned() })
        }
    }
}

impl Source for Datasets<'_> {
    fn names(&self) -> Vec<String> {
        self.links.keys().cloned().collect()
    }

    fn describe(&mut self, name: &str) -> Result<Layout, ReadProblem> {
        Ok(inspect(name, &self.open(name)?)?.1)
    }

    fn stream(&mut self, name: &str, sink: &mut Sink) -> Result<(), ReadProblem> {
        let dataset = self.open(name)?;
        let (storage, layout) = inspect(name, &dataset)?;
        if let Storage::FramesInHeap(frames) = storage {
            return frames
                .into_iter()
                .try_for_each(|frame| image::stream(name, &layout, &frame, sink));
        }
        // A window holds whole chunks, so that none is decompressed twice.
        let chunk = dataset.chunk_dims().and_then(|chunk| chunk.first().copied()).unwrap_or(1);
        let window = WINDOW_VALUES.div_ceil(layout.width().max(1));
        let window = window.next_multiple_of(chunk.max(1) as usize);
        for start in (0..layout.rows()).step_by(window) {
            let rows = window.min(layout.rows() - start);
            let stored = read_rows(name, &dataset, start, rows)?;
            if let Storage::Numbers(item) = storage {
                sink(item.values(stored))?;
                continue;
            }
            let mut frames = stored.chunks(stored.len() / rows);
            frames.try_for_each(|frame| image::stream(name, &layout, frame, sink))?;
        }
        Ok(())
    }

    fn labels(&mut self, name: &str) -> Result<Option<Values>, ReadProblem> {
        let dataset = self.open(name)?;
        let shape = lengths(dataset.shape().map_err(damaged(name))?);
        limits::STEPS.check(Layout::new(shape, 1).bytes())?;
        Ok(dataset.read_strings().ok().map(Values::numbering))
    }
}

/// Returns the bytes of some rows, in this machine's order. A lone number is one row.
fn read_rows(
    name: &str,
    dataset: &H5Dataset,
    start: usize,
    rows: usize,
) -> Result<Vec<u8>, ReadProblem> {
    fn read<T: H5Type + Pod>(
        dataset: &H5Dataset,
        start: usize,
        rows: usize,
    ) -> rust_hdf5::Result<Vec<u8>> {
        let mut counts = dataset.shape()?;
        let mut starts = vec![0; counts.len()];
        let items: Vec<T> = if counts.is_empty() {
            dataset.read_raw()?
        } else {
            starts[0] = start as u64;
            counts[0] = rows as u64;
            dataset.read_slice(&starts, &counts)?
        };
        Ok(bytemuck::try_cast_vec(items)
            .unwrap_or_else(|(_, items)| bytemuck::cast_slice(&items).to_vec()))
    }
    // The library checks only the size of the type that it is asked for.
    let bytes = match dataset.element_size() {
        1 => read::<u8>(dataset, start, rows),
        2 => read::<u16>(dataset, start, rows),
        4 => read::<u32>(dataset, start, rows),
        _ => read::<u64>(dataset, start, rows),
    };
    bytes.map_err(damaged(name))
}

fn lengths(axes: Vec<u64>) -> Vec<usize> {
    axes.into_iter().map(|axis| axis as usize).collect()
}

fn item_of(datatype: &DatatypeMessage) -> Option<Item> {
    let (kind, size) = match datatype {
        DatatypeMessage::FixedPoint { size, signed: true, .. } => (Kind::Signed, *size),
        DatatypeMessage::FixedPoint { size, .. } => (Kind::Unsigned, *size),
        DatatypeMessage::FloatingPoint { size, .. } => (Kind::Float, *size),
        // h5py and PyTables store booleans in these types.
        DatatypeMessage::Enum { base, .. } if item_of(base)?.bytes == 1 => (Kind::Unsigned, 1),
        DatatypeMessage::BitField { size: 1, .. } => (Kind::Unsigned, 1),
        _ => return None,
    };
    Item::little_endian(kind, size as usize)
}

fn is_byte_sequence(datatype: &DatatypeMessage) -> bool {
    matches!(datatype, DatatypeMessage::VarLenSequence { base }
        if item_of(base).is_some_and(|item| item.bytes == 1))
}
