//! Each policy is judged on unseen episodes, against a floor that leaves room for the timing between
//! processes and for the rounding of other processors.

use std::fs;

use serde_json::Value;

use crate::harness::{EXAMPLES, Sandbox, assert_says, number};

#[test]
fn the_example_imitates_and_prints_its_return_beside_the_demonstrations() {
    let sandbox = Sandbox::new();
    sandbox.write("examples/pendulum.toml", fs::read(format!("{EXAMPLES}/pendulum.toml")).unwrap());
    fs::rename(sandbox.path("demos"), sandbox.path("examples/demos")).unwrap();
    let mut run = sandbox.start("train examples/pendulum.toml");
    run.succeeds();
    let score = number(&sandbox.json("eval runs/pendulum")["mean_return"]);
    sandbox.assert_learned("runs/pendulum", 100, -400.0);
    assert_says(
        &run.output(),
        &format!("policy {}, demonstrations -132.2", understudy_common::Figure(score)),
    );

    let metrics = String::from_utf8(sandbox.read("runs/pendulum/metrics.jsonl")).unwrap();
    let records: Vec<Value> =
        metrics.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let of = |event: &'static str| records.iter().filter(move |record| record["event"] == event);
    let best =
        of("evaluation").map(|record| number(&record["mean_return"])).fold(f64::MIN, f64::max);
    assert!(
        (number(&sandbox.json("eval runs/pendulum --best")["mean_return"]) - best).abs() < 1e-9
    );
    assert!(
        of("progress").any(
            |record| record["discriminator_accuracy"].is_f64() && record["weight_lag"].is_f64()
        )
    );
    assert_eq!(of("end").count(), 1);
}

#[test]
fn every_example_config_runs() {
    let sandbox = Sandbox::new();
    sandbox.json("record --env Maze --policy solver --out mazes.npz");
    sandbox.json("record --env MoveToBeacon --episodes 2 --out beacon.npz");
    let files = fs::read_dir(EXAMPLES)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    for name in files.filter(|name| name.ends_with(".toml")) {
        sandbox.write(&name, fs::read(format!("{EXAMPLES}/{name}")).unwrap());
        assert_eq!(
            sandbox.json(&format!(
                "train {name} --out {name}.run --steps 3000 --set evaluation.episodes=2"
            ))["stopped_by"],
            "steps"
        );
    }
}

#[test]
fn eight_actors_learn_to_park_on_the_right() {
    let sandbox = Sandbox::new();
    sandbox.json(
        "train --env CartPole-v1 --demos demos/CartPole-v1.park-right.npz --out run --actors 8",
    );
    let played = sandbox.json("record run --episodes 20 --seed 5000 --out played.npz");
    assert!(number(&played["mean_return"]) > 300.0, "{played}");
    let envs = understudy_envs::EnvSpec::named("CartPole-v1").open(1).unwrap();
    let episodes =
        understudy_demos::read(&sandbox.path("played.npz")).unwrap().fit(envs.spaces()).unwrap();
    let positions: Vec<f32> = episodes
        .iter()
        .flat_map(|episode| episode.observations[0].values().iter().step_by(4).copied())
        .collect();
    let mean = positions.iter().sum::<f32>() / positions.len() as f32;
    assert!(mean > 0.5, "{mean}");
}

#[test]
fn a_recording_teaches_and_the_weights_that_scored_are_saved() {
    let sandbox = Sandbox::new();
    let recorded = sandbox.json(
        "record --env MountainCarContinuous-v0 --policy scripted --episodes 10 --out new/car.npz",
    );
    assert_eq!(recorded, sandbox.json("demos new/car.npz --env MountainCarContinuous-v0"));
    assert!(
        recorded["format"] == "npz"
            && recorded["episodes"] == 10
            && number(&recorded["mean_return"]) > 90.0
    );
    let result =
        sandbox.train_to(90.0, "--env MountainCarContinuous-v0 --demos new/car.npz --out run");
    sandbox.assert_learned("run", 50, 50.0);
    assert_eq!(sandbox.json("eval run")["mean_return"], result["eval_return"]);
}

#[test]
fn observations_alone_teach_through_the_state_transition_discriminator() {
    let sandbox = Sandbox::new();
    let envs = understudy_envs::EnvSpec::named("Pendulum-v1").open(1).unwrap();
    let episodes = understudy_demos::read(&sandbox.path("demos/Pendulum-v1.npz"))
        .unwrap()
        .fit(envs.spaces())
        .unwrap();
    let mut table = "episode,obs_0,obs_1,obs_2\n".to_owned();
    for (index, episode) in episodes.iter().enumerate() {
        for row in episode.observations[0].values::<f32>().chunks(3) {
            table += &format!("{index},{},{},{}\n", row[0], row[1], row[2]);
        }
    }
    sandbox.write("seen.csv", table);
    let run = "--env Pendulum-v1 --demos seen.csv --out run";
    assert_says(
        &sandbox.refusal(&format!("train {run} --set imitation.discriminator=state-action")),
        "no actions",
    );
    sandbox.train_to(-209.0, run);
    sandbox.assert_learned("run", 100, -500.0);
    assert_says(&String::from_utf8(sandbox.read("run/config.toml")).unwrap(), "state-transition");

    sandbox.json("eval run --episodes 1 --gif swing.gif");
    assert_eq!(gif::Decoder::new(&sandbox.read("swing.gif")[..]).unwrap().into_iter().count(), 201);
}
