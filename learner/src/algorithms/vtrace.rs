//! An actor-critic with V-trace's corrections for stale actors (Espeholt et al., 2018), and PPO's
//! clipped objective (Schulman et al., 2017) as an option.

use burn::tensor::Tensor;
use understudy_common::settings::VtraceSettings;
use understudy_common::{Discounted, Random, RunSpec};
use understudy_model::{
    Archive, ArchiveError, Distribution, Networks, POLICY, PolicyNetwork, Sequences, Trainable,
    read_back,
};

use super::bc::mismatch;
use super::{Lesson, Update, Updated, with_cloning};

/// The suffix of the value network, which learns together with the policy.
const VALUE: &str = "_value";
const SCALE: &str = "value_scale";
/// The least share of the way that the scale moves towards each batch's.
const SCALE_RATE: f32 = 0.005;
const SMALLEST_DEVIATION: f32 = 1e-2;
/// Keeps a probability ratio finite, however stale its action.
const LARGEST_LOG_RATIO: f32 = 3.0;

pub(super) struct Vtrace {
    networks: Trainable,
    scale: Scale,
    settings: VtraceSettings,
    cloning_weight: f64,
}

/// The running moments of the targets. The value network works in their units, so that no size of
/// reward lets its loss swamp the policy's.
#[derive(Clone, Copy)]
struct Scale {
    mean: f32,
    variance: f32,
    batches: f32,
}

#[derive(Clone, Copy)]
struct Step {
    /// Its reward, and the discount that follows it.
    outcome: Discounted,
    /// π / μ
    ratio: f32,
}

/// A number for each row of some sequences, which is 0 where the row is no step of experience.
struct Targets {
    /// 1 over the number of steps.
    shares: Vec<f32>,
    values: Vec<f32>,
    /// Before they are multiplied by `ratios`.
    advantages: Vec<f32>,
    ratios: Vec<f32>,
    /// ln μ
    behaviour: Vec<f32>,
}

impl Vtrace {
    pub(super) fn new(spec: &RunSpec, policy: Networks, random: &mut Random) -> Self {
        let (value, settings) =
            (PolicyNetwork::value_network(spec).init(random, policy.compute()), &spec.settings);
        Self {
            networks: Trainable::new(policy.with(VALUE, value), settings.learner.learning_rate)
                .with_max_gradient_norm(settings.vtrace.max_gradient_norm),
            scale: Scale { mean: 0.0, variance: 1.0, batches: 0.0 },
            settings: settings.vtrace.clone(),
            cloning_weight: settings.cloning_weight(),
        }
    }

    fn pass(&mut self, lesson: Lesson, sequences: &Sequences) -> Updated {
        let (Lesson { spec, compute, .. }, settings) = (lesson, &self.settings);
        let (figures, targets, values) = self.networks.descend_together(|networks| {
            let output = PolicyNetwork { spec, networks }.forward(&sequences.inputs);
            let policy = Distribution::new(spec, &sequences.inputs, &output, compute);
            let log_probs = policy.log_probs(&sequences.actions, lesson.encoder);
            let scaled_values = networks[VALUE].forward(output.features);
            let ([values, own], []) = read_back([scaled_values.clone(), log_probs.clone()], []);
            let values = self.scale.undo(values);
            let targets = Targets::new(lesson, sequences, &values, &own, settings.lambda as f32);
            self.scale.follow(moments(&targets.values, &targets.shares));

            let mean = |each: Tensor<2>| (each * compute.column(targets.shares.clone())).sum();
            let advantages = compute.column(targets.standardized_advantages());
            let gains = if settings.clip > 0.0 {
                let ratios = (log_probs - compute.column(targets.behaviour.clone()))
                    .clamp_max(LARGEST_LOG_RATIO)
                    .exp();
                let clipped = ratios.clone().clamp(1.0 - settings.clip, 1.0 + settings.clip);
                (ratios * advantages.clone()).min_pair(clipped * advantages)
            } else {
                log_probs
                    * compute.column(targets.ratios.iter().map(|ratio| ratio.min(1.0)).collect())
                    * advantages
            };
            let (policy_loss, entropy) = (-mean(gains), mean(policy.entropy()));
            let value_loss =
                mean((scaled_values - compute.column(self.scale.apply(&targets.values))).square());

            let figures = [&policy_loss, &value_loss, &entropy].map(Tensor::clone);
            let loss = policy_loss + value_loss * settings.value_weight
                - entropy * settings.entropy_weight;
            let cloning = || mismatch(&policy, sequences, lesson);
            (with_cloning(loss, self.cloning_weight, cloning), (figures, targets, values))
        });
        let figures =
            ["policy_loss", "value_loss", "entropy"].into_iter().zip(read_back([], figures).1);
        let starts = sequences.rows[..lesson.first_demo].iter().map(|rows| rows[0]);
        Updated {
            errors: starts.map(|row| targets.values[row] - values[row]).collect(),
            metrics: figures.chain([("log_ratio", targets.mean_log_ratio())]).collect(),
        }
    }
}

