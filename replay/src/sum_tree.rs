//! Finds slots in proportion to their priorities.

use std::hint::black_box;

/// Eight sums fill a cache line, so a search of a million slots reads seven lines and not twenty.
const FAN: usize = 8;

/// Parents are always recomputed from their children, so rounding never builds up.
///
/// Searches and updates take many slots and go level by level, which lets the processor overlap
/// their cache misses.
pub(crate) struct SumTree {
    /// The levels run from the leaves up to a level of one node.
    levels: Vec<Vec<Node>>,
    /// This scratch space is kept between updates to save allocations.
    stale: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Node([f64; FAN]);

impl SumTree {
    /// Every priority starts at zero.
    pub(crate) fn new(slots: usize) -> Self {
        let mut nodes = slots.div_ceil(FAN).max(1);
        let mut levels = vec![vec![Node::default(); nodes]];
        while nodes > 1 {
            nodes = nodes.div_ceil(FAN);
            levels.push(vec![Node::default(); nodes]);
        }
        Self { levels, stale: Vec::new() }
    }

    pub(crate) fn total(&self) -> f64 {
        self.levels[self.levels.len() - 1][0].sum()
    }

    pub(crate) fn get(&self, slot: usize) -> f64 {
        self.levels[0][slot / FAN].0[slot % FAN]
    }

    /// Sets slots to priorities, which must be finite and not negative.
    pub(crate) fn set(&mut self, priorities: impl IntoIterator<Item = (usize, f64)>) {
        let Self { levels, stale } = self;
        let (mut children, ancestors) = levels.split_first_mut().expect("a tree has leaves");
        stale.clear();
        stale.extend(priorities.into_iter().map(|(slot, priority)| {
            children[slot / FAN].0[slot % FAN] = priority;
            slot / FAN
        }));
        for parents in ancestors {
            // Neighbours share ancestors, and both inserts and draws come in the order of slots.
            stale.dedup();
            for node in stale.iter_mut() {
                parents[*node / FAN].0[*node % FAN] = children[*node].sum();
                *node /= FAN;
            }
            children = parents;
        }
    }

    /// Finds the slot under each of `points`, which lie between 0 and a positive total. It never
    /// returns an empty slot.
    pub(crate) fn find(&self, mut points: Vec<f64>) -> Vec<usize> {
        let mut found = vec![0; points.len()];
        for level in self.levels.iter().rev() {
            // Reading every node first, in a short loop, has their misses in flight together.
            black_box(found.iter().fold(0, |bits, &index| bits | level[index].0[0].to_bits()));
            for (index, point) in found.iter_mut().zip(&mut points) {
                *index = *index * FAN + level[*index].descend(point);
            }
        }
        found
    }
}

impl Node {
    fn sum(&self) -> f64 {
        let [a, b, c, d, e, f, g, h] = self.0;
        ((a + e) + (c + g)) + ((b + f) + (d + h))
    }

    /// Finds the child under `point`, and makes `point` relative to that child.
    fn descend(&self, point: &mut f64) -> usize {
        let mut starts = [0.0; FAN + 1];
        let mut child = 0;
        for (index, sum) in self.0.iter().enumerate() {
            starts[index + 1] = starts[index] + sum;
            child += usize::from(starts[index + 1] <= *point);
        }
        if child == FAN {
            // Rounding has carried the point past the end.
            child = self.0.iter().rposition(|&sum| sum > 0.0).unwrap_or(0);
        }
        *point -= starts[child];
        child
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use understudy_common::random_stream;

    use super::*;

    #[test]
    fn each_slot_covers_its_own_stretch() {
        let mut tree = SumTree::new(100);
        tree.set([(70, 3.0), (3, 1.0), (71, 0.5)]);
        assert_eq!(tree.total(), 4.5);
        assert_eq!(tree.find(vec![0.0, 0.99, 1.0, 3.99, 4.0, 4.5]), [3, 3, 70, 70, 71, 71]);
    }

    #[test]
    fn a_million_updates_leave_no_rounding_behind() {
        let mut tree = SumTree::new(1_000);
        let mut random = random_stream(&[1]);
        for _ in 0..100_000 {
            let update =
                |_| (random.random_range(0..600), 10f64.powf(random.random_range(-6.0..6.0)));
            tree.set((0..10).map(update));
        }
        tree.set((0..600).map(|slot| (slot, 1.0)));
        assert!((tree.total() - 600.0).abs() < 1e-6);
        let points = (0..100_000).map(|_| random.random::<f64>() * tree.total()).collect();
        assert!(tree.find(points).iter().all(|&slot| slot < 600));
    }
}
