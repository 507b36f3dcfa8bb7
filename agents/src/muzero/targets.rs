//! What each step of an unroll should predict.

use std::collections::BTreeMap;

use rand::RngExt;
use understudy_common::{Column, Done, NStep, Random, random_stream};
use understudy_model::{MuzeroModel, Support};

use crate::TrainingBatch;

pub(super) struct Targets {
    /// Each window's action, for each step of the unroll.
    pub(super) actions: Vec<Vec<usize>>,
    /// A row for each state and window, in that order. Each head's share sums to its loss's weight.
    pub(super) distributions: Column,
    /// The value target at each window's start.
    pub(super) first_values: Vec<f32>,
}

/// A step of a batch: its window, and its offset from that window's start.
type Place = (usize, usize);

impl Targets {
    pub(super) fn new(
        batch: TrainingBatch,
        latest: &MuzeroModel,
        target: &MuzeroModel,
        random: &mut Random,
    ) -> Self {
        let windows = batch.windows;
        let settings = &batch.spec.settings.muzero;
        let steps = settings.unroll_steps;
        let support = Support::of(settings);
        let [policy, value, reward] = MuzeroModel::heads(batch.spec);
        // A batch comes in the order of replay's slots, so a coin for each window spreads them.
        let reanalysed: Vec<bool> = (0..windows.len())
            .map(|window| window < batch.first_demo && random.random_bool(settings.reanalyse))
            .collect();
        let fresh_policies = reanalyse(batch, latest, &reanalysed, random);
        let fresh_values = revalue(batch, target, &reanalysed);

        let zeros = vec![0f32; (steps + 1) * windows.len() * reward.end];
        let mut all = Self {
            actions: vec![Vec::new(); steps],
            distributions: Column::new(reward.end, zeros),
            first_values: Vec::new(),
        };
        for (window, step) in unrolled_places(batch) {
            let length = windows.lengths[window] as usize;
            let weight = windows.weights[window] / if step == 0 { 1.0 } else { steps as f32 };
            let row = all.distributions.row_mut(step * windows.len() + window);
            let stored = windows.step_row(window, step);
            let action =
                (step < length).then(|| windows.rows.actions[0].values::<i32>()[stored] as usize);
            if let Some(actions) = all.actions.get_mut(step) {
                actions.push(action.unwrap_or_else(|| random.random_range(policy.clone())));
            }
            match action {
                Some(demonstrated) if window >= batch.first_demo => {
                    row[demonstrated] = weight * batch.spec.settings.cloning_weight() as f32;
                }
                Some(_) => {
                    let fresh = fresh_policies.get(&(window, step));
                    let shares = fresh.map_or(windows.rows.child_visits.row(stored), Vec::as_slice);
                    row.iter_mut().zip(shares).for_each(|(target, share)| *target = weight * share);
                }
                None => {}
            }
            // Past a time limit, nothing is known.
            if step > length && windows.ending(window) != Done::Terminated {
                continue;
            }
            let target =
                value_target(batch, (window, step), |place| fresh_values.get(&place).copied());
            support.encode(target, weight * settings.value_weight as f32, &mut row[value.clone()]);
            if step == 0 {
                all.first_values.push(target);
            } else {
                let earned = if step <= length {
                    windows.rows.rewards.values()[stored - 1]
                } else {
                    batch.n_step.absorbing_reward
                };
                support.encode(earned, weight, &mut row[reward.clone()]);
            }
        }
        all
    }
}

/// The n-step return from the side of the player to move at this step. It bootstraps from a `fresh`
/// value if there is one, and otherwise from the search's.
fn value_target(
    batch: TrainingBatch,
    (window, step): Place,
    fresh: impl Fn(Place) -> Option<f32>,
) -> f32 {
    let windows = batch.windows;
    let end = bootstrap_step(batch, (window, step));
    let is_last = end == windows.lengths[window] as usize;
    let ending = if is_last { windows.ending(window) } else { Done::No };
    // The movers alternate, so each step changes the sign of all that follows it.
    let discount = batch.n_step.discount * if batch.spec.spaces.two_players { -1.0 } else { 1.0 };
    let searched = |step| windows.rows.root_values.values::<f32>()[windows.step_row(window, step)];
    let last = match ending {
        Done::Terminated => NStep { discount, ..batch.n_step }.fold(&[], ending).reward,
        _ => fresh((window, end)).unwrap_or_else(|| searched(end)),
    };
    (step..end).rev().fold(last, |later, step| {
        let earned = windows.rows.rewards.values::<f32>()[windows.step_row(window, step)];
        // What follows a random move says nothing of how good the position was.
        let chosen = probability_that_search_chose(batch, (window, step));
        chosen * (earned + discount * later) + (1.0 - chosen) * searched(step)
    })
}

