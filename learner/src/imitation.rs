//! The reward stage: trains the discriminator and rewrites each batch, in front of any algorithm.

use burn::tensor::Tensor;
use burn::tensor::activation::{sigmoid, softplus};
use rand::RngExt;
use understudy_common::settings::ImitationSettings;
use understudy_common::{Batch, Column, Random, RunSpec};
use understudy_model::{
    Archive, ArchiveError, Compute, Discriminator, Encoder, Trainable, read_back, to_vec,
};

pub(crate) struct Imitation {
    settings: ImitationSettings,
    networks: Trainable,
}

impl Imitation {
    /// `None` for a run with no discriminator.
    pub(crate) fn new(spec: &RunSpec, random: &mut Random, compute: &Compute) -> Option<Self> {
        let settings = spec.settings.imitation.clone()?;
        let networks = Discriminator::blueprint(spec, &settings).init(random, compute);
        Some(Self { networks: Trainable::new(networks, settings.learning_rate), settings })
    }

    pub(crate) fn trains_at(&self, updates: u64) -> bool {
        updates.is_multiple_of(self.settings.update_every)
    }

    /// One step on demonstrations against experience. The experience must be drawn uniformly:
    /// priorities would distort the distribution that the logit is a ratio to.
    pub(crate) fn train(
        &mut self,
        [demonstrations, experience]: [&Batch; 2],
        encoder: &Encoder,
        random: &mut Random,
    ) -> Vec<(&'static str, f32)> {
        let settings = &self.settings;
        self.networks.descend_together(|networks| {
            let judge = Discriminator { settings, networks, encoder };
            let (mut examples, compute) = (judge.examples(demonstrations), judge.head().compute());
            let experts = examples.rows();
            examples.append(judge.examples(experience));
            let features = judge.features(&examples, Some(&mut *random));

            let mixtures = compute.matrix(mixtures(features.clone(), experts, random));
            let weight = settings.gradient_penalty / mixtures.dims()[0] as f64;
            let penalty = judge.head().input_gradient(mixtures).square().sum() * weight;
            loss_and_metrics(judge.head().forward(features), experts, penalty, settings, compute)
        })
    }

    /// Replaces all rewards by those of this moment, and returns the absorbing state's.
    pub(crate) fn relabel(&self, batch: &mut Batch, encoder: &Encoder) -> f32 {
        self.judge(encoder).relabel(batch)
    }

    /// Adds what it takes to compute rewards.
    pub(crate) fn publish(&self, archive: &mut Archive) {
        self.networks.networks().save(Discriminator::NAME, archive);
    }

    pub(crate) fn save(&self, archive: &mut Archive) {
        self.networks.save(Discriminator::NAME, archive);
    }

    pub(crate) fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.networks.restore(Discriminator::NAME, archive)
    }

    fn judge<'a>(&'a self, encoder: &'a Encoder) -> Discriminator<'a> {
        Discriminator { settings: &self.settings, networks: self.networks.networks(), encoder }
    }
}

