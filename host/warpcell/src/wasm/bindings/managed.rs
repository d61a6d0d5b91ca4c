use warpcell_core::Buffer;
use warpcell_device::{Advice, Placement};

use super::wit::memory::Location;
use super::{Handle, Host, Reply, wit};

impl From<wit::managed::Advice> for Advice {
    fn from(advice: wit::managed::Advice) -> Self {
        use wit::managed::Advice::*;
        match advice {
            SetReadMostly => Self::SetReadMostly,
            UnsetReadMostly => Self::UnsetReadMostly,
            SetPreferredLocation => Self::SetPreferredLocation,
            UnsetPreferredLocation => Self::UnsetPreferredLocation,
            SetAccessedBy => Self::SetAccessedBy,
            UnsetAccessedBy => Self::UnsetAccessedBy,
        }
    }
}

impl Host {
    fn ask<T>(&mut self, name: &str, view: Handle<Buffer>, part: fn(Placement) -> T) -> Reply<T> {
        self.reply(name, |scope, handles| scope.placement(handles.get(&view)?).map(part))
    }
}

impl wit::managed::Host for Host {
    fn advise(
        &mut self,
        view: Handle<Buffer>,
        advice: wit::managed::Advice,
        location: Option<Location>,
    ) -> Reply<()> {
        self.reply("managed.advise", |scope, handles| {
            scope.advise(handles.get(&view)?, advice.into(), location.map(Into::into))
        })
    }

    fn is_read_mostly(&mut self, view: Handle<Buffer>) -> Reply<bool> {
        self.ask("managed.is-read-mostly", view, |pages| pages.is_read_mostly)
    }

    fn preferred_location(&mut self, view: Handle<Buffer>) -> Reply<Option<Location>> {
        self.ask("managed.preferred-location", view, |pages| pages.preferred.map(Into::into))
    }

    fn accessed_by(&mut self, view: Handle<Buffer>) -> Reply<Vec<Location>> {
        self.ask("managed.accessed-by", view, |pages| {
            let device = pages.is_accessed_by_device.then_some(Location::Device);
            device.into_iter().chain(pages.is_accessed_by_host.then_some(Location::Host)).collect()
        })
    }

    fn last_prefetch_location(&mut self, view: Handle<Buffer>) -> Reply<Option<Location>> {
        self.ask("managed.last-prefetch-location", view, |pages| {
            pages.last_prefetch.map(Into::into)
        })
    }
}
