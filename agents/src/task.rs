//! What a user asks to have learned, and the defaults and checks that all algorithms share.

use understudy_common::settings::{
    ContinuousHead, DiscriminatorKind, ImitationSettings, ReplaySettings, RewardForm, Sampler,
    Settings,
};
use understudy_common::{Algorithm, History, RunSpec, Spaces};
use understudy_model::has_large_picture;

use crate::bc::Cloning;
use crate::sizing::shrink_for_large_observations;
use crate::{ALGORITHMS, Abilities, Builder};

/// A policy goes far beyond what its normaliser was fitted to, so only a wild input is clipped.
const INPUT_LIMIT: f64 = 100.0;
/// An evaluation reports this many states, or fewer if comparing them would take more than this
/// many multiplications.
const EVALUATION_STATES: usize = 1_000;
const COMPARISON_WORK: usize = 200_000_000;
/// A picture costs far more than a vector, in an update and in an evaluation.
const CAMERA_BATCH: usize = 32;
const CAMERA_EVALUATION_STEPS: usize = 10_000;

/// All that defaults may depend on. It leaves out the environment's id on purpose, and the reward
/// of a run that imitates.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub spaces: &'a Spaces,
    pub demos: Option<DemoStats>,
    /// Whether the run begins with another run's policy.
    pub has_start: bool,
    /// The size of the largest return of random play in a game of turns, or else 0.
    pub largest_return: f64,
}

impl<'a> Task<'a> {
    pub fn new(spaces: &'a Spaces, demos: Option<DemoStats>) -> Self {
        Self { spaces, demos, has_start: false, largest_return: 0.0 }
    }

    /// A structured action may point at its picture, which must then stay where it is.
    pub(crate) fn reads_camera(&self) -> bool {
        let may_move = self.spaces.functions.is_empty() && !self.spaces.two_players;
        may_move && has_large_picture(&self.spaces.observation)
    }
}

#[derive(Clone, Copy)]
pub struct DemoStats {
    pub episodes: usize,
    pub steps: usize,
    /// Whether any episode has actions.
    pub has_actions: bool,
    /// Whether any episode has none.
    pub lacks_actions: bool,
    /// Whether any episode ends with a termination, as opposed to a time limit.
    pub terminates: bool,
}

impl DemoStats {
    /// This stands in where only the presence of demonstrations matters.
    pub const ANY: Self =
        Self { episodes: 1, steps: 0, has_actions: true, lacks_actions: false, terminates: true };

    /// A robot needs about 2,500 episodes of practice, and fewer if they are long. To outdo the
    /// demonstrations by the environment's reward takes half as many again.
    pub(crate) fn steps_to_improve(self, settings: &Settings) -> u64 {
        let steps = (2_500 * self.mean_length() as u64).clamp(200_000, 1_200_000);
        if settings.reads_env_reward() { steps + steps / 2 } else { steps }
    }

    /// A robot's short episodes are cheap, and it takes many to tell how rarely it fails.
    fn episodes_to_judge(self) -> usize {
        4_000usize.checked_div(self.mean_length()).unwrap_or(0).clamp(20, 80)
    }

    fn episodes_to_judge_by_camera(self) -> usize {
        (CAMERA_EVALUATION_STEPS / self.mean_length().max(1)).clamp(4, 20)
    }

    pub(crate) fn mean_length(self) -> usize {
        self.steps / self.episodes.max(1)
    }
}

