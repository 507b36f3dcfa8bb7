//! A program written against the libraries of release 5cfe955. It compiles and passes at that
//! commit too, so a change that needs an edit here would break a user's program.

#![allow(deprecated)]

use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use tokio_util::sync::CancellationToken;
use understudy_actor::{Agent, Decision, Mode, Player, Strategy};
use understudy_common::access::Servers;
use understudy_common::message::{Reply, Request, Weights};
use understudy_common::settings::{DiscriminatorKind, Opponent, Sampler, Settings};
use understudy_common::{
    Algorithm, Batch, Column, DType, Discounted, Done, History, NStep, RunSpec, Space, Spaces,
    Window, frame, random_stream,
};
use understudy_envs::{EnvError, Recipe};
use understudy_learner::{Job, Ledger, Limits, Outcome, Progress, RunFolder, StopReason, Which};
use understudy_model::continuous::{Gaussian, Sample, critic_input, critic_network};
use understudy_model::discrete::LegalValues;
use understudy_model::{
    Archive, ArchiveError, Blueprint, Compute, DeviceChoice, Discriminator, Distribution, Encoder,
    Found, Head, Inputs, MlpConfig, Networks, POLICY, PolicyNetwork, Sequences, Support, Trainable,
    Transitions, World, read_back, to_onnx, to_vec,
};
use understudy_replay::Server;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/released/5cfe955");

/// These are all the names that the release exports.
#[allow(unused_imports)]
mod exported {
    mod actor {
        use understudy_actor::{
            ActorError, Agent, Decision, Mode, Options, Player, Strategy, benchmark_search,
            evaluate, parallel_episodes, play_back, record, run,
        };
    }

    mod common {
        use understudy_common::access::{Address, Identity, Servers, Stream, TlsFileError, Trust};
        use understudy_common::frame::{
            FrameError, FrameReader, HEARTBEAT, MAX_FRAME_BYTES, SILENCE_LIMIT, decode, encode,
        };
        use understudy_common::link::{Event, Link, LinkError, Links, Outbox};
        use understudy_common::message::{
            Draw, Errors, Evaluation, EvaluationJob, Hello, PROTOCOL_VERSION, Progress, Push,
            Reply, Request, Results, Role, Score, Supply, VERSIONS_PER_EPOCH, Weights, actor_name,
        };
        use understudy_common::packed::{deserialize, serialize};
        use understudy_common::pulse::{beat, take};
        use understudy_common::settings::{
            ActorSettings, BcSettings, DdpgSettings, DiscriminatorKind, DqnSettings,
            EvaluationSettings, Exploration, GameSettings, ImitationSettings, LearnerSettings,
            MAX_ENVS, MAX_EPISODES, MuzeroNetwork, MuzeroSettings, NetworkSettings, Noise,
            Opponent, ReplaySettings, RewardForm, SacSettings, Sampler, SearchKind, SettingError,
            Settings, SoftQSettings, VtraceSettings, within,
        };
        use understudy_common::status::{ActorRow, Bottleneck, Status};
        use understudy_common::{
            ABSENT, Algorithm, Argument, Batch, BoxSpace, Column, DType, Discounted, Done, Element,
            History, HistoryError, HistorySlice, LOG_EVERY, NStep, Random, RunSpec, Space, Spaces,
            UnitList, Window, random_stream,
        };
    }

    mod demos {
        use understudy_demos::{Bounds, DemoError, Demonstrations, Summary, read, write};
    }

    mod envs {
        use understudy_envs::{
            Controller, Entry, EnvError, Environments, Picture, Recipe, Timestep, canonical_id,
            catalog,
        };
    }

    mod learner {
        use understudy_learner::{
            Claim, FolderError, Job, LearnerError, Ledger, Limits, Outcome, Progress, RunFolder,
            StopReason, Which, benchmark, run,
        };
    }

    mod model {
        use understudy_model::continuous::{
            CRITIC, Gaussian, Sample, critic_input, critic_network,
        };
        use understudy_model::discrete::{Choices, LegalValues};
        use understudy_model::{
            Archive, ArchiveError, Blueprint, Compute, DeviceChoice, DeviceError, Discriminator,
            Distribution, Encoder, Examples, Found, Head, Inputs, Mlp, MlpConfig, Networks, Output,
            POLICY, PolicyNetwork, Sequences, Support, Trainable, Transitions, World, read_back,
            to_onnx, to_vec,
        };
    }