/// The posterior probability that the action taken was the search's, and not a random move. It is 1
/// when imitating, as the search's values are then out of date.
fn probability_that_search_chose(batch: TrainingBatch, (window, step): Place) -> f32 {
    let at_random = batch.spec.settings.muzero.random_moves as f32;
    if at_random == 0.0 || batch.spec.settings.imitation.is_some() {
        return 1.0;
    }
    let rows = &batch.windows.rows;
    let stored = batch.windows.step_row(window, step);
    let policy = rows.child_visits.row::<f32>(stored);
    let legal = if rows.masks.is_absent() {
        policy.len()
    } else {
        let mask = rows.masks.row::<u8>(batch.windows.mask_row(window, step));
        mask.iter().filter(|&&flag| flag != 0).count()
    };
    let by_search = (1.0 - at_random) * policy[rows.actions[0].values::<i32>()[stored] as usize];
    by_search / (by_search + at_random / legal as f32)
}

fn bootstrap_step(batch: TrainingBatch, (window, step): Place) -> usize {
    (step + batch.spec.settings.learner.n_step).min(batch.windows.lengths[window] as usize)
}

/// The target network's values, where no search has one or the search's is out of date. It always
/// is when imitating, as the reward has changed since.
fn revalue(
    batch: TrainingBatch,
    target: &MuzeroModel,
    reanalysed: &[bool],
) -> BTreeMap<Place, f32> {
    let is_needed = |&(window, end): &Place| {
        if end == batch.windows.lengths[window] as usize {
            batch.windows.ending(window) != Done::Terminated
        } else {
            reanalysed[window] || batch.spec.settings.imitation.is_some()
        }
    };
    let ends = unrolled_places(batch).map(|start| (start.0, bootstrap_step(batch, start)));
    let mut places: Vec<Place> = ends.filter(is_needed).collect();
    places.dedup();
    if places.is_empty() {
        return BTreeMap::new();
    }
    let states = target.represent(batch.observations(&observation_rows(batch, &places)));
    places.into_iter().zip(target.decode(target.predict(states)).values).collect()
}

/// The policies that a search with the latest weights finds at each step of the chosen windows.
fn reanalyse(
    batch: TrainingBatch,
    latest: &MuzeroModel,
    chosen: &[bool],
    random: &mut Random,
) -> BTreeMap<Place, Vec<f32>> {
    let is_wanted =
        |&(window, step): &Place| chosen[window] && step < batch.windows.lengths[window] as usize;
    let places: Vec<Place> = unrolled_places(batch).filter(is_wanted).collect();
    if places.is_empty() {
        return BTreeMap::new();
    }
    let rows = observation_rows(batch, &places);
    let mut streams = Vec::from_iter(places.iter().map(|_| random_stream(&[random.random()])));
    let states = latest.represent(batch.observations(&rows));
    let masks = batch.windows.rows.masks.select(&rows);
    let simulations = batch.spec.settings.muzero.simulations;
    let results = latest.search(states, &masks, simulations, &mut Vec::from_iter(&mut streams));
    places.into_iter().zip(results.into_iter().map(|result| result.policy)).collect()
}

/// Every state of every window's unroll, window by window.
fn unrolled_places(batch: TrainingBatch) -> impl Iterator<Item = Place> + use<> {
    let steps = batch.spec.settings.muzero.unroll_steps;
    (0..batch.windows.len()).flat_map(move |window| (0..=steps).map(move |step| (window, step)))
}

fn observation_rows(batch: TrainingBatch, places: &[Place]) -> Vec<usize> {
    places.iter().map(|&(window, step)| batch.windows.observation_row(window, step)).collect()
}

#[cfg(test)]
mod tests {
    use understudy_common::{Batch, Space, Spaces};
    use understudy_model::{Compute, Encoder};

    use super::*;
    use crate::muzero::Muzero;
    use crate::{Builder, default_spec};