impl Update for Vtrace {
    fn update(&mut self, lesson: Lesson, _: &mut Random) -> Updated {
        let sequences = lesson.sequences();
        let first = self.pass(lesson, &sequences);
        (1..self.settings.passes).for_each(|_| drop(self.pass(lesson, &sequences)));
        first
    }

    fn policy(&self) -> Networks {
        self.networks.networks().without(VALUE)
    }

    fn save(&self, archive: &mut Archive) {
        let Scale { mean, variance, batches } = self.scale;
        archive.insert(SCALE.to_owned(), vec![3], vec![mean, variance, batches]);
        self.networks.save(POLICY, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        let stored = archive.get(SCALE, &[3])?;
        self.scale = Scale { mean: stored[0], variance: stored[1], batches: stored[2] };
        self.networks.restore(POLICY, archive)
    }
}

/// Each step's value target v and its advantage r + γv' - V, still to be multiplied by a ratio.
/// `values` has one more than `steps`: that of the observation after the last, in the same episode.
fn trace(steps: &[Step], values: &[f32], lambda: f32) -> Vec<(f32, f32)> {
    let (mut traced, mut next_target) = (vec![(0.0, 0.0); steps.len()], values[steps.len()]);
    for (time, &Step { outcome: Discounted { reward, bootstrap }, ratio }) in
        steps.iter().enumerate().rev()
    {
        let (value, next_value, rho) = (values[time], values[time + 1], ratio.min(1.0));
        let target = value
            + rho * (reward + bootstrap * next_value - value)
            + bootstrap * lambda * rho * (next_target - next_value);
        traced[time] = (target, reward + bootstrap * next_target - value);
        next_target = target;
    }
    traced
}

impl Targets {
    fn new(
        lesson: Lesson,
        sequences: &Sequences,
        values: &[f32],
        log_probs: &[f32],
        lambda: f32,
    ) -> Self {
        let (batch, zeros) = (lesson.batch, || vec![0.0; sequences.size()]);
        let mut all = Self {
            shares: zeros(),
            values: zeros(),
            advantages: zeros(),
            ratios: zeros(),
            behaviour: zeros(),
        };
        let share = 1.0 / batch.lengths[..lesson.first_demo].iter().sum::<u32>() as f32;
        for (window, rows) in sequences.rows[..lesson.first_demo].iter().enumerate() {
            let step = |(offset, &row): (usize, &usize)| {
                let stored = batch.step_row(window, offset);
                all.behaviour[row] = batch.rows.log_probs.values()[stored];
                all.ratios[row] =
                    (log_probs[row] - all.behaviour[row]).min(LARGEST_LOG_RATIO).exp();
                let outcome =
                    lesson.n_step.fold(batch.rows.rewards.row(stored), batch.rows.done(stored));
                Step { outcome, ratio: all.ratios[row] }
            };
            let steps: Vec<Step> = rows[..rows.len() - 1].iter().enumerate().map(step).collect();
            let values: Vec<f32> = rows.iter().map(|&row| values[row]).collect();
            for (&row, (value, advantage)) in rows.iter().zip(trace(&steps, &values, lambda)) {
                (all.shares[row], all.values[row], all.advantages[row]) = (share, value, advantage);
            }
        }
        all
    }

    fn standardized_advantages(&self) -> Vec<f32> {
        let (mean, variance) = moments(&self.advantages, &self.shares);
        self.advantages
            .iter()
            .map(|advantage| (advantage - mean) / (variance.sqrt() + 1e-6))
            .collect()
    }

