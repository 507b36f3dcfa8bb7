//! Naming columns, keeping and weighing episodes, and merging paths.

use tempfile::NamedTempFile;
use understudy_common::{Space, Spaces};
use understudy_demos::{DemoError, Demonstrations, ReadOptions, read, read_all};

use crate::support::{assert_says, dict, saved, walk_spaces};

/// Four episodes of one step, each of which starts at its own number.
const SCORED: &str = "obs,next_obs,action,reward,terminated,success\n\
                      0,1,0,5,1,0\n1,2,0,-1,1,1\n2,3,1,9,1,1\n3,4,1,2,1,0\n";

#[test]
fn a_mapping_joins_and_slices_columns() {
    let text = "x,y,pad,over\n1,2,[0.5 1],1\n";
    let names = [
        "observations=y",
        "observations=x",
        "actions/stick=pad[0]",
        "actions/fire=pad[1]",
        "terminations=over",
    ];
    let action = dict([("fire", Space::Discrete(2)), ("stick", Space::vector(&[-1.0], &[1.0]))]);
    let spaces = Spaces::new(Space::vector(&[0.0; 2], &[9.0; 2]), action);
    let episode = &read_texts(&[text], &named(&names)).unwrap().fit(&spaces).unwrap()[0];
    assert_eq!(episode.observations[0].row::<f32>(0), [2.0, 1.0]);
    assert_eq!(
        (episode.actions[0].values(), episode.actions[1].values()),
        (&[1][..], &[0.5f32][..])
    );

    assert_says(
        &read_texts(&[SCORED], &named(&["rewards=scor"])).unwrap_err(),
        "`scor`, which is not there",
    );
    assert_says(&read_texts(&[SCORED], &named(&["speed=x"])).unwrap_err(), "takes ROLE=NAME");
}

#[test]
fn a_mapping_slices_numbered_columns_and_finds_the_next_observations_of_its_own_kind() {
    let text = "obs,next_obs,state,next_state,pad_0,pad_1,terminated\n1,2,7,8,0,1,1\n";
    let options = named(&["observations=obs", "actions=pad[1]"]);
    let episode = &read_texts(&[text], &options).unwrap().fit(&walk_spaces()).unwrap()[0];
    assert_eq!(episode.observations[0].values::<f32>(), [1.0, 2.0]);
    assert_eq!(episode.actions[0].values::<i32>(), [1]);
}

#[test]
fn episodes_are_kept_by_return_rank_success_or_index() {
    let all = ReadOptions::default;
    let cases = [
        (ReadOptions { min_return: Some(2.0), ..all() }, vec![0.0, 2.0, 3.0]),
        (ReadOptions { best_share: Some(0.5), ..all() }, vec![0.0, 2.0]),
        (ReadOptions { only_successes: true, ..all() }, vec![1.0, 2.0]),
        (ReadOptions { episodes: vec!["0".into(), "2-3".into()], ..all() }, vec![0.0, 2.0, 3.0]),
    ];
    for (options, expected) in cases {
        let episodes = read_texts(&[SCORED], &options).unwrap().fit(&walk_spaces()).unwrap();
        let starts = episodes.iter().map(|episode| episode.observations[0].values::<f32>()[0]);
        assert_eq!(Vec::from_iter(starts), expected);
    }
    let none = ReadOptions { min_return: Some(10.0), ..all() };
    assert_says(&read_texts(&[SCORED], &none).unwrap_err(), "the best return is 9.000");
}

#[test]
fn a_merged_file_keeps_its_weights_and_which_episodes_have_actions() {
    let watched = "obs,terminated,weight\n7,0,1\n8,1,4\n";
    let options = ReadOptions { path_weights: vec![1.0, 0.5], ..ReadOptions::default() };
    let both = || read_texts(&[SCORED, watched], &options).unwrap();
    let fitted = both().into_fitted(&walk_spaces()).unwrap();
    assert_eq!(fitted.episodes[4].errors.values::<f32>(), [0.5, 2.0]);
    assert!(fitted.episodes[3].has_actions() && !fitted.episodes[4].has_actions());

    let [plain, typed] = [(); 2].map(|()| NamedTempFile::new().unwrap());
    both().save(plain.path()).unwrap();
    fitted.save(typed.path(), &walk_spaces()).unwrap();
    for merged in [plain, typed] {
        let again = read(merged.path()).unwrap().into_fitted(&walk_spaces()).unwrap();
        assert_eq!(again.episodes, fitted.episodes);
    }
}

fn named(names: &[&str]) -> ReadOptions {
    ReadOptions { names: names.iter().map(|&name| name.into()).collect(), ..ReadOptions::default() }
}

fn read_texts(texts: &[&str], options: &ReadOptions) -> Result<Demonstrations, DemoError> {
    let files = Vec::from_iter(texts.iter().map(|text| saved(text)));
    read_all(&Vec::from_iter(files.iter().map(|file| file.path().to_owned())), options)
}