/// The settings of a run, before the user's own keys override them. `requested` holds those keys.
pub fn default_settings(builder: &dyn Builder, task: &Task, requested: &Settings) -> Settings {
    let spaces = task.spaces;
    let mut settings = Settings::default();
    settings.network.input_limit = INPUT_LIMIT;
    settings.evaluation.at_least = 20;
    if task.demos.is_some() {
        let affordable = (COMPARISON_WORK / spaces.observation.features().max(1)).isqrt();
        settings.evaluation.states = EVALUATION_STATES.min(affordable);
    }
    if !spaces.functions.is_empty() {
        settings.network.filters = vec![4, 8];
        settings.network.lstm_width = 64;
        settings.actor.slice_steps = 16;
        settings.learner.discount = 0.95;
    }
    if spaces.two_players {
        // The smallest boards are learned sooner without convolutions.
        settings.network.filters.clear();
    }
    if spaces.has_many_controls() {
        settings.network.hidden = vec![128, 128];
    }
    // Two players that always take their best actions can block each other for ever, and where
    // orders persist, the likeliest function is often to give none.
    settings.evaluation.stochastic = spaces.seats > 1 || !spaces.functions.is_empty();
    if let Some(demos) = task.demos.filter(|_| builder.needs_experience()) {
        use_imitation_defaults(builder, task, demos, requested, &mut settings);
    }
    if let Some(demos) = task.demos.filter(|_| task.reads_camera()) {
        settings.evaluation.episodes = demos.episodes_to_judge_by_camera();
    }
    let is_cloned = settings.imitation.as_ref().is_some_and(|each| each.clone_updates > 0);
    // An on-policy learner cannot train on the steps of a policy that is held back.
    if (is_cloned || task.has_start) && builder.needs_experience() && !builder.abilities().on_policy
    {
        settings.learner.critic_warmup = 1_500;
    }
    builder.defaults(task, requested, &mut settings);
    shrink_for_large_observations(builder, spaces, &mut settings);
    settings
}

/// Describes the cloning that comes first in a run. It has the run's network and `bc` section.
pub fn clone_spec(spec: &RunSpec, demos: &[History]) -> RunSpec {
    if spec.algo == Algorithm::Bc {
        return spec.clone();
    }
    let stats = DemoStats { steps: demos.iter().map(History::len).sum(), ..DemoStats::ANY };
    let task = Task::new(&spec.spaces, Some(stats));
    let mut learner = default_settings(&Cloning, &task, &spec.settings).learner;
    learner.image_shift = spec.settings.learner.image_shift;
    let settings = Settings { learner, imitation: None, table: None, ..spec.settings.clone() };
    let settings = Settings { replay: ReplaySettings::default(), ..settings };
    RunSpec { algo: Algorithm::Bc, settings, ..spec.clone() }
}

/// A run with seed 0 and the default settings, for benchmarks and tests.
pub fn default_spec(
    env: &str,
    spaces: Spaces,
    builder: &'static dyn Builder,
    imitating: bool,
) -> RunSpec {
    let demos = imitating.then_some(DemoStats::ANY);
    let settings = default_settings(builder, &Task::new(&spaces, demos), &Settings::default());
    RunSpec::with_settings(env, spaces, builder.algorithm(), settings)
}

/// Says why an algorithm cannot run as described, and what would work.
pub fn check(builder: &dyn Builder, spec: &RunSpec) -> Result<(), String> {
    let algo = builder.name();
    let env = &spec.env;
    let abilities = builder.abilities();
    let network = &spec.settings.network;
    let is_flow = network.head == ContinuousHead::Flow;
    let is_queue = spec.settings.replay.sampler == Sampler::Fifo;
    let is_turns = spec.spaces.two_players;
    let imitation = spec.settings.imitation.as_ref();
    let refusal = if network.lstm_width > 0 && !abilities.memory {
        let others = names_of(|can| can.memory);
        format!("{algo} has no memory; use --algo {others}, or set network.lstm_width to 0")
    } else if is_queue != abilities.on_policy {
        let queued = names_of(|can| can.on_policy);
        format!(
            "replay.sampler must be fifo for {queued}, and for no other algorithm; leave the key out"
        )
    } else if is_turns && (!abilities.turns || spec.settings.imitation.is_some()) {
        format!(
            "{env} is a game of turns; use --algo muzero without demonstrations, or --algo bc with them"
        )
    } else if is_turns && network.lstm_width > 0 {
        format!(
            "{env} is a game of turns, whose players would share a memory; set network.lstm_width to 0"
        )
    } else if !abilities.critic && imitation.is_some_and(|each| each.inverse_model) {
        let others = names_of(|can| can.critic);
        format!("imitation.inverse_model applies only to {others}; leave the key out")
    } else if !can_clone(builder, &spec.spaces)
        && imitation.is_some_and(|each| each.clone_updates > 0)
    {
        format!("{algo} cannot start from a clone in {env}; leave imitation.clone_updates out")
    } else if is_flow && !abilities.flow_head {
        let others = names_of(|can| can.flow_head);
        format!("{algo} cannot train a flow head; use --algo {others}, or network.head=gaussian")
    } else if !spec.spaces.action.is_continuous() && (is_flow || network.chunk_steps > 1) {
        format!(
            "network.head and network.chunk_steps apply to continuous actions, and those of {env} \
             are {}; leave the keys out",
            spec.spaces.action
        )
    } else if is_flow && network.lstm_width > 0 {
        "a flow head has no memory; set network.lstm_width to 0, or network.head=gaussian".into()
    } else if !is_flow && network.chunk_steps > 1 {
        "only a flow head predicts chunks; leave network.chunk_steps out, or use --algo bc with \
         network.head=flow"
            .into()
    } else {
        return builder.check(spec);
    };
    Err(refusal)
}

