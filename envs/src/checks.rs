//! What every batch verifies before anything moves, so that a refused request changes nothing.

use understudy_common::{Column, DType, Done, Space, Spaces};

use crate::{EnvError, Timestep};

pub(crate) fn check_reset(count: usize, starts: &[(usize, u64)]) -> Result<(), EnvError> {
    match starts.iter().find(|&&(index, _)| index >= count) {
        Some(&(index, _)) => Err(EnvError::NoSuchIndex { index, count }),
        None => Ok(()),
    }
}

/// Checks a step's actions, whose parts must each be one choice or an array of `f32`.
pub(crate) fn check_step(
    id: &str,
    spaces: &Spaces,
    timestep: &Timestep,
    envs: &[usize],
    actions: &[Column],
) -> Result<(), EnvError> {
    let rows_of = |env: &usize| env * spaces.seats..(env + 1) * spaces.seats;
    let is_going = |env: &&usize| {
        timestep.dones.get(rows_of(env)).is_some_and(|dones| dones.contains(&Done::No))
    };
    if let Some(&index) = envs.iter().find(|env| !is_going(env)) {
        return Err(EnvError::NeedsReset { index });
    }
    let rows = timestep.dones.len();
    let parts = spaces.action.parts();
    let expected = parts.iter().map(|(_, part)| match part {
        Space::Discrete(_) => (DType::I32, 1, rows),
        _ => (DType::F32, part.features(), rows),
    });
    if !actions.iter().map(|column| (column.dtype(), column.width(), column.rows())).eq(expected) {
        return Err(EnvError::ActionLayout {
            id: id.to_owned(),
            count: rows,
            space: spaces.action.to_string(),
        });
    }
    let units = spaces.unit_list();
    for row in envs.iter().flat_map(rows_of).filter(|&row| timestep.dones[row] == Done::No) {
        let index = row / spaces.seats;
        for (place, ((_, part), column)) in parts.iter().zip(actions).enumerate() {
            let illegal = match **part {
                Space::Discrete(_) if !spaces.fills(actions, row, place) => None,
                Space::Discrete(choices) => {
                    first(column.row::<i32>(row), |value| !(0.0..choices as f64).contains(&value))
                }
                _ => first(column.row::<f32>(row), |value| !value.is_finite()),
            };
            if let Some(value) = illegal {
                return Err(EnvError::IllegalAction {
                    id: id.to_owned(),
                    index,
                    value,
                    space: spaces.action.to_string(),
                });
            }
        }
        let forbidden = |reason| Err(EnvError::Forbidden { id: id.to_owned(), index, reason });
        if !timestep.masks.is_absent() {
            let choice = actions[0].values::<i32>()[row];
            if timestep.masks.row::<u8>(row)[choice as usize] == 0 {
                return forbidden(format!("{choice} is masked"));
            }
        }
        if let Some(slot) =
            units.and_then(|units| units.missed(&timestep.observations, actions, row))
        {
            return forbidden(format!("slot {slot} holds no unit"));
        }
    }
    Ok(())
}

fn first<T: Copy + Into<f64>>(values: &[T], test: impl Fn(f64) -> bool) -> Option<f64> {
    values.iter().map(|&value| value.into()).find(|&value| test(value))
}
