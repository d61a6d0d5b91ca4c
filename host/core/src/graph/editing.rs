//! Changes to a graph's shape. They may break an allocation's lifetime, which instantiating then refuses.

use std::mem;

use warpcell_device::{Result, ensure, error};

use super::{Graph, Node, NodeId};
use crate::Scope;

impl Graph {
    pub fn remove_node(&self, id: NodeId) -> Result<()> {
        let removed = self.position(id)?;
        let content = &mut *self.0.content.lock();
        drop(content.charges.remove(removed as usize));
        content.spares.forget(removed, id);
        content.records.clear();
        for mut node in mem::take(&mut content.nodes).into_iter().filter(|node| node.id != id) {
            node.after.retain(|earlier| *earlier != removed);
            node.after.iter_mut().filter(|earlier| **earlier > removed).for_each(|it| *it -= 1);
            content.push(node);
        }
        Ok(())
    }

    pub fn remove_edge(&self, earlier: NodeId, later: NodeId) -> Result<()> {
        let (from, to) = (self.position(earlier)?, self.position(later)?);
        let edges = &mut self.0.content.lock().nodes[to as usize].after;
        let missing =
            |_| error!(InvalidArgument, "no edge leads from node {earlier} to node {later}");
        edges.binary_search(&from).map(|place| _ = edges.remove(place)).map_err(missing)
    }
}

impl Scope {
    pub fn add_edge(&mut self, graph: &Graph, earlier: NodeId, later: NodeId) -> Result<()> {
        let (from, to) = (graph.position(earlier)?, graph.position(later)? as usize);
        ensure!(
            earlier < later,
            InvalidArgument,
            "node {later} cannot follow node {earlier}, which was not made before it"
        );
        let content = &mut *graph.0.content.lock();
        let Err(place) = content.nodes[to].after.binary_search(&from) else { return Ok(()) };
        let mut node: Node = content.nodes[to].clone();
        node.after.insert(place, from);
        content.charges[to].resize(node.cost())?;
        content.nodes[to] = node;
        Ok(())
    }
}
