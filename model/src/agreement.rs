//! Holds the fused kernels on each instruction set, and wgpu, to ordinary Burn operations on the CPU.

use burn::tensor::Tensor;
use burn::tensor::activation::softplus;
use pulp::Arch;
use rand::RngExt;
use understudy_common::settings::MuzeroNetwork::{Convolutional, Dense};
use understudy_common::{Algorithm, Column, Random, RunSpec, Space, Spaces, random_stream};

use crate::continuous::{Gaussian, critic_network};
use crate::convolution::Sight;
use crate::convolution::tests::bytes;
use crate::lstm::Pasts;
use crate::policy::tests::{judge, structured_episode, structured_spec};
use crate::{
    Compute, DeviceChoice, Discriminator, Mlp, MlpConfig, PolicyNetwork, Trainable, World, lstm,
    to_vec,
};

fn spec(action: Space) -> RunSpec {
    RunSpec::new(
        "test",
        Spaces::new(Space::vector(&[0.0; 3], &[1.0; 3]), action),
        Algorithm::Dqn,
        true,
    )
}

fn plain() -> Compute {
    Compute { kernels: None, ..Compute::cpu() }
}

fn tuned() -> Vec<Compute> {
    let mut sets = vec![Arch::Scalar, Arch::new()];
    #[cfg(target_arch = "x86_64")]
    sets.extend(pulp::x86::V3::try_new().map(Arch::V3));
    sets.into_iter().map(|arch| Compute { kernels: Some(arch), ..Compute::cpu() }).collect()
}

fn wgpu() -> Compute {
    Compute::open(DeviceChoice::Wgpu, &spec(Space::Discrete(2)), 1).unwrap()
}

/// wgpu gets one batch size, as a software adapter takes most of a minute to compile for each.
fn large_model_cases() -> impl Iterator<Item = (Compute, Vec<usize>)> {
    tuned().into_iter().map(|compute| (compute, vec![1, 3, 256])).chain([(wgpu(), vec![3])])
}

fn run_networks() -> Vec<MlpConfig> {
    let (discrete, continuous) = (spec(Space::Discrete(3)), spec(Space::vector(&[-1.0], &[1.0])));
    let imitation = discrete.settings.imitation.as_ref().unwrap();
    let discriminator = Discriminator::blueprint(&discrete, imitation).main().clone();
    vec![
        PolicyNetwork::blueprint(&discrete).main().clone(),
        PolicyNetwork::blueprint(&continuous).main().clone(),
        critic_network(&continuous),
        discriminator,
        MlpConfig::observing(&[&bytes(&[9, 8, 2])], 3, (&[3, 4], Sight::Pictures), &[7], 2),
    ]
}

fn noise(random: &mut Random, shape: [usize; 2], compute: &Compute) -> Tensor<2> {
    compute
        .tensor((0..shape[0] * shape[1]).map(|_| random.random_range(-1.0..1.0)).collect(), shape)
}

/// Everything that a network computes, from one seed.
fn results(config: &MlpConfig, rows: usize, compute: &Compute) -> Vec<(&'static str, Vec<f32>)> {
    let random = &mut random_stream(&[rows as u64]);
    let (network, mut average) = (config.init(random, compute), config.init(random, compute));
    let input = noise(random, [rows, config.inputs()], compute);
    let weights = noise(random, [rows, config.outputs()], compute);
    let tracked = || network.with_parameters(network.parameters.clone().autodiff().require_grad());

    let (learning, moving) = (tracked(), input.clone().autodiff().require_grad());
    let gradients = (learning.forward(moving.clone()) * weights).sum().backward();
    let penalised = tracked();
    let penalty_gradients = penalised.input_gradient(input.clone()).square().sum().backward();
    average.mix(&network, 0.25);
    vec![
        ("output", to_vec(network.forward(input.clone()))),
        ("parameter gradient", to_vec(learning.parameters.grad(&gradients).unwrap())),
        ("input's gradient", to_vec(moving.grad(&gradients).unwrap())),
        ("written-out input gradient", to_vec(network.input_gradient(input))),
        ("penalty gradient", to_vec(penalised.parameters.grad(&penalty_gradients).unwrap())),
        ("average", to_vec(average.parameters)),
    ]
}

