//! Counts what an instance holds against the policy. A charge is returned when it is dropped, so
//! no path can forget to.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use warpcell_device::{Error, Kind, Result, error};

use crate::{Policy, Size};

pub struct Meter {
    used: AtomicU64,
    peak: AtomicU64,
    limit: u64,
    key: &'static str,
    unit: Unit,
    /// Also counts these charges, with those of other instances.
    total: Option<Arc<Meter>>,
}

#[derive(Clone, Copy)]
enum Unit {
    Bytes,
    Things(&'static str),
}

impl Meter {
    fn new(key: &'static str, limit: u64, unit: Unit, total: Option<Arc<Meter>>) -> Arc<Self> {
        Arc::new(Self { used: AtomicU64::new(0), peak: AtomicU64::new(0), limit, key, unit, total })
    }

    /// Counts bytes, with no limit of its own.
    pub fn total() -> Arc<Self> {
        Self::bytes("memory.device", u64::MAX)
    }

    pub fn bytes(key: &'static str, limit: u64) -> Arc<Self> {
        Self::new(key, limit, Unit::Bytes, None)
    }

    pub fn things(key: &'static str, limit: u64, name: &'static str) -> Arc<Self> {
        Self::new(key, limit, Unit::Things(name), None)
    }

    pub fn used(&self) -> u64 {
        self.used.load(Ordering::Relaxed)
    }

    pub(crate) fn peak(&self) -> u64 {
        self.peak.load(Ordering::Relaxed)
    }

    pub(crate) fn reset_peak(&self) {
        self.peak.store(self.used(), Ordering::Relaxed);
    }

    pub(crate) fn limit(&self) -> u64 {
        self.limit
    }

    pub fn charge(self: &Arc<Self>, amount: u64) -> Result<Charge> {
        self.add(amount).map(|()| Charge { meter: self.clone(), amount })
    }

    fn add(&self, amount: u64) -> Result<()> {
        let within_limit = |used: u64| used.checked_add(amount).filter(|sum| *sum <= self.limit);
        let added = self.used.fetch_update(Ordering::Relaxed, Ordering::Relaxed, within_limit);
        let before = added.map_err(|_| self.exceeded(amount))?;
        self.total.iter().try_for_each(|total| total.add(amount)).inspect_err(|_| {
            self.used.fetch_sub(amount, Ordering::Relaxed);
        })?;
        self.peak.fetch_max(before + amount, Ordering::Relaxed);
        Ok(())
    }

    fn subtract(&self, amount: u64) {
        self.used.fetch_sub(amount, Ordering::Relaxed);
        self.total.iter().for_each(|total| total.subtract(amount));
    }

    pub(crate) fn exceeded(&self, amount: u64) -> Error {
        let used = self.used();
        let Self { key, limit, .. } = *self;
        match self.unit {
            Unit::Bytes => error!(
                QuotaExceeded,
                "{} more, with {} in use, would pass the limit of {} (`{key}`)",
                Size(amount),
                Size(used),
                Size(limit)
            ),
            Unit::Things(name) => error!(
                QuotaExceeded,
                "{amount} more, with {used} in use, would pass the limit of {limit} {name} (`{key}`)"
            ),
        }
    }
}

#[must_use]
pub struct Charge {
    meter: Arc<Meter>,
    amount: u64,
}

impl Charge {
    /// If the new amount is refused, the old one stays.
    pub fn resize(&mut self, amount: u64) -> Result<()> {
        self.meter.add(amount.saturating_sub(self.amount))?;
        self.meter.subtract(self.amount.saturating_sub(amount));
        self.amount = amount;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.meter.subtract(self.amount);
    }
}

/// An instance's use of one kind of memory.
#[derive(Clone)]
pub struct Pool {
    /// All that is charged, with what only queued work still holds.
    pub(crate) reserved: Arc<Meter>,
    pub(crate) used: Arc<Meter>,
}

impl Pool {
    fn new(reserved: Arc<Meter>) -> Self {
        Self { reserved, used: Meter::total() }
    }

    pub fn statistic(&self, name: &str) -> Option<u64> {
        match name {
            "used" => Some(self.used.used()),
            "used-peak" => Some(self.used.peak()),
            "reserved" => Some(self.reserved.used()),
            "reserved-peak" => Some(self.reserved.peak()),
            "limit" => Some(self.reserved.limit()),
            _ => None,
        }
    }

    pub fn reset_peaks(&self) {
        self.used.reset_peak();
        self.reserved.reset_peak();
    }
}

/// One instance's meters.
pub struct Quotas {
    pub(crate) device: Pool,
    /// The same bytes, under a peak that only the host resets.
    pub(crate) accounted: Arc<Meter>,
    pinned: Pool,
    pageable: Pool,
    pub output: Arc<Meter>,
    pub results: Arc<Meter>,
    pub handles: Arc<Meter>,
    pub streams: Arc<Meter>,
    pub nodes: Arc<Meter>,
    pub ptx: Arc<Meter>,
    pub code: Arc<Meter>,
    pub modules: Arc<Meter>,
}

impl Quotas {
    pub(crate) fn pool(&self, kind: Kind) -> &Pool {
        match kind {
            Kind::Device | Kind::Managed => &self.device,
            Kind::Pinned(_) => &self.pinned,
            Kind::Pageable => &self.pageable,
        }
    }

    pub(crate) fn new(policy: &Policy, total: Arc<Meter>) -> Self {
        let accounted = Meter::new("memory.device", u64::MAX, Unit::Bytes, Some(total));
        Self {
            accounted: accounted.clone(),
            device: Pool::new(Meter::new(
                "memory.device",
                policy.device_bytes,
                Unit::Bytes,
                Some(accounted),
            )),
            pinned: Pool::new(Meter::bytes("memory.pinned", policy.pinned_bytes)),
            pageable: Pool::new(Meter::bytes("memory.pageable", policy.pageable_bytes)),
            code: Meter::bytes("kernels.code", policy.code_bytes),
            output: Meter::bytes("memory.output", policy.output_bytes),
            results: Meter::things("limits.results", policy.results, "results"),
            handles: Meter::things("limits.handles", policy.handles, "handles"),
            streams: Meter::things("limits.streams", policy.streams, "streams"),
            nodes: Meter::things("limits.nodes", policy.nodes, "graph nodes"),
            ptx: Meter::bytes("kernels.ptx", policy.ptx_bytes),
            modules: Meter::things("kernels.modules", policy.modules, "modules"),
        }
    }
}
