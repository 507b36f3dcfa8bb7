//! Gathers the runs that differ only by seed, and finds what differs between the rest.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use toml::Value;

use super::logged::LoggedRun;

const CHOSEN: &str = "chosen_by_trials";

/// One or more runs that were asked for alike, apart from their seeds.
pub(super) struct Group {
    pub(super) runs: Vec<LoggedRun>,
}

impl Group {
    pub(super) fn all(runs: Vec<LoggedRun>) -> Vec<Self> {
        let mut groups: Vec<(BTreeMap<String, String>, Self)> = Vec::new();
        for run in runs {
            let chosen =
                run.config.get(CHOSEN).and_then(Value::as_array).cloned().unwrap_or_default();
            let mut asked = settings(&run);
            asked.retain(|key, _| key != "seed" && !chosen.contains(&key.as_str().into()));
            // Runs with one seed differ by something that no config shows, such as a Python function.
            let has_seed = |other: &LoggedRun| other.config.get("seed") == run.config.get("seed");
            let joins = |(theirs, group): &&mut (_, Self)| {
                *theirs == asked && !group.runs.iter().any(has_seed)
            };
            match groups.iter_mut().find(joins) {
                Some((_, group)) => group.runs.push(run),
                None => groups.push((asked, Self { runs: vec![run] })),
            }
        }
        groups.into_iter().map(|(_, group)| group).collect()
    }

    pub(super) fn name(&self) -> String {
        let first = &self.runs[0];
        let parent = |run: &LoggedRun| Path::new(&run.name).parent().map(Path::to_owned);
        let shared = parent(first).filter(|folder| {
            folder != Path::new("")
                && self.runs.iter().all(|run| parent(run).as_ref() == Some(folder))
        });
        match (self.runs.len(), shared) {
            (1, _) => first.name.clone(),
            (count, Some(folder)) => format!("{} ({count} seeds)", folder.display()),
            (count, None) => format!("{} and {} more by seed", first.name, count - 1),
        }
    }
}

/// Lists each key that differs among the runs, with the values that each group has for it.
pub(super) fn differences(groups: &[Group]) -> Vec<(String, Vec<String>)> {
    let all = groups.iter().map(|group| Vec::from_iter(group.runs.iter().map(settings)));
    let all = Vec::from_iter(all);
    let keys = BTreeSet::from_iter(all.iter().flatten().flat_map(BTreeMap::keys));
    let mut rows = Vec::new();
    for key in keys.into_iter().filter(|key| *key != CHOSEN) {
        let values = |runs: &'_ Vec<BTreeMap<String, String>>| {
            let each = runs.iter().map(|run| run.get(key).map_or("–".to_owned(), String::clone));
            BTreeSet::from_iter(each)
        };
        let by_group = Vec::from_iter(all.iter().map(values));
        if BTreeSet::from_iter(by_group.iter().flatten()).len() > 1 {
            let cells = by_group.into_iter().map(|values| Vec::from_iter(values).join(", "));
            rows.push((key.clone(), cells.collect()));
        }
    }
    rows
}

fn settings(run: &LoggedRun) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    run.config.iter().map(|(key, value)| (key.clone(), text(value))).collect()
}