    /// Of its size. It is 0 if the actors had the learner's weights.
    fn mean_log_ratio(&self) -> f32 {
        let sizes = self.ratios.iter().map(|ratio| ratio.max(f32::MIN_POSITIVE).ln().abs());
        sizes.zip(&self.shares).map(|(size, share)| size * share).sum()
    }
}

impl Scale {
    fn follow(&mut self, (mean, variance): (f32, f32)) {
        self.batches += 1.0;
        let (rate, gap) = (SCALE_RATE.max(self.batches.recip()), mean - self.mean);
        self.mean += rate * gap;
        self.variance += rate * (variance + (1.0 - rate) * gap * gap - self.variance);
    }

    fn deviation(self) -> f32 {
        self.variance.sqrt().max(SMALLEST_DEVIATION)
    }

    fn apply(self, values: &[f32]) -> Vec<f32> {
        values.iter().map(|value| (value - self.mean) / self.deviation()).collect()
    }

    fn undo(self, scaled: Vec<f32>) -> Vec<f32> {
        scaled.into_iter().map(|scaled| self.mean + self.deviation() * scaled).collect()
    }
}

/// The mean and variance, with `shares` that sum to 1.
fn moments(values: &[f32], shares: &[f32]) -> (f32, f32) {
    let pairs = values.iter().zip(shares);
    let mean: f32 = pairs.clone().map(|(value, share)| value * share).sum();
    (mean, pairs.map(|(value, share)| share * (value - mean).powi(2)).sum())
}

#[cfg(test)]
mod tests {
    use understudy_common::{Algorithm, Batch, Done, History, NStep, Space, Spaces};
    use understudy_model::{Compute, Encoder};

    use super::*;

    #[test]
    fn targets_and_advantages_have_their_known_values() {
        let steps = [(1.0, 2.0), (0.0, 0.5), (2.0, 1.0)]
            .map(|(reward, ratio)| Step { outcome: Discounted { reward, bootstrap: 0.9 }, ratio });
        let traced = trace(&steps, &[0.5, 1.0, 1.5, 2.0], 1.0).into_iter().zip(steps);
        for (((value, advantage), step), expected) in
            traced.zip([[2.989, 2.489], [2.21, 1.21], [3.8, 2.3]])
        {
            assert!(
                (value - expected[0]).abs() < 1e-5
                    && (advantage * step.ratio.min(1.0) - expected[1]).abs() < 1e-5
            );
        }
    }

    /// Three episodes share a batch, and each observation is its own value.
    #[test]
    fn an_episodes_last_step_reads_nothing_of_the_next() {
        let spaces = Spaces::new(Space::vector(&[0.0], &[100.0]), Space::Discrete(2));
        let spec = RunSpec::new("test", spaces, Algorithm::Vtrace, false);
        let episodes = [(1f32, Done::Truncated), (100.0, Done::Truncated), (1.0, Done::Terminated)]
            .map(|(value, end)| {
                let mut episode: History = spec.blank_history();
                episode.observations[0].push(&[value; 3]);
                episode.actions[0].push(&[0; 2]);
                episode.log_probs.push(&[0f32; 2]);
                episode.rewards.push(&[1f32; 2]);
                episode.dones.push(&[0, end as u8]);
                episode
            });
        let batch = Batch::gather(
            &episodes[0],
            spec.window(),
            &episodes.each_ref().map(|episode| (episode, 0)),
        );
        let (encoder, compute) = (Encoder::new(&spec), Compute::cpu());
        let n_step = NStep { discount: 0.9, absorbing_reward: 0.0 };
        let lesson = Lesson {
            batch: &batch,
            first_demo: 3,
            n_step,
            spec: &spec,
            encoder: &encoder,
            compute: &compute,
        };
        let sequences = lesson.sequences();
        let targets =
            Targets::new(lesson, &sequences, &[1.0, 100.0, 1.0].repeat(3), &[0.0; 9], 1.0);
        let last = [0, 2].map(|window| targets.advantages[sequences.rows[window][1]]);
        assert!((last[0] - 0.9).abs() < 1e-6 && last[1] == 0.0, "{last:?}");
    }
}
