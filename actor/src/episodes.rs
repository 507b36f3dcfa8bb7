//! Plays whole episodes from fixed seeds, for evaluation and recording.

use std::cmp::Ordering;

use understudy_common::message::{Results, Score};
use understudy_common::settings::EvaluationSettings;
use understudy_common::{Column, History};
use understudy_envs::{EnvError, EnvSpec, Environments};

use crate::history_writer::{HistoryWriter, StepOptions};
use crate::{Decision, PolicyRunner};

const MAX_PARALLEL_EPISODES: usize = 64;
const MOST_SAMPLED_EPISODES: usize = 200;

/// Returns how many environments to open for this many episodes.
pub fn parallel_episodes(episodes: usize) -> usize {
    episodes.min(MAX_PARALLEL_EPISODES)
}

/// Returns how many copies of this environment to open for this many episodes. Copies in one Python
/// process may share a simulator, so there are never more of those than `most`.
pub fn copies_for(env: &EnvSpec, episodes: usize, most: usize) -> usize {
    parallel_episodes(if env.is_python() { episodes.min(most) } else { episodes })
}

/// Scores a policy over `episodes`, and calls `on_step` at each step. Episode i starts from `seed +
/// i`. With a partner or an opponent, the policy takes the seats in turn. An episode's return is
/// the mean over the seats that the policy plays.
pub fn evaluate(
    envs: &mut dyn Environments,
    runner: &mut PolicyRunner,
    episodes: usize,
    seed: u64,
    on_step: impl FnMut(),
) -> Result<Score, EnvError> {
    evaluate_and_sample(envs, runner, episodes, seed, &EvaluationSettings::default(), on_step)
}

/// Scores a policy as [`evaluate`] does, and keeps as many steps of each episode as `settings` ask.
pub fn evaluate_and_sample(
    envs: &mut dyn Environments,
    runner: &mut PolicyRunner,
    episodes: usize,
    seed: u64,
    settings: &EvaluationSettings,
    on_step: impl FnMut(),
) -> Result<Score, EnvError> {
    let sampled = episodes.min(MOST_SAMPLED_EPISODES).min(settings.states);
    let sampled_steps = (settings.states / settings.episodes.min(MOST_SAMPLED_EPISODES)).max(1);
    let mut samples = vec![History::default(); sampled];
    let mut lengths = vec![0; episodes];
    let mut successes = vec![None; episodes];
    let mut returns = vec![0.0; episodes];
    let mut shaped = 0.0;
    let has_opponent = envs.spaces().two_players && runner.seats_in_turn() > 0;
    play(envs, runner, episodes, sampled, seed, on_step, |episode, writers, envs| {
        let side = if has_opponent && episode % 2 == 1 { -1.0 } else { 1.0 };
        returns[episode] = side * mean(writers.iter().map(|writer| writer.total_reward));
        shaped += mean(writers.iter().map(|writer| writer.total_shaped_reward));
        lengths[episode] = writers.iter().map(|writer| writer.steps).max().unwrap_or(0);
        successes[episode] = writers.iter().filter_map(|writer| envs.success(writer.row())).max();
        if let Some((sample, writer)) = samples.get_mut(episode).zip(writers.into_iter().next()) {
            *sample = writer.into_history().thinned(sampled_steps);
        }
    })?;
    // Some environments mention success only when it happens.
    let is_reported = successes.iter().any(Option::is_some);
    let successes =
        Vec::from_iter(successes.iter().filter(|_| is_reported).map(|&each| each == Some(true)));
    let mean_return = mean(returns.iter().copied());
    let seats = runner.seats_in_turn();
    let from_seat = |seat: usize| mean(returns[seat..].iter().step_by(seats).copied());
    let results = |seat: usize| {
        let count = |order| {
            returns
                .iter()
                .skip(seat)
                .step_by(2)
                .filter(|total| total.partial_cmp(&&0.0) == Some(order))
                .count()
        };
        Results {
            wins: count(Ordering::Greater),
            draws: count(Ordering::Equal),
            losses: count(Ordering::Less),
        }
    };
    Ok(Score {
        episodes,
        mean_return,
        std_return: mean(returns.iter().map(|total| (total - mean_return).powi(2))).sqrt(),
        mean_length: lengths.iter().sum::<usize>() as f64 / episodes as f64,
        mean_shaped_return: (!envs.timestep().shaped_rewards.is_empty())
            .then(|| shaped / episodes as f64),
        seat_returns: (0..seats.min(episodes)).map(from_seat).collect(),
        seat_results: (0..2).filter(|_| has_opponent).map(results).collect(),
        success_rate: is_reported.then(|| mean(successes.iter().map(|&each| f64::from(each)))),
        episode_returns: returns,
        episode_lengths: lengths,
        episode_successes: successes,
        samples,
    })
}

