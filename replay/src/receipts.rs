//! The last push stored from each actor, so that a resend is stored once.

use std::collections::HashMap;
use std::mem;

use serde::{Deserialize, Serialize};

/// An actor is remembered until at least this many others have pushed since it did.
const GENERATION: usize = 16_384;

/// Deduplicates pushes by each actor's last sequence number. Two generations bound its memory.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Receipts {
    young: HashMap<u64, u64>,
    old: HashMap<u64, u64>,
}

impl Receipts {
    pub(crate) fn contains(&self, actor: u64, sequence: u64) -> bool {
        let last = self.young.get(&actor).or_else(|| self.old.get(&actor));
        last.is_some_and(|&last| sequence <= last)
    }

    pub(crate) fn insert(&mut self, actor: u64, sequence: u64) {
        self.young.insert(actor, sequence);
        if self.young.len() >= GENERATION {
            self.old = mem::take(&mut self.young);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_actors_long_silent_are_forgotten() {
        let mut receipts = Receipts::default();
        let actors = 3 * GENERATION as u64;
        (0..actors).for_each(|actor| receipts.insert(actor, 0));
        assert!(!receipts.contains(0, 0));
        assert!((actors - GENERATION as u64..actors).all(|actor| receipts.contains(actor, 0)));
        assert!(!receipts.contains(actors - 1, 1));
    }
}
