//! The episode under way for one seat, and the slices cut from it.

use understudy_common::{Done, History, HistorySlice, Window};
use understudy_envs::Timestep;

use crate::Decision;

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
    /// What the policy remembered where the next slice's sampleable steps start.
    memory: Vec<f32>,
    is_over: bool,
    pub(crate) total_reward: f64,
    pub(crate) total_shaped_reward: f64,
}

/// How slices are cut.
#[derive(Clone, Copy)]
pub(crate) struct Cut {
    /// New steps in each.
    pub(crate) steps: usize,
    pub(crate) window: Window,
    /// From one window's start to the next.
    pub(crate) stride: usize,
    pub(crate) memory_width: usize,
}

impl Game {
    /// `blank` has the columns to keep.
    pub(crate) fn begin(
        blank: &History,
        timestep: &Timestep,
        (row, seat): (usize, usize),
        episode_id: u64,
    ) -> Self {
        let mut game = Self {
            history: blank.clone(),
            row,
            seat,
            episode_id,
            collect_from: 0,
            context: 0,
            versions: Vec::new(),
            memory: Vec::new(),
            is_over: false,
            total_reward: 0.0,
            total_shaped_reward: 0.0,
        };
        game.observe(timestep);
        game
    }

    /// Adds the step that a decision led to, with `shaping` times any shaped reward. Says whether
    /// the seat was still playing.
    pub(crate) fn advance(
        &mut self,
        decision: &Decision,
        timestep: &Timestep,
        weights_version: u64,
        shaping: f32,
    ) -> bool {
        if self.is_over {
            return false;
        }
        let row = self.row;
        for (column, source) in self.history.actions.iter_mut().zip(&decision.actions) {
            column.extend_from(source, row..row + 1);
        }
        let (reward, shaped) =
            (timestep.rewards[row], timestep.shaped_rewards.get(row).copied().unwrap_or(0.0));
        self.history.log_probs.push(decision.log_probs.get(row..=row).unwrap_or_default());
        self.history.rewards.push(&[reward + shaping * shaped]);
        self.history.dones.push(&[timestep.dones[row] as u8]);
        self.observe(timestep);
        self.versions.push(weights_version);
        self.is_over = timestep.dones[row] != Done::No;
        self.total_reward += f64::from(reward);
        self.total_shaped_reward += f64::from(shaped);
        true
    }

    /// A slice, once the episode has ended or the windows of enough new steps are complete. `memory`
    /// is the policy's now, which is where the next slice starts if windows do not overlap.
    pub(crate) fn cut(&mut self, cut: Cut, memory: &[f32]) -> Option<HistorySlice> {
        let (steps, full) = (self.history.len(), self.context + cut.steps);
        if !self.is_over && steps < full + cut.window.steps - cut.stride {
            return None;
        }
        let end = if self.is_over { steps } else { full };
        let mut memory = std::mem::replace(&mut self.memory, memory.to_vec());
        memory.resize(cut.memory_width, 0.0);
        let slice = HistorySlice {
            history: self.history.clone(),
            episode_id: self.episode_id,
            seat: self.seat,
            collect_from: self.collect_from,
            sampleable: self.context..end,
            weights_version: self.versions[0],
            memory,
        };
        self.context = cut.window.context.min(end);
        let spent = end - self.context;
        self.history.drop_first(spent);
        self.versions.drain(..spent);
        self.collect_from += spent;
        Some(slice)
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
    use understudy_common::{Batch, Column, Space, Spaces, random_stream};

    use super::*;

    /// Plays an episode whose observation counts its steps.
    fn play(
        steps: usize,
        slice_steps: Option<usize>,
        window: Window,
    ) -> (Vec<HistorySlice>, History) {
        let timestep = |step: usize| Timestep {
            observations: vec![Column::new(1, vec![step as f32])],
            rewards: vec![step as f32],
            dones: vec![if step == steps { Done::Truncated } else { Done::No }],
            ..Timestep::default()
        };
        let spaces = Spaces::new(Space::vector(&[0.0], &[1e4]), Space::Discrete(2));
        let (mut game, mut slices) =
            (Game::begin(&History::new(&spaces), &timestep(0), (0, 0), 7), Vec::new());
        for step in 1..=steps {
            let decision =
                Decision { actions: vec![Column::new(1, vec![1])], ..Decision::default() };
            game.advance(&decision, &timestep(step), step as u64, 0.0);
            slices.extend(slice_steps.and_then(|steps| {
                game.cut(Cut { steps, window, stride: 1, memory_width: 0 }, &[])
            }));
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
