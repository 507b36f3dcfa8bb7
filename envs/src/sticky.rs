//! Action repeat and sticky actions: each action is repeated, and may be replaced by the previous
//! one.

use rand::RngExt;
use understudy_common::{Column, DType, Done, Spaces, random_stream};

use crate::checks::check_step;
use crate::{EnvError, Environments, Picture, Timestep};

/// A wrapper that adds action repeat and sticky actions. The environments must have one seat and an
/// action of one part.
pub(crate) struct Sticky {
    inner: Box<dyn Environments>,
    repeats: usize,
    probability: f64,
    /// The inner timestep, with each reward summed over the repeats.
    timestep: Timestep,
    /// Each environment's seed and step count, which name the random stream for its next draw.
    stream_keys: Vec<[u64; 2]>,
    /// The action that each environment last carried out.
    last: Column,
}

impl Sticky {
    pub(crate) fn new(inner: Box<dyn Environments>, repeats: usize, probability: f64) -> Self {
        let timestep = inner.timestep().clone();
        let count = inner.timestep().dones.len();
        let last = inner.spaces().action.columns()[0].zeros_like(count);
        Self { inner, repeats, probability, timestep, stream_keys: vec![[0; 2]; count], last }
    }

    fn is_legal(&self, actions: &Column, env: usize) -> bool {
        let masks = &self.inner.timestep().masks;
        masks.is_absent() || masks.row::<u8>(env)[actions.values::<i32>()[env] as usize] != 0
    }

    fn execute(&mut self, envs: &[usize], actions: &Column) -> Result<(), EnvError> {
        self.last.place(envs, &actions.select(envs));
        envs.iter().for_each(|&env| self.stream_keys[env][1] += 1);
        self.inner.step_only(envs, std::slice::from_ref(actions))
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
            let mut executed = actions[0].clone();
            executed.place(&stuck, &self.last.select(&stuck));
            self.execute(&active, &executed)?;
            let now = self.inner.timestep();
            active.iter().for_each(|&env| self.timestep.rewards[env] += now.rewards[env]);
            active.retain(|&env| {
                let is_alive = now.lives.is_absent()
                    || now.lives.row::<i32>(env) >= self.timestep.lives.row(env);
                now.dones[env] == Done::No && is_alive && self.is_legal(&actions[0], env)
            });
            if active.is_empty() {
                break;
            }
        }
        self.refresh([]);
        Ok(())
    }

    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        self.execute(envs, &actions[0])?;
        self.refresh(envs.iter().copied());
        Ok(())
    }

    fn timestep(&self) -> &Timestep {
        &self.timestep
    }

    fn success(&self, row: usize) -> Option<bool> {
        self.inner.success(row)
    }

    fn snapshot(&self, env: usize) -> Option<Vec<u8>> {
        let last: &[u8] = match self.last.dtype() {
            DType::I32 => bytemuck::cast_slice(self.last.row::<i32>(env)),
            _ => bytemuck::cast_slice(self.last.row::<f32>(env)),
        };
        Some(
            [bytemuck::cast_slice(&self.stream_keys[env]), last, &self.inner.snapshot(env)?]
                .concat(),
        )
    }

    fn restore(&mut self, env: usize, snapshot: &[u8]) -> Result<(), EnvError> {
        let (key, rest) =
            snapshot.split_at_checked(size_of::<[u64; 2]>()).ok_or(EnvError::Snapshot)?;
        let (last, inner) =
            rest.split_at_checked(4 * self.last.width()).ok_or(EnvError::Snapshot)?;
        self.inner.restore(env, inner)?;
        self.stream_keys[env] = bytemuck::pod_read_unaligned(key);
        match self.last.dtype() {
            DType::I32 => {
                bytemuck::cast_slice_mut(self.last.row_mut::<i32>(env)).copy_from_slice(last)
            }
            _ => bytemuck::cast_slice_mut(self.last.row_mut::<f32>(env)).copy_from_slice(last),
        }
        self.refresh([env]);
        Ok(())
    }

    fn draw(&mut self) -> Result<Picture, EnvError> {
        self.inner.draw()
    }
}
