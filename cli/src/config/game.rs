//! Whether an environment has what a run's game settings and networks need of it.

use anyhow::{Result, anyhow, ensure};
use understudy_actor::Strategy;
use understudy_common::settings::{MuzeroNetwork, Settings, within};
use understudy_common::{Algorithm, RunSpec, Space, Spaces};
use understudy_envs::Recipe;
use understudy_model::World;

pub(super) fn check_game(
    recipe: &Recipe,
    algo: Algorithm,
    settings: &Settings,
    spaces: &Spaces,
) -> Result<()> {
    let (env, game) = (&recipe.id, &settings.game);
    if spaces.two_players {
        ensure!(
            matches!(algo, Algorithm::Muzero | Algorithm::Bc) && settings.imitation.is_none(),
            "{env} is a game of turns; use --algo muzero without demonstrations, or --algo bc with them"
        );
        ensure!(
            settings.network.lstm_width == 0,
            "{env} is a game of turns, whose players would share a memory; set network.lstm_width to 0"
        );
        Strategy::opponent(settings.evaluation.opponent, recipe)
            .map_err(|error| anyhow!("evaluation.opponent does not fit: {error}"))?;
    }
    let spec =
        RunSpec { settings: settings.clone(), ..RunSpec::new(env, spaces.clone(), algo, false) };
    let longest_slice = settings.actor.slice_steps + spec.window().span() - spec.stride();
    within("replay.capacity_steps", settings.replay.capacity_steps, longest_slice..=1 << 31)?;
    if algo == Algorithm::Muzero && settings.muzero.network == MuzeroNetwork::Convolutional {
        ensure!(
            World::can_convolve(&spec),
            "convolutional networks need one array of two or three axes, not {}; use muzero.network=dense",
            spaces.observation
        );
    }
    if !(game.episode_life || game.env_states || game.is_sticky()) {
        return Ok(());
    }
    let mut envs = recipe.open(1)?;
    envs.reset(&[(0, 0)])?;
    if game.episode_life {
        ensure!(
            !envs.timestep().lives.is_absent(),
            "game.episode_life needs lives, as in info[\"lives\"], and {env} reports none"
        );
        let is_plain =
            spaces.seats == 1 && !spaces.two_players && matches!(spaces.action, Space::Discrete(_));
        ensure!(
            is_plain,
            "game.episode_life needs one player with Discrete actions, of which 0 does nothing"
        );
    }
    ensure!(
        !game.env_states || envs.snapshot(0).is_some(),
        "{env} cannot save its state; leave game.env_states out"
    );
    Ok(())
}