    mod replay {
        use understudy_replay::{Options, Rates, Server, ServerError, benchmark};
    }
}

fn spaces(env: &str) -> Spaces {
    Recipe::named(env).open(1).unwrap().spaces().clone()
}

fn stored(run: &str) -> (RunSpec, Archive) {
    RunFolder::new(Path::new(FIXTURES).join(run)).policy(Which::Latest).unwrap()
}

fn episodes(file: &str, spaces: &Spaces) -> Vec<History> {
    understudy_demos::read(&Path::new(FIXTURES).join(file)).unwrap().fit(spaces).unwrap()
}

/// Loads a stored run's policy network and encoder, with the episode that it recorded.
fn loaded(run: &str) -> (RunSpec, Networks, Encoder, History) {
    let (spec, archive) = stored(run);
    let blueprint: Blueprint = PolicyNetwork::blueprint(&spec);
    let networks = blueprint.load(POLICY, &archive, &Compute::cpu()).unwrap();
    let encoder = Encoder::load(&spec, &archive).unwrap();
    let episode = episodes(&format!("{run}.recording.npz"), &spec.spaces).remove(0);
    (spec, networks, encoder, episode)
}

/// Encodes the first observation of an episode, with an empty memory.
fn first_inputs(spec: &RunSpec, encoder: &Encoder, episode: &History) -> Inputs {
    let observations: Vec<_> = episode.observations.iter().map(|part| part.select(&[0])).collect();
    let masks = episode.masks.select(&[0]);
    let memories = Column::empty(DType::F32, spec.memory_width()).zeros_like(1);
    Inputs::step(spec, encoder, (&observations, &masks), &memories, &Compute::cpu())
}

#[track_caller]
fn assert_near(found: &[f32], expected: &[f32]) {
    let is_near = |(found, expected): (&f32, &f32)| (found - expected).abs() < 1e-4;
    assert!(
        found.len() == expected.len() && found.iter().zip(expected).all(is_near),
        "{found:?} against {expected:?}"
    );
}

#[test]
fn algorithms_are_named_and_say_what_they_can_do() {
    use Algorithm::{Bc, Ddpg, Dqn, Muzero, Sac, SoftQ, Vtrace};
    for algo in [Dqn, SoftQ, Sac, Ddpg, Vtrace, Muzero, Bc] {
        let name = match algo {
            Dqn => "dqn",
            SoftQ => "soft-q",
            Sac => "sac",
            Ddpg => "ddpg",
            Vtrace => "vtrace",
            Muzero => "muzero",
            Bc => "bc",
            _ => unreachable!("the first release has no other algorithm"),
        };
        assert_eq!(algo.to_string(), name);
        assert_eq!(name.parse(), Ok(algo));
        assert_eq!(serde_json::to_value(algo).unwrap(), name);
        assert_eq!(algo.can_remember(), [Vtrace, Bc].contains(&algo));
        assert_eq!(algo.needs_experience(), algo != Bc);
        assert!(Settings::defaults(algo, true).validate().is_ok());
    }
    assert!(Algorithm::acting_in(&Space::Discrete(2)).starts_with(&[Dqn, SoftQ]));
    assert!(Algorithm::acting_in(&Space::vector(&[-1.0], &[1.0])).starts_with(&[Sac, Ddpg]));
}

