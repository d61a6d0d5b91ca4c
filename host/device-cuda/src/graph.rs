//! Lowers a list of nodes to an explicit driver graph.

use std::sync::Arc;
use std::{mem, ptr, slice};

use cudarc::driver::sys::{self, CUgraph, CUgraphExec, CUgraphNode, CUstream};
use smallvec::SmallVec;
use warpcell_device::{Branching, Conditional, Executable, Node, Op, Pattern, Result};

use crate::command::{Area, Command, Place, copy_params};
use crate::driver::{Raw, call, get};
use crate::gpu::Gpu;
use crate::launch_options::{attributes, has_options};
use crate::mailbox::Mailbox;

/// What the driver made of a node, which limits how it can change.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Kernel,
    Copy,
    Fill,
    Fixed,
}

/// Adds nodes to a graph that something else owns. The context is current.
#[derive(Clone, Copy)]
struct Builder<'a> {
    gpu: &'static Gpu,
    mailbox: &'a Mailbox,
    graph: CUgraph,
}

impl Builder<'_> {
    fn add_all(self, nodes: &[Node]) -> Result<Vec<(Raw<CUgraphNode>, Form)>> {
        let mut made: Vec<(Raw<CUgraphNode>, Form)> = Vec::with_capacity(nodes.len());
        for node in nodes {
            let after: SmallVec<[_; 4]> =
                node.after.iter().map(|at| made[*at as usize].0.0).collect();
            let (node, form) = match &node.op {
                Op::Conditional(conditional) => {
                    (self.add_conditional(conditional, &after)?, Form::Fixed)
                }
                op => {
                    let command = Command::new(self.gpu, op, Place::Graph)?;
                    (self.add(&command, &after)?, form_of(&command))
                }
            };
            made.push((Raw(node), form));
        }
        Ok(made)
    }

    fn add(self, command: &Command, after: &[CUgraphNode]) -> Result<CUgraphNode> {
        let (graph, context) = (self.graph, self.gpu.context.raw());
        let (after, count) =
            (if after.is_empty() { ptr::null() } else { after.as_ptr() }, after.len());
        // SAFETY: `after` holds `count` nodes of this graph, the driver copies the parameters, and
        // core holds all that they name for as long as the executable.
        unsafe {
            match command {
                Command::Empty => get!(cuGraphAddEmptyNode(graph, after, count)),
                Command::Kernel(kernel) => {
                    let node = kernel.with_params(|params| {
                        get!(cuGraphAddKernelNode_v2(graph, after, count, params))
                    })?;
                    for attribute in attributes(kernel.geometry) {
                        call!(cuGraphKernelNodeSetAttribute(node, attribute.id, &attribute.value))?;
                    }
                    Ok(node)
                }
                Command::Copy { target, source } => {
                    let params = copy_params(target, source);
                    get!(cuGraphAddMemcpyNode(graph, after, count, &params, context))
                }
                Command::Fill { target, pattern } => {
                    let params = fill_params(target, *pattern);
                    get!(cuGraphAddMemsetNode(graph, after, count, &params, context))
                }
                Command::Record(event) => {
                    get!(cuGraphAddEventRecordNode(graph, after, count, *event))
                }
                Command::Wait(event) => get!(cuGraphAddEventWaitNode(graph, after, count, *event)),
            }
        }
    }

    /// A kernel of ours sets the condition before the node, and again after each pass of a loop.
    fn add_conditional(
        self,
        conditional: &Conditional,
        after: &[CUgraphNode],
    ) -> Result<CUgraphNode> {
        use sys::CUgraphConditionalNodeType::*;
        let (type_, when_stopped) = match conditional.branching {
            Branching::If => (CU_GRAPH_COND_TYPE_IF, 0),
            Branching::While => (CU_GRAPH_COND_TYPE_WHILE, 0),
            Branching::Switch => (CU_GRAPH_COND_TYPE_SWITCH, u32::MAX.into()),
        };
        let (ctx, size) = (self.gpu.context.raw(), conditional.bodies.len());
        // SAFETY: the graph is live, and the handle is written to a local.
        let handle = unsafe { get!(cuGraphConditionalHandleCreate(self.graph, ctx, 0, 0)) }?;
        let (stop, total) = (self.mailbox.stop_flag_address(), self.mailbox.tally_address());
        let params = [handle, conditional.value.address(), stop, when_stopped, total];
        let set_condition = |pass| Command::set_condition(self.gpu, params, pass);
        let setter = self.add(&set_condition(&[0; _])?, after)?;

        // SAFETY: zero is valid for every field. The driver fills `phGraph_out` with `size` graphs
        // that live as long as the node.
        let (node, graphs) = unsafe {
            let mut params: sys::CUgraphNodeParams = mem::zeroed();
            params.type_ = sys::CUgraphNodeType::CU_GRAPH_NODE_TYPE_CONDITIONAL;
            params.__bindgen_anon_1.conditional = sys::CUDA_CONDITIONAL_NODE_PARAMS {
                handle,
                type_,
                size: size as u32,
                phGraph_out: ptr::null_mut(),
                ctx,
            };
            let node = get!(cuGraphAddNode_v2(self.graph, &setter, ptr::null(), 1, &mut params))?;
            (
                node,
                slice::from_raw_parts(params.__bindgen_anon_1.conditional.phGraph_out, size)
                    .to_vec(),
            )
        };
        for ((body, tally), graph) in
            conditional.bodies.iter().zip(&conditional.tallies).zip(graphs)
        {
            let inner = Self { graph, ..self };
            let made = inner.add_all(body)?;
            if conditional.branching == Branching::While {
                let last = Node::sinks(body.iter().map(|node| &node.after[..]));
                let last: Vec<CUgraphNode> = last.iter().map(|at| made[*at as usize].0.0).collect();
                inner.add(&set_condition(tally)?, &last)?;
            } else if !body.is_empty() {
                inner.add(&Command::count_pass(self.gpu, total, tally)?, &[])?;
            }
        }
        Ok(node)
    }
}

