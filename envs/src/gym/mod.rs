//! Real Gymnasium or PettingZoo in a Python child, stepped a batch at a time.

mod id;
mod layout;
mod process;

use std::sync::Once;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use understudy_common::{Column, DType, Done, Spaces};

pub(crate) use id::GymId;
use layout::{Description, Layout, Success};
use process::Python;

use crate::checks::{check_reset, check_step};
use crate::{EnvError, EnvSpec, Environments, Picture, Timestep};

/// The name and source of each Python module, in the order of loading.
const MODULES: [(&str, &str); 3] = [
    ("understudy_spaces", include_str!("python/understudy_spaces.py")),
    ("understudy_seats", include_str!("python/understudy_seats.py")),
    ("understudy_batch", include_str!("python/understudy_batch.py")),
];

/// The kinds of request.
const OPEN: u8 = b'o';
const RESET: u8 = b'r';
const STEP: u8 = b's';
const DRAW: u8 = b'd';

/// Opening gets this much more time than a step, because imports and simulators are slow to start.
const EXTRA_TIME_TO_OPEN: Duration = Duration::from_secs(120);
/// This limit applies to environments that have none, whose evaluation might otherwise never end.
const DEFAULT_TIME_LIMIT: usize = 10_000;

/// A batch of environments that live in a Python child process.
pub(crate) struct Bridge {
    id: String,
    timeout: Duration,
    /// The child is dropped after a failure, which may have left the copies anywhere in a step.
    python: Option<Python>,
    layout: Layout,
    timestep: Timestep,
    /// The steps of each row's episode so far, unless Gymnasium keeps a time limit.
    clocks: Option<Vec<usize>>,
    successes: Vec<Success>,
}

/// Gymnasium's `render_mode`.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Rendering {
    None,
    RgbArray,
}

impl Bridge {
    pub(crate) fn open(
        spec: &EnvSpec,
        id: GymId<'_>,
        count: usize,
        rendering: Rendering,
    ) -> Result<Self, EnvError> {
        let refusal = |reason| EnvError::CannotOpen { id: id.to_string(), reason };
        let request = json!({
            "modules": MODULES,
            "recipe": {
                "module": id.module,
                "name": id.name,
                "kwargs_json": spec.kwargs,
                "count": count,
                "rendering": rendering,
                "wants_lives": spec.game.episode_life,
            },
        });
        let mut python = Python::start().map_err(refusal)?;
        let timeout = spec.patience.saturating_add(EXTRA_TIME_TO_OPEN);
        let reply =
            python.request(OPEN, request.to_string().as_bytes(), timeout).map_err(refusal)?;
        let description: Description = serde_json::from_slice(reply)
            .map_err(|error| refusal(format!("its spaces are unreadable: {error}")))?;
        let layout = Layout::new(&description).map_err(refusal)?;
        Ok(Self {
            id: id.to_string(),
            timeout: spec.patience,
            python: Some(python),
            timestep: Timestep::before_reset(&layout.spaces, count, description.has_lives),
            clocks: (!description.has_time_limit).then(|| vec![0; count * layout.spaces.seats]),
            successes: vec![Success::Unreported; count * layout.spaces.seats],
            layout,
        })
    }

    /// Sends a request and parses the reply with `read`. If either fails, the batch is closed.
    fn request<T>(
        &mut self,
        kind: u8,
        body: &[u8],
        read: impl FnOnce(&[u8], &Layout, &mut Timestep) -> Result<T, String>,
    ) -> Result<T, EnvError> {
        let reply = match &mut self.python {
            Some(python) => python.request(kind, body, self.timeout),
            None => Err("it was closed after an earlier failure".to_owned()),
        };
        reply.and_then(|reply| read(reply, &self.layout, &mut self.timestep)).map_err(|reason| {
            self.python = None;
            EnvError::Failed { id: self.id.clone(), reason }
        })
    }

