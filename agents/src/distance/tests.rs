use understudy_common::{Space, Spaces};

use super::*;
use crate::bc::Cloning;
use crate::default_spec;

fn spaces() -> Spaces {
    Spaces::new(Space::vector(&[-1e3], &[1e3]), Space::Discrete(1))
}

/// An episode of one step, between two positions.
fn episode(from: f32, to: f32, reward: f32) -> History {
    let mut episode = History::new(&spaces());
    episode.observations[0].push(&[from, to]);
    episode.rewards.push(&[reward]);
    episode.dones.push(&[1u8]);
    episode
}

/// The demonstrations' positions have a mean of 0 and a deviation of 2.5.
#[test]
fn distances_have_their_known_values_whatever_the_rewards() {
    let demos = [episode(-2.5, 2.5, 0.0), episode(2.5, -2.5, 0.0)];
    let reference = Demonstrated::new(&default_spec("test", spaces(), &Cloning, true), &demos);
    let spec = default_spec("test", spaces(), &Cloning, true);
    let reference = Demonstrated::load(&spec, &reference.to_archive()).unwrap();
    assert_eq!(reference.own_distance(), Some(4.0));
    assert_eq!(reference.distance(&demos).mean(), 0.0);
    for reward in [0.0, 1e6] {
        let found = reference.distance(&[episode(-2.5, 5.0, reward)]);
        assert_eq!(found.episodes, [1.0]);
        assert_eq!(found.coverage, 1.0);
    }
}

/// This demonstration stays at -1 and then at 1, for as many steps each.
fn resting(each: usize, done: Done) -> History {
    let mut demo = History::new(&spaces());
    demo.observations[0].push(&[vec![-1f32; each], vec![1.0; each]].concat());
    demo.dones.push(&[vec![0; 2 * each - 2], vec![done as u8]].concat());
    demo
}

fn evaluated(demos: &[History], samples: &[History], score: &Score) -> Vec<f64> {
    let spec = default_spec("test", spaces(), &Cloning, true);
    let stored = Demonstrated::new(&spec, demos).to_archive();
    Demonstrated::load(&spec, &stored).unwrap().distance_of_evaluation(samples, score).episodes
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64]) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 1e-5), "{found:?}");
}

#[test]
fn an_early_stop_far_from_the_demonstrations_is_farther_than_a_late_one() {
    let score = Score { episode_lengths: vec![3, 9, 20], ..Score::default() };
    let stops = vec![episode(-1.0, 5.0, 0.0); 3];
    let found = evaluated(&[resting(5, Done::Terminated)], &stops, &score);
    assert_near(&found, &[4.0 + 4.0 * 6.0 / 9.0, 4.0, 4.0]);
}

/// The episodes are a fall, one as long as the demonstration, a reported success, a time limit,
/// an arrival at the demonstration's end, and a fall that is far already.
#[test]
fn only_a_fall_is_charged_and_only_if_the_demonstrations_share_a_time_limit() {
    let mut samples = vec![episode(-1.0, 0.0, 0.0); 4];
    samples[3].dones.values_mut()[0] = Done::Truncated as u8;
    samples.extend([episode(-1.0, 1.0, 0.0), episode(-1.0, 5.0, 0.0)]);
    let score = Score {
        episode_lengths: vec![8, 9, 8, 8, 8, 8],
        episode_successes: vec![false, false, true, false, false, false],
        ..Score::default()
    };
    let charges = |demos: &[(usize, Done)]| {
        let demos = Vec::from_iter(demos.iter().map(|&(each, done)| resting(each, done)));
        let free = evaluated(&[resting(5, Done::Terminated)], &samples, &score);
        let found = evaluated(&demos, &samples, &score);
        Vec::from_iter(found.iter().zip(free).map(|(found, free)| found - free))
    };
    let limited = (5, Done::Truncated);
    // The nine states that are stepped from have a variance of 80 / 81. The fallen state is 1
    // away, and counts as the ending and for a ninth of the time.
    let charge = ((160f64 / 81.0).sqrt() - 1.0) * 10.0 / 9.0;
    assert_near(&charges(&[limited; 2]), &[charge, 0.0, 0.0, 0.0, 0.0, 0.0]);
    assert_near(&charges(&[limited]), &[0.0; 6]);
    assert_near(&charges(&[limited, (6, Done::Truncated)]), &[0.0; 6]);
    assert_near(&charges(&[limited, (5, Done::Terminated)]), &[0.0; 6]);
}

#[test]
fn luck_in_a_few_episodes_is_no_clear_gain() {
    let distance = |episodes: &[f64]| Distance { episodes: episodes.to_vec(), coverage: 1.0 };
    let incumbent = distance(&[2.0, 2.1, 9.0, 1.9]);
    assert!(!distance(&[2.1, 2.0, 2.0, 2.0]).is_clearly_below(&incumbent));
    assert!(distance(&[1.0, 1.0, 7.5, 1.0]).is_clearly_below(&incumbent));
    assert!(!distance(&[1.9, 2.0, 8.9, 1.8]).is_clearly_below(&incumbent));
}
