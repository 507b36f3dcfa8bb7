//! Named arrays and notes, stored and sent as safetensors.

use std::collections::BTreeMap;
use std::str::FromStr;

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensorError, SafeTensors};
use understudy_common::RunSpec;

const CHECKSUM: &str = "crc32c";
const SPEC: &str = "spec";

/// The contents of a weights file or a checkpoint: arrays of `f32`, and notes of text.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Archive {
    arrays: BTreeMap<String, Array>,
    notes: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq)]
struct Array {
    shape: Vec<usize>,
    values: Vec<f32>,
}

/// Why an archive cannot be read or written. The caller names the file, which a message calls "it".
#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("it is not a whole safetensors file ({0})")]
    Format(SafeTensorError),
    #[error("it is damaged: its checksum is wrong")]
    Checksum,
    #[error("`{0}` is missing")]
    Missing(String),
    #[error("`{0}` has the wrong type")]
    WrongType(String),
    #[error("`{name}` has shape {found:?}, not {expected:?}")]
    WrongShape { name: String, found: Vec<usize>, expected: Vec<usize> },
    #[error("`{0}` holds a number that is not finite")]
    NotFinite(String),
    #[error("its description of the run is unusable: {0}")]
    Spec(String),
}

impl Archive {
    /// Parses a safetensors file, and refuses one that is damaged or holds a non-finite number.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ArchiveError> {
        let (_, header) = SafeTensors::read_metadata(bytes).map_err(ArchiveError::Format)?;
        let mut archive = Self {
            notes: header.metadata().clone().into_iter().flatten().collect(),
            ..Self::default()
        };
        for (name, view) in SafeTensors::deserialize(bytes).map_err(ArchiveError::Format)?.iter() {
            if view.dtype() != Dtype::F32 {
                return Err(ArchiveError::WrongType(name.to_owned()));
            }
            archive.insert(
                name.to_owned(),
                view.shape().to_vec(),
                bytemuck::pod_collect_to_vec(view.data()),
            );
        }
        // Another tool's file may have no checksum.
        if archive.notes.remove(CHECKSUM).is_some_and(|stated| stated != archive.checksum()) {
            return Err(ArchiveError::Checksum);
        }
        archive.check_finite()?;
        Ok(archive)
    }

    /// Fails on a non-finite number, so diverged weights are never published or saved.
    pub fn to_bytes(&self) -> Result<Vec<u8>, ArchiveError> {
        self.check_finite()?;
        let views = self.arrays.iter().map(|(name, Array { shape, values })| {
            Ok((name, TensorView::new(Dtype::F32, shape.clone(), bytemuck::cast_slice(values))?))
        });
        let views: Result<Vec<_>, _> = views.collect();
        let notes = Some(
            self.notes.clone().into_iter().chain([(CHECKSUM.into(), self.checksum())]).collect(),
        );
        let bytes = views.and_then(|views| safetensors::serialize(views, notes));
        bytes.and_then(sort_header).map_err(ArchiveError::Format)
    }

    pub fn set_note(&mut self, name: &str, value: impl ToString) {
        self.notes.insert(name.to_owned(), value.to_string());
    }

    pub fn note<T: FromStr>(&self, name: &str) -> Result<T, ArchiveError> {
        let text = self.notes.get(name).ok_or_else(|| ArchiveError::Missing(name.to_owned()))?;
        text.parse().map_err(|_| ArchiveError::WrongType(name.to_owned()))
    }

    /// Stores the run's description. It is TOML because JSON has no infinity, which the bounds of a
    /// space often are.
    pub fn set_spec(&mut self, spec: &RunSpec) -> Result<(), ArchiveError> {
        self.set_note(SPEC, toml::to_string(spec).map_err(unusable)?);
        Ok(())
    }

    /// Returns the run that a saved policy or checkpoint comes from.
    pub fn spec(&self) -> Result<RunSpec, ArchiveError> {
        let spec: RunSpec = toml::from_str(&self.note::<String>(SPEC)?).map_err(unusable)?;
        spec.settings.validate().map_err(unusable)?;
        Ok(spec)
    }

    pub fn insert(&mut self, name: String, shape: Vec<usize>, values: Vec<f32>) {
        self.arrays.insert(name, Array { shape, values });
    }

    pub fn get(&self, name: &str, shape: &[usize]) -> Result<&[f32], ArchiveError> {
        let array = self.arrays.get(name).ok_or_else(|| ArchiveError::Missing(name.to_owned()))?;
        if array.shape != shape {
            return Err(ArchiveError::WrongShape {
                name: name.to_owned(),
                found: array.shape.clone(),
                expected: shape.to_vec(),
            });
        }
        Ok(&array.values)
    }

    /// Says whether the archive holds a network of this name.
    pub fn holds(&self, network: &str) -> bool {
        self.arrays.contains_key(&format!("{network}.0.weight"))
    }

    /// The checksum covers the notes and then the arrays, each in order of name.
    fn checksum(&self) -> String {
        let notes = self.notes.iter().map(|(name, text)| (name, text.as_bytes()));
        let arrays =
            self.arrays.iter().map(|(name, array)| (name, bytemuck::cast_slice(&array.values)));
        let parts = notes.chain(arrays).flat_map(|(name, bytes)| [name.as_bytes(), bytes]);
        format!("{:08x}", parts.fold(0, crc32c::crc32c_append))
    }

    fn check_finite(&self) -> Result<(), ArchiveError> {
        let is_finite =
            |array: &Array| array.values.iter().fold(true, |all, value| all & value.is_finite());
        match self.arrays.iter().find(|(_, array)| !is_finite(array)) {
            Some((name, _)) => Err(ArchiveError::NotFinite(name.clone())),
            None => Ok(()),
        }
    }
}

/// The library writes notes in the order of a hash map, and equal archives should be equal files.
fn sort_header(mut bytes: Vec<u8>) -> Result<Vec<u8>, SafeTensorError> {
    let (length, rest) = bytes.split_first_chunk_mut().ok_or(SafeTensorError::HeaderTooSmall)?;
    let header = &mut rest[..u64::from_le_bytes(*length) as usize];
    let mut entries: serde_json::Value = serde_json::from_slice(header)?;
    entries.sort_all_objects();
    serde_json::to_writer(header, &entries)?;
    Ok(bytes)
}

fn unusable(cause: impl ToString) -> ArchiveError {
    ArchiveError::Spec(cause.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cut_or_changed_files_and_diverged_weights_are_refused() {
        let mut archive = Archive::default();
        archive.insert("a".to_owned(), vec![2], vec![1.0, 2.0]);
        archive.set_note("updates", 7);
        let bytes = archive.to_bytes().unwrap();
        assert_eq!(Archive::from_bytes(&bytes).unwrap(), archive);
        assert!((0..20).all(|_| archive.to_bytes().unwrap() == bytes));
        assert!((0..bytes.len()).all(|length| Archive::from_bytes(&bytes[..length]).is_err()));
        for place in 0..bytes.len() {
            let mut changed = bytes.clone();
            changed[place] ^= 1;
            let read = Archive::from_bytes(&changed);
            assert!(read.is_err() || read.unwrap().arrays == archive.arrays, "byte {place}");
        }

        archive.insert("b".to_owned(), vec![1], vec![f32::NAN]);
        assert!(matches!(archive.to_bytes(), Err(ArchiveError::NotFinite(name)) if name == "b"));
    }
}
