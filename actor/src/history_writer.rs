//! Records one seat's episode, and cuts it into slices for replay. A seat is one player's place in
//! an environment. A window is the run of steps that one training sample reads, and a slice is a
//! piece of an episode that holds its windows whole.

use understudy_common::{Done, History, HistorySlice, Spaces, Window};
use understudy_envs::{Environments, Timestep};

use crate::Decision;

/// Writes the steps of one seat's current episode into a [`History`].
pub(crate) struct HistoryWriter {
    /// The steps that a later slice still needs.
    history: History,
    /// The row that this seat has in each timestep.
    row: usize,
    seat: usize,
    episode_id: u64,
    /// The step of the episode that the history starts at.
    collect_from: usize,
    /// The number of leading rows that an earlier slice made sampleable, kept as context.
    context: usize,
    /// The version of the weights that chose each row's action.
    versions: Vec<u64>,
    /// The policy's recurrent state at the first sampleable step of the next slice.
    memory: Vec<f32>,
    is_over: bool,
    /// Whether the seat has yet to join its episode.
    pub(crate) is_waiting: bool,
    /// The steps taken since the environment's reset, over all lives.
    pub(crate) steps: usize,
    /// The player to move, which is +1 unless two players alternate.
    to_play: i32,
    two_players: bool,
    /// The lives left after the last step, if the environment has lives.
    lives: Option<i32>,
    /// The unclipped return over all lives, from the side of the first mover.
    pub(crate) total_reward: f64,
    pub(crate) total_shaped_reward: f64,
}

/// Says how a step's reward and ending are stored, and what is stored beside them.
#[derive(Clone, Copy, Default)]
pub(crate) struct StepOptions<'a> {
    pub(crate) weights_version: u64,
    /// The reward to store in place of the environment's.
    pub(crate) reward: Option<f32>,
    /// Whether a termination is stored as a time limit.
    pub(crate) truncates: bool,
    /// Whether the seat is still waiting after the step.
    pub(crate) is_waiting: bool,
    /// The weight of any shaped reward.
    pub(crate) shaping: f32,
    pub(crate) clip_rewards: bool,
    /// Whether a lost life terminates the history.
    pub(crate) episode_life: bool,
    /// The environment's snapshot from before the step.
    pub(crate) env_state: &'a [u8],
}

/// The lengths that decide where an episode is cut into slices.
#[derive(Clone, Copy)]
pub(crate) struct SliceShape {
    /// The number of newly sampleable steps in each slice.
    pub(crate) steps: usize,
    pub(crate) window: Window,
    /// The number of steps from one window's start to the next.
    pub(crate) stride: usize,
    pub(crate) memory_width: usize,
}

impl StepOptions<'_> {
    /// Stores the latest step of this row as it is.
    pub(crate) fn plain(envs: &dyn Environments, row: usize) -> Self {
        Self { is_waiting: envs.is_waiting(row), ..Self::default() }
    }
}

impl HistoryWriter {
    /// Starts an episode at `row` of the timestep. `blank` is an empty history with the columns to
    /// record.
    pub(crate) fn begin(
        blank: &History,
        timestep: &Timestep,
        row: usize,
        spaces: &Spaces,
        episode_id: u64,
    ) -> Self {
        let mut writer = Self {
            history: blank.clone(),
            row,
            seat: row % spaces.seats,
            episode_id,
            collect_from: 0,
            context: 0,
            versions: Vec::new(),
            memory: Vec::new(),
            is_over: false,
            is_waiting: false,
            steps: 0,
            to_play: 1,
            two_players: spaces.two_players,
            lives: None,
            total_reward: 0.0,
            total_shaped_reward: 0.0,
        };
        writer.observe(timestep);
        writer
    }

    /// Starts the episode of a row that has just been reset, and that may have to wait for it.
    pub(crate) fn after_reset(
        blank: &History,
        envs: &dyn Environments,
        row: usize,
        episode_id: u64,
    ) -> Self {
        let writer = Self::begin(blank, envs.timestep(), row, envs.spaces(), episode_id);
        Self { is_waiting: envs.is_waiting(row), ..writer }
    }

