use std::fmt;

use bytemuck::Pod;

use crate::buffer::byte_count;
use crate::keyed::Keyed;
use crate::{
    Arguments, Buffer, Error, Event, Geometry, Kernel, NodeInfo, Rectangle, Result, Stream, wit,
};

/// Names a node of a graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(pub(crate) u64);

/// The number by which errors and DOT name it.
impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// Operations and the order between them.
pub struct Graph(pub(crate) wit::graphs::Graph);

impl Graph {
    /// An empty graph.
    pub fn new() -> Result<Self> {
        wit::graphs::Graph::create().map(Self).map_err(Error)
    }

    /// A graph of all that `work` does on the stream that it is given.
    pub fn from_fn(work: impl FnOnce(&Stream) -> Result) -> Result<Self> {
        let graph = Self::new()?;
        work(&graph.record(&[])?).map(|()| graph)
    }

    /// Equal for two handles to one graph.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// A stream whose operations become a chain of nodes that starts after `after`.
    pub fn record(&self, after: &[Node]) -> Result<Stream> {
        let after: Vec<u64> = after.iter().map(|node| node.0).collect();
        self.0.record(&after).map(Keyed::new).map(Stream).map_err(Error)
    }

    /// Adds what `work` does after the nodes `after`, and gives the last node that it made.
    pub fn add(&self, after: &[Node], work: impl FnOnce(&Stream) -> Result) -> Result<Node> {
        let recording = self.record(after)?;
        work(&recording).and_then(|()| recording.last_node())
    }

    /// Its nodes, in the order of their making.
    pub fn nodes(&self) -> Vec<Node> {
        self.0.nodes().into_iter().map(Node).collect()
    }

    /// Its edges, each from a node to one that follows it.
    pub fn edges(&self) -> Vec<(Node, Node)> {
        self.0.edges().into_iter().map(|(from, to)| (Node(from), Node(to))).collect()
    }

    /// Removes a node with its edges. Its neighbours are not joined in its place.
    pub fn remove_node(&self, node: Node) -> Result {
        self.0.remove_node(node.0).map_err(Error)
    }

    /// Removes the edge from one node to another.
    pub fn remove_edge(&self, earlier: Node, later: Node) -> Result {
        self.0.remove_edge(earlier.0, later.0).map_err(Error)
    }

    /// Has a node follow one that was made before it.
    pub fn add_edge(&self, earlier: Node, later: Node) -> Result {
        self.0.add_edge(earlier.0, later.0).map_err(Error)
    }

    /// Reads a node back.
    pub fn node_info(&self, node: Node) -> Result<NodeInfo> {
        self.0.node_info(node.0).map(NodeInfo).map_err(Error)
    }

    /// The graph in Graphviz's DOT language.
    pub fn to_dot(&self) -> Result<String> {
        self.0.to_dot().map_err(Error)
    }

    /// Makes an executable of the graph as it is now.
    pub fn instantiate(&self) -> Result<Executable> {
        self.0.instantiate().map(Executable).map_err(Error)
    }
}

/// A graph made ready to run. It keeps its kernels, buffers and events alive.
pub struct Executable(pub(crate) wit::graphs::Executable);

impl Executable {
    /// Equal for two handles to one executable.
    pub fn id(&self) -> u64 {
        self.0.id()
    }

    /// Queues one run.
    pub fn launch(&self, stream: &Stream) -> Result {
        self.0.launch(&stream.0).map_err(Error)
    }

    /// Whether a run first frees what the graph allocated in the last one. If not, and anything is
    /// left, the run is refused.
    pub fn set_auto_free(&self, on: bool) {
        self.0.set_auto_free(on);
    }

    /// Changes a kernel node for later runs.
    pub fn set_launch(
        &self,
        node: Node,
        kernel: &Kernel,
        geometry: Geometry,
        arguments: impl Arguments,
    ) -> Result {
        kernel.check_scalars(&arguments);
        arguments
            .with_raw(|arguments| self.0.set_launch(node.0, &kernel.0, geometry.raw(), arguments))
            .map_err(Error)
    }

