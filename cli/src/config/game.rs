//! Checks that an environment has what a run's game settings need of it.

use anyhow::{Result, anyhow, ensure};
use understudy_actor::AnyPolicy;
use understudy_common::{RunSpec, Space};
use understudy_envs::EnvSpec;

pub(super) fn check_game(spec: &RunSpec) -> Result<()> {
    let RunSpec { env, spaces, settings, .. } = spec;
    let game = &settings.game;
    let env_spec = EnvSpec::of(spec);
    if spaces.two_players {
        AnyPolicy::opponent(settings.evaluation.opponent, &env_spec)
            .map_err(|error| anyhow!("evaluation.opponent does not fit: {error}"))?;
    }
    if !(game.episode_life || game.env_states || game.is_sticky()) {
        return Ok(());
    }
    let mut envs = env_spec.open(1)?;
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
