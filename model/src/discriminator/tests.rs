use understudy_common::settings::RewardForm;
use understudy_common::{Space, Spaces, random_stream};

use super::DiscriminatorKind::{PreviousAction, StateAction, StateOnly, Trajectory};
use super::*;
use crate::{Compute, Coverage, test_spec};

struct Fixture {
    settings: ImitationSettings,
    spec: RunSpec,
    encoder: Encoder,
    episode: History,
}

impl Fixture {
    /// Makes an episode that terminates, whose observations have mean 100 and deviation 10.
    fn new(discriminator: DiscriminatorKind, choices: usize, actions: &[i32]) -> Self {
        let spaces = Spaces::new(Space::vector(&[0.0], &[2e3]), Space::Discrete(choices));
        let mut episode = History::new(&spaces);
        (0..=actions.len())
            .for_each(|step| episode.observations[0].push(&[[90f32, 110.0][step % 2]]));
        episode.actions[0].push(actions);
        episode.rewards.push(&vec![5.0f32; actions.len()]);
        episode.dones.push(&vec![Done::No as u8; actions.len() - 1]);
        episode.dones.push(&[Done::Terminated as u8]);
        let settings = ImitationSettings { discriminator, ..ImitationSettings::default() };
        let spec = test_spec(spaces);
        let encoder =
            Encoder::fit_to(&spec, &[vec![&episode.observations]], Coverage::Demonstrations);
        Self { settings, spec, encoder, episode }
    }

    /// Every call draws the same weights, so a test may change the settings in between.
    fn discriminator(&self) -> DiscriminatorModel {
        DiscriminatorModel::config(&self.spec, &self.settings, &self.encoder)
            .init(&mut random_stream(&[1]), &Compute::cpu())
    }

    fn batch(&self, steps: usize, starts: impl IntoIterator<Item = usize>) -> Batch {
        let starts: Vec<_> = starts.into_iter().map(|start| (&self.episode, start)).collect();
        Batch::gather(&self.episode, Window { context: self.settings.context(), steps }, &starts)
    }
}

#[test]
fn a_step_has_one_reward_on_every_path_and_in_every_window_and_batch() {
    let random = &mut random_stream(&[2]);
    for kind in [StateAction, StateOnly, PreviousAction, Trajectory] {
        let actions: Vec<i32> = (0..301).map(|_| random.random_range(0..3)).collect();
        let fixture = Fixture::new(kind, 3, &actions);
        let discriminator = fixture.discriminator();
        let mut absorbing = Vec::new();
        let scores = discriminator.score(&fixture.episode);
        assert_eq!(scores, discriminator.score(&fixture.episode));
        for _ in 0..20 {
            let more = (0..random.random_range(0..9)).map(|_| random.random_range(0..301));
            let starts: Vec<usize> = more.chain([0, 3, 255, 299]).collect();
            let mut batch = fixture.batch(random.random_range(1..6), starts.clone());
            absorbing.push(discriminator.relabel(&mut batch));
            for (window, start) in starts.into_iter().enumerate() {
                for offset in 0..batch.lengths[window] as usize {
                    let found = batch.rows.rewards.row::<f32>(batch.step_row(window, offset))[0];
                    assert!((found - scores[start + offset]).abs() < 1e-6, "{kind:?}");
                }
            }
        }
        let examples = discriminator.examples(&fixture.batch(1, 0..301));
        let trained_on =
            to_vec(discriminator.head().forward(discriminator.features(&examples, None)));
        assert!(trained_on.iter().zip(&scores).all(|(a, b)| (a - b).abs() < 1e-6), "{kind:?}");
        assert!(absorbing.iter().all(|reward| (reward - trained_on[301]).abs() < 1e-6), "{kind:?}");
    }
}

#[test]
fn one_hots_are_as_wide_as_the_action_space_and_an_episode_starts_with_no_previous_one() {
    let fixture = Fixture::new(PreviousAction, 524, &[523, 274, 0]);
    let Examples { steps, .. } = fixture.discriminator().examples(&fixture.batch(1, 0..3));
    let steps = Column::new(steps.dims()[1], to_vec(steps));
    let set =
        |row| (1..steps.width()).filter(|&place| steps.row::<f32>(row)[place] != 0.0).collect();
    let found: [Vec<usize>; 4] = [0, 1, 2, 3].map(set);
    assert_eq!(found, [vec![524], vec![275, 525 + 523], vec![1, 525 + 274], vec![1049]]);
    assert_eq!([0, 1, 3].map(|row| steps.row::<f32>(row)[0]), [-1.0, 1.0, 0.0]);
}

#[test]
fn halving_goes_by_row_and_the_environments_reward_is_added_after_it() {
    let mut fixture = Fixture::new(PreviousAction, 524, &[523, 274, 0]);
    fixture.settings.reward = RewardForm::Classic;
    let whole = fixture.discriminator().score(&fixture.episode);
    fixture.settings.halved_actions = vec![0, 1, 2, 3, 4, 274];
    fixture.settings.env_reward_weight = 0.5;
    fixture.settings.absorbing = false;
    let halved = [whole[0], whole[1] / 2.0, whole[2] / 2.0];
    assert_eq!(fixture.discriminator().score(&fixture.episode), halved);

    let mut batch = fixture.batch(3, [0]);
    assert_eq!(fixture.discriminator().relabel(&mut batch), 0.0);
    assert_eq!(batch.rows.rewards.values::<f32>()[1..], halved.map(|reward| reward + 2.5));
    assert_eq!(fixture.discriminator().examples(&fixture.batch(1, [2])).rows(), 1);
}

#[test]
fn a_trajectory_reaches_back_its_length_and_drops_out_only_in_training() {
    let scores = |first| {
        let fixture = Fixture::new(Trajectory, 2, &[&[first][..], &[0; 8]].concat());
        fixture.discriminator().score(&fixture.episode)
    };
    assert!(scores(0)[7] != scores(1)[7] && scores(0)[8] == scores(1)[8]);

    let fixture = Fixture::new(Trajectory, 2, &[0, 1, 1]);
    let examples = fixture.discriminator().examples(&fixture.batch(1, [1]));
    let memory = |random| to_vec(fixture.discriminator().features(&examples, random)).split_off(4);
    let whole = memory(None);
    let thinned = memory(Some(&mut random_stream(&[1])));
    assert!(whole.iter().zip(&thinned).all(|(&whole, &kept)| kept == 0.0 || kept == 2.0 * whole));
    assert!((8..24).contains(&thinned.iter().filter(|&&value| value == 0.0).count()));
}