#[test]
fn a_spec_has_its_algorithms_defaults_and_windows() {
    let new = |algo| RunSpec::new("CartPole-v1", spaces("CartPole-v1"), algo, false);
    let mut dqn = new(Algorithm::Dqn);
    assert_eq!(dqn.settings, Settings::defaults(Algorithm::Dqn, false));
    assert_eq!(dqn.settings.replay.sampler, Sampler::Prioritized);
    dqn.settings.learner.n_step = 5;
    assert_eq!(dqn.window(), Window { context: 0, steps: 5 });
    assert_eq!(dqn.stride(), 1);
    assert_eq!(dqn.inputs().len(), 1);
    dqn.settings.learner.discount = 2.0;
    assert!(dqn.settings.validate().unwrap_err().to_string().contains("learner.discount"));

    let mut vtrace = new(Algorithm::Vtrace);
    vtrace.settings.network.lstm_width = 8;
    assert_eq!(vtrace.settings.replay.sampler, Sampler::Fifo);
    assert_eq!(vtrace.window(), Window { context: 0, steps: 32 });
    assert_eq!(vtrace.stride(), 32);
    assert_eq!(vtrace.memory_width(), 16);
    assert_eq!(vtrace.blank_history().log_probs.width(), 1);

    let muzero = new(Algorithm::Muzero);
    assert_eq!(muzero.window().steps, 36);
    assert_eq!(muzero.blank_history().child_visits.width(), 2);

    let imitation = Settings::defaults(Algorithm::Sac, true).imitation.unwrap();
    assert_eq!(imitation.discriminator, DiscriminatorKind::StateAction);
    assert!(imitation.reward_reads_actions());
    let board = Settings::suited_to(&spaces("TicTacToe"), Algorithm::Muzero, false);
    assert_eq!(board.learner.discount, 1.0);
}

#[test]
fn a_spec_written_as_a_literal_crosses_the_wire() {
    let spec = RunSpec {
        id: "run".to_owned(),
        env: "own".to_owned(),
        env_kwargs: "{}".to_owned(),
        algo: Algorithm::SoftQ,
        seed: 3,
        spaces: Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(3)),
        settings: Settings::defaults(Algorithm::SoftQ, true),
    };
    let sent =
        frame::encode(&Request::Announce { spec: spec.clone().into(), epoch: 1, closing: false });
    let received = frame::decode(&sent.unwrap()[4..]).unwrap();
    assert!(matches!(received, Request::Announce { spec: found, epoch: 1, .. } if *found == spec));

    let sent = frame::encode(&Reply::Weights(Weights::warm_up())).unwrap();
    assert!(matches!(frame::decode(&sent[4..]), Ok(Reply::Weights(found)) if found.is_warm_up()));
}

#[test]
fn a_scripted_player_records_demonstrations_that_read_back() {
    let recipe = Recipe::named(&understudy_envs::canonical_id("cartpole-v1").unwrap());
    let mut envs = recipe.open(understudy_actor::parallel_episodes(2)).unwrap();
    let spaces = envs.spaces().clone();
    let mut player = Player::new(Strategy::BuiltIn(recipe.scripted().unwrap()), None, &spaces);
    let played = understudy_actor::record(&mut *envs, &mut player, 2, 0).unwrap();
    assert_eq!(played[0].total_reward(), 500.0);
    assert_eq!(played[0].done(499), Done::Truncated);

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("played.npz");
    understudy_demos::write(&path, &spaces, &played).unwrap();
    let read = understudy_demos::read(&path).unwrap();
    assert_eq!(read.summary().mean_return, Some(500.0));
    assert_eq!(read.fit(&spaces).unwrap()[1].observations, played[1].observations);

    assert!(understudy_envs::catalog().iter().any(|entry| entry.spaces == spaces));
    assert!(matches!(Recipe::named("CartPole").open(1), Err(EnvError::Unknown { .. })));
}

#[test]
fn a_random_player_never_beats_the_scripted_opponent() {
    let recipe = Recipe::named("TicTacToe");
    let mut envs = recipe.open(4).unwrap();
    let opponent = Strategy::opponent(Opponent::Scripted, &recipe).unwrap();
    let mut player = Player::new(Strategy::Random, Some(opponent), envs.spaces());
    let score = understudy_actor::evaluate(&mut *envs, &mut player, 4, 0, || ()).unwrap();
    assert_eq!(Vec::from_iter(score.seat_results.iter().map(|results| results.wins)), [0, 0]);
}

