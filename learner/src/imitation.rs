//! The reward stage: trains the discriminator and rewrites each batch, in front of any algorithm.

use std::sync::Arc;

use burn::tensor::activation::softplus;
use rand::RngExt;
use understudy_common::settings::ImitationSettings;
use understudy_common::{Batch, Column, History, Random, RunSpec};
use understudy_model::{Compute, Discriminator, Encoder, Trainable, to_vec};

pub(crate) struct Imitation {
    pub(crate) discriminator: Trainable,
    settings: ImitationSettings,
    episodes: Arc<[History]>,
    /// The number of steps before each episode, and then their total.
    offsets: Vec<usize>,
    demo_windows: usize,
}

impl Imitation {
    /// `None` for a run that learns from the environment's reward.
    pub(crate) fn new(
        spec: &RunSpec,
        episodes: Arc<[History]>,
        random: &mut Random,
        compute: &Compute,
    ) -> Option<Self> {
        let settings = spec.settings.imitation.clone()?;
        let network = Discriminator::config(spec, &settings).init(random, compute);
        let mut offsets = vec![0];
        episodes
            .iter()
            .for_each(|episode| offsets.push(offsets[offsets.len() - 1] + episode.len()));
        Some(Self {
            discriminator: Trainable::new(network, settings.learning_rate),
            settings,
            episodes,
            offsets,
            demo_windows: spec.settings.demo_windows(),
        })
    }

    pub(crate) fn trains_at(&self, updates: u64) -> bool {
        updates.is_multiple_of(self.settings.update_every)
    }

    /// One step on `experience` against as many demonstration steps. The experience must be drawn
    /// uniformly: priorities would distort the distribution that the logit is a ratio to.
    pub(crate) fn train(
        &mut self,
        experience: &Batch,
        encoder: &Encoder,
        random: &mut Random,
    ) -> [(&'static str, f32); 2] {
        let mut demonstrations = Batch::new(&experience.rows, experience.window, experience.len());
        self.add_windows(&mut demonstrations, experience.len(), 1.0, random);
        let discriminator = self.judge(encoder);
        let (expert, policy) =
            (discriminator.examples(&demonstrations), discriminator.examples(experience));
        let mixtures = mixtures(&expert, &policy, random);
        let (experts, policies) = (expert.rows(), policy.rows());
        let by_side = |of_expert: f32, of_policy: f32| {
            [vec![of_expert; experts], vec![of_policy; policies]].concat()
        };
        let (signs, shares) =
            (by_side(-1.0, 1.0), by_side(1.0 / experts as f32, 1.0 / policies as f32));
        let mut examples = expert;
        examples.extend_from(&policy, 0..policies);

        let mut accuracy = 0.0;
        let loss = self.discriminator.descend(|network| {
            let compute = network.compute();
            // Negative where the logit is on the right side.
            let mistakes = network.forward(compute.matrix(&examples)) * compute.column(signs);
            let right = to_vec(mistakes.clone())
                .into_iter()
                .zip(&shares)
                .filter(|(mistake, _)| *mistake < 0.0);
            accuracy = right.map(|(_, share)| share / 2.0).sum();
            let cross_entropy = (softplus(mistakes, 1.0) * compute.column(shares)).sum();
            let steepness = network.input_gradient(compute.matrix(&mixtures)).square().sum();
            cross_entropy + steepness * (self.settings.gradient_penalty / mixtures.rows() as f64)
        });
        [("discriminator_loss", loss), ("discriminator_accuracy", accuracy)]
    }

    /// Adds demonstration windows, replaces all rewards by the discriminator's of this moment, and
    /// returns the absorbing state's reward.
    pub(crate) fn rewrite(&self, batch: &mut Batch, encoder: &Encoder, random: &mut Random) -> f32 {
        // With the batch's mean weight, demonstrations get the share of the loss that they have of the rows.
        let weight = batch.weights.iter().sum::<f32>() / batch.len() as f32;
        self.add_windows(batch, self.demo_windows, weight, random);
        self.judge(encoder).relabel(batch)
    }

    pub(crate) fn clones(&self) -> bool {
        self.settings.cloning_weight > 0.0
    }

    fn judge<'a>(&'a self, encoder: &'a Encoder) -> Discriminator<'a> {
        let (kind, network) = (self.settings.discriminator, self.discriminator.network());
        Discriminator { kind, network, encoder }
    }

    fn add_windows(&self, batch: &mut Batch, count: usize, weight: f32, random: &mut Random) {
        for _ in 0..count {
            let step = random.random_range(0..self.offsets[self.episodes.len()]);
            let episode = self.offsets.partition_point(|&offset| offset <= step) - 1;
            batch.push(&self.episodes[episode], step - self.offsets[episode], weight);
        }
    }
}

/// A random point between each row of the longer side and a row of the other.
fn mixtures(expert: &Column, policy: &Column, random: &mut Random) -> Column {
    let (width, rows) = (expert.width(), expert.rows().max(policy.rows()));
    let [expert, policy] =
        [expert, policy].map(|side| side.values::<f32>().chunks_exact(width).cycle());
    let mut values = Vec::with_capacity(rows * width);
    for (from, to) in expert.zip(policy).take(rows) {
        let share: f32 = random.random();
        values.extend(from.iter().zip(to).map(|(from, to)| from + share * (to - from)));
    }
    Column::new(width, values)
}
