//! Real Gymnasium or PettingZoo in a Python child, stepped a batch at a time.

mod id;
mod layout;
mod process;
mod wrapper;

use std::sync::Once;
use std::time::Duration;

use serde::Serialize;
use serde_json::json;
use understudy_common::{Column, DType, Done, Spaces};

pub(crate) use id::GymId;
use layout::{Description, Layout, Success, is_waiting};
use process::Python;
pub(crate) use wrapper::Wrapper;

use crate::checks::{check_reset, check_step};
use crate::{EnvError, EnvSpec, Environments, Picture, Timestep};

/// The name and source of each Python module, in the order of loading.
const MODULES: [(&str, &str); 8] = [
    ("understudy_spaces", include_str!("python/understudy_spaces.py")),
    ("understudy_actions", include_str!("python/understudy_actions.py")),
    ("understudy_seats", include_str!("python/understudy_seats.py")),
    ("understudy_vector", include_str!("python/understudy_vector.py")),
    ("understudy_function", include_str!("python/understudy_function.py")),
    ("understudy_making", include_str!("python/understudy_making.py")),
    ("understudy_copies", include_str!("python/understudy_copies.py")),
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
/// Python's seeds are below this, because many simulators keep theirs in a signed 32-bit integer.
/// In a step request, it stands for no planned reset.
const SEEDS: u64 = 1 << 31;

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
    waiting: Vec<bool>,
    /// For each environment, the seed of its planned reset.
    plans: Vec<Option<u64>>,
    /// For each environment that Python has reset as planned, the seed and the first rows.
    beginnings: Vec<Option<(u64, Vec<u8>)>>,
    notes: Vec<String>,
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
        let wrappers = spec.game.wrappers.iter().map(|text| Wrapper::parse(text));
        let wrappers = wrappers.collect::<Result<Vec<_>, _>>().map_err(refusal)?;
        let request = json!({
            "modules": MODULES,
            "recipe": {
                "source": id,
                "wrappers": wrappers,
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
        let steps_apart = spec.game.is_sticky() || spec.game.episode_life;
        if description.is_vector && (steps_apart || layout.spaces.two_players) {
            return Err(refusal(
                "the copies of a vector environment step together, so it cannot have two players, \
                 game.sticky_actions, game.sticky_prob or game.episode_life; leave those out"
                    .to_owned(),
            ));
        }
        Ok(Self {
            id: id.to_string(),
            timeout: spec.patience,
            python: Some(python),
            timestep: Timestep::before_reset(&layout.spaces, count, description.has_lives),
            clocks: (!description.has_time_limit).then(|| vec![0; count * layout.spaces.seats]),
            successes: vec![Success::Unreported; count * layout.spaces.seats],
            waiting: vec![false; count * layout.spaces.seats],
            plans: vec![None; count],
            beginnings: vec![None; count],
            notes: description.notes,
            layout,
        })
    }

    /// Sends a request and parses the reply with `read`. If either fails, the batch is closed.
    fn request<T>(
        &mut self,
        kind: u8,
        body: &[u8],
        read: impl FnOnce(&mut Self, &[u8]) -> Result<T, String>,
    ) -> Result<T, EnvError> {
        let Some(mut python) = self.python.take() else {
            return Err(self.failure("it was closed after an earlier failure".to_owned()));
        };
        let answer = python.request(kind, body, self.timeout).and_then(|reply| read(self, reply));
        self.python = answer.is_ok().then_some(python);
        answer.map_err(|reason| self.failure(reason))
    }

    fn failure(&mut self, reason: String) -> EnvError {
        self.python = None;
        EnvError::Failed { id: self.id.clone(), reason }
    }

    /// Stores a row of bytes from Python in each of `rows`.
    fn store(&mut self, bytes: &[u8], rows: &[usize]) -> Result<(), String> {
        for (row, &index) in self.layout.checked_rows(bytes, rows.len())?.zip(rows) {
            self.layout.store(row, &mut self.timestep, index)?;
            self.successes[index] = self.successes[index].after(row);
            self.waiting[index] = is_waiting(row);
        }
        Ok(())
    }

    /// After a step's own rows come the first rows of each environment that it ended, if that had a
    /// planned reset. They are kept until the caller has seen the last ones and asks for the reset.
    fn store_step(&mut self, reply: &[u8], envs: &[usize], rows: &[usize]) -> Result<(), String> {
        let seats = self.layout.spaces.seats;
        let (own, rest) = reply.split_at(self.layout.bytes_of(rows.len()).min(reply.len()));
        self.store(own, rows)?;
        let mut beginnings = rest.chunks(self.layout.bytes_of(seats));
        for &env in envs {
            if !self.timestep.dones[env * seats..][..seats].contains(&Done::No) {
                self.beginnings[env] = self.plans[env]
                    .take()
                    .map(|seed| (seed, beginnings.next().unwrap_or_default().to_vec()));
            }
        }
        Ok(())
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
        let mut unplanned = Vec::new();
        for &(env, seed) in starts {
            let rows = self.rows_of([env].into_iter());
            if let Some(clocks) = &mut self.clocks {
                rows.iter().for_each(|&row| clocks[row] = 0);
            }
            rows.iter().for_each(|&row| self.successes[row] = Success::Unreported);
            self.plans[env] = None;
            match self.beginnings[env].take().filter(|(planned, _)| *planned == seed) {
                Some((_, bytes)) => self.store(&bytes, &rows).map_err(|why| self.failure(why))?,
                None => unplanned.push([env as u32, (seed % SEEDS) as u32]),
            }
        }
        if unplanned.is_empty() {
            return Ok(());
        }
        let rows = self.rows_of(unplanned.iter().map(|&[env, _]| env as usize));
        let body = bytemuck::cast_slice(&unplanned);
        self.request(RESET, body, |bridge, reply| bridge.store(reply, &rows))
    }

    fn plan_reset(&mut self, env: usize, seed: u64) {
        self.plans[env] = Some(seed);
    }

    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        check_step(&self.id, &self.layout.spaces, &self.timestep, envs, actions)?;
        // The body is the number of environments, their indices, the seeds of their planned resets,
        // and their rows of each action part.
        let seeds = envs.iter().map(|&env| self.plans[env].map_or(SEEDS, |seed| seed % SEEDS));
        let numbers = [envs.len()].into_iter().chain(envs.iter().copied());
        let numbers = numbers.map(|number| number as u32).chain(seeds.map(|seed| seed as u32));
        let mut body = Vec::from_iter(numbers.flat_map(u32::to_ne_bytes));
        let rows = self.rows_of(envs.iter().copied());
        for part in actions.iter().map(|part| part.select(&rows)) {
            body.extend_from_slice(match part.dtype() {
                DType::I32 => bytemuck::cast_slice(part.values::<i32>()),
                DType::F32 => bytemuck::cast_slice(part.values::<f32>()),
                DType::U8 => part.values(),
            });
        }
        self.request(STEP, &body, |bridge, reply| bridge.store_step(reply, envs, &rows))?;
        self.keep_default_time_limit(&rows);
        Ok(())
    }

    fn is_waiting(&self, row: usize) -> bool {
        self.waiting[row]
    }

    fn notes(&self) -> &[String] {
        &self.notes
    }

    fn timestep(&self) -> &Timestep {
        &self.timestep
    }

    fn success(&self, row: usize) -> Option<bool> {
        let success = self.successes[row];
        (success != Success::Unreported).then_some(success != Success::No)
    }

    fn draw(&mut self) -> Result<Picture, EnvError> {
        self.request(DRAW, &[], |_, reply| {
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
