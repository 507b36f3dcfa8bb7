//! Mixes each demonstrated window with its nearest neighbour in another episode.
//!
//! A few episodes leave wide gaps between them. Points on the line through two neighbours teach a
//! policy to change its action smoothly across a gap, as mixup does (Zhang et al., 2018).

use std::sync::{Arc, OnceLock};

use rand::RngExt;
use understudy_common::{Batch, Column, DType, History, Random, random_stream};
use understudy_model::Encoder;

use crate::distance::squared_distance;

/// Each step is mixed with its neighbours in this many episodes.
const NEIGHBOURS: usize = 16;
/// A neighbour is sought among an even spread of this many states of an episode.
const MOST_SEARCHED: usize = 2_048;

/// Finds neighbours as they are first needed, and remembers them.
pub(super) struct Mixer {
    episodes: Arc<[History]>,
    /// The episodes that may supply a neighbour.
    candidates: Vec<usize>,
    encoder: Encoder,
    share: f32,
    /// The searched states of each episode, encoded.
    states: Vec<OnceLock<Column>>,
    /// For each episode and step, the episode and step of each neighbour.
    neighbours: Vec<Vec<OnceLock<Box<Neighbours>>>>,
}

type Neighbours = [OnceLock<(u32, u32)>; NEIGHBOURS];

impl Mixer {
    pub(super) fn new(
        episodes: &Arc<[History]>,
        candidates: Vec<usize>,
        encoder: &Encoder,
        share: f32,
    ) -> Self {
        Self {
            episodes: episodes.clone(),
            candidates,
            encoder: encoder.clone(),
            share,
            states: vec![OnceLock::new(); episodes.len()],
            neighbours: episodes.iter().map(|each| vec![OnceLock::new(); each.len()]).collect(),
        }
    }

    /// Mixes the last window of `batch`, which starts at this step of this episode.
    pub(super) fn mix(&self, batch: &mut Batch, episode: usize, step: usize, random: &mut Random) {
        let slot = random.random_range(0..NEIGHBOURS.min(self.candidates.len()));
        let known = self.neighbours[episode][step].get_or_init(Box::default);
        let &(other, start) = known[slot].get_or_init(|| self.search(episode, step, slot));
        let other = &self.episodes[other as usize];
        let start = start as usize;
        let share = random.random_range(-self.share..self.share);

        let window = batch.len() - 1;
        let steps = (batch.lengths[window] as usize).min(other.len() - start);
        let first_observation = batch.observation_row(window, 0);
        let first_step = batch.step_row(window, 0);
        let blend = |ours: &mut [Column], theirs: &[Column], first: usize, rows: usize| {
            let parts = ours.iter_mut().zip(theirs).filter(|(_, part)| !part.is_absent());
            for (ours, theirs) in parts.filter(|(_, part)| part.dtype() == DType::F32) {
                let width = theirs.width();
                let ours = &mut ours.values_mut::<f32>()[first * width..][..rows * width];
                for (ours, theirs) in ours.iter_mut().zip(&theirs.values::<f32>()[start * width..])
                {
                    *ours += share * theirs - share * *ours;
                }
            }
        };
        blend(&mut batch.rows.observations, &other.observations, first_observation, steps + 1);
        blend(&mut batch.rows.actions, &other.actions, first_step, steps);
    }

    /// The result depends only on the arguments, so a resumed run finds the same neighbours.
    fn search(&self, episode: usize, step: usize, slot: usize) -> (u32, u32) {
        let count = self.candidates.len();
        let first = random_stream(&[episode as u64, step as u64]).random_range(0..count);
        let other = self.candidates[(first + slot * count / NEIGHBOURS.min(count)) % count];
        let history = &self.episodes[other];
        let stride = history.len().div_ceil(MOST_SEARCHED);
        let states = self.states[other].get_or_init(|| {
            let rows = Vec::from_iter((0..history.len()).step_by(stride));
            self.encoder.observations(&history.observations, &rows)
        });
        let own = self.encoder.observations(&self.episodes[episode].observations, &[step]);
        let distances =
            (0..states.rows()).map(|row| (squared_distance(states.row(row), own.values()), row));
        let (_, nearest) =
            distances.min_by(|a, b| a.0.total_cmp(&b.0)).expect("an episode has a step");
        (other as u32, (nearest * stride) as u32)
    }
}