/// Returns a history for each of the policy's seats in each episode, in the order of their seeds.
pub fn record(
    envs: &mut dyn Environments,
    runner: &mut PolicyRunner,
    episodes: usize,
    seed: u64,
) -> Result<Vec<History>, EnvError> {
    let mut played: Vec<Vec<HistoryWriter>> = (0..episodes).map(|_| Vec::new()).collect();
    play(
        envs,
        runner,
        episodes,
        episodes,
        seed,
        || (),
        |episode, writers, _| played[episode] = writers,
    )?;
    Ok(played.into_iter().flatten().map(HistoryWriter::into_history).collect())
}

/// Replays the actions in `steps` in one environment, and returns a history for each seat.
pub fn play_back(
    env: &mut dyn Environments,
    seed: u64,
    steps: Vec<Vec<Column>>,
) -> Result<Vec<History>, EnvError> {
    env.reset(&[(0, seed)])?;
    let blank = History::new(env.spaces());
    let seats = 0..env.spaces().seats;
    let mut writers =
        Vec::from_iter(seats.map(|seat| HistoryWriter::after_reset(&blank, env, seat, seed)));
    for actions in steps {
        env.step(&actions)?;
        let decision = Decision { actions, ..Decision::default() };
        for writer in &mut writers {
            writer.advance(&decision, env.timestep(), StepOptions::plain(env, writer.row()));
        }
    }
    writers.retain(|writer| !writer.is_waiting);
    Ok(writers.into_iter().map(HistoryWriter::into_history).collect())
}

/// Plays the episodes in a batch, and hands each one's number and writers to `finished`. Only the
/// first `observed` episodes keep their observations, which can be large.
fn play(
    envs: &mut dyn Environments,
    runner: &mut PolicyRunner,
    episodes: usize,
    observed: usize,
    seed: u64,
    mut on_step: impl FnMut(),
    mut finished: impl FnMut(usize, Vec<HistoryWriter>, &dyn Environments),
) -> Result<(), EnvError> {
    let blank = History::new(envs.spaces());
    let blind = History { observations: Vec::new(), ..blank.clone() };
    let seats = envs.spaces().seats;
    let count = envs.timestep().dones.len() / seats;
    // Each environment has an episode number and its writers. Once every episode has begun, an
    // environment that ends is reset, so that a policy can read it, and steps no more.
    let mut watched: Vec<Option<(usize, Vec<HistoryWriter>)>> = (0..count).map(|_| None).collect();
    let mut ended: Vec<usize> = (0..count).collect();
    let mut begun = 0;
    loop {
        let numbered = ended.iter().zip(begun..);
        let starts: Vec<_> = numbered
            .clone()
            .map(|(&env, episode)| (env, seed.wrapping_add(episode as u64)))
            .collect();
        envs.reset(&starts)?;
        for ((&env, episode), &(_, seed)) in numbered.zip(&starts) {
            let own = runner.begin_episode(env, episode, seed).into_iter();
            let blank = if episode < observed { &blank } else { &blind };
            let writers =
                own.map(|seat| HistoryWriter::after_reset(blank, envs, env * seats + seat, seed));
            watched[env] = (episode < episodes).then(|| (episode, writers.collect()));
        }
        begun += ended.len();
        if watched.iter().all(Option::is_none) {
            return Ok(());
        }
        on_step();
        let decision = runner.decide(envs.timestep())?;
        (0..count * seats).filter(|&row| envs.is_waiting(row)).for_each(|row| runner.reset(row));
        let playing = Vec::from_iter((0..count).filter(|&env| watched[env].is_some()));
        envs.step_among(&playing, &decision.actions)?;
        for writer in watched.iter_mut().flatten().flat_map(|(_, writers)| writers) {
            writer.advance(&decision, envs.timestep(), StepOptions::plain(envs, writer.row()));
        }
        ended = envs.timestep().ended(seats).collect();
        for (episode, mut writers) in ended.iter().filter_map(|&env| watched[env].take()) {
            writers.retain(|writer| !writer.is_waiting);
            finished(episode, writers, envs);
        }
    }
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len().max(1) as f64;
    values.sum::<f64>() / count
}

#[cfg(test)]
mod tests {
    use understudy_envs::EnvSpec;

    use super::*;

    #[test]
    fn an_episode_depends_on_its_seed_and_not_on_its_batch() {
        let play = |episodes, seed| {
            let mut envs =
                EnvSpec::named("MountainCar-v0").open(parallel_episodes(episodes)).unwrap();
            let mut runner = PolicyRunner::new(crate::AnyPolicy::Random, None, envs.spaces());
            record(&mut *envs, &mut runner, episodes, seed).unwrap()
        };
        let many = play(150, 10);
        assert_eq!(many.len(), 150);
        for episode in [0, 63, 64, 149] {
            assert_eq!(many[episode], play(1, 10 + episode as u64)[0]);
        }
    }
}
