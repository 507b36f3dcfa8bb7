//! Keeps the episodes that the user asked for, and weighs them.

use std::ops::RangeInclusive;

use crate::ReadOptions;
use crate::error::ReadProblem;
use crate::table::{self, Episode, Table};

/// The options that choose and weigh episodes, checked before any file is read.
pub(crate) struct Selection<'a> {
    options: &'a ReadOptions,
    ranges: Vec<RangeInclusive<usize>>,
}

impl<'a> Selection<'a> {
    pub(crate) fn new(options: &'a ReadOptions, paths: usize) -> Result<Self, ReadProblem> {
        if options.min_return.is_some_and(f64::is_nan) {
            return Err(refused("min_return", "must be a number".to_owned()));
        }
        if let Some(share) = options.best_share.filter(|share| !(*share > 0.0 && *share <= 1.0)) {
            return Err(refused(
                "best_share",
                format!("is {share}, but must be above 0 and at most 1"),
            ));
        }
        let weights = &options.path_weights;
        if !weights.is_empty() && weights.len() != paths {
            let problem =
                format!("has {} weights for {paths} paths. Give one for each", weights.len());
            return Err(refused("path_weights", problem));
        }
        if let Some(weight) = weights.iter().find(|weight| !weight.is_finite() || **weight < 0.0) {
            return Err(refused(
                "path_weights",
                format!("has {weight}, but needs finite numbers from 0 up"),
            ));
        }
        let ranges = options.episodes.iter().map(|text| range(text)).collect::<Result<_, _>>()?;
        Ok(Self { options, ranges })
    }

    /// Filters by index, success, return and rank in turn, and returns notes on what it did.
    pub(crate) fn apply(&self, tables: &mut Vec<Table>) -> Result<Vec<String>, ReadProblem> {
        let total = table::episodes(tables).count();
        if let Some(last) = self.ranges.iter().map(|range| *range.end()).find(|&last| last >= total)
        {
            let problem = format!("names episode {last}, but there are {total}, counted from 0");
            return Err(refused("episodes", problem));
        }
        if !self.ranges.is_empty() {
            keep(tables, |episode| self.ranges.iter().any(|range| range.contains(&episode.number)));
        }
        if self.options.only_successes {
            keep_successes(tables)?;
        }
        if let Some(least) = self.options.min_return {
            let best = ranking(tables, "min_return")?[0].0;
            // Rewards are `f32`, so a return of 0.7 must not fall short of the `f64` 0.7.
            let reaches = |found: f64| found as f32 >= least as f32;
            if !reaches(best) {
                return Err(refused(
                    "min_return",
                    format!("keeps nothing, as the best return is {best:.3}. Lower it"),
                ));
            }
            keep(tables, |episode| episode.total_reward().is_some_and(reaches));
        }
        if let Some(share) = self.options.best_share {
            let ranking = ranking(tables, "best_share")?;
            let count = ((share * ranking.len() as f64).round() as usize).max(1);
            let mut kept = vec![false; total];
            ranking[..count].iter().for_each(|&(_, number)| kept[number] = true);
            keep(tables, |episode| kept[episode.number]);
        }
        let kept = table::episodes(tables).count();
        let mut notes =
            Vec::from_iter((kept < total).then(|| format!("kept {kept} of {total} episodes")));
        self.weigh(tables)?;
        if !self.options.path_weights.is_empty() {
            notes.push(format!(
                "the steps of the paths have weights {:?}",
                self.options.path_weights
            ));
        }
        Ok(notes)
    }

    /// Leaves weights in every episode if any differ, and otherwise in none.
    fn weigh(&self, tables: &mut [Table]) -> Result<(), ReadProblem> {
        if self.options.path_weights.is_empty()
            && table::episodes(tables).all(|one| one.weights.is_none())
        {
            return Ok(());
        }
        let mut least = f32::INFINITY;
        let mut most = 0f32;
        for table in tables.iter_mut() {
            let factor = self.options.path_weights.get(table.path).copied().unwrap_or(1.0);
            for episode in &mut table.episodes {
                for weight in episode.weights.get_or_insert_with(|| vec![1.0; episode.steps]) {
                    *weight = (f64::from(*weight) * factor) as f32;
                    least = least.min(*weight);
                    most = most.max(*weight);
                }
            }
        }
        if most == 0.0 || most.is_infinite() {
            return Err(ReadProblem::UselessWeights);
        }
        if least == most {
            tables
                .iter_mut()
                .flat_map(|table| &mut table.episodes)
                .for_each(|one| one.weights = None);
        }
        Ok(())
    }
}

fn range(text: &str) -> Result<RangeInclusive<usize>, ReadProblem> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    match (first.trim().parse(), last.trim().parse()) {
        (Ok(first), Ok(last)) if first <= last => Ok(first..=last),
        _ => Err(refused(
            "episodes",
            format!("has `{text}`, but takes indices and ranges such as 3 and 10-19"),
        )),
    }
}

fn keep_successes(tables: &mut Vec<Table>) -> Result<(), ReadProblem> {
    if let Some(episode) = table::episodes(tables).find(|episode| episode.success.is_none()) {
        let problem = format!(
            "needs a `success` or `is_success` column, which episode {} lacks. Name yours with \
             `--set data.names=success=NAME`, or use `data.min_return`",
            episode.number
        );
        return Err(refused("only_successes", problem));
    }
    keep(tables, |episode| episode.success == Some(true));
    if tables.is_empty() {
        return Err(refused(
            "only_successes",
            "keeps nothing, as no episode ends in success. Leave it out".to_owned(),
        ));
    }
    Ok(())
}

/// Returns each episode's return and number, best first. Of equals, the earlier is first.
fn ranking(tables: &[Table], setting: &'static str) -> Result<Vec<(f64, usize)>, ReadProblem> {
    let entry = |episode: &Episode| {
        let number = episode.number;
        let lacking =
            || format!("needs rewards, which episode {number} lacks. Use `data.episodes`");
        // Adding 0 turns -0 into 0, so that the two rank as equals.
        Ok((episode.total_reward().ok_or_else(|| refused(setting, lacking()))? + 0.0, number))
    };
    let mut ranking =
        table::episodes(tables).map(entry).collect::<Result<Vec<_>, ReadProblem>>()?;
    ranking.sort_by(|a, b| b.0.total_cmp(&a.0));
    Ok(ranking)
}

fn keep(tables: &mut Vec<Table>, is_kept: impl Fn(&Episode) -> bool) {
    tables.iter_mut().for_each(|table| table.episodes.retain(&is_kept));
    tables.retain(|table| !table.episodes.is_empty());
}

fn refused(setting: &'static str, problem: String) -> ReadProblem {
    ReadProblem::Setting { setting, problem }
}
