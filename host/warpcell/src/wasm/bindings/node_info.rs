use warpcell_core::{Buffer, Event, Graph, Kernel, Layout, NodeId, NodeInfo, Operand};

use super::{Handle, Host, Plain, Reply, wit};

impl wit::graphs::HostNodeInfo for Host {
    fn kind(&mut self, this: Handle<NodeInfo>) -> Plain<String> {
        Ok(self.handles.get(&this)?.kind().into())
    }

    fn dependencies(&mut self, this: Handle<NodeInfo>) -> Plain<Vec<NodeId>> {
        Ok(self.handles.get(&this)?.dependencies.clone())
    }

    fn kernel(&mut self, this: Handle<NodeInfo>) -> Reply<Handle<Kernel>> {
        self.create("node-info.kernel", |_, handles| handles.get(&this)?.kernel())
    }

    fn geometry(&mut self, this: Handle<NodeInfo>) -> Reply<wit::kernels::Geometry> {
        self.reply("node-info.geometry", |_, handles| {
            handles.get(&this)?.geometry().map(Into::into)
        })
    }

    fn argument(&mut self, this: Handle<NodeInfo>, index: u32) -> Reply<wit::graphs::Operand> {
        self.reply("node-info.argument", |_, handles| {
            match handles.get(&this)?.argument(index)? {
                Operand::Bytes(bytes) => Ok(wit::graphs::Operand::Bytes(bytes)),
                Operand::View(buffer) => {
                    handles.add(|_| Ok(buffer)).map(wit::graphs::Operand::View)
                }
            }
        })
    }

    fn buffer_count(&mut self, this: Handle<NodeInfo>) -> Plain<u32> {
        Ok(self.handles.get(&this)?.buffer_count())
    }

    fn buffer(&mut self, this: Handle<NodeInfo>, index: u32) -> Reply<Handle<Buffer>> {
        self.create("node-info.buffer", |_, handles| handles.get(&this)?.buffer(index))
    }

    fn extent(&mut self, this: Handle<NodeInfo>) -> Reply<wit::streams::Extent> {
        self.reply("node-info.extent", |_, handles| {
            let Layout { width, height, .. } = handles.get(&this)?.layout()?;
            Ok(wit::streams::Extent { width, height })
        })
    }

    fn pitches(&mut self, this: Handle<NodeInfo>) -> Reply<Vec<u64>> {
        self.reply("node-info.pitches", |_, handles| {
            let info = handles.get(&this)?;
            Ok(info.layout()?.pitches.into_iter().take(info.buffer_count() as usize).collect())
        })
    }

    fn pattern(&mut self, this: Handle<NodeInfo>) -> Reply<Vec<u8>> {
        self.reply("node-info.pattern", |_, handles| handles.get(&this)?.pattern())
    }

    fn locations(&mut self, this: Handle<NodeInfo>) -> Reply<Vec<wit::memory::Location>> {
        self.reply("node-info.locations", |_, handles| {
            Ok(handles.get(&this)?.locations()?.iter().map(|to| (*to).into()).collect())
        })
    }

    fn event(&mut self, this: Handle<NodeInfo>) -> Reply<Handle<Event>> {
        self.create("node-info.event", |_, handles| handles.get(&this)?.event())
    }

    fn body_count(&mut self, this: Handle<NodeInfo>) -> Plain<u32> {
        Ok(self.handles.get(&this)?.body_count())
    }

    fn body(&mut self, this: Handle<NodeInfo>, index: u32) -> Reply<Handle<Graph>> {
        self.create("node-info.body", |scope, handles| {
            scope.copy_of_body(handles.get(&this)?, index)
        })
    }

    fn drop(&mut self, this: Handle<NodeInfo>) -> Plain<()> {
        self.release(this)
    }
}
