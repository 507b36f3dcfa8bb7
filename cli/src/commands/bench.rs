//! `bench` times one part of the system alone.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use understudy_agents::{Builder, default_spec, find};
use understudy_common::settings::SearchKind;
use understudy_common::{RunSpec, Space};
use understudy_envs::EnvSpec;
use understudy_learner::UpdateCosts;
use understudy_replay::Rates;

use crate::Program;
use crate::arguments::{Bench, Common, Shapes};
use crate::supervisor::Reported;

pub(super) fn run(part: Bench, program: &Program, common: Common) -> Result<()> {
    match part {
        Bench::Replay { window, seconds } => {
            let Rates { inserts_per_s, samples_per_s } =
                understudy_replay::benchmark(window, Duration::from_secs(seconds as u64))?;
            let json = json!({ "window": window, "inserts_per_s": inserts_per_s, "samples_per_s": samples_per_s });
            common.report(&json, format_args!("{inserts_per_s:.0} inserts/s and {samples_per_s:.0} samples/s of {window}-step items"))
        }
        Bench::Update { shapes, imitate, device, seconds, updates } => {
            let Shapes { hidden, batch, .. } = shapes;
            let (builder, spec) = shaped_spec(shapes, imitate)?;
            let algo = builder.name();
            let compute = builder.open_training_device(device, &spec)?;
            let is_enough = |made, time: Duration| {
                updates.map_or(time.as_secs() >= seconds as u64, |wanted| made >= wanted)
            };
            let UpdateCosts { updates_per_s, read_backs_per_update } =
                understudy_learner::measure_updates(&spec, &compute, is_enough)?;
            let json = json!({
                "algo": algo,
                "hidden": hidden,
                "batch": batch,
                "updates_per_s": updates_per_s,
                "read_backs_per_update": read_backs_per_update,
            });
            common.report(
                &json,
                format_args!(
                    "{updates_per_s:.0} updates/s of {algo} at width {hidden} and batch {batch}"
                ),
            )
        }
        Bench::Act { shapes, device, seconds } => {
            let Shapes { hidden, batch, .. } = shapes;
            let (builder, spec) = shaped_spec(shapes, false)?;
            let algo = builder.name();
            ensure!(builder.shape_keys().is_empty(), "{algo} acts by search; use `bench search`");
            let compute = builder.open_device(device, &spec, batch)?;
            let time = Duration::from_secs(seconds as u64);
            let rate = understudy_actor::benchmark_acting(&spec, batch, &compute, time)?;
            let json =
                json!({ "algo": algo, "hidden": hidden, "batch": batch, "actions_per_s": rate });
            common.report(
                &json,
                format_args!("{rate:.0} actions/s of {algo} at width {hidden} and batch {batch}"),
            )
        }
        Bench::Search { hidden, batch, simulations, puct, device, seconds } => {
            let builder = find("muzero").map_err(anyhow::Error::msg)?;
            let mut spec = spec(builder, hidden, false)?;
            let search = if puct { SearchKind::Puct } else { SearchKind::Gumbel };
            spec.settings.muzero.search = search;
            spec.settings.muzero.simulations = simulations;
            spec.settings.validate()?;
            let compute = builder.open_device(device, &spec, batch)?.on_every_core();
            let rate = understudy_actor::benchmark_search(
                &spec,
                batch,
                &compute,
                Duration::from_secs(seconds as u64),
            )?;
            let json = json!({ "search": search, "hidden": hidden, "batch": batch, "simulations": simulations, "simulations_per_s": rate });
            common.report(
                &json,
                format_args!("{rate:.0} simulations/s at width {hidden} and batch {batch}"),
            )
        }
        Bench::Pipeline { hidden, layers, seconds } => {
            let (env_steps_per_s, eval_return) = pipeline(program, &vec![hidden; layers], seconds)?;
            let json = json!({ "hidden": hidden, "layers": layers, "env_steps_per_s": env_steps_per_s, "eval_return": eval_return });
            common.report(
                &json,
                format_args!("{env_steps_per_s:.0} steps/s trained on at width {hidden}"),
            )
        }
    }
}

fn shaped_spec(shapes: Shapes, imitate: bool) -> Result<(&'static dyn Builder, RunSpec)> {
    let Shapes { algo, hidden, batch, layers, pixels } = shapes;
    let builder = find(&algo).map_err(anyhow::Error::msg)?;
    let mut spec = spec(builder, hidden, imitate)?;
    if !pixels.is_empty() {
        spec.spaces.observation = Space::bytes(&[4, 84, 84], 255);
        spec.settings.network.filters = pixels;
    }
    spec.settings.network.hidden = vec![hidden; layers];
    spec.settings.learner.batch_size = batch;
    spec.settings.validate()?;
    Ok((builder, spec))
}

/// Describes a run on CartPole or, for an algorithm with only continuous actions, on Pendulum.
fn spec(builder: &'static dyn Builder, hidden: usize, imitate: bool) -> Result<RunSpec> {
    let env = if builder.acts_in(&Space::Discrete(2)) { "CartPole-v1" } else { "Pendulum-v1" };
    let spaces = EnvSpec::named(env).open(1)?.spaces().clone();
    let mut spec = default_spec(env, spaces, builder, imitate);
    spec.settings.network.hidden = vec![hidden; 2];
    spec.settings.muzero.state_width = hidden.max(2);
    Ok(spec)
}

/// Times a real `train`, with batches large enough that the work on each step is what counts.
/// Returns the steps a second, and the last policy's return, which shows that these settings learn.
fn pipeline(program: &Program, hidden: &[usize], seconds: usize) -> Result<(f64, Option<f64>)> {
    #[derive(Deserialize)]
    struct Trained {
        env_steps: f64,
        seconds: f64,
        eval_return: Option<f64>,
    }
    let folder = tempfile::tempdir()?;
    let mut train = program
        .command()
        .args([
            "train",
            "--env=CartPole-v1",
            "--algo=vtrace",
            "--actors=1",
            "--supervised",
            "--json",
            "--log=warn",
        ])
        .args([
            "--set=actor.envs=256",
            "--set=actor.slice_steps=256",
            "--set=learner.batch_size=16",
            "--set=replay.slack_steps=16384",
            "--set=replay.capacity_steps=50000",
            "--set=evaluation.every=1e9",
        ])
        .args([format!("--set=network.hidden={hidden:?}"), format!("--time={seconds}")])
        .arg("--out")
        .arg(folder.path())
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    // The child stops when its standard input closes, so the pipe is held open until it ends.
    let _stdin = train.stdin.take();
    let output = train.wait_with_output()?;
    ensure!(output.status.success(), Reported("the benchmark's run has failed".to_owned()));
    let Trained { env_steps, seconds, eval_return } = serde_json::from_slice(&output.stdout)?;
    Ok((env_steps / seconds, eval_return))
}
