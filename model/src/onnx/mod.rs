//! A saved policy as an ONNX graph, from raw observations to its best actions in their own units.

mod graph;
mod layers;
mod observations;
mod reward;
mod torso;

use std::ops::Range;

use understudy_common::{RunSpec, Space, Spaces};

pub(crate) use self::graph::{Graph, Type};
pub(crate) use self::layers::{masked, network};
use self::observations::shape;
pub use self::reward::reward_to_onnx;
use self::torso::{TorsoValues, UnitValues};
use crate::{Archive, ArchiveError, Compute, Encoder, GaussianNoise, Mlp, POLICY, PolicyModel};

/// The values of a graph that action heads read and write.
pub(crate) struct HeadGraph<'a> {
    pub(crate) main: &'a Mlp,
    pub(crate) features: String,
    /// The legal actions or functions, `[batch, choices]`, if the environment has masks.
    pub(crate) mask: Option<String>,
    pub(crate) units: Option<UnitValues>,
    /// Each part of the action, once a head has chosen it. A discrete one is `[batch, branches]`.
    pub(crate) actions: Vec<Option<String>>,
    /// The name, value, type and shape of each output that follows `action`.
    pub(crate) extra_outputs: Vec<(&'static str, String, Type, Vec<usize>)>,
    /// The main network is added once for all heads, when one first asks.
    outputs: Option<String>,
}

pub fn to_onnx(spec: &RunSpec, policy: &Archive) -> Result<Vec<u8>, ArchiveError> {
    let encoder = Encoder::load(spec, policy)?;
    let config = PolicyModel::config(spec, GaussianNoise::BeforeTanh);
    let model = config.load(POLICY, policy, &Compute::cpu())?;
    let mut file = Graph::default();
    let graph = &mut file;
    let TorsoValues { features, units, mut state } =
        torso::export(graph, &model.torso, spec, &encoder);

    let choices = spec.spaces.mask_column().width();
    let mut mask = (choices > 0).then(|| graph.input("mask", Type::Bool, &[choices]));
    if let Some(units) = &units {
        mask = mask.map(|mask| units.restrict(graph, &mask, &spec.spaces.functions));
    }
    let mut values = HeadGraph {
        main: &model.main,
        features,
        mask,
        units,
        actions: vec![None; spec.spaces.action.parts().len()],
        extra_outputs: Vec::new(),
        outputs: None,
    };
    model.head.export(graph, &mut values);

    let first = values.actions[0].clone().expect("every head chooses the first part");
    let parts = values.actions.into_iter();
    let parts = Vec::from_iter(parts.map(|part| part.unwrap_or_else(|| graph.absent_like(&first))));
    add_action(graph, &spec.spaces, &parts);
    for (name, value, element, shape) in values.extra_outputs {
        graph.output(name, &value, element, &shape);
    }
    if !spec.spaces.functions.is_empty() {
        let ids = graph.integers(0..spec.spaces.functions.len());
        let one_hot = graph.apply("Equal", &[&first, &ids]);
        state.push(graph.cast(&one_hot, Type::Float));
    }
    if !state.is_empty() {
        let next = graph.side_by_side(&state);
        graph.output("next_memory", &next, Type::Float, &[spec.memory_width()]);
    }
    Ok(file.into_file("policy"))
}

/// Adds the output `action`. That of several parts is one row with each in turn, which is of floats
/// if any part is. Each part of a compound action is then also an output of its own.
fn add_action(graph: &mut Graph, spaces: &Spaces, values: &[String]) {
    let element = |part: &Space| if part.is_continuous() { Type::Float } else { Type::Int64 };
    let add = |graph: &mut Graph, suffix: &str, part: &Space, value: &String| {
        let shaped = graph.reshape(value, &shape(part));
        graph.output(&format!("action{suffix}"), &shaped, element(part), &shape(part));
    };
    if !matches!(spaces.action, Space::Dict(_)) {
        return add(graph, "", &spaces.action, &values[0]);
    }
    let mut parts = Vec::from_iter(spaces.action.parts().into_iter().zip(values));
    // The columns of a tuple are in the order of their names, where 10 is before 2.
    parts.sort_by_key(|((suffix, _), _)| {
        Vec::from_iter(
            suffix.split('/').map(|key| key.parse::<usize>().map_err(|_| key.to_owned())),
        )
    });
    let has_floats = !spaces.action.control_bounds().is_empty();
    let joined_type = if has_floats { Type::Float } else { Type::Int64 };
    let cast = Vec::from_iter(parts.iter().map(|(_, value)| graph.cast(value, joined_type)));
    let joined = graph.side_by_side(&cast);
    let width = spaces.action.columns().iter().map(|column| column.width()).sum();
    graph.output("action", &joined, joined_type, &[width]);
    if spaces.functions.is_empty() {
        parts.iter().for_each(|((suffix, part), value)| add(graph, suffix, part, value));
    }
}

impl HeadGraph<'_> {
    /// These columns of the main network's output.
    pub(crate) fn outputs(&mut self, graph: &mut Graph, columns: &Range<usize>) -> String {
        let all = self.outputs.get_or_insert_with(|| network(graph, self.main, &self.features));
        graph.columns(all, columns)
    }
}
