use rand::RngExt;
use understudy_agents::Distance;
use understudy_common::message::{Score, Weights};
use understudy_common::{Random, random_stream};
use understudy_model::Archive;

use super::*;
use crate::Counters;

/// A policy's mean distance from the demonstrations, and its mean return.
type Quality = (f64, f64);

/// Offers the policies in turn, the first as the clone. Each episode's results have noise of their
/// own. Returns the index of the kept policy.
fn choose(policies: &[Quality], criterion: Criterion, random: &mut Random) -> (usize, Selection) {
    choose_with_successes(policies, &[], criterion, random)
}

/// `success_rates` has one for each policy, or is empty if the environment reports no successes.
fn choose_with_successes(
    policies: &[Quality],
    success_rates: &[f64],
    criterion: Criterion,
    random: &mut Random,
) -> (usize, Selection) {
    let play = |index: usize, episodes: usize| {
        let mut noisy = |mean: f64| {
            Vec::from_iter((0..episodes).map(|_| mean + random.random_range(-1.0..1.0)))
        };
        let (distance, mean_return) = policies[index];
        let distance = Distance { episodes: noisy(distance), coverage: 1.0 };
        let episode_returns = noisy(mean_return);
        let rates = success_rates.get(index).into_iter().cycle().take(episodes);
        let episode_successes = rates.map(|&rate| random.random_bool(rate)).collect();
        let score =
            Score { episodes, mean_return, episode_returns, episode_successes, ..Score::default() };
        Measured::new(&score, Some(distance), index as u64)
    };
    offer_in_turn(policies.len(), criterion, play)
}

/// `play` is given a policy's index and a number of episodes.
fn offer_in_turn(
    count: usize,
    criterion: Criterion,
    mut play: impl FnMut(usize, usize) -> Measured,
) -> (usize, Selection) {
    let mut keeper = Keeper::new(criterion);
    for index in 0..count {
        let counters = Counters { env_steps: index as u64, ..Counters::default() };
        let submission = Arc::new(Submission {
            policy: Archive::default(),
            weights: Weights::warm_up(),
            counters,
        });
        if index == 0 {
            keeper.start_with(submission.clone());
        }
        keeper.offer(submission, play(index, 20), index + 1 == count);
        while let Some(wanted) = keeper.wants_confirmation() {
            keeper.confirm(&wanted, play(wanted.counters.env_steps as usize, 40));
        }
    }
    (keeper.kept().unwrap().counters.env_steps as usize, keeper.selection())
}

/// Each later policy is worse by two standard errors of one comparison, so in most runs the luckiest
/// of the hundred has the best first score.
#[test]
fn the_luckiest_of_many_worse_policies_does_not_displace_the_clone() {
    let policies = [vec![(3.0, 0.0)], vec![(3.37, 0.0); 100]].concat();
    let fooled = (0..100)
        .filter(|&seed| choose(&policies, Criterion::Distance, &mut random_stream(&[seed])).0 > 0);
    assert!(fooled.count() <= 2);
}

#[test]
fn the_luckiest_of_many_equal_policies_is_not_said_to_beat_the_clone() {
    let claims = |policies: &[Quality]| {
        let each =
            (0..100).map(|seed| choose(policies, Criterion::Distance, &mut random_stream(&[seed])));
        each.filter(|(_, selection)| selection.beats_clone == Some(true)).count()
    };
    assert!(claims(&[(3.0, 0.0); 30]) <= 5);
    assert!(claims(&[vec![(4.0, 0.0)], vec![(3.0, 0.0); 30]].concat()) >= 95);
}

#[test]
fn the_last_policy_wins_a_tie_with_any_but_the_clone() {
    let wins = |policies: &[Quality]| {
        let each =
            (0..100).map(|seed| choose(policies, Criterion::Distance, &mut random_stream(&[seed])));
        each.filter(|(kept, _)| kept + 1 == policies.len()).count()
    };
    assert!(wins(&[(5.0, 0.0), (3.0, 0.0), (3.0, 0.0)]) >= 70);
    assert!(wins(&[(5.0, 0.0), (3.0, 0.0), (3.4, 0.0)]) <= 2);
    assert!(wins(&[(3.0, 0.0), (3.0, 0.0)]) <= 30);
}

/// The policies have these returns in the first episodes, and again in the further ones.
#[test]
fn the_last_policy_wins_an_exact_tie_but_no_tie_that_puts_it_behind_the_clone() {
    let keeps_last = |returns: [[f64; 4]; 3]| {
        let play = |index: usize, _| {
            let score = Score { episode_returns: returns[index].to_vec(), ..Score::default() };
            Measured::new(&score, None, index as u64)
        };
        offer_in_turn(3, Criterion::Return, play).0 == 2
    };
    assert!(keeps_last([[0.0; 4], [1.0; 4], [1.0; 4]]));
    assert!(keeps_last([[0.0; 4], [1.0; 4], [10.0, -9.0, 10.0, -9.0]]));
    assert!(!keeps_last([[0.0; 4], [1.0; 4], [9.0, -10.0, 9.0, -10.0]]));
}

#[test]
fn only_the_criterion_decides_and_a_collapse_is_noticed() {
    let policies = [(4.0, 10.0), (2.0, -50.0), (3.0, 20.0), (9.0, 15.0)];
    for seed in 0..20 {
        let random = &mut random_stream(&[seed]);
        let (kept, selection) = choose(&policies, Criterion::Distance, random);
        assert!(kept == 1 && selection.collapsed && !selection.kept_is_clone);
        assert_eq!(choose(&policies, Criterion::Return, random).0, 2);
        let (kept, selection) = choose(&[(4.0, 0.0), (4.5, 9.0)], Criterion::Distance, random);
        assert!(kept == 0 && selection.kept_is_clone && !selection.collapsed);
    }
}

#[test]
fn a_closer_policy_that_succeeds_less_often_is_not_kept_unless_returns_decide() {
    let policies = [(5.0, 0.0), (4.0, 5.0), (2.0, 10.0), (2.0, 20.0)];
    for seed in 0..20 {
        let kept = |criterion| {
            let random = &mut random_stream(&[seed]);
            choose_with_successes(&policies, &[0.5, 1.0, 0.6, 0.6], criterion, random).0
        };
        assert_eq!([kept(Criterion::Distance), kept(Criterion::Return)], [1, 3]);
    }
}

#[test]
fn one_wild_return_decides_nothing() {
    let measured = |episode_returns| {
        Some(Measured::new(&Score { episode_returns, ..Score::default() }, None, 0))
    };
    let lucky = measured(vec![1.0, 1e30, 1.0, 1.0]);
    let gains = Gains::between(&lucky, &measured(vec![3.0; 4]), Criterion::Return).unwrap();
    assert_eq!(gains.mean(), -1.0);
}
