//! Generative adversarial imitation learning (Ho and Ermon, 2016), with the absorbing state and the
//! gradient penalty of Kostrikov et al. (2019).

use std::sync::Arc;

use burn::tensor::Tensor;
use burn::tensor::activation::{sigmoid, softplus};
use rand::RngExt;
use understudy_common::{Batch, Column, Done, History, Random, RunSpec, Spaces};
use understudy_model::{
    Adam, Archive, ArchiveError, Compute, DiscriminatorModel, Module, read_back, reward_to_onnx,
};

use super::{Reward, RewardStage};
use crate::learning::cloning::with_l1_penalty;
use crate::{DemoSampler, Demonstrated, Metrics};

pub(super) struct Gail {
    discriminator: Adam<DiscriminatorModel>,
    demos: DemoSampler,
    /// A history with the demonstrations' columns and no rows.
    layout: History,
    /// This tells successes from failures, which one absorbing state cannot.
    goals: Option<Demonstrated>,
}

impl Gail {
    pub(super) fn new(
        discriminator: DiscriminatorModel,
        demos: &Arc<[History]>,
        spaces: &Spaces,
        goals: Option<Demonstrated>,
    ) -> Self {
        let learning_rate = discriminator.settings().learning_rate;
        let reads_actions = discriminator.settings().discriminator.reads_actions();
        Self {
            discriminator: Adam::new(discriminator, learning_rate),
            demos: DemoSampler::new(demos, reads_actions),
            layout: History::new(spaces),
            goals,
        }
    }

    /// Lists the rows at which the first `count` windows terminate in a state that passes `test`.
    fn terminations(
        &self,
        batch: &Batch,
        count: usize,
        test: fn(&Demonstrated, &[Column], usize) -> bool,
    ) -> Vec<usize> {
        let Some(goals) = &self.goals else { return Vec::new() };
        let terminated = (0..count).filter(|&window| batch.ending(window) == Done::Terminated);
        let rows = terminated.filter_map(|window| {
            let steps = batch.lengths[window] as usize;
            let last = batch.observation_row(window, steps);
            test(goals, &batch.rows.observations, last).then(|| batch.step_row(window, steps - 1))
        });
        rows.collect()
    }
}

impl RewardStage for Gail {
    fn reward(&self) -> &dyn Reward {
        self.discriminator.module()
    }

    fn judge_endings(&self, batch: &mut Batch) {
        if self.discriminator.module().settings().judge_endings {
            for row in self.terminations(batch, batch.len(), Demonstrated::is_success) {
                batch.rows.dones.values_mut()[row] = Done::Truncated as u8;
            }
        }
    }

    fn punish_failures(&self, batch: &mut Batch, first_demo: usize, discount: f32) {
        let penalty = self.discriminator.module().settings().failure_penalty as f32;
        if penalty > 0.0 {
            for row in self.terminations(batch, first_demo, Demonstrated::is_failure) {
                batch.rows.rewards.values_mut::<f32>()[row] -=
                    penalty * discount / (1.0 - discount);
            }
        }
    }

    fn trains_at(&self, updates: u64) -> bool {
        updates.is_multiple_of(self.discriminator.module().settings().update_every)
    }

    fn train(&mut self, experience: &Batch, random: &mut Random) -> Metrics {
        let mut expert = Batch::new(&self.layout, experience.window, experience.len());
        let share = self.discriminator.module().settings().ending_share;
        let endings = (share * experience.len() as f64) as usize;
        self.demos.draw(&mut expert, experience.len() - endings, 1.0, random);
        self.demos.draw_endings(&mut expert, endings, random);
        self.discriminator.step(|discriminator| {
            let settings = discriminator.settings();
            let head = discriminator.head();
            let mut examples = discriminator.examples(&expert);
            let experts = examples.rows();
            examples.append(discriminator.examples(experience));
            let features = discriminator.features(&examples, Some(&mut *random));

            let between = interpolate(features.clone(), experts, head.compute(), random);
            let weight = settings.gradient_penalty / between.dims()[0] as f64;
            let penalty = head.input_gradient(between).square().sum() * weight;
            let penalty = with_l1_penalty(penalty, head, settings.l1_weight);
            let logits = head.forward(features);
            loss_and_metrics(logits, experts, penalty, settings.entropy_weight, head.compute())
        })
    }

