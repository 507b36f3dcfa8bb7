//! Actions that last: each is repeated some times, and may give way to the one before.

use rand::RngExt;
use understudy_common::{Column, DType, Done, Spaces, random_stream};

use crate::checks::check_step;
use crate::{EnvError, Environments, Picture, Timestep};

/// Around environments with one seat, whose action is one part.
pub(crate) struct Sticky {
    inner: Box<dyn Environments>,
    repeats: usize,
    chance: f64,
    /// With each reward summed over the repeats.
    timestep: Timestep,
    /// Each environment's seed and its own steps so far, which name each coin that it flips.
    coins: Vec<[u64; 2]>,
    /// The action that each environment last carried out.
    last: Column,
}

impl Sticky {
    pub(crate) fn new(inner: Box<dyn Environments>, repeats: usize, chance: f64) -> Self {
        let (timestep, count) = (inner.timestep().clone(), inner.timestep().dones.len());
        let last = inner.spaces().action.columns()[0].zeros_like(count);
        Self { inner, repeats, chance, timestep, coins: vec![[0; 2]; count], last }
    }

    fn is_legal(&self, actions: &Column, env: usize) -> bool {
        let masks = &self.inner.timestep().masks;
        masks.is_absent() || masks.row::<u8>(env)[actions.values::<i32>()[env] as usize] != 0
    }

    fn carry_out(&mut self, envs: &[usize], actions: &Column) -> Result<(), EnvError> {
        self.last.place(envs, &actions.select(envs));
        envs.iter().for_each(|&env| self.coins[env][1] += 1);
        self.inner.step_only(envs, std::slice::from_ref(actions))
    }

    /// Takes over the inner timestep, but for the rewards of the environments that are not `fresh`.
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
            starts.iter().for_each(|&(env, seed)| self.coins[env] = [seed, 0]);
            self.refresh(starts.iter().map(|&(env, _)| env));
        }
        Ok(())
    }

    /// Repeats stop at an episode's end, at a lost life, and where the mask forbids the action.
    fn step(&mut self, actions: &[Column]) -> Result<(), EnvError> {
        let mut going = Vec::from_iter(0..self.coins.len());
        check_step("this environment", self.spaces(), &self.timestep, &going, actions)?;
        self.timestep.rewards.fill(0.0);
        for _ in 0..self.repeats {
            let is_stuck = |&env: &usize| {
                let coin @ [_, steps] = self.coins[env];
                steps > 0
                    && random_stream(&coin).random_bool(self.chance)
                    && self.is_legal(&self.last, env)
            };
            let (stuck, mut carried) =
                (Vec::from_iter(going.iter().copied().filter(is_stuck)), actions[0].clone());
            carried.place(&stuck, &self.last.select(&stuck));
            self.carry_out(&going, &carried)?;
            let now = self.inner.timestep();
            going.iter().for_each(|&env| self.timestep.rewards[env] += now.rewards[env]);
            going.retain(|&env| {
                let is_alive = now.lives.is_absent()
                    || now.lives.row::<i32>(env) >= self.timestep.lives.row(env);
                now.dones[env] == Done::No && is_alive && self.is_legal(&actions[0], env)
            });
            if going.is_empty() {
                break;
            }
        }
        self.refresh([]);
        Ok(())
    }

    fn step_only(&mut self, envs: &[usize], actions: &[Column]) -> Result<(), EnvError> {
        self.carry_out(envs, &actions[0])?;
        self.refresh(envs.iter().copied());
        Ok(())
    }

    fn timestep(&self) -> &Timestep {
        &self.timestep
    }

    fn snapshot(&self, env: usize) -> Option<Vec<u8>> {
        let last: &[u8] = match self.last.dtype() {
            DType::I32 => bytemuck::cast_slice(self.last.row::<i32>(env)),
            _ => bytemuck::cast_slice(self.last.row::<f32>(env)),
        };
        Some([bytemuck::cast_slice(&self.coins[env]), last, &self.inner.snapshot(env)?].concat())
    }

    fn restore(&mut self, env: usize, snapshot: &[u8]) -> Result<(), EnvError> {
        let (coin, rest) =
            snapshot.split_at_checked(size_of::<[u64; 2]>()).ok_or(EnvError::Snapshot)?;
        let (last, inner) =
            rest.split_at_checked(4 * self.last.width()).ok_or(EnvError::Snapshot)?;
        self.inner.restore(env, inner)?;
        self.coins[env] = bytemuck::pod_read_unaligned(coin);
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
