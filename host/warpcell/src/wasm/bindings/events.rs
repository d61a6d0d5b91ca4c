use warpcell_core::Event;
use warpcell_device::EventFlags;

use super::{Handle, Host, Plain, Reply, wit};

impl wit::events::Host for Host {}

impl wit::events::HostEventOptions for Host {
    fn new(&mut self) -> Plain<Handle<EventFlags>> {
        Ok(self.handles.add(|_| Ok(EventFlags::default()))?)
    }

    fn set_timing(&mut self, this: Handle<EventFlags>, on: bool) -> Plain<()> {
        self.handles.get_mut(&this)?.timing = on;
        Ok(())
    }

    fn set_blocking(&mut self, this: Handle<EventFlags>, on: bool) -> Plain<()> {
        self.handles.get_mut(&this)?.blocking = on;
        Ok(())
    }

    fn set_ipc(&mut self, this: Handle<EventFlags>, on: bool) -> Plain<()> {
        self.handles.get_mut(&this)?.ipc = on;
        Ok(())
    }

    fn drop(&mut self, this: Handle<EventFlags>) -> Plain<()> {
        self.release(this)
    }
}

impl wit::events::HostEvent for Host {
    fn create(&mut self, options: Option<Handle<EventFlags>>) -> Reply<Handle<Event>> {
        self.create("event.create", |scope, handles| {
            let flags = options.map(|options| handles.get(&options).copied()).transpose()?;
            scope.create_event(flags.unwrap_or_default())
        })
    }

    fn id(&mut self, this: Handle<Event>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.id())
    }

    fn is_timed(&mut self, this: Handle<Event>) -> Plain<bool> {
        Ok(self.handles.get(&this)?.flags().timing)
    }

    fn is_blocking(&mut self, this: Handle<Event>) -> Plain<bool> {
        Ok(self.handles.get(&this)?.flags().blocking)
    }

    fn is_ipc(&mut self, this: Handle<Event>) -> Plain<bool> {
        Ok(self.handles.get(&this)?.flags().ipc)
    }

    fn device(&mut self, _: Handle<Event>) -> Plain<String> {
        Ok(self.scope.info().name.clone())
    }

    fn is_done(&mut self, this: Handle<Event>) -> Reply<bool> {
        self.reply("event.is-done", |scope, handles| scope.is_event_done(handles.get(&this)?))
    }

    fn synchronize(&mut self, this: Handle<Event>) -> Reply<()> {
        self.reply("event.synchronize", |scope, handles| {
            scope.synchronize_event(handles.get(&this)?)
        })
    }

    fn nanoseconds_since(&mut self, this: Handle<Event>, start: Handle<Event>) -> Reply<i64> {
        self.reply("event.nanoseconds-since", |scope, handles| {
            scope.nanoseconds_between(handles.get(&start)?, handles.get(&this)?)
        })
    }

    fn drop(&mut self, this: Handle<Event>) -> Plain<()> {
        self.release(this)
    }
}
