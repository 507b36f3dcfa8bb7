use understudy_common::{Space, Spaces, random_stream};

use super::*;
use crate::test_spec;

const KINDS: [SearchKind; 2] = [SearchKind::Puct, SearchKind::Gumbel];

/// The true rules of tic-tac-toe for one tree, with no idea of values. Each node has the mover's
/// cells and the other's, or nothing once the game is over.
struct TicTacToe(Vec<Option<[u16; 2]>>);

impl TicTacToe {
    fn predictions(&self, reward: f32) -> Predictions {
        let taken = self.0[self.0.len() - 1].map_or(0, |[mover, other]| mover | other);
        let logits =
            (0..9).map(|cell| if taken >> cell & 1 == 1 { f32::NEG_INFINITY } else { 0.0 });
        Predictions { logits: logits.collect(), values: vec![0.0], rewards: vec![reward] }
    }
}

impl Dynamics for TicTacToe {
    fn expand(&mut self, edges: &[Edge]) -> Predictions {
        let after =
            self.0[edges[0].node].map(|[mover, other]| [other, mover | 1 << edges[0].action]);
        let lines = [0o7, 0o70, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124];
        let won = after.is_some_and(|[_, moved]| lines.iter().any(|line| line & !moved == 0));
        self.0.push(after.filter(|[mover, other]| !won && mover | other != 0o777));
        self.predictions(won.into())
    }
}

/// Every node looks the same, and the action's number is its reward.
struct Ladder(usize);

impl Dynamics for Ladder {
    fn expand(&mut self, edges: &[Edge]) -> Predictions {
        let rewards = edges.iter().map(|edge| edge.action as f32).collect();
        Predictions {
            logits: vec![0.0; edges.len() * self.0],
            values: vec![0.0; edges.len()],
            rewards,
        }
    }
}

fn config(kind: SearchKind, actions: usize, two_players: bool) -> SearchConfig {
    let mut spec = test_spec(Spaces {
        two_players,
        ..Spaces::new(Space::Discrete(1), Space::Discrete(actions))
    });
    spec.settings.muzero.search = kind;
    spec.settings.learner.discount = two_players.into();
    SearchConfig::of(&spec)
}

fn root(logits: &[f32]) -> Predictions {
    Predictions { logits: logits.to_vec(), values: vec![0.0], rewards: Vec::new() }
}

#[test]
fn with_the_true_model_a_win_is_taken_and_a_threat_is_blocked() {
    for kind in KINDS {
        let search_from = |position| {
            let mut model = TicTacToe(vec![Some(position)]);
            let root = model.predictions(0.0);
            search(&config(kind, 9, true), &mut model, root, &Column::default(), 800, &mut [])
                .remove(0)
        };
        let winning = search_from([0o3, 0o30]);
        let threatened = search_from([0o20, 0o3]);
        assert!(winning.action == 2 && winning.policy[2] > 0.5 && winning.value > 0.9, "{kind:?}");
        assert!(threatened.action == 2 && threatened.policy[2] > 0.5, "{kind:?}");
    }
}

#[test]
fn rewards_and_values_change_sign_with_the_mover() {
    let mut tree = Tree::new(&[0.0; 2], 0.0, -1.0, 3);
    tree.expand(Edge { node: 0, action: 0 }, &[0.0; 2], 0.0, 1.0);
    tree.expand(Edge { node: 0, action: 1 }, &[0.0; 2], 0.0, 0.0);
    tree.expand(Edge { node: 2, action: 0 }, &[0.0; 2], 0.0, 1.0);
    assert_eq!(
        [tree.branches(0)[0].q, tree.branches(2)[0].q, tree.branches(0)[1].q],
        [1.0, 1.0, -0.5]
    );
    assert_eq!(tree.node(0).value, 0.0);
}

#[test]
fn illegal_moves_get_no_prior_no_visit_and_no_target_even_with_noise() {
    let tree = Tree::new(&[f32::NEG_INFINITY, 0.0, f32::NEG_INFINITY, 3f32.ln()], 0.0, 1.0, 0);
    assert!(
        tree.branches(0)
            .iter()
            .zip([0.0, 0.25, 0.0, 0.75])
            .all(|(branch, prior)| (branch.prior - prior).abs() < 1e-6)
    );
    let mask = Column::new(4, vec![0u8, 1, 0, 1]);
    for (kind, seed) in KINDS.into_iter().flat_map(|kind| (0..50).map(move |seed| (kind, seed))) {
        let roots = root(&[9.0, 0.0, 9.0, 3f32.ln()]);
        let found = search(
            &config(kind, 4, false),
            &mut Ladder(4),
            roots,
            &mask,
            30,
            &mut [random_stream(&[seed])],
        )
        .remove(0);
        assert_eq!([0, 2].map(|action| found.visits[action] + found.policy[action]), [0.0; 2]);
        assert!(
            found.visits.iter().sum::<f32>() == 30.0
                && (found.policy.iter().sum::<f32>() - 1.0).abs() < 1e-6
        );
    }
}

#[test]
fn halving_spends_its_simulations_as_planned() {
    let visits = |considered: usize, simulations: usize| {
        let config =
            SearchConfig { considered_actions: considered, ..config(SearchKind::Gumbel, 6, false) };
        let roots = root(&[0.3, 0.2, 0.1, 0.0, -9.0, -9.0]);
        search(&config, &mut Ladder(6), roots, &Column::default(), simulations, &mut [])
            .remove(0)
            .visits
    };
    assert_eq!(visits(4, 16), [2.0, 2.0, 6.0, 6.0, 0.0, 0.0]);
    assert_eq!(visits(1, 7), [7.0, 0.0, 0.0, 0.0, 0.0, 0.0]);
}
