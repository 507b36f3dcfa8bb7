//! Builds an ONNX file. Field numbers and type codes are those of `onnx.proto`.

use prost::Message;
use understudy_common::ABSENT;

const IR_VERSION: i64 = 8;
/// Unity's importer reads no later opset.
const OPSET: i64 = 15;
const BATCH: &str = "batch";
/// These two are the type codes of an attribute.
const INT: i32 = 2;
const INTS: i32 = 7;

/// The type of a tensor's elements.
#[derive(Clone, Copy)]
pub(crate) enum Type {
    Float = 1,
    Uint8 = 2,
    Int64 = 7,
    Bool = 9,
}

/// An ONNX graph under construction. Each method that adds a value returns its name, by which later
/// nodes refer to it.
#[derive(Message)]
pub(crate) struct Graph {
    #[prost(message, repeated, tag = 1)]
    nodes: Vec<Node>,
    #[prost(string, tag = 2)]
    name: String,
    #[prost(message, repeated, tag = 5)]
    constants: Vec<Constant>,
    #[prost(message, repeated, tag = 11)]
    inputs: Vec<Port>,
    #[prost(message, repeated, tag = 12)]
    outputs: Vec<Port>,
}

/// The whole file, ONNX's `ModelProto`.
#[derive(Message)]
struct Model {
    #[prost(int64, tag = 1)]
    ir_version: i64,
    #[prost(string, tag = 2)]
    producer_name: String,
    #[prost(message, optional, tag = 7)]
    graph: Option<Graph>,
    #[prost(message, optional, tag = 8)]
    opset: Option<Opset>,
}

#[derive(Message)]
struct Opset {
    #[prost(int64, tag = 2)]
    version: i64,
}

/// One use of an operator, ONNX's `NodeProto`.
#[derive(Message)]
struct Node {
    #[prost(string, repeated, tag = 1)]
    inputs: Vec<String>,
    #[prost(string, tag = 2)]
    output: String,
    #[prost(string, tag = 4)]
    operator: String,
    #[prost(message, repeated, tag = 5)]
    attributes: Vec<Attribute>,
}

#[derive(Message)]
struct Attribute {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(int64, optional, tag = 3)]
    int: Option<i64>,
    #[prost(int64, repeated, packed = false, tag = 8)]
    ints: Vec<i64>,
    #[prost(int32, tag = 20)]
    kind: i32,
}

/// A stored tensor, ONNX's `TensorProto`.
#[derive(Message)]
struct Constant {
    #[prost(uint64, repeated, packed = false, tag = 1)]
    shape: Vec<u64>,
    #[prost(int32, tag = 2)]
    element: i32,
    #[prost(string, tag = 8)]
    name: String,
    #[prost(bytes, tag = 9)]
    raw: Vec<u8>,
}

/// An input or output of the graph, ONNX's `ValueInfoProto`.
#[derive(Message)]
struct Port {
    #[prost(string, tag = 1)]
    name: String,
    #[prost(message, optional, tag = 2)]
    kind: Option<PortKind>,
}

#[derive(Message)]
struct PortKind {
    #[prost(message, optional, tag = 1)]
    tensor: Option<TensorKind>,
}

#[derive(Message)]
struct TensorKind {
    #[prost(int32, tag = 1)]
    element: i32,
    #[prost(message, optional, tag = 2)]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = 1)]
    axes: Vec<Axis>,
}

/// A dimension, which has a fixed length or else a name.
#[derive(Message)]
struct Axis {
    #[prost(uint64, optional, tag = 1)]
    length: Option<u64>,
    #[prost(string, optional, tag = 2)]
    name: Option<String>,
}

impl Graph {
    /// Adds an input. `shape` leaves out the batch axis, as in [`Self::output`] and
    /// [`Self::reshape`].
    pub(crate) fn input(&mut self, name: &str, element: Type, shape: &[usize]) -> String {
        self.inputs.push(Port::new(name, element, BATCH, shape));
        name.to_owned()
    }

    /// Adds an input of floats that a caller may leave out. It is then one row of `default`.
    pub(crate) fn optional_input(&mut self, name: &str, shape: &[usize], default: f32) -> String {
        // The default has one row whatever the batch, so the first axis needs a name of its own.
        self.inputs.push(Port::new(name, Type::Float, &format!("{name}_batch"), shape));
        self.floats(&[&[1], shape].concat(), &vec![default; shape.iter().product()]);
        self.constants.last_mut().into_iter().for_each(|row| name.clone_into(&mut row.name));
        name.to_owned()
    }

    /// Gives the value of an unused argument, in the shape of some integers.
    pub(crate) fn absent_like(&mut self, integers: &String) -> String {
        let zeros = self.apply("Sub", &[integers, integers]);
        self.plus(&zeros, ABSENT.into())
    }

    pub(crate) fn plus(&mut self, integers: &String, term: i64) -> String {
        let term = self.constant(Type::Int64, &[], &term.to_le_bytes());
        self.apply("Add", &[integers, &term])
    }

