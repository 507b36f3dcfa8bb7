//! Plays plans: one for each environment, made at the start of its episode.

use understudy_common::Column;

use crate::rules::{Plan, Planner, row_as_floats};
use crate::{Controller, EnvError, Timestep};

/// A controller that follows a plan for each environment, and replans on any observation that the
/// plan does not expect. So it need not be told of a reset, and asking twice gives the same action.
pub(crate) struct Solver {
    pub(crate) id: &'static str,
    pub(crate) planner: Planner,
    pub(crate) plans: Vec<Plan>,
}

impl Controller for Solver {
    fn act(&mut self, timestep: &Timestep) -> Result<Vec<Column>, EnvError> {
        self.plans.resize(timestep.dones.len(), Plan::new());
        let actions = self.plans.iter_mut().enumerate().map(|(row, plan)| {
            let seen = row_as_floats(&timestep.observations[0], row);
            match plan.iter().take(2).position(|(expected, _)| *expected == *seen) {
                Some(played) => drop(plan.drain(..played)),
                None => *plan = (self.planner)(&seen)?,
            }
            Ok(plan[0].1)
        });
        let actions: Result<Vec<i32>, _> = actions.collect();
        Ok(vec![Column::new(
            1,
            actions.map_err(|reason| EnvError::Unsolvable { id: self.id, reason })?,
        )])
    }
}

#[cfg(test)]
mod tests {
    use understudy_common::Done;

    use super::*;

    /// Plans two steps up from any number, and each action tells where its plan began.
    fn count_up(seen: &[f32]) -> Result<Plan, &'static str> {
        let plan = [0.0, 1.0].map(|later| (vec![seen[0] + later], seen[0] as i32));
        if seen[0] < 0.0 { Err("it is negative") } else { Ok(plan.into()) }
    }

    #[test]
    fn each_row_keeps_its_plan_until_it_runs_out_or_the_episode_changes() {
        let mut solver = Solver { id: "Count", planner: count_up, plans: Vec::new() };
        let mut act = |seen: [f32; 2]| {
            let observations = vec![Column::new(1, seen.to_vec())];
            let actions = solver.act(&Timestep {
                observations,
                dones: vec![Done::No; 2],
                ..Timestep::default()
            });
            actions
                .map(|actions| actions[0].values::<i32>().to_vec())
                .map_err(|error| error.to_string())
        };
        let seen = [[0.0, 10.0], [1.0, 20.0], [1.0, 20.0], [2.0, 21.0]];
        assert_eq!(seen.map(|seen| act(seen).unwrap()), [[0, 10], [0, 20], [0, 20], [2, 20]]);
        assert_eq!(act([3.0, -1.0]).unwrap_err(), "cannot solve this Count: it is negative");
    }
}
