use warpcell_core::{
    Buffer, Event, Executable, Graph, Kernel, Layout, NodeId, NodeInfo, Stream, Work,
};
use warpcell_device::{Branching, Result};

use super::wit::streams::Extent;
use super::{Handle, Handles, Host, Plain, Reply, kernels, wit};

impl Host {
    fn set_work(
        &mut self,
        name: &str,
        executable: Handle<Executable>,
        node: NodeId,
        make: impl FnOnce(&Handles) -> Result<Work>,
    ) -> Reply<()> {
        self.reply(name, |scope, handles| {
            scope.set_work(handles.get(&executable)?, node, make(handles)?)
        })
    }

    fn add_conditional(
        &mut self,
        name: &str,
        on: Handle<Stream>,
        branching: Branching,
        value: Handle<Buffer>,
        bodies: &[Handle<Graph>],
    ) -> Reply<()> {
        self.reply(name, |scope, handles| {
            scope.add_conditional(
                handles.get(&on)?,
                branching,
                handles.get(&value)?,
                &handles.get_all(bodies)?,
            )
        })
    }
}

impl wit::graphs::Host for Host {
    fn add_empty(&mut self, on: Handle<Stream>) -> Reply<()> {
        self.reply("graphs.add-empty", |scope, handles| scope.add_empty(handles.get(&on)?))
    }

    fn add_child(&mut self, on: Handle<Stream>, child: Handle<Graph>) -> Reply<()> {
        self.reply("graphs.add-child", |scope, handles| {
            scope.add_child(handles.get(&on)?, handles.get(&child)?)
        })
    }

    fn add_if(
        &mut self,
        on: Handle<Stream>,
        condition: Handle<Buffer>,
        then: Handle<Graph>,
        otherwise: Option<Handle<Graph>>,
    ) -> Reply<()> {
        let bodies: Vec<_> = [then].into_iter().chain(otherwise).collect();
        self.add_conditional("graphs.add-if", on, Branching::If, condition, &bodies)
    }

    fn add_while(
        &mut self,
        on: Handle<Stream>,
        condition: Handle<Buffer>,
        body: Handle<Graph>,
    ) -> Reply<()> {
        self.add_conditional("graphs.add-while", on, Branching::While, condition, &[body])
    }

    fn add_switch(
        &mut self,
        on: Handle<Stream>,
        index: Handle<Buffer>,
        cases: Vec<Handle<Graph>>,
    ) -> Reply<()> {
        self.add_conditional("graphs.add-switch", on, Branching::Switch, index, &cases)
    }
}

impl wit::graphs::HostGraph for Host {
    fn create(&mut self) -> Reply<Handle<Graph>> {
        self.create("graph.create", |scope, _| Ok(scope.create_graph()))
    }

    fn id(&mut self, this: Handle<Graph>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.id())
    }

    fn record(&mut self, this: Handle<Graph>, after: Vec<NodeId>) -> Reply<Handle<Stream>> {
        self.create("graph.record", |scope, handles| scope.record(handles.get(&this)?, &after))
    }

    fn instantiate(&mut self, this: Handle<Graph>) -> Reply<Handle<Executable>> {
        self.create("graph.instantiate", |scope, handles| scope.instantiate(handles.get(&this)?))
    }

    fn nodes(&mut self, this: Handle<Graph>) -> Plain<Vec<NodeId>> {
        Ok(self.handles.get(&this)?.node_ids())
    }

    fn edges(&mut self, this: Handle<Graph>) -> Plain<Vec<(NodeId, NodeId)>> {
        Ok(self.handles.get(&this)?.edges())
    }

    fn remove_node(&mut self, this: Handle<Graph>, node: NodeId) -> Reply<()> {
        self.reply("graph.remove-node", |_, handles| handles.get(&this)?.remove_node(node))
    }

    fn remove_edge(&mut self, this: Handle<Graph>, earlier: NodeId, later: NodeId) -> Reply<()> {
        self.reply("graph.remove-edge", |_, handles| {
            handles.get(&this)?.remove_edge(earlier, later)
        })
    }

    fn add_edge(&mut self, this: Handle<Graph>, earlier: NodeId, later: NodeId) -> Reply<()> {
        self.reply("graph.add-edge", |scope, handles| {
            scope.add_edge(handles.get(&this)?, earlier, later)
        })
    }

    fn node_info(&mut self, this: Handle<Graph>, node: NodeId) -> Reply<Handle<NodeInfo>> {
        self.create("graph.node-info", |scope, handles| scope.node_info(handles.get(&this)?, node))
    }

    fn to_dot(&mut self, this: Handle<Graph>) -> Reply<String> {
        self.reply("graph.to-dot", |_, handles| handles.get(&this)?.to_dot())
    }

    fn drop(&mut self, this: Handle<Graph>) -> Plain<()> {
        self.release(this)
    }
}

