//! Whole episodes from fixed seeds, for evaluation and recording.

use understudy_common::message::Score;
use understudy_common::{Done, History};
use understudy_envs::{Controller, EnvError, Environments};

use crate::game::Game;

const MAX_PARALLEL_EPISODES: usize = 64;

/// How many environments to open for this many episodes.
pub fn parallel_episodes(episodes: usize) -> usize {
    episodes.min(MAX_PARALLEL_EPISODES)
}

/// Episode i starts from `seed + i`. Returns are those of the first seat.
pub fn evaluate(
    envs: &mut dyn Environments,
    controller: &mut dyn Controller,
    episodes: usize,
    seed: u64,
) -> Result<Score, EnvError> {
    let (mut returns, mut steps) = (vec![0.0; episodes], 0);
    play(envs, controller, episodes, seed, |episode, seats| {
        returns[episode] = seats[0].total_reward();
        steps += seats[0].len();
    })?;
    let count = episodes as f64;
    let mean_return = returns.iter().sum::<f64>() / count;
    let variance = returns.iter().map(|total| (total - mean_return).powi(2)).sum::<f64>() / count;
    Ok(Score {
        episodes,
        mean_return,
        std_return: variance.sqrt(),
        mean_length: steps as f64 / count,
    })
}

/// A history for each seat of each episode, in the order of their seeds.
pub fn record(
    envs: &mut dyn Environments,
    controller: &mut dyn Controller,
    episodes: usize,
    seed: u64,
) -> Result<Vec<History>, EnvError> {
    let mut played = vec![Vec::new(); episodes];
    play(envs, controller, episodes, seed, |episode, seats| played[episode] = seats)?;
    Ok(played.into_iter().flatten().collect())
}

fn play(
    envs: &mut dyn Environments,
    controller: &mut dyn Controller,
    episodes: usize,
    seed: u64,
    mut finished: impl FnMut(usize, Vec<History>),
) -> Result<(), EnvError> {
    let spaces = envs.spaces().clone();
    let count = envs.timestep().dones.len() / spaces.seats;
    // Each environment's episode number and games. Once all are handed out, one that ends plays on
    // unwatched, since a batch steps as a whole.
    let mut watched: Vec<Option<(usize, Vec<Game>)>> = (0..count).map(|_| None).collect();
    let mut ended: Vec<usize> = (0..count).collect();
    let mut begun = 0;
    loop {
        let numbered = ended.iter().zip(begun..);
        let starts: Vec<_> = numbered
            .clone()
            .map(|(&env, episode)| (env, seed.wrapping_add(episode as u64)))
            .collect();
        envs.reset(&starts)?;
        for (&env, episode) in numbered.take_while(|&(_, episode)| episode < episodes) {
            let rows = env * spaces.seats..(env + 1) * spaces.seats;
            let games = rows.map(|row| Game::begin(&spaces, envs.timestep(), row, episode as u64));
            watched[env] = Some((episode, games.collect()));
        }
        begun += ended.len();
        if watched.iter().all(Option::is_none) {
            return Ok(());
        }
        let actions = controller.act(envs.timestep())?;
        envs.step(&actions)?;
        let timestep = envs.timestep();
        for game in watched.iter_mut().flatten().flat_map(|(_, games)| games) {
            game.advance(&actions, timestep, 0);
        }
        ended = (0..count).filter(|env| timestep.dones[env * spaces.seats] != Done::No).collect();
        for (episode, games) in ended.iter().filter_map(|&env| watched[env].take()) {
            finished(episode, games.into_iter().map(Game::into_history).collect());
        }
    }
}

#[cfg(test)]
mod tests {
    use understudy_envs::Recipe;

    use super::*;

    #[test]
    fn an_episode_depends_on_its_seed_and_not_on_its_batch() {
        let play = |episodes, seed| {
            let mut controller = understudy_envs::scripted("MountainCar-v0").unwrap();
            let mut envs =
                Recipe::named("MountainCar-v0").open(parallel_episodes(episodes)).unwrap();
            record(&mut *envs, &mut *controller, episodes, seed).unwrap()
        };
        let many = play(150, 10);
        assert_eq!(many.len(), 150);
        for episode in [0, 63, 64, 149] {
            assert_eq!(many[episode], play(1, 10 + episode as u64)[0]);
        }
    }
}
