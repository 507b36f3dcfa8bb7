//! Files that must be accepted, and where their episodes end.

use understudy_common::{BoxSpace, DType, Done, History, Space, Spaces};
use understudy_demos::{Summary, read};

use crate::support::{Archive, fixture, walk_spaces};

#[test]
fn flags_and_the_tail_end_episodes_that_are_not_linked() {
    let episodes = grid_episodes("plain.npz");
    assert_eq!(
        ends(&episodes),
        [(3, Done::Terminated), (2, Done::Truncated), (2, Done::Truncated)]
    );
    let corners = |episode: &History| -> Vec<f32> {
        episode.observations[0].values().iter().step_by(6).copied().collect()
    };
    assert_eq!(corners(&episodes[0]), [0.0, 1.0, 2.0, 3.0]);
    assert_eq!(corners(&episodes[1]), [10.0, 11.0, 12.0]);
    assert_eq!(corners(&episodes[2]), [20.0, 21.0, 22.0]);
    assert_eq!(episodes[1].actions[0].values::<i32>(), [1, 0]);
    assert_eq!(episodes[1].rewards.values::<f32>(), [-4.0, 5.0]);
}

#[test]
fn the_summary_counts_the_tail_too() {
    let expected = Summary {
        format: "npz",
        episodes: 3,
        steps: 7,
        terminated_episodes: 1,
        mean_return: Some(7.0),
        arrays: vec![("observations".to_owned(), vec![2, 3]), ("actions".to_owned(), vec![])],
    };
    assert_eq!(read(&fixture("plain.npz")).unwrap().summary(), expected);
}

#[test]
fn other_types_orders_names_and_extras_read_the_same() {
    assert_eq!(grid_episodes("unusual.npz"), grid_episodes("plain.npz"));
}

#[test]
fn a_gap_without_a_flag_truncates() {
    let archive = Archive::walk().with("next_observations", "(3,)", &[7.0, 2.0, 3.0]);
    let episodes = archive.fit(&walk_spaces()).unwrap();
    assert_eq!(ends(&episodes), [(1, Done::Truncated), (2, Done::Terminated)]);
    assert_eq!(episodes[0].observations[0].values::<f32>(), [0.0, 7.0]);
    assert_eq!(episodes[1].observations[0].values::<f32>(), [1.0, 2.0, 3.0]);
}

#[test]
fn a_flag_ends_an_episode_without_a_gap_and_termination_wins() {
    let archive = Archive::walk().with("truncations", "(3,)", &[1.0, 0.0, 1.0]);
    let episodes = archive.fit(&walk_spaces()).unwrap();
    assert_eq!(ends(&episodes), [(1, Done::Truncated), (2, Done::Terminated)]);
}

#[test]
fn rewards_are_optional() {
    let demonstrations = read(Archive::walk().without("rewards").save().path()).unwrap();
    assert_eq!(demonstrations.summary().mean_return, None);
    assert_eq!(demonstrations.fit(&walk_spaces()).unwrap()[0].rewards.values::<f32>(), [0.0; 3]);
}

#[test]
fn an_extra_array_is_never_parsed() {
    let archive = Archive::walk().with("infos", "nonsense", &[]).with("actions/raw", "?", &[]);
    assert_eq!(read(archive.save().path()).unwrap().summary().steps, 3);
}

fn grid_episodes(name: &str) -> Vec<History> {
    let grid =
        BoxSpace { dtype: DType::F32, shape: vec![2, 3], low: vec![0.0; 6], high: vec![9.0; 6] };
    read(&fixture(name)).unwrap().fit(&Spaces::new(Space::Box(grid), Space::Discrete(3))).unwrap()
}

fn ends(episodes: &[History]) -> Vec<(usize, Done)> {
    episodes.iter().map(|episode| (episode.len(), episode.done(episode.len() - 1))).collect()
}
