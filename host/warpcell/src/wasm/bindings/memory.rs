use warpcell_core::{Buffer, Pool};
use warpcell_device::Location;

use super::streams::check_transfer;
use super::{Handle, Host, Plain, Reply, wit};

impl From<wit::memory::Location> for Location {
    fn from(location: wit::memory::Location) -> Self {
        match location {
            wit::memory::Location::Device => Self::Device,
            wit::memory::Location::Host => Self::Host,
            wit::memory::Location::HostNuma(node) => Self::HostNuma(node),
            wit::memory::Location::CurrentNuma => Self::CurrentNuma,
        }
    }
}

impl From<Location> for wit::memory::Location {
    fn from(location: Location) -> Self {
        match location {
            Location::Device => Self::Device,
            Location::Host => Self::Host,
            Location::HostNuma(node) => Self::HostNuma(node),
            Location::CurrentNuma => Self::CurrentNuma,
        }
    }
}

impl wit::memory::Host for Host {}

impl wit::memory::HostBuffer for Host {
    fn id(&mut self, this: Handle<Buffer>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.id())
    }

    fn size(&mut self, this: Handle<Buffer>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.size())
    }

    fn offset(&mut self, this: Handle<Buffer>) -> Plain<u64> {
        Ok(self.handles.get(&this)?.offset())
    }

    fn writable(&mut self, this: Handle<Buffer>) -> Plain<bool> {
        Ok(self.handles.get(&this)?.is_writable())
    }

    fn kind(&mut self, this: Handle<Buffer>) -> Plain<String> {
        Ok(self.handles.get(&this)?.kind_name().into())
    }

    fn set_label(&mut self, this: Handle<Buffer>, label: String) -> Plain<()> {
        self.handles.get(&this)?.set_label(&label);
        Ok(())
    }

    fn view(&mut self, this: Handle<Buffer>, offset: u64, size: u64) -> Reply<Handle<Buffer>> {
        self.create("buffer.view", |_, handles| handles.get(&this)?.view(offset, size))
    }

    fn read_only(&mut self, this: Handle<Buffer>) -> Reply<Handle<Buffer>> {
        self.create("buffer.read-only", |_, handles| handles.get(&this)?.read_only())
    }

    fn free(&mut self, this: Handle<Buffer>) -> Reply<()> {
        self.reply("buffer.free", |_, handles| handles.get(&this)?.free())
    }

    fn read(&mut self, this: Handle<Buffer>, offset: u64, size: u64) -> Reply<Vec<u8>> {
        self.reply("buffer.read", |scope, handles| {
            let part = handles.get(&this)?.view(offset, size)?;
            check_transfer(size)?;
            scope.read_in_place(&part)
        })
    }

    fn write(&mut self, this: Handle<Buffer>, offset: u64, bytes: Vec<u8>) -> Reply<()> {
        self.reply("buffer.write", |scope, handles| {
            check_transfer(bytes.len() as u64)?;
            scope.write_in_place(handles.get(&this)?, offset, &bytes)
        })
    }

    fn drop(&mut self, this: Handle<Buffer>) -> Plain<()> {
        self.release(this)
    }
}

impl wit::memory::HostPool for Host {
    fn of(&mut self, kind: String) -> Reply<Handle<Pool>> {
        self.create("pool.of", |scope, _| scope.pool(&kind))
    }

    fn statistic(&mut self, this: Handle<Pool>, name: String) -> Plain<Option<u64>> {
        Ok(self.handles.get(&this)?.statistic(&name))
    }

    fn reset_peaks(&mut self, this: Handle<Pool>) -> Plain<()> {
        self.handles.get(&this)?.reset_peaks();
        Ok(())
    }

    fn trim(&mut self, _: Handle<Pool>) -> Reply<()> {
        self.reply("pool.trim", |scope, _| scope.trim())
    }

    fn drop(&mut self, this: Handle<Pool>) -> Plain<()> {
        self.release(this)
    }
}
