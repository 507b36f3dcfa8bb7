//! One search tree, in arrays that are sized once.
//!
//! A node's value belongs to the player to move there, and an edge's reward to the player who
//! moved.

use understudy_kernels::larger;

use super::Edge;

/// The nodes that one root's simulations have made, and the statistics of their actions.
pub(super) struct Tree {
    actions: usize,
    /// The discount is negated if players alternate.
    discount: f32,
    nodes: Vec<Node>,
    /// Each node has `actions` consecutive branches.
    branches: Vec<Branch>,
    /// These are the least and the greatest q seen.
    pub(super) q_range: (f32, f32),
    /// No q is larger in magnitude than this bound, which is 0 if unknown.
    pub(super) q_bound: f32,
}

/// A state that a simulation has reached.
#[derive(Clone, Copy)]
pub(super) struct Node {
    /// This edge leads here and pays `reward`. Neither means anything at the root.
    from: Edge,
    reward: f32,
    /// This is the network's value of the state.
    pub(super) predicted: f32,
    /// This is the mean of `predicted` and of the values backed up through the node.
    pub(super) value: f32,
    pub(super) visits: f32,
}

/// The statistics of one action at one node.
#[derive(Clone, Copy, Default)]
pub(super) struct Branch {
    /// The logit is minus infinity for an illegal action.
    pub(super) logit: f32,
    pub(super) prior: f32,
    pub(super) visits: f32,
    pub(super) q: f32,
    /// The child's number is 0 until the branch is expanded.
    child: u32,
}

impl Tree {
    pub(super) fn new(logits: &[f32], value: f32, discount: f32, simulations: usize) -> Self {
        let mut tree = Self {
            actions: logits.len(),
            discount,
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

    /// Yields the nodes from the newest node up to the root.
    pub(super) fn newest_path(&self) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(self.nodes.len() - 1), |&node| {
            (node > 0).then(|| self.nodes[node].from.node)
        })
    }

    /// Follows `choose` from the root to an edge that has no child yet.
    pub(super) fn select(&self, mut choose: impl FnMut(usize) -> usize) -> Edge {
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
        let mut child = self.nodes.len();
        let mut outcome = value;
        self.push(edge, logits, value, reward);
        while child != 0 {
            let Node { from, reward, value, .. } = self.nodes[child];
            let branch = &mut self.branches[from.node * self.actions + from.action];
            branch.child = child as u32;
            branch.visits += 1.0;
            branch.q = reward + self.discount * value;
            self.q_range = (self.q_range.0.min(branch.q), self.q_range.1.max(branch.q));
            outcome = reward + self.discount * outcome;
            let parent = &mut self.nodes[from.node];
            parent.visits += 1.0;
            parent.value += (outcome - parent.value) / parent.visits;
            child = from.node;
        }
    }

    fn push(&mut self, from: Edge, logits: &[f32], value: f32, reward: f32) {
        self.nodes.push(Node { from, reward, predicted: value, value, visits: 1.0 });
        let first = self.branches.len();
        let highest = logits.iter().copied().fold(f32::MIN, larger);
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

/// Returns the first legal action with the highest score.
pub(super) fn best(branches: &[Branch], score: impl Fn(usize, &Branch) -> f32) -> usize {
    let legal = branches.iter().enumerate().filter(|(_, branch)| branch.is_legal());
    let scored = legal.map(|(action, branch)| (action, score(action, branch)));
    scored
        .reduce(|best, next| if next.1 > best.1 { next } else { best })
        .map_or(0, |(action, _)| action)
}
