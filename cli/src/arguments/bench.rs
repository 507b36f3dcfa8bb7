//! Defines the parts that `bench` can measure.

use clap::{Args, Subcommand};
use understudy_common::settings::MAX_ENVS;
use understudy_model::DeviceChoice;

use super::up_to;

#[derive(Subcommand)]
pub(crate) enum Bench {
    /// Inserts, then prioritized samples with priority updates, over loopback TCP
    Replay {
        /// Steps in an item
        #[arg(long, value_name = "K", default_value_t = 1, value_parser = up_to(1_000))]
        window: usize,
        /// How long to time each of the two
        #[arg(long, default_value_t = 3, value_parser = up_to(3_600))]
        seconds: usize,
    },
    /// The learner's update, on CartPole's shapes or, for sac and ddpg, Pendulum's
    Update {
        #[command(flatten)]
        shapes: Shapes,
        /// Include the discriminator's training and rewards
        #[arg(long)]
        imitate: bool,
        /// auto, cpu, wgpu, or cpu-plain for Burn without the fused kernels
        #[arg(long, default_value_t)]
        device: DeviceChoice,
        /// How long to time it
        #[arg(long, default_value_t = 3, value_parser = up_to(3_600))]
        seconds: usize,
        /// Time this many updates instead, after the ten that are never timed
        #[arg(long, value_name = "N", conflicts_with = "seconds")]
        updates: Option<u64>,
    },
    /// An actor's choice of actions for a batch of observations, on the same shapes
    Act {
        #[command(flatten)]
        shapes: Shapes,
        /// auto, cpu or wgpu
        #[arg(long, default_value_t)]
        device: DeviceChoice,
        /// How long to time it
        #[arg(long, default_value_t = 3, value_parser = up_to(3_600))]
        seconds: usize,
    },
    /// MuZero's search, on CartPole's shapes
    Search {
        /// The width of the hidden layers and of the state
        #[arg(long, value_name = "H", default_value_t = 64)]
        hidden: usize,
        /// Roots searched at once
        #[arg(long, value_name = "B", default_value_t = 64, value_parser = up_to(MAX_ENVS))]
        batch: usize,
        #[arg(long, value_name = "S", default_value_t = 32)]
        simulations: usize,
        /// Time pUCT instead of Gumbel search
        #[arg(long)]
        puct: bool,
        /// auto, cpu or wgpu
        #[arg(long, default_value_t)]
        device: DeviceChoice,
        /// How long to time it
        #[arg(long, default_value_t = 3, value_parser = up_to(3_600))]
        seconds: usize,
    },
    /// A whole cluster on this machine: vtrace on CartPole, with every step trained on once
    Pipeline {
        /// The width of the hidden layers
        #[arg(long, value_name = "H", default_value_t = 64)]
        hidden: usize,
        /// How many hidden layers
        #[arg(long, value_name = "N", default_value_t = 2, value_parser = up_to(16))]
        layers: usize,
        /// How long to time it
        #[arg(long, default_value_t = 10, value_parser = up_to(3_600))]
        seconds: usize,
    },
}

#[derive(Args)]
pub(crate) struct Shapes {
    #[arg(long, value_name = "NAME", default_value = "dqn")]
    pub(crate) algo: String,
    /// The width of the hidden layers
    #[arg(long, value_name = "H", default_value_t = 64)]
    pub(crate) hidden: usize,
    #[arg(long, value_name = "B", default_value_t = 128)]
    pub(crate) batch: usize,
    /// How many hidden layers
    #[arg(long, value_name = "N", default_value_t = 2, value_parser = up_to(16))]
    pub(crate) layers: usize,
    /// Observe 4 x 84 x 84 bytes, through convolutions with these filters
    #[arg(long, value_name = "F,F", value_delimiter = ',')]
    pub(crate) pixels: Vec<usize>,
}