    /// Changes a copy node for later runs.
    pub fn set_copy<T: Pod>(&self, node: Node, target: &Buffer<T>, source: &Buffer<T>) -> Result {
        self.0.set_copy(node.0, &target.raw, &source.raw).map_err(Error)
    }

    /// Changes a copy node to what [`Stream::copy_2d`] would make.
    pub fn set_copy_2d<T: Pod>(
        &self,
        node: Node,
        (target, target_pitch): (&Buffer<T>, u64),
        (source, source_pitch): (&Buffer<T>, u64),
        rectangle: Rectangle,
    ) -> Result {
        let [to, from] = [target_pitch, source_pitch].map(byte_count::<T>);
        self.0
            .set_copy2d(node.0, &target.raw, to, &source.raw, from, rectangle.in_bytes::<T>())
            .map_err(Error)
    }

    /// Changes a fill node for later runs.
    pub fn set_fill<T: Pod>(&self, node: Node, target: &Buffer<T>, value: T) -> Result {
        self.0.set_fill(node.0, &target.raw, bytemuck::bytes_of(&value)).map_err(Error)
    }

    /// Changes a fill node to what [`Stream::fill_2d`] would make.
    pub fn set_fill_2d<T: Pod>(
        &self,
        node: Node,
        (target, pitch): (&Buffer<T>, u64),
        rectangle: Rectangle,
        value: T,
    ) -> Result {
        let (pitch, pattern) = (byte_count::<T>(pitch), bytemuck::bytes_of(&value));
        self.0
            .set_fill2d(node.0, &target.raw, pitch, rectangle.in_bytes::<T>(), pattern)
            .map_err(Error)
    }

    /// Gives a child node all parameters of a graph of the same shape as its own.
    pub fn set_child(&self, node: Node, child: &Graph) -> Result {
        self.0.set_child(node.0, &child.0).map_err(Error)
    }

    /// Changes the event that a node records or waits for.
    pub fn set_event(&self, node: Node, event: &Event) -> Result {
        self.0.set_event(node.0, &event.0).map_err(Error)
    }

    /// Switches a kernel, copy, fill, prefetch or discard node off, or on again.
    pub fn set_enabled(&self, node: Node, on: bool) -> Result {
        self.0.set_enabled(node.0, on).map_err(Error)
    }

    /// Takes all parameters from a graph of the same shape, or none.
    pub fn update(&self, source: &Graph) -> Result {
        self.0.update(&source.0).map_err(Error)
    }
}

/// For a recording stream. A graph is copied when it is added. A condition is one `u32`, read on the
/// device when its node is reached.
impl Stream {
    /// Adds a node that does nothing. It joins the nodes that the stream starts after.
    pub fn add_empty(&self) -> Result {
        wit::graphs::add_empty(&self.0).map_err(Error)
    }

    /// Adds a graph as one node.
    pub fn add_child(&self, child: &Graph) -> Result {
        wit::graphs::add_child(&self.0, &child.0).map_err(Error)
    }

    /// Adds a node that runs `then` if the condition is not zero.
    pub fn add_if(&self, condition: &Buffer<u32>, then: &Graph) -> Result {
        wit::graphs::add_if(&self.0, &condition.raw, &then.0, None).map_err(Error)
    }

    /// The same, and it runs `otherwise` if the condition is zero.
    pub fn add_if_else(&self, condition: &Buffer<u32>, then: &Graph, otherwise: &Graph) -> Result {
        wit::graphs::add_if(&self.0, &condition.raw, &then.0, Some(&otherwise.0)).map_err(Error)
    }

    /// Adds a node that runs `body` for as long as the condition is not zero.
    pub fn add_while(&self, condition: &Buffer<u32>, body: &Graph) -> Result {
        wit::graphs::add_while(&self.0, &condition.raw, &body.0).map_err(Error)
    }

    /// Adds a node that runs the case that `index` names, if there is one.
    pub fn add_switch(&self, index: &Buffer<u32>, cases: &[&Graph]) -> Result {
        let cases: Vec<_> = cases.iter().map(|case| &case.0).collect();
        wit::graphs::add_switch(&self.0, &index.raw, &cases).map_err(Error)
    }
}
