//! What a LeRobot dataset declares about the Parquet files in its `data` folder.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;

use crate::error::{ReadProblem, list};
use crate::{conversion_scripts, foreign, minari};

pub(crate) const INFO: &str = "meta/info.json";

#[derive(Deserialize)]
pub(crate) struct Info {
    pub(crate) total_frames: u64,
    #[serde(default)]
    features: BTreeMap<String, Feature>,
}

#[derive(Deserialize)]
struct Feature {
    dtype: String,
}

impl Info {
    pub(crate) fn of(folder: &Path) -> Option<Self> {
        minari::small_json(&folder.join(INFO))
    }

    /// Returns a note on the videos, which are left out. It is an error if nothing else is observed.
    pub(crate) fn check_videos(&self, folder: &Path) -> Result<Option<String>, ReadProblem> {
        let observed = self.features.iter().filter(|(name, _)| name.starts_with("observation"));
        let videos = observed.clone().filter(|(_, feature)| feature.dtype == "video");
        let videos = Vec::from_iter(videos.map(|(name, _)| name));
        let script = conversion_scripts::lerobot(folder);
        match videos.len() {
            0 => Ok(None),
            count if count == observed.count() => {
                Err(foreign::converted_by("a LeRobot dataset of videos", script))
            }
            _ => Ok(Some(format!(
                "the videos {} are not read. Does the policy need them? {}",
                list(&videos),
                foreign::in_python(&script)
            ))),
        }
    }
}