#[test]
fn an_agent_decides_as_it_did() {
    let (spec, archive) = stored("gail-trajectory");
    let agent = Agent::load(Arc::new(spec), &archive, &Compute::cpu()).unwrap();
    assert_eq!(agent.spec().algo, Algorithm::SoftQ);
    assert_eq!(agent.usual_mode(), Mode::Best);
    let mut envs = Recipe::of(agent.spec()).open(1).unwrap();
    envs.reset(&[(0, 0)]).unwrap();

    let strategy = Strategy::Trained(Box::new(agent.clone()), Mode::Best);
    let mut player = Player::new(strategy, None, envs.spaces());
    assert_eq!(player.begin_episode(0, 0, 0), [0]);
    let peeked = player.peek(|player| player.decide_for(0, envs.timestep())).unwrap();
    let Decision { actions, probabilities, log_probs, .. } =
        player.decide(envs.timestep()).unwrap();
    assert_eq!(peeked.actions, actions);
    assert_near(probabilities.values(), &[0.091_975, 0.908_025]);
    assert_near(&log_probs, &[-0.096_483]);
    envs.step(&actions).unwrap();
    assert_eq!(envs.timestep().rewards, [1.0]);

    let mut player = Player::new(Strategy::usual(agent), None, envs.spaces());
    let score = understudy_actor::evaluate(&mut *envs, &mut player, 1, 0, || ()).unwrap();
    assert_eq!(score.mean_return, 15.0);
}

#[test]
fn an_agents_discriminator_scores_and_relabels() {
    let (spec, archive) = stored("gail-dqn");
    let episode = &episodes("CartPole-v1.npz", &spec.spaces)[0];
    let agent = Agent::load(Arc::new(spec.clone()), &archive, &Compute::cpu()).unwrap();
    let discriminator: Discriminator = agent.discriminator().unwrap();
    let scores = discriminator.score(episode);
    assert_eq!(scores.len(), episode.len());

    let window = Window { context: discriminator.settings.context(), steps: 1 };
    let mut batch = Batch::gather(episode, window, &[(episode, 7)]);
    discriminator.relabel(&mut batch);
    assert_near(batch.rows.rewards.row(batch.step_row(0, 0)), &scores[7..8]);
    let features = discriminator.features(&discriminator.examples(&batch), None);
    assert_near(&to_vec(discriminator.head().forward(features)), &scores[7..8]);

    let settings = spec.settings.imitation.as_ref().unwrap();
    let blueprint = Discriminator::blueprint(&spec, settings);
    let networks = &blueprint.load(Discriminator::NAME, &archive, &Compute::cpu()).unwrap();
    let encoder = &Encoder::load(&spec, &archive).unwrap();
    assert_eq!(Discriminator { settings, networks, encoder }.score(episode), scores);
}

#[test]
fn discrete_heads_choose_as_they_did() {
    let (spec, networks, encoder, episode) = loaded("vtrace-structured");
    let inputs = first_inputs(&spec, &encoder, &episode);
    let output = PolicyNetwork { spec: &spec, networks: &networks }.forward(&inputs);
    let distribution = Distribution::new(&spec, &inputs, &output, networks.compute());
    let heads = match &distribution {
        Distribution::Discrete(heads) => heads,
        Distribution::Continuous(_) => panic!("a function is a discrete choice"),
    };
    let (actions, probabilities) = Head::choose(heads, spec.spaces.action.parts().len(), |_, _| 5);
    assert_eq!(actions[0].values::<i32>(), [5]);
    assert_near(probabilities.values(), &[0.0, 0.0, 0.333_037, 0.0, 0.333_338, 0.333_625]);
    assert_near(&to_vec(distribution.log_probs(&actions, &encoder)), &[-1.097_736]);
    assert!(to_vec(distribution.entropy())[0] > 1.0);
    assert_eq!(output.memories(&spec, &actions).width(), spec.memory_width());

    assert!(networks.part("_lstm").is_some() && networks.without("_lstm").part("_lstm").is_none());
    assert!(std::ptr::eq(&networks["_lstm"], networks.part("_lstm").unwrap()));
}

#[test]
fn a_gaussian_policy_acts_as_it_did() {
    let (spec, networks, encoder, episode) = loaded("gail-sac");
    let compute = networks.compute();
    let inputs = first_inputs(&spec, &encoder, &episode);
    let output = PolicyNetwork { spec: &spec, networks: &networks }.forward(&inputs);
    let Distribution::Continuous(gaussian) = Distribution::new(&spec, &inputs, &output, compute)
    else {
        panic!("a torque is continuous")
    };
    assert_near(encoder.decode_actions(to_vec(gaussian.best_actions())).values(), &[-0.102_363]);

    let observations = compute.matrix(encoder.observations(&episode.observations, &[0]));
    let gaussian = Gaussian::new(networks.main(), observations.clone());
    let Sample { actions, log_probs } = gaussian.squashed(|_| 0.0);
    assert_near(&[to_vec(log_probs)[0] - encoder.log_action_scale()], &[-0.761_994]);
    let critic = critic_network(&spec).init(&mut random_stream(&[1]), compute);
    assert_eq!(critic.forward(critic_input(observations, actions)).dims(), [1, 1]);
}

