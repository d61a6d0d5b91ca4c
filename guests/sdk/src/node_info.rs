use crate::{
    Buffer, Error, Event, Geometry, Graph, Kernel, Location, Node, Rectangle, Result, wit,
};

/// A kernel node's argument, read back.
#[derive(Debug)]
pub enum Operand {
    /// A scalar or a struct.
    Bytes(Vec<u8>),
    /// A pointer.
    View(Buffer),
}

/// One node as it was made. Its kernel, event and buffers have the ids of those put in. Asking for
/// what its kind does not have gives `not-found`.
pub struct NodeInfo(pub(crate) wit::graphs::NodeInfo);

impl NodeInfo {
    /// Its kind, such as `kernel`, `copy` or `child`.
    pub fn kind(&self) -> String {
        self.0.kind()
    }

    /// The nodes that it directly follows.
    pub fn dependencies(&self) -> Vec<Node> {
        self.0.dependencies().into_iter().map(Node).collect()
    }

    /// A kernel node's kernel.
    pub fn kernel(&self) -> Result<Kernel> {
        self.0.kernel().map(Kernel::new).map_err(Error)
    }

    /// A kernel node's size.
    pub fn geometry(&self) -> Result<Geometry> {
        let wit::kernels::Geometry { grid, block, shared_bytes } =
            self.0.geometry().map_err(Error)?;
        Ok(Geometry {
            grid: [grid.x, grid.y, grid.z],
            block: [block.x, block.y, block.z],
            shared_bytes,
        })
    }

    /// One of a kernel node's arguments.
    pub fn argument(&self, index: u32) -> Result<Operand> {
        match self.0.argument(index).map_err(Error)? {
            wit::graphs::Operand::Bytes(bytes) => Ok(Operand::Bytes(bytes)),
            wit::graphs::Operand::View(view) => Buffer::new(Ok(view)).map(Operand::View),
        }
    }

    /// Its views, in the order given: a target before its source.
    pub fn buffers(&self) -> Result<Vec<Buffer>> {
        (0..self.0.buffer_count()).map(|index| Buffer::new(self.0.buffer(index))).collect()
    }

    /// A copy's or a fill's rectangle, in bytes; one row if it is not 2-D.
    pub fn rectangle(&self) -> Result<Rectangle> {
        let wit::streams::Extent { width, height } = self.0.extent().map_err(Error)?;
        Ok(Rectangle { width, height })
    }

    /// The pitch of each view of a copy or a fill, in bytes.
    pub fn pitches(&self) -> Result<Vec<u64>> {
        self.0.pitches().map_err(Error)
    }

    /// A fill's value.
    pub fn pattern(&self) -> Result<Vec<u8>> {
        self.0.pattern().map_err(Error)
    }

    /// Where each view of a prefetch goes.
    pub fn locations(&self) -> Result<Vec<Location>> {
        self.0.locations().map_err(Error)
    }

    /// The event that it records or waits for.
    pub fn event(&self) -> Result<Event> {
        self.0.event().map(Event).map_err(Error)
    }

    /// Copies of the graphs that a child or a conditional holds.
    pub fn bodies(&self) -> Result<Vec<Graph>> {
        (0..self.0.body_count()).map(|index| self.0.body(index).map(Graph).map_err(Error)).collect()
    }
}
