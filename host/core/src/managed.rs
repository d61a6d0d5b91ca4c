//! Advice, prefetch and discard, and what has been asked of managed pages.

use warpcell_device::{
    Advice, Capability, Kind, Location, Migration, Op, Placement, Result, View, ensure, error,
};

use crate::work::Subject;
use crate::{Buffer, Scope, Size, Work};

const MAX_BATCH: usize = 4096;

pub(crate) fn check_batch_size(count: usize) -> Result<()> {
    ensure!(
        count <= MAX_BATCH,
        InvalidArgument,
        "{count} views pass the limit of {MAX_BATCH} a batch"
    );
    Ok(())
}

fn managed_view(buffer: &Buffer) -> Result<View> {
    let view = buffer.for_reading()?;
    let kind = buffer.kind_name();
    ensure!(
        buffer.kind() == Kind::Managed,
        InvalidArgument,
        "{buffer} is {kind} memory, not managed"
    );
    Ok(view)
}

/// A page that the view only touches may hold bytes that it has no right to.
fn whole_pages(view: View, page_size: u64) -> View {
    let first = view.offset.next_multiple_of(page_size);
    let end = (view.offset + view.size) / page_size * page_size;
    View { offset: first.min(end), size: end.saturating_sub(first), ..view }
}

impl Work {
    /// Discards if asked to, then prefetches if given locations: one for all or one for each.
    pub fn migrate(
        scope: &Scope,
        buffers: &[&Buffer],
        discards: bool,
        to: Option<&[Location]>,
    ) -> Result<Self> {
        let count = buffers.len();
        check_batch_size(count)?;
        let locations = match to {
            None => Vec::new(),
            Some([only]) => vec![*only; count],
            Some(each) if each.len() == count => each.to_vec(),
            Some(each) => {
                let given = each.len();
                return Err(error!(
                    InvalidArgument,
                    "{count} views need 1 location or {count}, not {given}"
                ));
            }
        };
        let views = buffers.iter().enumerate().map(|(index, buffer)| {
            let view = managed_view(buffer)
                .and_then(|view| if discards { buffer.for_writing() } else { Ok(view) });
            view.map_err(|error| {
                if count > 1 { error.context(format_args!("view {}", index + 1)) } else { error }
            })
        });
        let views: Vec<View> = views.collect::<Result<_>>()?;
        // A batch cannot be interrupted, and could name one view thousands of times.
        let (total, limit) = (
            views.iter().map(|view| view.size).fold(0, u64::saturating_add),
            scope.policy.device_bytes,
        );
        ensure!(
            total <= limit,
            QuotaExceeded,
            "a batch of {} passes the limit of {} (`memory.device`)",
            Size(total),
            Size(limit)
        );
        if to.is_some() {
            scope.require(Capability::ConcurrentManagedAccess, "a prefetch")?;
        }
        if discards {
            scope.require(Capability::Discard, "a discard")?;
        }
        to.unwrap_or_default().iter().try_for_each(|location| scope.check_location(*location))?;

        let pages = views
            .iter()
            .filter(|_| discards)
            .map(|view| whole_pages(view.clone(), scope.info().page_size));
        let discard: Vec<View> = pages.filter(|view| view.size > 0).collect();
        let prefetch = views.into_iter().zip(locations.iter().copied());
        let prefetch: Vec<_> = prefetch.filter(|(view, _)| view.size > 0).collect();
        let is_empty = discard.is_empty() && prefetch.is_empty();
        let op = if is_empty { Op::Empty } else { Op::Migrate(Migration { discard, prefetch }) };
        Ok(Self::new(op, Subject::Migrate { discards, locations }, buffers))
    }
}

impl Scope {
    fn check_location(&self, location: Location) -> Result<()> {
        if matches!(location, Location::HostNuma(_) | Location::CurrentNuma) {
            self.require(Capability::NumaLocations, location)?;
        }
        if let Location::HostNuma(node) = location { self.check_numa_node(node) } else { Ok(()) }
    }

    pub(crate) fn check_numa_node(&self, node: u32) -> Result<()> {
        let nodes = &self.info().numa_nodes;
        ensure!(
            nodes.contains(&node),
            InvalidArgument,
            "there is no host NUMA node {node}; the nodes are {nodes:?}"
        );
        Ok(())
    }

    pub fn advise(
        &mut self,
        buffer: &Buffer,
        advice: Advice,
        location: Option<Location>,
    ) -> Result<()> {
        use {Advice::*, Location::*};
        let view = managed_view(buffer)?;
        let name = advice.as_str();
        let refuse = |allowed| match location {
            Some(location) => {
                Err(error!(InvalidArgument, "`{name}` takes {allowed}, not {location}"))
            }
            None => Err(error!(InvalidArgument, "`{name}` needs a location: {allowed}")),
        };
        let target = match (advice, location) {
            (SetPreferredLocation, None) => refuse("any"),
            (SetPreferredLocation, Some(target)) => Ok(target),
            (SetAccessedBy | UnsetAccessedBy, Some(target @ (Device | Host))) => Ok(target),
            (SetAccessedBy | UnsetAccessedBy, _) => refuse("the device or the host"),
            (_, Some(CurrentNuma)) => {
                refuse("no location, the device, the host or a numbered NUMA node")
            }
            _ => Ok(Host),
        }?;
        location.map_or(Ok(()), |location| self.check_location(location))?;
        if target == Device {
            self.require(
                Capability::ConcurrentManagedAccess,
                format_args!("`{name}` for the device"),
            )?;
        }
        if view.size == 0 {
            return Ok(());
        }
        self.watch()
            .offload(move || view.block.memory.advise(view.offset, view.size, advice, target))
    }

    pub fn placement(&self, buffer: &Buffer) -> Result<Placement> {
        match managed_view(buffer)? {
            View { size: 0, .. } => Ok(Placement::default()),
            View { block, offset, size, .. } => block.memory.placement(offset, size),
        }
    }
}
