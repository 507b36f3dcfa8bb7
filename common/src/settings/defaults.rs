//! The settings that a run has unless it says otherwise.

use super::*;
use crate::{Algorithm, Spaces};

impl Settings {
    /// The defaults, with those that follow from an environment's spaces.
    pub fn suited_to(spaces: &Spaces, algo: Algorithm, imitating: bool) -> Self {
        let mut settings = Self::defaults(algo, imitating);
        if !spaces.functions.is_empty() {
            (settings.network.filters, settings.network.lstm_width) = (vec![4, 8], 64);
            (settings.actor.slice_steps, settings.learner.discount) = (16, 0.95);
            settings.learner.batch_size = match algo {
                Algorithm::Vtrace if imitating => 16,
                Algorithm::Vtrace => 64,
                _ => 8,
            };
            // A point's entropy alone is several times that of a plain choice.
            (settings.vtrace.entropy_weight, settings.vtrace.lambda) = (0.003, 0.8);
        }
        if spaces.two_players {
            // The smallest boards are learned sooner without.
            settings.network.filters.clear();
        }
        if spaces.two_players && algo == Algorithm::Muzero {
            let Self { network, learner, muzero, replay, evaluation, .. } = &mut settings;
            (network.hidden, muzero.state_width) = (vec![128, 128], 96);
            (learner.discount, learner.n_step, replay.sampler) = (1.0, 2, Sampler::Uniform);
            (learner.learning_rate, muzero.unroll_steps, replay.capacity_steps) =
                (2e-3, 3, 300_000);
            // A result is from -1 to 1, which the transform takes to just under a half.
            (muzero.support, muzero.support_bins, muzero.q_bound) = (0.5, 3, 1.0);
            (muzero.evaluation_simulations, muzero.random_moves, evaluation.episodes) =
                (64, 0.2, 100);
            evaluation.every = 500;
        }
        if spaces.has_many_controls() {
            settings.network.hidden = vec![128, 128];
            if !imitating && matches!(algo, Algorithm::Sac | Algorithm::Ddpg) {
                let Self { learner, replay, sac, .. } = &mut settings;
                // Longer or prioritized targets stall a robot at the first gait that it finds.
                (learner.steps_per_update, learner.n_step) = (4.0, 1);
                replay.sampler = Sampler::Uniform;
                (sac.temperature, sac.learn_temperature) = (1.0, true);
            }
        }
        if spaces.seats > 1 {
            // Players that settle on one routine early neither find a better nor suit a stranger.
            settings.vtrace.entropy_weight = 0.05;
        }
        // Two players that always take their best actions can block each other for ever, and where
        // orders persist, the likeliest function is often to give none.
        settings.evaluation.stochastic = spaces.seats > 1 || !spaces.functions.is_empty();
        settings
    }

    pub fn defaults(algo: Algorithm, imitating: bool) -> Self {
        let mut settings = Self::off_policy();
        let Self { learner, actor, replay, evaluation, muzero, imitation, .. } = &mut settings;
        if imitating && algo.needs_experience() {
            *imitation = Some(ImitationSettings::default());
            (learner.target_mix, learner.steps_per_update) = (0.02, 16.0);
        }
        match algo {
            Algorithm::Dqn | Algorithm::SoftQ | Algorithm::Sac | Algorithm::Ddpg => {}
            Algorithm::Bc => (learner.batch_size, learner.n_step) = (64, 1),
            Algorithm::Muzero => {
                (learner.n_step, learner.steps_per_update, learner.publish_every) = (30, 64.0, 10);
                (actor.envs, replay.capacity_steps, replay.slack_steps) = (64, 100_000, 2_048);
                (replay.alpha, replay.beta, evaluation.every) = (0.5, 1.0, 200);
                if let Some(imitation) = imitation {
                    // The learned reward is a logit, whose sum can be several times a task's.
                    (muzero.support, imitation.cloning_weight) = (30.0, 1.0);
                }
            }
            Algorithm::Vtrace => {
                (learner.batch_size, learner.publish_every, learner.average_mix) = (32, 1, 0.05);
                (actor.envs, evaluation.every) = (32, 50);
                (replay.sampler, replay.capacity_steps) = (Sampler::Fifo, 20_000);
                if let Some(imitation) = imitation {
                    imitation.update_every = 1;
                }
            }
        }
        settings
    }

    fn off_policy() -> Self {
        Self {
            network: NetworkSettings::default(),
            learner: LearnerSettings {
                batch_size: 128,
                learning_rate: 1e-3,
                discount: 0.99,
                n_step: 3,
                target_mix: 0.01,
                average_mix: 0.01,
                steps_per_update: 8.0,
                publish_every: 50,
                checkpoint_seconds: 10.0,
            },
            actor: ActorSettings {
                envs: 16,
                slice_steps: 32,
                step_delay_seconds: 0.0,
                step_timeout_seconds: 60.0,
                max_restarts: 10,
                shaping_steps: 2_500_000,
            },
            game: GameSettings::default(),
            replay: ReplaySettings {
                sampler: Sampler::Prioritized,
                alpha: 0.6,
                beta: 0.4,
                capacity_steps: 1_000_000,
                capacity_bytes: 2 << 30,
                warmup_steps: 2_048,
                slack_steps: 512,
            },
            evaluation: EvaluationSettings {
                episodes: 20,
                every: 100,
                seed: 1_000,
                stochastic: false,
                opponent: Opponent::Random,
            },
            dqn: DqnSettings::default(),
            soft_q: SoftQSettings { temperature: 0.1 },
            sac: SacSettings { temperature: 0.1, learn_temperature: false, temperature_rate: 1e-3 },
            ddpg: DdpgSettings::default(),
            vtrace: VtraceSettings::default(),
            muzero: MuzeroSettings::default(),
            bc: BcSettings { held_out: 0.15 },
            imitation: None,
        }
    }
}

impl Default for NetworkSettings {
    fn default() -> Self {
        Self {
            hidden: vec![64, 64],
            filters: vec![16, 32],
            inputs: Vec::new(),
            lstm_width: 0,
            unit_width: 32,
            attention_heads: 2,
        }
    }
}