    fn save(&self, archive: &mut Archive) {
        self.discriminator.save(DiscriminatorModel::NAME, archive);
    }

    fn restore(&mut self, archive: &Archive) -> Result<(), ArchiveError> {
        self.discriminator.restore(DiscriminatorModel::NAME, archive)
    }
}

impl Reward for DiscriminatorModel {
    fn relabel(&self, batch: &mut Batch) -> f32 {
        Self::relabel(self, batch)
    }

    fn score(&self, episode: &History) -> Vec<f32> {
        Self::score(self, episode)
    }

    fn absorbing_reward(&self, spaces: &Spaces) -> f32 {
        Self::absorbing_reward(self, spaces)
    }

    fn to_onnx(&self, spec: &RunSpec) -> Vec<u8> {
        reward_to_onnx(spec, self)
    }

    fn reads_actions(&self) -> bool {
        self.settings().reward_reads_actions()
    }

    fn publish(&self, archive: &mut Archive) {
        self.save(Self::NAME, archive);
    }
}

/// The loss is each side's mean cross-entropy, less the entropy bonus, plus `penalty`. The first
/// `experts` rows of `logits` are the expert's.
fn loss_and_metrics(
    logits: Tensor<2>,
    experts: usize,
    penalty: Tensor<1>,
    entropy_weight: f64,
    compute: &Compute,
) -> (Tensor<1>, Metrics) {
    let policies = logits.dims()[0] - experts;
    let by_side = |of_expert: f32, of_policy: f32| {
        compute.column([vec![of_expert; experts], vec![of_policy; policies]].concat())
    };
    // A mistake is negative where the logit is on the right side.
    let mistakes = logits * by_side(-1.0, 1.0);
    let losses = softplus(mistakes.clone(), 1.0);
    let entropy = (losses.clone() - sigmoid(mistakes.clone()) * mistakes.clone()).mean();
    let shares = by_side(1.0 / experts as f32, 1.0 / policies as f32);
    let loss = (losses.clone() * shares).sum() - entropy.clone() * entropy_weight + penalty;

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
        ("discriminator_entropy_loss", -entropy_weight as f32 * mean_entropy),
        ("discriminator_loss", whole),
    ];
    (loss, metrics)
}

