//! Checks every device against ordinary Burn operations on the CPU: the fused kernels on each
//! instruction set, the default device, and wgpu if it is built.

use burn::tensor::Tensor;
use burn::tensor::activation::softplus;
use rand::RngExt;
use understudy_common::settings::ImitationSettings;
use understudy_common::settings::MuzeroNetwork::{Convolutional, Dense};
use understudy_common::{Column, Random, RunSpec, Space, Spaces, random_stream};
use understudy_kernels::instruction_sets;

use crate::layers::convolution::ImageKind;
use crate::layers::convolution::tests::bytes;
use crate::layers::lstm::{self, PaddedSequences};
use crate::policy::tests::{log_probs_and_entropy, structured_episode, structured_spec};
use crate::weights::with_gradients;
use crate::{
    Adam, Compute, Coverage, DeviceChoice, DiscriminatorModel, Encoder, Gaussian, GaussianNoise,
    Mlp, MlpConfig, Module, MuzeroModel, PolicyModel, ResultReader, critic_network, test_spec,
    to_vec,
};

fn spec(action: Space) -> RunSpec {
    test_spec(Spaces::new(Space::vector(&[0.0; 3], &[1.0; 3]), action))
}

/// Returns the reference that the other devices must agree with.
fn plain() -> Compute {
    Compute { kernels: None, ..Compute::cpu() }
}

/// Lists each instruction set, and then the default device as an actor and as a learner open it.
fn tuned() -> Vec<Compute> {
    let sets = instruction_sets()
        .into_iter()
        .map(|arch| Compute { kernels: Some(arch), ..Compute::cpu() });
    let default = Compute::for_work(DeviceChoice::Auto, 1).unwrap();
    sets.chain([default.clone(), default.on_every_core()]).collect()
}

fn wgpu() -> Option<Compute> {
    cfg!(feature = "wgpu").then(|| Compute::for_work(DeviceChoice::Wgpu, 1).unwrap())
}

fn devices() -> Vec<Compute> {
    tuned().into_iter().chain(wgpu()).collect()
}

/// wgpu gets one batch size, as a software adapter takes most of a minute to compile for each.
fn large_model_cases() -> impl Iterator<Item = (Compute, Vec<usize>)> {
    let on_cpu = tuned().into_iter().map(|compute| (compute, vec![1, 3, 256]));
    on_cpu.chain(wgpu().map(|compute| (compute, vec![3])))
}

/// Lists a discrete policy, a Gaussian policy, a critic, a discriminator and a network for images.
fn run_networks() -> Vec<MlpConfig> {
    let discrete = spec(Space::Discrete(3));
    let continuous = spec(Space::vector(&[-1.0], &[1.0]));
    let discriminator = DiscriminatorModel::config(
        &discrete,
        &ImitationSettings::default(),
        &Encoder::new(&discrete),
    );
    vec![
        MlpConfig::of_run(&discrete, 0, &discrete.settings.network.hidden, 3),
        MlpConfig::of_run(&continuous, 0, &continuous.settings.network.hidden, 2),
        critic_network(&continuous),
        discriminator.shapes().head().config.clone(),
        MlpConfig::observing(&[&bytes(&[9, 8, 2])], 3, (&[3, 4], ImageKind::Picture), &[7], 2),
    ]
}

fn noise(random: &mut Random, shape: [usize; 2], compute: &Compute) -> Tensor<2> {
    compute
        .tensor((0..shape[0] * shape[1]).map(|_| random.random_range(-1.0..1.0)).collect(), shape)
}

/// Returns the gradient of `loss` for all parts of `module`, end to end.
fn flat_gradient(module: &dyn Module, loss: Tensor<1>) -> Vec<f32> {
    let gradients = loss.backward();
    module
        .parts()
        .into_iter()
        .flat_map(|(_, part)| to_vec(part.parameters.grad(&gradients).unwrap()))
        .collect()
}

