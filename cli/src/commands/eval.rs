//! `eval` plays a run's policy, in its own environment or a changed one, and reports how it went.

use std::fmt::Write as _;
use std::path::Path;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use tracing::warn;
use understudy_actor::{AnyPolicy, Mode, PolicyRunner, copies_for, evaluate_and_sample};
use understudy_agents::Demonstrated;
use understudy_common::message::{Results, Score};
use understudy_common::settings::Opponent;
use understudy_common::{Figure, RunSpec};
use understudy_envs::EnvSpec;
use understudy_learner::{RunFolder, Which};
use understudy_model::DeviceChoice;

use super::gif::{Detail, write_gif};
use super::policies::own_partner;
use crate::arguments::{Common, EvalFlags};
use crate::config::{changed_env_spec, check_partner};
use crate::load_policy;
use crate::output::write_file;

/// The text lists this many episodes, and the JSON all of them.
const MOST_LISTED_EPISODES: usize = 100;

pub(super) fn eval(flags: EvalFlags, common: Common) -> Result<()> {
    let EvalFlags { policy, env, set, partner, stochastic, deterministic, episodes, seed, gif } =
        flags;
    let trained = load_policy(&policy.run, policy.which.or(Which::Kept), policy.device)?;
    let spec = trained.spec().clone();
    let env_spec = changed_env_spec(&spec, env.as_deref(), set)?;
    let settings = &spec.settings.evaluation;
    let episodes = episodes.unwrap_or(settings.episodes);
    let seed = seed.unwrap_or(settings.seed);
    let partner = match partner {
        Some(name) => Some(named_partner(&name, &spec, policy.device)?),
        None => usual_partner(&policy.run, &spec, &env_spec, policy.device)?,
    };
    let mode = if stochastic {
        Mode::Stochastic
    } else if deterministic {
        Mode::Best
    } else {
        trained.usual_mode()
    };
    let demonstrated = RunFolder::new(&policy.run).demonstrated()?;
    let demonstrated = demonstrated.map(|states| Demonstrated::load(&spec, &states)).transpose()?;
    let mut envs = env_spec.open(copies_for(&env_spec, episodes, spec.settings.actor.envs))?;
    ensure!(
        spec.spaces.fit_within(envs.spaces()),
        "{} has other spaces now than when the run was trained, which were from {} to {}",
        env_spec.id,
        spec.spaces.observation,
        spec.spaces.action
    );
    let mut runner =
        PolicyRunner::new(AnyPolicy::Trained(trained.into(), mode), partner, &spec.spaces);
    if let Some(path) = gif {
        write_file(&path, "gif", |file| {
            if !write_gif(&env_spec, &mut runner, seed, Detail::FULL, file)? {
                warn!("the episode is too long for a GIF, which shows only its start");
            }
            Ok(())
        })?;
    }
    let mut score = evaluate_and_sample(&mut *envs, &mut runner, episodes, seed, settings, || ())?;
    let samples = std::mem::take(&mut score.samples);
    // A seat that never joins its episode has no states.
    let has_states = !samples.is_empty() && samples.iter().all(|sample| !sample.is_empty());
    let demonstrated = demonstrated.filter(|_| has_states);
    let distance = demonstrated
        .map(|demonstrated| demonstrated.distance_of_evaluation(&samples, &score).mean());

    let mut json = json!(score);
    if let Some(distance) = distance {
        json["demo_distance"] = distance.into();
    }
    if let [first, second] = score.seat_results[..] {
        json["wins"] = (first.wins + second.wins).into();
        json["draws"] = (first.draws + second.draws).into();
        json["losses"] = (first.losses + second.losses).into();
    }
    common.report(&json, describe(&env_spec.id, seed, &score, distance)?)
}

fn describe(env: &str, seed: u64, score: &Score, distance: Option<f64>) -> Result<String> {
    let mut text = format!(
        "{env}, {} episodes from seed {seed}: mean return {} (deviation {}), mean length {:.1}",
        score.episodes,
        Figure(score.mean_return),
        Figure(score.std_return),
        score.mean_length
    );
    if let Some(rate) = score.success_rate {
        write!(text, ", success {:.1}%", 100.0 * rate)?;
    }
    if let Some(distance) = distance {
        write!(text, "\nDistance from the demonstrations: {}", Figure(distance))?;
    }
    for (seat, &mean) in score.seat_returns.iter().enumerate() {
        write!(text, "\nFrom seat {seat}: {}", Figure(mean))?;
        if let Some(Results { wins, draws, losses }) = score.seat_results.get(seat) {
            write!(text, " ({wins} wins, {draws} draws, {losses} losses)")?;
        }
    }
    let returns = score.episode_returns.iter().take(MOST_LISTED_EPISODES).enumerate();
    let each = returns.map(|(episode, &total)| {
        let has_failed = score.episode_successes.get(episode) == Some(&false);
        format!("{}{}", Figure(total), if has_failed { " (failed)" } else { "" })
    });
    write!(text, "\nEpisode returns: {}", Vec::from_iter(each).join(", "))?;
    if score.episodes > MOST_LISTED_EPISODES {
        write!(text, ", and more that --json gives")?;
    }
    Ok(text)
}

/// Returns the other player of a run's own evaluations, if they had one.
pub(super) fn usual_partner(
    run: &Path,
    spec: &RunSpec,
    env_spec: &EnvSpec,
    device: DeviceChoice,
) -> Result<Option<AnyPolicy>> {
    if !spec.spaces.two_players {
        return own_partner(run, device);
    }
    Ok(Some(AnyPolicy::opponent(spec.settings.evaluation.opponent, env_spec)?))
}

/// Loads the partner that `name` stands for: a run's folder, or else a built-in policy.
fn named_partner(name: &Path, spec: &RunSpec, device: DeviceChoice) -> Result<AnyPolicy> {
    let built_in = match name.to_string_lossy().to_lowercase().as_str() {
        "perfect" if spec.env == "TicTacToe" => Ok(Opponent::Depth(9)),
        other => other.parse(),
    };
    if !RunFolder::new(name).holds_run() {
        let opponent = built_in.map_err(|names| {
            anyhow!("{} holds no run; if it is a built-in player, {names}", name.display())
        })?;
        check_partner(name, spec, &spec.env, &spec.spaces)?;
        return Ok(AnyPolicy::opponent(opponent, &EnvSpec::of(spec))?);
    }
    let partner = load_policy(name, Which::Kept, device)?;
    check_partner(name, partner.spec(), &spec.env, &spec.spaces)?;
    Ok(AnyPolicy::usual(partner))
}