#[test]
fn transitions_give_n_step_targets() {
    let (spec, networks, encoder, episode) = loaded("gail-dqn");
    let compute = networks.compute();
    let n_step = NStep { discount: 0.5, absorbing_reward: 0.0 };
    assert_eq!(n_step.fold(&[1.0; 3], Done::No), Discounted { reward: 1.75, bootstrap: 0.125 });
    let batch = Batch::gather(&episode, spec.window(), &[(&episode, 0)]);
    let transitions = Transitions::new(&batch, n_step, &encoder, compute);
    let targets = transitions.targets(compute.column(vec![8.0]));
    let mean = transitions.weighted_mean(targets.clone());
    assert_eq!(read_back([targets], [mean]), ([vec![2.75]], [2.75]));

    let values =
        LegalValues::new(networks.main().forward(transitions.observations), &batch.rows.masks);
    assert_eq!(Vec::from_iter(values.rows().map(|choices| choices.best())), [1]);
}

#[test]
fn a_muzero_search_visits_as_it_did() {
    let (spec, networks, encoder, episode) = loaded("muzero");
    let world = World { spec: &spec, networks: &networks };
    let observations = encoder.observations(&episode.observations, &[0]);
    let states = world.represent(networks.compute().matrix(observations));
    let found = world.search(states.clone(), &episode.masks.select(&[0]), 64, &mut []);
    let [Found { action, policy, visits, value, predicted }] = &found[..] else {
        panic!("one root has one result")
    };
    assert_eq!(*action, 4);
    assert_eq!(visits, &[1.0, 1.0, 5.0, 1.0, 25.0, 1.0, 5.0, 1.0, 24.0]);
    assert_near(&[policy[4], *value], &[0.112_720, -0.000_795]);
    assert_near(&world.decode(world.predict(states.clone())).values, &[*predicted]);
    assert_eq!(world.advance(states, [4].into_iter()).dims(), [1, 8]);
    assert_eq!(World::heads(&spec), [0..9, 9..12, 12..15]);
    assert!(World::can_convolve(&spec));

    let mut bins = [0.0; 3];
    Support::of(&spec.settings.muzero).encode(0.0, 1.0, &mut bins);
    assert_near(&bins, &[0.0, 1.0, 0.0]);
}

#[test]
fn a_program_clones_demonstrations_and_exports_the_policy() {
    let spec = RunSpec::new("CartPole-v1", spaces("CartPole-v1"), Algorithm::Bc, true);
    let episode = &episodes("CartPole-v1.npz", &spec.spaces)[0];
    let compute = Compute::open(DeviceChoice::Cpu, &spec, 64).unwrap();
    let encoder = Encoder::fit(&spec, &[vec![&episode.observations]]);
    let starts = Vec::from_iter((0..64).map(|start| (episode, start)));
    let batch = Batch::gather(episode, Window { context: 0, steps: 1 }, &starts);
    let sequences = Sequences::new(&batch, 0, &spec, &encoder, &compute);

    let networks = PolicyNetwork::init(&spec, &mut random_stream(&[1]), &compute);
    let mut policy = Trainable::new(networks, 1e-2).with_max_gradient_norm(10.0);
    let losses = [(); 50].map(|()| {
        policy.descend_together(|networks| {
            let output = PolicyNetwork { spec: &spec, networks }.forward(&sequences.inputs);
            let distribution = Distribution::new(&spec, &sequences.inputs, &output, &compute);
            let loss = -distribution.log_probs(&sequences.actions, &encoder).mean();
            (loss.clone(), to_vec(loss)[0])
        })
    });
    assert!(losses[49] < 0.5 * losses[0], "{losses:?}");

    let mut archive = Archive::default();
    assert!(matches!(to_onnx(&spec, &archive), Err(ArchiveError::Missing(_))));
    encoder.save(&mut archive);
    policy.networks().save(POLICY, &mut archive);
    archive.set_spec(&spec).unwrap();
    let archive = Archive::from_bytes(&archive.to_bytes().unwrap()).unwrap();
    assert_eq!(archive.spec().unwrap(), spec);
    assert!(to_onnx(&spec, &archive).unwrap().len() > 4 * 64 * 64);
    assert!(Agent::load(Arc::new(spec), &archive, &compute).unwrap().discriminator().is_none());
}