fn assert_close(found: &[f32], expected: &[f32], context: &str) {
    assert_eq!(found.len(), expected.len(), "{context}");
    for (found, expected) in found.iter().zip(expected) {
        let close = (found - expected).abs() <= 1e-4 * expected.abs().max(1.0);
        assert!(close, "{context}: {found} against {expected}");
    }
}

fn assert_agree(config: &MlpConfig, rows: usize, computes: &[Compute]) {
    let expected = results(config, rows, &plain());
    for compute in computes {
        for ((name, found), (_, expected)) in results(config, rows, compute).iter().zip(&expected) {
            assert_close(
                found,
                expected,
                &format!("{name} of {rows} rows, {config:?}, {compute:?}"),
            );
        }
    }
}

#[test]
fn the_number_of_cores_changes_no_result() {
    let (config, rows) = (MlpConfig::new(5, &[256, 256], 3), 700);
    let shared = Compute { cores: 2, ..Compute::cpu() };
    assert!(results(&config, rows, &shared) == results(&config, rows, &Compute::cpu()));
    assert_agree(&config, rows, &[shared]);
}

#[test]
fn the_number_of_cores_changes_no_search() {
    let spec = RunSpec::new("test", spec(Space::Discrete(3)).spaces, Algorithm::Muzero, false);
    let search = |cores: usize| {
        let (random, compute) = (&mut random_stream(&[3]), Compute { cores, ..Compute::cpu() });
        let networks = World::blueprint(&spec).init(random, &compute);
        let world = World { spec: &spec, networks: &networks };
        let states = world.represent(noise(random, [70, 3], &compute));
        let masks = Column::new(3, (0..210).map(|flag| u8::from(flag % 4 != 0)).collect());
        let mut streams: Vec<_> = (0..70).map(|root| random_stream(&[root])).collect();
        let found = world.search(states, &masks, 8, &mut Vec::from_iter(&mut streams));
        Vec::from_iter(found.into_iter().map(|found| (found.visits, found.value)))
    };
    assert_eq!(search(3), search(1));
}

#[test]
fn kernels_agree_with_plain_burn_at_any_size() {
    let random = &mut random_stream(&[7]);
    for _ in 0..60 {
        let hidden: Vec<usize> =
            (0..random.random_range(0..4)).map(|_| random.random_range(1..150)).collect();
        let config =
            MlpConfig::new(random.random_range(1..40), &hidden, random.random_range(1..20));
        assert_agree(&config, random.random_range(1..40), &tuned());
    }
}

#[test]
fn every_device_agrees_on_the_networks_of_a_run() {
    let computes = [tuned(), vec![wgpu()]].concat();
    for config in run_networks().into_iter().chain([MlpConfig::new(5, &[33, 17, 71], 9)]) {
        for rows in [1, 3, 256] {
            assert_agree(&config, rows, &computes);
        }
    }
}

#[test]
fn every_device_trains_a_squashed_gaussian_alike() {
    let train = |compute: &Compute| {
        let random = &mut random_stream(&[3]);
        let mut policy = Trainable::new(MlpConfig::new(3, &[19], 4).init(random, compute), 1e-3);
        let observations = noise(random, [7, 3], compute);
        let mut loss = |network: &Mlp| {
            let sample = Gaussian::new(network, observations.clone())
                .squashed(|_| random.random_range(-2.0..2.0));
            let loss = sample.log_probs.mean() - sample.actions.mean();
            (loss.clone(), loss)
        };
        let losses: Vec<f32> = (0..5).flat_map(|_| to_vec(policy.descend(&mut loss))).collect();
        [losses, to_vec(policy.network().parameters.clone())].concat()
    };
    for compute in [tuned(), vec![wgpu()]].concat() {
        assert_close(&train(&compute), &train(&plain()), &format!("{compute:?}"));
    }
}