/// A run that copies actions first trains as `bc` would, so that chance does not start it from worse.
fn use_imitation_defaults(
    builder: &dyn Builder,
    task: &Task,
    demos: DemoStats,
    requested: &Settings,
    settings: &mut Settings,
) {
    let asked = requested.imitation.clone().unwrap_or_default();
    let mut imitation =
        ImitationSettings { judge_endings: !demos.terminates, ..Default::default() };
    // With this share, the reward draws the policy on to the end of the task, and not to dawdle.
    imitation.ending_share = 0.3;
    if demos.lacks_actions {
        imitation.discriminator = DiscriminatorKind::StateTransition;
    }
    // A user who asks for `state-only` has actions that are not to be trusted.
    if !demos.has_actions || asked.discriminator == DiscriminatorKind::StateOnly {
        imitation.demo_fraction = 0.0;
    }
    let copies = asked.cloning_weight > 0.0 && asked.demo_fraction > 0.0;
    if copies && can_clone(builder, task.spaces) {
        let clone = default_settings(&Cloning, task, requested);
        if imitation.demo_fraction > 0.0 && !task.has_start {
            let has_memory = requested.network.lstm_width > 0 || !task.spaces.functions.is_empty();
            let window = if has_memory { clone.actor.slice_steps } else { 1 };
            let steps_per_update = (clone.learner.batch_size * window) as u64;
            imitation.clone_updates = Cloning.default_steps(task, &clone) / steps_per_update;
            // A policy must read states far from a few demonstrations, which random play shows. A
            // regularised clone and a flow need the finer scale of the demonstrations alone.
            let is_plain =
                clone.bc.l1_weight == 0.0 && clone.network.head == ContinuousHead::Gaussian;
            imitation.warm_up_first = is_plain && !builder.abilities().on_policy;
        }
        if !demos.terminates && !builder.abilities().on_policy {
            // With a known lowest reward, failing is punished before the discriminator has seen it.
            use_bounded_reward(&asked, &mut imitation);
        }
        settings.network = clone.network;
        settings.learner.image_shift = clone.learner.image_shift;
        settings.bc = clone.bc;
        if imitation.warm_up_first {
            // This clone has another normaliser than `bc`'s anyway, so it may as well see all steps.
            settings.bc.held_out = 0.0;
        }
    }
    if task.reads_camera() {
        imitation.batch_size = CAMERA_BATCH;
        settings.learner.batch_size = CAMERA_BATCH;
    }
    settings.imitation = Some(imitation);
    settings.evaluation.keep_best = true;
    if task.spaces.has_many_controls() {
        settings.evaluation.episodes = demos.episodes_to_judge();
    }
    settings.learner.target_mix = 0.02;
    settings.learner.steps_per_update = 16.0;
}

/// Pays 4 D - 2 from a smooth discriminator, so there is little to gain from outdoing the
/// demonstrations. A user who asks for another form of reward gets it unbounded.
pub(crate) fn use_bounded_reward(asked: &ImitationSettings, imitation: &mut ImitationSettings) {
    if asked.reward == RewardForm::Logit {
        imitation.logit_bound = 2.0;
    }
    imitation.gradient_penalty = 1.0;
}

/// Whether an action has as many controls as a hand or a humanoid.
pub(crate) fn is_dexterous(spaces: &Spaces) -> bool {
    spaces.action.features() > 16
}

/// Whether cloning can train the algorithm's policy.
fn can_clone(builder: &dyn Builder, spaces: &Spaces) -> bool {
    builder.shape_keys().is_empty() && Cloning.acts_in(&spaces.action)
}

fn names_of(is_able: impl Fn(Abilities) -> bool) -> String {
    let able = ALGORITHMS.iter().filter(|builder| is_able(builder.abilities()));
    able.map(|builder| builder.name()).collect::<Vec<_>>().join(" or ")
}

#[cfg(test)]
mod tests {
    #![allow(deprecated)]

