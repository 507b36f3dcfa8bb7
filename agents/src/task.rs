//! What a user asks to have learned, and the defaults and checks that all algorithms share.

use understudy_common::settings::{
    ContinuousHead, DiscriminatorKind, ImitationSettings, Sampler, Settings,
};
use understudy_common::{RunSpec, Space, Spaces};

use crate::{ALGORITHMS, Abilities, Builder};

/// All that defaults may depend on. It leaves out the environment's id and reward on purpose.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub spaces: &'a Spaces,
    pub demos: Option<DemoStats>,
}

#[derive(Clone, Copy)]
pub struct DemoStats {
    pub steps: usize,
    pub has_actions: bool,
}

/// The settings of a run, before the user's own keys override them. `requested` holds those keys.
pub fn default_settings(builder: &dyn Builder, task: &Task, requested: &Settings) -> Settings {
    let spaces = task.spaces;
    let mut settings = Settings::default();
    if let Some(demos) = task.demos.filter(|_| builder.needs_experience()) {
        settings.imitation = Some(imitation_defaults(demos, requested));
        settings.learner.target_mix = 0.02;
        settings.learner.steps_per_update = 16.0;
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
    builder.defaults(task, requested, &mut settings);
    settings
}

/// A run with seed 0 and the default settings, for benchmarks and tests.
pub fn default_spec(
    env: &str,
    spaces: Spaces,
    builder: &'static dyn Builder,
    imitating: bool,
) -> RunSpec {
    let demos = imitating.then_some(DemoStats { steps: 0, has_actions: true });
    let settings =
        default_settings(builder, &Task { spaces: &spaces, demos }, &Settings::default());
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
    } else if is_flow && !abilities.flow_head {
        let others = names_of(|can| can.flow_head);
        format!("{algo} cannot train a flow head; use --algo {others}, or network.head=gaussian")
    } else if !matches!(spec.spaces.action, Space::Box(_)) && (is_flow || network.chunk_steps > 1) {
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

/// Keeps demonstrated actions out of the defaults if there are none, or none are to be scored.
fn imitation_defaults(demos: DemoStats, requested: &Settings) -> ImitationSettings {
    let discriminator = requested.imitation.as_ref().map(|imitation| imitation.discriminator);
    let mut settings = ImitationSettings::default();
    if !demos.has_actions || discriminator == Some(DiscriminatorKind::StateOnly) {
        settings.discriminator = DiscriminatorKind::StateOnly;
        settings.demo_fraction = 0.0;
    }
    settings
}

fn names_of(is_able: impl Fn(Abilities) -> bool) -> String {
    let able = ALGORITHMS.iter().filter(|builder| is_able(builder.abilities()));
    able.map(|builder| builder.name()).collect::<Vec<_>>().join(" or ")
}

#[cfg(test)]
mod tests {
    #![allow(deprecated)]

    use understudy_common::Algorithm;

    use super::*;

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
                        assert_eq!(builder.table(&spec), spec.replay_table(), "{spec:?}");
                    }
                }
            }
        }
    }
}