fn form_of(command: &Command) -> Form {
    match command {
        // The driver has no call that sets the attributes of an executable's node.
        Command::Kernel(kernel) if has_options(kernel.geometry) => Form::Fixed,
        Command::Kernel(_) => Form::Kernel,
        Command::Copy { .. } => Form::Copy,
        Command::Fill { .. } => Form::Fill,
        Command::Empty | Command::Record(_) | Command::Wait(_) => Form::Fixed,
    }
}

fn fill_params(target: &Area, pattern: Pattern) -> sys::CUDA_MEMSET_NODE_PARAMS {
    let unit = pattern.bytes().len();
    sys::CUDA_MEMSET_NODE_PARAMS {
        dst: target.address,
        pitch: if target.height == 1 { 0 } else { target.pitch as usize },
        value: pattern.value() as u32,
        elementSize: unit as u32,
        width: target.width as usize / unit,
        height: target.height as usize,
    }
}

struct OwnedGraph(&'static Gpu, Raw<CUgraph>);

impl Drop for OwnedGraph {
    fn drop(&mut self) {
        let _current = self.0.context.enter();
        // SAFETY: this is the graph's one owner.
        drop(unsafe { call!(cuGraphDestroy(self.1.0)) });
    }
}

pub(crate) struct CudaExecutable {
    gpu: &'static Gpu,
    raw: Raw<CUgraphExec>,
    nodes: Vec<(Raw<CUgraphNode>, Form)>,
    /// An update names a node of the graph that the executable was made from.
    _graph: OwnedGraph,
    _mailbox: Arc<Mailbox>,
}

impl CudaExecutable {
    pub fn new(gpu: &'static Gpu, mailbox: Arc<Mailbox>, nodes: &[Node]) -> Result<Self> {
        let _current = gpu.context.enter()?;
        // SAFETY: the flags must be 0, and the handle is written to a local.
        let graph = unsafe { get!(cuGraphCreate(0)) }?;
        let _graph = OwnedGraph(gpu, Raw(graph));
        let nodes = Builder { gpu, mailbox: &mailbox, graph }.add_all(nodes)?;
        // SAFETY: the graph is live, and the handle is written to a local.
        let raw = Raw(unsafe { get!(cuGraphInstantiateWithFlags(graph, 0)) }?);
        Ok(Self { gpu, raw, nodes, _graph, _mailbox: mailbox })
    }

    /// The context is current.
    pub fn launch(&self, stream: CUstream) -> Result<()> {
        // SAFETY: both handles are live, and core holds the operands until the run is done.
        unsafe { call!(cuGraphLaunch(self.raw.0, stream)) }
    }

    fn try_update(&self, position: usize, op: &Op) -> Result<bool> {
        let (Raw(node), form) = self.nodes[position];
        let (exec, context) = (self.raw.0, self.gpu.context.raw());
        let _current = self.gpu.context.enter()?;
        let command = Command::new(self.gpu, op, Place::Graph)?;
        let is_empty = matches!(command, Command::Empty);
        if form == Form::Fixed || !(is_empty || form == form_of(&command)) {
            return Ok(false);
        }
        // SAFETY: the node is of this executable's graph and of the command's form. The driver
        // copies the parameters, and core holds all that they name.
        unsafe {
            match &command {
                Command::Kernel(kernel) => {
                    kernel.with_params(|params| {
                        call!(cuGraphExecKernelNodeSetParams_v2(exec, node, params))
                    })?;
                }
                Command::Copy { target, source } => {
                    call!(cuGraphExecMemcpyNodeSetParams(
                        exec,
                        node,
                        &copy_params(target, source),
                        context
                    ))?;
                }
                Command::Fill { target, pattern } => {
                    call!(cuGraphExecMemsetNodeSetParams(
                        exec,
                        node,
                        &fill_params(target, *pattern),
                        context
                    ))?;
                }
                Command::Empty | Command::Record(_) | Command::Wait(_) => {}
            }
            call!(cuGraphNodeSetEnabled(exec, node, (!is_empty).into())).map(|()| true)
        }
    }
}

impl Executable for CudaExecutable {
    /// The driver refuses some changes, such as of a copy's kind of memory.
    fn update(&self, position: usize, op: &Op) -> bool {
        self.try_update(position, op) == Ok(true)
    }
}

impl Drop for CudaExecutable {
    fn drop(&mut self) {
        let _current = self.gpu.context.enter();
        // SAFETY: this is the executable's one owner. Destroying it does not wait.
        drop(unsafe { call!(cuGraphExecDestroy(self.raw.0)) });
    }
}
