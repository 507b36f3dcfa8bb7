//! Encoded observations and recurrent state, as a policy reads them.

use burn::tensor::Tensor;
use understudy_common::{Column, RunSpec};

use crate::layers::units::Units;
use crate::{Compute, Encoder};

/// The observations of some sequences, in order of time. At each time the longest come first.
pub struct Inputs {
    /// Every part but a unit list. It is absent if the observation is nothing but units.
    pub(crate) surroundings: Option<Tensor<2>>,
    pub(crate) units: Option<Units>,
    masks: Column,
    /// Each sequence's LSTM output and cell before its first observation.
    pub(super) state: Option<Tensor<2>>,
    /// The function that was called before each observation, one-hot.
    pub(super) previous_functions: Option<Tensor<2>>,
    /// The number of observations at each time.
    pub(super) counts: Vec<usize>,
}

/// Says which rows of some observations form sequences, and what came before each.
pub(crate) struct Packing<'a> {
    pub(crate) rows: &'a [usize],
    /// The number of rows at each time.
    pub(crate) counts: Vec<usize>,
    /// The recurrent state at each sequence's start.
    pub(crate) memories: &'a Column,
    /// The previous function of each row after the first time.
    pub(crate) called: &'a [usize],
}

impl Inputs {
    /// One step for each row of `seen`, which is the observations and their masks. `memories` holds
    /// what [`Features::memories`](crate::Features::memories) gave, or zeros.
    pub fn step(
        spec: &RunSpec,
        encoder: &Encoder,
        seen: (&[Column], &Column),
        memories: &Column,
        compute: &Compute,
    ) -> Self {
        let (observations, masks) = seen;
        let rows = Vec::from_iter(0..observations.iter().map(Column::rows).max().unwrap_or(0));
        let packing = Packing { rows: &rows, counts: vec![rows.len()], memories, called: &[] };
        Self::new(spec, encoder, observations, masks, packing, compute)
    }

    pub(crate) fn new(
        spec: &RunSpec,
        encoder: &Encoder,
        observations: &[Column],
        masks: &Column,
        packing: Packing,
        compute: &Compute,
    ) -> Self {
        let Packing { rows, counts, memories, called } = packing;
        let state_width = 2 * spec.settings.network.lstm_width;
        let functions = spec.spaces.functions.len();
        let mut state = Vec::new();
        let mut previous = Vec::new();
        for sequence in 0..memories.rows() {
            let (lstm, function) = memories.row::<f32>(sequence).split_at(state_width);
            state.extend_from_slice(lstm);
            previous.extend_from_slice(function);
        }
        previous.extend(called.iter().flat_map(|&called| one_hot(called, functions)));
        let present = |rows: Column| (!rows.is_absent()).then(|| compute.matrix(rows));
        Self {
            surroundings: encoder.upload_surroundings(observations, rows, compute),
            units: encoder.units.map(|list| Units::new(list, observations, rows, encoder, compute)),
            masks: masks.select(rows),
            state: present(Column::new(state_width, state)),
            previous_functions: present(Column::new(functions, previous)),
            counts,
        }
    }

    /// The inputs of a policy without a memory, from observations that are already encoded.
    pub(crate) fn encoded(observations: Tensor<2>) -> Self {
        Self {
            counts: vec![observations.dims()[0]],
            surroundings: Some(observations),
            units: None,
            masks: Column::default(),
            state: None,
            previous_functions: None,
        }
    }

    pub fn masks(&self) -> &Column {
        &self.masks
    }
}

pub(super) fn one_hot(hot: usize, width: usize) -> impl Iterator<Item = f32> {
    (0..width).map(move |place| f32::from(place == hot))
}