/// Returns everything that a network computes, from one seed.
fn results(config: &MlpConfig, rows: usize, compute: &Compute) -> Vec<(&'static str, Vec<f32>)> {
    let random = &mut random_stream(&[rows as u64]);
    let network = config.init(random, compute);
    let mut average = config.init(random, compute);
    let input = noise(random, [rows, config.inputs()], compute);
    let weights = noise(random, [rows, config.outputs()], compute);

    let learning = with_gradients(&network);
    let moving = input.clone().autodiff().require_grad();
    let gradients = (learning.forward(moving.clone()) * weights).sum().backward();
    let penalised = with_gradients(&network);
    let penalty_gradients = penalised.input_gradient(input.clone()).square().sum().backward();
    average.polyak_update(&network, 0.25);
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
    let shared = Compute { cores: 3, ..Compute::cpu() };
    for (hidden, rows) in [([256, 256], 700), ([731, 709], 403)] {
        let config = MlpConfig::new(5, &hidden, 3);
        assert!(results(&config, rows, &shared) == results(&config, rows, &Compute::cpu()));
    }
    assert_agree(&MlpConfig::new(5, &[256, 256], 3), 700, &[shared]);
}

#[test]
fn the_number_of_cores_changes_no_search() {
    let spec = spec(Space::Discrete(3));
    let search = |cores: usize| {
        let random = &mut random_stream(&[3]);
        let compute = Compute { cores, ..Compute::cpu() };
        let model = MuzeroModel::config(&spec).init(random, &compute);
        let states = model.represent(noise(random, [70, 3], &compute));
        let masks = Column::new(3, (0..210).map(|flag| u8::from(flag % 4 != 0)).collect());
        let mut streams: Vec<_> = (0..70).map(|root| random_stream(&[root])).collect();
        let found = model.search(states, &masks, 8, &mut Vec::from_iter(&mut streams));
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
    let computes = devices();
    for config in run_networks().into_iter().chain([MlpConfig::new(5, &[33, 17, 71], 9)]) {
        for rows in [1, 3, 256] {
            assert_agree(&config, rows, &computes);
        }
    }
}

/// The first network has two pictures, in both layouts, with numbers between them. The others have a
/// product that a GPU splits by depth, in each of its passes.
#[test]
fn every_device_agrees_on_convolutions_and_deep_products() {
    let [large, between, small] = [bytes(&[50, 49, 3]), Space::Discrete(3), bytes(&[2, 9, 11])];
    let pictures = (&[5, 3][..], ImageKind::Picture);
    let cases = [
        (MlpConfig::observing(&[&large, &between, &small], 2, pictures, &[7], 2), 8),
        (MlpConfig::observing(&[&bytes(&[6, 7])], 0, (&[3, 2], ImageKind::Board), &[], 1), 30),
        (MlpConfig::new(3, &[1_100], 2), 2),
    ];
    for (config, rows) in cases {
        assert_agree(&config, rows, &devices());
    }
}

/// The picture's rows are no whole number of integers, and the other parts lie on both sides of it.
#[test]
fn every_device_scales_a_pictures_bytes_as_the_host_does() {
    let parts =
        [("a", Space::Discrete(3)), ("b", bytes(&[33, 35])), ("c", Space::vector(&[0.0], &[9.0]))];
    let observation = Space::Dict(parts.map(|(name, part)| (name.to_owned(), part)).into());
    let random = &mut random_stream(&[0]);
    let pixels = Vec::from_iter((0..3 * 33 * 35).map(|_| random.random::<u8>()));
    let columns = [
        Column::new(1, vec![2, 0, 1]),
        Column::new(33 * 35, pixels),
        Column::new(1, vec![1f32, 5.0, 7.0]),
    ];
    let spec = test_spec(Spaces::new(observation, Space::Discrete(2)));
    let encoder = Encoder::fit_to(&spec, &[vec![&columns]], Coverage::RandomPlay);
    for compute in devices() {
        for rows in [&[1][..], &[2, 0, 2, 1]] {
            let found = to_vec(encoder.upload(&columns, rows, &compute));
            let expected = encoder.observations(&columns, rows);
            assert_close(&found, expected.values(), &format!("{rows:?}, {compute:?}"));
        }
        let (rows, added) = ([&[2, 0][..], &[1, 1]], Column::new(1, vec![3f32, 4.0, 5.0]));
        let found = to_vec(encoder.upload_side_by_side(&columns, &rows, Some(&added), &compute));
        let expected = encoder.side_by_side(&columns, &rows, Some(&added), 1);
        assert_close(&found, expected.values(), &format!("{compute:?}"));
    }
}

#[test]
fn every_device_trains_a_squashed_gaussian_alike() {
    let train = |compute: &Compute| {
        let random = &mut random_stream(&[3]);
        let mut policy = Adam::new(MlpConfig::new(3, &[19], 4).init(random, compute), 1e-3);
        let observations = noise(random, [7, 3], compute);
        let mut loss = |network: &Mlp| {
            let sample = Gaussian::new(network, observations.clone())
                .squashed(|_| random.random_range(-2.0..2.0));
            let loss = sample.log_probs.mean() - sample.actions.mean();
            (loss.clone(), loss)
        };
        let losses: Vec<f32> = (0..5).flat_map(|_| to_vec(policy.step(&mut loss))).collect();
        [losses, to_vec(policy.module().parameters.clone())].concat()
    };
    for compute in devices() {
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
        let sequences =
            PaddedSequences { steps, lengths: (0..rows).map(|row| 4 - row % 5).collect() };
        let gates = lstm::gates_network(3, width).init(random, compute);
        let gates = with_gradients(&gates);
        let outputs = lstm::last_outputs(&gates, &sequences);
        let gradients = (outputs.clone() * noise(random, [rows, width], compute)).sum().backward();
        [to_vec(outputs), to_vec(gates.parameters.grad(&gradients).unwrap())].concat()
    };
    for compute in devices() {
        for (rows, width) in [(1, 32), (3, 7), (256, 19)] {
            let expected = results(rows, width, &plain());
            assert_close(&results(rows, width, &compute), &expected, &format!("{compute:?}"));
        }
    }
}

#[test]
fn every_device_agrees_on_a_structured_policy() {
    let results = |rows: usize, compute: &Compute| {
        let spec = structured_spec();
        let episode = structured_episode(rows, 0.0);
        let networks = PolicyModel::config(&spec, GaussianNoise::BeforeTanh)
            .init(&mut random_stream(&[4]), compute);
        let tracked = with_gradients(&networks);
        let (log_probs, entropy) = log_probs_and_entropy(&spec, &tracked, &episode);
        let loss = (log_probs.clone() + entropy.clone()).mean();
        [flat_gradient(&tracked, loss), to_vec(log_probs), to_vec(entropy)].concat()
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
        let mut spec = test_spec(Spaces::new(Space::bytes(&[2, 14, 13], 1), Space::Discrete(3)));
        spec.settings.muzero.network = network;
        spec.settings.muzero.channels = 3;
        spec.settings.muzero.state_width = 19;
        let random = &mut random_stream(&[6]);
        let model = with_gradients(&MuzeroModel::config(&spec).init(random, compute));
        let width = MuzeroModel::heads(&spec)[2].end;
        let states = model.advance(
            model.represent(noise(random, [rows, 364], compute)),
            (0..rows).map(|row| row % 3),
        );
        let targets =
            Column::new(width, (0..rows * width).map(|_| random.random_range(0f32..0.1)).collect());
        let losses = model.cross_entropy(model.predict(states), targets);
        let loss = (losses.clone() * noise(random, [rows, 3], compute)).mean();
        [flat_gradient(&model, loss), to_vec(losses)].concat()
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
    for compute in [plain()].into_iter().chain(devices()) {
        let logits = compute.column(vec![100.0, -100.0]).autodiff().require_grad();
        let values = softplus(logits.clone(), 1.0);
        let gradient = logits.grad(&values.clone().sum().backward()).unwrap();
        let found = [to_vec(values), to_vec(gradient)].concat();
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

#[test]
fn results_come_at_once_on_the_cpu_and_one_update_late_on_a_gpu() {
    for compute in [Compute::cpu()].into_iter().chain(wgpu()) {
        let mut reader = ResultReader::new(&compute);
        let mut weights = compute.column(vec![1.0, 2.0]);
        let mut read = Vec::from_iter((0..4).map(|_| {
            weights.inplace(|weights| weights * 2.0);
            reader.read([weights.clone()], [weights.clone().sum()])
        }));
        if compute.is_gpu() {
            assert_eq!(read.remove(0), None);
        }
        let expected = [2.0, 4.0, 8.0].map(|gain| Some(([vec![gain, 2.0 * gain]], [3.0 * gain])));
        assert_eq!(read[..3], expected);
    }
}
