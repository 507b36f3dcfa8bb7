//! The description of a replay table, which is all that replay knows of an algorithm.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::settings::{ReplaySettings, Sampler, SettingError, within};
use crate::{Column, DType, History, RunSpec, Spaces, Window};

/// Either side of a window may have this many steps, which is more than any setting gives.
const MAX_WINDOW_STEPS: usize = 100_000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TableSpec {
    /// The longest window that the learner draws.
    pub window: Window,
    /// The number of steps from one window's start to the next.
    pub stride: usize,
    /// The columns that every slice must have, beside those of any history.
    pub columns: Vec<ExtraColumn>,
    /// The width of the recurrent state that every slice must carry.
    pub memory_width: usize,
    /// The number of windows that the learner draws for one update.
    pub batch_windows: usize,
    /// The rate limiter holds actors to this many steps for each update.
    pub steps_per_update: f64,
    /// The sampler, the caps and the warm-up.
    pub storage: ReplaySettings,
    /// The learner reads only each window's first and last observations, so replay may send no others.
    /// It must then find masks by [`Batch::mask_row`](crate::Batch::mask_row).
    #[serde(default, skip_serializing_if = "Not::not")]
    pub ends_only: bool,
    /// In a reproducible run, replay stores the pushes of this many actors in turn, and only when
    /// the learner's next request needs them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lockstep_actors: Option<usize>,
}

/// An optional column of a [`History`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ExtraColumn {
    LogProbs,
    ChildVisits,
    RootValues,
    Steps,
    ToPlay,
}

impl TableSpec {
    /// Windows of `steps` steps, one of which starts at every step.
    pub fn overlapping(spec: &RunSpec, steps: usize) -> Self {
        Self {
            window: Window { context: spec.settings.context(), steps },
            stride: 1,
            columns: Vec::new(),
            memory_width: spec.memory_width(),
            batch_windows: spec.settings.replay_windows(),
            steps_per_update: spec.settings.learner.steps_per_update,
            storage: spec.settings.replay.clone(),
            ends_only: false,
            lockstep_actors: None,
        }
    }

    /// Windows of one slice each, which do not overlap.
    pub fn sequences(spec: &RunSpec) -> Self {
        let steps = spec.settings.actor.slice_steps;
        Self { stride: steps, ..Self::overlapping(spec, steps) }
    }

    /// Adds a window's length of steps before it, from which a policy rebuilds its recurrent state.
    /// Demonstrations need this burn-in, because they have no stored state.
    pub fn with_burn_in(mut self) -> Self {
        if self.memory_width > 0 {
            self.window.context = self.window.context.max(self.window.steps);
        }
        self
    }

    pub fn with_columns(self, columns: &[ExtraColumn]) -> Self {
        Self { columns: columns.to_vec(), ..self }
    }

    pub fn is_queue(&self) -> bool {
        self.storage.sampler == Sampler::Fifo
    }

    /// A history with no rows, and the columns that every slice must have.
    pub fn blank_history(&self, spaces: &Spaces) -> History {
        let mut history = History::new(spaces);
        for column in &self.columns {
            match column {
                ExtraColumn::LogProbs => history.log_probs = Column::empty(DType::F32, 1),
                ExtraColumn::ChildVisits => {
                    history.child_visits = Column::empty(DType::F32, spaces.action.features());
                }
                ExtraColumn::RootValues => history.root_values = Column::empty(DType::F32, 1),
                ExtraColumn::Steps => history.steps = Column::empty(DType::I32, 1),
                ExtraColumn::ToPlay => history.to_play = Column::empty(DType::I32, 1),
            }
        }
        history
    }

    /// Checks a description from outside the process.
    pub fn validate(&self) -> Result<(), SettingError> {
        within("table.window.steps", self.window.steps, 1..=MAX_WINDOW_STEPS)?;
        within("table.window.context", self.window.context, 0..=MAX_WINDOW_STEPS)?;
        within("table.stride", self.stride, 1..=self.window.steps)?;
        within("table.memory_width", self.memory_width, 0..=1 << 24)?;
        within("table.batch_windows", self.batch_windows, 1..=1 << 16)?;
        within("table.steps_per_update", self.steps_per_update, 0.001..=1e6)?;
        within("table.lockstep_actors", self.lockstep_actors.unwrap_or(1), 1..=1 << 13)?;
        self.storage.validate(1)
    }
}