    pub(crate) fn floats(&mut self, shape: &[usize], values: &[f32]) -> String {
        self.constant(Type::Float, shape, bytemuck::cast_slice(values))
    }

    pub(crate) fn integers(&mut self, values: impl IntoIterator<Item = usize>) -> String {
        self.signed_integers(&Vec::from_iter(values.into_iter().map(|value| value as i64)))
    }

    pub(crate) fn signed_integers(&mut self, values: &[i64]) -> String {
        self.constant(Type::Int64, &[values.len()], bytemuck::cast_slice(values))
    }

    pub(crate) fn apply(&mut self, operator: &str, inputs: &[&String]) -> String {
        self.apply_with(operator, inputs, &[])
    }

    /// Adds a node with attributes. One with a single value is an integer, and any other a list.
    pub(crate) fn apply_with(
        &mut self,
        operator: &str,
        inputs: &[&String],
        attributes: &[(&str, &[usize])],
    ) -> String {
        let attribute = |&(name, values): &(&str, &[usize])| {
            let name = name.to_owned();
            let ints = values.iter().map(|&value| value as i64);
            match values {
                &[value] => {
                    Attribute { name, int: Some(value as i64), ints: Vec::new(), kind: INT }
                }
                _ => Attribute { name, int: None, ints: ints.collect(), kind: INTS },
            }
        };
        let output = format!("value_{}", self.nodes.len());
        self.nodes.push(Node {
            inputs: inputs.iter().map(|&input| input.clone()).collect(),
            output: output.clone(),
            operator: operator.to_owned(),
            attributes: attributes.iter().map(attribute).collect(),
        });
        output
    }

    pub(crate) fn reshape(&mut self, value: &String, shape: &[usize]) -> String {
        // A zero keeps the length that the axis has.
        let shape = self.integers([0].into_iter().chain(shape.iter().copied()));
        self.apply("Reshape", &[value, &shape])
    }

    pub(crate) fn columns(&mut self, value: &String, range: &std::ops::Range<usize>) -> String {
        let [start, end, axis] = [range.start, range.end, 1].map(|bound| self.integers([bound]));
        self.apply("Slice", &[value, &start, &end, &axis])
    }

    /// Picks from each row of `values` the column that `choice` names. Both `choice` and the result
    /// are `[batch, 1]`.
    pub(crate) fn pick(&mut self, values: &String, choice: &String) -> String {
        self.apply_with("GatherElements", &[values, choice], &[("axis", &[1])])
    }

    pub(crate) fn cast(&mut self, value: &String, element: Type) -> String {
        self.apply_with("Cast", &[value], &[("to", &[element as usize])])
    }

    /// Reduces along an axis, which remains with a length of 1 only if `keep`.
    pub(crate) fn reduce(
        &mut self,
        operator: &str,
        value: &String,
        axis: usize,
        keep: bool,
    ) -> String {
        let keep = ("keepdims", &[usize::from(keep)][..]);
        if operator == "ArgMax" {
            return self.apply_with(operator, &[value], &[("axis", &[axis]), keep]);
        }
        let axes = self.integers([axis]);
        self.apply_with(operator, &[value, &axes], &[keep])
    }

    pub(crate) fn transpose(&mut self, value: &String, order: &[usize]) -> String {
        self.apply_with("Transpose", &[value], &[("perm", order)])
    }

    pub(crate) fn side_by_side(&mut self, values: &[String]) -> String {
        self.apply_with("Concat", &values.iter().collect::<Vec<_>>(), &[("axis", &[1])])
    }

    pub(crate) fn output(&mut self, name: &str, value: &String, element: Type, shape: &[usize]) {
        self.apply("Identity", &[value]);
        self.nodes.last_mut().into_iter().for_each(|node| name.clone_into(&mut node.output));
        self.outputs.push(Port::new(name, element, BATCH, shape));
    }

    pub(crate) fn into_file(mut self, name: &str) -> Vec<u8> {
        name.clone_into(&mut self.name);
        let producer_name = "understudy".to_owned();
        let opset = Some(Opset { version: OPSET });
        Model { ir_version: IR_VERSION, producer_name, graph: Some(self), opset }.encode_to_vec()
    }

    fn constant(&mut self, element: Type, shape: &[usize], raw: &[u8]) -> String {
        let name = format!("constant_{}", self.constants.len());
        let shape = shape.iter().map(|&length| length as u64).collect();
        self.constants.push(Constant {
            shape,
            element: element as i32,
            name: name.clone(),
            raw: raw.to_vec(),
        });
        name
    }
}

impl Port {
    fn new(name: &str, element: Type, first_axis: &str, shape: &[usize]) -> Self {
        let batch = Axis { length: None, name: Some(first_axis.to_owned()) };
        let rest = shape.iter().map(|&length| Axis { length: Some(length as u64), name: None });
        let shape = Some(Shape { axes: [batch].into_iter().chain(rest).collect() });
        let tensor = Some(TensorKind { element: element as i32, shape });
        Self { name: name.to_owned(), kind: Some(PortKind { tensor }) }
    }
}
