//! A policy for `_policy.py`, and the state that its callers hand back.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use pyo3::types::PyByteArray;
use understudy::{ActorState, Mode};
use understudy_common::Column;

use crate::arrays::{self, Parts};
use crate::{failure, which};

#[pyclass(frozen, module = "understudy._native")]
pub(crate) struct Predictor {
    policy: understudy::Predictor,
    seed: u64,
    streams: Mutex<Streams>,
}

/// The random streams that go on from call to call.
#[derive(Default)]
struct Streams {
    /// A policy that hands out no state has one here for each row.
    rows: Vec<ActorState>,
    /// The number of states that have been handed out for drawn actions.
    handed_out: usize,
}

/// The memory, chunk and noise of each row. A call leaves it as it is, and returns the next.
#[pyclass(frozen, module = "understudy._native")]
pub(crate) struct State(Vec<ActorState>);

#[pymethods]
impl State {
    fn __copy__(&self) -> Self {
        Self(self.0.clone())
    }

    fn __deepcopy__(&self, _memo: &Bound<'_, PyAny>) -> Self {
        self.__copy__()
    }
}

#[pymethods]
impl Predictor {
    #[new]
    fn new(run: PathBuf, policy: &str, device: &str, seed: u64) -> PyResult<Self> {
        let device = device.parse().map_err(failure)?;
        let policy = understudy::Predictor::load(&run, which(policy)?, device).map_err(failure)?;
        Ok(Self { policy, seed, streams: Mutex::default() })
    }

    fn describe(&self) -> String {
        let spec = self.policy.spec();
        let mut description = arrays::describe(&spec.spaces);
        description["unread"] = self.policy.unread_parts().into();
        description["evaluated_stochastically"] = spec.settings.evaluation.stochastic.into();
        description.to_string()
    }

    /// Returns each part of the actions, and the next state if the policy has one. `starts` has a
    /// flag for each row, and `masks` is empty if every action is legal.
    fn predict<'py>(
        &self,
        py: Python<'py>,
        observations: Parts<'py>,
        masks: &[u8],
        starts: &[u8],
        state: Option<&State>,
        deterministic: bool,
    ) -> PyResult<(Vec<Bound<'py, PyByteArray>>, Option<State>)> {
        let observations = arrays::columns(&self.policy.spec().spaces.observation, &observations)?;
        let rows = starts.len();
        let masks = match masks.len().checked_div(rows) {
            _ if masks.is_empty() => Column::default(),
            Some(width) if width * rows == masks.len() => Column::new(width, masks.to_vec()),
            _ => {
                return Err(failure(format!(
                    "the mask has {} flags for {rows} observations",
                    masks.len()
                )));
            }
        };
        if let Some(State(states)) = state.filter(|state| state.0.len() != rows) {
            let count = states.len();
            return Err(failure(format!(
                "`state` is for {count} observations, not {rows}; start with None"
            )));
        }
        let mode = if deterministic { Mode::Best } else { Mode::Stochastic };
        let decide = |states: &mut [ActorState]| {
            let starting = states.iter_mut().zip(starts).filter(|(_, flag)| **flag != 0);
            starting.for_each(|(state, _)| state.begin_episode());
            self.policy.decide(observations, masks, states, mode)
        };
        let mut next = None;
        let decision = py.detach(|| {
            let mut streams = self.streams.lock().unwrap_or_else(PoisonError::into_inner);
            if !self.policy.is_stateful() {
                let known = streams.rows.len();
                streams.rows.extend((known..rows).map(|row| ActorState::for_seat(self.seed, row)));
                return decide(&mut streams.rows[..rows]);
            }
            // Best actions repeat, as those of `act` do, and drawn ones get a stream each.
            let mut fresh = || {
                streams.handed_out += usize::from(!deterministic);
                ActorState::for_seat(
                    self.seed,
                    if deterministic { 0 } else { streams.handed_out - 1 },
                )
            };
            let states =
                state.map_or_else(|| (0..rows).map(|_| fresh()).collect(), |state| state.0.clone());
            decide(&mut next.insert(State(states)).0)
        });
        let actions = decision.map_err(failure)?.actions;
        Ok((actions.iter().map(|part| arrays::to_bytes(py, part)).collect(), next))
    }
}