/// Each side's mean cross-entropy, less the entropy bonus, plus `penalty`. The first rows are the `experts`'.
fn loss_and_metrics(
    logits: Tensor<2>,
    experts: usize,
    penalty: Tensor<1>,
    settings: &ImitationSettings,
    compute: &Compute,
) -> (Tensor<1>, Vec<(&'static str, f32)>) {
    let policies = logits.dims()[0] - experts;
    let by_side = |of_expert: f32, of_policy: f32| {
        compute.column([vec![of_expert; experts], vec![of_policy; policies]].concat())
    };
    // Negative where the logit is on the right side.
    let mistakes = logits * by_side(-1.0, 1.0);
    let losses = softplus(mistakes.clone(), 1.0);
    let entropy = (losses.clone() - sigmoid(mistakes.clone()) * mistakes.clone()).mean();
    let shares = by_side(1.0 / experts as f32, 1.0 / policies as f32);
    let loss =
        (losses.clone() * shares).sum() - entropy.clone() * settings.entropy_weight + penalty;

    let ([losses, mistakes], [mean_entropy, whole]) =
        read_back([losses, mistakes], [entropy, loss.clone()]);
    let means = |values: Vec<f32>| {
        let (expert, policy) = values.split_at(experts);
        [expert, policy].map(|side| side.iter().sum::<f32>() / side.len() as f32)
    };
    let [expert_loss, policy_loss] = means(losses);
    let [expert_accuracy, policy_accuracy] =
        means(mistakes.into_iter().map(|mistake| f32::from(mistake < 0.0)).collect());
    let metrics = vec![
        ("discriminator_expert_loss", expert_loss),
        ("discriminator_policy_loss", policy_loss),
        ("discriminator_expert_accuracy", expert_accuracy),
        ("discriminator_policy_accuracy", policy_accuracy),
        ("discriminator_accuracy", expert_accuracy.midpoint(policy_accuracy)),
        ("discriminator_entropy", mean_entropy),
        ("discriminator_entropy_loss", -settings.entropy_weight as f32 * mean_entropy),
        ("discriminator_loss", whole),
    ];
    (loss, metrics)
}

/// A random point between each row of the longer side and a row of the other.
fn mixtures(features: Tensor<2>, experts: usize, random: &mut Random) -> Column {
    let ([all, width], features) = (features.dims(), to_vec(features));
    let (rows, (expert, policy)) = (experts.max(all - experts), features.split_at(experts * width));
    let [expert, policy] = [expert, policy].map(|side| side.chunks_exact(width).cycle());
    let mut values = Vec::with_capacity(rows * width);
    for (from, to) in expert.zip(policy).take(rows) {
        let share: f32 = random.random();
        values.extend(from.iter().zip(to).map(|(from, to)| from + share * (to - from)));
    }
    Column::new(width, values)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::f32::consts::LN_2;

    use rand::seq::SliceRandom;
    use understudy_common::settings::DiscriminatorKind::{
        self, PreviousAction, StateAction, Trajectory,
    };
    use understudy_common::{Algorithm, History, Space, Spaces, Window, random_stream};

    use super::*;
    use crate::demos::Demos;

    #[test]
    fn the_loss_and_its_parts_have_their_known_values() {
        let (compute, settings) =
            (Compute::cpu(), ImitationSettings { entropy_weight: 0.5, ..Default::default() });
        let logits = compute.column(vec![3f32.ln(), 3f32.ln(), -100.0]);
        let (loss, metrics) =
            loss_and_metrics(logits, 1, compute.column(vec![0.0]).sum(), &settings, &compute);
        let (metrics, entropy) = (BTreeMap::from_iter(metrics), 2.0 * 0.562_335 / 3.0);
        let cases = [
            (metrics["discriminator_expert_loss"], 0.287_682),
            (metrics["discriminator_policy_loss"], LN_2),
            (metrics["discriminator_expert_accuracy"], 1.0),
            (metrics["discriminator_policy_accuracy"], 0.5),
            (metrics["discriminator_entropy"], entropy),
            (metrics["discriminator_entropy_loss"], -0.5 * entropy),
            (to_vec(loss)[0], 0.287_682 + LN_2 - 0.5 * entropy),
        ];
        assert!(cases.iter().all(|(found, expected)| (found - expected).abs() < 1e-5), "{cases:?}");
    }

    /// The share of pairs of unseen episodes in which the demonstration scores higher. It takes its
    /// three actions in turn, and the policy takes the same ones shuffled. Observations are noise.
    fn separation(kind: DiscriminatorKind) -> f64 {
        let spaces = Spaces::new(Space::vector(&[-1.0], &[1.0]), Space::Discrete(3));
        let random = &mut random_stream(&[1]);
        let mut episodes = |shuffled: bool| -> Vec<History> {
            let episode = |first: i32| {
                let (mut episode, mut actions) =
                    (History::new(&spaces), Vec::from_iter((first..first + 30).map(|id| id % 3)));
                if shuffled {
                    actions.shuffle(random);
                }
                (0..31)
                    .for_each(|_| episode.observations[0].push(&[random.random_range(-1f32..1.0)]));
                episode.actions[0].push(&actions);
                episode.rewards.push(&[0f32; 30]);
                episode.dones.push(&[0u8; 30]);
                episode
            };
            (0..100).map(episode).collect()
        };
        let [expert, policy, unseen_expert, unseen_policy] =
            [false, true, false, true].map(&mut episodes);

        let mut spec = RunSpec::new("test", spaces.clone(), Algorithm::Dqn, true);
        spec.settings.imitation.as_mut().unwrap().discriminator = kind;
        let (encoder, window) = (Encoder::new(&spec), Window { steps: 1, ..spec.window() });
        let mut imitation = Imitation::new(&spec, random, &Compute::cpu()).unwrap();
        let sides = [expert, policy].map(|episodes| Demos::split(&episodes.into(), 0.0, 1));
        for _ in 0..300 {
            let batches = sides.each_ref().map(|[side, _]| {
                let mut batch = Batch::new(&History::new(&spaces), window, 64);
                side.draw(&mut batch, 64, 1.0, random);
                batch
            });
            imitation.train(batches.each_ref(), &encoder, random);
        }
        let [expert, policy] = [unseen_expert, unseen_policy].map(|episodes| {
            let total = |episode| imitation.judge(&encoder).score(episode).iter().sum();
            episodes.iter().map(total).collect::<Vec<f32>>()
        });
        let wins = expert.iter().flat_map(|ours| policy.iter().filter(move |theirs| ours > theirs));
        wins.count() as f64 / 1e4
    }

    #[test]
    fn only_discriminators_that_look_back_see_the_order_of_actions() {
        let shares = [StateAction, PreviousAction, Trajectory].map(separation);
        println!("{shares:?}");
        assert!((0.35..0.65).contains(&shares[0]) && shares[1] > 0.99 && shares[2] > 0.99);
    }
}
