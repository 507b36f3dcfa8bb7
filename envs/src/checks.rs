//! What every batch verifies before anything moves, so that a refused request changes nothing.

use understudy_common::{Column, DType, Done, Space};

use crate::{EnvError, Timestep};

pub(crate) fn check_reset(timestep: &Timestep, starts: &[(usize, u64)]) -> Result<(), EnvError> {
    let count = timestep.dones.len();
    match starts.iter().find(|&&(index, _)| index >= count) {
        Some(&(index, _)) => Err(EnvError::NoSuchIndex { index, count }),
        None => Ok(()),
    }
}

/// For one seat, whose action is one choice or one array of `f32`.
pub(crate) fn check_step(
    id: &str,
    space: &Space,
    timestep: &Timestep,
    actions: &[Column],
) -> Result<(), EnvError> {
    if let Some(index) = timestep.dones.iter().position(|&done| done != Done::No) {
        return Err(EnvError::NeedsReset { index });
    }
    let count = timestep.dones.len();
    let (dtype, width) = match space {
        Space::Discrete(_) => (DType::I32, 1),
        _ => (DType::F32, space.features()),
    };
    let layout = |column: &Column| (column.dtype(), column.width(), column.rows());
    if !actions.iter().map(layout).eq([(dtype, width, count)]) {
        return Err(EnvError::ActionLayout { id: id.to_owned(), count, space: space.to_string() });
    }
    let illegal = match *space {
        Space::Discrete(choices) => {
            first::<i32>(actions[0].values(), |value| !(0.0..choices as f64).contains(&value))
        }
        _ => first::<f32>(actions[0].values(), |value| !value.is_finite()),
    };
    illegal.map_or(Ok(()), |(position, value)| {
        let (id, space) = (id.to_owned(), space.to_string());
        Err(EnvError::IllegalAction { id, index: position / width, value, space })
    })
}

fn first<T: Copy + Into<f64>>(values: &[T], test: impl Fn(f64) -> bool) -> Option<(usize, f64)> {
    values.iter().map(|&value| value.into()).enumerate().find(|&(_, value)| test(value))
}
