//! The episode under way for one seat, and the slices cut from it.

use understudy_common::{Column, Done, History, HistorySlice, Spaces, Window};
use understudy_envs::Timestep;

pub(crate) struct Game {
    /// The steps that a later slice still needs.
    history: History,
    /// This seat's row in each timestep.
    row: usize,
    seat: usize,
    episode_id: u64,
    /// The step of the episode that the history starts at.
    collect_from: usize,
    /// Rows at the start that an earlier slice made sampleable, kept as context.
    context: usize,
    /// The version of the weights that chose each row's action.
    versions: Vec<u64>,
    total_reward: f64,
}

impl Game {
    pub(crate) fn begin(spaces: &Spaces, timestep: &Timestep, row: usize, episode_id: u64) -> Self {
        let mut game = Self {
            history: History::new(spaces),
            row,
            seat: row % spaces.seats,
            episode_id,
            collect_from: 0,
            context: 0,
            versions: Vec::new(),
            total_reward: 0.0,
        };
        game.observe(timestep);
        game
    }

    /// Adds the step that `actions` led to.
    pub(crate) fn advance(
        &mut self,
        actions: &[Column],
        timestep: &Timestep,
        weights_version: u64,
    ) {
        for (column, source) in self.history.actions.iter_mut().zip(actions) {
            column.extend_from(source, self.row..self.row + 1);
        }
        self.history.rewards.push(&[timestep.rewards[self.row]]);
        self.history.dones.push(&[timestep.dones[self.row] as u8]);
        self.observe(timestep);
        self.versions.push(weights_version);
        self.total_reward += f64::from(timestep.rewards[self.row]);
    }

    /// A slice, once the episode has ended or `slice_steps` new windows are complete.
    pub(crate) fn cut(&mut self, slice_steps: usize, window: Window) -> Option<HistorySlice> {
        let steps = self.history.len();
        let end = match self.history.done(steps - 1) {
            Done::No if steps < self.context + slice_steps + window.steps - 1 => return None,
            Done::No => self.context + slice_steps,
            Done::Terminated | Done::Truncated => steps,
        };
        let slice = HistorySlice {
            history: self.history.clone(),
            episode_id: self.episode_id,
            seat: self.seat,
            collect_from: self.collect_from,
            sampleable: self.context..end,
            weights_version: self.versions[0],
        };
        self.context = window.context.min(end);
        let spent = end - self.context;
        self.history.drop_first(spent);
        self.versions.drain(..spent);
        self.collect_from += spent;
        Some(slice)
    }

    pub(crate) fn total_reward(&self) -> f64 {
        self.total_reward
    }

    /// The whole episode, if no slice was cut from it.
    pub(crate) fn into_history(self) -> History {
        self.history
    }

    fn observe(&mut self, timestep: &Timestep) {
        let rows = self.row..self.row + 1;
        for (column, source) in self.history.observations.iter_mut().zip(&timestep.observations) {
            column.extend_from(source, rows.clone());
        }
        self.history.masks.extend_from(&timestep.masks, rows);
    }
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use understudy_common::{Batch, Space, random_stream};

    use super::*;

    /// Plays an episode whose observation counts its steps.
    fn play(
        steps: usize,
        slice_steps: Option<usize>,
        window: Window,
    ) -> (Vec<HistorySlice>, History) {
        let timestep = |step: usize| Timestep {
            observations: vec![Column::new(1, vec![step as f32])],
            masks: Column::default(),
            rewards: vec![step as f32],
            dones: vec![if step == steps { Done::Truncated } else { Done::No }],
        };
        let spaces = Spaces::new(Space::vector(&[0.0], &[1e4]), Space::Discrete(2));
        let (mut game, mut slices) = (Game::begin(&spaces, &timestep(0), 0, 7), Vec::new());
        for step in 1..=steps {
            game.advance(&[Column::new(1, vec![1])], &timestep(step), step as u64);
            slices.extend(slice_steps.and_then(|slice_steps| game.cut(slice_steps, window)));
        }
        (slices, game.into_history())
    }

    #[test]
    fn slices_overlap_by_the_rest_of_a_window() {
        let (slices, _) = play(1_200, Some(500), Window { context: 0, steps: 16 });
        let shapes: Vec<_> = slices
            .iter()
            .map(|slice| (slice.collect_from, slice.history.len(), slice.weights_version))
            .collect();
        assert_eq!(shapes, [(0, 515, 1), (500, 515, 501), (1_000, 200, 1_001)]);
        assert_eq!(slices[2].history.observations[0].row::<f32>(200), [1_200.0]);
    }

    #[test]
    fn slices_hold_every_window_of_the_episode_once() {
        let random = &mut random_stream(&[1]);
        for _ in 0..300 {
            let window =
                Window { context: random.random_range(0..12), steps: random.random_range(1..8) };
            let steps = random.random_range(1..60);
            let (_, whole) = play(steps, None, window);
            let (mut expected, mut found) =
                (Batch::new(&whole, window, 0), Batch::new(&whole, window, 0));
            (0..steps).for_each(|start| expected.push(&whole, start, 1.0));
            for slice in play(steps, Some(random.random_range(1..10)), window).0 {
                slice.sampleable.for_each(|start| found.push(&slice.history, start, 1.0));
            }
            assert_eq!(found, expected);
        }
    }
}