    /// The batch is one window over five steps, of which the last pays 1. Every search value is
    /// 0.5, and every search chose action 0, which the masks forbid.
    fn with_batch<T>(
        two_players: bool,
        n_step: usize,
        end: Done,
        reanalyse: f64,
        ask: impl FnOnce(TrainingBatch) -> T,
    ) -> T {
        let plain = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
        let spaces = Spaces { two_players, masked: true, ..plain };
        let mut spec = default_spec("test", spaces, &Muzero, false);
        spec.settings.learner.n_step = n_step;
        spec.settings.muzero.random_moves = 0.0;
        spec.settings.muzero.unroll_steps = 7;
        spec.settings.muzero.reanalyse = reanalyse;
        let table = Muzero.table(&spec);
        let mut game = table.blank_history(&spec.spaces);
        game.observations[0].push(&[0f32; 6]);
        game.masks.push(&[0u8, 1].repeat(6));
        game.child_visits.push(&[1f32, 0.0].repeat(5));
        game.root_values.push(&[0.5f32; 5]);
        game.rewards.push(&[0f32, 0.0, 0.0, 0.0, 1.0]);
        game.dones.push(&[0, 0, 0, 0, end as u8]);
        for column in [&mut game.actions[0], &mut game.steps, &mut game.to_play] {
            column.push(&[1; 5]);
        }
        ask(TrainingBatch {
            windows: &Batch::gather(&game, table.window, &[(&game, 0)]),
            first_demo: 1,
            n_step: NStep { discount: 1.0, absorbing_reward: 0.0 },
            progress: 0.0,
            is_warm_up: false,
            error_limit: f32::INFINITY,
            spec: &spec,
            encoder: &Encoder::new(&spec),
            compute: &Compute::cpu(),
        })
    }

    fn values(two_players: bool, n_step: usize, end: Done) -> [f32; 6] {
        let of_the_last_observation = |(_, step): Place| (step == 5).then_some(8.0);
        with_batch(two_players, n_step, end, 0.0, |batch| {
            std::array::from_fn(|step| value_target(batch, (0, step), of_the_last_observation))
        })
    }

    /// Each step's policy target, and whether it has a value target and a reward target.
    fn distributions(end: Done, reanalyse: f64) -> Vec<([f32; 2], [bool; 2])> {
        with_batch(false, 3, end, reanalyse, |batch| {
            let random = &mut random_stream(&[1]);
            let model = MuzeroModel::init(batch.spec, random, batch.compute);
            let [_, value, reward] = MuzeroModel::heads(batch.spec);
            let rows = Targets::new(batch, &model, &model, random).distributions;
            let has = |row: &[f32]| {
                [&value, &reward].map(|head| row[head.clone()].iter().sum::<f32>() > 0.0)
            };
            let rows = (0..8).map(|step| rows.row::<f32>(step));
            rows.map(|row| ([row[0], row[1]], has(row))).collect()
        })
    }

    #[test]
    fn a_won_game_alternates_in_value_and_an_odd_bootstrap_changes_sign() {
        assert_eq!(values(true, 9, Done::Terminated), [1.0, -1.0, 1.0, -1.0, 1.0, 0.0]);
        assert_eq!(values(true, 3, Done::Terminated), [-0.5, -0.5, 1.0, -1.0, 1.0, 0.0]);
        assert_eq!(values(false, 3, Done::Truncated), [0.5, 0.5, 9.0, 9.0, 9.0, 8.0]);
    }

    #[test]
    fn a_move_that_only_chance_would_make_leaves_the_value_to_the_search() {
        let target = with_batch(true, 9, Done::Terminated, 0.0, |batch| {
            let mut spec = batch.spec.clone();
            spec.settings.muzero.random_moves = 0.2;
            value_target(TrainingBatch { spec: &spec, ..batch }, (0, 4), |_| None)
        });
        assert_eq!(target, 0.5);
    }

    #[test]
    fn an_unroll_learns_zeros_past_a_termination_and_nothing_past_a_time_limit() {
        let [ended, cut] = [Done::Terminated, Done::Truncated].map(|end| distributions(end, 0.0));
        assert_eq!(
            [ended[0], ended[1]],
            [([1.0, 0.0], [true, false]), ([1.0 / 7.0, 0.0], [true; 2])]
        );
        assert_eq!(
            [ended[5], ended[7], cut[5], cut[6]].map(|(policy, has)| (policy[0], has)),
            [(0.0, [true; 2]), (0.0, [true; 2]), (0.0, [true; 2]), (0.0, [false; 2])]
        );
    }

    #[test]
    fn reanalysis_replaces_stored_policies_and_keeps_to_the_stored_masks() {
        assert_eq!(distributions(Done::Terminated, 1.0)[0].0, [0.0, 1.0]);
    }
}
