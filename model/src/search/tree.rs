//! One search tree, in arrays that are sized once.
//!
//! A node's value belongs to the player to move there, and an edge's reward to the player who moved.

use super::Edge;
use crate::kernels::larger;

pub(super) struct Tree {
    actions: usize,
    /// The discount, with its sign changed if players alternate.
    carry: f32,
    nodes: Vec<Node>,
    /// `actions` for each node.
    branches: Vec<Branch>,
    /// The least and the greatest q seen.
    pub(super) q_range: (f32, f32),
    /// The size that no q exceeds, or 0 if that is unknown.
    pub(super) q_bound: f32,
}

#[derive(Clone, Copy)]
pub(super) struct Node {
    /// The edge that leads here, and its reward. The root's mean nothing.
    from: Edge,
    reward: f32,
    /// What the network made of it.
    pub(super) predicted: f32,
    /// The mean of that and of the values backed up through it.
    pub(super) value: f32,
    pub(super) visits: f32,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Branch {
    /// Minus infinity for an illegal action.
    pub(super) logit: f32,
    pub(super) prior: f32,
    pub(super) visits: f32,
    pub(super) q: f32,
    /// 0 until it is expanded.
    child: u32,
}

impl Tree {
    pub(super) fn new(logits: &[f32], value: f32, carry: f32, simulations: usize) -> Self {
        let mut tree = Self {
            actions: logits.len(),
            carry,
            nodes: Vec::with_capacity(simulations + 1),
            branches: Vec::with_capacity((simulations + 1) * logits.len()),
            q_bound: 0.0,
            q_range: (f32::INFINITY, f32::NEG_INFINITY),
        };
        tree.push(Edge::default(), logits, value, 0.0);
        tree
    }

    pub(super) fn node(&self, node: usize) -> Node {
        self.nodes[node]
    }

    pub(super) fn branches(&self, node: usize) -> &[Branch] {
        &self.branches[node * self.actions..][..self.actions]
    }

    pub(super) fn root_branches_mut(&mut self) -> &mut [Branch] {
        &mut self.branches[..self.actions]
    }

    /// From the newest node up to the root.
    pub(super) fn newest_path(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.nodes.len() - 1), |&node| {
            (node > 0).then(|| self.nodes[node].from.node)
        })
    }

    /// Follows `choose` from the root to an edge that has no child yet.
    pub(super) fn descend(&self, mut choose: impl FnMut(usize) -> usize) -> Edge {
        let mut node = 0;
        loop {
            let action = choose(node);
            match self.branches(node)[action].child {
                0 => return Edge { node, action },
                child => node = child as usize,
            }
        }
    }

    /// Adds a leaf, and backs its value up to the root.
    pub(super) fn expand(&mut self, edge: Edge, logits: &[f32], value: f32, reward: f32) {
        let (mut child, mut outcome) = (self.nodes.len(), value);
        self.push(edge, logits, value, reward);
        while child != 0 {
            let Node { from, reward, value, .. } = self.nodes[child];
            let branch = &mut self.branches[from.node * self.actions + from.action];
            (branch.child, branch.visits, branch.q) =
                (child as u32, branch.visits + 1.0, reward + self.carry * value);
            self.q_range = (self.q_range.0.min(branch.q), self.q_range.1.max(branch.q));
            outcome = reward + self.carry * outcome;
            let parent = &mut self.nodes[from.node];
            parent.visits += 1.0;
            parent.value += (outcome - parent.value) / parent.visits;
            child = from.node;
        }
    }

    fn push(&mut self, from: Edge, logits: &[f32], value: f32, reward: f32) {
        self.nodes.push(Node { from, reward, predicted: value, value, visits: 1.0 });
        let (first, highest) = (self.branches.len(), logits.iter().copied().fold(f32::MIN, larger));
        self.branches.extend(logits.iter().map(|&logit| Branch {
            logit,
            prior: (logit - highest).exp(),
            ..Branch::default()
        }));
        let total: f32 = self.branches[first..].iter().map(|branch| branch.prior).sum();
        self.branches[first..].iter_mut().for_each(|branch| branch.prior /= total);
    }
}

impl Branch {
    pub(super) fn is_legal(&self) -> bool {
        self.logit != f32::NEG_INFINITY
    }
}

/// The first legal action with the highest score.
pub(super) fn best(branches: &[Branch], score: impl Fn(usize, &Branch) -> f32) -> usize {
    let legal = branches.iter().enumerate().filter(|(_, branch)| branch.is_legal());
    let scored = legal.map(|(action, branch)| (action, score(action, branch)));
    scored
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map_or(0, |(action, _)| action)
}
