use std::collections::HashSet;
use std::fs;
use std::thread::sleep;
use std::time::Duration;

use rand::RngExt;
use understudy_common::message::{Reply, Request, Supply};
use understudy_common::{Batch, random_stream};
use understudy_model::Archive;

use crate::harness::{Sandbox, assert_says, free_address, number};
use crate::mock::MockReplay;

const RUN: &str = "--env Pendulum-v1 --demos demos/Pendulum-v1.npz";

/// Runs a learner process until `total` updates, `new` of them its own, on one fixed batch.
fn train_on_fixed_batches(sandbox: &Sandbox, out: &str, mut new: usize, total: u64) -> Vec<u8> {
    let envs = understudy_envs::EnvSpec::named("Pendulum-v1").open(1).unwrap();
    let demos = understudy_demos::read(&sandbox.path("demos/Pendulum-v1.npz")).unwrap();
    let episode = &demos.fit(envs.spaces()).unwrap()[0];
    let replay = MockReplay::new();
    let mut process =
        sandbox.start(&format!("learner {RUN} --out {out} --replay {}", replay.address()));
    let mut learner = replay.accept();
    loop {
        match learner.receive() {
            Request::Sample(draw) => {
                let mut batch = Batch::new(episode, draw.window, draw.size);
                (0..draw.size).for_each(|start| batch.push(episode, start % episode.len(), 1.0));
                learner.send(&Reply::Batches { tag: draw.tag, batches: vec![batch] });
            }
            Request::Progress(progress) if progress.updates == total => break,
            Request::Progress(_) => {
                let updates = std::mem::take(&mut new);
                let supply = Supply { updates, env_steps: 0, windows: 1, priority_mass: 1.0 };
                learner.send(&Reply::Supply(supply));
            }
            _ => {}
        }
    }
    process.terminate();
    sandbox.read(&format!("{out}/checkpoint.safetensors"))
}

#[test]
fn resuming_in_a_new_process_equals_never_stopping() {
    let sandbox = Sandbox::new();
    let halfway = train_on_fixed_batches(&sandbox, "resumed", 10, 10);
    let resumed = train_on_fixed_batches(&sandbox, "resumed", 10, 20);
    let straight = train_on_fixed_batches(&sandbox, "straight", 20, 20);
    assert!(resumed.len().abs_diff(halfway.len()) < 100);
    let [halfway, resumed, straight] = [halfway, resumed, straight].map(|bytes| {
        let mut archive = Archive::from_bytes(&bytes).unwrap();
        // These hold the run's id and its seconds.
        ["spec", "ledger"].into_iter().for_each(|note| archive.set_note(note, ""));
        archive
    });
    assert!(resumed == straight && resumed != halfway);
}

#[test]
fn a_finished_run_is_kept_until_higher_limits_extend_it() {
    let sandbox = Sandbox::new();
    let first = sandbox.json(&format!("train {RUN} --out run --steps 5000"));
    let policy = sandbox.read("run/policy.safetensors");
    assert_says(
        &sandbox.refusal(&format!("train {RUN} --out run")),
        "run already holds a run; add --resume",
    );
    assert_says(
        &sandbox.refusal("train --out run --resume --env CartPole-v1"),
        "env = \"Pendulum-v1\"",
    );
    assert_says(
        &sandbox.refusal("train --out run --resume --set network.hidden=32"),
        "network.hidden = [64, 64]",
    );

    let mut again = sandbox.start("train --out run --resume --json");
    assert_eq!(again.result(), first);
    assert_says(&again.log(), "already finished");
    assert_eq!(sandbox.read("run/policy.safetensors"), policy);

    fs::rename(sandbox.path("run"), sandbox.path("moved")).unwrap();
    let mut extended = sandbox.start("train moved/config.toml --resume --steps 15000 --json");
    let result = extended.result();
    assert_says(
        &extended.log(),
        &format!("at {} steps and {} updates", first["env_steps"], first["updates"]),
    );
    assert!(
        number(&result["env_steps"]) >= 15_000.0
            && number(&result["updates"]) > number(&first["updates"])
    );
    assert_ne!(sandbox.read("moved/policy.safetensors"), policy);
}

#[test]
fn a_cut_checkpoint_gives_way_to_the_one_before() {
    let sandbox = Sandbox::new();
    let first = sandbox.json(&format!("train {RUN} --out run --steps 4000"));
    sandbox.json("train --out run --resume --steps 10000");
    let newest = sandbox.read("run/checkpoint.safetensors");
    sandbox.write("run/checkpoint.safetensors", &newest[..newest.len() / 2]);
    let mut resumed = sandbox.start("train --out run --resume");
    resumed.succeeds();
    assert_says(&resumed.log(), "using the checkpoint before it");
    assert_says(&resumed.log(), &format!("and {} updates", first["updates"]));

    for name in ["run/checkpoint.safetensors", "run/checkpoint.previous.safetensors"] {
        sandbox.write(name, "cut");
    }
    let mut hopeless = sandbox.start("train --out run --resume");
    assert_eq!(hopeless.wait().code(), Some(1));
    assert_says(&hopeless.log(), "not a whole safetensors file");
    assert_eq!(sandbox.read("run/checkpoint.safetensors"), b"cut");

    for name in ["run/checkpoint.safetensors", "run/checkpoint.previous.safetensors"] {
        fs::remove_file(sandbox.path(name)).unwrap();
    }
    sandbox.start("train --out run --resume").logged("error: run has a policy but no checkpoint");
}