#[test]
fn a_network_is_trained_averaged_and_restored() {
    let compute = Compute::cpu();
    let untrained = MlpConfig::new(1, &[8], 1).init(&mut random_stream(&[1]), &compute);
    let input = compute.column(vec![1.0]);
    let mut trainable = Trainable::new(untrained.clone(), 0.01).with_weight_decay(0.0);
    for _ in 0..300 {
        trainable.descend(|network| ((network.forward(input.clone()) - 2.0).square().mean(), ()));
    }
    let output = to_vec(trainable.network().forward(input.clone()));
    assert!((output[0] - 2.0).abs() < 0.05, "{output:?}");

    let mut average = Networks::from(untrained.clone());
    average.mix(trainable.networks(), 1.0);
    assert_near(&to_vec(average.main().forward(input.clone())), &output);

    let mut archive = Archive::default();
    trainable.save("own", &mut archive);
    let mut restored = Trainable::new(untrained, 0.01);
    restored.restore("own", &archive).unwrap();
    assert_eq!(to_vec(restored.network().forward(input)), output);
}

#[test]
fn a_ledger_counts_either_kind_of_step() {
    let ledger = Ledger {
        env_steps: 0,
        cloned_steps: 64,
        updates: 1,
        seconds: 0.5,
        eval_return: None,
        best_return: None,
        held_out_loss: None,
    };
    assert_eq!(ledger.steps(), 64);
    let outcome = serde_json::to_value(Outcome { ledger, stopped_by: StopReason::Time }).unwrap();
    assert!(outcome["stopped_by"] == "time" && outcome["cloned_steps"] == 64, "{outcome}");
}

#[test]
fn one_program_runs_all_three_roles() {
    let stop = CancellationToken::new();
    let options = understudy_replay::Options {
        token: None,
        tls: None,
        exit_when_done: true,
        dir: None,
        snapshot_every: Duration::ZERO,
        metrics: None,
    };
    let server = Server::bind("127.0.0.1:0", options).unwrap();
    let actor = understudy_actor::Options {
        replay: Servers::at(server.address()),
        envs: Some(4),
        device: DeviceChoice::Cpu,
        allowed_modules: Vec::new(),
    };
    let spec = RunSpec::new("CartPole-v1", spaces("CartPole-v1"), Algorithm::Dqn, true);
    let job = Job {
        demos: episodes("CartPole-v1.npz", &spec.spaces).into(),
        demo_return: Some(500.0),
        spec,
        start_from: None,
        partner: None,
        config: String::new(),
        limits: Limits { steps: Some(3_000), seconds: None, stop_at_return: None },
        device: DeviceChoice::Cpu,
        replay: Servers::at(server.address()),
    };
    let directory = tempfile::tempdir().unwrap();
    let folder = RunFolder::new(directory.path());
    let claim = folder.clone().claim("mine").unwrap();

    let outcome = thread::scope(|scope| {
        // A failure stops the other roles, which the scope would otherwise wait for.
        let _guard = stop.clone().drop_guard();
        scope.spawn(|| server.run(stop.clone()).unwrap());
        scope.spawn(|| {
            let on_failure = stop.clone().drop_guard();
            understudy_actor::run(&actor, &stop).unwrap();
            on_failure.disarm();
        });
        let watch = |progress: &Progress| {
            assert_eq!(progress.ledger.cloned_steps, 0);
            assert!((0.0..=1.0).contains(&progress.share_done));
        };
        understudy_learner::run(claim, job, &stop, watch).unwrap()
    });
    assert_eq!(outcome.stopped_by, StopReason::Steps);
    assert!(outcome.ledger.updates > 0 && outcome.ledger.eval_return.is_some(), "{outcome:?}");
    assert!(folder.holds_run() && folder.has_checkpoint());
    assert_eq!(folder.policy(Which::Best).unwrap().0.id, "mine");
}