/// Draws a point between each row of the longer side and a row of the other.
fn interpolate(
    features: Tensor<2>,
    experts: usize,
    compute: &Compute,
    random: &mut Random,
) -> Tensor<2> {
    let features = features.without_autodiff();
    let policies = features.dims()[0] - experts;
    let rows = experts.max(policies);
    let side = |first: usize, count: usize| {
        let own = features.clone().narrow(0, first, count);
        if count == rows { own } else { own.repeat_dim(0, rows.div_ceil(count)).narrow(0, 0, rows) }
    };
    let (from, to) = (side(0, experts), side(experts, policies));
    let shares = compute.column((0..rows).map(|_| random.random()).collect());
    (to - from.clone()) * shares + from
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;
    use std::f32::consts::LN_2;

    use rand::seq::SliceRandom;
    use understudy_common::settings::DiscriminatorKind::{
        self, PreviousAction, StateAction, Trajectory,
    };
    use understudy_common::{Space, Window, random_stream};
    use understudy_model::{Encoder, to_vec};

    use super::*;
    use crate::dqn::Dqn;
    use crate::{default_spec, reward};

    #[test]
    fn the_loss_and_its_parts_have_their_known_values() {
        let compute = Compute::cpu();
        let logits = compute.column(vec![3f32.ln(), 3f32.ln(), -100.0]);
        let no_penalty = compute.column(vec![0.0]).sum();
        let (loss, metrics) = loss_and_metrics(logits, 1, no_penalty, 0.5, &compute);
        let metrics = BTreeMap::from_iter(metrics);
        let entropy = 2.0 * 0.562_335 / 3.0;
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

    #[test]
    fn the_penaltys_points_lie_between_the_sides_and_the_shorter_one_repeats() {
        let compute = Compute::cpu();
        let (short, long) = ([0.0, 7.0, 1.0, 8.0], [0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
        for [expert, policy] in [[&short[..], &long], [&long, &short]] {
            let features = compute.tensor([expert, policy].concat(), [5, 2]);
            let random = &mut random_stream(&[0]);
            let points = to_vec(interpolate(features, expert.len() / 2, &compute, random));
            assert_eq!([points[0], points[2], points[4]], [0.0, 1.0, 0.0]);
            for (point, most) in [(points[1], 7.0), (points[3], 8.0), (points[5], 7.0)] {
                assert!(0.0 < point && point < most, "{points:?}");
            }
        }
    }

    /// The demonstrations step from 0 to 1, and terminate there. The batch's last window is a demonstration.
    #[test]
    fn only_a_termination_unlike_the_demonstrations_pays_the_penalty_for_ever() {
        let spaces = Spaces::new(Space::vector(&[-1.0], &[1.0]), Space::Discrete(1));
        let step = |to: f32, done: Done| {
            let mut episode = History::new(&spaces);
            episode.observations[0].push(&[0.0, to]);
            episode.actions[0].push(&[0]);
            episode.rewards.push(&[1f32]);
            episode.dones.push(&[done as u8]);
            episode
        };
        let mut spec = default_spec("test", spaces.clone(), &Dqn, true);
        spec.settings.imitation.as_mut().unwrap().failure_penalty = 2.0;
        let demos = vec![step(1.0, Done::Terminated); 3].into();
        let random = &mut random_stream(&[0]);
        let stage =
            reward::stage(&spec, &demos, &Encoder::new(&spec), &Compute::cpu(), random).unwrap();
        let mut batch = Batch::new(&demos[0], Window { context: 0, steps: 1 }, 4);
        for (to, done) in
            [(1.0, Done::Terminated), (-1.0, Done::Terminated), (-1.0, Done::Truncated)]
        {
            batch.push(&step(to, done), 0, 1.0);
        }
        batch.push(&step(-1.0, Done::Terminated), 0, 1.0);
        stage.judge_endings(&mut batch);
        stage.punish_failures(&mut batch, 3, 0.75);
        assert_eq!(batch.rows.rewards.values::<f32>(), [1.0, -5.0, 1.0, 1.0]);
        assert_eq!(batch.ending(0), Done::Terminated);
    }

    /// The share of pairs of unseen episodes in which the demonstration scores higher. It takes its
    /// three actions in turn, and the policy takes the same ones shuffled. Observations are noise.
    fn separation(kind: DiscriminatorKind) -> f64 {
        let spaces = Spaces::new(Space::vector(&[-1.0], &[1.0]), Space::Discrete(3));
        let random = &mut random_stream(&[1]);
        let mut episodes = |shuffled: bool| -> Arc<[History]> {
            let episode = |first: i32| {
                let mut episode = History::new(&spaces);
                let mut actions = Vec::from_iter((first..first + 30).map(|id| id % 3));
                if shuffled {
                    actions.shuffle(random);
                }
                for _ in 0..31 {
                    episode.observations[0].push(&[random.random_range(-1f32..1.0)]);
                }
                episode.actions[0].push(&actions);
                episode.rewards.push(&[0f32; 30]);
                episode.dones.push(&[0u8; 30]);
                episode
            };
            (0..100).map(episode).collect()
        };
        let [expert, policy, unseen_expert, unseen_policy] =
            [false, true, false, true].map(&mut episodes);

        let mut spec = default_spec("test", spaces.clone(), &Dqn, true);
        spec.settings.imitation.as_mut().unwrap().discriminator = kind;
        let window = reward::experience_draw(&spec).unwrap().window;
        let mut stage =
            reward::stage(&spec, &expert, &Encoder::new(&spec), &Compute::cpu(), random).unwrap();
        let policy = DemoSampler::new(&policy, true);
        for _ in 0..300 {
            let mut experience = Batch::new(&History::new(&spaces), window, 64);
            policy.draw(&mut experience, 64, 1.0, random);
            stage.train(&experience, random);
        }
        let [expert, policy] = [unseen_expert, unseen_policy].map(|episodes| {
            let total = |episode| stage.reward().score(episode).iter().sum();
            episodes.iter().map(total).collect::<Vec<f32>>()
        });
        let wins = expert.iter().flat_map(|ours| policy.iter().filter(move |theirs| ours > theirs));
        wins.count() as f64 / 1e4
    }

    #[test]
    fn only_discriminators_that_look_back_see_the_order_of_actions() {
        let shares = [StateAction, PreviousAction, Trajectory].map(separation);
        assert!((0.35..0.65).contains(&shares[0]), "{shares:?}");
        assert!(shares[1] > 0.99 && shares[2] > 0.99, "{shares:?}");
    }
}