    use understudy_common::Space;

    use super::*;

    #[test]
    fn a_robots_clone_has_the_settings_and_the_length_of_plain_cloning() {
        let [observation, action] =
            [12, 4].map(|size| Space::vector(&vec![-1.0; size], &vec![1.0; size]));
        let spaces = Spaces::new(observation, action);
        let [plain, improving] = [&Cloning as &'static dyn Builder, &crate::sac::Sac]
            .map(|builder| default_spec("test", spaces.clone(), builder, true));
        let Settings { network, bc, learner, .. } = clone_spec(&improving, &[]).settings;
        let steps =
            Cloning.default_steps(&Task::new(&spaces, Some(DemoStats::ANY)), &plain.settings);
        let updates = improving.settings.imitation.unwrap().clone_updates;
        assert_eq!(updates * learner.batch_size as u64, steps);
        let plain = plain.settings;
        assert_eq!((network, bc, learner), (plain.network, plain.bc, plain.learner));
    }

    #[test]
    fn only_a_robot_with_long_demonstrations_gets_the_defaults_for_a_gait() {
        let vector = |size| Space::vector(&vec![-1.0; size], &vec![1.0; size]);
        let settings = |controls, steps| {
            let spaces = Spaces::new(vector(12), vector(controls));
            let task = Task::new(&spaces, Some(DemoStats { steps, ..DemoStats::ANY }));
            let Settings { learner, imitation, .. } =
                default_settings(&crate::sac::Sac, &task, &Settings::default());
            (learner.average_mix, imitation.unwrap().cloning_weight)
        };
        assert_eq!(settings(4, 500), (0.0003, 2.0));
        assert_eq!([settings(4, 499), settings(1, 500)], [(0.005, 10.0); 2]);
    }

    #[test]
    fn a_robot_practises_for_longer_with_the_environments_reward() {
        let demos = DemoStats { episodes: 10, steps: 2_000, ..DemoStats::ANY };
        let steps = [0.0, 1.0].map(|env_reward_weight| {
            let imitation = Some(ImitationSettings { env_reward_weight, ..Default::default() });
            demos.steps_to_improve(&Settings { imitation, ..Settings::default() })
        });
        assert_eq!(steps, [500_000, 750_000]);
    }

    #[test]
    fn imitation_from_a_camera_has_small_batches_and_judges_long_episodes_by_few() {
        let settings = |side, steps| {
            let spaces = Spaces::new(Space::bytes(&[4, side, side], 255), Space::Discrete(6));
            let task = Task::new(&spaces, Some(DemoStats { steps, ..DemoStats::ANY }));
            let Settings { learner, imitation, evaluation, .. } =
                default_settings(&crate::dqn::Dqn, &task, &Settings::default());
            (learner.batch_size, imitation.unwrap().batch_size, evaluation.episodes)
        };
        assert_eq!(settings(84, 5_000), (32, 32, 4));
        assert_eq!(settings(84, 100), (32, 32, 20));
        assert_eq!(settings(16, 5_000), (128, 128, 20));
    }

    /// Replay falls back on the first release's rule for a learner that describes no table, and
    /// that release's actors cut their slices by it.
    #[test]
    fn released_algorithms_describe_the_tables_of_the_first_release() {
        use Algorithm::{Bc, Ddpg, Dqn, Muzero, Sac, SoftQ, Vtrace};
        let observation = Space::vector(&[0.0], &[1.0]);
        for algo in [Dqn, SoftQ, Sac, Ddpg, Vtrace, Muzero, Bc] {
            let builder = crate::builder(algo).unwrap();
            let actions = [Space::Discrete(2), Space::vector(&[0.0; 3], &[1.0; 3])];
            for action in actions.into_iter().filter(|action| builder.acts_in(action)) {
                for (imitating, lstm_width) in [(false, 0), (true, 0), (false, 4), (true, 4)] {
                    let spaces = Spaces::new(observation.clone(), action.clone());
                    let mut spec = RunSpec::new("test", spaces, algo, imitating);
                    spec.settings.network.lstm_width = lstm_width;
                    if check(builder, &spec).is_ok() {
                        let table = understudy_common::TableSpec {
                            ends_only: false,
                            ..builder.table(&spec)
                        };
                        assert_eq!(table, spec.replay_table(), "{spec:?}");
                    }
                }
            }
        }
    }
}
