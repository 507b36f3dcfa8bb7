//! The stream of NumPy's `default_rng(seed)`, so that a seed names the same start state here and
//! in Gymnasium.

use std::array;

use rand::RngExt;
use rand_pcg::Pcg64;

/// A PCG64 generator that is seeded as NumPy seeds it.
#[derive(Clone)]
pub(crate) struct NumpyRandom(Pcg64);

impl NumpyRandom {
    pub(crate) fn new(seed: u64) -> Self {
        let pool = entropy_pool(seed);
        let mut hash = running_hash(0x8b51_f9dd, 0x58f3_8ded);
        let mut next_u128 = || {
            let [a, b, c, d] = pool.map(|word| u128::from(hash(word)));
            // NumPy puts the low word of a half first, but the high half first.
            b << 96 | a << 64 | d << 32 | c
        };
        let state = next_u128();
        let stream = next_u128();
        Self(Pcg64::new(state, stream))
    }

    pub(crate) fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.0.random::<f64>()
    }
}

/// The four words into which a `SeedSequence` spreads a seed. The constants are NumPy's.
fn entropy_pool(seed: u64) -> [u32; 4] {
    let mut hash = running_hash(0x43b0_d7e5, 0x931e_8875);
    let mut pool = array::from_fn(|word| hash((u128::from(seed) >> (32 * word)) as u32));
    for source in 0..pool.len() {
        for target in (0..pool.len()).filter(|&target| target != source) {
            let kept = pool[target].wrapping_mul(0xca01_f9dd);
            let added = hash(pool[source]).wrapping_mul(0x4973_f715);
            pool[target] = fold(kept.wrapping_sub(added));
        }
    }
    pool
}

/// A hash whose key moves on with every word.
fn running_hash(mut key: u32, multiplier: u32) -> impl FnMut(u32) -> u32 {
    move |word| {
        let keyed = word ^ key;
        key = key.wrapping_mul(multiplier);
        fold(keyed.wrapping_mul(key))
    }
}

fn fold(word: u32) -> u32 {
    word ^ (word >> 16)
}