    /// Sends a request that Python answers with a row for each of `indices`, and stores the rows.
    fn request_rows(
        &mut self,
        kind: u8,
        body: &[u8],
        indices: impl ExactSizeIterator<Item = usize>,
    ) -> Result<(), EnvError> {
        let mut successes = std::mem::take(&mut self.successes);
        let stored = self.request(kind, body, |reply, layout, timestep| {
            for (row, index) in layout.checked_rows(reply, indices.len())?.zip(indices) {
                layout.store(row, timestep, index)?;
                successes[index] = successes[index].after(row);
            }
            Ok(())
        });
        self.successes = successes;
        stored
    }

    fn rows_of(&self, envs: impl Iterator<Item = usize>) -> Vec<usize> {
        let seats = self.layout.spaces.seats;
        envs.flat_map(|env| env * seats..(env + 1) * seats).collect()
    }

    fn keep_default_time_limit(&mut self, rows: &[usize]) {
        static WARNING: Once = Once::new();
        let Some(clocks) = &mut self.clocks else { return };
        for &row in rows {
            let clock = &mut clocks[row];
            let done = &mut self.timestep.dones[row];
            *clock += 1;
            if *clock >= DEFAULT_TIME_LIMIT && *done == Done::No {
                *done = Done::Truncated;
                WARNING.call_once(|| {
                    tracing::warn!(
                        "{} has no time limit, so episodes are cut at {DEFAULT_TIME_LIMIT} steps. \
                         Set `env_kwargs.max_episode_steps` to choose another",
                        self.id
                    );
                });
            }
        }
    }
}

impl Environments for Bridge {
    fn spaces(&self) -> &Spaces {
        &self.layout.spaces
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        let seats = self.layout.spaces.seats;
        check_reset(self.timestep.dones.len() / seats, starts)?;
        if starts.is_empty() {
            return Ok(());
        }
        let rows = self.rows_of(starts.iter().map(|&(index, _)| index));
        if let Some(clocks) = &mut self.clocks {
            rows.iter().for_each(|&row| clocks[row] = 0);
        }
        rows.iter().for_each(|&row| self.successes[row] = Success::Unreported);
        let pairs: Vec<_> = starts.iter().map(|&(index, seed)| [index as u64, seed]).collect();
        self.request_rows(RESET, bytemuck::cast_slice(&pairs), rows.into_iter())
    }

    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        check_step(&self.id, &self.layout.spaces, &self.timestep, envs, actions)?;
        // The body is the number of environments, their indices, and their rows of each action
        // part.
        let mut body: Vec<u8> = [envs.len()]
            .iter()
            .chain(envs)
            .flat_map(|&number| (number as u32).to_ne_bytes())
            .collect();
        let rows = self.rows_of(envs.iter().copied());
        for part in actions.iter().map(|part| part.select(&rows)) {
            body.extend_from_slice(match part.dtype() {
                DType::I32 => bytemuck::cast_slice(part.values::<i32>()),
                _ => bytemuck::cast_slice(part.values::<f32>()),
            });
        }
        self.request_rows(STEP, &body, rows.iter().copied())?;
        self.keep_default_time_limit(&rows);
        Ok(())
    }

    fn timestep(&self) -> &Timestep {
        &self.timestep
    }

    fn success(&self, row: usize) -> Option<bool> {
        let success = self.successes[row];
        (success != Success::Unreported).then_some(success != Success::No)
    }

    fn draw(&mut self) -> Result<Picture, EnvError> {
        self.request(DRAW, &[], |reply, _, _| {
            picture(reply).ok_or_else(|| "Python sent a malformed picture".to_owned())
        })
    }
}

fn picture(reply: &[u8]) -> Option<Picture> {
    let (header, rgb) = reply.split_at_checked(24)?;
    let [height, width, seconds]: [f64; 3] = bytemuck::pod_read_unaligned(header);
    let height = height as usize;
    let width = width as usize;
    (rgb.len() == 3 * width * height).then(|| Picture { width, height, rgb: rgb.to_vec(), seconds })
}