#[test]
fn twenty_kills_during_saves_lose_no_saved_update() {
    let sandbox = Sandbox::new();
    let (_replay, address) = sandbox.replay("");
    let _actor = sandbox.start(&format!("actor --replay {address}"));
    let command = format!(
        "learner {RUN} --out run --time 1000 --set learner.checkpoint_seconds=0 --replay {address}"
    );
    let first = sandbox.start(&command);
    sandbox.await_updates(&address, 5);
    drop(first);
    let mut counts = Vec::new();
    for kill in 0..20 {
        let mut learner = sandbox.start(&command);
        counts.push(
            learner.logged(" steps and ").trim_end_matches(" updates").parse::<u64>().unwrap(),
        );
        // On a busy machine, no learner might live long enough to save without this.
        if kill % 5 == 0 {
            sandbox.await_updates(&address, 5);
        }
        sleep(Duration::from_millis(60 + 7 * kill));
        assert!(!learner.log().contains("checkpoint before"), "{}", learner.log());
    }
    assert!(counts.is_sorted() && counts[0] < counts[19], "{counts:?}");
    sandbox.json("eval run --episodes 1");
}

#[test]
fn a_resumed_learner_tells_actors_the_step_that_schedules_had_reached() {
    let sandbox = Sandbox::new();
    let replay = MockReplay::new();
    let first =
        sandbox.json("train --env CartPole-v1 --out run --steps 5000 --set dqn.ramp_steps=10000");
    let _process =
        sandbox.start(&format!("learner --out run --steps 20000 --replay {}", replay.address()));
    let mut learner = replay.accept();
    let Request::Announce { spec, .. } = learner.receive() else {
        panic!("a learner opens with its run")
    };
    let Request::Publish(weights) = learner.receive() else {
        panic!("a learner sends its weights next")
    };
    assert_eq!(spec.settings.dqn.ramp_steps, 10_000);
    assert_eq!(first["env_steps"], weights.env_steps);
}

#[test]
fn writes_that_fail_spare_the_checkpoint_and_do_not_stop_training() {
    let sandbox = Sandbox::new();
    sandbox.json(&format!("train {RUN} --out run --steps 4000"));
    let checkpoint = sandbox.read("run/checkpoint.safetensors");
    // The policy fits in this and the checkpoint does not, as on a disk that is nearly full.
    let mut run = sandbox.start_with_file_limit(
        checkpoint.len() / 2,
        "train --out run --resume --steps 20000 --set learner.checkpoint_seconds=0.1",
    );
    assert_eq!(run.wait().code(), Some(1));
    assert_says(&run.log(), "the last checkpoint is whole, and training goes on");
    assert_says(&run.log(), "error: cannot write run/checkpoint.safetensors");
    assert!(sandbox.read("run/checkpoint.safetensors") == checkpoint);
    sandbox.json("train --out run --resume --steps 6000");
}

#[test]
fn a_changed_number_in_a_checkpoint_or_policy_never_causes_a_panic() {
    let sandbox = Sandbox::new();
    let mut random = random_stream(&[1]);
    sandbox.json(&format!("train {RUN} --out run --steps 3000 --set network.hidden=4"));
    let address = free_address();
    let readers = [
        ("run/kept.safetensors", "eval run --episodes 1".to_owned()),
        (
            "run/checkpoint.safetensors",
            format!("learner --out run --steps 9000 --supervised --replay {address}"),
        ),
    ];
    for (file, command) in readers {
        let whole = Archive::from_bytes(&sandbox.read(file)).unwrap();
        let mut codes = HashSet::new();
        let spec = whole.note::<String>("spec").unwrap().into_bytes();
        // Digits keep the syntax, and a new checksum lets them reach the checks behind it.
        let digits: Vec<usize> = (0..spec.len()).filter(|&at| spec[at].is_ascii_digit()).collect();
        for _ in 0..60 {
            let mut archive = whole.clone();
            let mut spec = spec.clone();
            spec[digits[random.random_range(0..digits.len())]] = random.random_range(b'0'..=b'9');
            archive.set_note("spec", String::from_utf8(spec).unwrap());
            sandbox.write(file, archive.to_bytes().unwrap());
            let _ = fs::remove_file(sandbox.path("run/checkpoint.previous.safetensors"));
            let mut process = sandbox.start(&command);
            codes.insert(process.wait().code());
            assert!(!process.log().contains("panicked"), "{}", process.log());
        }
        assert_eq!(codes, [Some(0), Some(1)].into(), "{file}");
    }
}

#[test]
fn divergence_stops_the_run_and_spares_its_checkpoint() {
    let sandbox = Sandbox::new();
    sandbox.json("train --env CartPole-v1 --out run --steps 3000");
    let mut archive = Archive::from_bytes(&sandbox.read("run/checkpoint.safetensors")).unwrap();
    archive.insert("target.2.bias".to_owned(), vec![2], vec![3e38; 2]);
    let doomed = archive.to_bytes().unwrap();
    sandbox.write("run/checkpoint.safetensors", &doomed);
    let mut run = sandbox.start("train --out run --resume --steps 50000");
    assert_eq!(run.wait().code(), Some(1));
    assert_says(&run.log(), "error: training diverged");
    assert_eq!(sandbox.read("run/checkpoint.safetensors"), doomed);
}
