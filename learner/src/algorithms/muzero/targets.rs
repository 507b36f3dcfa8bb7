//! What each step of an unroll should predict.

use std::collections::BTreeMap;

use rand::RngExt;
use understudy_common::{Column, Done, NStep, Random, random_stream};
use understudy_model::{Support, World};

use crate::algorithms::Lesson;

pub(super) struct Targets {
    /// For each step of the unroll, each window's action.
    pub(super) actions: Vec<Vec<usize>>,
    /// A row for each state and window, in that order. Each head's share sums to its loss's weight.
    pub(super) distributions: Column,
    pub(super) first_values: Vec<f32>,
}

/// A step of a batch: its window, and its offset from that window's start.
type Place = (usize, usize);

impl Targets {
    pub(super) fn new(lesson: Lesson, latest: World, target: World, random: &mut Random) -> Self {
        let (Lesson { batch, spec, .. }, settings) = (lesson, &lesson.spec.settings.muzero);
        let (steps, support, [policy, value, reward]) =
            (settings.unroll_steps, Support::of(settings), World::heads(spec));
        // A batch comes in the order of replay's slots, so a coin for each window spreads them.
        let reanalysed: Vec<bool> = (0..batch.len())
            .map(|window| window < lesson.first_demo && random.random_bool(settings.reanalyse))
            .collect();
        let fresh_policies = reanalyse(lesson, latest, &reanalysed, random);
        let fresh_values = revalue(lesson, target, &reanalysed);

        let mut all = Self {
            actions: vec![Vec::new(); steps],
            distributions: Column::new(
                reward.end,
                vec![0f32; (steps + 1) * batch.len() * reward.end],
            ),
            first_values: Vec::new(),
        };
        for (window, step) in
            (0..batch.len()).flat_map(|window| (0..=steps).map(move |step| (window, step)))
        {
            let (length, has_ended) =
                (batch.lengths[window] as usize, batch.ending(window) == Done::Terminated);
            let weight = batch.weights[window] / if step == 0 { 1.0 } else { steps as f32 };
            let (row, stored) = (
                all.distributions.row_mut(step * batch.len() + window),
                batch.step_row(window, step),
            );
            let action =
                (step < length).then(|| batch.rows.actions[0].values::<i32>()[stored] as usize);
            if let Some(actions) = all.actions.get_mut(step) {
                actions.push(action.unwrap_or_else(|| random.random_range(policy.clone())));
            }
            match action {
                Some(shown) if window >= lesson.first_demo => {
                    row[shown] = weight * spec.settings.cloning_weight() as f32
                }
                Some(_) => {
                    let chances = fresh_policies
                        .get(&(window, step))
                        .map_or(batch.rows.child_visits.row(stored), Vec::as_slice);
                    row.iter_mut()
                        .zip(chances)
                        .for_each(|(target, chance)| *target = weight * chance);
                }
                None => {}
            }
            // Past a time limit, nothing is known.
            if step > length && !has_ended {
                continue;
            }
            let worth =
                value_target(lesson, (window, step), |place| fresh_values.get(&place).copied());
            support.encode(worth, weight * settings.value_weight as f32, &mut row[value.clone()]);
            if step == 0 {
                all.first_values.push(worth);
            } else {
                let earned = if step <= length {
                    batch.rows.rewards.values()[stored - 1]
                } else {
                    lesson.n_step.absorbing_reward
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
    lesson: Lesson,
    (window, step): Place,
    fresh: impl Fn(Place) -> Option<f32>,
) -> f32 {
    let (batch, n_step) = (lesson.batch, lesson.n_step);
    let (length, end) = (batch.lengths[window] as usize, bootstrap_step(lesson, (window, step)));
    let ending = if end == length { batch.ending(window) } else { Done::No };
    // The movers alternate, so each step changes the sign of all that follows it.
    let carry = n_step.discount * if lesson.spec.spaces.two_players { -1.0 } else { 1.0 };
    let searched = |step| batch.rows.root_values.values::<f32>()[batch.step_row(window, step)];
    let last = match ending {
        Done::Terminated => NStep { discount: carry, ..n_step }.fold(&[], ending).reward,
        _ => fresh((window, end)).unwrap_or_else(|| searched(end)),
    };
    (step..end).rev().fold(last, |later, step| {
        let earned = batch.rows.rewards.values::<f32>()[batch.step_row(window, step)];
        // What follows a random move says nothing of how good the position was.
        let meant = chance_that_search_chose(lesson, (window, step));
        meant * (earned + carry * later) + (1.0 - meant) * searched(step)
    })
}

/// Given the action that was taken. It is 1 when imitating, as the search's values are out of date.
fn chance_that_search_chose(Lesson { batch, spec, .. }: Lesson, (window, step): Place) -> f32 {
    let at_random = spec.settings.muzero.random_moves as f32;
    if at_random == 0.0 || spec.settings.imitation.is_some() {
        return 1.0;
    }
    let (rows, stored) = (&batch.rows, batch.step_row(window, step));
    let policy = rows.child_visits.row::<f32>(stored);
    let legal = match rows.masks.is_absent() {
        true => policy.len(),
        false => {
            let mask = rows.masks.row::<u8>(batch.observation_row(window, step));
            mask.iter().filter(|&&flag| flag != 0).count()
        }
    };
    let by_search = (1.0 - at_random) * policy[rows.actions[0].values::<i32>()[stored] as usize];
    by_search / (by_search + at_random / legal as f32)
}

fn bootstrap_step(lesson: Lesson, (window, step): Place) -> usize {
    (step + lesson.spec.settings.learner.n_step).min(lesson.batch.lengths[window] as usize)
}

/// The target network's values, where no search has one or the search's is out of date. It always
/// is when imitating, as the reward has changed since.
fn revalue(lesson: Lesson, target: World, reanalysed: &[bool]) -> BTreeMap<Place, f32> {
    let (batch, settings) = (lesson.batch, &lesson.spec.settings);
    let starts = (0..batch.len())
        .flat_map(|window| (0..=settings.muzero.unroll_steps).map(move |step| (window, step)));
    let is_needed = |&(window, end): &Place| match end == batch.lengths[window] as usize {
        true => batch.ending(window) != Done::Terminated,
        false => reanalysed[window] || settings.imitation.is_some(),
    };
    let mut places: Vec<Place> =
        starts.map(|start| (start.0, bootstrap_step(lesson, start))).filter(is_needed).collect();
    places.dedup();
    if places.is_empty() {
        return BTreeMap::new();
    }
    let states = target.represent(lesson.observations(&rows(lesson, &places)));
    places.into_iter().zip(target.decode(target.predict(states)).values).collect()
}

/// The policies that a search with the latest weights finds at each step of the chosen windows.
fn reanalyse(
    lesson: Lesson,
    latest: World,
    chosen: &[bool],
    random: &mut Random,
) -> BTreeMap<Place, Vec<f32>> {
    let (batch, settings) = (lesson.batch, &lesson.spec.settings.muzero);
    let steps = |window: usize| {
        (0..(batch.lengths[window] as usize).min(settings.unroll_steps + 1))
            .map(move |step| (window, step))
    };
    let places: Vec<Place> =
        (0..batch.len()).filter(|&window| chosen[window]).flat_map(steps).collect();
    if places.is_empty() {
        return BTreeMap::new();
    }
    let (rows, mut streams) = (
        rows(lesson, &places),
        Vec::from_iter(places.iter().map(|_| random_stream(&[random.random()]))),
    );
    let (states, masks) =
        (latest.represent(lesson.observations(&rows)), batch.rows.masks.select(&rows));
    let found =
        latest.search(states, &masks, settings.simulations, &mut Vec::from_iter(&mut streams));
    places.into_iter().zip(found.into_iter().map(|found| found.policy)).collect()
}

fn rows(lesson: Lesson, places: &[Place]) -> Vec<usize> {
    places.iter().map(|&(window, step)| lesson.batch.observation_row(window, step)).collect()
}

#[cfg(test)]
mod tests {
    use understudy_common::{Algorithm, Batch, RunSpec, Space, Spaces};
    use understudy_model::{Compute, Encoder, PolicyNetwork};

    use super::*;

    /// One window over five steps, of which the last pays 1. Every search value is 0.5, and every
    /// search chose action 0, which the masks forbid.
    fn with_lesson<T>(
        two_players: bool,
        n: usize,
        end: Done,
        reanalyse: f64,
        ask: impl FnOnce(Lesson) -> T,
    ) -> T {
        let spaces = Spaces {
            two_players,
            masked: true,
            ..Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2))
        };
        let mut spec = RunSpec::new("test", spaces, Algorithm::Muzero, false);
        spec.settings.muzero.random_moves = 0.0;
        (
            spec.settings.learner.n_step,
            spec.settings.muzero.unroll_steps,
            spec.settings.muzero.reanalyse,
        ) = (n, 7, reanalyse);
        let mut game = spec.blank_history();
        game.observations[0].push(&[0f32; 6]);
        game.masks.push(&[0u8, 1].repeat(6));
        game.child_visits.push(&[1f32, 0.0].repeat(5));
        game.root_values.push(&[0.5f32; 5]);
        game.rewards.push(&[0f32, 0.0, 0.0, 0.0, 1.0]);
        game.dones.push(&[0, 0, 0, 0, end as u8]);
        [&mut game.actions[0], &mut game.steps, &mut game.to_play]
            .into_iter()
            .for_each(|column| column.push(&[1; 5]));
        let batch = Batch::gather(&game, spec.window(), &[(&game, 0)]);
        let n_step = NStep { discount: 1.0, absorbing_reward: 0.0 };
        ask(Lesson {
            batch: &batch,
            first_demo: 1,
            n_step,
            spec: &spec,
            encoder: &Encoder::new(&spec),
            compute: &Compute::cpu(),
        })
    }

    fn values(two_players: bool, n: usize, end: Done) -> [f32; 6] {
        let of_the_last_observation = |(_, step): Place| (step == 5).then_some(8.0);
        with_lesson(two_players, n, end, 0.0, |lesson| {
            std::array::from_fn(|step| value_target(lesson, (0, step), of_the_last_observation))
        })
    }

    fn distributions(end: Done, reanalyse: f64) -> Vec<([f32; 2], [bool; 2])> {
        with_lesson(false, 3, end, reanalyse, |lesson| {
            let random = &mut random_stream(&[1]);
            let networks = PolicyNetwork::init(lesson.spec, random, lesson.compute);
            let (world, [_, value, reward]) =
                (World { spec: lesson.spec, networks: &networks }, World::heads(lesson.spec));
            let rows = Targets::new(lesson, world, world, random).distributions;
            let has = |row: &[f32]| {
                [&value, &reward].map(|head| row[head.clone()].iter().sum::<f32>() > 0.0)
            };
            (0..8)
                .map(|step| rows.row::<f32>(step))
                .map(|row| ([row[0], row[1]], has(row)))
                .collect()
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
        let target = with_lesson(true, 9, Done::Terminated, 0.0, |lesson| {
            let mut spec = lesson.spec.clone();
            spec.settings.muzero.random_moves = 0.2;
            value_target(Lesson { spec: &spec, ..lesson }, (0, 4), |_| None)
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
