//! The map between continuous actions in the environment's units and in [-1, 1].

use std::sync::Arc;

use understudy_common::{BoxSpace, Column};

use crate::onnx::Graph;

/// Its methods take one action or several, laid end to end.
#[derive(Clone, Debug)]
pub(crate) struct ActionScale {
    pub(crate) centre: Arc<[f32]>,
    /// Half of each dimension's range.
    pub(crate) spread: Arc<[f32]>,
}

impl ActionScale {
    pub(crate) fn of(bounds: &BoxSpace) -> Self {
        let ranges = bounds.low.iter().zip(&bounds.high);
        Self {
            centre: ranges.clone().map(|(low, high)| low.midpoint(*high)).collect(),
            spread: ranges.map(|(low, high)| ((high - low) / 2.0).max(f32::MIN_POSITIVE)).collect(),
        }
    }

    /// The number of dimensions in one action.
    pub(crate) fn width(&self) -> usize {
        self.centre.len()
    }

    pub(super) fn encode(&self, actions: &Column) -> Column {
        let pairs = actions.values::<f32>().iter().zip(self.cycle());
        let scaled = pairs.map(|(action, (centre, spread))| (action - centre) / spread);
        Column::new(actions.width(), scaled.collect())
    }

    /// Clamps scaled actions to [-1, 1], and gives rows of `width` numbers within the bounds.
    pub(crate) fn decode(&self, mut actions: Vec<f32>, width: usize) -> Column {
        for (action, (centre, spread)) in actions.iter_mut().zip(self.cycle()) {
            *action = centre + spread * action.clamp(-1.0, 1.0);
        }
        Column::new(width, actions)
    }

    /// The logarithm of the factor by which decoding stretches the volume around one action.
    pub(crate) fn log_volume(&self) -> f32 {
        self.spread.iter().map(|spread| spread.ln()).sum()
    }

    /// Decodes values in a graph, whose last axis is one action in [-1, 1].
    pub(super) fn export(&self, graph: &mut Graph, scaled: &String) -> String {
        let centre = graph.floats(&[self.width()], &self.centre);
        let spread = graph.floats(&[self.width()], &self.spread);
        let stretched = graph.apply("Mul", &[scaled, &spread]);
        graph.apply("Add", &[&stretched, &centre])
    }

    fn cycle(&self) -> impl Iterator<Item = (&f32, &f32)> {
        self.centre.iter().zip(self.spread.iter()).cycle()
    }
}