#[test]
fn every_device_agrees_on_an_lstm() {
    let results = |rows: usize, width: usize, compute: &Compute| {
        let random = &mut random_stream(&[5]);
        let mut column =
            || Column::new(3, (0..3 * rows).map(|_| random.random_range(-4f32..4.0)).collect());
        let steps = (0..4).map(|_| column()).collect();
        let sequences = Pasts { steps, lengths: (0..rows).map(|row| 4 - row % 5).collect() };
        let gates = lstm::gates_network(3, width).init(random, compute);
        let gates = gates.with_parameters(gates.parameters.clone().autodiff().require_grad());
        let outputs = lstm::last_outputs(&gates, &sequences);
        let gradients = (outputs.clone() * noise(random, [rows, width], compute)).sum().backward();
        [to_vec(outputs), to_vec(gates.parameters.grad(&gradients).unwrap())].concat()
    };
    for compute in [tuned(), vec![wgpu()]].concat() {
        for (rows, width) in [(1, 32), (3, 7), (256, 19)] {
            let expected = results(rows, width, &plain());
            assert_close(&results(rows, width, &compute), &expected, &format!("{compute:?}"));
        }
    }
}

#[test]
fn every_device_agrees_on_a_structured_policy() {
    let results = |rows: usize, compute: &Compute| {
        let (spec, episode) = (structured_spec(), structured_episode(rows, 0.0));
        let networks = PolicyNetwork::blueprint(&spec).init(&mut random_stream(&[4]), compute);
        let tracked = networks.map(|parameters| parameters.autodiff().require_grad());
        let (log_probs, entropy) = judge(&spec, &tracked, &episode);
        let gradients = (log_probs.clone() + entropy.clone()).mean().backward();
        let slopes = tracked.iter().map(|part| to_vec(part.parameters.grad(&gradients).unwrap()));
        [to_vec(log_probs), to_vec(entropy)].into_iter().chain(slopes).collect::<Vec<_>>().concat()
    };
    for (compute, sizes) in large_model_cases() {
        for rows in sizes {
            assert_close(
                &results(rows, &compute),
                &results(rows, &plain()),
                &format!("{compute:?}"),
            );
        }
    }
}

#[test]
fn every_device_agrees_on_a_learned_model() {
    let results = |network, rows: usize, compute: &Compute| {
        let mut spec = RunSpec::new(
            "test",
            Spaces::new(Space::bytes(&[2, 14, 13], 1), Space::Discrete(3)),
            Algorithm::Muzero,
            false,
        );
        (
            spec.settings.muzero.network,
            spec.settings.muzero.channels,
            spec.settings.muzero.state_width,
        ) = (network, 3, 19);
        let random = &mut random_stream(&[6]);
        let networks = &PolicyNetwork::blueprint(&spec)
            .init(random, compute)
            .map(|parameters| parameters.autodiff().require_grad());
        let (world, width) = (World { spec: &spec, networks }, World::heads(&spec)[2].end);
        let states = world.advance(
            world.represent(noise(random, [rows, 364], compute)),
            (0..rows).map(|row| row % 3),
        );
        let targets =
            Column::new(width, (0..rows * width).map(|_| random.random_range(0f32..0.1)).collect());
        let losses = world.cross_entropy(world.predict(states), targets);
        let gradients = (losses.clone() * noise(random, [rows, 3], compute)).mean().backward();
        let slopes = networks.iter().map(|part| to_vec(part.parameters.grad(&gradients).unwrap()));
        slopes.chain([to_vec(losses)]).collect::<Vec<_>>().concat()
    };
    for (compute, sizes) in large_model_cases() {
        for (network, rows) in
            sizes.into_iter().map(|rows| (Dense, rows)).chain([(Convolutional, 3)])
        {
            assert_close(
                &results(network, rows, &compute),
                &results(network, rows, &plain()),
                &format!("{network:?} {compute:?}"),
            );
        }
    }
}

#[test]
fn large_logits_stay_finite_on_every_device() {
    for compute in [plain(), wgpu()] {
        let logits = compute.column(vec![100.0, -100.0]).autodiff().require_grad();
        let values = softplus(logits.clone(), 1.0);
        let slopes = logits.grad(&values.clone().sum().backward()).unwrap();
        let found = [to_vec(values), to_vec(slopes)].concat();
        assert!(
            found.iter().zip([100.0, 0.0, 1.0, 0.0]).all(|(a, b)| (a - b).abs() < 1e-6),
            "{found:?}"
        );

        let unit_deviation = (1.5f32 / 3.5).atanh();
        let output = compute.tensor(vec![20.0, unit_deviation], [1, 2]);
        let far = Gaussian::from_output(output, &compute).squashed(|_| 0.0);
        assert!((to_vec(far.log_probs)[0] - 37.69).abs() < 0.01);
        assert_eq!(to_vec(far.actions), [1.0]);
    }
}
