//! Files that must be accepted, and where their episodes end.

use understudy_common::{Done, History};
use understudy_demos::read;

use crate::support::{Archive, ends, fixture, grid_episodes, saved, walk_spaces};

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
    let summary = read(&fixture("plain.npz")).unwrap().summary();
    assert_eq!(
        summary.to_string(),
        "npz, 3 episodes (1 terminated), 7 steps\n\
         mean return 7.0 ± 5.4, from 1.0 to 14.0\n\
         observations: [2, 3] for each step, from [0, 0.125, 0.25, 0.375, 0.5, 0.625] \
         to [21, 21.125, 21.25, 21.375, 21.5, 21.625]\n\
         actions: [] for each step, from 0 to 2"
    );
    let json = serde_json::to_value(summary).unwrap();
    assert_eq!(json["shapes"], serde_json::json!({"observations": [2, 3], "actions": []}));
    assert_eq!(json["ranges"]["actions"], serde_json::json!({"low": [0.0], "high": [2.0]}));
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

#[test]
fn without_its_last_observation_a_termination_keeps_its_step_and_a_time_limit_does_not() {
    let file = saved("obs,terminated,truncated\n0,0,0\n1,1,0\n2,0,0\n3,0,1\n4,0,1\n");
    let demonstrations = read(file.path()).unwrap();
    let episodes = demonstrations.fit(&walk_spaces()).unwrap();
    assert_eq!(ends(&episodes), [(2, Done::Terminated), (1, Done::Truncated)]);
    assert_eq!(episodes[0].observations[0].values::<f32>(), [0.0, 1.0, 1.0]);
    assert_eq!(episodes[1].observations[0].values::<f32>(), [2.0, 3.0]);
    let summary = demonstrations.summary();
    assert_eq!((summary.episodes, summary.steps), (3, 5));
    assert!(summary.notes[0].ends_with("is missing: 2"), "{:?}", summary.notes);
}

#[test]
fn only_the_longest_episodes_can_have_met_an_unstated_time_limit() {
    let terminated = |flag: &str, lengths: &[usize]| {
        let episode = |&length: &usize| "0,0\n".repeat(length - 1) + "0,1\n";
        let file =
            saved(&format!("obs,{flag}\n{}", lengths.iter().map(episode).collect::<String>()));
        read(file.path()).unwrap().summary().terminated_episodes
    };
    for flag in ["done", "terminals"] {
        assert_eq!(terminated(flag, &[7, 3, 7, 3]), 2, "the longest length is shared");
        assert_eq!(terminated(flag, &[7, 200, 3]), 2, "it is round");
        assert_eq!(terminated(flag, &[7, 9, 3]), 3, "it is neither");
        assert_eq!(terminated(flag, &[7]), 0, "there is nothing to compare");
    }
    assert_eq!(terminated("terminated", &[7, 7]), 2, "nothing is guessed");
}

#[test]
fn a_second_flag_tells_what_done_means() {
    for (flag, expected) in [
        ("truncated", [(1, Done::Truncated), (1, Done::Terminated)]),
        ("terminated", [(1, Done::Terminated), (1, Done::Truncated)]),
    ] {
        let file = saved(&format!("obs,next_obs,done,{flag}\n0,1,1,1\n1,2,1,0\n"));
        assert_eq!(ends(&read(file.path()).unwrap().fit(&walk_spaces()).unwrap()), expected);
    }
}

#[test]
fn what_is_lacking_or_ignored_is_noted() {
    let summary = read(saved("obs,torque\n0,1\n1,1\n").path()).unwrap().summary();
    assert!(!summary.has_actions);
    for note in
        ["time limit of 2 steps", "nothing marks time limits", "no actions", "ignored `torque`"]
    {
        assert!(summary.notes.iter().any(|made| made.contains(note)), "{note} in {summary}");
    }
}
