//! Action repeat and sticky actions: each action is repeated, and may be replaced by the previous
//! one.

use rand::RngExt;
use understudy_common::{Branch, Column, DType, Done, Spaces, random_stream};

use crate::checks::check_step;
use crate::{EnvError, Environments, Picture, Timestep};

/// A wrapper that adds action repeat and sticky actions. The environments must have one seat, and
/// plain actions.
pub(crate) struct Sticky {
    inner: Box<dyn Environments>,
    repeats: usize,
    probability: f64,
    /// The inner timestep, with each reward summed over the repeats.
    timestep: Timestep,
    /// Each environment's seed and step count, which name the random stream for its next draw.
    stream_keys: Vec<[u64; 2]>,
    /// The action that each environment last carried out.
    last: Vec<Column>,
    branches: Vec<Branch>,
}

impl Sticky {
    pub(crate) fn new(inner: Box<dyn Environments>, repeats: usize, probability: f64) -> Self {
        let timestep = inner.timestep().clone();
        let count = inner.timestep().dones.len();
        let action = &inner.spaces().action;
        let last = action.columns().iter().map(|part| part.zeros_like(count)).collect();
        let branches = action.branches();
        let stream_keys = vec![[0; 2]; count];
        Self { inner, repeats, probability, timestep, stream_keys, last, branches }
    }

    fn is_legal(&self, actions: &[Column], env: usize) -> bool {
        let masks = &self.inner.timestep().masks;
        let allows = |branch: &Branch| {
            let choice = branch.choice(&actions[branch.part], env);
            choice.is_some_and(|choice| masks.row::<u8>(env)[branch.offset + choice] != 0)
        };
        masks.is_absent() || self.branches.iter().all(allows)
    }

    fn execute(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        copy_rows(actions, &mut self.last, envs);
        envs.iter().for_each(|&env| self.stream_keys[env][1] += 1);
        self.inner.step_only(envs, actions)
    }

    /// Copies the inner timestep, but keeps the rewards of the environments that are not `fresh`.
    fn refresh(&mut self, fresh: impl IntoIterator<Item = usize>) {
        let mut rewards = std::mem::take(&mut self.timestep.rewards);
        fresh.into_iter().for_each(|env| rewards[env] = self.inner.timestep().rewards[env]);
        self.timestep = Timestep { rewards, ..self.inner.timestep().clone() };
    }
}

impl Environments for Sticky {
    fn spaces(&self) -> &Spaces {
        self.inner.spaces()
    }

    fn reset(&mut self, starts: &[(usize, u64)]) -> Result<(), EnvError> {
        if !starts.is_empty() {
            self.inner.reset(starts)?;
            starts.iter().for_each(|&(env, seed)| self.stream_keys[env] = [seed, 0]);
            self.refresh(starts.iter().map(|&(env, _)| env));
        }
        Ok(())
    }

    /// Repeats stop at an episode's end, at a lost life, and where the mask forbids the action.
    fn step_among(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        let mut active = envs.to_vec();
        check_step("this environment", self.spaces(), &self.timestep, &active, actions)?;
        envs.iter().for_each(|&env| self.timestep.rewards[env] = 0.0);
        for _ in 0..self.repeats {
            let is_stuck = |&env: &usize| {
                let key @ [_, steps] = self.stream_keys[env];
                steps > 0
                    && random_stream(&key).random_bool(self.probability)
                    && self.is_legal(&self.last, env)
            };
            let stuck = Vec::from_iter(active.iter().copied().filter(is_stuck));
            let mut executed = actions.to_vec();
            copy_rows(&self.last, &mut executed, &stuck);
            self.execute(&active, &executed)?;
            let now = self.inner.timestep();
            active.iter().for_each(|&env| self.timestep.rewards[env] += now.rewards[env]);
            active.retain(|&env| {
                let is_alive = now.lives.is_absent()
                    || now.lives.row::<i32>(env) >= self.timestep.lives.row(env);
                now.dones[env] == Done::No && is_alive && self.is_legal(actions, env)
            });
            if active.is_empty() {
                break;
            }
        }
        self.refresh([]);
        Ok(())
    }

    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        self.execute(envs, actions)?;
        self.refresh(envs.iter().copied());
        Ok(())
    }

    fn timestep(&self) -> &Timestep {
        &self.timestep
    }

    fn plan_reset(&mut self, env: usize, seed: u64) {
        self.inner.plan_reset(env, seed);
    }

    fn notes(&self) -> &[String] {
        self.inner.notes()
    }

    fn success(&self, row: usize) -> Option<bool> {
        self.inner.success(row)
    }

    fn snapshot(&self, env: usize) -> Option<Vec<u8>> {
        // Only built-in environments can be saved, and their plain actions have one part.
        let inner = self.inner.snapshot(env)?;
        let last: &[u8] = match self.last[0].dtype() {
            DType::I32 => bytemuck::cast_slice(self.last[0].row::<i32>(env)),
            _ => bytemuck::cast_slice(self.last[0].row::<f32>(env)),
        };
        Some([bytemuck::cast_slice(&self.stream_keys[env]), last, &inner].concat())
    }

    fn restore(&mut self, env: usize, snapshot: &[u8]) -> Result<(), EnvError> {
        let (key, rest) =
            snapshot.split_at_checked(size_of::<[u64; 2]>()).ok_or(EnvError::Snapshot)?;
        let (last, inner) =
            rest.split_at_checked(4 * self.last[0].width()).ok_or(EnvError::Snapshot)?;
        self.inner.restore(env, inner)?;
        self.stream_keys[env] = bytemuck::pod_read_unaligned(key);
        match self.last[0].dtype() {
            DType::I32 => {
                bytemuck::cast_slice_mut(self.last[0].row_mut::<i32>(env)).copy_from_slice(last)
            }
            _ => bytemuck::cast_slice_mut(self.last[0].row_mut::<f32>(env)).copy_from_slice(last),
        }
        self.refresh([env]);
        Ok(())
    }

    fn draw(&mut self) -> Result<Picture, EnvError> {
        self.inner.draw()
    }
}

fn copy_rows(from: &[Column], to: &mut [Column], rows: &[usize]) {
    to.iter_mut().zip(from).for_each(|(to, from)| to.place(rows, &from.select(rows)));
}