    /// Appends the step that `decision` led to. Returns false if the history had already ended, or
    /// had not begun.
    pub(crate) fn advance(
        &mut self,
        decision: &Decision,
        timestep: &Timestep,
        options: StepOptions,
    ) -> bool {
        if self.is_over {
            return false;
        }
        if self.is_waiting {
            self.is_waiting = options.is_waiting;
            self.history = self.history.empty_like();
            self.observe(timestep);
            return false;
        }
        let row = self.row;
        let history = &mut self.history;
        for (column, source) in history.actions.iter_mut().zip(&decision.actions) {
            column.extend_from(source, row..row + 1);
        }
        let reward = options.reward.unwrap_or(timestep.rewards[row]);
        let shaped = timestep.shaped_rewards.get(row).copied().unwrap_or(0.0);
        let stored = reward + options.shaping * shaped;
        let is_clipped = options.clip_rewards && stored != 0.0;
        history.rewards.push(&[if is_clipped { stored.signum() } else { stored }]);
        let has_lost_a_life = options.episode_life && lives(timestep, row) < self.lives;
        let done = match timestep.dones[row] {
            _ if has_lost_a_life => Done::Terminated,
            Done::Terminated if options.truncates => Done::Truncated,
            done => done,
        };
        history.dones.push(&[done as u8]);

        // The warm-up has no search, so its steps get a root value of 0 and an error of 1.
        let of_row =
            |values: &[f32], otherwise: f32| [values.get(row).copied().unwrap_or(otherwise)];
        history.log_probs.push(&of_row(&decision.log_probs, 0.0));
        history.root_values.push(&of_row(&decision.root_values, 0.0));
        history.errors.push(&of_row(&decision.errors, 1.0));
        history.child_visits.extend_from(&decision.probabilities, row..row + 1);
        history.steps.push(&[self.steps as i32]);
        history.env_states.push(options.env_state);
        history.to_play.push(&[self.to_play]);
        self.observe(timestep);
        self.versions.push(options.weights_version);
        self.is_over = done != Done::No;
        self.add_to_totals(timestep);
        true
    }

    pub(crate) fn row(&self) -> usize {
        self.row
    }

    /// Returns whether the history has ended at a lost life while the environment goes on.
    pub(crate) fn awaits_next_life(&self, timestep: &Timestep) -> bool {
        self.is_over && timestep.dones[self.row] == Done::No
    }

    /// Starts a new history after the no-op that follows a lost life. The totals carry on.
    pub(crate) fn begin_next_life(&mut self, timestep: &Timestep) {
        self.add_to_totals(timestep);
        self.history = self.history.empty_like();
        self.collect_from = self.steps;
        self.context = 0;
        self.versions.clear();
        self.memory.clear();
        self.is_over = timestep.dones[self.row] != Done::No;
        self.observe(timestep);
    }

    fn add_to_totals(&mut self, timestep: &Timestep) {
        self.total_reward += f64::from(self.to_play) * f64::from(timestep.rewards[self.row]);
        self.total_shaped_reward +=
            timestep.shaped_rewards.get(self.row).copied().map_or(0.0, f64::from);
        self.steps += 1;
        if self.two_players {
            self.to_play = -self.to_play;
        }
    }

    /// Returns a slice once the episode has ended or enough new steps have complete windows.
    /// `memory` is the policy's current recurrent state, which the next slice starts from if
    /// windows do not overlap.
    pub(crate) fn take_slice(&mut self, shape: SliceShape, memory: &[f32]) -> Option<HistorySlice> {
        let steps = self.history.len();
        let full = self.context + shape.steps;
        if !self.is_over && steps < full + shape.window.steps - shape.stride {
            return None;
        }
        let end = if self.is_over { steps } else { full };
        let mut memory = std::mem::replace(&mut self.memory, memory.to_vec());
        memory.resize(shape.memory_width, 0.0);
        let slice = HistorySlice {
            history: self.history.clone(),
            episode_id: self.episode_id,
            seat: self.seat,
            collect_from: self.collect_from,
            sampleable: self.context..end,
            weights_version: self.versions[0],
            memory,
        };
        self.context = shape.window.context.min(end);
        let dropped = end - self.context;
        self.history.drop_first(dropped);
        self.versions.drain(..dropped);
        self.collect_from += dropped;
        Some(slice)
    }

    /// Returns the history, which is the whole episode if no slice was taken from it.
    pub(crate) fn into_history(self) -> History {
        self.history
    }

    fn observe(&mut self, timestep: &Timestep) {
        let rows = self.row..self.row + 1;
        for (column, source) in self.history.observations.iter_mut().zip(&timestep.observations) {
            column.extend_from(source, rows.clone());
        }
        self.history.masks.extend_from(&timestep.masks, rows);
        self.lives = lives(timestep, self.row);
    }
}

fn lives(timestep: &Timestep, row: usize) -> Option<i32> {
    (!timestep.lives.is_absent()).then(|| timestep.lives.values()[row])
}

#[cfg(test)]
mod tests {
    use rand::RngExt;
    use understudy_common::{Batch, Column, Space, random_stream};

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
        let mut writer = HistoryWriter::begin(&History::new(&spaces), &timestep(0), 0, &spaces, 7);
        let mut slices = Vec::new();
        for step in 1..=steps {
            let decision =
                Decision { actions: vec![Column::new(1, vec![1])], ..Decision::default() };
            writer.advance(
                &decision,
                &timestep(step),
                StepOptions { weights_version: step as u64, ..StepOptions::default() },
            );
            slices.extend(slice_steps.and_then(|steps| {
                writer.take_slice(SliceShape { steps, window, stride: 1, memory_width: 0 }, &[])
            }));
        }
        (slices, writer.into_history())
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
            let mut expected = Batch::new(&whole, window, 0);
            let mut found = Batch::new(&whole, window, 0);
            (0..steps).for_each(|start| expected.push(&whole, start, 1.0));
            for slice in play(steps, Some(random.random_range(1..10)), window).0 {
                slice.sampleable.for_each(|start| found.push(&slice.history, start, 1.0));
            }
            assert_eq!(found, expected);
        }
    }
}
