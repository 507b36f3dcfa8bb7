//! Layouts that are easy to misread are read rightly, or a note says what is in doubt.

use understudy_common::{Done, Space, Spaces};
use understudy_demos::{Summary, read};

use crate::support::{Archive, dict, ends, saved, walk_spaces};

#[test]
fn flags_that_stay_set_while_play_goes_on_end_nothing() {
    let summary =
        summary(&format!("obs,terminal,timeout\n{}", "0,0,0\n1,1,0\n2,1,0\n3,1,1\n".repeat(3)));
    assert_eq!((summary.episodes, summary.terminated_episodes), (3, 0));
    assert_noted(&summary, "`terminal` stays set while play goes on");
}

#[test]
fn short_episodes_are_not_taken_for_flags_that_stay_set() {
    let rows = "0,1,0\n0,1,0\n0,1,0\n0,0,0\n1,0,1\n".repeat(3);
    let summary = summary(&format!("obs,terminal,timeout\n{rows}"));
    assert_eq!((summary.episodes, summary.terminated_episodes), (12, 9));
}

#[test]
fn end_flags_inside_an_item_cut_it_unless_they_stay_set() {
    for (flags, episodes, note) in
        [("0,0,1,0,0,1", 2, "are cut there"), ("0,0,1,1,1,1", 1, "are read whole")]
    {
        let summary =
            summary(&format!(r#"[{{"obs": [[0],[1],[2],[3],[4],[5]], "done": [{flags}]}}]"#));
        assert_eq!(summary.episodes, episodes);
        assert_noted(&summary, note);
    }
}

#[test]
fn padding_is_cut_off_whatever_it_holds() {
    let nan = f64::NAN;
    let archive = Archive::walk()
        .without("next_observations")
        .without("truncations")
        .with("observations", "(2, 4, 1)", &[0.0, 1.0, nan, nan, 5.0, 6.0, 7.0, 8.0])
        .with("actions", "(2, 3)", &[1.0, nan, nan, 0.0, 0.0, 0.0])
        .with("rewards", "(2, 3)", &[1.0, nan, nan, 1.0, 1.0, 1.0])
        .with("terminations", "(2, 3)", &[1.0, 1.0, 1.0, 0.0, 0.0, 0.0])
        .with("episode_lengths", "(2,)", &[1.0, 3.0]);
    let episodes = archive.fit(&walk_spaces()).unwrap();
    assert_eq!(ends(&episodes), [(1, Done::Terminated), (3, Done::Truncated)]);
    assert_eq!(episodes[1].observations[0].values::<f32>(), [5.0, 6.0, 7.0, 8.0]);
}

#[test]
fn a_row_without_an_action_holds_only_the_last_observation() {
    for text in [
        "episode,obs,action,reward\na,0,1,1\na,1,0,1\na,2,,\nb,5,1,1\nb,6,0,1\nb,7,nan,nan\n",
        "obs,action,reward,is_first,is_last\n0,1,1,1,0\n1,0,1,0,0\n2,0,0,0,1\n5,1,1,1,0\n6,0,1,0,0\n7,0,0,0,1",
    ] {
        let episodes = read(saved(text).path()).unwrap().fit(&walk_spaces()).unwrap();
        assert_eq!(ends(&episodes), [(2, Done::Truncated); 2]);
        assert_eq!(episodes[1].observations[0].values::<f32>(), [5.0, 6.0, 7.0]);
    }
}

#[test]
fn a_leading_axis_of_episodes_is_found_with_or_without_rewards() {
    let bare = ["next_observations", "terminations", "truncations", "rewards"];
    let observed = Vec::from_iter((0..3).flat_map(|episode| [f64::from(episode); 10]));
    let archive = bare.iter().fold(Archive::walk(), |archive, name| archive.without(name));
    let archive = archive
        .with("observations", "(3, 10, 1)", &observed)
        .with("actions", "(3, 10)", &[0.0; 30]);
    let without = read(archive.save().path()).unwrap().summary();
    let with =
        read(archive.with("rewards", "(3, 10)", &[1.0; 30]).save().path()).unwrap().summary();
    for summary in [without, with] {
        assert_eq!((summary.episodes, summary.steps), (3, 30));
        assert_noted(&summary, "first two axes are read as episodes and steps");
    }
}

#[test]
fn implausible_episodes_are_pointed_out() {
    assert_noted(&summary("obs,game_over\n0,0\n1,1\n2,0\n"), "`game_over` may mark several");
    assert_noted(
        &summary(&format!("obs,done\n{}", "0,1\n".repeat(30))),
        "30 of 30 episodes have one step",
    );
}

#[test]
fn a_key_that_starts_with_next_is_a_part_and_text_is_skipped() {
    let parts = dict([("next_piece", Space::Discrete(7)), ("piece", Space::Discrete(7))]);
    for text in [
        "obs/piece,obs/next_piece,obs/mission,terminated\n1,2,clear a row,1",
        r#"{"obs": {"piece": 1, "next_piece": 2, "mission": "clear a row"}, "terminated": 1}"#,
    ] {
        assert_noted(&summary(text), "skipped `obs/mission`");
        let spaces = Spaces::new(parts.clone(), Space::Discrete(2));
        let observed = &read(saved(text).path()).unwrap().fit(&spaces).unwrap()[0].observations;
        assert_eq!((observed[0].row(0), observed[1].row(0)), (&[2][..], &[1][..]));
    }
}

fn summary(text: &str) -> Summary {
    read(saved(text).path()).unwrap().summary()
}

#[track_caller]
fn assert_noted(summary: &Summary, expected: &str) {
    assert!(summary.notes.iter().any(|note| note.contains(expected)), "{expected} in {summary}");
}
