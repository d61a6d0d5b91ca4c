//! Reads a node back. It gives the objects that were put in, so they keep their ids and metadata.

use std::sync::Arc;

use warpcell_device::{Error, Geometry, Location, Op, Result, error};

use super::{Graph, NodeId};
use crate::work::Subject;
use crate::{Buffer, Charge, Event, Kernel, Layout, Scope, Work};

pub struct NodeInfo {
    id: NodeId,
    work: Arc<Work>,
    pub dependencies: Vec<NodeId>,
    _charge: Charge,
}

/// A pointer comes back as its view, never as its address.
pub enum Operand {
    Bytes(Vec<u8>),
    View(Buffer),
}

impl NodeInfo {
    pub fn kind(&self) -> &'static str {
        self.work.kind()
    }

    fn lacks(&self, what: impl std::fmt::Display) -> Error {
        error!(NotFound, "node {}, of kind `{}`, has no {what}", self.id, self.kind())
    }

    pub fn kernel(&self) -> Result<Kernel> {
        let Subject::Kernel(kernel) = &self.work.subject else {
            return Err(self.lacks("kernel"));
        };
        Ok(kernel.clone())
    }

    pub fn geometry(&self) -> Result<Geometry> {
        let Op::Launch(launch) = &self.work.op else { return Err(self.lacks("geometry")) };
        Ok(launch.checked().geometry)
    }

    pub fn argument(&self, index: u32) -> Result<Operand> {
        let missing = || self.lacks(format_args!("argument at index {index}"));
        let (Subject::Kernel(kernel), Op::Launch(launch)) = (&self.work.subject, &self.work.op)
        else {
            return Err(missing());
        };
        let param = kernel.signature().params.get(index as usize).ok_or_else(missing)?;
        let launch = launch.checked();
        let mut bytes = launch.params[param.offset as usize..][..param.size as usize].to_vec();
        // Such a launch was given as bytes, and its pointers need not lie within one parameter.
        if launch.by_address.is_some() {
            return Ok(Operand::Bytes(bytes));
        }
        for (grant, buffer) in launch.views.iter().zip(&self.work.buffers) {
            match grant
                .param
                .and_then(|at| at.checked_sub(param.offset))
                .filter(|at| *at < param.size)
            {
                Some(_) if param.size == 8 => return Ok(Operand::View(buffer.clone())),
                Some(at) => bytes[at as usize..][..8].fill(0),
                None => {}
            }
        }
        Ok(Operand::Bytes(bytes))
    }

    pub fn buffer_count(&self) -> u32 {
        self.work.named_buffers().len() as u32
    }

    pub fn buffer(&self, index: u32) -> Result<Buffer> {
        let buffer = self.work.named_buffers().get(index as usize).cloned();
        buffer.ok_or_else(|| self.lacks(format_args!("buffer at index {index}")))
    }

    pub fn layout(&self) -> Result<Layout> {
        match self.work.subject {
            Subject::Copy(layout) | Subject::Fill(layout, _) => Ok(layout),
            _ => Err(self.lacks("rectangle")),
        }
    }

    pub fn pattern(&self) -> Result<Vec<u8>> {
        let Subject::Fill(_, pattern) = &self.work.subject else {
            return Err(self.lacks("pattern"));
        };
        Ok(pattern.bytes().to_vec())
    }

    pub fn locations(&self) -> Result<&[Location]> {
        match &self.work.subject {
            Subject::Migrate { locations, .. } if self.kind() != "discard" => Ok(locations),
            _ => Err(self.lacks("locations")),
        }
    }

    pub fn event(&self) -> Result<Event> {
        match &self.work.subject {
            Subject::Record(event) | Subject::Wait(event) => Ok(event.clone()),
            _ => Err(self.lacks("event")),
        }
    }

    pub fn body_count(&self) -> u32 {
        self.work.bodies().len() as u32
    }
}

impl Scope {
    pub fn node_info(&mut self, graph: &Graph, id: NodeId) -> Result<NodeInfo> {
        let position = graph.position(id)? as usize;
        let nodes = &graph.0.content.lock().nodes;
        let node = &nodes[position];
        let dependencies = node.after.iter().map(|at| nodes[*at as usize].id).collect();
        let _charge = self.charge(|quotas| &quotas.nodes, node.cost())?;
        Ok(NodeInfo { id, work: node.work.clone(), dependencies, _charge })
    }

    pub fn copy_of_body(&mut self, info: &NodeInfo, index: u32) -> Result<Graph> {
        let body = info.work.bodies().get(index as usize);
        let body = body.ok_or_else(|| info.lacks(format_args!("body at index {index}")))?;
        let graph = self.create_graph();
        let mut content = graph.0.content.lock();
        for node in &body.nodes {
            content.charges.push(self.charge(|quotas| &quotas.nodes, node.cost())?);
            content.push(node.clone());
        }
        drop(content);
        Ok(graph)
    }
}
