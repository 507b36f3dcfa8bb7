//! Independent random streams from one seed.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{Rng, SeedableRng};

/// The generator behind every random choice. Its output is the same on all platforms.
pub type Random = Xoshiro256PlusPlus;

/// The stream that `path` names, such as a seed, an actor's id and an environment's index.
pub fn random_stream(path: &[u64]) -> Random {
    path.iter().fold(Random::seed_from_u64(0), |mut parent, step| {
        Random::seed_from_u64(parent.next_u64() ^ step)
    })
}