impl wit::graphs::HostExecutable for Host {
    fn id(&mut self, this: Handle<Executable>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.id())
    }

    fn launch(&mut self, this: Handle<Executable>, on: Handle<Stream>) -> Reply<()> {
        self.reply("executable.launch", |scope, handles| {
            scope.replay(handles.get(&this)?, handles.get(&on)?)
        })
    }

    fn set_auto_free(&mut self, this: Handle<Executable>, on: bool) -> Plain<()> {
        self.handles.get(&this)?.set_auto_free(on);
        Ok(())
    }

    fn set_launch(
        &mut self,
        this: Handle<Executable>,
        node: NodeId,
        kernel: Handle<Kernel>,
        geometry: wit::kernels::Geometry,
        arguments: Vec<wit::kernels::Argument>,
    ) -> Reply<()> {
        self.reply("executable.set-launch", |scope, handles| {
            let launch = kernels::with_arguments(handles, &arguments, |arguments| {
                Work::launch(scope, handles.get(&kernel)?, geometry.into(), arguments)
            })?;
            scope.set_work(handles.get(&this)?, node, launch)
        })
    }

    fn set_copy(
        &mut self,
        this: Handle<Executable>,
        node: NodeId,
        target: Handle<Buffer>,
        source: Handle<Buffer>,
    ) -> Reply<()> {
        self.set_work("executable.set-copy", this, node, |handles| {
            Work::copy(handles.get(&target)?, handles.get(&source)?)
        })
    }

    fn set_copy2d(
        &mut self,
        this: Handle<Executable>,
        node: NodeId,
        target: Handle<Buffer>,
        target_pitch: u64,
        source: Handle<Buffer>,
        source_pitch: u64,
        Extent { width, height }: Extent,
    ) -> Reply<()> {
        let layout = Layout { width, height, pitches: [target_pitch, source_pitch] };
        self.set_work("executable.set-copy2d", this, node, |handles| {
            Work::copy_2d(handles.get(&target)?, handles.get(&source)?, layout)
        })
    }

    fn set_fill(
        &mut self,
        this: Handle<Executable>,
        node: NodeId,
        target: Handle<Buffer>,
        pattern: Vec<u8>,
    ) -> Reply<()> {
        self.set_work("executable.set-fill", this, node, |handles| {
            Work::fill(handles.get(&target)?, &pattern)
        })
    }

    fn set_fill2d(
        &mut self,
        this: Handle<Executable>,
        node: NodeId,
        target: Handle<Buffer>,
        pitch: u64,
        Extent { width, height }: Extent,
        pattern: Vec<u8>,
    ) -> Reply<()> {
        let layout = Layout { width, height, pitches: [pitch; 2] };
        self.set_work("executable.set-fill2d", this, node, |handles| {
            Work::fill_2d(handles.get(&target)?, &pattern, layout)
        })
    }

    fn set_child(
        &mut self,
        this: Handle<Executable>,
        node: NodeId,
        child: Handle<Graph>,
    ) -> Reply<()> {
        self.reply("executable.set-child", |scope, handles| {
            scope.set_child(handles.get(&this)?, node, handles.get(&child)?)
        })
    }

    fn set_event(
        &mut self,
        this: Handle<Executable>,
        node: NodeId,
        event: Handle<Event>,
    ) -> Reply<()> {
        self.reply("executable.set-event", |scope, handles| {
            scope.set_event(handles.get(&this)?, node, handles.get(&event)?)
        })
    }

    fn set_enabled(&mut self, this: Handle<Executable>, node: NodeId, on: bool) -> Reply<()> {
        self.reply("executable.set-enabled", |scope, handles| {
            scope.set_enabled(handles.get(&this)?, node, on)
        })
    }

    fn update(&mut self, this: Handle<Executable>, source: Handle<Graph>) -> Reply<()> {
        self.reply("executable.update", |scope, handles| {
            scope.update(handles.get(&this)?, handles.get(&source)?)
        })
    }

    fn drop(&mut self, this: Handle<Executable>) -> Plain<()> {
        self.release(this)
    }
}
