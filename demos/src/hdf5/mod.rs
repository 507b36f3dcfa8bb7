//! HDF5 files, and the ways in which tools lay episodes out in them.

mod datasets;

use std::collections::BTreeMap;
use std::path::Path;

use rust_hdf5::{H5File, H5Group};

use crate::error::{ReadProblem, damaged_file};
use crate::limits;
use crate::load::{Loader, joined};
use crate::names::Role;
use crate::table::Format;
use datasets::{Datasets, Opened};

pub(crate) fn read(path: &Path, origin: &str, loader: &mut Loader) -> Result<(), ReadProblem> {
    // A lock would fail on a read-only mount, and while a notebook has the file open.
    let file = H5File::options().no_locking().open(path).map_err(damaged_file)?;
    let opened = Opened { path, file: &file };
    let root = file.root_group();
    let names = root.link_names().map_err(damaged_file)?;
    limits::GROUP_MEMBERS.check(names.len() as u64)?;
    let has = |name: &str| names.iter().any(|present| present == name);

    if has("rewards_0") && has("terminated_0") {
        return d3rlpy_episodes(&names).into_iter().try_for_each(|(number, links)| {
            let mut source = Datasets { opened, links };
            let episode = format!("episode {number}");
            loader.add_episode(&mut source, Format::D3rlpyEpisodes, origin, &episode)
        });
    }
    let is_observed = |name: &String| matches!(Role::of(name), Some((Role::Observations, "")));
    let is_flat = names.iter().any(|name| is_observed(name) || loader.mapping.mentions(name));
    let data = root.group("data").ok().filter(|_| !is_flat);
    for (parent, prefix) in [(&root, "")].into_iter().chain(data.iter().map(|data| (data, "data")))
    {
        let episodes = numbered_groups(parent)?;
        let format = match episodes.first().map(|(stem, ..)| stem.as_str()) {
            Some("episode_") => Format::MinariHdf5,
            Some("demo_") => Format::Robomimic,
            Some(_) if !is_flat => Format::Hdf5Episodes,
            _ => continue,
        };
        return episodes.into_iter().try_for_each(|(_, _, name)| {
            let episode = joined(prefix, &name);
            let source = Datasets::below(opened, &episode);
            let mut source = source.map_err(|problem| problem.within(&episode))?;
            loader.add_episode(&mut source, format, origin, &episode)
        });
    }
    let format = if has("episode_terminals") { Format::D3rlpyRows } else { Format::D4rl };
    loader.add(&mut Datasets::below(opened, "")?, format, origin)
}

/// Returns the stem, number and name of each member such as `demo_3`, in order, except datasets.
fn numbered_groups(parent: &H5Group) -> Result<Vec<(String, u64, String)>, ReadProblem> {
    let mut datasets = parent.dataset_names().map_err(damaged_file)?;
    datasets.sort_unstable();
    let names = parent.link_names().map_err(damaged_file)?;
    let split = |name: String| {
        let stem = name.trim_end_matches(|digit: char| digit.is_ascii_digit());
        Some((stem.to_owned(), name[stem.len()..].parse().ok()?, name))
    };
    let groups = names.into_iter().filter(|name| datasets.binary_search(name).is_err());
    let mut numbered = Vec::from_iter(groups.filter_map(split));
    numbered.sort_unstable();
    // Other numbered groups, such as `camera_0`, are no episodes beside these.
    let is_usual = |(stem, ..): &(String, _, _)| stem == "episode_" || stem == "demo_";
    if numbered.iter().any(is_usual) {
        numbered.retain(is_usual);
    }
    Ok(numbered)
}

/// d3rlpy names an array `KEY_EPISODE`, or `KEY_EPISODE_PART` in a tuple. The result has each
/// episode's members, by the names that other formats would give them.
fn d3rlpy_episodes(names: &[String]) -> BTreeMap<u64, BTreeMap<String, String>> {
    let mut episodes: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for name in names {
        let mut words = name.split('_');
        let key = words.next().unwrap_or_default();
        if let Some(number) = words.next().and_then(|number| number.parse().ok()) {
            let part = words.next().unwrap_or_default();
            episodes.entry(number).or_default().insert(joined(key, part), name.clone());
        }
    }
    episodes
}
